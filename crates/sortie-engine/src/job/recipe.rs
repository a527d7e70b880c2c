//! What was asked for, as the journal keeps it for a resume.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use sortie_plan::Plan;
use sortie_syntax::{Diagnostic, Diagnostics, Source, value};

use super::overlap::Footprint;
use super::{Compiled, inputs, one_step};
use crate::config::resolve;
use crate::error::Error;
use crate::event::RunKind;
use crate::mask::Masker;
use crate::notify::PlanName;
use crate::options::{Exec, Options};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Recipe {
    pub work: Work,
    /// As given: `sortie.toml` is read afresh.
    pub options: Options,
    /// The inventory that came on standard input, which can't be read twice.
    #[serde(default)]
    pub stdin: Option<String>,
    #[serde(default)]
    pub sources: Vec<RecordedSource>,
    /// A secret was masked in `work` or `stdin`, so they can't be used again.
    #[serde(default)]
    pub masked: bool,
    #[serde(default)]
    pub masked_params: Vec<String>,
    /// Set if a schedule started it, where the plan's path may be that of one commit.
    #[serde(default)]
    pub scheduled_as: Option<PlanName>,
    /// The hosts that had left the inventory, and that the latest resume went on without.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub departed: Vec<String>,
    /// The inventory's `localhost` was not the controller.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub remote_localhost: bool,
    /// What later runs of the plan compare themselves with.
    #[serde(default)]
    pub footprint: Footprint,
    /// It comes from a saved plan.
    #[serde(skip)]
    pub is_saved: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Work {
    Plan(PathBuf),
    Exec { selector: String, exec: Exec },
    Ping(String),
    Facts(String),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct RecordedSource {
    path: PathBuf,
    text: String,
    /// Only where `text` is masked: the hash of the real text.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    sha256: Option<String>,
}

impl Recipe {
    pub(crate) fn new(work: Work, options: &Options) -> Result<Self, Error> {
        Ok(Self {
            work,
            options: options.clone(),
            stdin: inputs::read_stdin(options)?,
            sources: Vec::new(),
            masked: false,
            masked_params: Vec::new(),
            scheduled_as: None,
            departed: Vec::new(),
            remote_localhost: false,
            footprint: Footprint::default(),
            is_saved: false,
        })
    }

    pub(crate) fn kind(&self) -> RunKind {
        match self.work {
            Work::Plan(_) => RunKind::Plan,
            Work::Exec { .. } => RunKind::Exec,
            Work::Ping(_) => RunKind::Ping,
            Work::Facts(_) => RunKind::Facts,
        }
    }

    /// The plan's file, made absolute.
    pub(crate) fn plan_path(&self) -> Option<PathBuf> {
        let Work::Plan(path) = &self.work else { return None };
        Some(absolute(&resolve(self.options.folder(), path)))
    }

    pub(crate) fn load_plan(&self) -> Result<Arc<Plan>, Diagnostics> {
        let folder = self.options.folder();
        match &self.work {
            Work::Plan(path) => Plan::load(&resolve(folder, path)),
            Work::Ping(selector) => one_step::plan(selector, one_step::PING, folder),
            Work::Facts(selector) => one_step::plan(selector, one_step::FACTS, folder),
            Work::Exec { selector, exec } => {
                one_step::plan(selector, &one_step::exec(exec), folder)
            }
        }
    }

    /// An error in the terms that the work was asked in.
    pub(super) fn explain(&self, error: Error) -> Error {
        let (Work::Exec { selector, .. } | Work::Ping(selector) | Work::Facts(selector)) =
            &self.work
        else {
            return error;
        };
        let diagnostics = error.into_diagnostics().into_iter();
        Diagnostics::from_iter(diagnostics.map(|found| one_step::as_typed(found, selector))).into()
    }

    /// The journal and the events are JSON, so the paths in them must be text.
    pub(super) fn check_paths(&self) -> Result<(), Diagnostic> {
        let Options { key, ssh_config, .. } = &self.options;
        let written = if let Work::Plan(path) = &self.work { Some(path.clone()) } else { None };
        let folder = Some(absolute(self.options.folder()));
        let paths = [folder, written, self.plan_path(), key.clone(), ssh_config.clone()];
        match paths.into_iter().flatten().find(|path| path.to_str().is_none()) {
            None => Ok(()),
            Some(path) => {
                let message = format!("the path {} is not valid UTF-8", path.display());
                Err(Diagnostic::error("usage::path", message)
                    .help("rename it: a run records its paths as text, for a resume"))
            }
        }
    }

    /// The plan as it was when the run last started, whatever its files hold now.
    pub(crate) fn load_recorded_plan(&self) -> Result<Arc<Plan>, Diagnostics> {
        let Some(path) = self.plan_path() else { return self.load_plan() };
        let recorded = |path: &Path| {
            self.sources.iter().find(|source| absolute(&source.path) == absolute(path))
        };
        let read = |path: &Path| {
            let changed =
                || Diagnostic::error("resume::source", format!("{} has changed", path.display()));
            match recorded(path).ok_or_else(changed)? {
                RecordedSource { text, sha256: None, .. } => {
                    Ok(Source::new(path.to_string_lossy(), text.clone()))
                }
                // A mask is never input, so only the file itself will do.
                RecordedSource { sha256: Some(hash), .. } => {
                    let source = Source::read(path, u64::MAX)?;
                    if sha256(source.text()) == *hash { Ok(source) } else { Err(changed()) }
                }
            }
        };
        let template = |path: &Path| {
            recorded(path).map(|_| read(path)).or_else(|| sortie_plan::template_on_disk(path))
        };
        Plan::load_with_templates(&path, &read, &template)
    }

    /// The copy for the journal: whole wherever it is read from, and without secrets.
    pub(crate) fn for_journal(&self, compiled: &Compiled, masker: &Masker) -> Self {
        let mut recipe = self.clone();
        recipe.options.folder = Some(absolute(self.options.folder()));
        // The file of an `@FILE` may be a pipe, or gone by the time of a resume.
        recipe.options.only = compiled.options.only.clone();
        recipe.options.skip = compiled.options.skip.clone();
        recipe.remote_localhost = compiled.program.inventory.has_remote_localhost();
        recipe.masked = recipe.stdin.as_mut().is_some_and(|text| masker.mask_text(text));
        match &mut recipe.work {
            Work::Exec { exec, .. } => recipe.masked |= masker.mask_text(&mut exec.command),
            Work::Plan(_) => {
                let record = |(path, source): (PathBuf, Arc<Source>)| {
                    let mut text = source.text().to_owned();
                    let sha256 = masker.mask_text(&mut text).then(|| sha256(source.text()));
                    RecordedSource { path, text, sha256 }
                };
                // Only a scheduled run is resumed with nobody there to mend a template.
                let templates = self.scheduled_as.iter().flat_map(|_| compiled.plan.templates());
                recipe.sources =
                    compiled.plan.sources().into_iter().chain(templates).map(record).collect();
            }
            Work::Ping(_) | Work::Facts(_) => {}
        }
        let masked = compiled
            .params
            .iter()
            .filter(|(_, param)| masker.mask_json(&mut value::to_json(param)));
        recipe.masked_params = masked.map(|(name, _)| name.clone()).collect();
        recipe
    }
}

pub(crate) fn absolute(path: &Path) -> PathBuf {
    path.canonicalize().or_else(|_| std::path::absolute(path)).unwrap_or_else(|_| path.to_owned())
}

fn sha256(text: &str) -> String {
    hex::encode(Sha256::digest(text))
}
