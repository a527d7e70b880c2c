//! `line`: keeps one line in a file, or out of it.

pub mod arguments;
#[cfg(test)]
mod tests;

use sortie_syntax::template::Regex;

use crate::action::Prepared;
use crate::arguments::Presence;
use crate::edit::{Edit, EditFile, Lines, Position};
use crate::error::ActionError;
use crate::files::PathState;
use crate::step::StepContext;
use arguments::Arguments;

struct LineEdit {
    line: Option<String>,
    pattern: Option<Regex>,
    state: Presence,
    position: Position,
    backrefs: bool,
}

pub(crate) fn prepare(arguments: Arguments, _: &StepContext) -> Prepared {
    let Arguments { path, line, r#match, state, position, backrefs, writing } = arguments;
    let is_secret = line.as_ref().is_some_and(|line| line.is_secret);
    let line = line.map(|line| line.text.trim_end_matches(['\r', '\n']).to_owned());
    if line.is_none() && r#match.is_none() {
        return Err(ActionError::new("`line` and `match` are both none"));
    }
    line.as_deref().map(check_single).transpose()?;
    let edit = LineEdit { line, pattern: r#match.map(|it| it.regex), state, position, backrefs };
    Ok(Box::new(EditFile::new(edit, &path.text, writing, is_secret)?))
}

fn check_single(line: &str) -> Result<&str, ActionError> {
    if line.contains('\n') {
        return Err(ActionError::new("`line` holds several lines")
            .help("give each its own step, or use `foreach` or `snippet`"));
    }
    Ok(line)
}

impl Edit for LineEdit {
    fn apply(&self, _: &PathState, lines: &mut Lines) -> Result<(), ActionError> {
        let is_match = |text: &str| self.pattern.as_ref().map_or(Ok(false), |it| it.is_match(text));
        // The line itself counts as a match, or each run would replace one more.
        let matches = lines
            .try_find(|text| is_match(text).map(|it| it || self.line.as_deref() == Some(text)))?;
        let Some(line) = self.state.wanted("line", self.line.as_deref())? else {
            lines.remove(&matches);
            return Ok(());
        };
        match (matches.last().copied(), self.pattern.as_ref().filter(|_| self.backrefs)) {
            (None, Some(_)) => {}
            (None, None) => {
                let index = self.position.index(lines)?;
                lines.splice(index..index, [line]);
            }
            (last, None) => lines.put(last, line),
            (Some(last), Some(pattern)) => {
                if let Some(filled) = pattern.fill(lines.get(last).unwrap_or_default(), line)? {
                    lines.put(Some(last), check_single(&filled)?);
                }
            }
        }
        Ok(())
    }
}
