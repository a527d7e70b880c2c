//! The random text behind a token, a sign-in or a link.

use sha2::{Digest, Sha256};
use sortie_syntax::Diagnostic;

/// It is too long to guess, so a plain hash of it is safe to store and to compare.
#[derive(Clone)]
pub struct Secret(pub String);

impl Secret {
    /// The prefix lets a scanner find one that has leaked.
    pub fn generate() -> Result<Self, Diagnostic> {
        let mut bytes = [0; 32];
        getrandom::fill(&mut bytes).map_err(|error| {
            Diagnostic::error(
                "serve::internal",
                format!("the system gives no random bytes: {error}"),
            )
        })?;
        Ok(Self(format!("sortie_{}", hex::encode(bytes))))
    }

    pub fn hash(&self) -> String {
        hex::encode(Sha256::digest(&self.0))
    }

    /// Another secret, from which this one can't be worked out.
    pub(crate) fn derive(&self, purpose: &str) -> String {
        Self(format!("{purpose} {}", self.0)).hash()
    }
}
