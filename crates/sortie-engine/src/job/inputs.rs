//! Finds the inventory and the host filters that the options name.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use sortie_inventory::{Inventory, InventorySource, LoadOptions};
use sortie_plan::{Params, Plan};
use sortie_syntax::{Diagnostic, Source};

use crate::config::{Config, resolve};
use crate::error::Error;
use crate::options::Options;

pub(crate) const STDIN: &str = "-";
const STDIN_NAME: &str = "standard input";
const MAX_BYTES: u64 = 256 << 20;
const DEFAULT_INVENTORIES: [&str; 4] =
    ["inventory.yaml", "inventory.yml", "inventory.ini", "inventory"];

pub(super) fn read_stdin(options: &Options) -> Result<Option<String>, Diagnostic> {
    if !options.inventories.iter().any(|argument| argument == STDIN) {
        return Ok(None);
    }
    Ok(Some(Source::read_from(STDIN_NAME, std::io::stdin().lock(), MAX_BYTES)?.text().to_owned()))
}

/// The inventory of `-i` and `-H`, else the plan's, else `sortie.toml`'s, else the one in the working folder.
pub fn load_inventory(
    options: &Options,
    plan: Option<(&Plan, &Params)>,
) -> Result<Option<Arc<Inventory>>, Error> {
    let path = plan.and_then(|(plan, _)| plan_file(plan));
    let config = Config::find(options, path.as_deref())?;
    Ok(load(options, &config, read_stdin(options)?.as_deref(), plan)?.map(Arc::new))
}

fn plan_file(plan: &Plan) -> Option<PathBuf> {
    plan.sources().into_iter().next().map(|(path, _)| path).filter(|path| path.is_file())
}

pub(super) fn load(
    options: &Options,
    config: &Config,
    stdin: Option<&str>,
    plan: Option<(&Plan, &Params)>,
) -> Result<Option<Inventory>, Error> {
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
        sources =
            config.inventory.iter().map(|argument| source(argument, &config.folder)).collect();
    }
    if sources.is_empty() {
        let mut here =
            DEFAULT_INVENTORIES.iter().map(|name| resolve(options.folder(), Path::new(name)));
        sources.extend(here.find(|path| path.exists()).map(InventorySource::Path));
    }
    if sources.is_empty() {
        return Ok(None);
    }
    // As in Ansible, `group_vars/` may stand beside the plan too; and `exec` looks for it here.
    let beside_plan =
        plan.and_then(|(plan, _)| plan_file(plan)).and_then(|file| Some(file.parent()?.to_owned()));
    let vars_folders = vec![beside_plan.unwrap_or_else(|| options.folder().to_owned())];
    Ok(Some(Inventory::load(&sources, &LoadOptions { vars_folders, ..LoadOptions::default() })?))
}

/// What an `-i` means, as seen from `folder`.
pub(crate) fn source(argument: &str, folder: &Path) -> InventorySource {
    match InventorySource::from_argument(argument) {
        InventorySource::Path(path) => InventorySource::Path(resolve(folder, &path)),
        other => other,
    }
}

/// `--only` and `--skip`, with each `@FILE` replaced by the names in it.
pub fn host_filters(options: &Options) -> Result<(Vec<String>, Vec<String>), Error> {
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
