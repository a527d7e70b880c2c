//! Refuses a path in which a value has left a gap.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use indexmap::IndexMap;
use sortie_syntax::minijinja::value::{Enumerator, Object};
use sortie_syntax::template::gaps::{self, Allowed, is_same_path, with_marks};
use sortie_syntax::{Data, Diagnostic, Text, Value, value};

use crate::context::{Cache, NAMES, bounds};
use crate::model::vars::VarView;
use crate::program::Binding;
use crate::uses::Dependence;
use crate::{Action, Contexts, HostId, Item, Program, ScopeId, Site, StepId};

/// Checks the paths that are written on one step.
#[derive(Clone, Debug)]
pub struct PathGuard {
    pub contexts: Contexts,
    pub marked: Arc<MarkedValues>,
    pub site: Site,
    /// The guard of the step that includes this plan with an inventory of its own.
    pub caller: Option<Arc<PathGuard>>,
}

/// What the guards of one program share, so that a loop's list is not evaluated for each item.
#[derive(Debug, Default)]
pub struct MarkedValues {
    /// The vars and params that are the same for every task of a host, or of all hosts.
    definitions: Cache<(ScopeId, Names, String, Option<HostId>), Value>,
    lists: Mutex<HashMap<LoopKey, Items>>,
}

/// A step, a host, and the indexes of the loops around the step.
type LoopKey = (StepId, HostId, Vec<u32>);
/// Each item, plain and marked.
type Items = Arc<[(Value, Value)]>;

impl PathGuard {
    /// Checks `rendered`, which is the result of `path`, the template of `key`.
    pub fn check(
        &self,
        key: &str,
        path: &Text,
        rendered: &str,
        allowed: Allowed,
    ) -> Result<(), Diagnostic> {
        let Some(context) = self.context(path) else { return Ok(()) };
        let help = "this step deletes or copies a whole folder, and this path may name another than \
                    was meant; give each value a name, and drop its last `/`: where the path needs \
                    one, write it after the `}}`";
        let gap = gaps::find(path, rendered, &context, allowed);
        gap.map_or(Ok(()), |gap| Err(incomplete(key, path, rendered, gap).help(help)))
    }

    /// Checks the last component, for a step that sets the mode or the owner of what `path` names.
    pub fn check_last(&self, key: &str, path: &Text, rendered: &str) -> Result<(), Diagnostic> {
        let help = "the mode or the owner would go to a folder above; give the value a name";
        let gap = self.context(path).and_then(|context| gaps::find_last(path, rendered, &context));
        gap.map_or(Ok(()), |gap| Err(incomplete(key, path, rendered, gap).help(help)))
    }

    /// Refuses a path in which a value is none. Every guarded path gets this check.
    pub(crate) fn check_none(&self, path: &Text, rendered: &str) -> Result<(), Diagnostic> {
        if !self.context(path).is_some_and(|context| gaps::holds_none(path, rendered, &context)) {
            return Ok(());
        }
        let message = format!("a value in the path `{rendered}` is none");
        Err(Diagnostic::error("plan::incomplete_path", message)
            .at(path.span(), "")
            .help("give it a value, or skip the step with an `if`"))
    }

    /// Returns `None` for a path that holds no template.
    fn context(&self, path: &Text) -> Option<Value> {
        path.as_literal().is_none().then(|| Marking::new(self.clone(), 0).context())
    }
}

fn incomplete(key: &str, path: &Text, rendered: &str, gap: &str) -> Diagnostic {
    let gap = if gap.is_empty() { "empty".to_owned() } else { format!("as `{gap}`") };
    let message = format!("a value leaves a component of `{key}` {gap}, in `{rendered}`");
    Diagnostic::error("plan::incomplete_path", message).at(path.span(), "")
}

/// A step's context, in which vars, items and what `with` gives are evaluated again, with marks.
#[derive(Debug)]
struct Marking {
    guard: PathGuard,
    scope: ScopeId,
    view: VarView,
    plain: Value,
    depth: usize,
    /// The vars and params that differ by task.
    definitions: Cache<(Names, String), Value>,
}

impl Marking {
    fn new(guard: PathGuard, depth: usize) -> Arc<Self> {
        let view = guard.contexts.program()[guard.site.step].vars;
        Self::seen_from(guard, depth, view)
    }

    fn seen_from(guard: PathGuard, depth: usize, view: VarView) -> Arc<Self> {
        let scope = guard.contexts.program()[guard.site.step].scope;
        let plain = guard.contexts.seen_from(guard.site.clone(), view);
        Arc::new(Self { guard, scope, view, plain, depth, definitions: Cache::default() })
    }

    fn program(&self) -> &Program {
        self.guard.contexts.program()
    }

    fn context(self: &Arc<Self>) -> Value {
        Value::from_dyn_object(self.clone())
    }

    /// The context of an enclosing step, or of the step that includes the plan.
    fn outer(&self, guard: PathGuard) -> Option<Arc<Self>> {
        (self.depth < bounds::DEEPEST).then(|| Self::new(guard, self.depth + 1))
    }

    fn at(&self, step: StepId, loops: usize) -> Option<Arc<Self>> {
        let mut guard = self.guard.clone();
        guard.site.step = step;
        guard.site.items.truncate(loops);
        self.outer(guard)
    }

