//! `package`, with apt, dnf or apk.

pub mod arguments;
#[cfg(test)]
mod tests;

use std::time::Duration;

use indexmap::IndexSet;
use sortie_remote::path_word;
use sortie_syntax::shell::quote_all;

use crate::action::{Change, Prepared, Refresh, StateAction};
use crate::commands::Commands;
use crate::context::CompareContext;
use crate::error::{ActionError, NOT_REFRESHED};
use crate::probe::{Answer, Probe};
use crate::shell::assign;
use crate::step::StepContext;
use arguments::{Arguments, PackageState};

/// Finds the host's package manager, and refreshes its lists.
pub(crate) const MANAGER: &str = include_str!("manager.sh");
const FUNCTIONS: &str = include_str!("probe.sh");
const ALL: &str = "*";
/// With these options apt asks nothing, keeps edited configuration files, waits for another apt, and treats no name as
/// a pattern.
const APT: &str = "DEBIAN_FRONTEND=noninteractive apt-get -qy -o Dpkg::Options::=--force-confdef \
    -o Dpkg::Options::=--force-confold -o DPkg::Lock::Timeout=300 -o APT::Cmd::Pattern-Only=true";
/// With this option apk waits for another apk.
const APK: &str = "apk --wait 300";

pub(crate) fn prepare(packages: Arguments, _: &StepContext) -> Prepared {
    check(&packages.name, packages.version.as_deref(), packages.state)?;
    Ok(Box::new(packages))
}

impl StateAction for Arguments {
    fn refresh(&self) -> Option<Refresh> {
        // With old lists, an outdated package would look like the latest.
        let by_default = self.state == PackageState::Latest || self.max_age.is_some();
        let is_fresh =
            |age: Duration| Probe::new(format!("{MANAGER}report_if_fresh {}", age.as_secs()));
        self.update.unwrap_or(by_default).then(|| Refresh {
            probe: Probe::new(format!("{MANAGER}refresh")),
            unless: self.max_age.map(is_fresh),
            once_per_loop: self.update.is_none(),
        })
    }

    fn probe(&self) -> Option<Probe> {
        let version = quote_all([self.version.as_deref().unwrap_or_default()]);
        let names = quote_all(self.name.iter().filter(|name| *name != ALL));
        let call = match &self.file {
            Some(file) => format!("probe file '' {}", path_word(file)),
            None if self.name.is_empty() && !self.autoremove => return None,
            None if self.name.is_empty() => "probe present ''".to_owned(),
            None => format!("probe {} {version} {names}", self.state),
        };
        let (apt, dnf) = (self.options("apt"), self.options("dnf"));
        let [purge, autoremove] = [self.purge, self.autoremove].map(|flag| flag.to_string());
        let variables = assign([
            ("apt_options", &apt),
            ("dnf_options", &dnf),
            ("purge", &purge),
            ("autoremove", &autoremove),
        ]);
        Some(Probe::after([format!("{variables}{MANAGER}{FUNCTIONS}").into()], call))
    }

    fn compare(
        &self,
        answer: &Answer,
        context: &CompareContext,
    ) -> Result<Option<Change>, ActionError> {
        let reads_lists = self.state != PackageState::Absent;
        let is_stale = reads_lists && context.stale_package_lists;
        if answer.has("refused") {
            let refusal = answer.text("refused").trim().to_owned();
            return Err(if is_stale {
                ActionError::StalePackageLists { refusal }
            } else if reads_lists && self.refresh().is_none() {
                ActionError::new(refusal).help("`update: true` refreshes the package lists")
            } else {
                ActionError::new(refusal)
            });
        }
        let mut commands = self.needed_commands(answer);
        if is_stale {
            if commands.is_empty() && self.state == PackageState::Latest {
                return Err(ActionError::StalePackageLists { refusal: String::new() });
            }
            commands.summary += &format!("; {NOT_REFRESHED}");
        }
        Ok(Change::of_commands(commands))
    }
}

/// Refuses a name that a manager would read as an option, a pattern, a file or a request to remove.
fn check(names: &[String], version: Option<&str>, state: PackageState) -> Result<(), ActionError> {
    let is_word = |word: &str| {
        word.starts_with(|c: char| c.is_ascii_alphanumeric())
            && !word.ends_with('-')
            && word.chars().all(|c| c.is_ascii_alphanumeric() || "+-._:~^".contains(c))
    };
    if names.iter().any(|name| name == ALL) {
        if names.len() > 1 || state != PackageState::Latest {
            return Err(ActionError::new(
                "`*` stands for every package: give it alone, with `state: latest`",
            ));
        }
    } else if let Some(name) = names.iter().find(|name| !is_word(name)) {
        return Err(ActionError::new(format!("`{name}` is not the name of a package"))
            .help("give several names as a list, and a version with `version`"));
    }
    match version {
        Some(_) if state != PackageState::Present => {
            Err(ActionError::new(format!("`version` can't go with `state: {state}`")))
        }
        Some(version) if !is_word(version) => {
            Err(ActionError::new(format!("`{version}` is not a version")))
        }
        _ => Ok(()),
    }
}

