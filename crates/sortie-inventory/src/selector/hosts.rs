//! The terms of a selector that name hosts: groups, names, globs, regexes and positions.

use std::borrow::Cow;

use globset::{Glob, GlobSet};
use regex::Regex;
use sortie_syntax::{Diagnostic, Span};

use crate::fold::{is_folded, unfold};
use crate::{HostId, Inventory};

pub(super) const NO_INVENTORY: &str =
    "the inventory has no hosts; give one with -i, or hosts with -H";

/// The most names that a range may stand for, when some of its hosts have left the inventory.
const MAX_RANGE_NAMES: usize = 1_000_000;

pub(super) struct HostTerm {
    pub naming: Naming,
    pub position: Option<Position>,
    pub span: Span,
}

pub(super) enum Naming {
    /// A group or a host, and nothing else.
    Exact(String),
    /// A group, a host, folded names or a glob.
    Word(String),
    Regex(Regex),
}

/// Negative numbers count from the end, and a slice includes both ends.
#[derive(Clone, Copy)]
pub(super) enum Position {
    One(i64),
    Slice(i64, i64),
}

impl Position {
    /// Splits `web[1:3]` before the bracket, if what follows is a position.
    pub(super) fn split_off(word: &str) -> (&str, &str) {
        let parts = word.rfind('[').filter(|&at| at > 0).map(|at| word.split_at(at));
        parts.filter(|(_, subscript)| Position::parse(subscript).is_some()).unwrap_or((word, ""))
    }

    pub(super) fn parse(subscript: &str) -> Option<Position> {
        let inside = subscript.strip_prefix('[')?.strip_suffix(']')?;
        let end = |text: &str, default| {
            if text.trim().is_empty() { Some(default) } else { text.trim().parse().ok() }
        };
        match inside.split_once(':') {
            Some((first, last)) => Some(Position::Slice(end(first, 0)?, end(last, -1)?)),
            None => inside.trim().parse().ok().map(Position::One),
        }
    }

    /// Whether the position selects nothing, however many hosts there are.
    pub(super) fn is_backwards(self) -> bool {
        matches!(self, Position::Slice(first, last) if first > last && (first < 0) == (last < 0))
    }

    /// Returns `None` if a single position is out of range.
    fn pick(self, hosts: &[HostId]) -> Option<&[HostId]> {
        let length = hosts.len() as i64;
        let absolute = |index: i64| if index < 0 { index + length } else { index };
        match self {
            _ if hosts.is_empty() => Some(hosts),
            Position::One(index) => {
                hosts.get(usize::try_from(absolute(index)).ok()?).map(std::slice::from_ref)
            }
            Position::Slice(first, last) => {
                let start = absolute(first).clamp(0, length);
                let end = absolute(last).saturating_add(1).clamp(start, length);
                hosts.get(start as usize..end as usize)
            }
        }
    }
}

impl HostTerm {
    pub(super) fn resolve(&self, inventory: &Inventory) -> Result<Vec<HostId>, Diagnostic> {
        let hosts = match &self.naming {
            Naming::Exact(name) => {
                named(inventory, name).ok_or_else(|| self.unknown(inventory, name))?
            }
            Naming::Word(word) => match named(inventory, word) {
                Some(hosts) => hosts,
                None => self.by_pattern(inventory, word)?.into(),
            },
            Naming::Regex(regex) => {
                self.matching(inventory, regex.as_str(), |name| regex.is_match(name))?.into()
            }
        };
        let Some(position) = self.position else { return Ok(hosts.into_owned()) };
        position.pick(&hosts).map(<[HostId]>::to_vec).ok_or_else(|| {
            Diagnostic::error("selector::position", "there is no host at this position")
                .at(&self.span, "out of range")
                .help(format!("positions count from 0, and here the last is {}", hosts.len() - 1))
        })
    }

    /// For a range that names some hosts which the inventory lacks, a term for each host that it still has.
    pub(super) fn remaining(&self, inventory: &Inventory) -> impl Iterator<Item = HostTerm> {
        let names = match &self.naming {
            Naming::Word(word) if is_folded(word) => unfold(word, MAX_RANGE_NAMES),
            _ => None,
        };
        let listed = names.into_iter().flatten().filter(|name| inventory.find(name).is_some());
        listed.map(|name| HostTerm {
            naming: Naming::Exact(name),
            position: None,
            span: self.span.clone(),
        })
    }

