//! Finds the inventory and the host filters that the options name.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use sortie_inventory::{Inventory, InventorySource, LoadedSources};
use sortie_plan::{Given, MAX_PLAN_BYTES, Params, Plan};
use sortie_syntax::{Diagnostic, Diagnostics, Source};

use crate::config::Config;
use crate::options::Options;
use crate::paths::{canonical, resolve};

pub const STDIN: &str = "-";
pub(crate) const STDIN_NAME: &str = "standard input";
const MAX_BYTES: u64 = 256 << 20;
const DEFAULT_INVENTORIES: [&str; 4] =
    ["inventory.yaml", "inventory.yml", "inventory.ini", "inventory"];

pub(crate) fn read_stdin(options: &Options) -> Result<Option<String>, Diagnostic> {
    if !options.inventories.iter().any(|argument| argument == STDIN) {
        return Ok(None);
    }
    Ok(Some(Source::read_from(STDIN_NAME, std::io::stdin().lock(), MAX_BYTES)?.text().to_owned()))
}

/// Reads the text of a plan from standard input.
pub fn read_piped_plan(options: &Options) -> Result<String, Diagnostic> {
    if options.inventories.iter().any(|argument| argument == STDIN) {
        let message = "the plan and the inventory can't both come on standard input";
        return Err(Diagnostic::error("usage::inventory", message)
            .help("give the hosts with `-H`, or in a file"));
    }
    Ok(Source::read_from(STDIN_NAME, std::io::stdin().lock(), MAX_PLAN_BYTES)?.text().to_owned())
}

/// The inventory that a run would use, if there is one.
pub fn load_inventory(
    options: &Options,
    plan: Option<(&Plan, &Params)>,
) -> Result<Option<Arc<Inventory>>, Diagnostics> {
    let loaded = read_inventory(options, plan)?;
    loaded.map(|loaded| finish_inventory(loaded, options, plan.map(|(plan, _)| plan))).transpose()
}

/// The first half of [`load_inventory`]. Several plans may share its result.
pub fn read_inventory(
    options: &Options,
    plan: Option<(&Plan, &Params)>,
) -> Result<Option<LoadedSources>, Diagnostics> {
    let config = config_of(options, plan.map(|(plan, _)| plan))?;
    let sources = sources(options, &config, read_stdin(options)?.as_deref(), plan)?;
    let load = config.load_options(options)?;
    Ok((!sources.is_empty()).then(|| LoadedSources::read(&sources, &load)))
}

/// The second half of [`load_inventory`], which adds `group_vars/` and `host_vars/`.
pub fn finish_inventory(
    loaded: LoadedSources,
    options: &Options,
    plan: Option<&Plan>,
) -> Result<Arc<Inventory>, Diagnostics> {
    Ok(Arc::new(loaded.finish(&vars_folders(options, &config_of(options, plan)?, plan))?))
}

pub fn config_of(options: &Options, plan: Option<&Plan>) -> Result<Config, Diagnostic> {
    Config::find(options, plan.map(|plan| canonical(&plan.path)).as_deref())
}

/// The folders in which every command looks for `group_vars/` and `host_vars/`, besides the inventory's own: the
/// project's top folder, then the plan's folder. Later folders take precedence.
pub fn vars_folders(options: &Options, config: &Config, plan: Option<&Plan>) -> Vec<PathBuf> {
    let here = canonical(options.folder());
    let top = if config.path().is_some() { &config.folder } else { &here };
    // Ansible's playbooks are mostly beside its settings, and so is their `group_vars/`.
    let of_ansible = config.ansible.project_folder().filter(|folder| folder != top);
    // Paths are made relative if possible, so that messages name files as the user would.
    let as_typed = |folder: &Path| match folder.strip_prefix(&here) {
        Ok(inner) => options.folder().join(inner),
        Err(_) => folder.to_owned(),
    };
    of_ansible
        .into_iter()
        .chain([&**top])
        .chain(plan.map(|plan| &*plan.folder))
        .map(as_typed)
        .collect()
}

