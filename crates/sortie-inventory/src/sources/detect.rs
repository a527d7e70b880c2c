//! Detects what kind of inventory a path holds.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;

use serde::de::IgnoredAny;
use sortie_syntax::{Diagnostic, Diagnostics, Source, yaml};

use super::{ini, roster};
use crate::MAX_BYTES;
use crate::vars::Syntax;

const VARS_FOLDERS: [&str; 2] = ["group_vars", "host_vars"];

fn name_of(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

pub(super) fn extension_of(path: &Path) -> &str {
    path.extension().and_then(|extension| extension.to_str()).unwrap_or_default()
}

pub(super) fn is_hidden_or_backup(path: &Path) -> bool {
    name_of(path).starts_with('.') || name_of(path).ends_with('~')
}

/// Whether Ansible ignores this entry of an inventory folder.
pub(super) fn is_ignored(path: &Path) -> bool {
    const EXTENSIONS: [&str; 11] =
        ["bak", "cfg", "md", "orig", "pyc", "pyo", "retry", "rpm", "rst", "swp", "txt"];
    is_hidden_or_backup(path)
        || EXTENSIONS.contains(&extension_of(path))
        || VARS_FOLDERS.contains(&name_of(path))
        || name_of(path) == "vars_plugins"
}

/// The executable bit is not enough: some file systems set it on everything.
pub(super) fn is_program(path: &Path) -> bool {
    const MACH_O: [&[u8]; 2] = [b"\xCF\xFA\xED\xFE", b"\xCA\xFE\xBA\xBE"];
    let mut magic = [0; 4];
    path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
        && File::open(path).and_then(|mut file| file.read_exact(&mut magic)).is_ok()
        && (magic.starts_with(b"#!") || &magic == b"\x7FELF" || MACH_O.contains(&&magic[..]))
}

pub(super) fn is_vault(source: &Source) -> bool {
    sortie_syntax::vault::is_encrypted(source.text().as_bytes())
}

/// JSON is YAML too, but types some numbers differently.
pub(crate) fn yaml_or_json(source: &Source) -> Syntax {
    let text = source.text().trim_start();
    let is_json = text.starts_with(['{', '[']) && serde_json::from_str::<IgnoredAny>(text).is_ok();
    if is_json { Syntax::Json } else { Syntax::Yaml }
}

pub(super) fn syntax(source: &Source, path: Option<&Path>) -> Result<Syntax, Diagnostic> {
    let refuse = |code: &str, what: &str, help: String| {
        Err(Diagnostic::error(code, format!("{} is {what}", source.name())).help(help))
    };
    if source.text().starts_with("#!/") {
        let help = format!("run `chmod +x {}`", source.name());
        return refuse("inventory::program", "a script, but it is not executable", help);
    }
    match path.map(extension_of) {
        Some("ini") => Ok(Syntax::Ini),
        Some("yaml" | "yml" | "json") => Ok(yaml_or_json(source)),
        Some("toml") => refuse(
            "inventory::format",
            "TOML, which is not supported",
            "let Ansible convert it: `ansible-inventory -i FILE --list --export --yaml > hosts.yml`".into(),
        ),
        _ if starts_like_yaml(source.text()) => Ok(yaml_or_json(source)),
        _ if yaml_or_json(source) == Syntax::Json => Ok(Syntax::Json),
        _ => Ok(Syntax::Ini),
    }
}

fn starts_like_yaml(text: &str) -> bool {
    let mut lines = text.lines().map(str::trim);
    let first = lines.find(|line| !line.is_empty() && !line.starts_with(['#', ';']));
    let word = first.and_then(|line| line.split_whitespace().next()).unwrap_or_default();
    matches!(word, "---" | "-" | "%YAML")
        || word.starts_with('{')
        || (word.ends_with(':') && !word.ends_with("::"))
}

/// Whether a path that was found by searching is an inventory: a folder named `inventory`, an INI file with hosts in
/// sections, or YAML with groups or a roster. Nothing is run, so programs never count. Files under `group_vars/` or
/// `host_vars/` don't count either.
pub fn looks_like_inventory(path: &Path) -> bool {
    if path.iter().any(|part| VARS_FOLDERS.iter().any(|folder| part == *folder)) {
        return false;
    }
    if path.is_dir() {
        return name_of(path) == "inventory";
    }
    let extension = extension_of(path);
    let stem = path.file_stem().and_then(|stem| stem.to_str()).unwrap_or_default();
    if !path.is_file()
        || is_ignored(path)
        || is_program(path)
        || !["", "ini", "yaml", "yml", "json"].contains(&extension)
    {
        return false;
    }
    let named_so = ["inventory", "hosts", "roster"].contains(&stem);
    let Ok(source) = Source::read(path, MAX_BYTES) else { return named_so };
    match syntax(&source, Some(path)) {
        _ if is_vault(&source) => false,
        Ok(Syntax::Ini) => named_so || ini::has_hosts_in_sections(source.text()),
        Ok(_) => has_groups(&source, named_so),
        Err(_) => false,
    }
}

fn has_groups(source: &Arc<Source>, named_so: bool) -> bool {
    let Some(root) = yaml::parse(source, &mut Diagnostics::new()) else { return named_so };
    let is_group = |(_, group): &(yaml::Node, yaml::Node)| {
        let keys = || group.as_map().unwrap_or_default().iter().filter_map(|(key, _)| key.as_str());
        keys().any(|key| key != "vars")
            && keys().all(|key| ["hosts", "children", "vars"].contains(&key))
    };
    let is_plan = root.get("steps").is_some() || root.get("targets").is_some();
    !is_plan && (named_so || root.as_map().unwrap_or_default().iter().any(is_group))
        || (source.name().contains("roster") && roster::is_roster(&root))
}
