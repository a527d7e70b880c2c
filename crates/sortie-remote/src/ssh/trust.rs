//! Decides whether a host's key is the right one.

use std::collections::HashMap;
use std::fs;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{SystemTime, UNIX_EPOCH};

use russh::keys::{Certificate, HashAlg, PublicKey};
use tracing::debug;

use super::config::{HostKeySettings, NewKeys, Settings};
use super::known_hosts::{Expectation, KnownHosts, Marker};
use super::{lock, pattern, rsa_bits};
use crate::text::decode;
use crate::{ConnectError, Stage};

/// The known_hosts files that a run has read.
#[derive(Default)]
pub(super) struct Trust {
    files: Mutex<HashMap<PathBuf, KnownHosts>>,
}

enum Verdict {
    Trusted,
    Refused(ConnectError),
    /// The key is not recorded. If the host has a certificate, the text says why that did not help.
    Unknown(Option<&'static str>),
}

impl Trust {
    pub fn expectation(
        &self,
        settings: &Settings,
        thorough: bool,
    ) -> Result<Expectation, ConnectError> {
        let mut cache = lock(&self.files);
        let files = load(&mut cache, &settings.host_keys, thorough)?;
        let mut expectation = Expectation::default();
        for name in names(settings) {
            let first_with_keys = expectation.key_types.is_empty();
            for entry in files.iter().flat_map(|file| file.for_host(&name, thorough)) {
                match entry.marker {
                    Marker::None if first_with_keys => {
                        expectation.key_types.push(entry.key_type.clone())
                    }
                    Marker::Authority => expectation.authority = true,
                    _ => {}
                }
            }
        }
        Ok(expectation)
    }

    /// `peer` is the address that we dialled, if there is no proxy. `target` is the name to put in the help.
    pub fn verify(
        &self,
        settings: &Settings,
        key: PublicKey,
        certificate: Option<&Certificate>,
        peer: Option<IpAddr>,
        target: &str,
    ) -> Result<(), ConnectError> {
        let policy = &settings.host_keys;
        if policy.trust_loopback
            && policy.alias.is_none()
            && peer.is_some_and(|peer| peer.is_loopback())
        {
            debug!("the host key is not checked, because of NoHostAuthenticationForLocalhost");
            return Ok(());
        }
        let host = Host::new(settings, key, certificate, peer)?;
        debug!(
            key = host.describe(),
            certificate = certificate.is_some(),
            name = host.name,
            user_files = ?policy.user_files,
            global_files = ?policy.global_files,
            "checking the host key"
        );
        host.check_strength()?;
        if let Some(path) = &policy.revoked_file {
            host.check_revocation_list(path)?;
        }
        // The lock is held to the end, so that two first contacts can't record different keys.
        let mut cache = lock(&self.files);
        // Files are read again only before a refusal, because a step may have edited them.
        let verdict = match host.verdict(&load(&mut cache, policy, false)?) {
            Verdict::Trusted => Verdict::Trusted,
            verdict if !cache.values().any(KnownHosts::changed_on_disk) => verdict,
            _ => host.verdict(&load(&mut cache, policy, true)?),
        };
        match verdict {
            Verdict::Trusted => {
                debug!("the host key is trusted");
                Ok(())
            }
            Verdict::Refused(error) => Err(error),
            Verdict::Unknown(certificate) if policy.new_keys == NewKeys::Refuse => {
                Err(host.unknown(certificate, target))
            }
            Verdict::Unknown(_) => {
                let path = policy.user_files.first().filter(|path| *path != Path::new("/dev/null"));
                debug!(record_in = ?path, "the host key is new, and new keys are accepted");
                path.and_then(|path| cache.get_mut(path)).map_or(Ok(()), |file| host.record(file))
            }
        }
    }
}

fn load<'a>(
    cache: &'a mut HashMap<PathBuf, KnownHosts>,
    policy: &HostKeySettings,
    refresh: bool,
) -> Result<Vec<&'a KnownHosts>, ConnectError> {
    let paths = policy.user_files.iter().chain(&policy.global_files);
    for path in paths.clone() {
        if cache.get(path).is_none_or(|file| refresh && file.changed_on_disk()) {
            let file = KnownHosts::read(path).map_err(|error| unreadable(path, &error))?;
            cache.insert(path.clone(), file);
        }
    }
    Ok(paths.filter_map(|path| cache.get(path)).collect())
}

