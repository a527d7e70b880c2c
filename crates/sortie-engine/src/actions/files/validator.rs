//! `validate`: a script with places for the new file's path.

use sortie_actions::arguments::Validate;
use sortie_syntax::shell::{Purpose, with_pipefail};

use crate::event::Failure;
use crate::executor::Halt;

/// The script's text between the places where its author wrote `%s`. One inside a value is text.
#[derive(Clone)]
pub(crate) struct Validator(Vec<String>);

impl Validator {
    pub fn new(Validate { script: text, placeholder: place }: Validate) -> Result<Self, Halt> {
        let text = with_pipefail(&text, "sh", Purpose::Command).map_err(Failure::from)?;
        if !text.contains(&place) {
            let help =
                "write `%s` where its path goes; inside a value, `%s` counts only with `| raw`";
            return Err(Failure::action("`validate` never looks at the new file")
                .help(help)
                .into());
        }
        Ok(Self(text.split(&place).map(str::to_owned).collect()))
    }

    /// `path` must need no quoting.
    pub(super) fn script_for(&self, path: &str) -> String {
        self.0.join(path)
    }
}
