use super::*;
use crate::testing::{diff, file_answer, path_answer, summary};

fn port(state: Presence) -> EditFile<LineEdit> {
    let (line, pattern) = (Some("port 2".to_owned()), Regex::new("^port ", false).ok());
    let edit = LineEdit { line, pattern, state, position: Position::default(), backrefs: false };
    EditFile::new(edit, "a", Default::default(), false).unwrap()
}

#[test]
fn the_last_match_is_replaced_and_no_other_line_is_shown() {
    let diff = diff(&port(Presence::Present), &file_answer("a", "port 0\nkey x\nport 1\n"));
    assert_eq!(diff.unwrap(), "--- /srv/a\n+++ /srv/a\n@@ -3 +3 @@\n-port 1\n+port 2\n");
}

#[test]
fn a_line_that_is_there_is_no_change() {
    assert_eq!(summary(&port(Presence::Present), &file_answer("a", "port 2\r\n")), None);
}

#[test]
fn a_missing_file_is_created_only_to_hold_a_line() {
    let missing = path_answer("a", &[]);
    assert_eq!(summary(&port(Presence::Present), &missing).unwrap(), "create /srv/a");
    assert_eq!(summary(&port(Presence::Absent), &missing), None);
}
