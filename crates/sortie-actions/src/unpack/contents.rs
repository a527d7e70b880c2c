//! Checks what an archive held.

use std::path::{Component, Path, PathBuf};

use crate::error::ActionError;
use crate::sources::{LocalEntry, LocalTree};

/// Drops the first `count` folders from each name.
pub(super) fn stripped(all: LocalTree, count: usize) -> Result<LocalTree, ActionError> {
    let mut tree = LocalTree::new();
    for (whole, entry) in all {
        let (name, is_folder) =
            (PathBuf::from_iter(whole.components().skip(count)), is_folder(&entry));
        if name.as_os_str().is_empty() {
            continue;
        }
        if tree
            .insert(name.clone(), entry)
            .is_some_and(|other| !is_folder || !self::is_folder(&other))
        {
            return Err(ActionError::new(format!(
                "with `strip`, the archive holds {} twice",
                name.display()
            )));
        }
    }
    match (tree.is_empty(), count) {
        (true, 0) => Err(ActionError::new("the archive is empty")),
        (true, _) => Err(ActionError::new("`strip` leaves nothing of the archive")),
        (false, _) => Ok(tree),
    }
}

fn is_folder(entry: &LocalEntry) -> bool {
    matches!(entry, LocalEntry::Folder { .. })
}

pub(super) fn refuse_outside_links(tree: &LocalTree) -> Result<(), ActionError> {
    for (name, entry) in tree {
        if let LocalEntry::Link(target) = entry
            && !stays_inside(tree, name, target)
        {
            let (name, target) = (name.display(), target.display());
            return Err(ActionError::new(format!(
                "the archive's link {name} leads out of `dest`, to {target}"
            ))
            .help("`outside_links: true` allows that"));
        }
    }
    Ok(())
}

/// Only a real folder may be left by `..`, since the parent of a link's target could be anywhere.
fn stays_inside(tree: &LocalTree, link: &Path, target: &Path) -> bool {
    let mut at = link.parent().unwrap_or(link).to_owned();
    target.components().all(|component| match component {
        Component::CurDir => true,
        Component::Normal(name) => {
            at.push(name);
            true
        }
        Component::ParentDir => tree.get(&at).is_some_and(is_folder) && at.pop(),
        Component::RootDir | Component::Prefix(_) => false,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_link_leads_out_by_dots_by_a_slash_or_through_another_link() {
        let folder = || LocalEntry::Folder { mode: 0o755 };
        let entries =
            [("a", folder()), ("a/b", folder()), ("a/top", LocalEntry::Link("..".into()))];
        let tree = LocalTree::from(entries.map(|(name, entry)| (name.into(), entry)));
        for (target, is_inside) in [
            ("x", true),
            ("../x", true),
            ("b/../../x", true),
            ("../../x", false),
            ("/a", false),
            ("top/../x", false),
        ] {
            assert_eq!(
                stays_inside(&tree, Path::new("a/link"), Path::new(target)),
                is_inside,
                "{target}"
            );
        }
    }
}
