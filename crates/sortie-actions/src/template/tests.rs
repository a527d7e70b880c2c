use sortie_plan::Content;

use super::*;
use crate::testing::{diff, path_answer, summary};

fn rendered(is_secret: bool) -> CopyFile {
    let source = Content { text: "key = 1\n".to_owned(), is_secret }.into();
    CopyFile::new(source, Destination::at("/srv/a".to_owned(), Default::default())).unwrap()
}

#[test]
fn text_that_was_rendered_from_a_secret_is_only_counted() {
    let missing = path_answer("a", &[]);
    assert!(diff(&rendered(false), &missing).unwrap().ends_with("+key = 1\n"));
    assert_eq!(diff(&rendered(true), &missing), None);
    let summary = summary(&rendered(true), &missing).unwrap();
    assert!(summary.starts_with("create /srv/a (1 line added, 0 removed)"), "{summary}");
}

#[test]
fn the_suffix_j2_is_dropped_unless_it_is_the_whole_name() {
    assert_eq!(["a.conf.j2", "a.conf", ".j2"].map(rendered_name), ["a.conf", "a.conf", ".j2"]);
}
