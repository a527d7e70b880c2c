//! Finds the plans that have a schedule, and keeps of each what the scheduler needs.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use sortie_plan::{Given, Occasion, Plan, Schedule};
use sortie_syntax::{Diagnostic, Diagnostics, Source, value, yaml};

use super::git::Checkout;
use super::remote::Remote;
use super::{Timetable, stable_hash};
use crate::error::Error;
use sortie_journal::{Firing, FiringQuery, FiringStatus, Sources, Store};
use sortie_project::PlanName;

pub(super) const MAX_BYTES: u64 = 16 << 20;
/// Folders that hold other tools' files, or an inventory's variables.
const SKIPPED: [&str; 4] = ["group_vars", "host_vars", "node_modules", "target"];

/// The plans in force.
#[derive(Clone, Default)]
pub(super) struct Catalog {
    /// By id.
    pub plans: BTreeMap<String, Arc<Version>>,
    /// How many plans, or commits, are refused at present.
    pub rejected: usize,
    /// What the plans' runs start in.
    pub folder: PathBuf,
    pub checkout: Option<Arc<Checkout>>,
}

/// A plan that compiled. It holds only text and times, so that a thousand of them are small.
pub(super) struct Version {
    pub name: PlanName,
    pub sources: Sources,
    pub entries: Vec<Entry>,
    pub notifies_skipped: bool,
}

pub(super) struct Entry {
    pub schedule: Schedule,
    pub timetable: String,
    /// The same for entries that would start the same run.
    pub series: String,
}

impl Version {
    pub(super) fn new(name: PlanName, plan: &Plan) -> Self {
        let entry = |schedule: &Schedule| {
            let params = schedule.params.iter().map(|(name, given)| match given {
                Given::Text(text) => (name, text.as_str().into()),
                Given::Typed(typed) | Given::Stored(typed) => (name, value::to_json(typed)),
            });
            let work = serde_json::json!([
                schedule.dry_run,
                params.collect::<BTreeMap<_, serde_json::Value>>()
            ]);
            let series = format!("{:016x}", stable_hash(&work.to_string()));
            Entry { timetable: Timetable(schedule).key(), series, schedule: schedule.clone() }
        };
        Self {
            name,
            sources: sources(plan),
            entries: plan.schedule.iter().map(entry).collect(),
            notifies_skipped: plan.notifies(Occasion::Skipped),
        }
    }

    /// The entry that a firing came from, also if its times or its params have been edited since.
    pub(super) fn entry_of(&self, row: &sortie_journal::FiringRow) -> Option<usize> {
        let likeness =
            |entry: &Entry| (entry.series == row.series, entry.timetable == row.timetable);
        let alike = self.entries.iter().enumerate().filter(|(_, entry)| {
            entry.schedule.dry_run == row.firing.dry_run && likeness(entry) != (false, false)
        });
        alike.rev().max_by_key(|(_, entry)| likeness(entry)).map(|(index, _)| index)
    }
}

pub(super) fn sources(plan: &Plan) -> Sources {
    plan.sources()
        .into_iter()
        .chain(plan.templates())
        .map(|(path, source)| (path, source.text().to_owned()))
        .collect()
}

/// The plan that these texts make, whatever their files hold now.
pub(super) fn restore(sources: &Sources) -> Result<Arc<Plan>, Diagnostics> {
    let path = sources.first().map_or(Path::new(""), |(path, _)| path);
    let recorded = |wanted: &Path| {
        let (_, text) = sources.iter().find(|(path, _)| path == wanted)?;
        Some(Source::new(wanted.to_string_lossy(), text.clone()))
    };
    let read = |wanted: &Path| {
        recorded(wanted).ok_or_else(|| {
            Diagnostic::error("schedule::source", format!("{} is not on record", wanted.display()))
        })
    };
    Plan::load_with_templates(path, &sortie_actions::ALL, &read, &|wanted| recorded(wanted).map(Ok))
}

/// Each of `paths` that is a file, and the YAML files in each that is a folder; with whether it was named.
pub(super) fn files(paths: &[PathBuf]) -> Vec<(PathBuf, bool)> {
    let mut found = Vec::new();
    for path in paths {
        if path.is_dir() { search(path, &mut found) } else { found.push((path.clone(), true)) }
    }
    let mut seen = HashSet::new();
    found.retain(|(path, _)| seen.insert(path.canonicalize().unwrap_or_else(|_| path.clone())));
    found
}

