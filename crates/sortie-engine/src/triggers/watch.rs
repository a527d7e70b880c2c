//! Follows the edits to plans in local folders.

use std::collections::{BTreeMap, HashMap};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use sortie_inventory::Inventory;
use sortie_plan::Plan;
use sortie_syntax::{Diagnostic, Diagnostics};

use super::alert::Alert;
use super::catalog::{self, Catalog, Version};
use super::log::{Level, Line, Log};
use crate::job::inputs::load_inventory;
use crate::notify::{Verdict, brief};
use crate::options::Options;
use sortie_journal::Store;
use sortie_project::PlanName;

const INTERVAL: Duration = Duration::from_secs(1);
/// A refused plan is tried again this often, since the fault may lie in its inventory or another file.
const RETRY: Duration = Duration::from_secs(15);

/// Differs once a file has been written or replaced. None if it is not there.
type Stamp = Option<(u64, u64, i64, i64)>;
/// The inventories of plans that name none, by the plan's folder.
type Inventories = HashMap<Arc<Path>, Option<Arc<Inventory>>>;

pub(super) struct Watcher {
    paths: Vec<PathBuf>,
    options: Options,
    journal: Store,
    state_dir: PathBuf,
    log: Log,
    files: BTreeMap<PathBuf, Watched>,
}

#[derive(Default)]
struct Watched {
    /// Of the file, its templates and the plans that it includes, when they were last read.
    stamps: Vec<(PathBuf, Stamp)>,
    /// The same at the last look, if they differed. A file is read once it has stopped changing.
    unsettled: Vec<Stamp>,
    good: Option<Arc<Version>>,
    refusal: Option<(String, Instant)>,
}

impl Watcher {
    /// `paths` and the options' folder are absolute.
    pub(super) fn new(
        paths: Vec<PathBuf>,
        options: Options,
        journal: Store,
        state_dir: PathBuf,
        log: Log,
    ) -> Self {
        Self { paths, options, journal, state_dir, log, files: BTreeMap::new() }
    }

    /// Publishes a catalog at once and after each change, until `publish` returns false.
    pub(super) fn watch(mut self, publish: impl Fn(Catalog) -> bool) {
        let mut is_first = true;
        loop {
            let started = Instant::now();
            let changed = self.look(is_first);
            if (changed || is_first) && !publish(self.catalog()) {
                return;
            }
            // A large tree is looked at less often, so that idling stays cheap.
            let cost = if changed { Duration::ZERO } else { started.elapsed() };
            std::thread::sleep((cost * 50).clamp(INTERVAL, INTERVAL * 10));
            is_first = false;
        }
    }

    fn catalog(&self) -> Catalog {
        let good = self.files.values().filter_map(|file| file.good.clone());
        Catalog {
            plans: good.map(|version| (version.name.id.clone(), version)).collect(),
            rejected: self.files.values().filter(|file| file.refusal.is_some()).count(),
            folder: self.options.folder().to_owned(),
            checkout: None,
        }
    }

    /// Returns whether the catalog has changed.
    fn look(&mut self, is_first: bool) -> bool {
        let mut found: BTreeMap<_, _> = catalog::files(&self.paths).into_iter().collect();
        for path in self.files.keys() {
            found.entry(path.clone()).or_default();
        }
        let (mut changed, mut inventories) = (false, Inventories::new());
        for (path, is_named) in found {
            let unread = || Watched { stamps: vec![(path.clone(), None)], ..Watched::default() };
            let mut file = self.files.remove(&path).unwrap_or_else(unread);
            let stamps: Vec<_> = file.stamps.iter().map(|(path, _)| stamp(path)).collect();
            let is_edited = !stamps.iter().eq(file.stamps.iter().map(|(_, stamp)| stamp));
            let is_settled = is_first || stamps == file.unsettled;
            let is_retried = file.refusal.as_ref().is_some_and(|(_, at)| at.elapsed() > RETRY);
            let is_gone = stamps[0].is_none() && matches!(path.try_exists(), Ok(false));
            if is_gone && (is_settled || !is_edited) {
                changed |= file.good.is_some() || file.refusal.is_some();
                continue;
            }
            file.unsettled = if is_edited { stamps } else { Vec::new() };
            if (is_edited && is_settled) || (!is_edited && is_retried) {
                let before = (file.good.as_ref().map(Arc::as_ptr), file.refusal.is_some());
                self.read(&path, is_named, &mut file, &mut inventories);
                changed |= before != (file.good.as_ref().map(Arc::as_ptr), file.refusal.is_some());
            }
            self.files.insert(path, file);
        }
        changed
    }

