//! `ensure`: a state action made of the plan's own scripts.

pub mod arguments;

use std::path::Path;

use crate::action::{Change, Prepared, StateAction};
use crate::commands::Commands;
use crate::context::CompareContext;
use crate::error::ActionError;
use crate::files::{Diff, DiffInput, diff};
use crate::probe::{Answer, Author, Probe};
use crate::sources::LONGEST_COMPARED;
use crate::step::StepContext;
use arguments::Arguments;

/// A longer value is only in the diff.
const LONGEST_QUOTED: usize = 60;

pub(crate) fn prepare(arguments: Arguments, _: &StepContext) -> Prepared {
    Ok(Box::new(arguments))
}

/// White space at the end never counts, since YAML blocks and most programs add a newline.
fn ended(text: &[u8]) -> Vec<u8> {
    match text.trim_ascii_end() {
        [] => Vec::new(),
        text => [text, b"\n"].concat(),
    }
}

fn quoted(text: &[u8]) -> Option<String> {
    match std::str::from_utf8(text).ok()?.trim_end() {
        "" => Some("nothing".to_owned()),
        text => (text.len() <= LONGEST_QUOTED && !text.contains('\n')).then(|| format!("`{text}`")),
    }
}

/// How the host differs.
#[derive(Default)]
struct Difference {
    diff: Option<String>,
    /// What `current` prints and what is wanted, if both are short and may be shown.
    values: Option<(String, String)>,
}

impl Arguments {
    fn difference(&self, answer: &Answer, context: &CompareContext) -> Option<Difference> {
        let (old, new) = (ended(answer.content.as_deref()?), ended(self.wanted.text.as_bytes()));
        if old == new || old.len().max(new.len()) as u64 > LONGEST_COMPARED {
            return (old != new).then(Difference::default);
        }
        let (path, is_secret) = (Path::new("current"), self.wanted.is_secret);
        let input = DiffInput { path, old: Some(&old), new: &new, is_private: false, is_secret };
        let Diff::Shown(text) = diff(context, input, 3) else { return Some(Difference::default()) };
        let diff = Some(text.replacen("+++ current", "+++ wanted", 1));
        Some(Difference { diff, values: quoted(&old).zip(quoted(&new)) })
    }
}

impl StateAction for Arguments {
    fn probe(&self) -> Option<Probe> {
        Some(Probe { parts: vec![self.current.0.clone().into()], author: Author::Plan, path: None })
    }

    fn compare(
        &self,
        answer: &Answer,
        context: &CompareContext,
    ) -> Result<Option<Change>, ActionError> {
        let Some(Difference { diff, values }) = self.difference(answer, context) else {
            return Ok(None);
        };
        let summary = match values {
            Some((old, new)) => format!("change {old} to {new}"),
            None => "make `current` print what is wanted".to_owned(),
        };
        let mut commands = Commands::default();
        (commands.author, commands.diff) = (Author::Plan, diff);
        commands.add(summary, [self.apply.0.clone()]);
        Ok(Change::of_commands(commands))
    }

    fn check(&self, answer: &Answer, context: &CompareContext) -> Result<(), ActionError> {
        let Some(Difference { values, .. }) = self.difference(answer, context) else {
            return Ok(());
        };
        Err(ActionError::new(match values {
            Some((old, new)) => format!("`apply` succeeded, but `current` prints {old}, not {new}"),
            None => "`apply` succeeded, but `current` does not print what is wanted".to_owned(),
        }))
    }
}