fn unreadable(path: &Path, error: &std::io::Error) -> ConnectError {
    ConnectError::from_io(Stage::HostKey, format_args!("can't read {}", path.display()), error)
}

/// The result is in lower case, as known_hosts is read. An IPv6 address's interface name may have capitals.
fn with_port(host: &str, port: u16) -> String {
    let host = host.to_ascii_lowercase();
    if port == 22 { host } else { format!("[{host}]:{port}") }
}

/// The name that the host is recorded under.
fn recorded_name(settings: &Settings) -> String {
    settings.host_keys.alias.clone().unwrap_or_else(|| with_port(&settings.host, settings.port))
}

/// The recorded name, then the name without its port, which OpenSSH also accepts a key under.
fn names(settings: &Settings) -> Vec<String> {
    let has_port = settings.host_keys.alias.is_none() && settings.port != 22;
    std::iter::once(recorded_name(settings))
        .chain(has_port.then(|| with_port(&settings.host, 22)))
        .collect()
}

/// A host and what it presented.
struct Host<'a> {
    settings: &'a Settings,
    name: String,
    peer: Option<IpAddr>,
    key: PublicKey,
    key_bytes: Vec<u8>,
    certificate: Option<&'a Certificate>,
    /// The key that signed the certificate.
    authority_bytes: Option<Vec<u8>>,
}

impl<'a> Host<'a> {
    fn new(
        settings: &'a Settings,
        key: PublicKey,
        certificate: Option<&'a Certificate>,
        peer: Option<IpAddr>,
    ) -> Result<Self, ConnectError> {
        let authority =
            certificate.map(|certificate| PublicKey::from(certificate.signature_key().clone()));
        Ok(Self {
            settings,
            name: recorded_name(settings),
            peer,
            key_bytes: key.to_bytes().map_err(malformed)?,
            key,
            certificate,
            authority_bytes: authority.map(|key| key.to_bytes()).transpose().map_err(malformed)?,
        })
    }

    fn describe(&self) -> String {
        format!("{} {}", self.key.algorithm(), self.key.fingerprint(HashAlg::Sha256))
    }

    fn keys(&self) -> impl Iterator<Item = &Vec<u8>> {
        std::iter::once(&self.key_bytes).chain(&self.authority_bytes)
    }

    fn check_strength(&self) -> Result<(), ConnectError> {
        match rsa_bits(self.key.key_data()).filter(|bits| *bits < self.settings.min_rsa_bits) {
            Some(bits) => {
                let message = format!(
                    "the RSA key of {} has {bits} bits, fewer than RequiredRSASize",
                    self.name
                );
                Err(ConnectError::new(Stage::HostKey, message))
            }
            None => Ok(()),
        }
    }

    fn check_revocation_list(&self, path: &Path) -> Result<(), ConnectError> {
        let bytes = fs::read(path).map_err(|error| unreadable(path, &error))?;
        if bytes.starts_with(b"SSHKRL") {
            let message = format!(
                "RevokedHostKeys {} is a binary revocation list, which is not supported",
                path.display()
            );
            return Err(ConnectError::new(Stage::Config, message)
                .with_help("list the public keys as text, one a line"));
        }
        let text = decode(&bytes);
        let listed = |line: &str| {
            let key = PublicKey::from_openssh(line.trim()).and_then(|key| key.to_bytes());
            key.is_ok_and(|key| self.keys().any(|ours| *ours == key))
        };
        text.lines().position(listed).map_or(Ok(()), |index| Err(self.revoked(path, index + 1)))
    }

