//! Finds the plans that have a schedule.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use sortie_plan::{MAX_PLAN_BYTES, Plan};
use sortie_review::SKIPPED_FOLDERS;
use sortie_syntax::{Diagnostics, Source, yaml};
use walkdir::{DirEntry, WalkDir};

/// Lists the files in `paths`, and the YAML files in its folders. The flag is true for a file that `paths` names.
pub(crate) fn files(paths: &[PathBuf]) -> Vec<(PathBuf, bool)> {
    let mut found = Vec::new();
    for path in paths {
        if path.is_dir() {
            found.extend(yaml_files(path).map(|path| (path, false)));
        } else {
            found.push((path.clone(), true));
        }
    }
    let mut seen = HashSet::new();
    found.retain(|(path, _)| seen.insert(path.canonicalize().unwrap_or_else(|_| path.clone())));
    found
}

/// Links to folders are not followed, since they may form a loop.
fn yaml_files(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let is_searched = |entry: &DirEntry| {
        let name = entry.file_name().to_string_lossy();
        !name.starts_with('.') && !SKIPPED_FOLDERS.contains(&&*name)
    };
    let entries = WalkDir::new(folder).min_depth(1).sort_by_file_name().into_iter();
    entries.filter_entry(is_searched).flatten().map(DirEntry::into_path).filter(|path| {
        path.extension().is_some_and(|it| it == "yaml" || it == "yml") && path.is_file()
    })
}

/// Whether a file is a plan with a schedule, even a broken one.
pub(crate) fn looks_scheduled(path: &Path) -> bool {
    let Ok(source) = Source::read(path, MAX_PLAN_BYTES) else { return false };
    if !source.text().contains("schedule") {
        return false;
    }
    let has_line = |key| source.text().lines().any(|line| line.starts_with(key));
    match yaml::parse(&source, &mut Diagnostics::new()) {
        Some(root) => root.get("schedule").is_some() && Plan::looks_like_plan(&root),
        None => has_line("schedule:") && (has_line("steps:") || has_line("targets:")),
    }
}

/// Loads the plans with a schedule in `paths`, and returns the errors of the plans that don't load.
pub(crate) fn load_all(paths: &[PathBuf]) -> (Vec<Arc<Plan>>, Diagnostics) {
    let (mut plans, mut problems) = (Vec::new(), Diagnostics::new());
    for (path, _) in files(paths).iter().filter(|(path, named)| *named || looks_scheduled(path)) {
        match sortie_project::load_plan(path) {
            Ok(plan) => plans.extend(Some(plan).filter(|plan| !plan.schedule.is_empty())),
            Err(diagnostics) => problems.extend(diagnostics),
        }
    }
    (plans, problems)
}
