//! Where the server listens, and by which names a browser may reach it.

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;

use axum::http::uri::Scheme;
use axum::http::{HeaderMap, Uri, header};
use sortie_syntax::Diagnostic;
use sortie_system::http::is_protected;

/// The flags of `sortie serve`.
pub struct Listen {
    pub address: SocketAddr,
    pub url: Option<String>,
    /// The files of the certificate chain and of its key.
    pub tls: Option<(PathBuf, PathBuf)>,
    pub behind_proxy: bool,
}

pub(crate) struct Address {
    /// The URL that people use, without a final slash.
    pub origin: String,
    pub is_loopback: bool,
    url: Uri,
    scheme: &'static str,
    behind_proxy: bool,
}

impl Listen {
    pub(crate) fn check(&self) -> Result<(), Diagnostic> {
        if self.address.ip().to_canonical().is_loopback() || self.tls.is_some() || self.behind_proxy
        {
            return Ok(());
        }
        let message = format!("on {} the network could read every sign-in and token", self.address);
        Err(Diagnostic::error("serve::no_tls", message).help(
            "give `--tls-cert` and `--tls-key`, or `--behind-proxy` and `--url` if a proxy provides TLS",
        ))
    }
}

impl Address {
    /// `bound` has the port that the system chose.
    pub fn new(listen: &Listen, bound: SocketAddr) -> Result<Self, Diagnostic> {
        let scheme = if listen.tls.is_some() { "https" } else { "http" };
        let own = match bound.ip().is_unspecified() {
            true => format!("{}:{}", sortie_system::identity::machine_name(), bound.port()),
            false => bound.to_string(),
        };
        let text = listen.url.clone().unwrap_or_else(|| format!("{scheme}://{own}")).to_lowercase();
        let is_plain = |url: &Uri| url.path() == "/" && !text.contains(['?', '#', '@']);
        let Some(url) = text.parse().ok().filter(|url| is_protected(url) && is_plain(url)) else {
            let message = format!("`{text}` can't be the site's URL");
            return Err(Diagnostic::error("serve::url", message)
                .help("give `--url https://HOST` or `https://HOST:PORT`, with no path"));
        };
        // A browser leaves the default port out of an origin.
        let default_port = if url.scheme() == Some(&Scheme::HTTPS) { ":443" } else { ":80" };
        let origin = text.trim_end_matches('/').trim_end_matches(default_port).to_owned();
        let is_loopback = bound.ip().to_canonical().is_loopback();
        Ok(Self { origin, is_loopback, url, scheme, behind_proxy: listen.behind_proxy })
    }

    pub fn is_secure(&self) -> bool {
        self.url.scheme() == Some(&Scheme::HTTPS)
    }

    /// Browsers share cookies between ports, so the name has the port. The prefix keeps sibling domains from setting it.
    pub fn cookie_name(&self, purpose: &str) -> String {
        let prefix = if self.is_secure() { "__Host-" } else { "" };
        let port = self.url.port_u16().map(|port| format!("-{port}")).unwrap_or_default();
        format!("{prefix}sortie-{purpose}{port}")
    }

    /// Anybody can point a name of theirs at this server, but not an address, and not `localhost`.
    pub fn is_own_host(&self, headers: &HeaderMap) -> bool {
        let host = text(headers, header::HOST).and_then(|host| host.parse::<Uri>().ok());
        host.as_ref().and_then(Uri::host).is_some_and(|host| {
            host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
                || [self.url.host().unwrap_or_default(), "localhost"]
                    .iter()
                    .any(|own| own.eq_ignore_ascii_case(host))
        })
    }

    /// Whether one of the site's own pages made the request. It is None if no page did.
    pub fn is_own_origin(&self, headers: &HeaderMap) -> Option<bool> {
        let origin = headers.get(header::ORIGIN)?;
        let direct = text(headers, header::HOST).map(|host| format!("{}://{host}", self.scheme));
        Some(*origin == self.origin || direct.is_some_and(|direct| *origin == direct))
    }

    /// Only the last address of `X-Forwarded-For` is from the proxy itself.
    pub fn client(&self, peer: IpAddr, headers: &HeaderMap) -> IpAddr {
        let last =
            headers.get_all("x-forwarded-for").iter().next_back().filter(|_| self.behind_proxy);
        let last =
            last.and_then(|list| list.to_str().ok()?.rsplit(',').next()?.trim().parse().ok());
        last.unwrap_or(peer)
    }
}

pub(crate) fn text(headers: &HeaderMap, name: impl header::AsHeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}
