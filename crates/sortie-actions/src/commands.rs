//! A change that is made by running commands.

use crate::probe::Author;
use crate::shell::COMMON;

/// Shell commands, which the engine sends as one script, and exactly once.
#[derive(Default)]
pub struct Commands {
    /// What they do, in words that can follow "could not".
    pub summary: String,
    pub diff: Option<String>,
    pub author: Author,
    /// Shell code that runs first and is not shown, such as functions, or a variable that holds a password.
    pub(crate) setup: String,
    lines: Vec<String>,
}

impl Commands {
    pub(crate) fn add(&mut self, summary: String, lines: impl IntoIterator<Item = String>) {
        if !self.summary.is_empty() {
            self.summary += ", ";
        }
        self.summary += &summary;
        self.lines.extend(lines);
    }

    /// Puts `line` before the other commands, if there are any.
    pub(crate) fn prepend(&mut self, line: &str) {
        if !self.is_empty() {
            self.lines.insert(0, line.to_owned());
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.lines.is_empty()
    }

    /// The commands as they are shown to people.
    pub fn text(&self) -> String {
        self.lines.join("\n")
    }

    pub fn script(&self) -> String {
        let common = if self.author == Author::Sortie { COMMON } else { "" };
        format!("{common}{}{}", self.setup, self.text())
    }
}
