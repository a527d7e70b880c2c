//! Gives a var, or a param that `with` passes, one value for each host.
//!
//! The time and the facts that a definition reads are pinned at its first use. Everything else that it can read either
//! stays the same or is meant to change, like the item and the results of a new attempt. So a resume gets the same
//! value from the pins alone, and no secret has to be stored.

use std::sync::Arc;

use indexmap::IndexMap;
use jiff::Timestamp;
use sortie_syntax::minijinja::value::{Enumerator, Object, ValueKind};
use sortie_syntax::template::CLOCK;
use sortie_syntax::{Data, Diagnostic, Value};

use super::bounds;
use super::root::ContextRoot;
use crate::uses::{path_of, root_of};
use crate::{HostId, StepId};

/// Names a value that stays the same for a resume.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PinKey {
    /// This is `None` if all hosts share the value.
    pub host: Option<HostId>,
    /// The step or the plan that has the definition, or the step that includes that plan.
    pub step: StepId,
    pub name: String,
}

/// The context of one definition.
#[derive(Debug)]
pub(super) struct Definition {
    root: Arc<ContextRoot>,
    /// The step or the plan that has the definition, or the step that includes that plan.
    owner: StepId,
    /// The name in that plan, such as `vars.release`.
    name: String,
    data: Data,
}

/// The step that reads a definition, the host, and whatever distinguishes the definition's values there.
pub(super) type LoopKey = (StepId, HostId, bool, String);

/// What a definition reads that can differ from one task to the next.
#[derive(Default)]
struct Inputs {
    by_host: bool,
    failure: bool,
    steps: Vec<StepId>,
    /// How many of the site's items it reads, counted from the outermost.
    depth: usize,
}

impl Definition {
    pub fn new(root: Arc<ContextRoot>, owner: StepId, name: String, data: &Data) -> Arc<Self> {
        Arc::new(Definition { root, owner, name, data: data.clone() })
    }

    pub fn evaluate(self: &Arc<Self>) -> Result<Value, Diagnostic> {
        let value = bounds::evaluate(&self.data, &Value::from_dyn_object(Arc::clone(self)))?;
        if self.data.references().iter().any(|reference| root_of(reference) == "facts") {
            self.pin_facts();
        }
        Ok(value)
    }

    /// Calls `make` once for all of `reader`'s items that the definition does not depend on.
    pub fn once_per_loop(
        &self,
        reader: StepId,
        make: impl FnOnce() -> Result<Value, Diagnostic>,
    ) -> Result<Value, Diagnostic> {
        let shared = &self.root.contexts.shared;
        let Some((key, kept)) = self.loop_key(reader).zip(self.root.contexts.in_loops.upgrade())
        else {
            return make();
        };
        if let Some(value) = kept.get(&key) {
            return Ok(value);
        }
        let value = make()?;
        if !shared.live.has_read_incomplete_output() {
            kept.insert(key, value.clone());
        }
        Ok(value)
    }

    /// Returns `None` if each item may get a different value.
    fn loop_key(&self, reader: StepId) -> Option<LoopKey> {
        let (site, graph) = (&self.root.site, &self.root.program().graph);
        site.items.first()?;
        let inputs = self.inputs()?;
        let is_under_way = graph.lineage(reader).any(|step| inputs.steps.contains(&step));
        if inputs.failure || is_under_way || inputs.depth >= site.items.len() {
            return None;
        }
        let attempts = self.attempts(&[inputs.steps, vec![reader]].concat());
        let key =
            format!("{}/{}{:?}{attempts}", self.owner.0, self.name, self.indexes(inputs.depth));
        Some((reader, site.host, site.early, key))
    }

    /// Returns `None` if the definition reads `result`, which is new each time.
    fn inputs(&self) -> Option<Inputs> {
        let program = self.root.program();
        let mut inputs = Inputs::default();
        let reads = self.root.scope().plan.with_var_keys(self.root.view, self.data.references());
        for (scope, reference) in program.follow(self.root.scope, &reads) {
            match path_of(reference)[..] {
                ["params" | "vars" | "secrets" | "hosts" | "run", ..] | [] => continue,
                ["result", ..] => return None,
                ["host" | "facts", ..] => {}
                ["failure", ..] => inputs.failure = true,
                ["steps", id, ..] => inputs.steps.extend(program[scope].step(id)),
                ["steps"] => inputs.steps.push(self.root.site.step),
                [item, ..] => {
                    let depth = self.root.loop_of(scope, item).map_or(0, |at| at + 1);
                    inputs.depth = inputs.depth.max(depth);
                }
            }
            inputs.by_host = true;
        }
        let depths = inputs.steps.iter().map(|&step| program.graph.enclosing_loops(step));
        inputs.depth = depths.fold(inputs.depth, usize::max);
        Some(inputs)
    }

