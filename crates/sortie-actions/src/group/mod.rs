//! `group`: creates, changes or removes a group, with the shadow tools or with BusyBox.

pub mod arguments;

use sortie_syntax::shell::{quote, quote_all};

use crate::action::{Change, Prepared, StateAction};
use crate::arguments::Presence;
use crate::commands::Commands;
use crate::context::CompareContext;
use crate::error::ActionError;
use crate::probe::{Answer, Probe};
use crate::step::StepContext;
use crate::user::check_name;
use arguments::Arguments;

pub(crate) fn prepare(group: Arguments, _: &StepContext) -> Prepared {
    check_name("group", &group.name)?;
    Ok(Box::new(group))
}

impl StateAction for Arguments {
    fn probe(&self) -> Option<Probe> {
        let find = format!("found=$(entry group {})\nreport entry \"$found\"", quote(&self.name));
        Some(Probe::new(format!("{find}\nif has groupadd; then report shadow ''; fi")))
    }

    fn compare(&self, answer: &Answer, _: &CompareContext) -> Result<Option<Change>, ActionError> {
        let (name, mut commands) = (self.name.as_str(), Commands::default());
        let (entry, gid) = (answer.text("entry"), self.gid.map(|gid| gid.to_string()));
        let pick =
            |of_shadow, of_busybox| if answer.has("shadow") { of_shadow } else { of_busybox };
        match (self.state, entry.split(':').nth(2), gid.as_deref()) {
            (Presence::Absent, Some(_), _) => {
                commands.add(
                    format!("remove the group {name}"),
                    [quote_all([pick("groupdel", "delgroup"), name])],
                );
            }
            (Presence::Present, None, gid) => {
                let mut words = vec![pick("groupadd", "addgroup")];
                words.extend(self.system.then_some(pick("-r", "-S")));
                words.extend(gid.into_iter().flat_map(|gid| ["-g", gid]).chain([name]));
                commands.add(format!("create the group {name}"), [quote_all(words)]);
            }
            (Presence::Present, Some(old), Some(new)) if old != new => {
                if !answer.has("shadow") {
                    return Err(ActionError::new(format!(
                        "the gid of {name} can't be changed without groupmod"
                    ))
                    .help("install the `shadow` package"));
                }
                let command = quote_all(["groupmod", "-g", new, name]);
                commands.add(format!("change the gid of {name} from {old} to {new}"), [command]);
            }
            _ => {}
        }
        Ok(Change::of_commands(commands))
    }
}