fn search(folder: &Path, found: &mut Vec<(PathBuf, bool)>) {
    let mut entries: Vec<_> = std::fs::read_dir(folder).into_iter().flatten().flatten().collect();
    entries.sort_by_key(std::fs::DirEntry::file_name);
    for entry in entries {
        let (path, name) = (entry.path(), entry.file_name());
        let name = name.to_string_lossy();
        if name.starts_with('.') {
            continue;
        }
        // A link to a folder is not followed, since it may lead in a circle.
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            if !SKIPPED.contains(&&*name) {
                search(&path, found);
            }
        } else if (name.ends_with(".yaml") || name.ends_with(".yml")) && path.is_file() {
            found.push((path, false));
        }
    }
}

/// Whether a file is a plan with a schedule, however broken.
pub(super) fn looks_scheduled(path: &Path) -> bool {
    let Ok(source) = Source::read(path, MAX_BYTES) else { return false };
    if !source.text().contains("schedule") {
        return false;
    }
    let has_line = |key| source.text().lines().any(|line| line.starts_with(key));
    match yaml::parse(&source, &mut Diagnostics::new()) {
        Some(root) => root.get("schedule").is_some() && Plan::looks_like_plan(&root),
        None => has_line("schedule:") && (has_line("steps:") || has_line("targets:")),
    }
}

/// The plans with a schedule in `paths`, and what is wrong with those that don't load.
pub(super) fn load_all(paths: &[PathBuf]) -> (Vec<Arc<Plan>>, Diagnostics) {
    let (mut plans, mut problems) = (Vec::new(), Diagnostics::new());
    for (path, _) in files(paths).iter().filter(|(path, named)| *named || looks_scheduled(path)) {
        match Plan::load(path, &sortie_actions::ALL) {
            Ok(plan) => plans.extend(Some(plan).filter(|plan| !plan.schedule.is_empty())),
            Err(diagnostics) => problems.extend(diagnostics),
        }
    }
    (plans, problems)
}

/// A plan with a schedule.
pub struct Listed {
    /// Its path from the current folder, or in its repository.
    pub name: String,
    /// What it holds.
    pub plan: Arc<Plan>,
    id: String,
}

/// The plans with a schedule in `paths`, here or in the commit of `git` that is in force; and what
/// is wrong with those that don't load.
pub fn list(paths: &[PathBuf], git: Option<&Remote>) -> Result<(Vec<Listed>, Diagnostics), Error> {
    let (folder, paths) = match git {
        Some(remote) => {
            let folder = remote.in_force(&sortie_journal::state_dir(None)?, paths)?;
            let paths = paths.iter().map(|path| folder.join(path)).collect();
            (folder, paths)
        }
        None => (sortie_plan::absolute(Path::new(".")), paths.to_vec()),
    };
    let (plans, problems) = load_all(&paths);
    let listed = plans.into_iter().map(|plan| {
        let name = match git {
            Some(remote) => remote.name(&plan.path, &folder),
            None => PlanName::of_file(&plan.path, &folder),
        };
        Listed { name: name.shown, id: name.id, plan }
    });
    Ok((listed.collect(), problems))
}

impl Listed {
    /// Its latest firings, newest first. One whose scheduler is gone shows as interrupted.
    pub fn firings(&self, journal: &Store, limit: u32) -> Result<Vec<Firing>, Error> {
        let firings = journal.firings(FiringQuery::Latest { plan: &self.id, limit })?;
        let firings = firings.into_iter().map(|mut row| {
            if row.firing.status == FiringStatus::Running && !journal.is_firing_leased(row.key)? {
                row.firing.status = FiringStatus::Interrupted;
            }
            Ok(row.firing)
        });
        firings.collect()
    }

    /// Its latest firing that ran to its end.
    pub fn last_result(&self, journal: &Store) -> Result<Option<Firing>, Error> {
        let last = |dry_run| FiringQuery::LastResult { plan: &self.id, dry_run, status: None };
        let results = [journal.firings(last(false))?, journal.firings(last(true))?];
        Ok(results
            .into_iter()
            .flatten()
            .map(|row| row.firing)
            .max_by_key(|firing| firing.scheduled_at))
    }
}
