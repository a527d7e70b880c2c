//! `package`, with apt, dnf or apk.

use std::sync::OnceLock;

use indexmap::IndexSet;
use sortie_actions::package::arguments::{Arguments, PackageState};

use super::answer::{Answer, COMMON, words};
use super::remedy::{Goal, Remedy, converge, judge};
use crate::event::{Failure, Preview};
use crate::executor::{Halt, Task};

const LOOK: &str = include_str!("package.sh");
const ALL: &str = "*";
/// Asks nothing, keeps edited configuration files, waits for another apt, and takes no name for a pattern.
const APT: &str = "DEBIAN_FRONTEND=noninteractive apt-get -qy -o Dpkg::Options::=--force-confdef \
    -o Dpkg::Options::=--force-confold -o DPkg::Lock::Timeout=300 -o APT::Cmd::Pattern-Only=true";
/// Waits for another apk.
const APK: &str = "apk --wait 300";
const NOT_REFRESHED: &str = "a real run refreshes the package lists first";

struct Wanted {
    names: Vec<String>,
    version: Option<String>,
    state: PackageState,
    /// Why the manager would not make the change, if newer package lists might help.
    refusal: OnceLock<String>,
}

pub(super) async fn perform(task: &mut Task, package: Arguments) -> Result<(), Halt> {
    let Arguments { name: names, version, state, update: asked } = package;
    // Old lists would pass an outdated package for the latest.
    let update = asked.unwrap_or(state == PackageState::Latest);
    check(&names, version.as_deref(), state)?;

    if update && (asked.is_some() || !earlier_item_refreshed(task)) {
        refresh(task).await?;
    }
    if names.is_empty() {
        task.result.message = task.is_dry_run().then(|| NOT_REFRESHED.into());
        return Ok(());
    }
    let reads_lists = state != PackageState::Absent;
    let stale = reads_lists && task.package_lists().lack_refresh;
    let wanted = Wanted { names, version, state, refusal: OnceLock::new() };
    let ended = converge(task, &wanted).await;
    match (ended, wanted.refusal.into_inner()) {
        (_, Some(reason)) if stale => {
            task.result.stderr = reason;
            Err(undecided(task))
        }
        (_, Some(reason)) if reads_lists && !update => {
            Err(Failure::action(reason).help("`update: true` refreshes the package lists").into())
        }
        (_, Some(reason)) => Err(Failure::action(reason).into()),
        (Ok(()), None) if stale && state == PackageState::Latest => Err(undecided(task)),
        (ended, None) => {
            if let Some(change) = task.result.message.as_mut().filter(|_| stale) {
                *change = format!("{change}; {NOT_REFRESHED}").into();
            }
            ended
        }
    }
}

impl Goal for Wanted {
    fn probe(&self) -> String {
        let version = words([self.version.as_deref().unwrap_or_default()]);
        let names = words(self.names.iter().filter(|name| *name != ALL));
        format!("{LOOK}look {} {version} {names}", self.state)
    }

    fn compare(&self, found: &Answer) -> Result<Remedy, Failure> {
        if found.has("refused") {
            let reason = self.refusal.get_or_init(|| found.text("refused").trim().to_owned());
            return Err(Failure::action(reason));
        }
        Ok(remedy(found, self.version.as_deref()))
    }
}

/// It is no change, and so no drift.
async fn refresh(task: &mut Task) -> Result<(), Halt> {
    if task.is_dry_run() {
        task.lane().await?;
        task.package_lists().lack_refresh = true;
    } else if task.recovered.is_none() {
        // It may be repeated.
        let outcome = task.probe(&task.script(format!("{COMMON}{LOOK}refresh"))).await?;
        judge(task, "refresh the package lists", &outcome)?;
        task.package_lists().refreshed_by = Some(task.place.clone());
    }
    Ok(())
}

/// Only the step's own loop counts: another step, also one in the same group, may add a source.
fn earlier_item_refreshed(task: &Task) -> bool {
    let place = &task.place;
    let depth = task.execution.program.graph.loops_round(place.step);
    task.package_lists().refreshed_by.as_ref().is_some_and(|earlier| {
        (earlier.host, earlier.step) == (place.host, place.step)
            && earlier.items[..depth] == place.items[..depth]
            && earlier.items < place.items
    })
}

fn undecided(task: &mut Task) -> Halt {
    task.result.message = Some(NOT_REFRESHED.into());
    Halt::Withheld(Preview::DecidedAtRunTime)
}

/// Refuses what a manager would take for an option, a pattern, a file or an order to remove.
fn check(names: &[String], version: Option<&str>, state: PackageState) -> Result<(), Failure> {
    let is_word = |word: &str| {
        word.starts_with(|c: char| c.is_ascii_alphanumeric())
            && !word.ends_with('-')
            && word.chars().all(|c| c.is_ascii_alphanumeric() || "+-._:~^".contains(c))
    };
    if names.iter().any(|name| name == ALL) {
        if names.len() > 1 || state != PackageState::Latest {
            return Err(Failure::action(
                "`*` stands for every package: give it alone, with `state: latest`",
            ));
        }
    } else if let Some(name) = names.iter().find(|name| !is_word(name)) {
        return Err(Failure::action(format!("`{name}` is not the name of a package"))
            .help("give several names as a list, and a version with `version`"));
    }
    match version {
        Some(_) if state != PackageState::Present => {
            Err(Failure::action(format!("`version` can't go with `state: {state}`")))
        }
        Some(version) if !is_word(version) => {
            Err(Failure::action(format!("`{version}` is not a version")))
        }
        _ => Ok(()),
    }
}

fn remedy(found: &Answer, version: Option<&str>) -> Remedy {
    let mut remedy = Remedy::default();
    let (manager, forecasts) = (found.text("manager"), found.texts("forecast").collect::<Vec<_>>());
    // dnf gives one for what it installs and one for what it upgrades, and they may overlap.
    let forecast: IndexSet<_> = forecasts.iter().flat_map(|forecast| forecast.lines()).collect();
    // The manager knows best: a name that is not installed may be provided by a package that is.
    // dnf says so by its exit code, and then no name is given.
    if manager != "dnf" && found.has("forecast") && forecast.is_empty() {
        return remedy;
    }
    for verb in ["install", "upgrade", "remove"] {
        let names: Vec<_> = found.texts(verb).collect();
        let pin = |name| match version {
            Some(version) if manager == "dnf" => format!("{name}-{version}"),
            Some(version) => format!("{name}={version}"),
            None => format!("{name}"),
        };
        let names: Vec<_> = names.iter().map(pin).collect();
        match &names[..] {
            [] => {}
            [all] if all == ALL => {
                remedy.add("upgrade all packages".to_owned(), [upgrade_all(&manager)])
            }
            _ => {
                let command =
                    format!("{} {}", command(&manager, verb, version.is_some()), words(&names));
                remedy.add(format!("{verb} {}", names.join(", ")), [command]);
            }
        }
    }
    let diff: String = forecast.into_iter().filter_map(diff_lines).collect();
    remedy.diff = (!diff.is_empty()).then(|| format!("--- packages\n+++ packages\n{diff}"));
    remedy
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

/// One line of a forecast, in apt's or apk's form, as the versions that go and come.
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