    fn verdict(&self, files: &[&KnownHosts]) -> Verdict {
        let find = |name: &str, key: &[u8], marker| {
            files.iter().find_map(|file| {
                Some((*file, file.with_key(name, key).find(|entry| entry.marker == marker)?.line))
            })
        };
        let other_key = |name: &str| {
            let entries = files
                .iter()
                .flat_map(|file| file.for_host(name, true).map(move |entry| (*file, entry)));
            let (file, entry) = entries
                .filter(|(_, entry)| entry.marker == Marker::None)
                .min_by_key(|(_, entry)| entry.key_type != self.key.algorithm().as_str())?;
            Some(Verdict::Refused(self.changed(name, &file.path, entry.line)))
        };
        let names = names(self.settings);
        for name in &names {
            if let Some((file, line)) = self.keys().find_map(|key| find(name, key, Marker::Revoked))
            {
                return Verdict::Refused(self.revoked(&file.path, line));
            }
        }
        let mut certificate_fault = None;
        if let (Some(certificate), Some(authority)) = (self.certificate, &self.authority_bytes) {
            let known = names.iter().any(|name| find(name, authority, Marker::Authority).is_some());
            certificate_fault = if known {
                self.fault_in(certificate)
            } else {
                Some("is from an unknown authority")
            };
            if certificate_fault.is_none() {
                return Verdict::Trusted;
            }
        }
        let has_key = |name: &str| find(name, &self.key_bytes, Marker::None).is_some();
        if let Some(peer) = self.peer.filter(|_| self.settings.host_keys.check_ip) {
            let address = with_port(&peer.to_string(), self.settings.port);
            if let Some(refusal) = (!has_key(&address)).then(|| other_key(&address)).flatten() {
                return refusal;
            }
        }
        if has_key(&self.name) {
            return Verdict::Trusted;
        }
        other_key(&self.name).unwrap_or_else(|| {
            if names.iter().any(|name| has_key(name)) {
                Verdict::Trusted
            } else {
                Verdict::Unknown(certificate_fault)
            }
        })
    }

    fn fault_in(&self, certificate: &Certificate) -> Option<&'static str> {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_secs());
        let principal = self.settings.host_keys.alias.as_ref().unwrap_or(&self.settings.host);
        let principals = certificate.valid_principals();
        let checks = [
            (certificate.verify_signature().is_ok(), "has a bad signature"),
            (certificate.cert_type().is_host(), "is a user's"),
            (
                self.settings
                    .algorithms
                    .authorities
                    .contains(&certificate.signature().algorithm().as_str()),
                "is signed in a way that CASignatureAlgorithms leaves out",
            ),
            (certificate.valid_after() <= now, "is not valid yet"),
            (now < certificate.valid_before(), "has expired"),
            (
                principals.is_empty()
                    || principals.iter().any(|name| pattern::matches(name, principal)),
                "names other hosts",
            ),
            (certificate.critical_options().is_empty(), "has critical options"),
        ];
        checks.into_iter().find(|(passed, _)| !passed).map(|(_, fault)| fault)
    }

    fn record(&self, file: &mut KnownHosts) -> Result<(), ConnectError> {
        let policy = &self.settings.host_keys;
        let key = self.key.to_openssh().map_err(malformed)?;
        file.record(&self.name, &key, policy.hash, policy.new_keys == NewKeys::Record).map_err(
            |error| {
                let what =
                    format!("can't record the key of {} in {}", self.name, file.path.display());
                ConnectError::from_io(Stage::HostKey, what, &error)
            },
        )
    }

    fn unknown(&self, certificate_fault: Option<&str>, target: &str) -> ConnectError {
        let certificate = certificate_fault
            .map(|fault| format!(", and its certificate {fault}"))
            .unwrap_or_default();
        ConnectError::new(Stage::HostKey, format!("the key of {} is unknown ({}){certificate}", self.name, self.describe()))
            .with_help(format!(
                "check the fingerprint, then accept it: `sortie ping {} --accept-new`, with the same -i or -H",
                quoted(target)
            ))
    }

    fn changed(&self, name: &str, path: &Path, line: usize) -> ConnectError {
        let file = path.display().to_string();
        let message = format!(
            "the key of {name} has changed: it is {}, not the one at {file}:{line}",
            self.describe()
        );
        ConnectError::new(Stage::HostKey, message).with_help(format!(
            "someone may be intercepting the connection; if the host was rebuilt, forget its old key: `ssh-keygen -f {} -R {}`",
            quoted(&file),
            quoted(name)
        ))
    }

    fn revoked(&self, path: &Path, line: usize) -> ConnectError {
        let message = format!(
            "the key of {} ({}) is revoked at {}:{line}",
            self.name,
            self.describe(),
            path.display()
        );
        ConnectError::new(Stage::HostKey, message).with_help("give the host a new key")
    }
}

fn malformed(error: russh::keys::ssh_key::Error) -> ConnectError {
    ConnectError::new(Stage::HostKey, format!("the host's key is malformed: {error}"))
}

fn quoted(word: &str) -> String {
    shlex::try_quote(word).map_or_else(|_| format!("{word:?}"), |quoted| quoted.into_owned())
}
