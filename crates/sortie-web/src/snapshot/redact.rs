//! Keeps passwords out of sources and diagnostics. Unlike at a terminal, whoever reads them here can't read the files.

use std::sync::Arc;

use sortie_inventory::{Inventory, InventorySource, LoadOptions, names_password};
use sortie_plan::{MAX_PLAN_BYTES, Params};
use sortie_syntax::mask::Masker;
use sortie_syntax::{Diagnostic, Diagnostics, Source};

use super::{Served, Snapshot};

impl Served {
    /// The plan's text with its passwords and webhooks masked, or None if those can't be told from the rest.
    pub fn source(&self) -> Option<String> {
        let Some(plan) = &self.plan else {
            let source = Source::read(&self.path, MAX_PLAN_BYTES).ok()?;
            return (!may_hold_secret(source.text())).then(|| source.text().to_owned());
        };
        let masker = Masker::default();
        plan.written_webhooks().for_each(|url| masker.add(url));
        if let Ok(Some(sources)) = plan.inventory(&Params::new())
            && matches!(sources[..], [InventorySource::Inline(_)])
            && names_password(plan.source.text())
        {
            let inventory = Arc::new(Inventory::load(&sources, &LoadOptions::default()).ok()?);
            // A password that the file writes with escapes would not be found.
            let passwords = inventory.passwords();
            passwords.iter().all(|it| plan.source.text().contains(it)).then_some(())?;
            passwords.iter().for_each(|password| masker.add(password));
        }
        Some(masker.mask(plan.source.text()).into_owned())
    }
}

fn may_hold_secret(text: &str) -> bool {
    let has_webhook =
        |line: &str| line.contains("webhook") && (line.contains('/') || !line.contains("{{"));
    names_password(text) || text.lines().any(has_webhook)
}

impl Snapshot {
    /// Keeps the excerpts of served plans that hold no secret, and names every file as the site does.
    pub fn redact(&self, diagnostics: &Diagnostics) -> Diagnostics {
        let folder = self.in_force.as_ref().map_or(&*self.root, |it| it.folder());
        let redact = |diagnostic: &Diagnostic| {
            let mut diagnostic = diagnostic.clone();
            for label in &mut diagnostic.labels {
                let path = folder.join(&label.file);
                if path.exists() {
                    label.file = self.name_of_file(&path);
                }
                let source =
                    self.plans.get(&label.file).map(|it| Source::read(&it.path, MAX_PLAN_BYTES));
                if !matches!(source, Some(Ok(source)) if !may_hold_secret(source.text())) {
                    (label.excerpt, label.excerpt_offset) = Default::default();
                }
            }
            diagnostic
        };
        diagnostics.iter().map(redact).collect()
    }
}
