//! Compiles a plan as it was at an exported revision.

use std::path::Path;

use sortie_inventory::InventorySource;
use sortie_plan::{Given, Plan};
use sortie_project::config::Config;
use sortie_project::{Compiled, Options, Recipe, Work, inputs};
use sortie_syntax::{Diagnostic, Diagnostics};

use super::export::{Export, ExportError};
use crate::Review;

pub(super) enum Earlier {
    /// The revision has no such plan.
    Absent,
    Invalid(Diagnostics),
    Compiled(Box<Compiled>),
    /// The filters name hosts or steps that the revision lacks, so the plan was compiled without them.
    Unfiltered(Box<Compiled>),
}

/// Links into the export the files that the plan uses from outside the repository, and the inventory if git does not
/// track it. Returns whether it linked the inventory.
pub(super) fn link_untracked_inputs(
    export: &Export,
    compiled: &Compiled,
    review: &Review,
) -> Result<bool, Diagnostic> {
    let config = Config::find(&compiled.options, Some(&compiled.plan.path))?;
    let config = config.path().into_iter().chain(config.ansible.path().map(Path::to_owned));
    let plans =
        compiled.plan.sources().into_iter().chain(review.read_files.clone()).map(|(path, _)| path);
    let tasks =
        review.steps.iter().flat_map(|step| &step.variants).flat_map(|variant| &variant.tasks);
    let sent = tasks.filter_map(|task| Some(task.upload.as_ref()?.path()?.to_owned()));
    let inventory = compiled.program.inventory.files();
    let is_outside = |path: &Path| export.paths.inside(path).is_none();
    let used: std::collections::BTreeSet<_> = plans
        .chain(sent)
        .chain(config)
        .chain(compiled.plan.libraries.clone())
        .chain(inventory.iter().cloned())
        .collect();
    for path in used.iter().filter(|path| is_outside(path) && !export.paths.root.starts_with(path))
    {
        export.symlink_real_file(path)?;
    }
    let inside: Vec<_> = inventory.iter().filter(|path| !is_outside(path)).collect();
    if inside.iter().any(|path| export.exported(path).exists()) || export.tracks_any(&inside)? {
        return Ok(false);
    }
    inside.iter().try_for_each(|path| export.symlink_real_file(path).map(drop))?;
    Ok(!inside.is_empty())
}

pub(super) fn compile(
    export: &Export,
    recipe: &Recipe,
    now: &Compiled,
) -> Result<Earlier, ExportError> {
    let path = export.exported(&now.plan.path);
    if !path.exists() {
        return Ok(Earlier::Absent);
    }
    let folder = export.exported(now.options.folder());
    export.make_folder(&folder)?;
    let inventory = |argument: &String| match inputs::source(argument, now.options.folder()) {
        InventorySource::Path(path) if argument != inputs::STDIN => {
            let path = if export.paths.inside(&path).is_some() {
                export.exported(&path)
            } else {
                sortie_project::paths::canonical(&path)
            };
            path.to_string_lossy().into_owned()
        }
        _ => argument.clone(),
    };
    let asked = &recipe.options;
    let mut options = asked.clone();
    options.resolve_vault_paths();
    options.inventories = asked.inventories.iter().map(inventory).collect();
    (options.only, options.skip) = (now.options.only.clone(), now.options.skip.clone());
    options.folder = Some(folder);
    let mut recipe = Recipe { work: Work::Plan(path), options, ..recipe.clone() };
    let plan = match recipe.load_plan() {
        Ok(plan) => plan,
        Err(problems) => return Ok(Earlier::Invalid(problems)),
    };
    let given = params(&plan, asked);
    let compile = |recipe: &Recipe| recipe.inputs(plan.clone(), &given)?.compile().map(Box::new);
    let problems = match compile(&recipe) {
        Ok(compiled) => return Ok(Earlier::Compiled(compiled)),
        Err(problems) => problems,
    };
    let Options { only, skip, steps, skip_steps, tags, .. } = &mut recipe.options;
    let dropped: usize = [only, skip, steps, skip_steps, tags]
        .into_iter()
        .map(|filter| std::mem::take(filter).len())
        .sum();
    Ok(match dropped {
        0 => Earlier::Invalid(problems),
        _ => compile(&recipe).map_or_else(Earlier::Invalid, Earlier::Unfiltered),
    })
}

/// Keeps only the given params that the old plan declares.
fn params(plan: &Plan, options: &Options) -> Vec<(String, Given)> {
    let known = options.params.iter().filter(|(name, _)| plan.params.contains_key(name));
    known.map(|(name, text)| (name.clone(), Given::Text(text.clone()))).collect()
}
