//! TLS with the checks that libpq's `sslmode` names.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Verification {
    None,
    Authority,
    /// The authority and the server's name.
    Full,
}

#[derive(Clone)]
pub(super) struct Tls {
    pub verification: Verification,
    /// None stands for the system's.
    pub authorities: Option<PathBuf>,
    /// The client's certificate and its key.
    pub client: (Option<PathBuf>, Option<PathBuf>),
}

#[derive(Debug, thiserror::Error)]
pub(super) enum TlsError {
    #[error("can't read a certificate or a key from {0}: {1}")]
    File(PathBuf, pem::Error),
    #[error("can't use the client's certificate: {0}")]
    Client(#[from] rustls::Error),
}

impl Tls {
    pub(super) fn config(&self) -> Result<ClientConfig, TlsError> {
        let provider = sortie_system::http::crypto_provider();
        let trusted = match &self.authorities {
            _ if self.verification == Verification::None => Vec::new(),
            Some(path) => certificates(path)?,
            None => rustls_native_certs::load_native_certs().certs,
        };
        let mut authorities = RootCertStore::empty();
        authorities.add_parsable_certificates(trusted.iter().cloned());
        let algorithms = provider.signature_verification_algorithms;
        let verifier =
            Verifier { verification: self.verification, authorities, trusted, algorithms };
        let builder =
            ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
        let builder = builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier));
        let mut config = match &self.client {
            (Some(chain), key) => {
                let path = key.as_ref().unwrap_or(chain);
                let key = PrivateKeyDer::from_pem_file(path)
                    .map_err(|error| TlsError::File(path.clone(), error))?;
                builder.with_client_auth_cert(certificates(chain)?, key)?
            }
            (None, _) => builder.with_no_client_auth(),
        };
        config.alpn_protocols = vec![b"postgresql".to_vec()];
        Ok(config)
    }
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, TlsError> {
    let read = CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let read = read
        .and_then(|list| if list.is_empty() { Err(pem::Error::NoItemsFound) } else { Ok(list) });
    read.map_err(|error| TlsError::File(path.to_owned(), error))
}

#[derive(Debug)]
struct Verifier {
    verification: Verification,
    authorities: RootCertStore,
    trusted: Vec<CertificateDer<'static>>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        // A self-signed certificate is its own authority, which rustls would refuse.
        if self.verification != Verification::None && !self.trusted.contains(own) {
            let parsed = ParsedCertificate::try_from(own)?;
            verify_server_cert_signed_by_trust_anchor(
                &parsed,
                &self.authorities,
                chain,
                now,
                self.algorithms.all,
            )?;
        }
        if self.verification == Verification::Full {
            verify_server_name(&ParsedCertificate::try_from(own)?, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, own, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, own, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
