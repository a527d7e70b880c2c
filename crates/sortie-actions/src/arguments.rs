//! The arguments that several actions share.

use sortie_plan::{
    ArgumentKind, ArgumentType, Checks, Content, Evaluated, Evaluation, GuardedPath, Mode,
    Optional, WrittenArgument, arguments, invalid, words,
};

use crate::error::ActionError;

words!(pub Presence { Present = "present", Absent = "absent" });

arguments! {
    #[derive(Default)]
    pub struct Attributes {
        /// Permission bits, in octal or as in `u=rwX,go=rX`.
        mode: Option<Mode>,
        /// The user who owns it.
        owner: Option<String>,
        /// The group that owns it.
        group: Option<String>,
    }
}

arguments! {
    /// What `copy` and `template` share.
    pub struct Upload {
        /// The file's text.
        #[argument(alternative, file_content)]
        content: Option<Content>,
        /// The path on the host.
        dest: GuardedPath,
        /// With `false`, a file that is there keeps its content.
        #[argument(known_as(&["force"]), previewed_last)]
        overwrite: bool = true,
        writing: Writing,
    }
}

arguments! {
    /// What the actions that write a file share.
    #[derive(Default)]
    pub struct Writing {
        /// A command that must accept the new file, `%s`, before it replaces the old.
        #[argument(previewed_last)]
        validate: Option<Validate>,
        /// Keep a copy of the file that is replaced.
        #[argument(previewed_last)]
        backup: bool = false,
        attributes: Attributes,
    }
}

impl Attributes {
    pub(crate) fn is_empty(&self) -> bool {
        self.mode.is_none() && self.owner.is_none() && self.group.is_none()
    }
}

impl Writing {
    pub(crate) fn check(step: &mut Checks) {
        if step.written("validate").is_some_and(|it| !it.contains("%s") && !it.contains("{{")) {
            let help = "write `%s` where its path goes, as in `visudo -cf %s`";
            step.report("validate", invalid("`validate` never looks at the new file").help(help));
        }
    }
}

impl Presence {
    /// Requires each of `names`, unless the step's `state` may be `absent`.
    pub(crate) fn require_if_present(step: &mut Checks, names: &[&str]) {
        if !step.has("state") || step.fixed("state") == Some(Self::Present) {
            for name in names {
                step.require_any(&[name]);
                step.needs_value(name);
            }
        }
    }

    /// Returns `None` for `absent`, and otherwise the argument `name`, which must be there.
    pub(crate) fn wanted<T>(self, name: &str, value: Option<T>) -> Result<Option<T>, ActionError> {
        let missing = || ActionError::new(format!("`state: present` needs `{name}`"));
        if self == Self::Absent { Ok(None) } else { value.ok_or_else(missing).map(Some) }
    }
}

/// The rendered script of `validate`.
#[derive(Clone, Debug)]
pub struct Validate {
    pub script: String,
    /// Stands in `script` wherever its author wrote `%s`. A `%s` inside a value stays text.
    pub placeholder: String,
}

impl ArgumentType for Validate {
    const KIND: ArgumentKind = ArgumentKind::Script;

    fn evaluate(written: &WrittenArgument, task: &Evaluation) -> Evaluated<Self> {
        let (Some(script), Some(())) = (written.script(), written.if_set(&task.context)?) else {
            return Ok(None);
        };
        // The placeholder looks like a path, so that values are quoted as they must be beside one.
        // It is random, so that no value can contain it.
        let placeholder = format!("/{:032x}", fastrand::u128(..));
        let mark = |code: String| {
            let parts = code.split("%%s").map(|part| part.replace("%s", &placeholder));
            parts.collect::<Vec<_>>().join("%s")
        };
        Ok(Some(Self { script: script.render_edited(&task.context, mark)?, placeholder }))
    }
}
