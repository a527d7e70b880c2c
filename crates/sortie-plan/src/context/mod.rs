//! The names that templates see. A context is lazy, and cheap to build.

pub(crate) mod bounds;
mod definition;
mod filtered_secrets;
pub(crate) mod reach;
mod results;
mod root;
mod skipped_secrets;
mod subject;
mod surroundings;
mod titles;

use std::collections::HashMap;
use std::fmt;
use std::hash::Hash;
use std::sync::{Arc, Mutex, OnceLock, PoisonError, Weak};

use sortie_inventory::{Selector, Surroundings};
use sortie_syntax::template::Globals;
use sortie_syntax::{Diagnostic, DiagnosticKind, Span, Value, value};

use self::definition::LoopKey;
pub use self::definition::PinKey;
pub(crate) use self::results::missing_barrier;
use self::root::ContextRoot;
pub(crate) use self::titles::tags_in;
use crate::model::vars::VarView;
use crate::program::Binding;
use crate::{HostId, Program, Scope, ScopeId, StepId};

/// The error for reading something that only a real run knows.
pub fn decided_at_run_time(message: impl Into<String>) -> Diagnostic {
    Diagnostic::error("run::decided_at_run_time", message).of_kind(DiagnosticKind::DecidedAtRunTime)
}

/// Every top-level name in templates, except for loop items.
pub(crate) const NAMES: [&str; 10] =
    ["params", "vars", "secrets", "host", "hosts", "facts", "steps", "result", "failure", "run"];

/// The values that templates get from a run.
pub trait Live: Send + Sync {
    /// Returns a map with `status`, `ok`, `stdout`, …, `items` and `outputs`. `items` are the indexes of the loops that
    /// enclose `step`. The context adds `hosts`, and picks the host if the step ran on a single other host.
    fn result(&self, step: StepId, host: HostId, items: &[u32]) -> Value;
    /// The result may be a [`value::failed`], which is never cached.
    fn facts(&self, host: HostId) -> Value;
    fn secret(&self, scope: ScopeId, name: &str) -> Value;
    /// Returns `id`, `started_at`, `scheduled_at` and `dry_run`, and in `finally` and `notify` also `status` and
    /// `hosts`. If this is a [`value::failed`], so is `now()`.
    fn run(&self) -> Value;

    /// The hooks that mask the values which templates derive from secrets.
    fn globals(&self) -> Option<Arc<Globals>> {
        None
    }

    /// The number of the latest attempt at a group.
    fn attempt(&self, _group: StepId, _host: HostId, _items: &[u32]) -> u32 {
        1
    }

    /// Whether the template being evaluated has read incomplete output, which only `print` may do.
    fn has_read_incomplete_output(&self) -> bool {
        false
    }

    /// Called when a var has read the time or some facts. A resume must pass the value to [`Contexts::restore_pin`].
    fn pinned(&self, _key: &PinKey, _value: &Value) {}
}

/// Stands in for a run. Each answer fails with [`decided_at_run_time`], except that secrets are `***`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Offline;

pub(crate) fn undecided(what: &str) -> Value {
    value::failed(decided_at_run_time(format!("{what} is decided at run time")))
}

/// Stands in for the clock, and fails with an `error`.
pub(crate) fn no_clock(error: fn(&'static str) -> Diagnostic) -> Value {
    Value::from_function(move || -> Result<Value, _> {
        Err(value::error(error("the time is decided at run time")))
    })
}

impl Live for Offline {
    fn result(&self, _: StepId, _: HostId, _: &[u32]) -> Value {
        undecided("a step's result")
    }

    fn facts(&self, _: HostId) -> Value {
        undecided("a fact")
    }

    fn secret(&self, _: ScopeId, _: &str) -> Value {
        Value::from("***")
    }

    fn run(&self) -> Value {
        undecided("`run`")
    }
}

/// Like [`Offline`], but reading a secret fails too.
pub(crate) struct OfflineWithoutSecrets;

impl Live for OfflineWithoutSecrets {
    fn result(&self, step: StepId, host: HostId, items: &[u32]) -> Value {
        Offline.result(step, host, items)
    }

    fn facts(&self, host: HostId) -> Value {
        Offline.facts(host)
    }

    fn secret(&self, _: ScopeId, _: &str) -> Value {
        undecided("a secret")
    }

    fn run(&self) -> Value {
        Offline.run()
    }
}

/// Where a template is evaluated.
#[derive(Clone, Debug)]
pub struct Site {
    pub step: StepId,
    pub host: HostId,
    /// The item of each enclosing loop, outermost first, and then the step's own item if it has one yet.
    pub items: Vec<Item>,
    pub result: Option<Value>,
    /// If this is unset, templates see `failure` as none.
    pub failure: Option<Value>,
    /// The step is evaluated ahead of its turn, so the time is not known.
    pub early: bool,
}

impl Site {
    /// A site outside any loop or handler.
    pub fn new(step: StepId, host: HostId) -> Site {
        Site { step, host, items: Vec::new(), result: None, failure: None, early: false }
    }
}

#[derive(Clone, Debug)]
pub struct Item {
    pub index: u32,
    pub value: Value,
}

/// Makes the contexts of one run, and keeps what they have in common.
#[derive(Clone)]
pub struct Contexts {
    shared: Arc<Shared>,
    /// Definitions that are the same for each item of a loop. The pointer is weak, since a value may hold a context.
    in_loops: Weak<Cache<LoopKey, Value>>,
    /// This owns `in_loops`, except in the copy that a context holds.
    _owner: Option<Arc<Cache<LoopKey, Value>>>,
}

struct Shared {
    program: Arc<Program>,
    live: Arc<dyn Live>,
    /// Without an inventory, everything about hosts is decided at run time.
    hosts_known: bool,
    /// Whether `live` is told of new pins.
    records_pins: bool,
    /// The params of each scope, or `None` if some param differs by host.
    fixed_params: Vec<Option<Value>>,
    vars: Cache<(ScopeId, usize, Option<HostId>), Value>,
    pins: Cache<PinKey, Value>,
    /// Indexed by [`ScopeId`].
    surroundings: Vec<OnceLock<Arc<Surroundings>>>,
    host_names: OnceLock<Value>,
    lists: Cache<(ScopeId, String), Value>,
    delegates: Cache<String, HostId>,
}

impl fmt::Debug for Contexts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Contexts").finish_non_exhaustive()
    }
}

