use super::*;
use crate::action::StateAction;
use crate::arguments::Attributes;
use crate::context::CompareContext;
use crate::sources::{FileContent, LocalEntry, LocalTree};
use crate::testing::{answer, compare, diff, file_answer, path_answer, summary};

const FOLDER: &str = "stat 41ed 0 0 4096";

fn content() -> FileContent {
    b"new\n".to_vec().into()
}

fn dest() -> Destination {
    Destination::at("/srv/a".to_owned(), Attributes::default())
}

fn file(is_secret: bool) -> CopyFile {
    let mut content = content();
    content.is_secret = is_secret;
    CopyFile::new(SourceFile { content, name: None, mode: 0o644 }, dest()).unwrap()
}

/// A folder that holds the file `x`, and excludes `.git`.
fn folder(delete: bool) -> CopyFolder {
    let tree =
        LocalTree::from([("x".into(), LocalEntry::File { content: content(), mode: 0o644 })]);
    let exclusions = Exclusions::new(&[".git".to_owned()]).unwrap();
    CopyFolder {
        tree,
        mode: 0o755,
        dest: dest(),
        locate: String::new(),
        exclusions,
        delete,
        archive: None,
    }
}

#[test]
fn a_file_is_sent_only_if_its_digest_differs() {
    let digest = format!("digest {}", content().digest().unwrap());
    assert_eq!(summary(&file(false), &path_answer("a", &["stat 81a4 0 0 4", &digest])), None);
    assert!(diff(&file(false), &file_answer("a", "old\n")).unwrap().ends_with("-old\n+new\n"));
}

#[test]
fn a_file_that_is_secret_or_is_to_become_private_gets_no_diff() {
    let host = file_answer("a", "old\n");
    assert_eq!(diff(&file(true), &host), None);
    let context = CompareContext::default();
    context.pending_modes.add([(&"/srv".into(), 0o700)].into_iter());
    let summary = file(false).compare(&host, &context).unwrap().unwrap().summary();
    assert!(summary.ends_with("the diff of a private file takes `diff: true`"), "{summary}");
}

#[test]
fn extra_files_are_removed_only_with_delete_and_if_not_excluded() {
    let entries = "entries 81a4 0 0 4 ./x//\n81a4 0 0 1 ./y//\n41ed 0 0 4096 ./.git//\n";
    let digests = format!("digests {}  ./x", content().digest().unwrap());
    let host = path_answer("a", &[FOLDER, entries, &digests]);
    assert_eq!(summary(&folder(false), &host), None);
    assert_eq!(summary(&folder(true), &host).unwrap(), "remove /srv/a/y");
}

#[test]
fn only_a_replaced_file_of_a_folder_takes_a_follow_up_probe() {
    let follow_up =
        |host| folder(false).follow_up(&compare(&folder(false), host).unwrap().unwrap());
    let (empty, mut host) =
        (path_answer("a", &[FOLDER]), path_answer("a", &[FOLDER, "entries 81a4 0 0 6 ./x//\n"]));
    assert!(follow_up(&empty).is_none());
    assert!(follow_up(&host).unwrap().script().ends_with("texts /srv/a/x\n"));
    host.extend(answer(&["text older\n"]));
    assert!(diff(&folder(false), &host).unwrap().ends_with("-older\n+new\n"));
}
