//! Requests to Consul's HTTP API, configured by the same environment variables as the `consul` command.

use std::io;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::de::DeserializeOwned;
use sortie_syntax::value::parse_bool;
use sortie_system::http::{self, Tls, TlsError};
use ureq::http::Uri;
use ureq::tls::{Certificate, ClientCert, PemItem, PrivateKey, parse_pem};

use super::SCHEME;
use crate::{LoadOptions, MAX_BYTES};

/// The characters to escape in one segment of a URL's path.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

const DEFAULT_ADDRESS: &str = "127.0.0.1:8500";
pub(super) const TOKEN_HELP: &str =
    "set CONSUL_HTTP_TOKEN to a token that may read nodes and services";

#[derive(Debug, thiserror::Error)]
pub(super) enum ConsulError {
    #[error("the address must be HOST:PORT, with nothing after it but `?dc=NAME`")]
    Address,
    #[error("{name}: {why}")]
    Setting { name: &'static str, why: String },
    #[error(transparent)]
    Tls(#[from] TlsError),
    #[error("{url}: {error}")]
    Request { url: String, error: Box<ureq::Error> },
    #[error("{url} answered {status}: {body}")]
    Status { url: String, status: u16, body: String },
    #[error("{url} did not answer as Consul does: {error}")]
    Answer { url: String, error: serde_json::Error },
    #[error("it shows no nodes")]
    NoNodes,
}

impl ConsulError {
    pub(super) fn help(&self) -> &'static str {
        match self {
            ConsulError::NoNodes | ConsulError::Status { status: 401 | 403, .. } => TOKEN_HELP,
            ConsulError::Request { .. } | ConsulError::Status { status: 400, .. } => {
                "check the address; for HTTPS, set CONSUL_HTTP_SSL, CONSUL_CACERT for its authority, and CONSUL_TLS_SERVER_NAME if its certificate has another name"
            }
            _ => {
                "check the address and the CONSUL_HTTP_* variables; `consul catalog nodes` reads the same ones"
            }
        }
    }
}

struct Environment<'a>(&'a LoadOptions);

impl Environment<'_> {
    fn get(&self, name: &str) -> Option<String> {
        let value = match &self.0.environment {
            Some(variables) => variables.get(name).cloned(),
            None => std::env::var(name).ok(),
        };
        value.filter(|value| !value.is_empty())
    }

    fn flag(&self, name: &'static str) -> Result<Option<bool>, ConsulError> {
        let parse = |text: String| match text.as_str() {
            "1" => Ok(true),
            "0" => Ok(false),
            _ => parse_bool(&text).ok_or_else(|| invalid(name, "it must be true or false")),
        };
        self.get(name).map(parse).transpose()
    }

    fn file(&self, name: &'static str) -> Result<Option<Vec<u8>>, ConsulError> {
        self.read(name, |path| std::fs::read(path))
    }

    fn read(
        &self,
        name: &'static str,
        read: fn(&Path) -> io::Result<Vec<u8>>,
    ) -> Result<Option<Vec<u8>>, ConsulError> {
        let read = |path: String| {
            read(Path::new(&path)).map_err(|error| invalid(name, format!("{path}: {error}")))
        };
        self.get(name).map(read).transpose()
    }

    fn certificates(
        &self,
        name: &'static str,
    ) -> Result<Option<Vec<Certificate<'static>>>, ConsulError> {
        let Some(pem) = self.read(name, read_all)? else { return Ok(None) };
        let certificates = parse_pem(&pem).filter_map(|item| match item {
            Ok(PemItem::Certificate(certificate)) => Some(certificate),
            _ => None,
        });
        let certificates: Vec<_> = certificates.collect();
        if certificates.is_empty() {
            return Err(invalid(name, "it holds no PEM certificate"));
        }
        Ok(Some(certificates))
    }

    fn tls(&self) -> Result<Tls, ConsulError> {
        const KEY: &str = "CONSUL_CLIENT_KEY";
        const NAME: &str = "CONSUL_TLS_SERVER_NAME";
        let mut tls = Tls {
            skip_verification: self.flag("CONSUL_HTTP_SSL_VERIFY")? == Some(false),
            authorities: match self.certificates("CONSUL_CACERT")? {
                None => self.certificates("CONSUL_CAPATH")?,
                from_file => from_file,
            },
            ..Tls::default()
        };
        if let Some(name) = self.get(NAME) {
            let url = format!("https://{name}").parse::<Uri>().ok().filter(|url| url.path() == "/");
            tls.server_name = Some(url.ok_or_else(|| invalid(NAME, "it must be a host's name"))?);
        }
        if let Some(chain) = self.certificates("CONSUL_CLIENT_CERT")? {
            let pem = self.file(KEY)?.ok_or_else(|| invalid(KEY, "CONSUL_CLIENT_CERT needs it"))?;
            let key = PrivateKey::from_pem(&pem).map_err(|error| invalid(KEY, error))?;
            tls.client_certificate = Some(ClientCert::new_with_certs(&chain, key));
        }
        Ok(tls)
    }

    fn headers(&self) -> Result<Vec<(&'static str, String)>, ConsulError> {
        let from_file = self
            .file("CONSUL_HTTP_TOKEN_FILE")?
            .map(|token| String::from_utf8_lossy(&token).into_owned());
        let token = from_file
            .or_else(|| self.get("CONSUL_HTTP_TOKEN"))
            .map(|token| token.trim().to_owned());
        let login = self.get("CONSUL_HTTP_AUTH").map(|mut login| {
            if !login.contains(':') {
                login.push(':');
            }
            format!("Basic {}", BASE64_STANDARD.encode(login))
        });
        let headers = [
            ("X-Consul-Token", token),
            ("Authorization", login),
            ("X-Consul-Namespace", self.get("CONSUL_NAMESPACE")),
        ];
        Ok(headers.into_iter().filter_map(|(name, value)| Some((name, value?))).collect())
    }
}

