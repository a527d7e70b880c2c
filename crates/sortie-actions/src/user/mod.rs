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
use crate::shell::assign;
use crate::step::StepContext;
use arguments::Arguments;

const FUNCTIONS: &str = include_str!("probe.sh");

pub(crate) fn prepare(mut account: Arguments, _: &StepContext) -> Prepared {
    if account.state == Presence::Absent {
        (account.groups, account.group, account.password) = Default::default();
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
    if account.group.as_ref().is_some_and(|group| group.is_empty() || group.starts_with('-')) {
        return Err(ActionError::new("`group` must be a name or a number"));
    }
    if account.comment.as_ref().is_some_and(|comment| comment.text.contains([':', '\n'])) {
        return Err(ActionError::new("`comment` can't hold a colon or a newline"));
    }
    if account
        .hash()
        .is_some_and(|it| !it.starts_with(['$', '!', '*']) || it.contains([':', '\n', ' ']))
    {
        return Err(ActionError::new("`password` is not a hash")
            .help("make one with `openssl passwd -6`, or with the `password_hash` filter and a fixed salt"));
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
        let hash = self.hash().filter(|_| self.update_password).unwrap_or_default();
        let variables =
            assign([("hash", hash), ("primary", self.group.as_deref().unwrap_or_default())]);
        Some(Probe::after([FUNCTIONS.into()], format!("{variables}probe {arguments}")))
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
                let (command, flag) =
                    if shadow()? { ("userdel", "-r") } else { ("deluser", "--remove-home") };
                let entry = answer.text("entry");
                let home = entry.split(':').nth(5).filter(|_| self.remove_home);
                if let Some(home) = home.filter(|_| answer.has("foreign_home")) {
                    return Err(ActionError::new(format!(
                        "{home} is not removed, since {name} does not have it alone"
                    ))
                    .help("leave out `remove_home`"));
                }
                let summary = format!(
                    "remove the user {name}{}",
                    home.map(|home| format!(" and {home}")).unwrap_or_default()
                );
                commands.add(
                    summary,
                    [quote_all([command].into_iter().chain(home.map(|_| flag)).chain([name]))],
                );
            }
            (Presence::Present, false) => {
                commands.add(format!("create the user {name}"), self.create(shadow()?, answer))
            }
            (Presence::Present, true) => {
                let entry = answer.text("entry");
                let field = |index| entry.split(':').nth(index).unwrap_or_default();
                let (uid, gid) = (self.uid.map(|uid| uid.to_string()), answer.texts("gid").next());
                for (key, flag, wanted, old) in [
                    ("uid", "-u", uid.as_deref(), field(2)),
                    ("primary group", "-g", gid.as_deref(), field(3)),
                    ("comment", "-c", self.comment.as_ref().map(|it| it.text.as_str()), field(4)),
                    ("home", "-d", self.home.as_deref(), field(5)),
                    ("shell", "-s", self.shell.as_deref(), field(6)),
                ] {
                    let Some(new) = wanted.filter(|&new| new != old) else { continue };
                    if !shadow()? {
                        return Err(ActionError::new(format!(
                            "the {key} of {name} can't be changed without usermod"
                        ))
                        .help("install the `shadow` package"));
                    }
                    let [from, to] =
                        [old, new].map(|text| if text.is_empty() { "nothing" } else { text });
                    commands.add(
                        format!("change the {key} of {name} from {from} to {to}"),
                        [quote_all(["usermod", flag, new, name])],
                    );
                }
            }
        }
        if let Some(hash) =
            self.hash().filter(|_| !answer.has("entry") || answer.has("other_password"))
        {
            commands.setup = assign([("hash", hash)]);
            let line = format!("printf '%s:%s\\n' {} \"$hash\" | chpasswd -e", quote_all([name]));
            commands.add(format!("set the password of {name}"), [line]);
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
    fn hash(&self) -> Option<&str> {
        self.password.as_ref().map(|password| password.text.trim())
    }

    /// The password hash is `*`, which matches no password. With the tools' default `!`, sshd would refuse keys too.
    fn create(&self, shadow: bool, answer: &Answer) -> Vec<String> {
        let (name, has_own_group) = (self.name.as_str(), answer.has("own_group"));
        let uid = self.uid.map(|uid| uid.to_string());
        let pick = |of_shadow, of_busybox| if shadow { of_shadow } else { of_busybox };
        let mut command = if shadow { vec!["useradd", "-p", "*"] } else { vec!["adduser", "-D"] };
        if self.system {
            command.push(pick("-r", "-S"));
        }
        // BusyBox would give a folder that is there already, even `/`, to the new user.
        let wants_home = self.create_home.unwrap_or(self.home.is_some() || !self.system);
        let makes_home = wants_home && (shadow || !answer.has("has_home"));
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
        command.extend(uid.iter().flat_map(|uid| ["-u", uid.as_str()]));
        command.extend(self.comment.iter().flat_map(|it| [pick("-c", "-g"), it.text.as_str()]));
        // BusyBox would put a system account in `nogroup`.
        let needs_group = !shadow && self.system && !has_own_group && self.group.is_none();
        if let Some(group) =
            self.group.as_deref().or((has_own_group || needs_group).then_some(name))
        {
            command.extend([pick("-g", "-G"), group]);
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
