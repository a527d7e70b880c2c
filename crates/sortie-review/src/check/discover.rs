//! Finds the plans, inventories and test files among other files.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde_json::Value;
use sortie_inventory::looks_like_inventory;
use sortie_plan::test_file::is_test_file;
use sortie_plan::{MAX_PLAN_BYTES, Plan};
use sortie_project::paths::{canonical, resolve};
use sortie_syntax::yaml::{self, Node};
use sortie_syntax::{Diagnostic, Diagnostics, Source, suggest};
use walkdir::WalkDir;

/// These folders hold other tools' files, or variables that are read with their inventory.
pub const SKIPPED_FOLDERS: [&str; 4] = ["group_vars", "host_vars", "node_modules", "target"];
/// CI files also have a top-level `steps`, but never these keys.
const OWN_KEYS: [&str; 5] = ["targets", "hosts", "params", "finally", "max_failures"];

static SCHEMA: LazyLock<Value> = LazyLock::new(|| sortie_plan::schema(&sortie_actions::ALL));

#[derive(Default)]
pub struct Found {
    pub plans: Vec<PathBuf>,
    pub inventories: Vec<PathBuf>,
    pub tests: Vec<PathBuf>,
}

/// A file in `paths` is always checked. In a folder, only files that look like a plan or an inventory are.
pub fn find(paths: &[PathBuf], folder: &Path, report: &mut dyn FnMut(Diagnostic)) -> Found {
    let mut found = Found::default();
    if paths.is_empty() {
        search(folder, &mut found, report);
    }
    for path in paths {
        let path = &resolve(folder, path);
        match fs::metadata(path) {
            Err(error) => report(unreadable(path, &error)),
            Ok(metadata) if metadata.is_dir() => search(path, &mut found, report),
            // sortie.toml is always checked, whether it is named or not.
            Ok(_) if path.ends_with("sortie.toml") || path.ends_with("sortie.lock") => {}
            Ok(_) if is_test(path) => found.tests.push(path.clone()),
            Ok(metadata) if metadata.is_file() && is_named_inventory(path) => {
                found.inventories.push(path.clone())
            }
            Ok(_) => found.plans.push(path.clone()),
        }
    }
    for list in [&mut found.plans, &mut found.inventories, &mut found.tests] {
        let mut seen = HashSet::new();
        list.retain(|path| seen.insert(canonical(path)));
    }
    found
}

fn unreadable(path: &Path, error: &dyn std::fmt::Display) -> Diagnostic {
    Diagnostic::error("source::unreadable", format!("cannot read {}: {error}", path.display()))
}

fn is_yaml(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "yaml" || extension == "yml")
}

fn is_named_inventory(path: &Path) -> bool {
    let has_steps = || {
        Source::read(path, MAX_PLAN_BYTES)
            .is_ok_and(|source| top_level_keys(source.text()).contains(&"steps"))
    };
    !has_steps() && !is_plan(path) && (looks_like_inventory(path) || !is_yaml(path))
}

fn search(folder: &Path, found: &mut Found, report: &mut dyn FnMut(Diagnostic)) {
    let is_wanted = |entry: &walkdir::DirEntry| {
        let is_skipped = SKIPPED_FOLDERS.iter().any(|name| entry.file_name() == *name);
        entry.depth() == 0 || !(entry.is_hidden() || is_skipped && entry.file_type().is_dir())
    };
    let mut walk = WalkDir::new(folder).sort_by_file_name().into_iter().filter_entry(is_wanted);
    while let Some(entry) = walk.next() {
        let entry = match entry {
            Ok(entry) => entry,
            Err(error) => {
                let cause = error.io_error().map_or(error.to_string(), ToString::to_string);
                report(unreadable(as_typed(error.path().unwrap_or(folder), folder), &cause));
                continue;
            }
        };
        let path = as_typed(entry.path(), folder);
        if path.is_dir() {
            // Symlinks to folders are not followed, because they may form a loop.
            if (entry.depth() == 0 || !entry.path_is_symlink()) && looks_like_inventory(path) {
                found.inventories.push(path.to_owned());
                walk.skip_current_dir();
            }
        } else if is_test(path) {
            found.tests.push(path.to_owned());
        } else if is_yaml(path) && path.is_file() && is_plan(path) {
            found.plans.push(path.to_owned());
        } else if looks_like_inventory(path) {
            found.inventories.push(path.to_owned());
        }
    }
}

/// Drops the `./` from the paths that a search of `folder` finds.
fn as_typed<'a>(path: &'a Path, folder: &Path) -> &'a Path {
    path.strip_prefix(".").ok().filter(|_| path != folder).unwrap_or(path)
}

/// Other tools name their files `*.test.yaml` too, and so may a plan or an inventory be called.
fn is_test(path: &Path) -> bool {
    let Some(source) =
        is_test_file(path).then(|| Source::read(path, MAX_PLAN_BYTES).ok()).flatten()
    else {
        return false;
    };
    let root = yaml::parse(&source, &mut Diagnostics::new());
    let top = root.as_ref().map_or_else(|| top_level_keys(source.text()), keys);
    !top.contains(&"steps")
        && (top.contains(&"plan") || top.contains(&"cases") && source.text().contains("expect:"))
}

/// Lists the keys that start a line. This works even if the YAML is invalid.
fn top_level_keys(text: &str) -> Vec<&str> {
    let keys = text.lines().filter_map(|line| Some(line.split_once(':')?.0));
    keys.filter(|key| key.starts_with(char::is_alphabetic) && !key.contains(' ')).collect()
}

fn keys(node: &Node) -> Vec<&str> {
    node.as_map().unwrap_or_default().iter().filter_map(|(key, _)| key.as_str()).collect()
}

/// Whether each key is in the schema's object, or is a likely typo of a key that is.
fn fit_schema(keys: &[&str], object: &Value) -> bool {
    let known = || {
        object["properties"].as_object().into_iter().flat_map(|map| map.keys().map(String::as_str))
    };
    keys.iter().all(|key| {
        key.starts_with("x-") || known().any(|name| name == *key) || suggest(key, known()).is_some()
    })
}

/// Whether a file is a plan, even an invalid one. CI files have `steps` too, but their other keys differ.
fn is_plan(path: &Path) -> bool {
    let Ok(source) = Source::read(path, MAX_PLAN_BYTES) else { return false };
    let Some(root) = yaml::parse(&source, &mut Diagnostics::new()) else {
        let keys = top_level_keys(source.text());
        return keys.contains(&"steps")
            && (keys.contains(&"targets") || fit_schema(&keys, &SCHEMA));
    };
    let top = keys(&root);
    let has_own_key = OWN_KEYS.iter().any(|key| top.contains(key));
    if !Plan::looks_like_plan(&root) {
        return top.contains(&"targets")
            && top.iter().any(|key| *key == "steps" || suggest(key, ["steps"]).is_some());
    }
    let is_step = |step: &Node| {
        let (keys, schema) = (keys(step), &SCHEMA["definitions"]["step"]);
        keys.iter().any(|key| *key != "name") && fit_schema(&keys, schema)
    };
    let steps = root.get("steps").and_then(Node::as_list).unwrap_or_default();
    has_own_key
        || (fit_schema(&top, &SCHEMA)
            && (top.contains(&"description") || steps.iter().all(is_step)))
}
