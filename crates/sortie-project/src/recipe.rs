//! What the user asked for, in the form that the journal stores for a resume.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use sortie_inventory::{Inventory, LoadedSources};
use sortie_journal::event::RunKind;
use sortie_plan::{Given, Plan, PlanFiles, list_among};
use sortie_syntax::mask::Masker;
use sortie_syntax::template::template_on_disk;
use sortie_syntax::{Diagnostic, Diagnostics, Source, value};

use crate::compiled::{Compiled, Inputs};
use crate::config::Config;
use crate::journal::PlanName;
use crate::libraries::{InCheckout, Libraries};
use crate::options::{Exec, Options};
use crate::overlap_info::OverlapInfo;
use crate::paths::{canonical, resolve};
use crate::relocation::Relocation;
use crate::{inputs, one_step, plans};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Recipe {
    pub work: Work,
    /// The options as given. `sortie.toml` is read again on a resume.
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
    /// The plan's name, if a daemon started the run. The plan's path may then be specific to one commit.
    #[serde(default)]
    pub scheduled_as: Option<PlanName>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub launch: Option<Launch>,
    /// The hosts that had left the inventory, and that the latest resume continued without.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub departed: Vec<String>,
    /// The inventory's `localhost` was not the controller.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub remote_localhost: bool,
    /// Later runs of the plan use this to detect an overlap.
    #[serde(default, rename = "footprint")]
    pub overlap_info: OverlapInfo,
    /// The folders of the checkouts that earlier sessions ran in.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub checkouts: Vec<PathBuf>,
    /// The recipe comes from a saved plan.
    #[serde(skip)]
    pub is_saved: bool,
}

/// What is kept of the request, for a run that somebody launched through a server.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Launch {
    /// A hash that tells a repeat of the request from another request.
    pub request: String,
    /// For a preview, the hashes of its inputs.
    pub seal: Option<serde_json::Value>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Work {
    Plan(PathBuf),
    /// The text of a plan that came on standard input.
    Piped(String),
    Exec {
        selector: String,
        exec: Exec,
    },
    Ping(String),
    Facts(String),
}

