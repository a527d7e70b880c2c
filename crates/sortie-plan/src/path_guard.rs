//! Refuses a path in which a value has left a gap, for the actions that delete or recurse.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use indexmap::IndexMap;
use sortie_syntax::minijinja::value::{Enumerator, Object, ValueKind};
use sortie_syntax::template::gaps::{Allowed, MarkedPath, is_same_path, with_marks};
use sortie_syntax::{Data, Diagnostic, Text, Value, value};

use crate::context::{Cache, NAMES, bounds};
use crate::step::Over;
use crate::{Action, Contexts, Program, ScopeId, Site, StepId};

/// Checks the paths that are written on one step.
#[derive(Clone, Debug)]
pub struct PathGuard {
    pub contexts: Contexts,
    pub site: Site,
    /// That of the step which runs this plan on an inventory of its own.
    pub caller: Option<Arc<PathGuard>>,
}

impl PathGuard {
    /// `rendered` is what `path`, the value of `key`, came to.
    pub fn check(
        &self,
        key: &str,
        path: &Text,
        rendered: &str,
        allowed: Allowed,
    ) -> Result<(), Diagnostic> {
        if path.as_literal().is_some() {
            return Ok(());
        }
        let names = Names::new(self.clone(), Arc::default(), 0);
        let mut marked = MarkedPath::new(path, rendered, &names.context());
        if names.has_unmarked.load(Ordering::Relaxed) {
            marked.distrust_slashes();
        }
        let gap = match marked.gap(allowed) {
            None => return Ok(()),
            Some("") => "empty".to_owned(),
            Some(dots) => format!("`{dots}`"),
        };
        let message = format!("a value leaves a component of `{key}` {gap}, in `{rendered}`");
        Err(Diagnostic::error("plan::incomplete_path", message).at(path.span(), "").help(
            "this step deletes or copies a whole folder, and this path may name another than was \
             meant; give each value a name, with no `/` at its end",
        ))
    }
}

/// A step's context, in which vars, items and what `with` gives are evaluated again, with marks.
#[derive(Debug)]
struct Names {
    guard: PathGuard,
    scope: ScopeId,
    plain: Value,
    /// A value was read that a template may have made, and that has no marks.
    has_unmarked: Arc<AtomicBool>,
    depth: usize,
    vars: Cache<String, Value>,
}

impl Names {
    fn new(guard: PathGuard, has_unmarked: Arc<AtomicBool>, depth: usize) -> Arc<Self> {
        let scope = guard.contexts.program()[guard.site.step].scope;
        let plain = guard.contexts.at(guard.site.clone());
        Arc::new(Self { guard, scope, plain, has_unmarked, depth, vars: Cache::default() })
    }

    fn program(&self) -> &Program {
        self.guard.contexts.program()
    }

    fn context(self: &Arc<Self>) -> Value {
        Value::from_dyn_object(self.clone())
    }

    /// The context of a step round this one, or of the step that includes the plan.
    fn outer(&self, guard: PathGuard) -> Option<Value> {
        (self.depth < bounds::DEEPEST)
            .then(|| Self::new(guard, self.has_unmarked.clone(), self.depth + 1).context())
    }

    fn at(&self, step: StepId, loops: usize) -> Option<Value> {
        let mut guard = self.guard.clone();
        guard.site.step = step;
        guard.site.items.truncate(loops);
        self.outer(guard)
    }

    /// `marked`, unless the marks or the clock have made it another value than `plain`.
    fn choose(&self, marked: Option<Value>, plain: Value) -> Value {
        let agrees = |marked: &Value| match (marked.as_str(), plain.as_str()) {
            (Some(marked), Some(plain)) => is_same_path(marked, plain),
            _ => marked.kind() == plain.kind(),
        };
        marked.filter(agrees).unwrap_or_else(|| {
            self.has_unmarked.store(true, Ordering::Relaxed);
            plain
        })
    }

