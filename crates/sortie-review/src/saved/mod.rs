//! Saved plans: what was asked for, and hashes of all that decides what it does.

mod hashes;
mod request;
mod seal;

use std::io::Write;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;
use sha2::{Digest, Sha256};
use sortie_actions::Reviewed;
use sortie_project::paths::canonical;
use sortie_project::{Compiled, Options, Recipe, Work};
use sortie_syntax::{Diagnostic, DiagnosticKind, Diagnostics, Source};

use super::files::Uploads;
use super::project_paths::{ProjectPaths, relative, repository};
use super::{Review, walk};
use hashes::InputHashes;
use request::Request;
pub use seal::Seal;

const KIND: &str = "sortie saved plan";
/// Readers ignore unknown fields, so a new field that restricts the run needs a new format number.
const FORMAT: u64 = 2;
const VERSION: &str = env!("CARGO_PKG_VERSION");
const CHECKSUM: &str = "checksum";
const MAX_BYTES: u64 = 256 << 20;
const SAVE_AGAIN: &str = "review the plan as it is now, and save it again with `sortie plan --out`";

/// A plan that has been compiled from its own file or from a saved plan.
pub struct LoadedPlan {
    pub recipe: Recipe,
    pub compiled: Compiled,
    /// The local files that a saved plan was verified against. It is empty for any other plan.
    pub reviewed: Reviewed,
}

/// Writes a saved plan. Returns a warning for each file that a run won't be able to verify.
pub fn save(compiled: &Compiled, review: &Review, path: &Path) -> Result<Diagnostics, Diagnostics> {
    SavedPlan::new(compiled, review, path)?.write(path)?;
    Ok(hashes::unchecked(review))
}

