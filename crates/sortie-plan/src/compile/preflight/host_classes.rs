//! Groups the hosts on which a template must give the same result, so that it is tried on only one of them.

use std::collections::HashMap;

use sortie_inventory::VarReads;
use sortie_syntax::minijinja::value::ValueKind;
use sortie_syntax::{Reference, Value};

use crate::program::Binding;
use crate::uses::{Use, path_of};
use crate::{HostId, Program, ScopeId};

/// Something that a template reads which may differ between hosts.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum HostProperty {
    /// Every host is different.
    Identity,
    Groups,
    /// An inventory variable. If it is only printed, all scalars of one type count as equal.
    Var {
        name: String,
        only_printed: bool,
    },
}

/// Numbers the hosts for each property. Hosts with equal numbers are equal in that property.
#[derive(Default)]
pub(super) struct HostClasses {
    properties: HashMap<HostProperty, usize>,
    columns: Vec<Column>,
}

struct Column {
    of: HostProperty,
    by_host: Vec<Option<u64>>,
    numbers: HashMap<String, u64>,
}

/// The properties that some templates read, as indexes of columns.
pub(super) struct Properties(Vec<usize>);

impl Properties {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl HostClasses {
    pub fn properties<'a>(
        &mut self,
        program: &Program,
        scope: ScopeId,
        uses: impl Iterator<Item = &'a Use>,
        accepts_any_text: bool,
    ) -> Properties {
        let varies = |binding: &Binding| matches!(binding, Binding::PerHost(_));
        let params = &program[scope].params;
        let mut columns = Vec::new();
        for used in uses {
            let is_plain = |name: &str| {
                let reads = VarReads::of(name, None);
                let defaults = &program[scope].defaults;
                let reads = program.inventory.reads(reads, defaults);
                !reads.unnamed.names
                    && !reads.unnamed.files
                    && reads.names().all(|it| !defaults.has(it) && !it.starts_with("ansible_"))
            };
            // A var that prints a value may itself be used in any way.
            let direct = if accepts_any_text { used.template.reads().len() } else { 0 };
            for (position, reference) in used.reads.iter().enumerate() {
                let only_printed = position < direct
                    && used.template.takes_any_text()
                    && is_only_printed(reference);
                let found = match path_of(reference)[..] {
                    _ if used.template.has_bare_names() => HostProperty::Identity,
                    // The value is not the inventory's alone to give.
                    ["host", "vars", name, ..]
                        if !program[scope].items_behind(reference).is_empty()
                            || !is_plain(name) =>
                    {
                        HostProperty::Identity
                    }
                    ["host", "name"] if only_printed => continue,
                    ["host", "groups", ..] => HostProperty::Groups,
                    ["host", "vars", name] => {
                        HostProperty::Var { name: name.to_owned(), only_printed }
                    }
                    ["host", "vars", name, ..] => {
                        HostProperty::Var { name: name.to_owned(), only_printed: false }
                    }
                    ["host", ..] => HostProperty::Identity,
                    ["params"] if params.values().any(varies) => HostProperty::Identity,
                    ["params", name, ..] if params.get(name).is_some_and(varies) => {
                        HostProperty::Identity
                    }
                    _ => continue,
                };
                columns.push(*self.properties.entry(found.clone()).or_insert_with(|| {
                    let by_host = vec![None; program.inventory.len()];
                    self.columns.push(Column { of: found, by_host, numbers: HashMap::new() });
                    self.columns.len() - 1
                }));
            }
        }
        Properties(columns)
    }

    /// Adds a host's number for each of the properties to `signature`.
    pub fn extend_signature(
        &mut self,
        program: &Program,
        properties: &Properties,
        host: HostId,
        signature: &mut Vec<u64>,
    ) {
        signature
            .extend(properties.0.iter().map(|&column| self.columns[column].number(program, host)));
    }
}

impl Column {
    fn number(&mut self, program: &Program, host: HostId) -> u64 {
        if let Some(number) = self.by_host[host.index()] {
            return number;
        }
        let next = self.numbers.len() as u64;
        let number = match self.class_key(program, host) {
            Some(class_key) => *self.numbers.entry(class_key).or_insert(next),
            None => u64::MAX - u64::from(host.0),
        };
        *self.by_host[host.index()].insert(number)
    }

    /// The text that all hosts of a class share, or `None` if the host is in a class of its own.
    fn class_key(&self, program: &Program, host: HostId) -> Option<String> {
        let inventory = &program.inventory;
        let (name, only_printed) = match &self.of {
            HostProperty::Identity => return None,
            HostProperty::Groups => {
                return Some(inventory.groups_of(host).join("\n"));
            }
            HostProperty::Var { name, only_printed } => (name, *only_printed),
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
