//! The HTTP and TLS setup that Consul and webhooks share.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use rustls::crypto::CryptoProvider;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;
use ureq::http::Uri;
use ureq::http::uri::Scheme;
use ureq::tls::{Certificate, ClientCert, RootCerts, TlsConfig};
use ureq::unversioned::resolver::DefaultResolver;
use ureq::unversioned::transport::{
    ConnectProxyConnector, ConnectionDetails, Connector, RustlsConnector, TcpConnector, Transport,
};

#[derive(Default)]
pub struct Tls {
    /// The certificate authorities to trust instead of the system's.
    pub authorities: Option<Vec<Certificate<'static>>>,
    pub client_certificate: Option<ClientCert>,
    /// An `https://` URL with the server name to request and verify, instead of the server's address.
    pub server_name: Option<Uri>,
    pub skip_verification: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum TlsError {
    #[error("can't read the trusted certificates: {0}")]
    Authorities(String),
    #[error("can't use the client certificate with its key: {0}")]
    ClientCertificate(String),
}

/// A client for the server of `url`. It treats no status as an error. It follows no redirect, because that could send a
/// token to another server, or turn a POST into a GET.
pub fn agent(url: &Uri, timeout: Duration, tls: Tls) -> Result<ureq::Agent, TlsError> {
    let host = url.host().unwrap_or_default();
    let mut config = ureq::Agent::config_builder()
        .max_redirects(0)
        .http_status_as_error(false)
        .timeout_global(Some(timeout))
        .user_agent(concat!("sortie/", env!("CARGO_PKG_VERSION")));
    if is_loopback(url) {
        config = config.proxy(None);
    }
    let rename = tls.server_name.clone().map(|name| (host.to_owned(), name));
    let config = config.tls_config(tls.config(url.scheme() == Some(&Scheme::HTTPS))?).build();
    let connector = ConnectProxyConnector::default()
        .chain(TcpConnector::default())
        .chain(Renaming { rename, tls: RustlsConnector::default() });
    Ok(ureq::Agent::with_parts(config, connector, DefaultResolver::default()))
}

/// Whether `url` points to this machine. Through a proxy, such a URL would reach the proxy's machine.
pub fn is_loopback(url: &Uri) -> bool {
    let host = url.host().unwrap_or_default().trim_matches(['[', ']']).trim_end_matches('.');
    match host.parse::<IpAddr>() {
        Ok(address) => address.to_canonical().is_loopback() || address.is_unspecified(),
        Err(_) => host.rsplit('.').next().is_some_and(|top| top.eq_ignore_ascii_case("localhost")),
    }
}

/// Whether nobody on the network can read or change what is sent to `url`.
pub fn is_protected(url: &Uri) -> bool {
    url.scheme() == Some(&Scheme::HTTPS)
        || (url.scheme() == Some(&Scheme::HTTP) && is_loopback(url))
}

/// Like [`is_loopback`], for a URL as curl takes it, which may lack its scheme.
pub fn names_loopback(url: &str) -> bool {
    let with_scheme = if url.contains("://") { url.to_owned() } else { format!("http://{url}") };
    with_scheme.parse().is_ok_and(|url| is_loopback(&url))
}

#[allow(deprecated, reason = "SSH already uses ring, and one library for both is enough")]
pub fn crypto_provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

impl Tls {
    fn config(self, is_needed: bool) -> Result<TlsConfig, TlsError> {
        let provider = crypto_provider();
        // ureq would panic if the key did not match the certificate.
        if let Some(client) = &self.client_certificate {
            let unusable = |why: &dyn ToString| TlsError::ClientCertificate(why.to_string());
            let chain = client.certs().iter().map(|it| CertificateDer::from(it.der().to_vec()));
            let key = PrivateKeyDer::try_from(client.private_key().der().to_vec())
                .map_err(|why| unusable(&why))?;
            CertifiedKey::from_der(chain.collect(), key, &provider)
                .map_err(|why| unusable(&why))?;
        }
        let roots = match self.authorities {
            Some(authorities) => authorities.into(),
            None => system_authorities(is_needed && !self.skip_verification)?,
        };
        Ok(TlsConfig::builder()
            .unversioned_rustls_crypto_provider(provider)
            .root_certs(roots)
            .client_cert(self.client_certificate)
            .disable_verification(self.skip_verification)
            .build())
    }
}

/// The authorities that curl would trust, or the built-in authorities if the system has none.
fn system_authorities(are_needed: bool) -> Result<RootCerts, TlsError> {
    let found = rustls_native_certs::load_native_certs();
    let are_named =
        ["SSL_CERT_FILE", "SSL_CERT_DIR"].iter().any(|it| std::env::var_os(it).is_some());
    match &found.certs[..] {
        [] if are_named && are_needed => {
            let none = || "SSL_CERT_FILE and SSL_CERT_DIR hold none".to_owned();
            Err(TlsError::Authorities(found.errors.first().map_or_else(none, ToString::to_string)))
        }
        [] => Ok(RootCerts::WebPki),
        roots => Ok(roots.iter().map(|root| Certificate::from_der(root).to_owned()).into()),
    }
}

/// Starts TLS with one host under another server name. A proxy in between keeps its own name.
#[derive(Debug)]
struct Renaming {
    rename: Option<(String, Uri)>,
    tls: RustlsConnector,
}

impl<In: Transport> Connector<In> for Renaming {
    type Out = <RustlsConnector as Connector<In>>::Out;

    fn connect(
        &self,
        details: &ConnectionDetails,
        chained: Option<In>,
    ) -> Result<Option<Self::Out>, ureq::Error> {
        let uri = match &self.rename {
            Some((host, name)) if details.needs_tls() && details.uri.host() == Some(host) => name,
            _ => details.uri,
        };
        let details = ConnectionDetails {
            uri,
            addrs: details.addrs.clone(),
            current_time: details.current_time.clone(),
            run_connector: details.run_connector.clone(),
            register_shutdown: details.register_shutdown.clone(),
            ..*details
        };
        self.tls.connect(&details, chained)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_host_of_a_url_makes_it_loopback() {
        for url in [
            "http://localhost",
            "localhost:8080/health",
            "https://user:a@b@LocalHost.:8443/",
            "http://app.localhost?a",
            "http://127.8.9.10:80/",
            "http://0.0.0.0:80",
            "http://[::1]:80/",
            "http://[::ffff:127.0.0.1]/",
        ] {
            assert!(names_loopback(url), "{url}");
        }
        for url in [
            "",
            "http://localhost.example.com/",
            "http://localhost:80@example.com/",
            "http://example.com/@localhost",
            "http://127.0.0.1.example.com/",
            "http://128.0.0.1/",
            "http://[::2]/",
        ] {
            assert!(!names_loopback(url), "{url}");
        }
    }
}
