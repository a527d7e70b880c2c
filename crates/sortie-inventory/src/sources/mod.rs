//! Where inventories come from, and the readers of each format.

mod builder;
mod consul;
mod defaults;
mod detect;
mod ini;
mod list;
mod plugin;
mod program;
mod roster;
mod tree;
mod vars_folder;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

pub use defaults::DefaultsSource;
pub use detect::looks_like_inventory;
pub(crate) use detect::yaml_or_json;
use indexmap::IndexSet;
use sortie_syntax::vault::Vault;
use sortie_syntax::yaml::{MAX_DEPTH, Node};
use sortie_syntax::{Diagnostic, Diagnostics, Source, Value, value};
pub(crate) use vars_folder::VarsFolder;

use crate::sources::builder::Builder;
use crate::vars::{Syntax, Templates, ValueRules};
use crate::{AnsibleSettings, Inventory, MAX_BYTES};

#[derive(Clone, Debug)]
pub enum InventorySource {
    /// A file, a folder, an executable, or `-` for stdin.
    Path(PathBuf),
    /// The content of stdin, if the caller has already read it.
    Stdin(Arc<Source>),
    /// `consul://HOST:PORT`.
    Consul(String),
    /// YAML written in a plan.
    Inline(Node),
    /// A comma-separated list, as given to `-H`.
    Hosts(String),
    /// Data made during a run: a list of hosts, or groups as in YAML or in a program's JSON.
    Value(Value),
}

impl InventorySource {
    /// The source that an argument of `-i` names. As in Ansible, an argument that has a comma and is not a path is a
    /// list of hosts.
    pub fn from_argument(argument: &str) -> InventorySource {
        if argument.starts_with(consul::SCHEME) {
            InventorySource::Consul(argument.to_owned())
        } else if argument.contains(',') && !argument.contains('/') && !Path::new(argument).exists()
        {
            InventorySource::Hosts(argument.to_owned())
        } else {
            InventorySource::Path(argument.into())
        }
    }
}

#[derive(Clone)]
pub struct LoadOptions {
    /// How long one run of a program, or one request to a service, may take.
    pub timeout: Duration,
    /// The environment from which to read variables such as `CONSUL_HTTP_ADDR`. `None` means the process's own.
    pub environment: Option<BTreeMap<String, String>>,
    /// The working folder of an inventory program. `None` means the current folder.
    pub folder: Option<PathBuf>,
    pub vault: Arc<Vault>,
    pub settings: Arc<AnsibleSettings>,
    /// A source that is a program or a service is refused, as in a test.
    pub files_only: bool,
    /// Keeps selectors from spelling a secret out, for a person who may write one but can't read the inventory.
    pub guards_secrets: bool,
}

impl Default for LoadOptions {
    fn default() -> Self {
        let (environment, folder, vault, settings, files_only, guards_secrets) = Default::default();
        let timeout = Duration::from_secs(60);
        LoadOptions { timeout, environment, folder, vault, settings, files_only, guards_secrets }
    }
}

impl Inventory {
    /// An inventory with only the implicit `localhost`.
    pub fn empty() -> Inventory {
        Builder::new(Arc::default(), Arc::default()).finish(&[]).0
    }

    /// Reads the sources, with only the `group_vars/` and `host_vars/` beside them.
    pub fn load(
        sources: &[InventorySource],
        options: &LoadOptions,
    ) -> Result<Inventory, Diagnostics> {
        LoadedSources::read(sources, options).finish(&[])
    }
}

/// The sources' contents, before any `group_vars/` or `host_vars/` is added. Several plans can each finish a copy, so
/// that a program is run once and a pipe is read once.
#[derive(Clone)]
pub struct LoadedSources {
    builder: Builder,
    /// The sources' folders, which may have `group_vars/` and `host_vars/`.
    folders: Vec<PathBuf>,
    guards_secrets: bool,
}

