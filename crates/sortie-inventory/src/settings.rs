//! The settings of `ansible.cfg` that change what an inventory means.

use std::sync::Arc;

use sortie_syntax::Span;

use crate::vars::{Layer, Owner, Var};

#[derive(Clone, Default)]
pub struct AnsibleSettings {
    /// `hash_behaviour = merge`.
    pub merges_maps: bool,
    /// The pattern of `ansible_managed`.
    pub managed: Option<String>,
    /// The user that the flags or the settings log in as.
    pub user: Option<String>,
    /// The file or the environment variable that tells Ansible not to check host keys.
    pub unchecked_host_keys: Option<String>,
    pub(crate) fallbacks: Option<Arc<Layer>>,
}

impl AnsibleSettings {
    /// Gives values to connection variables, for the hosts that don't set them. Templates don't see these.
    pub fn set_fallbacks<'a>(
        &mut self,
        settings: impl IntoIterator<Item = (&'a str, &'a str, &'a Span)>,
    ) {
        let vars = settings.into_iter().map(|(name, text, at)| Var::text(name, text, at));
        self.fallbacks = Layer::new(Owner::Host, vars.collect());
    }
}