impl Contexts {
    pub fn new(program: Arc<Program>, live: Arc<dyn Live>) -> Self {
        Self::with_hosts(program, live, true)
    }

    /// Unless `hosts_known`, all that a template asks about hosts is decided at run time.
    pub fn with_hosts(program: Arc<Program>, live: Arc<dyn Live>, hosts_known: bool) -> Self {
        Self::build(program, live, hosts_known, true)
    }

    /// Contexts for guesses about later steps. They share no value with a run's own, and tell `live` of no pin.
    pub fn for_guesses(program: Arc<Program>, live: Arc<dyn Live>) -> Self {
        Self::build(program, live, true, false)
    }

    fn build(
        program: Arc<Program>,
        live: Arc<dyn Live>,
        hosts_known: bool,
        records_pins: bool,
    ) -> Self {
        let fixed_params = program.scopes.iter().map(fixed_params).collect();
        let shared = Arc::new(Shared {
            surroundings: vec![OnceLock::new(); program.scopes.len()],
            program,
            live,
            hosts_known,
            records_pins,
            fixed_params,
            vars: Cache::default(),
            pins: Cache::default(),
            host_names: OnceLock::new(),
            lists: Cache::default(),
            delegates: Cache::default(),
        });
        Self { shared, in_loops: Weak::new(), _owner: None }.afresh()
    }

    /// A copy that has forgotten every value which may depend on a step's result.
    pub fn afresh(&self) -> Self {
        let owner = Arc::default();
        Self { shared: self.shared.clone(), in_loops: Arc::downgrade(&owner), _owner: Some(owner) }
    }

    fn unowned(&self) -> Self {
        Self { _owner: None, ..self.clone() }
    }

    pub fn program(&self) -> &Arc<Program> {
        &self.shared.program
    }

    /// Restores a value that [`Live::pinned`] received in an earlier session.
    pub fn restore_pin(&self, key: PinKey, value: Value) {
        self.shared.pins.insert(key, value);
    }

    /// Pins `value` under `key`, unless another task came first, and returns the pinned value.
    fn pin(&self, key: PinKey, value: Value) -> Value {
        let mut pins = self.shared.pins.0.lock().unwrap_or_else(PoisonError::into_inner);
        // This is called under the lock, so that no task can use a pin that is not yet in the journal's queue.
        let tell = |key: &PinKey| {
            if self.shared.records_pins {
                self.shared.live.pinned(key, &value);
            }
            value
        };
        pins.entry(key).or_insert_with_key(tell).clone()
    }

    /// The context for the step's own templates.
    pub fn at(&self, site: Site) -> Value {
        self.in_scope(self.shared.program[site.step].scope, site)
    }

    /// The context for reading the results of a group's steps. Those of an included plan have that plan's names.
    pub fn inside(&self, site: Site) -> Value {
        self.in_scope(self.shared.program.scope_inside(site.step), site)
    }

    pub(crate) fn in_scope(&self, scope: ScopeId, site: Site) -> Value {
        Value::from_object(ContextRoot::new(self.unowned(), scope, site))
    }

    /// The context for a var's own templates.
    pub(crate) fn seen_from(&self, site: Site, view: VarView) -> Value {
        let scope = self.shared.program[site.step].scope;
        let mut root = ContextRoot::new(self.unowned(), scope, site);
        root.view = view;
        Value::from_object(root)
    }

