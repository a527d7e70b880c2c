//! Compares a plan with its version at a git revision, host by host.

mod difference;
mod earlier;
mod export;
mod matching;
mod steps;

use std::collections::HashSet;
use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};
use serde::Serialize;
use sortie_inventory::{HostId, Inventory};
use sortie_syntax::{Diagnostic, Diagnostics};

pub use difference::Difference;

use super::files::Uploads;
use super::project_paths::ProjectPaths;
use super::{HostNames, Review, walk};
use difference::{Differ, Side};
use earlier::Earlier;
use export::Export;
use sortie_project::{Compiled, Recipe};
use sortie_syntax::mask::Masker;

const FORMAT: u32 = 1;

/// How a plan differs from a revision. Its JSON is what `sortie plan --against REV --format json` prints.
#[derive(Debug, Serialize)]
pub struct Comparison {
    /// The document's version, 1.
    pub format: u32,
    /// The plan's file, from the top of its repository.
    pub plan: String,
    /// The revision, as it was given.
    pub against: String,
    /// The commit that the revision names.
    pub commit: String,
    /// Whether the plan existed and compiled at the revision.
    pub base: Base,
    /// Caveats about the comparison itself.
    pub notes: Vec<String>,
    /// Every host with a difference.
    pub hosts: HostNames,
    /// The hosts that the plan did not run on at the revision.
    pub hosts_added: HostNames,
    /// The hosts that the plan no longer runs on. They have no `changes`.
    pub hosts_removed: HostNames,
    /// The changed steps, in the plan's order.
    pub changes: Vec<Change>,
}

/// The state of the plan at the revision. Unless it compiled, every step counts as added.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Base {
    Compiled,
    Absent,
    /// The plan did not compile.
    Invalid,
}

/// One step, and the hosts on which it differs in the same way.
#[derive(Debug, Serialize)]
pub struct Change {
    /// The step's key. It is empty for the plan itself, and for a change to how hosts are reached.
    pub step: String,
    pub title: String,
    pub kind: ChangeKind,
    /// This list is never empty.
    pub hosts: HostNames,
    /// For an added or removed step, this lists all of its keys.
    pub differences: Vec<Difference>,
}

/// How a step has changed on a host.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ChangeKind {
    Added,
    Removed,
    Changed,
}

/// Says how a plan differs from its version at a git revision.
pub fn compare(
    recipe: &Recipe,
    now: &Compiled,
    review: &Review,
    revision: &str,
) -> Result<Comparison, Diagnostics> {
    let export = Export::new(&now.plan.path, revision).map_err(Diagnostic::from)?;
    let paths = ProjectPaths::at(export.paths.root.clone());
    let masker = now.masker();
    let mut notes = Vec::new();
    if earlier::link_untracked_inputs(&export, now, review)? {
        notes.push("The inventory is not in git, so both sides use it as it is now.".to_owned());
    }
    notes.extend(review.steps.iter().filter(|step| step.has_unknown_lookups()).map(|step| {
        format!("The template of `{}` may read files that only a run reaches, and those are not compared.", step.title)
    }));
    let (base, then, unfiltered) =
        match earlier::compile(&export, recipe, now).map_err(Diagnostic::from)? {
            Earlier::Compiled(then) => (Base::Compiled, Some(then), false),
            Earlier::Unfiltered(then) => (Base::Compiled, Some(then), true),
            Earlier::Absent => {
                notes.push(format!("The plan is new since {revision}, so all of it is shown."));
                (Base::Absent, None, false)
            }
            Earlier::Invalid(problems) => {
                let cause = first_cause(&problems, &export, &masker);
                notes.push(format!(
                    "The plan did not compile at {revision}, so all of it is shown: {cause}"
                ));
                (Base::Invalid, None, false)
            }
        };
    let (mut old, mut remasked) = (Review::default(), None);
    if let Some(then) = &then {
        masker.add_vault(then.program.inventory.vault());
        let passwords = then.program.inventory.passwords();
        // An old password may still be in use, so it is masked on both sides.
        if passwords != now.program.inventory.passwords() {
            passwords.iter().for_each(|password| masker.add(password));
            remasked = Some(walk::review_with(now, &paths, &masker));
        }
        old = walk::review_with(then, &export.paths, &masker);
    }
    let new = remasked.as_ref().unwrap_or(review);
    let present: HashSet<&Arc<str>> = new.hosts.iter().collect();
    let former: HashSet<&Arc<str>> = old.hosts.iter().collect();
    let hosts_added: HostNames =
        new.hosts.iter().filter(|host| !former.contains(host)).cloned().collect();
    // A revision that was compiled without the filters has extra hosts, which were not removed.
    let hosts_removed: HostNames =
        old.hosts.iter().filter(|host| !unfiltered && !present.contains(host)).cloned().collect();
    let gone = old.hosts.iter().filter(|host| !present.contains(host)).collect();

    let side =
        |compiled: &Compiled, paths| Side { uploads: Uploads::new(&compiled.program), paths };
    let mut differ = Differ {
        old: side(then.as_deref().unwrap_or(now), &export.paths),
        new: side(now, &paths),
        masker: &masker,
    };
    let aspects: [(_, Describe); _] =
        [("the connection", connection), ("the encrypted variables", vaults)];
    let of_hosts = |then| {
        aspects
            .into_iter()
            .flat_map(|aspect| host_changes(aspect, [then, now], &new.hosts, &masker))
            .collect()
    };
    let mut changes: Vec<_> = then.as_deref().map(of_hosts).unwrap_or_default();
    changes.extend(steps::changes(&old, new, &gone, !unfiltered, &mut differ)?);

    let changed: IndexSet<&Arc<str>> =
        changes.iter().flat_map(|change| &change.hosts).chain(&hosts_removed).collect();
    let in_order =
        new.hosts.iter().filter(|host| changed.contains(host)).chain(changed.iter().copied());
    let hosts = in_order.collect::<IndexSet<_>>().into_iter().cloned().collect();
    let (plan, against, commit) = (new.plan.clone(), revision.to_owned(), export.commit.clone());
    Ok(Comparison {
        format: FORMAT,
        plan,
        against,
        commit,
        base,
        notes,
        hosts,
        hosts_added,
        hosts_removed,
        changes,
    })
}

