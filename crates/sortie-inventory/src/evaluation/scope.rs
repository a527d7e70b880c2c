//! The lazy objects through which templates see an inventory.

use std::sync::Arc;

use sortie_syntax::minijinja::value::{Enumerator, Object};
use sortie_syntax::template::Globals;
use sortie_syntax::{Value, value};

use crate::{HostId, Inventory};

/// What a plan sees as `host`.
pub(super) fn host(inventory: &Arc<Inventory>, host: HostId) -> Value {
    View::Host(host).of(inventory)
}

/// What the template in a variable sees.
pub(super) fn template_context(inventory: &Arc<Inventory>, host: HostId) -> Value {
    View::Context(host).of(inventory)
}

#[derive(Clone, Copy, Debug)]
enum View {
    Host(HostId),
    /// `host.vars`.
    Vars(HostId),
    /// A host's variables and those that Ansible adds: `hostvars[NAME]`.
    HostVars(HostId),
    /// Like `HostVars`, but also has `hostvars` itself.
    Context(HostId),
    AllHostVars,
    Groups,
}

impl View {
    fn of(self, inventory: &Arc<Inventory>) -> Value {
        Value::from_object(LazyView {
            inventory: Arc::clone(inventory),
            view: self,
            globals: Globals::current(),
        })
    }
}

#[derive(Debug)]
struct LazyView {
    inventory: Arc<Inventory>,
    view: View,
    globals: Option<Arc<Globals>>,
}

impl LazyView {
    fn var(&self, host: HostId, name: &str) -> Option<Value> {
        self.inventory.var(host, name).unwrap_or_else(|error| Some(value::failed(error)))
    }

    fn host_field(&self, host: HostId, name: &str) -> Option<Value> {
        let inventory = &self.inventory;
        match name {
            "name" => Some(inventory.name(host).into()),
            "address" => Some(inventory.address(host).map_or_else(value::failed, Value::from)),
            "groups" => Some(inventory.groups_of(host).into_iter().collect()),
            "vars" => Some(View::Vars(host).of(inventory)),
            _ => None,
        }
    }

    fn ansible_var(&self, host: HostId, name: &str) -> Option<Value> {
        let inventory = &self.inventory;
        let file = || std::path::absolute(&**inventory.host(host).file.as_ref()?).ok();
        match name {
            "inventory_hostname" => self.host_field(host, "name"),
            "inventory_hostname_short" => {
                let name = inventory.name(host);
                let is_address = name.parse::<std::net::IpAddr>().is_ok();
                Some(name.split('.').next().filter(|_| !is_address).unwrap_or(name).into())
            }
            "inventory_file" => Some(file()?.to_str()?.into()),
            "inventory_dir" => Some(file()?.parent()?.to_str()?.into()),
            "group_names" => self.host_field(host, "groups"),
            "groups" => Some(View::Groups.of(inventory)),
            _ => self.var(host, name),
        }
    }

    fn member_names(&self, group: &str) -> Option<Value> {
        let inventory = &self.inventory;
        let members = inventory.members(group)?;
        let names = || members.iter().map(|&host| inventory.name(host)).collect();
        Some(inventory.groups.get(group)?.member_names.get_or_init(names).clone())
    }
}

impl Object for LazyView {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let name = key.as_str()?;
        let inventory = &self.inventory;
        Globals::enter(self.globals.clone(), || match self.view {
            View::Host(host) => self.host_field(host, name),
            View::Vars(host) => self.var(host, name),
            View::Context(_) if name == "hostvars" => Some(View::AllHostVars.of(inventory)),
            // These function names are looked up in the context first. They must not fail just because a vault file
            // might set them.
            View::Context(host)
                if ["range", "dict", "namespace"].contains(&name)
                    && !inventory.has_var(host, name) =>
            {
                None
            }
            View::HostVars(host) | View::Context(host) => self.ansible_var(host, name),
            View::AllHostVars => Some(View::HostVars(inventory.find(name)?).of(inventory)),
            View::Groups => self.member_names(name),
        })
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        let inventory = &self.inventory;
        let keys: Vec<&str> = match self.view {
            View::Host(_) => vec!["name", "address", "groups", "vars"],
            View::Vars(host) => inventory.var_names(host),
            View::HostVars(host) | View::Context(host) => {
                let added = ["inventory_hostname", "inventory_hostname_short", "group_names"];
                let own =
                    inventory.var_names(host).into_iter().filter(|name| !added.contains(name));
                own.chain(added).collect()
            }
            View::AllHostVars => inventory.all().iter().map(|&host| inventory.name(host)).collect(),
            View::Groups => inventory.group_names().collect(),
        };
        Enumerator::Values(keys.into_iter().map(Value::from).collect())
    }
}