    fn read(&self, path: &Path, is_named: bool, file: &mut Watched, inventories: &mut Inventories) {
        let name = PlanName::of_file(path, self.options.folder());
        if file.good.is_none() {
            file.good = self.last_good(&name);
        }
        // Stamped before they are read, so that an edit in between is seen at the next look.
        let stamps = std::cell::RefCell::new(vec![(path.to_owned(), stamp(path))]);
        let is_plan = is_named || file.good.is_some() || catalog::looks_scheduled(path);
        let loaded = is_plan.then(|| {
            let note = |source: &Path| stamps.borrow_mut().push((source.to_owned(), stamp(source)));
            let read = |source: &Path| {
                note(source);
                sortie_syntax::Source::read(source, catalog::MAX_BYTES)
            };
            Plan::load_with_templates(path, &sortie_actions::ALL, &read, &|source| {
                note(source);
                sortie_plan::template_on_disk(source)
            })
        });
        file.stamps = stamps.into_inner();
        let loadable = loaded.as_ref().and_then(|plan| plan.as_ref().ok()).cloned();
        let checked = loaded.transpose().and_then(|plan| {
            match plan.filter(|plan| !plan.schedule.is_empty()) {
                None => Ok(None),
                Some(plan)
                    if file
                        .good
                        .as_ref()
                        .is_some_and(|good| good.sources == catalog::sources(&plan)) =>
                {
                    Ok(file.good.clone())
                }
                Some(plan) => check(&plan, &self.options, inventories)
                    .map(|()| Some(Arc::new(Version::new(name.clone(), &plan)))),
            }
        });
        match checked {
            Ok(version) => (file.good, file.refusal) = (version, None),
            Err(problems) => {
                let problems = brief(&problems);
                if file.refusal.as_ref().is_none_or(|(said, _)| *said != problems) {
                    let outcome = if file.good.is_some() {
                        "its last good version stays in force"
                    } else {
                        "it is not scheduled"
                    };
                    let message = format!("does not compile, so {outcome}: {problems}");
                    (self.log)(Line::new(Level::Error, "plan_rejected", message).about(&name));
                }
                // Once, however many tries it takes to mend it.
                if file.refusal.is_none() {
                    let own = || loadable.map(|plan| Arc::new(Version::new(name, &plan)));
                    let alert = Alert {
                        verdict: Verdict::Rejected,
                        reason: problems.clone(),
                        commit: None,
                        plans: file.good.clone().or_else(own).into_iter().collect(),
                        state_dir: self.state_dir.clone(),
                    };
                    alert.raise(&self.log);
                }
                file.refusal = Some((problems, Instant::now()));
            }
        }
    }

    fn last_good(&self, name: &PlanName) -> Option<Arc<Version>> {
        let sources = self.journal.sources(&name.id).ok()??;
        Some(Arc::new(Version::new(name.clone(), &*catalog::restore(&sources).ok()?)))
    }
}

/// Compiles a plan with each entry's params. An inventory that is down is no fault of the plan, which
/// is then checked without it.
pub(super) fn check(
    plan: &Arc<Plan>,
    options: &Options,
    inventories: &mut Inventories,
) -> Result<(), Diagnostics> {
    if !plan.has_targets() {
        let message = format!("{} has a `schedule` but no `targets`", plan.path.display());
        return Err(Diagnostic::error("schedule::no_targets", message).into());
    }
    for entry in &plan.schedule {
        let params = plan.bind(&entry.params)?;
        let load = || load_inventory(options, Some((plan, &params))).ok().flatten();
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

fn stamp(path: &Path) -> Stamp {
    path.metadata().ok().map(|file| (file.ino(), file.len(), file.ctime(), file.ctime_nsec()))
}
