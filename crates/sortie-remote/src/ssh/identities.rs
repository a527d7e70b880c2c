//! The keys to offer a host, in order.

use std::path::PathBuf;
use std::sync::Arc;
use std::{fs, io};

use russh::keys::agent::AgentIdentity;
use russh::keys::ssh_key::public::KeyData;
use russh::keys::{Certificate, PublicKey};

use super::Client;
use super::agent::Agent;
use super::config::LoginSettings;
use super::key_file::KeyFile;
use crate::error::out_of_descriptors;
use crate::{ConnectError, Stage};

/// A key, perhaps with a certificate, and who can sign with it.
#[derive(Clone)]
pub(super) struct Identity {
    pub public: Option<PublicKey>,
    pub certificate: Option<Certificate>,
    pub file: Option<Arc<KeyFile>>,
    /// The agent, and the entry under which it holds the key.
    pub agent: Option<(Arc<Agent>, AgentIdentity)>,
    /// Whether the user named it.
    pub configured: bool,
}

impl Identity {
    pub fn key_data(&self) -> Option<&KeyData> {
        self.public.as_ref().map(PublicKey::key_data)
    }

    pub fn label(&self) -> String {
        let key = match (&self.file, &self.agent) {
            (Some(file), _) => file.path.display().to_string(),
            (None, Some((_, entry))) => format!("the agent's key {:?}", entry.comment()),
            (None, None) => "a key".to_owned(),
        };
        if self.certificate.is_some() { format!("the certificate of {key}") } else { key }
    }
}

/// Lists the configured keys, then the agent's, then the default files. `notes` gets the reason for each unreadable
/// key.
pub(super) async fn gather(
    client: &Client,
    login: &LoginSettings,
    notes: &mut Vec<String>,
) -> Result<Vec<Identity>, ConnectError> {
    let mut skip = |what: &dyn std::fmt::Display, error: io::Error| {
        if out_of_descriptors(&error) {
            return Err(ConnectError::from_io(
                Stage::Login,
                format_args!("can't open {what}"),
                &error,
            ));
        }
        notes.push(format!("{what} ({error})"));
        Ok(())
    };
    let mut in_agent = Vec::new();
    if let Some(socket) = &login.agent {
        let agent = client.agents.at(socket);
        match agent.keys().await {
            Ok(entries) => in_agent.extend(entries.iter().map(|entry| from_agent(&agent, entry))),
            Err(error) => skip(&format!("the agent at {}", socket.display()), error)?,
        }
    }
    let mut from_files =
        |paths: &[PathBuf], configured: bool| -> Result<Vec<Identity>, ConnectError> {
            let mut identities = Vec::new();
            for path in paths {
                match client.key_files.get(path) {
                    Ok(file) => identities.extend(from_file(&file, &in_agent, configured)),
                    Err(error) if !configured && error.kind() == io::ErrorKind::NotFound => {}
                    Err(error) => skip(&path.display(), error)?,
                }
            }
            Ok(identities)
        };
    let (configured, defaults) =
        (from_files(&login.keys, true)?, from_files(&login.default_keys, false)?);

    let mut ordered = Vec::new();
    for path in &login.certificates {
        match fs::read_to_string(path)
            .and_then(|text| Certificate::from_openssh(text.trim()).map_err(io::Error::other))
        {
            Ok(certificate) => {
                let mut holders = configured.iter().chain(&defaults).chain(&in_agent);
                match holders.find(|holder| holder.key_data() == Some(certificate.public_key())) {
                    Some(holder) => ordered.push(Identity {
                        certificate: Some(certificate),
                        configured: true,
                        ..holder.clone()
                    }),
                    None => {
                        skip(&path.display(), io::Error::other("its private key was not found"))?
                    }
                }
            }
            Err(error) => skip(&path.display(), error)?,
        }
    }
    ordered.extend(configured);
    if !login.identities_only {
        // A key that is also in a file can sign without the agent, which saves a round trip.
        let file_of = |key: &Identity| {
            defaults.iter().find(|file| file.key_data() == key.key_data())?.file.clone()
        };
        ordered.extend(in_agent.iter().map(|key| Identity { file: file_of(key), ..key.clone() }));
    }
    ordered.extend(defaults);
    Ok(without_repeats(ordered))
}

fn from_agent(agent: &Arc<Agent>, entry: &AgentIdentity) -> Identity {
    Identity {
        public: Some(entry.public_key().into_owned()),
        certificate: match entry {
            AgentIdentity::Certificate { certificate, .. } => Some(certificate.clone()),
            AgentIdentity::PublicKey { .. } => None,
        },
        file: None,
        agent: Some((Arc::clone(agent), entry.clone())),
        configured: false,
    }
}

/// The file's certificate if it has one, then its plain key.
fn from_file(file: &Arc<KeyFile>, in_agent: &[Identity], configured: bool) -> Vec<Identity> {
    let key = file.public.as_ref().map(PublicKey::key_data);
    let agent =
        in_agent.iter().find(|held| held.key_data() == key).and_then(|held| held.agent.clone());
    let plain = Identity {
        public: file.public.clone(),
        certificate: None,
        file: Some(Arc::clone(file)),
        agent,
        configured,
    };
    let certified = file
        .certificate
        .clone()
        .map(|certificate| Identity { certificate: Some(certificate), ..plain.clone() });
    certified.into_iter().chain([plain]).collect()
}

/// Each offer counts against the host's `MaxAuthTries`.
fn without_repeats(identities: Vec<Identity>) -> Vec<Identity> {
    let mut kept: Vec<Identity> = Vec::new();
    for identity in identities {
        let same = |other: &Identity| {
            other.key_data() == identity.key_data() && other.certificate == identity.certificate
        };
        if identity.public.is_none() || !kept.iter().any(same) {
            kept.push(identity);
        }
    }
    kept
}
