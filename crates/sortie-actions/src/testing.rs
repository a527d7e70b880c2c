//! Helpers for the tests of `compare`, which need no host.

use crate::action::{Change, StateAction};
use crate::context::CompareContext;
use crate::error::ActionError;
use crate::probe::Answer;

/// Builds an answer from records of the form `KEY VALUE`.
pub fn answer(records: &[&str]) -> Answer {
    Answer::new(records.iter().flat_map(|record| record.bytes().chain([0])).collect())
}

/// The answer for a path in the folder `/srv`, probed as root. `records` say what is there.
pub fn path_answer(name: &str, records: &[&str]) -> Answer {
    let path = format!("path /srv/{name}");
    answer(&[&["me 0", &path, "base /srv", "above 41ed 0 0 1\n41ed 0 0 1"], records].concat())
}

/// The answer for a file of root's, with the mode 0644, that holds `text`.
pub fn file_answer(name: &str, text: &str) -> Answer {
    let mut answer = path_answer(name, &[&format!("stat 81a4 0 0 {}", text.len())]);
    answer.content = Some(text.into());
    answer
}

pub fn compare(action: &dyn StateAction, answer: &Answer) -> Result<Option<Change>, ActionError> {
    action.compare(answer, &CompareContext::default())
}

/// The summary of the change, or `None` if the host is as wanted.
pub fn summary(action: &dyn StateAction, answer: &Answer) -> Option<String> {
    compare(action, answer).unwrap().as_ref().map(Change::summary)
}

pub fn error(action: &dyn StateAction, answer: &Answer) -> String {
    compare(action, answer).err().unwrap().to_string()
}

pub fn commands(action: &dyn StateAction, answer: &Answer) -> String {
    match compare(action, answer) {
        Ok(Some(Change::Commands(commands))) => commands.text(),
        _ => panic!("the change is not a list of commands"),
    }
}

pub fn diff(action: &dyn StateAction, answer: &Answer) -> Option<String> {
    match compare(action, answer) {
        Ok(Some(Change::Files(changes))) => changes.diff(),
        _ => panic!("the change is not one to files"),
    }
}