/// The inventory's sources. They come from the first of these that has any: `-i` and `-H`, the plan, `sortie.toml`,
/// `ansible.cfg`, the working folder.
pub fn sources(
    options: &Options,
    config: &Config,
    stdin: Option<&str>,
    plan: Option<(&Plan, &Params)>,
) -> Result<Vec<InventorySource>, Diagnostics> {
    if options.inventories.iter().any(String::is_empty) {
        return Err(Diagnostic::error("usage::inventory", "`-i` is empty").into());
    }
    let named = options.inventories.iter().map(|argument| match stdin {
        Some(text) if argument == STDIN => InventorySource::Stdin(Source::new(STDIN_NAME, text)),
        _ => source(argument, options.folder()),
    });
    let mut sources: Vec<_> =
        named.chain(options.hosts.iter().cloned().map(InventorySource::Hosts)).collect();
    if let Some((plan, params)) = plan.filter(|_| sources.is_empty()) {
        sources = plan.inventory(params)?.unwrap_or_default();
    }
    if sources.is_empty() {
        let (arguments, folder) = default_inventory(options, config);
        sources = arguments.iter().map(|argument| source(argument, folder)).collect();
    }
    Ok(sources)
}

/// The inventory to read if neither a flag nor the plan names hosts. Returns arguments as for `-i`, and the folder that
/// they are relative to.
pub fn default_inventory<'a>(options: &'a Options, config: &'a Config) -> (Vec<String>, &'a Path) {
    if !config.inventory.is_empty() {
        return (config.inventory.clone(), &config.folder);
    }
    let here = options.folder();
    let found =
        DEFAULT_INVENTORIES.into_iter().find(|name| resolve(here, Path::new(name)).exists());
    match config.ansible.inventory() {
        // A setting for all of the user's projects must not take this one to other hosts.
        Some((paths, is_for_project)) if is_for_project || found.is_none() => (paths, here),
        _ => (found.into_iter().map(str::to_owned).collect(), here),
    }
}

/// The source that an argument of `-i` names, with a path resolved against `folder`.
pub fn source(argument: &str, folder: &Path) -> InventorySource {
    match InventorySource::from_argument(argument) {
        InventorySource::Path(path) => InventorySource::Path(resolve(folder, &path)),
        other => other,
    }
}

/// `--only` and `--skip`, with each `@FILE` replaced by the names in it.
pub fn host_filters(options: &Options) -> Result<(Vec<String>, Vec<String>), Diagnostics> {
    let expand = |filter: &String| {
        let Some(path) = filter.strip_prefix('@') else { return Ok(Some(filter.clone())) };
        let source = Source::read(resolve(options.folder(), Path::new(path)), MAX_BYTES)?;
        let lines = source.text().lines().map(|line| line.split('#').next().unwrap_or_default());
        let names: Vec<_> = lines.flat_map(str::split_whitespace).collect();
        Ok::<_, Diagnostic>((!names.is_empty()).then(|| names.join(",")))
    };
    let only = options.only.iter().map(|filter| {
        expand(filter)?.ok_or_else(|| {
            Diagnostic::error("selector::empty", format!("`--only {filter}` names no host"))
                .help("put one host name on each line of the file")
        })
    });
    let skip = options.skip.iter().filter_map(|filter| expand(filter).transpose());
    Ok((only.collect::<Result<_, _>>()?, skip.collect::<Result<_, _>>()?))
}

/// Binds the params that are needed to find a plan's inventory. A required param may be missing, unless the inventory
/// reads it.
pub fn bind_for_inventory(plan: &Plan, given: &[(String, Given)]) -> Result<Params, Diagnostics> {
    let params = plan.bind_partly(given)?;
    if plan.inventory(&params).is_ok() { Ok(params) } else { plan.bind(given) }
}
