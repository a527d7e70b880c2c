//! Watches the plans in local folders for edits.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use sortie_journal::Store;
use sortie_notify::{Verdict, brief};
use sortie_plan::Plan;
use sortie_project::{Options, PlanName, Relocation};

use super::validate::{Inventories, validate};
use crate::alert::Alert;
use crate::catalog::{self, Catalog, PlanVersion};
use crate::discover;
use crate::log::{Level, Log, LogLine};

const INTERVAL: Duration = Duration::from_secs(1);
/// A rejected plan is tried again this often, since the error may be in its inventory or another file.
const RETRY: Duration = Duration::from_secs(15);

/// A value that changes when a file is written or replaced. It is `None` for a missing file.
type Stamp = Option<(u64, u64, i64, i64)>;

/// `paths` and the options' folder are absolute.
pub(super) struct FileWatcher {
    pub paths: Vec<PathBuf>,
    pub options: Options,
    pub store: Store,
    pub log: Log,
}

#[derive(Default)]
struct WatchedFile {
    /// The stamps of the file, its templates and the plans that it includes, when they were last read.
    stamps: Vec<(PathBuf, Stamp)>,
    /// The stamps at the last scan, if they had changed. A file is read once it has stopped changing.
    edited: Vec<Stamp>,
    good: Option<Arc<PlanVersion>>,
    /// Why the latest version was rejected, and when it was last tried.
    rejection: Option<(String, Instant)>,
}

impl FileWatcher {
    /// Publishes a catalog at once and after each change, until `publish` returns false.
    pub fn watch(self, publish: impl Fn(Catalog) -> bool) {
        let (mut files, mut is_first) = (BTreeMap::new(), true);
        loop {
            let started = Instant::now();
            let changed = self.scan(&mut files, is_first);
            if (changed || is_first) && !publish(self.catalog(&files)) {
                return;
            }
            // A large tree is scanned less often, so that an idle daemon uses little CPU.
            let cost = if changed { Duration::ZERO } else { started.elapsed() };
            std::thread::sleep((cost * 50).clamp(INTERVAL, INTERVAL * 10));
            is_first = false;
        }
    }

    fn catalog(&self, files: &BTreeMap<PathBuf, WatchedFile>) -> Catalog {
        let good = files.values().filter_map(|file| file.good.clone());
        Catalog {
            plans: good.map(|version| (version.name.id.clone(), version)).collect(),
            rejected: files.values().filter(|file| file.rejection.is_some()).count(),
            folder: self.options.folder().to_owned(),
            ..Catalog::default()
        }
    }

    /// Returns whether the catalog has changed.
    fn scan(&self, files: &mut BTreeMap<PathBuf, WatchedFile>, is_first: bool) -> bool {
        let mut found: BTreeMap<_, _> = discover::files(&self.paths).into_iter().collect();
        for path in files.keys() {
            found.entry(path.clone()).or_default();
        }
        let (mut changed, mut inventories) = (false, Inventories::new());
        for (path, is_named) in found {
            let unread =
                || WatchedFile { stamps: vec![(path.clone(), None)], ..WatchedFile::default() };
            let mut file = files.remove(&path).unwrap_or_else(unread);
            let stamps: Vec<_> = file.stamps.iter().map(|(path, _)| stamp(path)).collect();
            let is_edited = !stamps.iter().eq(file.stamps.iter().map(|(_, stamp)| stamp));
            let is_stable = is_first || stamps == file.edited;
            let is_retried = file.rejection.as_ref().is_some_and(|(_, at)| at.elapsed() > RETRY);
            let is_gone = stamps[0].is_none() && matches!(path.try_exists(), Ok(false));
            if is_gone && (is_stable || !is_edited) {
                changed |= file.good.is_some() || file.rejection.is_some();
                continue;
            }
            file.edited = if is_edited { stamps } else { Vec::new() };
            if (is_edited && is_stable) || (!is_edited && is_retried) {
                let before = (file.good.as_ref().map(Arc::as_ptr), file.rejection.is_some());
                self.read(&path, is_named, &mut file, &mut inventories);
                changed |=
                    before != (file.good.as_ref().map(Arc::as_ptr), file.rejection.is_some());
            }
            files.insert(path, file);
        }
        changed
    }

