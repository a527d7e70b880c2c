use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use serde_json::Value as Json;
use sortie_inventory::{HostId, Inventory, InventorySource, LoadOptions, Selector};
use sortie_syntax::{Diagnostic, Diagnostics, value};

pub type Loaded = Result<Arc<Inventory>, Diagnostics>;

/// A temporary folder of files.
pub struct Project(tempfile::TempDir);

impl Project {
    pub fn new(files: &[(&str, &str)]) -> Project {
        let project = Project(tempfile::tempdir().unwrap());
        files.iter().for_each(|(name, text)| project.write(name, text));
        project
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), content).unwrap();
    }

    /// A child process writes the script. If this process had it open while another test forked, running it could fail
    /// as "busy".
    pub fn script(&self, name: &str, body: &str) {
        self.write(".script", format!("#!/bin/sh\n{body}\n"));
        let installed =
            Command::new("install").arg(self.path(".script")).arg(self.path(name)).status();
        assert!(installed.unwrap().success());
    }

    pub fn load(&self, sources: &[&str]) -> Loaded {
        self.load_with(sources, &LoadOptions::default())
    }

    pub fn load_with(&self, sources: &[&str], options: &LoadOptions) -> Loaded {
        let sources: Vec<_> =
            sources.iter().map(|name| InventorySource::Path(self.path(name))).collect();
        Inventory::load(&sources, options).map(Arc::new)
    }
}

/// An inventory from one file without an extension.
pub fn load(text: &str) -> Loaded {
    Project::new(&[("hosts", text)]).load(&["hosts"])
}

pub fn load_source(source: InventorySource) -> Loaded {
    Inventory::load(&[source], &LoadOptions::default()).map(Arc::new)
}

pub fn first_error(loaded: Loaded) -> Diagnostic {
    loaded.unwrap_err().into_iter().find(Diagnostic::is_error).unwrap()
}

pub fn names(inventory: &Inventory, hosts: &[HostId]) -> String {
    hosts.iter().map(|&host| inventory.name(host)).collect::<Vec<_>>().join(" ")
}

pub fn select(inventory: &Arc<Inventory>, selector: &str) -> Result<String, Diagnostic> {
    Ok(names(inventory, &Selector::parse(selector, None)?.select(inventory)?.hosts))
}

/// A variable, evaluated.
pub fn var(inventory: &Arc<Inventory>, host: &str, name: &str) -> Result<Json, Diagnostic> {
    let found = inventory.var(inventory.find(host).unwrap(), name)?.unwrap();
    Ok(value::to_json(&value::resolve(&found)?))
}

/// Every host's groups and variables as written.
pub fn listing(inventory: &Inventory) -> Json {
    let entry = |&host: &HostId| {
        let (groups, vars) = (inventory.groups_of(host), inventory.vars_as_written(host));
        (inventory.name(host), serde_json::json!({"groups": groups, "vars": vars}))
    };
    inventory.all().iter().map(entry).collect()
}
