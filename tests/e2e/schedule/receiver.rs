//! A webhook on loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::path::Path;
use std::sync::{Arc, Mutex};

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::Value;

/// The part of the URL that must reach no log.
pub const TOKEN: &str = "T0K3N-s3cr3t";

trait Stream: Read + Write {}
impl<T: Read + Write> Stream for T {}

pub struct Receiver {
    pub url: String,
    bodies: Arc<Mutex<Vec<Value>>>,
}

impl Receiver {
    /// It answers with each of `statuses` in turn, and then with 200.
    pub fn start(statuses: &'static [u16]) -> Self {
        Self::serve(statuses, None)
    }

    /// For HTTPS, with these PEM files.
    pub fn start_tls(certificate: &Path, key: &Path) -> Self {
        let chain = vec![CertificateDer::from_pem_file(certificate).unwrap()];
        let key = PrivateKeyDer::from_pem_file(key).unwrap();
        #[allow(deprecated, reason = "it is the provider that sortie has")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .and_then(|config| config.with_no_client_auth().with_single_cert(chain, key));
        Self::serve(&[], Some(Arc::new(config.unwrap())))
    }

    fn serve(statuses: &'static [u16], tls: Option<Arc<ServerConfig>>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let scheme = if tls.is_some() { "https" } else { "http" };
        let url = format!("{scheme}://{}/hooks/{TOKEN}", listener.local_addr().unwrap());
        let bodies = Arc::<Mutex<Vec<Value>>>::default();
        let received = bodies.clone();
        std::thread::spawn(move || {
            let mut statuses = statuses.iter();
            for client in listener.incoming().flatten() {
                let mut client: Box<dyn Stream> = match tls.clone().map(ServerConnection::new) {
                    Some(connection) => Box::new(StreamOwned::new(connection.unwrap(), client)),
                    None => Box::new(client),
                };
                let Some(body) = read_post(&mut client) else { continue };
                received.lock().unwrap().push(body);
                let status = statuses.next().unwrap_or(&200);
                let _ = write!(
                    client,
                    "HTTP/1.1 {status} Status\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"
                );
            }
        });
        Self { url, bodies }
    }

    pub fn bodies(&self) -> Vec<Value> {
        self.bodies.lock().unwrap().clone()
    }

    /// The first body with this `status`.
    pub fn body(&self, status: &str) -> Option<Value> {
        self.bodies().into_iter().find(|body| body["status"] == status)
    }
}

/// None unless it is JSON, posted to our path.
fn read_post(client: impl Read) -> Option<Value> {
    let mut reader = BufReader::new(client);
    let head: Vec<String> =
        reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let header = |name: &str| {
        head.iter().find_map(|line| line.to_lowercase().strip_prefix(name).map(str::to_owned))
    };
    let is_ours = head.first()?.starts_with(&format!("POST /hooks/{TOKEN} "))
        && header("content-type: ")? == "application/json";
    let mut body = vec![0; header("content-length: ")?.parse().ok()?];
    reader.read_exact(&mut body).ok()?;
    serde_json::from_slice(&body).ok().filter(|_| is_ours)
}
