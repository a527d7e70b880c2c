//! The map of a report. It is a type of our own, so that the API doesn't depend on a version of `indexmap`.

use std::fmt;
use std::ops::Index;
use std::sync::Arc;

use indexmap::IndexMap;
use serde::Serialize;

use crate::event::StepInfo;

/// Hosts or steps by name, in the order of the inventory or the plan.
#[derive(Clone, Serialize)]
#[serde(transparent)]
pub struct NameMap<T>(pub(crate) IndexMap<Arc<str>, T>);

impl<T> NameMap<T> {
    /// The value with this name. `map[name]` also finds it, but panics if there is none.
    pub fn get(&self, name: &str) -> Option<&T> {
        self.0.get(name)
    }

    /// How many entries the map holds.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether the map has no entries.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Each name with its value, in order.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (&Arc<str>, &T)> {
        self.0.iter()
    }

    /// The names, in order.
    pub fn keys(&self) -> impl DoubleEndedIterator<Item = &Arc<str>> {
        self.0.keys()
    }

    /// The values, in order.
    pub fn values(&self) -> impl DoubleEndedIterator<Item = &T> {
        self.0.values()
    }

    #[doc(hidden)]
    pub fn position(&self, name: &str) -> Option<usize> {
        self.0.get_index_of(name)
    }
}

impl NameMap<StepInfo> {
    /// The step with this key, then each enclosing group.
    pub(crate) fn lineage(&self, key: &str) -> impl Iterator<Item = &StepInfo> {
        std::iter::successors(self.get(key), |step| self.get(step.parent.as_ref()?))
    }
}

impl<T> Default for NameMap<T> {
    fn default() -> Self {
        Self(IndexMap::new())
    }
}

impl<T: fmt::Debug> fmt::Debug for NameMap<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl<T, Name: AsRef<str> + ?Sized> Index<&Name> for NameMap<T> {
    type Output = T;

    fn index(&self, name: &Name) -> &T {
        &self.0[name.as_ref()]
    }
}

impl<T> IntoIterator for NameMap<T> {
    type Item = (Arc<str>, T);
    type IntoIter = std::vec::IntoIter<Self::Item>;

    fn into_iter(self) -> Self::IntoIter {
        Vec::from_iter(self.0).into_iter()
    }
}

impl<'a, T: Sync> IntoIterator for &'a NameMap<T> {
    type Item = (&'a Arc<str>, &'a T);
    type IntoIter = Box<dyn Iterator<Item = Self::Item> + Send + 'a>;

    fn into_iter(self) -> Self::IntoIter {
        Box::new(self.0.iter())
    }
}
