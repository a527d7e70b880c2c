//! A plan's `defaults`.

use std::sync::Arc;

use sortie_syntax::yaml::Node;
use sortie_syntax::{Diagnostics, Source};

use super::builder::Builder;
use super::vars_folder::layer_of;
use crate::vars::{Layer, Owner, ValueRules, Var, hide_decrypted};
use crate::{Defaults, Inventory};

#[derive(Clone, Debug)]
pub enum DefaultsSource {
    /// A map that is written in the plan.
    Inline(Node),
    File(Arc<Source>),
}

impl Inventory {
    /// Reads `sources`, whose variables override those of `outer`. They are usable only if there is no error.
    pub fn defaults(
        &self,
        outer: &Defaults,
        sources: &[DefaultsSource],
    ) -> (Defaults, Diagnostics) {
        let mut builder = Builder::new(self.vault().clone(), self.settings.clone());
        let owner = Owner::Group("defaults".into());
        let own: Vec<_> = (sources.iter())
            .filter_map(|source| match source {
                DefaultsSource::Inline(map) => {
                    Layer::new(owner.clone(), Var::from_map(map.as_map()?, ValueRules::YAML))
                }
                DefaultsSource::File(file) => layer_of(file, &owner, &mut builder),
            })
            .collect();
        own.iter().flat_map(|layer| &layer.vars).for_each(|var| hide_decrypted(var, self.vault()));
        (Defaults(outer.0.iter().cloned().chain(own).collect()), builder.into_diagnostics())
    }
}