    fn by_pattern(&self, inventory: &Inventory, word: &str) -> Result<Vec<HostId>, Diagnostic> {
        if !word.contains(['*', '?', '[']) {
            return Err(self.unknown(inventory, word));
        }
        if word.split(['[', ']']).skip(1).step_by(2).any(|inside| inside.contains(':')) {
            return Err(self.no_match(word).help(
                "write a range of names as web[01-20]; `[1:3]` picks from a group by position",
            ));
        } else if is_folded(word) && word.contains(['*', '?']) {
            let message = "invalid selector: a range of numbers can't stand beside `*` or `?`";
            return Err(Diagnostic::error("selector::syntax", message)
                .at(&self.span, "here")
                .help("write the rest of the name out, or use a /regex/"));
        } else if is_folded(word) {
            let names = unfold(word, inventory.len()).ok_or_else(|| {
                Diagnostic::error(
                    "selector::unknown",
                    format!("`{word}` is not a range of this inventory's hosts"),
                )
                .at(&self.span, "here")
            })?;
            let find =
                |name: &String| inventory.find(name).ok_or_else(|| self.unknown(inventory, name));
            return names.iter().map(find).collect();
        }
        // A `GlobSet` is used because `compile_matcher` panics on a glob that is too large.
        let glob = Glob::new(word).and_then(|glob| GlobSet::new([glob])).map_err(|error| {
            Diagnostic::error(
                "selector::syntax",
                format!("invalid selector: bad glob: {}", error.kind()),
            )
            .at(&self.span, "here")
        })?;
        self.matching(inventory, word, |name| glob.is_match(name))
    }

    fn matching(
        &self,
        inventory: &Inventory,
        pattern: &str,
        matches: impl Fn(&str) -> bool,
    ) -> Result<Vec<HostId>, Diagnostic> {
        let hosts: Vec<HostId> =
            inventory.all().iter().copied().filter(|&host| matches(inventory.name(host))).collect();
        if !hosts.is_empty() {
            return Ok(hosts);
        }
        let diagnostic = self.no_match(pattern);
        Err(match inventory.group_names().find(|name| matches(name)) {
            _ if inventory.is_empty() => diagnostic.help(NO_INVENTORY),
            Some(group) => diagnostic
                .help(format!("a pattern matches hosts, not groups; did you mean `{group}`?")),
            None => diagnostic.help(format!("the hosts are {}", sample(inventory))),
        })
    }

    fn no_match(&self, pattern: &str) -> Diagnostic {
        Diagnostic::error("selector::no_match", format!("no host matches `{pattern}`"))
            .at(&self.span, "this pattern")
    }

    fn unknown(&self, inventory: &Inventory, name: &str) -> Diagnostic {
        let groups: Vec<&str> = inventory
            .group_names()
            .filter(|group| *group != "ungrouped")
            .take(SAMPLE + 1)
            .collect();
        let help = if inventory.is_empty() {
            NO_INVENTORY.to_owned()
        } else if self.position.is_some()
            && inventory.hosts.keys().any(|host| host.starts_with(name))
        {
            format!(
                "brackets pick from a group by position; write a range of names as {name}[01-20]"
            )
        } else {
            format!("the groups are {}; the hosts are {}", listing(&groups), sample(inventory))
        };
        Diagnostic::error("selector::unknown", format!("there is no group or host `{name}`"))
            .at(&self.span, "not in the inventory")
            .help(help)
            .suggesting(
                name,
                inventory.group_names().chain(inventory.hosts.keys().map(|name| &**name)),
            )
    }
}

/// A group wins over a host of the same name, as in Ansible.
fn named<'a>(inventory: &'a Inventory, name: &str) -> Option<Cow<'a, [HostId]>> {
    inventory.members(name).map(Cow::Borrowed).or_else(|| Some(vec![inventory.find(name)?].into()))
}

const SAMPLE: usize = 8;

/// The first few of `names`.
pub(super) fn listing(names: &[&str]) -> String {
    let more = if names.len() > SAMPLE { ", …" } else { "" };
    format!("{}{more}", names[..names.len().min(SAMPLE)].join(", "))
}

fn sample(inventory: &Inventory) -> String {
    listing(
        &inventory
            .all()
            .iter()
            .take(SAMPLE + 1)
            .map(|&host| inventory.name(host))
            .collect::<Vec<_>>(),
    )
}
