//! Accepts connections, with TLS if it was asked for. `axum::serve` has no TLS, and limits neither their number nor their silence.

use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::serve::Listener;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use sortie_syntax::Diagnostic;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio_rustls::TlsAcceptor;

const MAX_CONNECTIONS: usize = 2000;
const MAX_HEADER_BYTES: usize = 64 << 10;
/// How long a client may take for its handshake, for its headers, and to begin its next request.
const SILENCE: Duration = Duration::from_secs(15);

pub(crate) fn tls(certificate: &Path, key: &Path) -> Result<TlsAcceptor, Diagnostic> {
    let unusable = |path: &Path, error: &dyn std::fmt::Display| {
        Diagnostic::error("serve::tls", format!("can't use {}: {error}", path.display()))
            .help("give a certificate chain and its key, in PEM and without a passphrase")
    };
    let chain = CertificateDer::pem_file_iter(certificate).and_then(Iterator::collect);
    let chain = chain.map_err(|error| unusable(certificate, &error))?;
    let key = PrivateKeyDer::from_pem_file(key).map_err(|error| unusable(key, &error))?;
    let config =
        rustls::ServerConfig::builder_with_provider(sortie_system::http::crypto_provider())
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key));
    Ok(Arc::new(config.map_err(|error| unusable(certificate, &error))?).into())
}

/// Each request gets its client's `SocketAddr` as an extension.
pub(crate) async fn serve(mut listener: TcpListener, tls: Option<TlsAcceptor>, routes: Router) {
    let slots = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let Ok(slot) = slots.clone().acquire_owned().await {
        let (stream, peer) = Listener::accept(&mut listener).await;
        _ = stream.set_nodelay(true);
        let (tls, routes) = (tls.clone(), routes.clone());
        tokio::spawn(async move {
            match tls {
                None => answer(stream, peer, routes).await,
                Some(tls) => {
                    if let Ok(Ok(stream)) = tokio::time::timeout(SILENCE, tls.accept(stream)).await
                    {
                        answer(stream, peer, routes).await;
                    }
                }
            }
            drop(slot);
        });
    }
}

async fn answer(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    peer: SocketAddr,
    routes: Router,
) {
    let routes = TowerToHyperService::new(routes);
    let service = service_fn(move |mut request: hyper::Request<_>| {
        request.extensions_mut().insert(peer);
        routes.call(request)
    });
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(SILENCE).max_buf_size(MAX_HEADER_BYTES);
    // A broken connection is its client's affair.
    _ = http.serve_connection(TokioIo::new(stream), service).await;
}