fn first_cause(problems: &Diagnostics, export: &Export, masker: &Masker) -> String {
    let message =
        problems.iter().find(|problem| problem.is_error()).map_or("", |problem| &problem.message);
    let exported = export.exported(&export.paths.root).join("");
    masker.mask(&message.replace(&*exported.to_string_lossy(), "")).into_owned()
}

/// Gives the named values of one aspect of a host.
type Describe = fn(&Arc<Inventory>, HostId) -> Option<Vec<(&'static str, Option<String>)>>;

/// Reports the hosts that differ in an aspect which no step shows.
fn host_changes(
    (title, describe): (&str, Describe),
    sides: [&Compiled; 2],
    hosts: &HostNames,
    masker: &Masker,
) -> Vec<Change> {
    let mut folded: IndexMap<Vec<Difference>, HostNames> = IndexMap::new();
    for host in hosts {
        let [Some(old), Some(new)] =
            sides.map(|side| describe(&side.program.inventory, side.program.inventory.find(host)?))
        else {
            continue;
        };
        let mask = |text: Option<String>| text.map(|text| masker.mask(&text).into_owned());
        let differs = |((name, old), (_, new))| Difference::of(name, mask(old), mask(new));
        let differences: Vec<_> = old.into_iter().zip(new).filter_map(differs).collect();
        if !differences.is_empty() {
            folded.entry(differences).or_default().push(host.clone());
        }
    }
    let change = |(differences, hosts)| Change {
        step: String::new(),
        title: title.to_owned(),
        kind: ChangeKind::Changed,
        hosts,
        differences,
    };
    folded.into_iter().map(change).collect()
}

/// A changed value would look the same in a step, since it is masked.
fn vaults(inventory: &Arc<Inventory>, host: HostId) -> Option<Vec<(&'static str, Option<String>)>> {
    Some(vec![(
        "hash",
        Some(inventory.encrypted_fingerprint(host)).filter(|hash| !hash.is_empty()),
    )])
}

/// A host's name may now mean another machine or another user.
fn connection(
    inventory: &Arc<Inventory>,
    host: HostId,
) -> Option<Vec<(&'static str, Option<String>)>> {
    let vars = inventory.connection(host).ok()?;
    Some(vec![
        ("address", vars.address),
        ("port", vars.port.map(|port| port.to_string())),
        ("user", vars.user),
        ("become_user", inventory.become_user(host).ok()),
        ("connection", Some(if vars.local { "local" } else { "ssh" }.to_owned())),
        ("via", vars.via.map(|via| inventory.name(via).to_owned())),
        ("ProxyJump", vars.proxy_jump),
        ("ProxyCommand", vars.proxy_command),
    ])
}
