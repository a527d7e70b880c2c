//! `replace`: replaces each match of a regular expression in a file.

pub mod arguments;

use sortie_syntax::template::Regex;

use crate::action::Prepared;
use crate::edit::{Edit, EditFile, LONGEST_EDITED, Lines};
use crate::error::ActionError;
use crate::files::PathState;
use crate::step::StepContext;
use arguments::Arguments;

struct Replacement {
    pattern: Regex,
    with: String,
}

pub(crate) fn prepare(
    Arguments { path, r#match, with, writing }: Arguments,
    _: &StepContext,
) -> Prepared {
    let edit = Replacement { pattern: r#match.0, with: with.text };
    Ok(Box::new(EditFile::new(edit, &path.text, writing, with.is_secret)?))
}

impl Edit for Replacement {
    fn apply(&self, host: &PathState, lines: &mut Lines) -> Result<(), ActionError> {
        host.existing()?;
        lines.rewrite(|text| Ok(self.pattern.replace(text, &self.with, LONGEST_EDITED as usize)?))
    }
}