    /// A plan's outputs on one host, as plain data. `items` are the items of the scope's root.
    pub fn outputs(
        &self,
        scope: ScopeId,
        host: HostId,
        items: Vec<Item>,
    ) -> Result<Value, Diagnostic> {
        let Scope { root, outputs, .. } = &self.shared.program[scope];
        let context = self.in_scope(scope, Site { items, ..Site::new(*root, host) });
        let evaluated = outputs.iter().map(|(name, data)| {
            let plain = value::resolve(&data.evaluate(&context)?);
            Ok((name, plain.map_err(|problem| problem.at(data.span(), "in this output"))?))
        });
        Ok(Value::from_pairs(evaluated.collect::<Result<Vec<_>, Diagnostic>>()?))
    }

    /// The one host that a selector names.
    pub fn delegate(&self, selector: &str, span: &Span) -> Result<HostId, Diagnostic> {
        let find = || match self.select(selector)?[..] {
            [host] => Ok(host),
            ref hosts => {
                let message =
                    format!("`{selector}` selects {} hosts, and one is needed", hosts.len());
                let help = match hosts {
                    [] => "add a host to it in the inventory",
                    _ => "pick one of a group by position, as in `web[0]`",
                };
                Err(Diagnostic::error("plan::not_one_host", message).help(help))
            }
        };
        self.shared
            .delegates
            .get_or(selector.to_owned(), find)
            .map_err(|problem| problem.at(span, ""))
    }

    fn select(&self, text: &str) -> Result<Vec<HostId>, Diagnostic> {
        let selection = Selector::parse(text, None)?.select(&self.shared.program.inventory)?;
        if !selection.undecided.is_empty() {
            let message = format!("`{text}` selects by facts, which only `targets` can do");
            return Err(Diagnostic::error("plan::facts_in_selector", message)
                .help("select by name, group or inventory variable"));
        }
        Ok(selection.hosts)
    }

    /// The value of `hosts('SELECTOR')`.
    fn list_hosts(&self, scope: ScopeId, selector: &str) -> Value {
        if !self.shared.hosts_known {
            return undecided("the inventory");
        }
        // The files without `defaults` share their lists.
        let scope = if self.program()[scope].defaults.is_empty() { ScopeId::ROOT } else { scope };
        let value = |host| self.shared.program.inventory.host_value(host, self.surroundings(scope));
        let list = || Ok(self.select(selector)?.into_iter().map(value).collect());
        self.shared.lists.get_or((scope, selector.to_owned()), list).unwrap_or_else(value::failed)
    }
}

fn fixed_params(scope: &Scope) -> Option<Value> {
    let fixed = scope.params.iter().map(|(name, binding)| match binding {
        Binding::Fixed(value) => Some((name, value.clone())),
        Binding::PerHost(_) => None,
    });
    fixed.collect::<Option<Vec<_>>>().map(Value::from_pairs)
}

/// Caches values, but not failures. The lock is not held while a value is made, since that may need another value.
#[derive(Debug)]
pub(crate) struct Cache<K, V>(Mutex<HashMap<K, V>>);

impl<K, V> Default for Cache<K, V> {
    fn default() -> Self {
        Cache(Mutex::default())
    }
}

impl<K: Hash + Eq, V: Clone> Cache<K, V> {
    fn get(&self, key: &K) -> Option<V> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).get(key).cloned()
    }

    fn insert(&self, key: K, value: V) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).insert(key, value);
    }

    pub fn get_or(
        &self,
        key: K,
        make: impl FnOnce() -> Result<V, Diagnostic>,
    ) -> Result<V, Diagnostic> {
        match self.get(&key) {
            Some(value) => Ok(value),
            None => make().inspect(|value| self.insert(key, value.clone())),
        }
    }
}

#[derive(Clone, Debug)]
pub enum Decision {
    Skip,
    Run,
    /// Each item, and whether its `if` holds.
    Each(Vec<(Value, bool)>),
}

/// Evaluates `if` and `foreach` together. An `if` that doesn't read the item goes first, so that it
/// can guard the list.
pub fn decide(contexts: &Contexts, site: &Site) -> Result<Decision, Diagnostic> {
    let program = contexts.program();
    let step = &program[site.step];
    let mut site = site.clone();
    site.items.truncate(program.graph.enclosing_loops(site.step));
    let holds = |site: Site| match (&step.condition, &step.candidate) {
        (Some(condition), _) => condition.holds(&contexts.at(site)),
        (None, Some(candidate)) => candidate.is_chosen(&step.folder, &contexts.at(site)),
        (None, None) => Ok(true),
    };
    if !step.condition_per_item && !holds(site.clone())? {
        return Ok(Decision::Skip);
    }
    let Some(foreach) = &step.foreach else { return Ok(Decision::Run) };
    let items = foreach.items(&contexts.at(site.clone()))?;
    let each = (0..).zip(items).map(|(index, value)| {
        if !step.condition_per_item {
            return Ok((value, true));
        }
        let mut site = site.clone();
        site.items.push(Item { index, value: value.clone() });
        Ok((value, holds(site)?))
    });
    each.collect::<Result<_, _>>().map(Decision::Each)
}