/// Whether a file is a saved plan that can be read.
pub fn is_saved(path: &Path) -> bool {
    matches!(SavedPlan::read(path), Ok(Some(_)))
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct SavedPlan {
    kind: String,
    format: u64,
    saved_at: Timestamp,
    /// The version of sortie that saved the plan. Early files lack it.
    #[serde(default)]
    saved_by: Option<String>,
    /// The relative path from this file's folder to the top of the project, at the time of saving.
    project: PathBuf,
    #[serde(flatten)]
    request: Request,
    #[serde(flatten)]
    hashes: InputHashes,
    #[serde(skip)]
    path: PathBuf,
}

impl SavedPlan {
    fn new(compiled: &Compiled, review: &Review, path: &Path) -> Result<Self, Diagnostic> {
        let (paths, path) = (ProjectPaths::of(compiled), located(path));
        let salt = format!("{:032x}", fastrand::u128(..));
        let mut uploads = Uploads::new(&compiled.program);
        Ok(Self {
            kind: KIND.to_owned(),
            format: FORMAT,
            saved_at: Timestamp::now(),
            saved_by: Some(VERSION.to_owned()),
            project: relative(path.parent().unwrap_or(&path), &paths.root),
            request: Request::of(compiled, &paths)?,
            hashes: InputHashes::of(compiled, review, &paths, salt, &path, &mut uploads)?,
            path,
        })
    }

    /// Returns None if the file is not a saved plan, or can't be read.
    pub(crate) fn read(path: &Path) -> Result<Option<Self>, Diagnostic> {
        let Some(text) = saved_text(path) else { return Ok(None) };
        let damaged = |why: &dyn std::fmt::Display| {
            Diagnostic::error(
                "saved::damaged",
                format!("the saved plan {} is damaged: {why}", path.display()),
            )
            .help(SAVE_AGAIN)
        };
        let mut json: Json = serde_json::from_str(&text).map_err(|error| damaged(&error))?;
        if let Some(format) = json["format"].as_u64().filter(|&format| format > FORMAT) {
            let message = format!(
                "the saved plan {} has format {format}, and this sortie reads up to {FORMAT}",
                path.display()
            );
            return Err(Diagnostic::error("saved::format", message).help("upgrade sortie"));
        }
        let recorded = json.as_object_mut().and_then(|fields| fields.remove(CHECKSUM));
        if recorded != Some(checksum(&json).into()) {
            return Err(damaged(&"it was edited after it was saved"));
        }
        let saved: Self = serde_json::from_value(json).map_err(|error| damaged(&error))?;
        Ok(Some(Self { path: located(path), ..saved }))
    }

    /// Writes the file atomically. It replaces only an earlier saved plan or an empty file.
    fn write(&self, path: &Path) -> Result<(), Diagnostic> {
        let is_in_use = self.path.metadata().is_ok_and(|found| !found.is_file() || found.len() > 0);
        if is_in_use && saved_text(&self.path).is_none() {
            let message = format!("{} exists, and is not a saved plan", path.display());
            return Err(Diagnostic::error("saved::overwrite", message)
                .help("give `--out` another name, or remove it first"));
        }
        let write = || -> std::io::Result<()> {
            let mut json = serde_json::to_value(self)?;
            json[CHECKSUM] = checksum(&json).into();
            let readable = std::os::unix::fs::PermissionsExt::from_mode(0o666);
            let folder = self.path.parent().unwrap_or(&self.path);
            let mut file = tempfile::Builder::new().permissions(readable).tempfile_in(folder)?;
            file.write_all(format!("{json:#}\n").as_bytes())?;
            file.persist(&self.path)?;
            Ok(())
        };
        write().map_err(|error| {
            Diagnostic::error(
                "saved::unwritable",
                format!("can't write {}: {}", path.display(), error.kind()),
            )
        })
    }

    /// Compiles the saved plan with the connection flags of `given`, and fails if any input has changed.
    pub(crate) fn verify(&self, given: &Options) -> Result<LoadedPlan, Diagnostics> {
        let paths = self.find_project(given)?;
        let (plan, options) = self.request.options(given, &paths)?;
        let explain = |problems| self.explain(problems, &paths);
        let recipe = Recipe::new(Work::Plan(plan), &options).map_err(explain)?;
        let recipe = Recipe { is_saved: true, ..recipe };
        let compiled = recipe.compile().map_err(explain)?;
        let review = walk::review_with(&compiled, &paths, &compiled.masker());
        let (salt, mut uploads) = (self.hashes.salt.clone(), Uploads::new(&compiled.program));
        let now = InputHashes::of(&compiled, &review, &paths, salt, &self.path, &mut uploads)?;
        let mut differences = self.hashes.differences(&now, &compiled, &paths);
        differences.extend(self.request.cap_difference(&compiled.options));
        if !differences.is_empty() {
            return Err(self.stale(differences));
        }
        Ok(LoadedPlan { recipe, compiled, reviewed: uploads.into_reviewed() })
    }

    /// Finds the project. The checkout that the user is in is preferred to the one that holds the saved file.
    fn find_project(&self, given: &Options) -> Result<ProjectPaths, Diagnostic> {
        let working = canonical(given.folder());
        let beside = self.path.parent().map(|folder| canonical(&folder.join(&self.project)));
        let mut candidates = [repository(&working), Some(working), beside]
            .into_iter()
            .flatten()
            .map(ProjectPaths::at);
        candidates.find(|paths| paths.path(&self.request.plan).is_file()).ok_or_else(|| {
            Diagnostic::error(
                "saved::no_project",
                format!("can't find {}, the plan that was saved", self.request.plan),
            )
            .help("run this in a checkout of the repository that it was saved from")
        })
    }

    /// The plan compiled when it was saved, so an error now means that something has changed, or that a password or a library is missing.
    fn explain(&self, mut problems: Diagnostics, paths: &ProjectPaths) -> Diagnostics {
        let edited = self.hashes.edited_plans(paths);
        if !edited.is_empty() {
            return self.stale(edited);
        }
        if problems
            .iter()
            .all(|it| it.kind == DiagnosticKind::Vault || it.code.starts_with("library::"))
        {
            return problems;
        }
        problems.extend(
            self.stale(vec!["the inventory, or a file that the plan uses, has changed".to_owned()]),
        );
        problems
    }

    fn stale(&self, differences: Vec<String>) -> Diagnostics {
        let help = match self.saved_by.as_deref() {
            Some(VERSION) => SAVE_AGAIN.to_owned(),
            _ => format!(
                "another version of sortie saved it, and may have read the same files differently (see CHANGELOG.md): {SAVE_AGAIN}"
            ),
        };
        let mut problems = Diagnostics::new();
        let last = differences.len();
        for (number, difference) in (1..).zip(differences) {
            let problem = Diagnostic::error(
                "saved::stale",
                format!("since the plan was saved, {difference}"),
            );
            problems.push(if number == last { problem.help(&help) } else { problem });
        }
        problems
    }
}

/// Returns the absolute path, with symlinks resolved, of a file that may not exist yet.
fn located(path: &Path) -> PathBuf {
    let path = canonical(path);
    path.parent()
        .zip(path.file_name())
        .map_or_else(|| path.clone(), |(folder, name)| canonical(folder).join(name))
}

/// Returns the text of a saved plan, even a damaged one. A pipe is never read, because it can't be read again.
fn saved_text(path: &Path) -> Option<String> {
    let source = Source::read(Some(path).filter(|path| path.is_file())?, MAX_BYTES).ok()?;
    let text = Some(source.text().trim_start())
        .filter(|text| text.starts_with('{') && text.contains(KIND))?;
    let is_saved = match serde_json::from_str::<Json>(text) {
        Ok(json) => json["kind"] == KIND,
        Err(_) => text.contains(&format!("\"kind\": \"{KIND}\"")),
    };
    is_saved.then(|| text.to_owned())
}

/// Detects an edit by hand, and ignores formatting. Anyone can compute it, so it is not a signature.
fn checksum(json: &Json) -> String {
    let mut json = json.clone();
    json.sort_all_objects();
    hex::encode(Sha256::digest(json.to_string()))
}
