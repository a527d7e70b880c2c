//! State of a run that every template can use, whatever its context is.
//!
//! A plan's context carries the globals, but an inventory variable's context does not. So they are set for the whole
//! thread while a template that has them is evaluated.

use std::cell::RefCell;
use std::fmt::Debug;
use std::ops::Range;
use std::sync::Arc;

use jiff::Timestamp;
use minijinja::Value;
use minijinja::value::Object;

/// The name under which a context gives its [`Globals`].
pub const GLOBALS: &str = "__globals";

/// The texts that must not be shown.
pub trait KnownSecrets: Debug + Send + Sync {
    fn is_empty(&self) -> bool;
    /// The ranges of the secrets in `text`, sorted by start. They may overlap.
    fn find(&self, text: &str) -> Vec<Range<usize>>;
    /// Takes many secrets at once, because each call may have to rebuild an index.
    fn add(&self, secrets: &[&str]);
}

#[derive(Debug)]
pub struct Globals {
    /// Templates add whatever they derive from these secrets.
    pub secrets: Arc<dyn KnownSecrets>,
    /// The time, for a template whose context has no clock.
    pub time: Option<Timestamp>,
}

impl Object for Globals {}

thread_local!(static CURRENT: RefCell<Option<Arc<Globals>>> = const { RefCell::new(None) });

/// Restores the previous globals when dropped, also after a panic.
struct RestoreGlobals(Option<Arc<Globals>>);

impl Drop for RestoreGlobals {
    fn drop(&mut self) {
        CURRENT.set(self.0.take());
    }
}

impl Globals {
    /// The globals of the template being evaluated. A lazy value stores them, because it may be read later.
    pub fn current() -> Option<Arc<Self>> {
        CURRENT.with_borrow(Clone::clone)
    }

    /// Runs `work` with `own` as the globals, or with the current globals if `own` is `None`.
    pub fn enter<T>(own: Option<Arc<Self>>, work: impl FnOnce() -> T) -> T {
        let _outer = own.map(|own| RestoreGlobals(CURRENT.replace(Some(own))));
        work()
    }
}

/// Runs `work` with the context's [`Globals`], if it has any.
pub(super) fn within<T>(context: &Value, work: impl FnOnce() -> T) -> T {
    Globals::enter(context.get_attr(GLOBALS).ok().and_then(|own| own.downcast_object()), work)
}
