//! Where a dry run found drift.

use std::sync::Arc;

use indexmap::IndexMap;

use super::RunReport;

/// A line names at most this many hosts, and this many steps.
const NAMED: usize = 3;

#[derive(Default)]
pub struct Drift {
    /// Each host that has drifted, with the keys of those steps.
    pub hosts: Vec<(Arc<str>, Vec<Arc<str>>)>,
    /// The titles of those steps, by key.
    pub titles: IndexMap<Arc<str>, String>,
}

impl Drift {
    pub fn of(report: &RunReport) -> Self {
        let mut drift = Self::default();
        let controller = Arc::from("localhost");
        let hosts = report.hosts.iter().map(|(name, host)| (name, &host.steps));
        for (name, steps) in hosts.chain([(&controller, &report.finally)]) {
            let drifted = steps.iter().filter(|(_, step)| step.has_drift());
            let actions =
                drifted.filter_map(|(key, _)| report.steps.get(key).filter(|it| !it.group));
            let mut keys = Vec::new();
            for step in actions {
                drift.titles.entry(step.key.clone()).or_insert_with(|| step.title.clone());
                keys.push(step.key.clone());
            }
            drift.hosts.extend((!keys.is_empty()).then(|| (name.clone(), keys)));
        }
        drift
    }

    /// Returns text such as `on web1, web2, web3 and 9 more, in conf, packages`. `show` formats each name.
    pub fn brief(&self, show: impl Fn(&str) -> String) -> String {
        let list = |names: Vec<&str>| {
            let named: Vec<_> = names.iter().take(NAMED).map(|name| show(name)).collect();
            match names.len() - named.len() {
                0 => named.join(", "),
                more => format!("{} and {more} more", named.join(", ")),
            }
        };
        let hosts = list(self.hosts.iter().map(|(name, _)| &**name).collect());
        format!("on {hosts}, in {}", list(self.titles.values().map(String::as_str).collect()))
    }
}
