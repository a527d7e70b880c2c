//! `validate`: a script that checks a new file before it is put in place.

use sortie_syntax::shell::{PipefailError, Purpose, with_pipefail};

use crate::arguments::Validate;
use crate::error::ActionError;

#[derive(Clone)]
pub(crate) struct Validator {
    pub name: &'static str,
    /// The script's text, split where the file's path goes. A `%s` inside a value is ordinary text.
    pub parts: Vec<String>,
}

impl Validator {
    pub fn new(Validate { script, placeholder }: &Validate) -> Result<Self, ActionError> {
        let text = with_pipefail(script, "sh", Purpose::Command)
            .map_err(|error| ActionError::new(error.to_string()).help(PipefailError::HELP))?;
        if !text.contains(placeholder) {
            let help =
                "write `%s` where its path goes; inside a value, `%s` counts only with `| raw`";
            return Err(ActionError::new("`validate` never looks at the new file").help(help));
        }
        Ok(Self { name: "`validate`", parts: text.split(placeholder).map(str::to_owned).collect() })
    }

    /// `path` must need no quoting.
    pub(super) fn script_for(&self, path: &str) -> String {
        self.parts.join(path)
    }
}