impl LoadedSources {
    /// Reads the sources in order and merges them. This blocks, and may run programs.
    pub fn read(sources: &[InventorySource], options: &LoadOptions) -> LoadedSources {
        let builder = Builder::new(options.vault.clone(), options.settings.clone());
        let mut loader = SourceLoader { builder, options };
        let mut folders = Vec::new();
        for source in sources {
            loader.builder.current_file = None;
            let result = loader.source(source);
            loader.builder.check(result);
            match source {
                InventorySource::Path(path) if path.is_dir() => folders.push(path.clone()),
                InventorySource::Path(path) if path != Path::new("-") => {
                    folders.extend(path.parent().map(Path::to_path_buf));
                }
                _ => {}
            }
        }
        LoadedSources { builder: loader.builder, folders, guards_secrets: options.guards_secrets }
    }

    /// Adds the `group_vars/` and `host_vars/` beside the sources, and then those in `vars_folders`. Later folders take
    /// precedence.
    pub fn finish(self, vars_folders: &[PathBuf]) -> Result<Inventory, Diagnostics> {
        let LoadedSources { builder, mut folders, guards_secrets } = self;
        folders.extend_from_slice(vars_folders);
        // If a folder is named twice, the later position decides its precedence, so it is read only there.
        let mut seen = IndexSet::new();
        folders.reverse();
        folders.retain(|folder| seen.insert(Path::new(".").join(folder).canonicalize().ok()));
        folders.reverse();
        match builder.finish(&folders) {
            (_, diagnostics) if diagnostics.has_errors() => Err(diagnostics),
            (inventory, _) => {
                Ok(Inventory { guarded: guards_secrets.then(Default::default), ..inventory })
            }
        }
    }
}

struct SourceLoader<'a> {
    builder: Builder,
    options: &'a LoadOptions,
}