    /// A key that distinguishes the items, attempts and failures that the definition reads.
    fn key(&self, input: &str) -> Option<PinKey> {
        let (site, inputs) = (&self.root.site, self.inputs()?);
        let mut key = format!("{input} of {}", self.name);
        let failure = site.failure.as_ref().filter(|_| inputs.failure);
        key.extend(
            failure.and_then(|it| it.get_attr("step").ok()).map(|it| format!(" after {it}")),
        );
        key.extend(self.indexes(inputs.depth).iter().map(|index| format!("[{index}]")));
        key += &self.attempts(&inputs.steps);
        Some(PinKey { host: inputs.by_host.then_some(site.host), step: self.owner, name: key })
    }

    fn indexes(&self, depth: usize) -> Vec<u32> {
        self.root.site.items.iter().take(depth).map(|item| item.index).collect()
    }

    /// The latest attempt at each retried group that holds one of `steps`.
    fn attempts(&self, steps: &[StepId]) -> String {
        let ContextRoot { site, contexts, .. } = &*self.root;
        let graph = &self.root.program().graph;
        let groups = steps.iter().flat_map(|&step| graph.lineage(step).skip(1));
        let attempt = |group| {
            let items = self.indexes(graph.loop_depth(group));
            format!("#{}", contexts.shared.live.attempt(group, site.host, &items))
        };
        groups.filter(|&group| graph[group].retry.is_some()).map(attempt).collect()
    }

    fn clock(&self) -> Value {
        let contexts = &self.root.contexts;
        let key = self.key("time");
        let pinned = key.as_ref().and_then(|key| contexts.shared.pins.get(key));
        if pinned.is_none()
            && let Some(refusal) = self.root.clock_refusal()
        {
            return refusal;
        }
        let now = || Value::from(Timestamp::now().to_string());
        let time = pinned.unwrap_or_else(|| key.map_or_else(now, |key| contexts.pin(key, now())));
        Value::from_function(move || time.clone())
    }

    /// Pins the facts that the definition names, as far as they have been gathered.
    fn pin_facts(&self) {
        let contexts = &self.root.contexts;
        let Some(key) = self.key("facts").filter(|key| contexts.shared.pins.get(key).is_none())
        else {
            return;
        };
        let live = contexts.shared.live.facts(self.root.site.host);
        let paths: Vec<_> = self.data.references().iter().map(path_of).collect();
        let paths = paths.iter().filter_map(|path| path.strip_prefix(&["facts"]));
        let facts = named(&live, paths.collect());
        if !facts.is_empty() {
            contexts.pin(key, Value::from_pairs(facts));
        }
    }
}

/// The parts of `map` that `paths` lead to. Facter has far too many facts to keep them all.
fn named(map: &Value, paths: Vec<&[&str]>) -> IndexMap<String, Value> {
    let part = |key: Value| {
        let name = key.as_str()?;
        let inner: Vec<&[&str]> = (paths.iter())
            .filter_map(
                |path| if path.is_empty() { Some(*path) } else { path.strip_prefix(&[name]) },
            )
            .collect();
        let part = map.get_item(&key).ok().filter(|_| !inner.is_empty())?;
        match part.kind() {
            ValueKind::Undefined | ValueKind::Invalid => None,
            ValueKind::Map => Some((name.to_owned(), Value::from_pairs(named(&part, inner)))),
            _ => Some((name.to_owned(), part)),
        }
    };
    map.try_iter().into_iter().flatten().filter_map(part).collect()
}

impl Object for Definition {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.get_value_by_str(key.as_str()?)
    }

    fn get_value_by_str(self: &Arc<Self>, name: &str) -> Option<Value> {
        if name == CLOCK {
            return Some(self.clock());
        }
        let live = self.root.get_value_by_str(name)?;
        let key = (name == "facts").then(|| self.key("facts")).flatten();
        Some(match key.and_then(|key| self.root.contexts.shared.pins.get(&key)) {
            Some(pinned) => Value::from_object(Facts { pinned, live }),
            None => live,
        })
    }
}

/// The pinned facts. A fact that had not been gathered when they were pinned comes from the live facts.
#[derive(Debug)]
struct Facts {
    pinned: Value,
    live: Value,
}

impl Object for Facts {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        [&self.pinned, &self.live].into_iter().find_map(|facts| facts.as_object()?.get_value(key))
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Values(self.live.try_iter().into_iter().flatten().collect())
    }
}
