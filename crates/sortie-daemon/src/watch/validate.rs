//! Checks that a plan compiles for each entry of its schedule.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use sortie_inventory::Inventory;
use sortie_journal::Location;
use sortie_plan::Plan;
use sortie_project::Options;
use sortie_project::inputs::load_inventory;
use sortie_project::journal::{location, plan_names, project_of};
use sortie_project::paths::canonical;
use sortie_syntax::{Diagnostic, Diagnostics};

/// The default inventories that have been read, by the folder of the plan that uses them.
pub(super) type Inventories = HashMap<Arc<Path>, Option<Arc<Inventory>>>;

/// An inventory that is down is not the plan's fault, so the plan is then checked without it.
pub(super) fn validate(
    plan: &Arc<Plan>,
    options: &Options,
    journal: &Location,
    inventories: &mut Inventories,
) -> Result<(), Diagnostics> {
    if !plan.has_targets() {
        let message = format!("{} has a `schedule` but no `targets`", plan.path.display());
        return Err(Diagnostic::error("schedule::no_targets", message).into());
    }
    check_journal(plan, options, journal)?;
    let mut options = options.clone();
    options.runs_no_step = true;
    for entry in &plan.schedule {
        let params = plan.bind(&entry.params)?;
        let load = || load_inventory(&options, Some((plan, &params))).ok().flatten();
        let inventory = match plan.inventory(&params)? {
            Some(_) => load(),
            None => inventories.entry(plan.folder.clone()).or_insert_with(load).clone(),
        };
        let problems = sortie_plan::check(plan, &entry.params, inventory.as_ref());
        if problems.has_errors() {
            return Err(problems);
        }
    }
    Ok(())
}

/// The daemon opens its journal before it has read any plan, and must not keep a team's runs to itself.
fn check_journal(plan: &Plan, options: &Options, journal: &Location) -> Result<(), Diagnostic> {
    let path = canonical(&plan.path);
    let wanted = location(options, Some(&path))?;
    if wanted.is_shared() && wanted.to_string() != journal.to_string() {
        let message = format!(
            "its sortie.toml names the journal {wanted}, so start the daemon with `--journal`"
        );
        return Err(Diagnostic::error("schedule::other_journal", message));
    }
    plan_names(&path, project_of(&path, Some(options.folder()))?.as_ref(), journal)?;
    Ok(())
}
