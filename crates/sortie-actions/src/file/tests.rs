use sortie_plan::Mode;

use super::*;
use crate::testing::{error, path_answer, summary};

const FOLDER: &str = "stat 41ed 0 0 4096";

fn file(state: DesiredState, mode: Option<u32>) -> File {
    let attributes = Attributes { mode: mode.map(Mode::Octal), ..Attributes::default() };
    File {
        path: String::new(),
        locate: String::new(),
        state,
        attributes,
        recurse: false,
        force: false,
    }
}

#[test]
fn a_folder_is_created_and_then_only_its_mode_can_differ() {
    let folder = |mode| file(DesiredState::Folder, Some(mode));
    let (missing, there) = (path_answer("a", &[]), path_answer("a", &[FOLDER]));
    assert_eq!(summary(&folder(0o755), &missing).unwrap(), "create /srv/a/");
    assert_eq!(summary(&folder(0o755), &there), None);
    assert_eq!(summary(&folder(0o700), &there).unwrap(), "change /srv/a (mode 0755 → 0700)");
}

#[test]
fn a_link_replaces_only_a_link() {
    let link = file(DesiredState::Link("new".to_owned()), None);
    let host = |target| path_answer("a", &["stat a1ff 0 0 3", target]);
    assert_eq!(summary(&link, &host("target new")), None);
    assert_eq!(summary(&link, &host("target old")).unwrap(), "update /srv/a (a link to new)");
    assert_eq!(error(&link, &path_answer("a", &[FOLDER])), "/srv/a is a folder, not a link");
}

#[test]
fn a_path_is_removed_only_if_it_exists() {
    let absent = file(DesiredState::Absent, None);
    assert_eq!(summary(&absent, &path_answer("a", &[FOLDER])).unwrap(), "remove /srv/a/");
    assert_eq!(summary(&absent, &path_answer("a", &[])), None);
}