/// Reads a file, or every file in and below a folder. Links to folders are not followed.
fn read_all(path: &Path) -> io::Result<Vec<u8>> {
    if !path.is_dir() {
        return std::fs::read(path);
    }
    let mut all = Vec::new();
    for entry in path.read_dir()? {
        let entry = entry?;
        if entry.file_type()?.is_dir() || entry.path().is_file() {
            all.extend(read_all(&entry.path())?);
            all.push(b'\n');
        }
    }
    Ok(all)
}

fn invalid(name: &'static str, why: impl ToString) -> ConsulError {
    ConsulError::Setting { name, why: why.to_string() }
}

pub(super) struct ConsulClient {
    agent: ureq::Agent,
    base: String,
    query: Vec<(&'static str, String)>,
    headers: Vec<(&'static str, String)>,
    /// Whether Consul's access rules removed anything from a response.
    pub filtered: bool,
}

impl ConsulClient {
    pub(super) fn new(url: &str, options: &LoadOptions) -> Result<ConsulClient, ConsulError> {
        let environment = Environment(options);
        let rest = url.strip_prefix(SCHEME).unwrap_or(url);
        let (given, datacenter) = match rest.split_once("?dc=") {
            Some((address, datacenter)) => (address, Some(datacenter.to_owned())),
            None => (rest, None),
        };
        let address = match given {
            "" => environment.get("CONSUL_HTTP_ADDR").unwrap_or_else(|| DEFAULT_ADDRESS.to_owned()),
            _ => given.to_owned(),
        };
        let secure =
            address.starts_with("https://") || environment.flag("CONSUL_HTTP_SSL")? == Some(true);
        let authority = address
            .trim_start_matches("https://")
            .trim_start_matches("http://")
            .trim_end_matches('/');
        if authority.is_empty() || authority.contains(['/', '?', '#', '@']) {
            return Err(ConsulError::Address);
        }
        let has_port = crate::pattern::outside_brackets(authority, ':').next().is_some();
        let port = if has_port || address.contains("://") { "" } else { ":8500" };
        let base =
            format!("{}://{authority}{port}/v1/catalog", if secure { "https" } else { "http" });
        let server = base.parse().map_err(|_| ConsulError::Address)?;
        let query = [("dc", datacenter), ("partition", environment.get("CONSUL_PARTITION"))];
        Ok(ConsulClient {
            agent: http::agent(&server, options.timeout, environment.tls()?)?,
            base,
            query: query.into_iter().filter_map(|(name, value)| Some((name, value?))).collect(),
            headers: environment.headers()?,
            filtered: false,
        })
    }

    /// Asks for `/v1/catalog/{endpoint}{name}`.
    pub(super) fn get<T: DeserializeOwned>(
        &mut self,
        endpoint: &str,
        name: Option<&str>,
    ) -> Result<T, ConsulError> {
        let name = utf8_percent_encode(name.unwrap_or_default(), ESCAPED);
        let url = format!("{}/{endpoint}{name}", self.base);
        let failed = |error| ConsulError::Request { url: url.clone(), error: Box::new(error) };
        let mut request = self.agent.get(&url).query_pairs(self.query.clone());
        for (name, value) in &self.headers {
            request = request.header(*name, value);
        }
        let mut response = request.call().map_err(failed)?;
        self.filtered |= response.headers().contains_key("X-Consul-Results-Filtered-By-ACLs");
        let body =
            response.body_mut().with_config().limit(MAX_BYTES).read_to_vec().map_err(failed)?;
        match response.status().as_u16() {
            200 => {
                serde_json::from_slice(&body).map_err(|error| ConsulError::Answer { url, error })
            }
            status => {
                let body = String::from_utf8_lossy(&body[..body.len().min(200)]).trim().to_owned();
                Err(ConsulError::Status { url, status, body })
            }
        }
    }
}
