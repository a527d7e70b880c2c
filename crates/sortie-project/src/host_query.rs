//! Selects hosts for the commands that have no plan to compile.

use std::collections::HashSet;
use std::sync::Arc;

use sortie_inventory::{HostId, Inventory, InventorySource, LoadOptions, Selector};
use sortie_syntax::{Diagnostic, Diagnostics, value};

use crate::options::Options;

/// A selector with the filters of `--skip` and `--only`.
pub struct HostQuery {
    selector: Selector,
    filters: Vec<Selector>,
}

impl HostQuery {
    pub fn parse(selector: &str, options: &Options) -> Result<Self, Diagnostic> {
        let selector = Selector::parse(selector, None)?;
        Selector::check_list(&options.only)?;
        let any_of = |texts: &[String]| {
            let each = texts.iter().map(|text| Selector::parse(text, None));
            let each = each.collect::<Result<Vec<_>, _>>()?;
            Ok::<_, Diagnostic>((!each.is_empty()).then(|| Selector::union(each)))
        };
        let filters =
            [any_of(&options.skip)?.as_ref().map(Selector::negated), any_of(&options.only)?];
        Ok(Self { selector, filters: filters.into_iter().flatten().collect() })
    }

    /// Whether the hosts must be asked for their facts, which [`Self::select`] can't do.
    pub fn needs_facts(&self) -> bool {
        self.filters.iter().chain([&self.selector]).any(|selector| selector.needs_facts().any())
    }

    pub fn text(&self) -> &str {
        self.selector.text()
    }

    pub fn nothing_selected(&self, inventory: &Arc<Inventory>) -> Diagnostic {
        self.selector.nothing_selected(inventory)
    }

    pub fn select(&self, inventory: &Arc<Inventory>) -> Result<Vec<HostId>, Diagnostic> {
        let mut hosts = self.selector.select(inventory)?.hosts;
        for filter in &self.filters {
            hosts = filter.filter(inventory, &hosts)?.hosts;
        }
        Ok(hosts)
    }
}

/// Returns the names that any of the selectors matches. There are no groups or variables to select by.
pub fn select_names<'a>(
    names: impl Iterator<Item = &'a str>,
    selectors: &[String],
) -> Result<HashSet<String>, Diagnostics> {
    let listing = serde_json::json!({"all": {"hosts": Vec::from_iter(names)}});
    let source = InventorySource::Value(value::from_json(&listing));
    let inventory = Arc::new(Inventory::load(&[source], &LoadOptions::default())?);
    let mut selected = HashSet::new();
    for text in selectors {
        let hosts = Selector::parse(text, None)?.select(&inventory)?.hosts;
        selected.extend(hosts.into_iter().map(|host| inventory.name(host).to_owned()));
    }
    Ok(selected)
}
