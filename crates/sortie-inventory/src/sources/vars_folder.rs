//! `group_vars/` and `host_vars/`.

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use sortie_syntax::{Diagnostic, Source};

use super::{detect, enter_folder, sorted_entries};
use crate::MAX_BYTES;
use crate::sources::builder::Builder;
use crate::vars::{Layer, Owner, Templates, ValueRules, Var};

/// These are in the order in which Ansible tries them. It reads only the first that exists.
const SUFFIXES: [&str; 4] = ["", ".yml", ".yaml", ".json"];

/// A folder that is listed once, so that a host without a file costs no system call.
pub(crate) struct VarsFolder {
    path: PathBuf,
    entries: HashSet<OsString>,
}

impl VarsFolder {
    pub(crate) fn open(path: PathBuf, builder: &mut Builder) -> VarsFolder {
        let listing = if path.is_dir() { builder.check(sorted_entries(&path)) } else { None };
        let entries = listing.iter().flatten().filter_map(|entry| entry.file_name());
        VarsFolder { entries: entries.map(OsString::from).collect(), path }
    }

    /// The variables of the group or host `name`, lowest precedence first.
    pub(crate) fn read(&self, name: &str, owner: &Owner, builder: &mut Builder) -> Vec<Arc<Layer>> {
        if self.entries.is_empty() {
            return Vec::new();
        }
        let candidates = SUFFIXES.iter().map(|suffix| OsString::from(format!("{name}{suffix}")));
        let mut found =
            candidates.filter(|file| self.entries.contains(file)).map(|file| self.path.join(file));
        let Some(first) = found.next() else { return Vec::new() };
        for shadowed in found {
            let message =
                format!("{} is not read, because {} exists", shadowed.display(), first.display());
            builder.report(
                Diagnostic::warning("inventory::shadowed_file", message).help("merge the two"),
            );
        }
        let mut files = Vec::new();
        builder.check(collect_files(first, &mut Vec::new(), &mut files));
        files.iter().filter_map(|file| read_file(file, owner, builder)).collect()
    }
}

fn collect_files(
    path: PathBuf,
    ancestors: &mut Vec<PathBuf>,
    files: &mut Vec<PathBuf>,
) -> Result<(), Diagnostic> {
    if !path.is_dir() {
        files.push(path);
        return Ok(());
    }
    enter_folder(&path, ancestors)?;
    for entry in sorted_entries(&path)? {
        let wanted = match detect::extension_of(&entry) {
            "" => true,
            "yml" | "yaml" | "json" => !entry.is_dir(),
            _ => false,
        };
        if wanted && !detect::is_hidden_or_backup(&entry) {
            collect_files(entry, ancestors, files)?;
        }
    }
    ancestors.pop();
    Ok(())
}

fn read_file(path: &Path, owner: &Owner, builder: &mut Builder) -> Option<Arc<Layer>> {
    builder.files.insert(path.to_owned());
    let source = builder.check(Source::read(path, MAX_BYTES))?;
    layer_of(&source, owner, builder)
}

/// The variables in a YAML file, which may be encrypted.
pub(super) fn layer_of(
    source: &Arc<Source>,
    owner: &Owner,
    builder: &mut Builder,
) -> Option<Arc<Layer>> {
    if !detect::is_vault(source) {
        return Layer::new(owner.clone(), vars_in(source, builder)?);
    }
    let plain = builder.decrypt(source).map(|plain| builder.check(plain));
    let vars = plain.map(|plain| plain.and_then(|it| vars_in(&it, builder)).unwrap_or_default());
    Some(Layer::of_file(owner.clone(), vars, Some(source.clone())))
}

fn vars_in(source: &Arc<Source>, builder: &mut Builder) -> Option<Vec<Var>> {
    let root = builder.parse_yaml(source).filter(|root| !root.is_null())?;
    let entries = builder.check(root.as_map().ok_or_else(|| {
        Diagnostic::error("inventory::syntax", "expected a map of variables")
            .at(&root.span.slice(0..1), format!("this is {}", root.describe()))
            .help("these files are YAML: write `name: value`")
    }))?;
    let rules =
        ValueRules { syntax: detect::yaml_or_json(source), templates: Templates::Evaluated };
    Some(Var::from_map(entries, rules))
}
