//! `sysctl`: sets a kernel parameter, and then has it set at boot. So a value that the kernel refuses is never stored.

pub mod arguments;
mod boot;

use sortie_syntax::shell::quote;

use crate::action::{Change, Prepared, StateAction};
use crate::commands::Commands;
use crate::context::CompareContext;
use crate::edit::EditFile;
use crate::error::ActionError;
use crate::probe::{Answer, Probe};
use crate::step::StepContext;
use arguments::Arguments;
use boot::{Setting, order_of, path_of};

const OWN_FILE: &str = "/etc/sysctl.d/99-sortie.conf";

struct Sysctl {
    setting: Setting,
    /// The parameter's file in /proc.
    path: String,
    arguments: Arguments,
}

pub(crate) fn prepare(arguments: Arguments, _: &StepContext) -> Prepared {
    let name = arguments.name.trim().to_owned();
    let value = arguments.state.wanted("value", arguments.value.as_ref())?.map(|it| it.text.trim());
    let path = path_of(&name);
    if path.split('/').any(|part| matches!(part, "" | "." | ".."))
        || name.contains([' ', '=', '*', '\n'])
    {
        return Err(ActionError::new(format!("`{name}` is not the name of a kernel parameter")));
    }
    if value.is_some_and(|value| value.contains('\n')) {
        return Err(ActionError::new("`value` holds several lines"));
    }
    let is_read = |file: &&String| {
        let (folder, name) = file.rsplit_once("/sysctl.d/").unwrap_or_default();
        let is_listed = ["/etc", "/usr/local/lib", "/usr/lib", "/lib"].contains(&folder);
        *file == "/etc/sysctl.conf" || (is_listed && name.ends_with(".conf") && !name.contains('/'))
    };
    if let Some(file) = arguments.file.as_ref().filter(|file| value.is_some() && !is_read(file)) {
        return Err(ActionError::new(format!("{file} is not read at boot"))
            .help("write /etc/sysctl.d/NAME.conf"));
    }
    // The kernel knows only numbers for these.
    let value = value.map(|value| match &*value.to_ascii_lowercase() {
        "true" | "yes" => "1".to_owned(),
        "false" | "no" => "0".to_owned(),
        _ => value.to_owned(),
    });
    Ok(Box::new(Sysctl {
        setting: Setting { name, value },
        path: format!("/proc/sys/{path}"),
        arguments,
    }))
}

impl Sysctl {
    /// The files to edit. It fails if another file would undo the edit at boot.
    fn files(&self, answer: &Answer) -> Result<Vec<String>, ActionError> {
        let (at_boot, chosen) = (self.setting.at_boot(answer), self.arguments.file.clone());
        let mut in_etc =
            at_boot.iter().map(|(file, _)| file.clone()).filter(|it| it.starts_with("/etc/"));
        if self.setting.value.is_none() {
            return Ok(chosen.map_or_else(|| in_etc.collect(), |file| vec![file]));
        }
        let last =
            in_etc.next_back().filter(|file| at_boot.last().is_some_and(|(last, _)| last == file));
        let file = chosen.or(last).unwrap_or_else(|| OWN_FILE.to_owned());
        match at_boot.last() {
            Some((last, value))
                if order_of(last) > order_of(&file) && !self.setting.is_value(value) =>
            {
                let message =
                    format!("{last} sets {} to {value} at boot, after {file}", self.setting.name);
                Err(ActionError::new(message)
                    .help("name that file, or one that sorts after it, as `file`"))
            }
            _ => Ok(vec![file]),
        }
    }
}

impl StateAction for Sysctl {
    fn probe(&self) -> Option<Probe> {
        let asks_kernel = self.arguments.live && self.setting.value.is_some();
        let call = format!("probe {} {asks_kernel}", quote(&self.path));
        Some(Probe::after([include_str!("probe.sh").into()], call))
    }

    fn compare(&self, answer: &Answer, _: &CompareContext) -> Result<Option<Change>, ActionError> {
        let Setting { name, value } = &self.setting;
        if answer.has("unknown") && !self.arguments.optional {
            return Err(ActionError::new(format!("the kernel has no parameter {name}"))
                .help("load its module first, or add `optional: true`"));
        }
        let mut commands = Commands::default();
        if let Some((old, new)) = answer.texts("live").next().zip(value.as_ref())
            && !self.setting.is_value(&old)
        {
            let old = old.split_whitespace().collect::<Vec<_>>().join(" ");
            let line =
                format!("printf '%s\\n' {} | tee {} >/dev/null", quote(new), quote(&self.path));
            commands.add(format!("change {name} from {old} to {new}"), [line]);
        }
        Ok(Change::of_commands(commands))
    }

    fn then(&self, answer: &Answer) -> Result<Vec<Box<dyn StateAction>>, ActionError> {
        let edit = |file: String| -> Prepared {
            Ok(Box::new(EditFile::new(self.setting.clone(), &file, Default::default(), false)?))
        };
        self.files(answer)?.into_iter().map(edit).collect()
    }
}
