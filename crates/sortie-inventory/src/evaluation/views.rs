//! The lazy objects through which templates see an inventory.

use std::collections::BTreeSet;
use std::sync::Arc;

use sortie_syntax::minijinja::value::{Enumerator, Object, ValueKind};
use sortie_syntax::template::{BARE_NAMES, GLOBALS, Globals, SEARCH_PATH, SearchPath};
use sortie_syntax::{Diagnostic, Value, value};

use super::reader::{Reader, Reading, merged};
use super::{facts, provided};
use crate::HostId;

#[derive(Clone, Copy, Debug)]
pub(super) enum View {
    /// What a plan sees as `host`.
    Host,
    /// `host.vars`.
    Vars,
    /// What a template in Ansible's dialect sees, also as `hostvars[NAME]`.
    Context,
    AllHostVars,
    Groups,
    /// `ansible_facts`.
    Facts,
}

impl View {
    pub fn of(self, reader: Reader) -> Value {
        Value::from_object(LazyView { reader, view: self, globals: Globals::current() })
    }
}

#[derive(Debug)]
struct LazyView {
    reader: Reader,
    view: View,
    globals: Option<Arc<Globals>>,
}

fn or_failed(found: Result<Option<Value>, Diagnostic>) -> Option<Value> {
    found.unwrap_or_else(|error| Some(value::failed(error)))
}

impl LazyView {
    fn host_field(&self, name: &str) -> Option<Value> {
        let Reader { inventory, host, .. } = &self.reader;
        match name {
            "name" => Some(inventory.name(*host).into()),
            "address" => {
                Some(inventory.address_for_template(*host).map_or_else(value::failed, Value::from))
            }
            "groups" => Some(inventory.groups_of(*host).into_iter().collect()),
            "vars" => Some(View::Vars.of(self.reader.clone())),
            _ => None,
        }
    }

    fn bare_name(&self, name: &str) -> Option<Value> {
        let reader = &self.reader;
        let (inventory, around) = (&reader.inventory, &reader.around);
        match name {
            BARE_NAMES => return None,
            GLOBALS => return self.globals.clone().map(Value::from_dyn_object),
            SEARCH_PATH => {
                let (folders, files) = (around.folders.to_vec(), inventory.local_files.clone());
                return Some(Value::from_object(SearchPath {
                    folders,
                    files,
                    is_for_template: around.file.is_some(),
                }));
            }
            _ if let Some(fixed) = provided::fixed(reader, name) => return Some(fixed),
            _ => {}
        }
        let item = around
            .items
            .iter()
            .rfind(|(own, _)| reader.is_own && own == name)
            .map(|(_, it)| it.clone());
        let is_set = || {
            reader
                .defaults()
                .0
                .iter()
                .chain(inventory.layers(reader.host))
                .any(|it| it.get(name).is_some())
        };
        // For a plan, a loop's name must not change what a variable has always read.
        if item.is_some() && (around.file.is_some() || !is_set()) {
            return item;
        }
        let var = || or_failed(reader.var(name, Reading::Bare));
        let overrides =
            around.file.iter().filter(|_| reader.is_own).flat_map(|file| &file.overrides);
        match overrides.filter_map(|names| names.get_attr(name).ok()).find(|it| !it.is_undefined())
        {
            Some(own) if inventory.settings.merges_maps && own.kind() == ValueKind::Map => {
                let lower = var().unwrap_or_default();
                Some(if value::failure(&lower).is_some() { lower } else { merged(&lower, own) })
            }
            Some(own) => Some(own),
            // A locked file is asked last, since it is not expected to set a fact.
            None if provided::needs_no_variable(name) && !is_set() => {
                provided::fallback(reader, name).or_else(var)
            }
            None => var().or_else(|| provided::fallback(reader, name)),
        }
    }

    fn member_names(&self, group: &str) -> Option<Value> {
        let inventory = &self.reader.inventory;
        let names = |hosts: &[HostId]| hosts.iter().map(|&host| inventory.name(host)).collect();
        if group == "all" && self.reader.around.file.is_some() {
            return Some(
                inventory.in_ansible_order.get_or_init(|| names(&inventory.all_by_group())).clone(),
            );
        }
        let members = inventory.members(group)?;
        Some(inventory.groups.get(group)?.member_names.get_or_init(|| names(members)).clone())
    }

    fn var_names(&self) -> BTreeSet<String> {
        let (reader, defaults) = (&self.reader, self.reader.defaults());
        let layers = defaults.0.iter().chain(reader.inventory.layers(reader.host));
        layers.flat_map(|layer| &layer.vars).map(|var| var.name.to_string()).collect()
    }
}

impl Object for LazyView {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let (name, reader) = (key.as_str()?, &self.reader);
        let found = Globals::enter(self.globals.clone(), || match self.view {
            View::Host => self.host_field(name),
            View::Vars => or_failed(reader.var(name, Reading::Direct)),
            View::Context => self.bare_name(name),
            View::AllHostVars => Some(View::Context.of(Reader {
                host: reader.inventory.find(name)?,
                is_own: false,
                ..reader.clone()
            })),
            View::Groups => self.member_names(name),
            View::Facts => facts::read(reader, name),
        });
        found.map(value::noted)
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        let Reader { inventory, host, .. } = &self.reader;
        // A list of variables would lack those of a locked file.
        let locked = || inventory.assignments(*host, "any variable", &self.reader.defaults()).err();
        Enumerator::Values(match self.view {
            View::Host => ["name", "address", "groups", "vars"].map(Value::from).into(),
            View::Vars | View::Context if let Some(error) = locked() => {
                vec![value::noted(value::failed(error))]
            }
            View::Vars => self.var_names().into_iter().map(Value::from).collect(),
            View::Context => {
                let added = ["inventory_hostname", "inventory_hostname_short", "group_names"];
                let own =
                    self.var_names().into_iter().filter(|name| !added.contains(&name.as_str()));
                own.map(Value::from).chain(added.map(Value::from)).collect()
            }
            View::AllHostVars => {
                inventory.all().iter().map(|&host| inventory.name(host).into()).collect()
            }
            View::Groups => inventory.group_names().map(Value::from).collect(),
            View::Facts => vec![value::failed(facts::not_listed())],
        })
    }
}