    fn read(
        &self,
        path: &Path,
        is_named: bool,
        file: &mut WatchedFile,
        inventories: &mut Inventories,
    ) {
        let name = PlanName::of_file(path, self.options.folder());
        if file.good.is_none() {
            file.good = self.last_good(&name, path);
        }
        // A file is stamped before it is read, so that the next scan sees an edit in between.
        let stamps = std::cell::RefCell::new(vec![(path.to_owned(), stamp(path))]);
        let is_plan = is_named || file.good.is_some() || discover::looks_scheduled(path);
        let loaded = is_plan.then(|| {
            let note = |source: &Path| stamps.borrow_mut().push((source.to_owned(), stamp(source)));
            let read = |source: &Path| {
                note(source);
                sortie_syntax::Source::read(source, sortie_plan::MAX_PLAN_BYTES)
            };
            let libraries = sortie_project::libraries::Libraries::of_plan(path);
            let files = sortie_plan::PlanFiles {
                library: &|name| {
                    libraries.files().iter().for_each(|file| note(file));
                    libraries.folder(name)
                },
                read: &read,
                templates: &|source| {
                    note(source);
                    sortie_syntax::template::template_on_disk(source)
                },
                // A folder's stamp changes when a file is added to it.
                list: &|pattern| {
                    let folders = Path::new(pattern.as_str()).ancestors().skip(1);
                    folders.filter(|folder| folder.is_dir()).take(1).for_each(note);
                    sortie_plan::list_on_disk(pattern)
                },
            };
            Plan::load_with(path, &sortie_actions::ALL, files)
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
                Some(plan) => validate(&plan, &self.options, self.store.location(), inventories)
                    .map(|()| Some(Arc::new(PlanVersion::new(name.clone(), &plan)))),
            }
        });
        match checked {
            Ok(version) => (file.good, file.rejection) = (version, None),
            Err(problems) => {
                let problems = brief(&problems);
                if file.rejection.as_ref().is_none_or(|(logged, _)| *logged != problems) {
                    let outcome = if file.good.is_some() {
                        "its last good version stays in force"
                    } else {
                        "it is not scheduled"
                    };
                    let message = format!("does not compile, so {outcome}: {problems}");
                    (self.log)(
                        LogLine::new(Level::Error, "plan_rejected", message).with_plan(&name),
                    );
                }
                // Recipients are told once, however many edits it takes to fix the plan.
                if file.rejection.is_none() {
                    let own = || loadable.map(|plan| Arc::new(PlanVersion::new(name, &plan)));
                    let alert = Alert {
                        verdict: Verdict::Rejected,
                        reason: problems.clone(),
                        commit: None,
                        plans: file.good.clone().or_else(own).into_iter().collect(),
                    };
                    alert.send(&self.store, &self.log);
                }
                file.rejection = Some((problems, Instant::now()));
            }
        }
    }

    fn last_good(&self, name: &PlanName, path: &Path) -> Option<Arc<PlanVersion>> {
        let mut sources = self.store.schedules().sources(&name.id).ok()??;
        // A daemon in another checkout may have saved it.
        let relocation = Relocation::between(&sources.first()?.0, path);
        sources.iter_mut().for_each(|(path, _)| _ = relocation.apply(path));
        Some(Arc::new(PlanVersion::new(name.clone(), &*catalog::restore(&sources).ok()?)))
    }
}

fn stamp(path: &Path) -> Stamp {
    path.metadata().ok().map(|file| (file.ino(), file.len(), file.ctime(), file.ctime_nsec()))
}
