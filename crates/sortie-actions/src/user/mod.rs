//! `user`: creates, changes or removes an account, with the shadow tools or with BusyBox.

pub mod arguments;
#[cfg(test)]
mod tests;

use std::path::Path;

use sortie_syntax::shell::quote_all;

use crate::action::{Change, Prepared, StateAction};
use crate::arguments::Presence;
use crate::commands::Commands;
use crate::context::CompareContext;
use crate::error::ActionError;
use crate::probe::{Answer, Probe};
use crate::step::StepContext;
use arguments::Arguments;

const FUNCTIONS: &str = include_str!("probe.sh");

pub(crate) fn prepare(mut account: Arguments, _: &StepContext) -> Prepared {
    if account.state == Presence::Absent {
        account.groups.clear();
    }
    check_name("user", &account.name)?;
    account.groups.iter().try_for_each(|group| check_name("group", group))?;
    for (key, path) in [("shell", &account.shell), ("home", &account.home)] {
        if let Some(path) =
            path.as_ref().filter(|path| !path.starts_with('/') || path.contains([':', '\n']))
        {
            return Err(ActionError::new(format!(
                "`{key}` must be an absolute path with no colon, not `{path}`"
            )));
        }
    }
    Ok(Box::new(account))
}

/// Refuses a name that the host's tools would read as an option, a list or an id.
pub(crate) fn check_name(noun: &str, name: &str) -> Result<(), ActionError> {
    let is_odd = |c: char| c.is_control() || ":,/".contains(c);
    if name.starts_with(['-', '+'])
        || name.contains(is_odd)
        || name.chars().all(|c| c.is_ascii_digit())
    {
        return Err(ActionError::new(format!("`{name}` is not the name of a {noun}")));
    }
    Ok(())
}

impl StateAction for Arguments {
    fn probe(&self) -> Option<Probe> {
        let home = self.home.clone().unwrap_or_else(|| format!("/home/{}", self.name));
        let arguments = quote_all([&self.name, &home].into_iter().chain(&self.groups));
        Some(Probe::new(format!("{FUNCTIONS}probe {arguments}")))
    }

    fn compare(&self, answer: &Answer, _: &CompareContext) -> Result<Option<Change>, ActionError> {
        let (name, mut commands) = (self.name.as_str(), Commands::default());
        let shadow = || match &*answer.text("tools") {
            "" => Err(ActionError::new("the host has neither useradd nor adduser")),
            tools => Ok(tools == "shadow"),
        };
        match (self.state, answer.has("entry")) {
            (Presence::Absent, false) => {}
            (Presence::Absent, true) => {
                commands.add(
                    format!("remove the user {name}"),
                    [quote_all([if shadow()? { "userdel" } else { "deluser" }, name])],
                );
            }
            (Presence::Present, false) => {
                commands.add(format!("create the user {name}"), self.create(shadow()?, answer))
            }
            (Presence::Present, true) => {
                let entry = answer.text("entry");
                let field = |index| entry.split(':').nth(index).unwrap_or_default();
                for (key, flag, wanted, old) in
                    [("home", "-d", &self.home, field(5)), ("shell", "-s", &self.shell, field(6))]
                {
                    let Some(new) = wanted.as_deref().filter(|&new| new != old) else { continue };
                    if !shadow()? {
                        return Err(ActionError::new(format!(
                            "the {key} of {name} can't be changed without usermod"
                        ))
                        .help("install the `shadow` package"));
                    }
                    commands.add(
                        format!("change the {key} of {name} from {old} to {new}"),
                        [quote_all(["usermod", flag, new, name])],
                    );
                }
            }
        }
        let groups: Vec<_> = answer.texts("missing_group").collect();
        if !groups.is_empty() {
            let lines = match shadow()? {
                true => vec![quote_all(["usermod", "-a", "-G", &groups.join(","), name])],
                false => groups.iter().map(|group| quote_all(["addgroup", name, group])).collect(),
            };
            commands.add(format!("add {name} to {}", groups.join(", ")), lines);
        }
        Ok(Change::of_commands(commands))
    }
}

impl Arguments {
    /// The password hash is `*`, which matches no password. With the tools' default `!`, sshd would refuse keys too.
    fn create(&self, shadow: bool, answer: &Answer) -> Vec<String> {
        let (name, has_own_group) = (self.name.as_str(), answer.has("own_group"));
        let pick = |of_shadow, of_busybox| if shadow { of_shadow } else { of_busybox };
        let mut command = if shadow { vec!["useradd", "-p", "*"] } else { vec!["adduser", "-D"] };
        if self.system {
            command.push(pick("-r", "-S"));
        }
        // BusyBox would give a folder that is there already, even `/`, to the new user.
        let makes_home =
            (self.home.is_some() || !self.system) && (shadow || !answer.has("has_home"));
        if !makes_home {
            command.push(pick("-M", "-H"));
        } else if shadow {
            command.push("-m");
        }
        // BusyBox does not create the folders above the home, and still reports success.
        let above = self.home.as_deref().and_then(|home| Path::new(home).parent()?.to_str());
        let folders = above
            .filter(|_| makes_home && !shadow)
            .map(|above| format!("(umask 022; {})", quote_all(["mkdir", "-p", above])));
        command.extend(self.home.iter().flat_map(|home| [pick("-d", "-h"), home.as_str()]));
        command.extend(self.shell.iter().flat_map(|shell| ["-s", shell.as_str()]));
        // BusyBox would put a system account in `nogroup`.
        let needs_group = !shadow && self.system && !has_own_group;
        if has_own_group || needs_group {
            command.extend([pick("-g", "-G"), name]);
        } else if shadow {
            command.push("-U");
        }
        command.push(name);
        let group = needs_group.then(|| quote_all(["addgroup", "-S", name]));
        let password =
            (!shadow).then(|| format!("printf '%s:*\\n' {} | chpasswd -e", quote_all([name])));
        [folders, group, Some(quote_all(command)), password].into_iter().flatten().collect()
    }
}