impl Arguments {
    /// The options that both the simulation and the command get, each after a space.
    fn options(&self, manager: &str) -> String {
        let recommends = self.recommends.map(|wanted| match manager {
            "apt" => format!(" -o APT::Install-Recommends={wanted}"),
            "dnf" => format!(" --setopt=install_weak_deps={wanted}"),
            _ => String::new(),
        });
        let purge = if self.purge && manager != "dnf" { " --purge" } else { "" };
        let autoremove = if self.autoremove && manager == "apt" { " --auto-remove" } else { "" };
        [&recommends.unwrap_or_default(), purge, autoremove].concat()
    }

    fn needed_commands(&self, answer: &Answer) -> Commands {
        let (mut commands, version) = (Commands::default(), self.version.as_deref());
        let (manager, simulations) =
            (answer.text("manager"), answer.texts("simulation").collect::<Vec<_>>());
        // dnf has one simulation for what it installs and one for what it upgrades, and they may overlap.
        let simulation: IndexSet<_> =
            simulations.iter().flat_map(|simulation| simulation.lines()).collect();
        // An empty simulation means that installed packages provide the missing names. dnf shows that by its exit code,
        // and the probe then reports no names.
        if manager != "dnf" && answer.has("simulation") && simulation.is_empty() {
            return commands;
        }
        let pinned = version.is_some() || self.file.is_some();
        let command = |verb| command(&manager, verb, pinned) + &self.options(&manager);
        for verb in ["install", "upgrade", "remove"] {
            let names: Vec<_> = answer.texts(verb).collect();
            let pin = |name| match version {
                Some(version) if manager == "dnf" => format!("{name}-{version}"),
                Some(version) => format!("{name}={version}"),
                None => format!("{name}"),
            };
            let names: Vec<_> = names.iter().map(pin).collect();
            match &names[..] {
                [] => {}
                [all] if all == ALL => {
                    commands.add("upgrade all packages".to_owned(), [command(ALL)])
                }
                _ => {
                    let line = format!("{} {}", command(verb), quote_all(&names));
                    commands.add(format!("{verb} {}", names.join(", ")), [line]);
                }
            }
        }
        // apt does it along with any other command, and apk always does.
        let follows = self.autoremove && manager == "dnf" && !commands.is_empty();
        if follows || (answer.has("autoremove") && commands.is_empty()) {
            commands
                .add("remove the packages that nothing needs".to_owned(), [command("autoremove")]);
        }
        let diff: String = simulation.into_iter().filter_map(diff_lines).collect();
        commands.diff = (!diff.is_empty()).then(|| format!("--- packages\n+++ packages\n{diff}"));
        commands
    }
}

/// The verb `*` upgrades everything.
fn command(manager: &str, verb: &str, pinned: bool) -> String {
    match (manager, verb) {
        ("apt", ALL) => format!("{APT} --with-new-pkgs upgrade"),
        ("apt", "remove" | "autoremove") => format!("{APT} {verb}"),
        ("apt", _) if pinned => format!("{APT} --allow-downgrades install"),
        ("apt", _) => format!("{APT} install"),
        ("dnf", ALL) => "dnf -y upgrade".to_owned(),
        ("dnf", _) => format!("dnf -y {verb}"),
        (_, ALL) => format!("{APK} upgrade"),
        (_, "install") => format!("{APK} add"),
        (_, "upgrade") => format!("{APK} add --upgrade"),
        _ => format!("{APK} del"),
    }
}

/// Turns one line of a simulation, in apt's or apk's form, into diff lines for the old and the new version.
fn diff_lines(line: &str) -> Option<String> {
    let words: Vec<_> = line.split_whitespace().collect();
    let (name, old, new) = match words[..] {
        ["Inst", name, old, new, ..] if old.starts_with('[') => (name, Some(old), Some(new)),
        ["Inst" | "Installing", name, new, ..] => (name, None, Some(new)),
        ["Remv" | "Purg" | "Purging", name, old, ..] => (name, Some(old), None),
        ["Purg", name] => (name, Some("configuration"), None),
        [_, name, old, "->", new] => (name, Some(old), Some(new)),
        _ => return None,
    };
    let side = |sign, version: Option<&str>| {
        version
            .map(|version| format!("{sign}{name} {}\n", version.trim_matches(['[', ']', '(', ')'])))
    };
    Some([side('-', old), side('+', new)].into_iter().flatten().collect())
}
