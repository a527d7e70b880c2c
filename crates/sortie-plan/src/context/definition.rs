//! Gives a var, or a param that `with` passes, one value for each host.
//!
//! What a definition reads of the clock and of the facts is pinned at its first use. All else that
//! it can read stays as it is, or is meant to change: the item, and the results of a new attempt.
//! So a resume gets the same value from the pins alone, and no secret has to be stored.

use std::sync::Arc;

use indexmap::IndexMap;
use jiff::Timestamp;
use sortie_syntax::minijinja::value::{Enumerator, Object, ValueKind};
use sortie_syntax::template::CLOCK;
use sortie_syntax::{Data, Diagnostic, Value};

use super::bounds;
use super::frame::Frame;
use crate::written::{path_of, root_of};
use crate::{HostId, StepId};

/// The host, unless all hosts share it, and a name that stays the same for a resume.
pub(super) type PinKey = (Option<HostId>, String);

/// The context of one definition.
#[derive(Debug)]
struct Definition {
    frame: Arc<Frame>,
    /// Such as `db/vars.release`.
    name: String,
    data: Data,
}

pub(super) fn evaluate(frame: &Arc<Frame>, name: String, data: &Data) -> Result<Value, Diagnostic> {
    let definition = Arc::new(Definition { frame: Arc::clone(frame), name, data: data.clone() });
    let value = bounds::evaluate(data, &Value::from_dyn_object(Arc::clone(&definition)))?;
    if data.references().iter().any(|reference| root_of(reference) == "facts") {
        definition.pin_facts();
    }
    Ok(value)
}

impl Definition {
    /// Tells apart the items, attempts and failures that the definition reads. None if it reads
    /// `result`, which is new each time.
    fn key(&self, input: &str) -> Option<PinKey> {
        let Frame { site, scope, contexts, .. } = &*self.frame;
        let program = self.frame.program();
        let (mut host, mut depth, mut failure) = (None, 0, String::new());
        let mut steps: Vec<StepId> = Vec::new();
        for (scope, reference) in program.follow(*scope, self.data.references()) {
            match path_of(reference)[..] {
                ["params" | "vars" | "secrets" | "hosts" | "run", ..] | [] => continue,
                ["result", ..] => return None,
                ["host" | "facts", ..] => {}
                ["failure", ..] => {
                    let step = site.failure.as_ref().and_then(|it| it.get_attr("step").ok());
                    failure = step.map(|step| format!(" after {step}")).unwrap_or_default();
                }
                ["steps", id, ..] => steps.extend(program[scope].step(id)),
                ["steps"] => steps.push(site.step),
                [item, ..] => {
                    depth = depth.max(self.frame.loop_of(scope, item).map_or(0, |at| at + 1));
                }
            }
            host = Some(site.host);
        }
        let graph = &program.graph;
        let indexes = |depth| site.items.iter().take(depth).map(|item| item.index).collect();
        let mut key = format!("{input} of {}{failure}", self.name);
        let depth = steps.iter().map(|&step| graph.loops_round(step)).fold(depth, usize::max);
        let items: Vec<u32> = indexes(depth);
        key.extend(items.iter().map(|index| format!("[{index}]")));
        let groups = steps.iter().flat_map(|&step| graph.lineage(step).skip(1));
        for group in groups.filter(|&group| graph[group].retry.is_some()) {
            let attempt =
                contexts.0.live.attempt(group, site.host, &indexes(graph.loop_depth(group)));
            key += &format!("#{attempt}");
        }
        Some((host, key))
    }

    fn clock(&self) -> Value {
        let contexts = &self.frame.contexts;
        let key = self.key("time");
        let pinned = key.as_ref().and_then(|key| contexts.0.pins.get(key));
        if pinned.is_none()
            && let Some(refusal) = self.frame.clock_refusal()
        {
            return refusal;
        }
        let now = || Value::from(Timestamp::now().to_string());
        let time = pinned.unwrap_or_else(|| key.map_or_else(now, |key| contexts.pin(key, now())));
        Value::from_function(move || time.clone())
    }

    /// Pins the facts that the definition names, as far as they have been gathered.
    fn pin_facts(&self) {
        let contexts = &self.frame.contexts;
        let Some(key) = self.key("facts").filter(|key| contexts.0.pins.get(key).is_none()) else {
            return;
        };
        let live = contexts.0.live.facts(self.frame.site.host);
        let paths: Vec<_> = self.data.references().iter().map(path_of).collect();
        let paths = paths.iter().filter_map(|path| path.strip_prefix(&["facts"]));
        let facts = named(&live, paths.collect());
        if !facts.is_empty() {
            contexts.pin(key, Value::from_pairs(facts));
        }
    }
}

/// The parts of `map` that `paths` lead to. Facter's facts are far too many to keep all.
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
        let live = self.frame.get_value_by_str(name)?;
        let key = (name == "facts").then(|| self.key("facts")).flatten();
        Some(match key.and_then(|key| self.frame.contexts.0.pins.get(&key)) {
            Some(pinned) => Value::from_object(Facts { pinned, live }),
            None => live,
        })
    }
}

/// The pinned facts, and behind them those that had not been gathered then.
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
