//! Ties a run to its preview.

use std::path::Path;

use serde::{Deserialize, Serialize};
use sortie_project::Compiled;
use sortie_syntax::{Diagnostic, Diagnostics};

use super::hashes::InputHashes;
use crate::files::Uploads;
use crate::project_paths::ProjectPaths;
use crate::walk;

/// The hashes that a saved plan would hold of a plan, its files and its inventory.
#[derive(Debug, Serialize, Deserialize)]
pub struct Seal(InputHashes);

impl Seal {
    pub fn of(compiled: &Compiled) -> Result<Self, Diagnostic> {
        Self::salted(compiled, &ProjectPaths::of(compiled), format!("{:032x}", fastrand::u128(..)))
    }

    fn salted(compiled: &Compiled, paths: &ProjectPaths, salt: String) -> Result<Self, Diagnostic> {
        let mut uploads = Uploads::new(&compiled.program);
        let review = walk::review(compiled);
        InputHashes::of(compiled, &review, paths, salt, Path::new(""), &mut uploads).map(Self)
    }

    /// Fails if any input has changed.
    pub fn verify(&self, compiled: &Compiled) -> Result<(), Diagnostics> {
        let paths = ProjectPaths::of(compiled);
        let Self(now) = Self::salted(compiled, &paths, self.0.salt.clone())?;
        let differences = self.0.differences(&now, compiled, &paths);
        if differences.is_empty() {
            return Ok(());
        }
        Err(differences.iter().map(|difference| Self::broken(difference)).collect())
    }

    /// The error for a difference from the preview, which is given as a clause.
    pub fn broken(difference: &str) -> Diagnostic {
        Diagnostic::error("serve::stale_preview", format!("{difference} since the preview"))
            .help("preview it again")
    }
}
