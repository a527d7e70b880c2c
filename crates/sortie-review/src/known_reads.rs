//! Finds the known values that a template reads, for a template that can't be rendered before the run.

use std::cell::OnceCell;
use std::collections::BTreeMap;

use sortie_inventory::{Selector, fold};
use sortie_plan::{HostId, Program, Site};
use sortie_syntax::minijinja::value::ValueKind;
use sortie_syntax::{Reference, Value, value};
use sortie_system::hash::stable_hash;

/// Vars that read other vars are followed only to this depth.
const MAX_VAR_DEPTH: usize = 32;

pub(super) struct KnownReads<'a> {
    pub program: &'a Program,
    pub site: &'a Site,
    pub context: Value,
    /// A hash of every host's variables, which `hostvars` may read.
    pub all_variables: &'a OnceCell<String>,
    pub found: BTreeMap<String, String>,
}

impl KnownReads<'_> {
    /// Records the known values that a template reads. Without them, a changed param or variable would not show in a
    /// template that also reads a fact.
    pub fn add(&mut self, references: &[Reference], depth: usize) {
        for reference in references {
            let path: Vec<&str> = reference.path.iter().map(String::as_str).collect();
            let plan = &self.program[self.program[self.site.step].scope].plan;
            let var = if let ["vars", key, ..] = path[..] { plan.var(key) } else { None };
            if let ["hosts", selector] = path[..] {
                let inventory = &self.program.inventory;
                let selected =
                    Selector::parse(selector, None).and_then(|selector| selector.select(inventory));
                let names = selected
                    .map(|selected| fold(selected.hosts.iter().map(|&host| inventory.name(host))));
                self.found.extend(names.ok().map(|names| (format!("hosts('{selector}')"), names)));
            } else if let Some((name, known)) = known_value(&self.context, &path) {
                // A var's key says where its step stands, which an edit elsewhere may change.
                let name = match var {
                    Some(var) => name.replacen(&path[..2].join("."), &var.label, 1),
                    None => name,
                };
                self.found.insert(name, known);
            } else if let ["host", "vars", _, ..] = path[..] {
                self.add_variables(reference);
            } else if let Some(var) = var
                && self
                    .found
                    .insert(var.label.clone(), value::display(&var.data.as_written()))
                    .is_none()
                && depth < MAX_VAR_DEPTH
            {
                self.add(&var.reads, depth + 1);
            }
        }
    }

    /// Records what decides an inventory variable whose own value is not known.
    fn add_variables(&mut self, reference: &Reference) {
        let (scope, inventory) = (self.program[self.site.step].scope, &self.program.inventory);
        let members = |hosts: &[HostId]| fold(hosts.iter().map(|&host| inventory.name(host)));
        let hash = |text: String| format!("{:08x}", stable_hash(&text) as u32);
        let all_variables = || {
            hash(
                inventory.all().iter().map(|&it| inventory.fingerprint(it)).collect::<String>()
                    + &inventory.order(),
            )
        };
        for (name, key) in self.program.variable_reads(scope, std::slice::from_ref(reference)).paths
        {
            self.found.extend(match (name.as_str(), key) {
                ("groups", Some(group)) => {
                    inventory.members(&group).map(|it| (format!("groups.{group}"), members(it)))
                }
                ("groups" | "hostvars", _) => Some((
                    format!("the hash of {name}"),
                    self.all_variables.get_or_init(all_variables).clone(),
                )),
                ("group_names", _) => Some((name, inventory.groups_of(self.site.host).join(", "))),
                _ => known_value(&self.context, &["host", "vars", &name]).or_else(|| {
                    let default =
                        || inventory.describe_default(&name, &self.program[scope].defaults);
                    Some((
                        format!("the hash of host.vars.{name}"),
                        hash(inventory.describe_var(self.site.host, &name).or_else(default)?),
                    ))
                }),
            });
        }
    }
}

/// Looks up the value at a path, stopping before a method call.
fn known_value(context: &Value, path: &[&str]) -> Option<(String, String)> {
    let (mut found, mut length) = (context.clone(), 0);
    for name in path {
        match found.get_attr(name).ok().filter(|inner| !inner.is_undefined()) {
            Some(inner) => (found, length) = (inner, length + 1),
            None if found.kind() != ValueKind::Map
                || ["items", "keys", "values", "get"].contains(name) =>
            {
                break;
            }
            None => return None,
        }
    }
    // These paths would show all of a host's variables, and some of them may be confidential.
    if matches!(path[..length], [] | ["host"] | ["host", "vars"] | ["hosts"]) {
        return None;
    }
    Some((path[..length].join("."), value::display(&value::resolve(&found).ok()?)))
}
