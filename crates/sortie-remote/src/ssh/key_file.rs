//! Private keys and certificates on disk, each read and unlocked once in a run.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::{fs, io};

use russh::keys::{Certificate, PrivateKey, PublicKey, decode_secret_key};
use tokio::sync::OnceCell;

use super::prompt::PromptQueue;
use super::{blocking, lock};

#[derive(Default)]
pub(super) struct KeyFiles(Mutex<HashMap<PathBuf, Arc<KeyFile>>>);

impl KeyFiles {
    /// Failures are not cached, because a later step may create the key.
    pub fn get(&self, path: &Path) -> io::Result<Arc<KeyFile>> {
        let mut files = lock(&self.0);
        if let Some(file) = files.get(path) {
            return Ok(Arc::clone(file));
        }
        let file = Arc::new(KeyFile::read(path)?);
        files.insert(path.to_owned(), Arc::clone(&file));
        Ok(file)
    }
}

pub(super) struct KeyFile {
    pub path: PathBuf,
    /// Unknown for an encrypted PEM key without a `.pub` file.
    pub public: Option<PublicKey>,
    /// The certificate in `KEY-cert.pub`.
    pub certificate: Option<Certificate>,
    text: String,
    /// The key, or why it can't be used. For an encrypted key, this is empty until the first attempt to unlock it.
    private: OnceCell<Result<Arc<PrivateKey>, String>>,
}

impl KeyFile {
    fn read(path: &Path) -> io::Result<Self> {
        let metadata = fs::metadata(path)?;
        let text = fs::read_to_string(path)?;
        let exposed =
            metadata.uid() == sortie_system::identity::uid() && metadata.mode() & 0o077 != 0;
        // The public half of an OpenSSH key is readable without the passphrase.
        let openssh = PrivateKey::from_openssh(&text).ok();
        let only_public = PublicKey::from_openssh(text.trim()).ok();
        let private = if only_public.is_some() || openssh.as_ref().is_some_and(is_on_security_token)
        {
            Some(Err("only an agent can sign with it".to_owned()))
        } else if exposed {
            Some(Err("others can read it; run `chmod 600` on it".to_owned()))
        } else if openssh.as_ref().is_some_and(PrivateKey::is_encrypted)
            || text.contains("ENCRYPTED")
        {
            None
        } else {
            Some(
                decode_secret_key(&text, None)
                    .map(Arc::new)
                    .map_err(|error| format!("not a usable key: {error}")),
            )
        };
        let decoded = private.as_ref().and_then(|key| key.as_deref().ok());
        let public = match decoded.or(openssh.as_ref()) {
            Some(key) => Some(key.public_key().clone()),
            None if only_public.is_some() => only_public,
            None => read_beside(path, ".pub")?
                .and_then(|text| PublicKey::from_openssh(text.trim()).ok()),
        };
        let certificate = read_beside(path, "-cert.pub")?
            .and_then(|text| Certificate::from_openssh(text.trim()).ok());
        Ok(Self {
            path: path.to_owned(),
            public,
            certificate,
            text,
            private: OnceCell::new_with(private),
        })
    }

    /// The key, or why it can't be used. `None` if it still needs a passphrase.
    pub fn private(&self) -> Option<Result<Arc<PrivateKey>, String>> {
        self.private.get().cloned()
    }

    /// Asks for the passphrase, unless another connection has done so or is doing so.
    pub async fn unlock(
        self: &Arc<Self>,
        prompter: &PromptQueue,
        attempts: u32,
    ) -> Result<Arc<PrivateKey>, String> {
        let ask = || async {
            for attempt in 0..attempts {
                let again = if attempt == 0 { "" } else { "Wrong passphrase. " };
                let answer =
                    prompter.ask(format!("{again}Passphrase for {}: ", self.path.display())).await;
                let passphrase =
                    answer.filter(|answer| !answer.is_empty()).ok_or("no passphrase was given")?;
                let file = Arc::clone(self);
                if let Ok(key) =
                    blocking(move || decode_secret_key(&file.text, Some(&passphrase))).await
                {
                    return Ok(Arc::new(key));
                }
            }
            Err("the passphrase was wrong".to_owned())
        };
        self.private.get_or_init(ask).await.clone()
    }
}

fn is_on_security_token(key: &PrivateKey) -> bool {
    key.algorithm().as_str().starts_with("sk-")
}

fn read_beside(path: &Path, suffix: &str) -> io::Result<Option<String>> {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    match fs::read_to_string(name) {
        Err(error) if crate::error::out_of_descriptors(&error) => Err(error),
        read => Ok(read.ok()),
    }
}
