//! What inventory variables, and templates in Ansible's dialect, see of a plan and its run.

use std::path::Path;
use std::sync::{Arc, Weak};

use indexmap::IndexSet;
use sortie_inventory::{AnsibleFile, RunView, Surroundings};
use sortie_syntax::minijinja::value::Object;
use sortie_syntax::template::{Globals, role_of, search_bases};
use sortie_syntax::{Diagnostic, Value, value};

use super::root::ContextRoot;
use super::{Contexts, Shared, decided_at_run_time};
use crate::{HostId, ScopeId};

impl RunView for Shared {
    fn facts(&self, host: HostId) -> Value {
        field(self.live.facts(host), "ansible")
    }

    fn is_dry_run(&self) -> Value {
        field(self.live.run(), "dry_run")
    }

    fn has_batches(&self) -> bool {
        let graph = &self.program.graph;
        graph.ids().any(|step| !graph[step].limits.batches.is_empty())
    }

    fn hosts(&self) -> Value {
        let names =
            || self.program.hosts.iter().map(|&host| self.program.inventory.name(host)).collect();
        self.host_names.get_or_init(names).clone()
    }
}

/// A failure stays one.
fn field(map: Value, name: &str) -> Value {
    let found = map.as_object().and_then(|map| map.get_value(&name.into()));
    found.unwrap_or_else(|| if value::failure(&map).is_some() { map } else { Value::UNDEFINED })
}

impl Contexts {
    /// The surroundings outside any loop.
    pub(super) fn surroundings(&self, id: ScopeId) -> &Arc<Surroundings> {
        self.shared.surroundings[id.index()].get_or_init(|| {
            let scope = &self.program()[id];
            let files = scope.plan.defaults.iter().rev().filter_map(|(path, _)| path.as_deref());
            let roles = files.clone().filter_map(role_of).map(Path::to_owned);
            let others = files
                .map(Some)
                .chain([None])
                .flat_map(|file| search_bases(file, &scope.plan.folder));
            let run: Weak<Shared> = Arc::downgrade(&self.shared);
            Arc::new(Surroundings {
                defaults: scope.defaults.clone(),
                plan_folder: Some(scope.plan.folder.clone()),
                folders: roles.chain(others).collect::<IndexSet<_>>().into_iter().collect(),
                run: Some(run),
                ..Surroundings::default()
            })
        })
    }
}

impl ContextRoot {
    pub(super) fn surroundings(&self) -> Arc<Surroundings> {
        let outside = self.contexts.surroundings(self.scope);
        if self.site.items.is_empty() {
            return Arc::clone(outside);
        }
        let loops = self.loops().into_iter().zip(&self.site.items);
        let own = loops.filter(|((file, _), _)| *file == self.scope);
        let items = own.map(|((_, name), item)| (name.to_owned(), item.value.clone())).collect();
        Arc::new(Surroundings { items, ..Surroundings::clone(outside) })
    }

    /// The context of a template in Ansible's dialect.
    pub(super) fn bare_names(self: &Arc<Self>, file: Option<&Path>) -> Result<Value, Diagnostic> {
        let shared = &self.contexts.shared;
        if !shared.hosts_known {
            return Err(decided_at_run_time("the inventory is decided at run time"));
        }
        let mut around = Arc::unwrap_or_clone(self.surroundings());
        let folders = file
            .and_then(role_of)
            .map(Path::to_owned)
            .into_iter()
            .chain(around.folders.iter().cloned());
        let folders: IndexSet<_> =
            folders.chain(search_bases(file, &self.scope().plan.folder)).collect();
        around.folders = folders.into_iter().collect();
        let overrides =
            ["params", "vars"].into_iter().filter_map(|name| self.get_value_by_str(name));
        around.file =
            Some(AnsibleFile { path: file.map(Path::to_owned), overrides: overrides.collect() });
        let context = || shared.program.inventory.ansible_context(self.site.host, around);
        Ok(Globals::enter(shared.live.globals(), context))
    }
}
