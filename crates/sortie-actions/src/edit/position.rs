//! Where new lines go.

use sortie_plan::{Checks, arguments};

use super::{Lines, Pattern};
use crate::error::ActionError;

arguments! {
    #[derive(Default)]
    pub struct Position {
        /// New text goes after the last line that this regular expression matches.
        #[argument(known_as(&["insertafter"]))]
        after: Option<Pattern>,
        /// New text goes before the last line that this regular expression matches, or first with `BOF`.
        #[argument(known_as(&["insertbefore"]))]
        before: Option<Pattern>,
    }
}

impl Position {
    pub(crate) fn check(step: &mut Checks) {
        if step.has("after") {
            step.refuse(&["before"], "with `after`", "keep one of them");
        }
    }

    /// The index for a new line. It is the end if no line matches.
    pub(crate) fn index(&self, lines: &Lines) -> Result<usize, ActionError> {
        let Some(Pattern { regex, text }) = self.after.as_ref().or(self.before.as_ref()) else {
            return Ok(lines.count());
        };
        let found = match text.as_str() {
            "BOF" => return Ok(0),
            "EOF" => None,
            _ => lines.try_find(|line| regex.is_match(line))?.pop(),
        };
        Ok(found.map_or(lines.count(), |index| index + usize::from(self.after.is_some())))
    }
}
