//! Finds the journal that a command uses, and the names by which that journal knows a plan.

use std::path::Path;

use serde::{Deserialize, Serialize};
use sortie_journal::event::Project;
use sortie_journal::{JournalError, Location, Store, state_dir};
use sortie_syntax::Diagnostic;

use crate::config::Config;
use crate::options::Options;
use crate::paths::canonical;

const VARIABLE: &str = "SORTIE_JOURNAL";

/// The journal that the options or the environment name. An empty variable is an error, since a secret that CI did not
/// get must not send a run to another journal.
pub fn given_location(options: &Options) -> Result<Option<Location>, JournalError> {
    let folder = canonical(options.folder());
    let parse = |text: &str, origin| Location::parse(text, &folder, origin).map(Some);
    match (&options.journal, &options.state_dir, std::env::var_os(VARIABLE)) {
        (Some(url), ..) => parse(&url.0, "`--journal`"),
        (None, Some(folder), _) => Ok(Some(Location::Folder(folder.clone()))),
        (None, None, Some(text)) => parse(&text.to_string_lossy(), VARIABLE),
        (None, None, None) => Ok(None),
    }
}

/// The journal that is given, or else that of `sortie.toml`, or else the state folder's. `plan` may be a folder of plans.
pub fn location(options: &Options, plan: Option<&Path>) -> Result<Location, Diagnostic> {
    if let Some(location) = given_location(options)? {
        return Ok(location);
    }
    let config = Config::nearest([Some(options.folder()), plan.map(folder_of)])?;
    Ok(match (&config.journal, config.path()) {
        (Some(text), Some(file)) => {
            Location::parse(text, &config.folder, &format!("`journal` in {}", file.display()))?
        }
        _ => Location::Folder(state_dir(None)?),
    })
}

pub fn open(options: &Options, plan: Option<&Path>) -> Result<Store, Diagnostic> {
    Ok(Store::open(&location(options, plan)?)?)
}

/// What a command in a hint needs to find this journal from here: nothing, or a space and the flag.
pub fn flag_for(journal: &Location) -> String {
    let text = journal.text(false);
    if location(&Options::default(), None).is_ok_and(|default| default.text(false) == text) {
        return String::new();
    }
    format!(" --journal {}", sortie_syntax::shell::quote(&text))
}

/// The project of the nearest `sortie.toml` above `path`, or else of the one above `fallback`.
pub fn project_of(path: &Path, fallback: Option<&Path>) -> Result<Option<Project>, Diagnostic> {
    let own = Config::nearest([Some(folder_of(path)), None])?.project();
    Ok(if own.is_some() { own } else { Config::nearest([fallback, None])?.project() })
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|_| !path.is_dir()).unwrap_or(path)
}

/// The names of the plan at the canonical `path`. On another machine the same path may be another plan.
pub fn plan_names(
    path: &Path,
    project: Option<&Project>,
    journal: &Location,
) -> Result<Vec<String>, JournalError> {
    let own = (!journal.is_shared()).then(|| path.to_string_lossy().into_owned());
    let names: Vec<_> =
        project.map(|project| project.name_of(path)).into_iter().chain(own).collect();
    if names.is_empty() { Err(JournalError::NoProject(path.to_owned())) } else { Ok(names) }
}

/// Names the absolute `path` by its project if it has one, and otherwise by itself.
pub fn portable_name(path: &Path, fallback: &Path) -> String {
    // A `sortie.toml` that does not load is reported when a run needs it.
    let project = project_of(&canonical(path), Some(fallback)).ok().flatten();
    project.map_or_else(
        || path.to_string_lossy().into_owned(),
        |project| project.name_of(&canonical(path)),
    )
}

/// A plan's identity, which stays the same across runs and commits.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PlanName {
    /// The id is unique within a journal.
    pub id: String,
    /// The name to show to users.
    pub shown: String,
}

impl PlanName {
    /// The name of the plan at the absolute `path`, which is shown relative to `folder`.
    pub fn of_file(path: &Path, folder: &Path) -> Self {
        let shown = path.strip_prefix(folder).unwrap_or(path);
        Self { id: portable_name(path, folder), shown: shown.to_string_lossy().into_owned() }
    }
}
