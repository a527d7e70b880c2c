//! The part of a saved plan that records the command line.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use sortie_inventory::InventorySource;
use sortie_project::paths::{canonical, resolve, resolve_ssh_config};
use sortie_project::{Compiled, Options, inputs};
use sortie_syntax::{Diagnostic, Diagnostics};

use crate::project_paths::{ProjectPaths, relative};

/// Paths are stored as [`ProjectPaths`] names them.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Request {
    pub plan: String,
    /// The working folder, which decides the default inventory and `sortie.toml`.
    folder: String,
    params: BTreeMap<String, String>,
    inventories: Vec<InventoryFlag>,
    only: Vec<String>,
    skip: Vec<String>,
    steps: Vec<String>,
    skip_steps: Vec<String>,
    tags: Vec<String>,
    concurrency: Option<usize>,
    max_failures: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum InventoryFlag {
    Path(String),
    /// An `-i` that is not a path.
    Source(String),
    /// `-H`.
    Hosts(String),
}

impl Request {
    pub fn of(compiled: &Compiled, paths: &ProjectPaths) -> Result<Self, Diagnostic> {
        let options = compiled.options.clone();
        let named = options.inventories.iter().map(|argument| {
            match inputs::source(argument, options.folder()) {
                InventorySource::Path(path) if argument != inputs::STDIN => {
                    InventoryFlag::Path(paths.name(&std::path::absolute(&path).unwrap_or(path)))
                }
                _ => InventoryFlag::Source(argument.clone()),
            }
        });
        let request = Self {
            plan: paths.name(&compiled.plan.path),
            folder: paths.name(&canonical(options.folder())),
            inventories: named
                .chain(options.hosts.iter().cloned().map(InventoryFlag::Hosts))
                .collect(),
            params: options.params.into_iter().collect(),
            only: options.only,
            skip: options.skip,
            steps: options.steps,
            skip_steps: options.skip_steps,
            tags: options.tags,
            concurrency: options.concurrency,
            max_failures: options.max_failures,
        };
        let masker = compiled.masker();
        match request.params.iter().find(|&(_, text)| masker.mask(text) != *text) {
            None => Ok(request),
            Some((name, _)) => Err(Diagnostic::error(
                "saved::secret",
                format!("the param `{name}` holds a password, so it can't be saved"),
            )
            .help("declare it under `secrets`, which are read when the plan runs")),
        }
    }

    /// Returns the plan's path and the options to run it with. The user may name the inventory again, because its
    /// content is checked.
    pub fn options(
        &self,
        given: &Options,
        paths: &ProjectPaths,
    ) -> Result<(PathBuf, Options), Diagnostics> {
        self.refuse_changes(given)?;
        let here = canonical(given.folder());
        let folder = Some(paths.path(&self.folder))
            .filter(|folder| folder.is_dir())
            .unwrap_or_else(|| paths.root.clone());
        // Paths are kept relative where possible, so that messages name files as the user would.
        let locate = |name: &str| match paths.path(name) {
            path if path.starts_with(&paths.root) && folder.starts_with(&paths.root) => {
                relative(&folder, &path)
            }
            path => path,
        };
        let whole = |path: &Path| resolve(&here, path);
        let (mut inventories, mut hosts) = (Vec::new(), given.hosts.clone());
        for argument in &given.inventories {
            inventories.push(match inputs::source(argument, &here) {
                InventorySource::Path(path) if argument != inputs::STDIN => {
                    path.to_string_lossy().into_owned()
                }
                _ => argument.clone(),
            });
        }
        if inventories.is_empty() && hosts.is_empty() {
            for origin in &self.inventories {
                match origin {
                    InventoryFlag::Path(name) => inventories
                        .push(Path::new(".").join(locate(name)).to_string_lossy().into_owned()),
                    InventoryFlag::Source(argument) => inventories.push(argument.clone()),
                    InventoryFlag::Hosts(list) => hosts.push(list.clone()),
                }
            }
        }
        let mut options = given.clone();
        options.resolve_vault_paths();
        (options.inventories, options.hosts) = (inventories, hosts);
        options.params = self.params.clone().into_iter().collect();
        (options.only, options.skip) = (self.only.clone(), self.skip.clone());
        (options.steps, options.skip_steps) = (self.steps.clone(), self.skip_steps.clone());
        options.tags = self.tags.clone();
        (options.concurrency, options.max_failures) = (self.concurrency, self.max_failures.clone());
        options.key = given.key.as_deref().map(whole);
        options.ssh_config =
            given.ssh_config.as_deref().map(|path| resolve_ssh_config(&here, path));
        if folder != here {
            options.folder = Some(folder.clone());
        }
        Ok((locate(&self.plan), options))
    }

    /// Refuses the flags that would change the saved run. A flag that repeats what was saved is allowed.
    fn refuse_changes(&self, given: &Options) -> Result<(), Diagnostics> {
        let (only, skip) = inputs::host_filters(given)?;
        let differs = |given: &[String], saved: &[String]| !given.is_empty() && given != saved;
        let flags = [
            ("--only", differs(&only, &self.only)),
            ("--skip", differs(&skip, &self.skip)),
            ("--steps", differs(&given.steps, &self.steps)),
            ("--skip-steps", differs(&given.skip_steps, &self.skip_steps)),
            ("--tags", differs(&given.tags, &self.tags)),
            ("-c", given.concurrency.is_some() && given.concurrency != self.concurrency),
            (
                "--max-failures",
                given.max_failures.is_some() && given.max_failures != self.max_failures,
            ),
            ("--no-splay", given.no_splay),
        ];
        let flags =
            flags.into_iter().filter(|&(_, differs)| differs).map(|(flag, _)| format!("`{flag}`"));
        let params = given.params.iter().filter(|(name, text)| self.params.get(name) != Some(text));
        let changes: Vec<String> =
            params.map(|(name, _)| format!("the param `{name}`")).chain(flags).collect();
        if changes.is_empty() {
            return Ok(());
        }
        let message = format!("{} would change what was saved and reviewed", changes.join(" and "));
        Err(Diagnostic::error("saved::override", message)
            .help("give that to `sortie plan --out`, and run the new file")
            .into())
    }

    /// Reports a `concurrency` that `sortie.toml` has gained since the plan was saved.
    pub fn cap_difference(&self, options: &Options) -> Option<String> {
        let cap = options.concurrency.filter(|_| self.concurrency.is_none())?;
        Some(format!("sortie.toml has gained `concurrency = {cap}`"))
    }
}
