//! `line`: keeps one line in a file, or out of it.

use regex::Regex;
use sortie_plan::{Line, Presence};

use super::files::{Edit, Found, Lines, Secrecy, edit, locate};
use super::{argument, optional, rendered_path};
use crate::event::Failure;
use crate::executor::{Halt, Task};

struct LineEdit {
    path: String,
    line: Option<String>,
    pattern: Option<Regex>,
    state: Presence,
}

pub(super) async fn perform(task: &mut Task, line: &Line) -> Result<(), Halt> {
    let wanted = LineEdit {
        path: rendered_path(task, &line.path).await?,
        line: optional(task, &line.line)
            .await?
            .map(|text| text.trim_end_matches(['\r', '\n']).to_owned()),
        pattern: argument(task, &line.matching).await?.map(|pattern| pattern.0),
        state: argument(task, &line.state).await?.unwrap_or(Presence::Present),
    };
    if wanted.line.is_none() && wanted.pattern.is_none() {
        return Err(Failure::action("`line` and `match` are both none").into());
    }
    if wanted.line.as_ref().is_some_and(|line| line.contains('\n')) {
        return Err(Failure::action("`line` holds several lines")
            .help("give each its own step, or use `foreach`")
            .into());
    }
    edit(task, &wanted, line.line.as_ref().map(|text| Secrecy::of(task, text)).unwrap_or_default())
        .await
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
