//! `steps.ID` and `steps.ID.hosts`.

use std::sync::Arc;

use sortie_syntax::minijinja::value::{Enumerator, Object, ValueKind};
use sortie_syntax::{Diagnostic, Value, value};

use super::root::ContextRoot;
use crate::result_reads::check_late_read;
use crate::{HostId, Program, Section, StepId, Wait};

#[derive(Clone, Debug)]
pub(super) struct StepResult {
    root: Arc<ContextRoot>,
    step: StepId,
}

impl StepResult {
    pub fn read(root: &Arc<ContextRoot>, step: StepId) -> Value {
        let (program, reader) = (root.program(), root.site.step);
        // The reads of any other template were known in time to order the steps.
        if program[reader].action.has_hidden_reads()
            && program[reader].scope == root.scope
            && let Err(problem) = check_late_read(program, reader, step)
        {
            return value::failed(problem);
        }
        Value::from_object(StepResult { root: Arc::clone(root), step })
    }

    fn hosts(&self) -> &[HostId] {
        &self.root.program().graph[self.step].hosts
    }

    fn on(&self, host: HostId) -> Value {
        let loops = self.root.program().graph.enclosing_loops(self.step);
        let items: Vec<u32> =
            self.root.site.items.iter().take(loops).map(|item| item.index).collect();
        self.root.contexts.shared.live.result(self.step, host, &items)
    }

    /// Writing `steps.ID.hosts` makes a barrier, but a form such as `steps[NAME].hosts` is not detected. Handlers,
    /// `finally` and the keys of an enclosing group have rules of their own.
    fn has_ended_everywhere(&self) -> bool {
        let graph = &self.root.program().graph;
        for reader in graph.lineage(self.root.site.step) {
            let node = &graph[reader];
            let is_sibling = |&step: &StepId| graph[step].parent == node.parent;
            match graph.lineage(self.step).find(is_sibling) {
                Some(step) if node.parent.is_some() && graph[step].section == node.section => {
                    let mut needs = graph.needs(reader);
                    return step == reader
                        || node.barrier
                        || needs.any(|need| need == (step, Wait::Barrier));
                }
                None if node.section == Section::Steps => {}
                _ => break,
            }
        }
        true
    }

    /// This host's result, or the result of the step's only host.
    fn own(&self) -> Value {
        let host = self.root.site.host;
        match self.hosts() {
            hosts if hosts.binary_search(&host).is_ok() => self.on(host),
            [only] => self.on(*only),
            [] => skipped(),
            _ => value::failed(self.root.program().result_is_ambiguous(self.step)),
        }
    }
}

pub(crate) fn missing_barrier() -> Diagnostic {
    let message = "the other hosts' results can't be read here, since nothing waits for them";
    Diagnostic::error("plan::unreadable_step", message)
}

/// The result of a step that has no host.
fn skipped() -> Value {
    let flags = [("ok", false), ("failed", false), ("skipped", true), ("changed", false)];
    let flags = flags.map(|(name, flag)| (name, Value::from(flag)));
    let rest = [("status", "skipped".into()), ("attempts", 0.into()), ("duration_s", 0.0.into())];
    Value::from_pairs(flags.into_iter().chain(rest))
}

impl Program {
    /// The error for reading a step of several hosts from a host that is not among them.
    pub(crate) fn result_is_ambiguous(&self, step: StepId) -> Diagnostic {
        let id = self[step].key.rsplit('/').next().unwrap_or_default();
        let count = self.graph[step].hosts.len();
        let message =
            format!("`{id}` runs on {count} other hosts, so it has no one result to read");
        Diagnostic::error("plan::ambiguous_result", message).help(format!(
            "`steps.{id}.hosts` maps each of them to its result; or give the step one host"
        ))
    }
}

impl Object for StepResult {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        if key.as_str() == Some("hosts") {
            if !self.has_ended_everywhere() {
                let help = "write `steps.ID.hosts` in full, or give this step `barrier: true`";
                return Some(value::failed(missing_barrier().help(help)));
            }
            return Some(Value::from_object(AllHosts(StepResult::clone(self))));
        }
        let own = self.own();
        if own.kind() == ValueKind::Invalid {
            return Some(own);
        }
        own.as_object()?.get_value(key)
    }

    // `hosts` is left out, so that printing a result doesn't print every host's.
    fn enumerate(self: &Arc<Self>) -> Enumerator {
        match self.own().try_iter() {
            Ok(keys) => Enumerator::Values(keys.collect()),
            // Reading this key gives the failure.
            Err(_) => Enumerator::Str(&["status"]),
        }
    }
}

#[derive(Debug)]
struct AllHosts(StepResult);

impl Object for AllHosts {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let host = self.0.root.program().inventory.find(key.as_str()?)?;
        self.0.hosts().binary_search(&host).ok().map(|_| self.0.on(host))
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        let inventory = &self.0.root.program().inventory;
        Enumerator::Values(self.0.hosts().iter().map(|&host| inventory.name(host).into()).collect())
    }

    fn enumerator_len(self: &Arc<Self>) -> Option<usize> {
        Some(self.0.hosts().len())
    }
}
