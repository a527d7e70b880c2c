//! `validate`: a script with places for the new file's path.

use sortie_plan::Optional;
use sortie_syntax::Script;
use sortie_syntax::shell::{Purpose, with_pipefail};

use crate::event::Failure;
use crate::executor::{Halt, Task};

/// The script's text between the places where its author wrote `%s`. One inside a value is text.
#[derive(Clone)]
pub(crate) struct Validator(Vec<String>);

impl Validator {
    /// None if `validate` is not set.
    pub async fn render(task: &Task, script: &Option<Script>) -> Result<Option<Self>, Halt> {
        let (Some(_), Some(script)) = (task.eval(|context| script.if_set(context)).await?, script)
        else {
            return Ok(None);
        };
        // It reads as a path does, so values are quoted as they will have to be; and none can hold it.
        let place = format!("/{:032x}", fastrand::u128(..));
        let mark = |code: String| {
            code.split("%%s").map(|part| part.replace("%s", &place)).collect::<Vec<_>>().join("%s")
        };
        let text = task.eval(|context| script.render_edited(context, mark)).await?;
        let text = with_pipefail(&text, "sh", Purpose::Command).map_err(Failure::from)?;
        if !text.contains(&place) {
            let help =
                "write `%s` where its path goes; inside a value, `%s` counts only with `| raw`";
            return Err(Failure::action("`validate` never looks at the new file")
                .help(help)
                .into());
        }
        Ok(Some(Self(text.split(&place).map(str::to_owned).collect())))
    }

    /// `path` must need no quoting.
    pub(super) fn script_for(&self, path: &str) -> String {
        self.0.join(path)
    }
}
