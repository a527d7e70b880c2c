//! What a run tells every template that it evaluates, whichever context that has.
//!
//! A plan's context carries it. An inventory variable's does not, so it holds for the whole thread
//! while a template that has it is evaluated.

use std::cell::RefCell;
use std::fmt::Debug;
use std::ops::Range;
use std::sync::Arc;

use jiff::Timestamp;
use minijinja::Value;
use minijinja::value::Object;

/// The name under which a context gives its [`Ambient`].
pub const AMBIENT: &str = "__ambient";

/// The texts that must not be shown.
pub trait KnownSecrets: Debug + Send + Sync {
    fn is_empty(&self) -> bool;
    /// Where they stand in `text`, by start. They may overlap.
    fn find(&self, text: &str) -> Vec<Range<usize>>;
    /// Takes many at once, since each call may have to index them anew.
    fn add(&self, secrets: &[&str]);
}

#[derive(Debug)]
pub struct Ambient {
    /// It is told what templates make of its secrets.
    pub secrets: Arc<dyn KnownSecrets>,
    /// The time, for a template whose context has no clock.
    pub time: Option<Timestamp>,
}

impl Object for Ambient {}

thread_local!(static CURRENT: RefCell<Option<Arc<Ambient>>> = const { RefCell::new(None) });

/// Puts the outer one back, also after a panic.
struct Outer(Option<Arc<Ambient>>);

impl Drop for Outer {
    fn drop(&mut self) {
        CURRENT.set(self.0.take());
    }
}

impl Ambient {
    /// That of the template being evaluated. A lazy value keeps it, since it may be read afterwards.
    pub fn current() -> Option<Arc<Self>> {
        CURRENT.with_borrow(Clone::clone)
    }

    /// Does `work` with `own`, or else with the current one.
    pub fn enter<T>(own: Option<Arc<Self>>, work: impl FnOnce() -> T) -> T {
        let _outer = own.map(|own| Outer(CURRENT.replace(Some(own))));
        work()
    }
}

/// Does `work` with the context's [`Ambient`], if it has one.
pub(super) fn within<T>(context: &Value, work: impl FnOnce() -> T) -> T {
    Ambient::enter(context.get_attr(AMBIENT).ok().and_then(|own| own.downcast_object()), work)
}
