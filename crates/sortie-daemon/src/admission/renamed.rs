//! Keeps a plan's state when a change of `project` in `sortie.toml` gives its file another id.

use std::collections::{HashMap, HashSet};

use sortie_journal::{JournalError, Store};

use crate::catalog::Catalog;

/// In a shared journal the same path may be another machine's plan, and a plan from git has no project in its id.
pub(super) fn adopt(store: &Store, catalog: &Catalog, owner: &str) -> Result<(), JournalError> {
    if store.location().is_shared() || catalog.commit().is_some() {
        return Ok(());
    }
    let schedules = store.schedules();
    let stored: HashSet<_> = schedules.plans()?.into_iter().collect();
    let unsaved = catalog.plans.values().filter(|version| !stored.contains(&version.name.id));
    let mut unsaved: HashMap<_, _> =
        unsaved.filter_map(|version| Some((&version.sources.first()?.0, version))).collect();
    if unsaved.is_empty() {
        return Ok(());
    }
    for old in stored.iter().filter(|id| !catalog.plans.contains_key(*id)) {
        let sources = schedules.sources(old)?.unwrap_or_default();
        if let Some(version) = sources.first().and_then(|(path, _)| unsaved.remove(path)) {
            let new = &version.name.id;
            let lock = schedules.lock_plans(&[old, new])?;
            lock.save_plan(new, owner, &version.sources, &[])?;
            lock.rename_plan(old, new)?;
            lock.commit()?;
        }
    }
    Ok(())
}