impl Work {
    pub fn kind(&self) -> RunKind {
        match self {
            Self::Plan(_) | Self::Piped(_) => RunKind::Plan,
            Self::Exec { .. } => RunKind::Exec,
            Self::Ping(_) => RunKind::Ping,
            Self::Facts(_) => RunKind::Facts,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RecordedSource {
    path: PathBuf,
    text: String,
    /// The hash of the real text. It is set only if `text` is masked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    sha256: Option<String>,
}

impl Recipe {
    pub fn new(work: Work, options: &Options) -> Result<Self, Diagnostics> {
        Ok(Self {
            work,
            options: options.clone(),
            stdin: inputs::read_stdin(options)?,
            sources: Vec::new(),
            masked: false,
            masked_params: Vec::new(),
            scheduled_as: None,
            launch: None,
            departed: Vec::new(),
            remote_localhost: false,
            overlap_info: OverlapInfo::default(),
            checkouts: Vec::new(),
            is_saved: false,
        })
    }

    /// The plan's file, made absolute.
    pub fn plan_path(&self) -> Option<PathBuf> {
        let Work::Plan(path) = &self.work else { return None };
        Some(canonical(&resolve(self.options.folder(), path)))
    }

    /// Moves a recorded recipe from the checkout in `from` to the one in `to`. Returns how to move the run's other paths.
    pub fn relocate(&mut self, from: &Path, to: &Path) -> Relocation {
        if from != to {
            let latest = Relocation { from: vec![from.to_owned()], to: to.to_owned() };
            let mut plan = self.plan_path();
            latest.apply_to_options(&mut self.options);
            let paths = self.sources.iter_mut().map(|source| &mut source.path);
            paths.chain(&mut plan).for_each(|path| _ = latest.apply(path));
            if let Some(plan) = plan {
                self.work = Work::Plan(
                    plan.strip_prefix(self.options.folder()).unwrap_or(&plan).to_owned(),
                );
            }
            self.checkouts.push(from.to_owned());
        }
        Relocation {
            from: self.checkouts.iter().cloned().chain([to.to_owned()]).collect(),
            to: to.to_owned(),
        }
    }

    /// Moves the recorded files of libraries to this machine's checkouts of the same commits.
    pub fn find_libraries_here(&mut self) -> Result<(), Diagnostic> {
        let libraries = Libraries::of_plan(&self.plan_path().unwrap_or_default());
        for RecordedSource { path, .. } in &mut self.sources {
            let top = InCheckout::of(path).map(|it| libraries.same_commit(&it)).transpose()?;
            InCheckout::relocate(path, |_| top.clone());
        }
        Ok(())
    }

    pub fn load_plan(&self) -> Result<Arc<Plan>, Diagnostics> {
        let folder = self.options.folder();
        match &self.work {
            Work::Plan(path) => plans::load_plan(&resolve(folder, path)),
            Work::Piped(text) => {
                let source = Source::new(inputs::STDIN_NAME, &**text);
                plans::load_tree(&plans::parse_tree(&source)?, folder)
            }
            Work::Ping(selector) => one_step::ping(selector, folder),
            Work::Facts(selector) => one_step::facts(selector, folder),
            Work::Exec { selector, exec } => one_step::exec(selector, exec, folder),
        }
    }

    /// Compiles the recipe for a new run, with the params of its options.
    pub fn compile(&self) -> Result<Compiled, Diagnostics> {
        // The params of a saved plan were accepted when it was saved.
        let given = |text: &String| match self.is_saved {
            true => Given::Stored(text.clone().into()),
            false => Given::Text(text.clone()),
        };
        let params = self.options.params.iter().map(|(name, text)| (name.clone(), given(text)));
        self.compile_with(&params.collect::<Vec<_>>())
    }

    /// Compiles the recipe for a new run, with these params.
    pub fn compile_with(&self, params: &[(String, Given)]) -> Result<Compiled, Diagnostics> {
        let compile = || self.inputs(self.load_plan()?, params)?.compile();
        let compiled = compile().map_err(|error| self.explain(error))?;
        if !self.is_saved && compiled.plan.ambiguities.has_errors() {
            return Err(compiled.plan.ambiguities.clone());
        }
        Ok(compiled)
    }

    /// Reads `sortie.toml` and the inventory for `plan`.
    pub fn inputs(
        &self,
        plan: Arc<Plan>,
        given: &[(String, Given)],
    ) -> Result<Inputs, Diagnostics> {
        let config = Config::find(&self.options, self.plan_path().as_deref())?;
        let options = complete(&config, &self.options)?;
        let params = plan.bind(given)?;
        let sources =
            inputs::sources(&options, &config, self.stdin.as_deref(), Some((&plan, &params)))?;
        let folders = inputs::vars_folders(&options, &config, self.plan_path().map(|_| &*plan));
        let mut inventory =
            LoadedSources::read(&sources, &config.load_options(&self.options)?).finish(&folders)?;
        if self.remote_localhost {
            inventory.keep_localhost_remote();
        }
        let retention = config.retention();
        Ok(Inputs {
            options,
            retention,
            was_accepted: self.is_saved,
            ..Inputs::new(plan, params, inventory)
        })
    }

    /// Compiles a ping of `selector` in an inventory that is already loaded, possibly for `plan`.
    pub fn ping_in(
        inventory: &Arc<Inventory>,
        selector: &str,
        options: &Options,
        plan: Option<&Plan>,
    ) -> Result<(Self, Compiled), Diagnostics> {
        let config = inputs::config_of(options, plan)?;
        let options = Options { inventories: Vec::new(), ..complete(&config, options)? };
        let recipe = Self::new(Work::Ping(selector.to_owned()), &options)?;
        let plan = recipe.load_plan()?;
        let inputs = Inputs::new(plan.clone(), plan.bind(&[])?, inventory.clone());
        let compiled = Inputs { options, allow_no_hosts: true, ..inputs }
            .compile()
            .map_err(|error| recipe.explain(error))?;
        Ok((recipe, compiled))
    }

    /// Makes the errors of `exec`, `ping` and `facts` point into the selector as it was typed.
    pub fn explain(&self, error: Diagnostics) -> Diagnostics {
        error.into_iter().map(one_step::without_listing).collect()
    }

    /// The journal and the events are JSON, so the paths in them must be text.
    pub fn check_paths(&self) -> Result<(), Diagnostic> {
        let Options { key, ssh_config, .. } = &self.options;
        let written = if let Work::Plan(path) = &self.work { Some(path.clone()) } else { None };
        let folder = Some(canonical(self.options.folder()));
        let paths = [folder, written, self.plan_path(), key.clone(), ssh_config.clone()];
        match paths
            .into_iter()
            .flatten()
            .chain(self.options.vault_password_files.clone())
            .find(|path| path.to_str().is_none())
        {
            None => Ok(()),
            Some(path) => {
                let message = format!("the path {} is not valid UTF-8", path.display());
                Err(Diagnostic::error("usage::path", message)
                    .help("rename it: a run records its paths as text, for a resume"))
            }
        }
    }

    /// Loads the plan as it was when the run last started, whatever its files contain now.
    pub fn load_recorded_plan(&self) -> Result<Arc<Plan>, Diagnostics> {
        let Some(path) = self.plan_path() else { return self.load_plan() };
        let recorded = |path: &Path| {
            self.sources.iter().find(|source| canonical(&source.path) == canonical(path))
        };
        let read = |path: &Path| {
            let changed =
                || Diagnostic::error("resume::source", format!("{} has changed", path.display()));
            match recorded(path).ok_or_else(changed)? {
                RecordedSource { text, sha256: None, .. } => {
                    Ok(Source::new(path.to_string_lossy(), text.clone()))
                }
                // Masked text must never be used as input, so the file is read again and checked against its hash.
                RecordedSource { sha256: Some(hash), .. } => {
                    let source = Source::read(path, u64::MAX)?;
                    if sha256(source.text()) == *hash { Ok(source) } else { Err(changed()) }
                }
            }
        };
        let (paths, libraries) =
            (|| self.sources.iter().map(|it| &it.path), Libraries::of_plan(&path));
        let files = PlanFiles {
            library: &|name| libraries.recorded_folder(name, paths()),
            read: &read,
            templates: &|path| {
                recorded(path).map(|_| read(path)).or_else(|| template_on_disk(path))
            },
            list: &|pattern| list_among(pattern, paths()),
        };
        Plan::load_with(&path, &sortie_actions::ALL, files)
    }

    /// The copy for the journal. It does not depend on the current folder, and contains no secret.
    pub fn for_journal(&self, compiled: &Compiled, masker: &Masker) -> Self {
        let mut recipe = self.clone();
        recipe.options.folder = Some(canonical(self.options.folder()));
        // The file of an `@FILE` may be a pipe, or gone by the time of a resume.
        recipe.options.only = compiled.options.only.clone();
        recipe.options.skip = compiled.options.skip.clone();
        recipe.remote_localhost = compiled.program.inventory.has_remote_localhost();
        recipe.masked = recipe.stdin.as_mut().is_some_and(|text| masker.mask_text(text));
        match &mut recipe.work {
            Work::Exec { exec, .. } => recipe.masked |= masker.mask_text(&mut exec.command),
            Work::Piped(text) => recipe.masked |= masker.mask_text(text),
            Work::Plan(_) => {
                let record = |(path, source): (PathBuf, Arc<Source>)| {
                    let mut text = source.text().to_owned();
                    let sha256 = masker.mask_text(&mut text).then(|| sha256(source.text()));
                    RecordedSource { path, text, sha256 }
                };
                // Templates are recorded only for a daemon's run, whose resume has nobody present to fix them.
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

fn complete(config: &Config, options: &Options) -> Result<Options, Diagnostics> {
    let mut options = config.complete(options);
    if options.concurrency == Some(0) {
        return Err(Diagnostic::error("usage::concurrency", "`-c` must be at least 1").into());
    }
    (options.only, options.skip) = inputs::host_filters(&options)?;
    Ok(options)
}

fn sha256(text: &str) -> String {
    hex::encode(Sha256::digest(text))
}
