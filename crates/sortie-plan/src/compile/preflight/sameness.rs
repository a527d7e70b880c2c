//! Finds the hosts on which a template must come out alike, so that it is tried on one of them.

use std::collections::HashMap;

use sortie_syntax::minijinja::value::ValueKind;
use sortie_syntax::{Reference, Value};

use crate::program::Binding;
use crate::uses::{Use, path_of};
use crate::{HostId, Program, ScopeId};

/// Something that a template reads which may differ between hosts.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Trait {
    /// No two hosts can be taken as alike.
    Identity,
    Groups,
    /// An inventory variable. Where it is only printed, all scalars are alike.
    Var {
        name: String,
        only_printed: bool,
    },
}

/// For each trait asked about, a number for each host. Hosts with equal numbers are alike in it.
#[derive(Default)]
pub(super) struct Sameness {
    traits: HashMap<Trait, usize>,
    columns: Vec<Column>,
}

struct Column {
    of: Trait,
    by_host: Vec<Option<u64>>,
    numbers: HashMap<String, u64>,
}

/// The traits that some templates read.
pub(super) struct Traits(Vec<usize>);

impl Traits {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Sameness {
    pub fn traits<'a>(
        &mut self,
        program: &Program,
        scope: ScopeId,
        uses: impl Iterator<Item = &'a Use>,
        any_text_will_do: bool,
    ) -> Traits {
        let varies = |binding: &Binding| matches!(binding, Binding::PerHost(_));
        let params = &program[scope].params;
        let mut columns = Vec::new();
        for used in uses {
            // A var that prints a value may itself be used in any way.
            let direct = if any_text_will_do { used.template.reads().len() } else { 0 };
            for (position, reference) in used.reads.iter().enumerate() {
                let only_printed = position < direct
                    && used.template.takes_any_text()
                    && is_only_printed(reference);
                let found = match path_of(reference)[..] {
                    ["host", "name"] if only_printed => continue,
                    ["host", "groups", ..] => Trait::Groups,
                    ["host", "vars", name] => Trait::Var { name: name.to_owned(), only_printed },
                    ["host", "vars", name, ..] => {
                        Trait::Var { name: name.to_owned(), only_printed: false }
                    }
                    ["host", ..] => Trait::Identity,
                    ["params"] if params.values().any(varies) => Trait::Identity,
                    ["params", name, ..] if params.get(name).is_some_and(varies) => Trait::Identity,
                    _ => continue,
                };
                columns.push(*self.traits.entry(found.clone()).or_insert_with(|| {
                    let by_host = vec![None; program.inventory.len()];
                    self.columns.push(Column { of: found, by_host, numbers: HashMap::new() });
                    self.columns.len() - 1
                }));
            }
        }
        Traits(columns)
    }

    /// Adds a host's number for each of the traits to `signature`.
    pub fn sign(
        &mut self,
        program: &Program,
        traits: &Traits,
        host: HostId,
        signature: &mut Vec<u64>,
    ) {
        signature.extend(traits.0.iter().map(|&column| self.columns[column].number(program, host)));
    }
}

impl Column {
    fn number(&mut self, program: &Program, host: HostId) -> u64 {
        if let Some(number) = self.by_host[host.index()] {
            return number;
        }
        let next = self.numbers.len() as u64;
        let number = match self.likeness(program, host) {
            Some(likeness) => *self.numbers.entry(likeness).or_insert(next),
            None => u64::MAX - u64::from(host.0),
        };
        *self.by_host[host.index()].insert(number)
    }

    /// What a host shares with those that are like it; none if it stands alone.
    fn likeness(&self, program: &Program, host: HostId) -> Option<String> {
        let inventory = &program.inventory;
        let (name, only_printed) = match &self.of {
            Trait::Identity => return None,
            Trait::Groups => {
                return Some(inventory.groups_of(host).join("\n"));
            }
            Trait::Var { name, only_printed } => (name, *only_printed),
        };
        let value = inventory.var(host, name).ok()?.unwrap_or(Value::UNDEFINED);
        match value.kind() {
            ValueKind::Seq | ValueKind::Iterable | ValueKind::Map | ValueKind::Invalid => None,
            kind if only_printed => Some(kind.to_string()),
            kind => Some(format!("{kind} {value}")),
        }
    }
}

/// Whether the reference is all that stands between a pair of `{{ }}`.
fn is_only_printed(reference: &Reference) -> bool {
    let (text, range) = (reference.span.source.text(), &reference.span.range);
    text.get(..range.start).is_some_and(|before| before.trim_end().ends_with("{{"))
        && text.get(range.end..).is_some_and(|after| after.trim_start().starts_with("}}"))
}