    /// Evaluates a var or a param with marks. The result is cached for as long as its plain value is.
    fn definition(self: &Arc<Self>, names: Names, name: &str, plain: Value) -> Value {
        let scope = &self.program()[self.scope];
        let var = scope.plan.find_var(self.view, name).filter(|_| names == Names::Vars);
        let key = var.map_or(name, |(_, key, _)| key).to_owned();
        let dependence = match (names, var, scope.params.get(name)) {
            (_, Some((.., var)), _) => scope.dependence(var),
            (Names::Params, _, Some(Binding::Fixed(_))) => Dependence::Params,
            _ => Dependence::Task,
        };
        let evaluate = || Ok(choose(self.evaluate(names, name), plain));
        let marked = if dependence == Dependence::Task {
            self.definitions.get_or((names, key), evaluate)
        } else {
            let host = (dependence == Dependence::Host).then_some(self.guard.site.host);
            let key = (self.scope, names, key, host);
            self.guard.marked.definitions.get_or(key, evaluate)
        };
        marked.unwrap_or_default()
    }

    fn evaluate(self: &Arc<Self>, names: Names, name: &str) -> Option<Value> {
        let (data, context) = match names {
            Names::Vars => {
                let (.., var) = self.program()[self.scope].plan.find_var(self.view, name)?;
                let other = || Self::seen_from(self.guard.clone(), self.depth, var.view).context();
                (&var.data, if var.view == self.view { self.context() } else { other() })
            }
            Names::Params => {
                let (with, caller) = self.arguments()?;
                (with.get(name).filter(|data| data.as_literal().is_none())?, caller.context())
            }
        };
        data.evaluate(&context).ok()
    }

    /// The `with` of the step that includes this file, and that step's context.
    fn arguments(&self) -> Option<(&IndexMap<String, Data>, Arc<Self>)> {
        if self.scope == ScopeId::ROOT {
            let caller = self.guard.caller.as_deref()?;
            let Action::PlanWithInventory { with, .. } =
                &caller.contexts.program()[caller.site.step].action
            else {
                return None;
            };
            return Some((with, self.outer(caller.clone())?));
        }
        let program = self.program();
        let step = program[self.scope].root;
        let file = &program[program[step].scope];
        let written = &file.plan.steps[file.steps.iter().position(|&id| id == Some(step))?];
        Some((&written.include.as_ref()?.with, self.at(step, usize::MAX)?))
    }

    /// The item of the innermost loop of this file that calls it `name`.
    fn item(&self, name: &str) -> Option<Value> {
        let (program, site) = (self.program(), &self.guard.site);
        program.graph.lineage(site.step).find_map(|step| {
            let foreach = program[step].foreach.as_ref()?;
            let loops = program.graph.enclosing_loops(step);
            let item = site.items.get(loops)?;
            (program[step].scope == self.scope && foreach.name() == name).then(|| {
                let marked = self.at(step, loops).and_then(|outer| outer.marked_item(item));
                choose(marked, item.value.clone())
            })
        })
    }

    /// Marks an item of this step's own `foreach`.
    fn marked_item(self: &Arc<Self>, item: &Item) -> Option<Value> {
        let PathGuard { marked, site, .. } = &self.guard;
        let key = (site.step, site.host, site.items.iter().map(|item| item.index).collect());
        let pick = |items: &Items| {
            // Another attempt at a group may have another list.
            let (plain, marked) = items.get(item.index as usize)?;
            (*plain == item.value).then(|| marked.clone())
        };
        let known = marked.lists.lock().ok()?.get(&key).cloned();
        known.as_ref().and_then(pick).or_else(|| {
            let foreach = self.program()[site.step].foreach.as_ref()?;
            let plain = with_marks(false, || foreach.items(&self.plain)).ok()?;
            let again = foreach.items(&self.context()).unwrap_or_default();
            let again = again.into_iter().chain(std::iter::repeat(Value::UNDEFINED));
            let items: Items = plain.into_iter().zip(again).collect();
            marked.lists.lock().ok()?.insert(key, items.clone());
            Some(items.get(item.index as usize)?.1.clone())
        })
    }
}

/// Returns `marked`, unless the marks or the clock have made it differ from `plain`.
fn choose(marked: Option<Value>, plain: Value) -> Value {
    let agrees = |marked: &Value| match (marked.as_str(), plain.as_str()) {
        (Some(marked), Some(plain)) => is_same_path(marked, plain),
        _ => marked.kind() == plain.kind(),
    };
    marked.filter(agrees).unwrap_or(plain)
}

impl Object for Marking {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let plain = self.plain.get_item(key).ok().filter(|value| !value.is_undefined());
        let map = |names, plain| Value::from_object(Map { marking: self.clone(), names, plain });
        match key.as_str()? {
            "vars" => Some(map(Names::Vars, plain?)),
            "params" => Some(map(Names::Params, plain?)),
            name if NAMES.contains(&name) => plain,
            name => self.item(name).or(plain),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Names {
    Vars,
    Params,
}

/// `vars` or `params`.
#[derive(Debug)]
struct Map {
    marking: Arc<Marking>,
    names: Names,
    plain: Value,
}

impl Object for Map {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        // The run caches the vars that it evaluates, so they must not get marks.
        let plain = with_marks(false, || self.plain.get_item(key).ok());
        let plain = plain.filter(|value| !value.is_undefined())?;
        // A var that reads itself fails here, and so is not followed.
        if value::failure(&plain).is_some() {
            return Some(plain);
        }
        Some(self.marking.definition(self.names, key.as_str()?, plain))
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Values(self.plain.try_iter().into_iter().flatten().collect())
    }
}
