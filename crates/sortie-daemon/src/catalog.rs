//! The plans that are in force, and what the daemon keeps of each.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use sortie_journal::{FiringRow, Sources};
use sortie_plan::{Given, Occasion, Plan, PlanFiles, Schedule, list_among};
use sortie_project::PlanName;
use sortie_project::libraries::Libraries;
use sortie_syntax::{Diagnostic, Diagnostics, Source, value};
use sortie_system::hash::stable_hash;

use crate::times::FiringTimes;
use sortie_system::git::Checkout;

#[derive(Clone, Default)]
pub(crate) struct Catalog {
    /// The plans, by id.
    pub plans: BTreeMap<String, Arc<PlanVersion>>,
    /// How many plans, or commits, are rejected at present.
    pub rejected: usize,
    /// Why the latest commit could not be fetched, or was rejected.
    pub git_error: Option<String>,
    /// The working folder of the plans' runs.
    pub folder: PathBuf,
    pub checkout: Option<Arc<Checkout>>,
}

/// A version of a plan that compiled. It holds only text and times, so that a thousand plans take little memory.
pub(crate) struct PlanVersion {
    pub name: PlanName,
    pub sources: Sources,
    pub entries: Vec<Entry>,
    pub notifies_skipped: bool,
}

/// One entry of a plan's `schedule`.
pub(crate) struct Entry {
    pub schedule: Schedule,
    /// Identifies the entry's times in the store.
    pub timetable: String,
    /// Identifies the entry's params and `dry_run` in the store. Entries of one series start the same run.
    pub series: String,
}

impl Catalog {
    pub fn commit(&self) -> Option<String> {
        self.checkout.as_ref().map(|checkout| checkout.commit.clone())
    }
}

impl PlanVersion {
    pub fn new(name: PlanName, plan: &Plan) -> Self {
        let entry = |schedule: &Schedule| {
            let params = schedule.params.iter().map(|(name, given)| match given {
                Given::Text(text) => (name, text.as_str().into()),
                Given::Typed(typed) | Given::Stored(typed) => (name, value::to_json(typed)),
            });
            let params: BTreeMap<_, serde_json::Value> = params.collect();
            let identity = serde_json::json!([schedule.dry_run, params]).to_string();
            let series = format!("{:016x}", stable_hash(&identity));
            Entry { timetable: FiringTimes(schedule).key(), series, schedule: schedule.clone() }
        };
        Self {
            name,
            sources: sources(plan),
            entries: plan.schedule.iter().map(entry).collect(),
            notifies_skipped: plan.notifies(Occasion::Skipped),
        }
    }

    /// The paths differ from one checkout to another.
    pub fn has_texts_of(&self, sources: &Sources) -> bool {
        self.sources.iter().map(|(_, text)| text).eq(sources.iter().map(|(_, text)| text))
    }

    /// Finds the entry that a firing came from, even if its times or its params have been edited since.
    pub fn entry_of(&self, row: &FiringRow) -> Option<usize> {
        let similarity =
            |entry: &Entry| (entry.series == row.series, entry.timetable == row.timetable);
        let similar = self.entries.iter().enumerate().filter(|(_, entry)| {
            entry.schedule.dry_run == row.firing.dry_run && similarity(entry) != (false, false)
        });
        similar.rev().max_by_key(|(_, entry)| similarity(entry)).map(|(index, _)| index)
    }
}

pub(crate) fn sources(plan: &Plan) -> Sources {
    plan.sources()
        .into_iter()
        .chain(plan.templates())
        .map(|(path, source)| (path, source.text().to_owned()))
        .collect()
}

/// Loads a plan from its stored texts, whatever its files hold now.
pub(crate) fn restore(sources: &Sources) -> Result<Arc<Plan>, Diagnostics> {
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
    let libraries = Libraries::of_plan(path);
    let files = PlanFiles {
        library: &|name| libraries.recorded_folder(name, sources.iter().map(|(path, _)| path)),
        read: &read,
        templates: &|wanted| recorded(wanted).map(Ok),
        list: &|pattern| list_among(pattern, sources.iter().map(|(path, _)| path)),
    };
    Plan::load_with(path, &sortie_actions::ALL, files)
}
