//! Moves the paths that a run recorded from one checkout of its project to another.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use sortie_journal::event::{Baseline, Event, EventKind};
use sortie_plan::Plan;

use crate::libraries::InCheckout;
use crate::options::{Options, split_vault_id};

pub struct Relocation {
    /// The folders that the project has had.
    pub from: Vec<PathBuf>,
    pub to: PathBuf,
}

impl Relocation {
    /// The relocation that takes `old` to `new`, which are one file in two checkouts.
    pub fn between(old: &Path, new: &Path) -> Self {
        let pairs = old.ancestors().zip(new.ancestors());
        let (from, to) = pairs
            .into_iter()
            .find(|(old, new)| old.file_name() != new.file_name())
            .unwrap_or((old, new));
        Self { from: vec![from.to_owned()], to: to.to_owned() }
    }

    /// Returns whether the path is in the project. One checkout may lie inside another, so the nearest counts.
    pub fn apply(&self, path: &mut PathBuf) -> bool {
        let inside = self.from.iter().filter_map(|folder| path.strip_prefix(folder).ok());
        let moved = inside.min_by_key(|rest| rest.as_os_str().len()).map(|rest| self.to.join(rest));
        moved.map(|moved| *path = moved.components().collect()).is_some()
    }

    /// Moves the local files that a run has sent.
    pub fn apply_to_event(&self, event: &mut Event) {
        for_each_path(event, |path| _ = self.apply(path));
    }

    /// `options.folder` is absolute. A key or a password file that is not on this machine was somebody's own.
    pub(crate) fn apply_to_options(&self, options: &mut Options) {
        let old = options.folder().to_owned();
        let mut folder = old.clone();
        let is_inside = self.apply(&mut folder) && folder.is_dir();
        let moved = |path: &Path| {
            if is_inside && path.is_relative() {
                return path.to_owned();
            }
            let mut path = sortie_plan::absolute(&crate::paths::resolve(&old, path));
            self.apply(&mut path);
            path
        };
        let folder = if is_inside { folder } else { self.to.clone() };
        let exists = |path: &PathBuf| crate::paths::resolve(&folder, path).exists();
        for source in options
            .inventories
            .iter_mut()
            .filter(|it| *it != crate::inputs::STDIN && !it.contains("://"))
        {
            *source = moved(source.as_ref()).to_string_lossy().into_owned();
        }
        options.ssh_config =
            options.ssh_config.take().map(|path| if path == *"none" { path } else { moved(&path) });
        options.key = options.key.as_deref().map(moved).filter(exists);
        options.vault_password_files =
            options.vault_password_files.iter().map(|it| moved(it)).filter(exists).collect();
        let ids =
            options.vault_ids.iter().map(|id| split_vault_id(id)).filter_map(|(label, source)| {
                let path = Some(moved(source.as_ref())).filter(exists)?;
                Some(format!("{}@{}", label.unwrap_or_default(), path.display()))
            });
        options.vault_ids = ids.collect();
        options.folder = Some(folder);
    }
}

/// Moves the files that a run has sent from libraries to the checkouts that `plan` has, so that a pin which has moved
/// shows as an edit of those files.
pub fn follow_libraries(plan: &Plan, events: &mut [Event]) {
    let top = |old: &InCheckout| InCheckout::top_among(old.library, &plan.libraries);
    for event in events.iter_mut().filter(|_| !plan.libraries.is_empty()) {
        for_each_path(event, |path| InCheckout::relocate(path, top));
    }
}

/// Visits the local files that an event names.
fn for_each_path(event: &mut Event, visit: impl Fn(&mut PathBuf)) {
    let in_baseline = |baseline: &mut Option<Arc<Baseline>>| {
        let sources = baseline.iter_mut().flat_map(|it| &mut Arc::make_mut(it).sources);
        sources.for_each(|(source, _)| visit(&mut source.path));
    };
    match &mut event.kind {
        EventKind::SourceRead { source, .. } | EventKind::SourceRewritten { source, .. } => {
            visit(&mut source.path)
        }
        EventKind::RunStarted(info) => in_baseline(&mut Arc::make_mut(info).baseline),
        EventKind::StepsAdded { baseline, .. } => in_baseline(baseline),
        _ => {}
    }
}