impl SourceLoader<'_> {
    fn source(&mut self, source: &InventorySource) -> Result<(), Diagnostic> {
        match source {
            InventorySource::Path(path) if path == Path::new("-") => {
                let source = Source::read_from("stdin", std::io::stdin().lock(), MAX_BYTES)?;
                self.source(&InventorySource::Stdin(source))
            }
            InventorySource::Stdin(source) => {
                if source.text().trim().is_empty() {
                    return Err(Diagnostic::error(
                        "inventory::empty",
                        "there are no hosts on stdin",
                    )
                    .help("check the command that feeds it"));
                }
                self.text(source, None, Templates::Refused)
            }
            InventorySource::Path(path) => self.path(path, &mut Vec::new()),
            InventorySource::Consul(url) => {
                self.allow_asking("Consul")?;
                let groups = consul::fetch(url, self.options, &mut self.builder)?;
                self.data(url, &groups);
                Ok(())
            }
            InventorySource::Inline(node) => {
                tree::read(&mut self.builder, node, ValueRules::YAML);
                Ok(())
            }
            InventorySource::Hosts(hosts) => list::read_commas(&mut self.builder, hosts),
            InventorySource::Value(data) => {
                const NAME: &str = "the step's inventory";
                match data.as_str() {
                    Some(text) => self.text(&Source::decode(NAME, text)?, None, Templates::Data),
                    None => {
                        self.data(NAME, &value::to_json(data));
                        Ok(())
                    }
                }
            }
        }
    }

    fn allow_asking(&self, source: impl std::fmt::Display) -> Result<(), Diagnostic> {
        if !self.options.files_only {
            return Ok(());
        }
        let message = format!(
            "a test runs no program and calls no service, so it can't ask {source} for hosts"
        );
        Err(Diagnostic::error("test::inventory", message)
            .help("give the test file an `inventory` of its own"))
    }

    fn data(&mut self, name: &str, data: &serde_json::Value) {
        if let Some(root) = self.builder.parse_yaml(&Source::new(name, format!("{data:#}"))) {
            tree::read(&mut self.builder, &root, ValueRules::DATA);
        }
    }

    /// `ancestors` are the folders being read that contain this path.
    fn path(&mut self, path: &Path, ancestors: &mut Vec<PathBuf>) -> Result<(), Diagnostic> {
        if !path.is_dir() {
            return self.file(path);
        }
        enter_folder(path, ancestors)?;
        let entries = sorted_entries(path)?;
        let inventories: Vec<_> =
            entries.iter().filter(|entry| !detect::is_ignored(entry)).collect();
        if entries.is_empty() && ancestors.len() == 1 {
            let message = format!("the inventory folder {} is empty", path.display());
            return Err(Diagnostic::error("inventory::empty", message));
        }
        for entry in inventories {
            let result = self.path(entry, ancestors);
            self.builder.check(result);
        }
        ancestors.pop();
        Ok(())
    }

    fn file(&mut self, path: &Path) -> Result<(), Diagnostic> {
        self.builder.files.insert(path.to_owned());
        self.builder.current_file = Some(Arc::new(path.to_owned()));
        if detect::is_program(path) {
            self.allow_asking(path.display())?;
            return program::read(&mut self.builder, path, self.options);
        }
        let source = Source::read(path, MAX_BYTES).map_err(|error| match path.exists() {
            false if !path.to_string_lossy().contains('/') => {
                error.help("to name hosts without a file, use -H")
            }
            _ => error,
        })?;
        // Input from a pipe, as with `-i <(command)`, is a program's output, so its templates are not evaluated.
        self.text(
            &source,
            Some(path),
            if path.is_file() { Templates::Evaluated } else { Templates::Refused },
        )
    }

    fn text(
        &mut self,
        source: &Arc<Source>,
        path: Option<&Path>,
        templates: Templates,
    ) -> Result<(), Diagnostic> {
        if detect::is_vault(source) && !source.is_secret() {
            let builder = &mut self.builder;
            let plain = builder
                .decrypt(source)
                .map_err(|error| builder.vault.explain(source.name(), &error))??;
            builder.encrypted_sources.push(source.clone());
            return self.text(&plain, path, templates);
        }
        let rules = ValueRules { syntax: detect::syntax(source, path)?, templates };
        if rules.syntax == Syntax::Ini {
            ini::read(&mut self.builder, source, rules);
        } else if let Some(root) = self.builder.parse_yaml(source) {
            let is_plain_file = templates == Templates::Evaluated && !source.is_secret();
            match path.filter(|_| is_plain_file).zip(plugin::name(&root)) {
                Some(plugin) => {
                    self.allow_asking(plugin.0.display())?;
                    let earlier = self.builder.files.iter().filter(|file| *file != plugin.0);
                    let earlier: Vec<_> = earlier.cloned().collect();
                    plugin::read(&mut self.builder, plugin, &earlier, self.options)?;
                }
                None if roster::is_roster(&root) => roster::read(&mut self.builder, &root, rules),
                None => tree::read(&mut self.builder, &root, rules),
            }
        }
        Ok(())
    }
}

/// Records that a folder is being read. Fails if a link has led back into it, or if it is nested too deep.
fn enter_folder(folder: &Path, ancestors: &mut Vec<PathBuf>) -> Result<(), Diagnostic> {
    let real = folder.canonicalize().unwrap_or_else(|_| folder.to_owned());
    if ancestors.contains(&real) || ancestors.len() >= MAX_DEPTH {
        let message = format!(
            "{} links back to itself, or is nested more than {MAX_DEPTH} deep",
            folder.display()
        );
        return Err(Diagnostic::error("inventory::too_deep", message));
    }
    ancestors.push(real);
    Ok(())
}

fn sorted_entries(folder: &Path) -> Result<Vec<PathBuf>, Diagnostic> {
    let entries =
        folder.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut entries: Vec<PathBuf> = entries.map_err(|error| {
        Diagnostic::error(
            "source::unreadable",
            format!("cannot read {}: {error}", folder.display()),
        )
    })?;
    entries.sort();
    Ok(entries)
}
