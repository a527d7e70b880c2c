//! Ansible's inventory plugins, which an installed `ansible-inventory` runs.

use std::path::{Path, PathBuf};
use std::process::Command;

use sortie_syntax::Diagnostic;
use sortie_syntax::yaml::{Kind, Node};

use super::builder::Builder;
use super::{LoadOptions, program, tree};
use crate::vars::ValueRules;

const PROGRAM: &str = "ansible-inventory";

/// The plugin that a file configures, if it is such a file.
pub(super) fn name(root: &Node) -> Option<&Node> {
    root.get("plugin").filter(|name| name.as_str().is_some() && !name.is_null())
}

/// `earlier` are the inventory files that came before this one.
pub(super) fn read(
    builder: &mut Builder,
    (path, plugin): (&Path, &Node),
    earlier: &[PathBuf],
    options: &LoadOptions,
) -> Result<(), Diagnostic> {
    let mut list = |sources: &[PathBuf]| {
        let mut command = Command::new(PROGRAM);
        for source in sources {
            command.arg("-i").arg(std::path::absolute(source).unwrap_or_else(|_| source.clone()));
        }
        command
            .args(["--list", "--export"])
            .current_dir(options.folder.as_deref().unwrap_or(".".as_ref()));
        // sortie reads `group_vars/` itself, and so evaluates and masks them. A source that fails is not an empty fleet.
        command
            .env("ANSIBLE_VARS_ENABLED", "")
            .env("ANSIBLE_INVENTORY_ANY_UNPARSED_IS_FAILED", "true");
        let name = format!("{PROGRAM} -i {} --list", path.display());
        program::answer(builder, &mut command, &name, options).map_err(|error| {
            let help = "Ansible runs this plugin, so ansible-core and the plugin's collection must be installed";
            error.at(&plugin.span, "for this plugin").help(help)
        })
    };
    // This plugin adds to the hosts of other sources, whose own variables have already been read.
    let builds_on_others = plugin.as_str().is_some_and(|name| name.ends_with("constructed"));
    let earlier = if builds_on_others { earlier } else { &[] };
    let before = if earlier.is_empty() { None } else { list(earlier)? };
    if let Some(after) = list(&[earlier, &[path.to_owned()]].concat())? {
        tree::read(builder, &additions(&after, before.as_ref(), 0), ValueRules::PROGRAM);
    }
    Ok(())
}

/// `after` without the variables that `before` has with the same value.
fn additions(after: &Node, before: Option<&Node>, depth: usize) -> Node {
    // The variables are in `_meta.hostvars.HOST` and in `GROUP.vars`.
    let (Some(entries), Some(before)) = (after.as_map(), before.and_then(Node::as_map)) else {
        return after.clone();
    };
    let before: std::collections::HashMap<_, _> =
        before.iter().map(|(key, it)| (key.as_str(), it)).collect();
    let kept = entries.iter().filter_map(|(key, value)| {
        let old = before.get(&key.as_str()).copied();
        let depth = if key.as_str() == Some("vars") && depth == 1 { 3 } else { depth + 1 };
        match depth {
            ..=3 => Some((key.clone(), additions(value, old, depth))),
            _ => old
                .is_none_or(|old| old.span.text() != value.span.text())
                .then(|| (key.clone(), value.clone())),
        }
    });
    Node { kind: Kind::Map(kept.collect()), ..after.clone() }
}
