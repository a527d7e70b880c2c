//! `line`: keeps one line in a file, or out of it.

pub mod arguments;
mod pattern;
#[cfg(test)]
mod tests;

use regex::Regex;

use crate::action::Prepared;
use crate::arguments::Presence;
use crate::edit::{Edit, EditFile, Lines};
use crate::error::ActionError;
use crate::files::{PathState, locate};
use crate::step::StepContext;
use arguments::Arguments;

struct LineEdit {
    line: Option<String>,
    pattern: Option<Regex>,
    state: Presence,
}

pub(crate) fn prepare(arguments: Arguments, _: &StepContext) -> Prepared {
    let Arguments { path, line, r#match, state } = arguments;
    let is_secret = line.as_ref().is_some_and(|line| line.is_secret);
    let line = line.map(|line| line.text.trim_end_matches(['\r', '\n']).to_owned());
    if line.is_none() && r#match.is_none() {
        return Err(ActionError::new("`line` and `match` are both none"));
    }
    if line.as_ref().is_some_and(|line| line.contains('\n')) {
        return Err(ActionError::new("`line` holds several lines")
            .help("give each its own step, or use `foreach`"));
    }
    let edit = LineEdit { line, pattern: r#match.map(|pattern| pattern.0), state };
    Ok(Box::new(EditFile { edit, locate: locate(&path.text)? + "follow\n", is_secret }))
}

impl Edit for LineEdit {
    fn apply(&self, _: &PathState, lines: &mut Lines) -> Result<(), ActionError> {
        // The line itself counts as a match, or each run would replace one more.
        let matches = lines.find(|text| {
            self.line.as_deref() == Some(text)
                || self.pattern.as_ref().is_some_and(|pattern| pattern.is_match(text))
        });
        match (self.state, &self.line) {
            (Presence::Absent, _) => lines.remove(&matches),
            (Presence::Present, Some(line)) => lines.put(matches.last().copied(), line),
            (Presence::Present, None) => {
                return Err(ActionError::new("`state: present` needs a `line`"));
            }
        }
        Ok(())
    }
}
