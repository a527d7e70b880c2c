//! Sends a notification to one recipient.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use sortie_syntax::shell::{PipefailError, Purpose, with_pipefail};
use sortie_system::http::{self, Tls, TlsError};
use sortie_system::process::{self, Limits, Mode, ProcessError};
use ureq::http::Uri;

/// The waits between attempts.
const DELAYS: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(2)];
const WEBHOOK_TIMEOUT: Duration = Duration::from_secs(10);
const SCRIPT_LIMITS: Limits = Limits { timeout: Duration::from_secs(30), output: 16 << 20 };

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Destination {
    Webhook(String),
    Script { script: String, folder: Arc<Path> },
}

/// No error contains any part of a webhook's URL.
#[derive(Debug, thiserror::Error)]
pub(crate) enum SendError {
    #[error(transparent)]
    Pipeline(#[from] PipefailError),
    #[error("the webhook is not an http:// or https:// URL")]
    NotAUrl,
    #[error("the webhook answered with status {0}")]
    Status(u16),
    #[error("the webhook did not answer in time")]
    Timeout,
    #[error(
        "the webhook's certificate is from no trusted authority: add yours to the system's, or name \
         its file in SSL_CERT_FILE"
    )]
    Untrusted,
    #[error(transparent)]
    Tls(#[from] TlsError),
    #[error("can't reach the webhook: {0}")]
    Connection(String),
    #[error("its script failed: {0}")]
    Script(#[from] ProcessError),
}

impl SendError {
    fn is_transient(&self) -> bool {
        match self {
            Self::Pipeline(_) | Self::NotAUrl | Self::Untrusted | Self::Tls(_) => false,
            Self::Status(status) => matches!(status, 408 | 429 | 500..),
            Self::Timeout | Self::Connection(_) | Self::Script(_) => true,
        }
    }
}

impl Destination {
    /// Blocks until the body is delivered, or the attempts are used up.
    pub(crate) fn send(&self, body: &str) -> Result<(), SendError> {
        for delay in DELAYS {
            match self.attempt(body) {
                Err(error) if error.is_transient() => std::thread::sleep(delay),
                result => return result,
            }
        }
        self.attempt(body)
    }

    fn attempt(&self, body: &str) -> Result<(), SendError> {
        match self {
            Self::Webhook(url) => post(url, body, WEBHOOK_TIMEOUT),
            Self::Script { script, folder } => {
                let mut sh = process::shell(&with_pipefail(script, "sh", Purpose::Command)?);
                let line = format!("{body}\n");
                let mode = Mode::Background { input: line.as_bytes() };
                process::run(sh.current_dir(folder), mode, SCRIPT_LIMITS)?;
                Ok(())
            }
        }
    }
}

fn post(url: &str, body: &str, timeout: Duration) -> Result<(), SendError> {
    let url = url
        .trim()
        .parse::<Uri>()
        .ok()
        .filter(|url| matches!(url.scheme_str(), Some("http" | "https")));
    let url = url.ok_or(SendError::NotAUrl)?;
    let agent = http::agent(&url, timeout, Tls::default())?;
    let host = url.host().unwrap_or_default().to_owned();
    match agent.post(url).content_type("application/json").send(body) {
        Ok(response) if response.status().is_success() => Ok(()),
        Ok(response) => Err(SendError::Status(response.status().as_u16())),
        Err(ureq::Error::Timeout(_)) => Err(SendError::Timeout),
        Err(ureq::Error::BadUri(_) | ureq::Error::Http(_)) => Err(SendError::NotAUrl),
        Err(error) if is_untrusted(&error) => Err(SendError::Untrusted),
        // A certificate error names the host, which is part of the secret URL.
        Err(error) => Err(SendError::Connection(error.to_string().replace(&host, "its host"))),
    }
}

fn is_untrusted(error: &ureq::Error) -> bool {
    let cause = match error {
        ureq::Error::Io(error) => error.get_ref().and_then(|cause| cause.downcast_ref()),
        ureq::Error::Rustls(cause) => Some(cause),
        _ => None,
    };
    matches!(
        cause,
        Some(rustls::Error::InvalidCertificate(rustls::CertificateError::UnknownIssuer))
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_webhook_that_says_nothing_times_out() {
        let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/token", silent.local_addr().unwrap());
        let error = post(&url, "{}", Duration::from_millis(50)).unwrap_err();
        assert!(matches!(error, SendError::Timeout) && error.is_transient(), "{error}");
    }
}
