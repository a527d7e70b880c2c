//! `line`: keeps one line in a file, or out of it.

use regex::Regex;
use sortie_actions::arguments::Presence;
use sortie_actions::line::arguments::Arguments;

use super::files::{Edit, Found, Lines, Secrecy, edit, locate};
use crate::event::Failure;
use crate::executor::{Halt, Task};

struct LineEdit {
    path: String,
    line: Option<String>,
    pattern: Option<Regex>,
    state: Presence,
}

pub(super) async fn perform(task: &mut Task, line: Arguments) -> Result<(), Halt> {
    let secrecy = Secrecy(line.line.as_ref().is_some_and(|line| line.is_secret));
    let wanted = LineEdit {
        path: line.path.text,
        line: line.line.map(|line| line.text.trim_end_matches(['\r', '\n']).to_owned()),
        pattern: line.r#match.map(|pattern| pattern.0),
        state: line.state,
    };
    if wanted.line.is_none() && wanted.pattern.is_none() {
        return Err(Failure::action("`line` and `match` are both none").into());
    }
    if wanted.line.as_ref().is_some_and(|line| line.contains('\n')) {
        return Err(Failure::action("`line` holds several lines")
            .help("give each its own step, or use `foreach`")
            .into());
    }
    edit(task, &wanted, secrecy).await
}

impl Edit for LineEdit {
    fn locate(&self) -> Result<String, Failure> {
        Ok(format!("{}follow\n", locate(&self.path)?))
    }

    fn apply(&self, _: &Found, lines: &mut Lines) -> Result<(), Failure> {
        // The line itself counts as a match, or each run would replace one more.
        let matches = lines.find(|text| {
            self.line.as_deref() == Some(text)
                || self.pattern.as_ref().is_some_and(|pattern| pattern.is_match(text))
        });
        match (self.state, &self.line) {
            (Presence::Absent, _) => lines.remove(&matches),
            (Presence::Present, Some(line)) => lines.put(matches.last().copied(), line),
            (Presence::Present, None) => {
                return Err(Failure::action("`state: present` needs a `line`"));
            }
        }
        Ok(())
    }
}
