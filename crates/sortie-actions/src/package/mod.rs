//! `package`, with apt, dnf or apk.

pub mod arguments;
#[cfg(test)]
mod tests;

use indexmap::IndexSet;
use sortie_syntax::shell::quote_all;

use crate::action::{Change, Prepared, Refresh, StateAction};
use crate::commands::Commands;
use crate::context::CompareContext;
use crate::error::{ActionError, NOT_REFRESHED};
use crate::probe::{Answer, Probe};
use crate::step::StepContext;
use arguments::{Arguments, PackageState};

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
        self.update.unwrap_or(self.state == PackageState::Latest).then(|| Refresh {
            probe: Probe::new(format!("{FUNCTIONS}refresh")),
            once_per_loop: self.update.is_none(),
        })
    }

    fn probe(&self) -> Option<Probe> {
        let version = quote_all([self.version.as_deref().unwrap_or_default()]);
        let names = quote_all(self.name.iter().filter(|name| *name != ALL));
        let code = format!("{FUNCTIONS}probe {} {version} {names}", self.state);
        (!self.name.is_empty()).then(|| Probe::new(code))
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
        let mut commands = needed_commands(answer, self.version.as_deref());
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

fn needed_commands(answer: &Answer, version: Option<&str>) -> Commands {
    let mut commands = Commands::default();
    let (manager, simulations) =
        (answer.text("manager"), answer.texts("simulation").collect::<Vec<_>>());
    // dnf has one simulation for what it installs and one for what it upgrades, and they may overlap.
    let simulation: IndexSet<_> =
        simulations.iter().flat_map(|simulation| simulation.lines()).collect();
    // An empty simulation means that installed packages provide the missing names. dnf shows that by its exit code, and
    // the probe then reports no names.
    if manager != "dnf" && answer.has("simulation") && simulation.is_empty() {
        return commands;
    }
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
                commands.add("upgrade all packages".to_owned(), [upgrade_all(&manager)])
            }
            _ => {
                let command =
                    format!("{} {}", command(&manager, verb, version.is_some()), quote_all(&names));
                commands.add(format!("{verb} {}", names.join(", ")), [command]);
            }
        }
    }
    let diff: String = simulation.into_iter().filter_map(diff_lines).collect();
    commands.diff = (!diff.is_empty()).then(|| format!("--- packages\n+++ packages\n{diff}"));
    commands
}

fn command(manager: &str, verb: &str, pinned: bool) -> String {
    match (manager, verb) {
        ("apt", "remove") => format!("{APT} remove"),
        ("apt", _) if pinned => format!("{APT} --allow-downgrades install"),
        ("apt", _) => format!("{APT} install"),
        ("dnf", _) => format!("dnf -y {verb}"),
        (_, "install") => format!("{APK} add"),
        (_, "upgrade") => format!("{APK} add --upgrade"),
        _ => format!("{APK} del"),
    }
}

fn upgrade_all(manager: &str) -> String {
    match manager {
        "apt" => format!("{APT} --with-new-pkgs upgrade"),
        "dnf" => "dnf -y upgrade".to_owned(),
        _ => format!("{APK} upgrade"),
    }
}

/// Turns one line of a simulation, in apt's or apk's form, into diff lines for the old and the new version.
fn diff_lines(line: &str) -> Option<String> {
    let words: Vec<_> = line.split_whitespace().collect();
    let (name, old, new) = match words[..] {
        ["Inst", name, old, new, ..] if old.starts_with('[') => (name, Some(old), Some(new)),
        ["Inst" | "Installing", name, new, ..] => (name, None, Some(new)),
        ["Remv" | "Purging", name, old, ..] => (name, Some(old), None),
        [_, name, old, "->", new] => (name, Some(old), Some(new)),
        _ => return None,
    };
    let side = |sign, version: Option<&str>| {
        version
            .map(|version| format!("{sign}{name} {}\n", version.trim_matches(['[', ']', '(', ')'])))
    };
    Some([side('-', old), side('+', new)].into_iter().flatten().collect())
}
