//! `user`, with the shadow tools or BusyBox's.

use std::path::Path;

use sortie_actions::arguments::Presence;
use sortie_actions::user::arguments::Arguments;

use super::answer::{Answer, words};
use super::remedy::{Goal, Remedy, converge};
use crate::event::Failure;
use crate::executor::{Halt, Task};

const LOOK: &str = include_str!("user.sh");

struct Account {
    name: String,
    groups: Vec<String>,
    shell: Option<String>,
    home: Option<String>,
    system: bool,
    state: Presence,
}

pub(super) async fn perform(task: &mut Task, user: Arguments) -> Result<(), Halt> {
    let Arguments { name, groups, shell, home, system, state } = user;
    let mut account = Account { name, groups, shell, home, system, state };
    if account.state == Presence::Absent {
        account.groups.clear();
    }
    check_name("user", &account.name)?;
    account.groups.iter().try_for_each(|group| check_name("group", group))?;
    for (key, path) in [("shell", &account.shell), ("home", &account.home)] {
        if let Some(path) =
            path.as_ref().filter(|path| !path.starts_with('/') || path.contains([':', '\n']))
        {
            return Err(Failure::action(format!(
                "`{key}` must be an absolute path with no colon, not `{path}`"
            ))
            .into());
        }
    }
    converge(task, &account).await
}

/// Refuses what the host's tools would take for an option, a list or an id.
pub(super) fn check_name(noun: &str, name: &str) -> Result<(), Failure> {
    let is_odd = |c: char| c.is_control() || ":,/".contains(c);
    if name.starts_with(['-', '+'])
        || name.contains(is_odd)
        || name.chars().all(|c| c.is_ascii_digit())
    {
        return Err(Failure::action(format!("`{name}` is not the name of a {noun}")));
    }
    Ok(())
}

impl Goal for Account {
    fn probe(&self) -> String {
        let home = self.home.clone().unwrap_or_else(|| format!("/home/{}", self.name));
        format!("{LOOK}look {}", words([&self.name, &home].into_iter().chain(&self.groups)))
    }

    fn compare(&self, found: &Answer) -> Result<Remedy, Failure> {
        let (name, mut remedy) = (self.name.as_str(), Remedy::default());
        let shadow = || match &*found.text("tools") {
            "" => Err(Failure::action("the host has neither useradd nor adduser")),
            tools => Ok(tools == "shadow"),
        };
        match (self.state, found.has("entry")) {
            (Presence::Absent, false) => {}
            (Presence::Absent, true) => {
                remedy.add(
                    format!("remove the user {name}"),
                    [words([if shadow()? { "userdel" } else { "deluser" }, name])],
                );
            }
            (Presence::Present, false) => {
                remedy.add(format!("create the user {name}"), self.create(shadow()?, found))
            }
            (Presence::Present, true) => {
                let entry = found.text("entry");
                let field = |index| entry.split(':').nth(index).unwrap_or_default();
                for (key, flag, wanted, old) in
                    [("home", "-d", &self.home, field(5)), ("shell", "-s", &self.shell, field(6))]
                {
                    let Some(new) = wanted.as_deref().filter(|&new| new != old) else { continue };
                    if !shadow()? {
                        return Err(Failure::action(format!(
                            "the {key} of {name} can't be changed without usermod"
                        ))
                        .help("install the `shadow` package"));
                    }
                    remedy.add(
                        format!("change the {key} of {name} from {old} to {new}"),
                        [words(["usermod", flag, new, name])],
                    );
                }
            }
        }
        let groups: Vec<_> = found.texts("lacks").collect();
        if !groups.is_empty() {
            let commands = match shadow()? {
                true => vec![words(["usermod", "-a", "-G", &groups.join(","), name])],
                false => groups.iter().map(|group| words(["addgroup", name, group])).collect(),
            };
            remedy.add(format!("add {name} to {}", groups.join(", ")), commands);
        }
        Ok(remedy)
    }
}

impl Account {
    /// The password is `*`, which matches none. The tools' own `!` would have sshd refuse keys too.
    fn create(&self, shadow: bool, found: &Answer) -> Vec<String> {
        let (name, has_namesake) = (self.name.as_str(), found.has("namesake"));
        let pick = |of_shadow, of_busybox| if shadow { of_shadow } else { of_busybox };
        let mut command = if shadow { vec!["useradd", "-p", "*"] } else { vec!["adduser", "-D"] };
        if self.system {
            command.push(pick("-r", "-S"));
        }
        // BusyBox would give a folder that is there already, even `/`, to the new user.
        let makes_home =
            (self.home.is_some() || !self.system) && (shadow || !found.has("has_home"));
        if !makes_home {
            command.push(pick("-M", "-H"));
        } else if shadow {
            command.push("-m");
        }
        // It makes no folder above the home either, and reports success.
        let above = self.home.as_deref().and_then(|home| Path::new(home).parent()?.to_str());
        let folders = above
            .filter(|_| makes_home && !shadow)
            .map(|above| format!("(umask 022; {})", words(["mkdir", "-p", above])));
        command.extend(self.home.iter().flat_map(|home| [pick("-d", "-h"), home.as_str()]));
        command.extend(self.shell.iter().flat_map(|shell| ["-s", shell.as_str()]));
        // BusyBox would put a system account in `nogroup`.
        let needs_group = !shadow && self.system && !has_namesake;
        if has_namesake || needs_group {
            command.extend([pick("-g", "-G"), name]);
        } else if shadow {
            command.push("-U");
        }
        command.push(name);
        let group = needs_group.then(|| words(["addgroup", "-S", name]));
        let password =
            (!shadow).then(|| format!("printf '%s:*\\n' {} | chpasswd -e", words([name])));
        [folders, group, Some(words(command)), password].into_iter().flatten().collect()
    }
}