    fn var(self: &Arc<Self>, name: &str, plain: Value) -> Value {
        let Some(data) = self.program()[self.scope].plan.var(name) else { return plain };
        // A var that reads itself fails here, and so is not followed.
        if value::failure(&plain).is_some() {
            return plain;
        }
        let evaluate = || Ok(self.choose(data.evaluate(&self.context()).ok(), plain));
        self.vars.get_or(name.to_owned(), evaluate).unwrap_or_default()
    }

    fn param(&self, name: &str, plain: Value) -> Value {
        let Some((with, context)) = self.arguments() else { return plain };
        match with.get(name) {
            Some(data) if data.as_literal().is_none() => {
                self.choose(context.and_then(|context| data.evaluate(&context).ok()), plain)
            }
            _ => plain,
        }
    }

    /// The `with` of the step that includes this file, and that step's context.
    fn arguments(&self) -> Option<(&IndexMap<String, Data>, Option<Value>)> {
        if self.scope == ScopeId::ROOT {
            let caller = self.guard.caller.as_deref()?;
            let Action::PlanOn { with, .. } = &caller.contexts.program()[caller.site.step].action
            else {
                return None;
            };
            return Some((with, self.outer(caller.clone())));
        }
        let program = self.program();
        let step = program[self.scope].root;
        let file = &program[program[step].scope];
        let written = &file.plan.steps[file.steps.iter().position(|&id| id == Some(step))?];
        Some((&written.include.as_ref()?.with, self.at(step, usize::MAX)))
    }

    /// The item of the innermost loop of this file that calls it `name`.
    fn item(&self, name: &str) -> Option<Value> {
        let (program, site) = (self.program(), &self.guard.site);
        program.graph.lineage(site.step).find_map(|step| {
            let foreach = program[step].foreach.as_ref()?;
            let loops = program.graph.loops_round(step);
            let item = site.items.get(loops)?;
            (program[step].scope == self.scope && foreach.name() == name).then(|| {
                let again = |context| marked_item(&foreach.over, item.index as usize, &context);
                self.choose(self.at(step, loops).and_then(again), item.value.clone())
            })
        })
    }
}

fn marked_item(over: &Over, index: usize, context: &Value) -> Option<Value> {
    let all = match over {
        Over::Data(Data::List { items, .. }) => return items.get(index)?.evaluate(context).ok(),
        Over::Data(data) => data.evaluate(context).ok()?,
        Over::Expr(expression) => expression.evaluate(context).ok()?,
    };
    let item = all.try_iter().ok()?.nth(index)?;
    if all.kind() != ValueKind::Map {
        return Some(item);
    }
    Some(Value::from_pairs([("value", all.get_item(&item).ok()?), ("key", item)]))
}

impl Object for Names {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let plain = self.plain.get_item(key).ok().filter(|value| !value.is_undefined());
        let map = |is_vars| Some(Value::from_object(Map { names: self.clone(), is_vars }));
        match key.as_str()? {
            "vars" => map(true),
            "params" => map(false),
            "steps" => {
                self.has_unmarked.store(true, Ordering::Relaxed);
                plain
            }
            name if NAMES.contains(&name) => plain,
            name => self.item(name).or(plain),
        }
    }
}

/// `vars` or `params`.
#[derive(Debug)]
struct Map {
    names: Arc<Names>,
    is_vars: bool,
}

impl Map {
    fn plain(&self) -> Option<Value> {
        self.names.plain.get_attr(if self.is_vars { "vars" } else { "params" }).ok()
    }
}

impl Object for Map {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        // The run keeps the vars that it has evaluated.
        let plain = with_marks(false, || self.plain()?.get_item(key).ok());
        let plain = plain.filter(|value| !value.is_undefined())?;
        let name = key.as_str()?;
        Some(if self.is_vars { self.names.var(name, plain) } else { self.names.param(name, plain) })
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        let keys = self.plain().and_then(|map| map.try_iter().ok());
        Enumerator::Values(keys.into_iter().flatten().collect())
    }
}
