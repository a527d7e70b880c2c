//! The top-level map of a context, and the lazy maps under it.

use std::sync::Arc;

use jiff::Timestamp;
use sortie_syntax::minijinja::value::{Enumerator, Object, ValueKind};
use sortie_syntax::template::{BARE_NAMES, BareNames, CLOCK, GLOBALS, Globals};
use sortie_syntax::{Diagnostic, Value, value};

use super::definition::Definition;
use super::results::StepResult;
use super::{Cache, Contexts, Site, decided_at_run_time, no_clock, undecided};
use crate::model::vars::VarView;
use crate::program::Binding;
use crate::uses::Dependence;
use crate::{Program, Scope, ScopeId};

#[derive(Debug)]
pub(super) struct ContextRoot {
    pub contexts: Contexts,
    pub scope: ScopeId,
    pub site: Site,
    pub view: VarView,
    /// Vars that differ by task. Only scalars are cached, since a map or a list could hold a reference to this struct.
    scalars: Cache<usize, Value>,
}

impl ContextRoot {
    pub fn new(contexts: Contexts, scope: ScopeId, site: Site) -> ContextRoot {
        let step = &contexts.shared.program[site.step];
        let view = if step.scope == scope { step.vars } else { VarView::default() };
        ContextRoot { contexts, scope, site, view, scalars: Cache::default() }
    }

    pub fn program(&self) -> &Program {
        &self.contexts.shared.program
    }

    pub fn scope(&self) -> &Scope {
        &self.program()[self.scope]
    }

    /// The file and the item's name of each loop that the site has an item of, outermost first.
    pub fn loops(&self) -> Vec<(ScopeId, &str)> {
        let program = self.program();
        let steps = program.graph.lineage(self.site.step).map(|step| &program[step]);
        let mut loops: Vec<_> =
            steps.filter_map(|step| Some((step.scope, step.foreach.as_ref()?.name()))).collect();
        loops.reverse();
        loops.truncate(self.site.items.len());
        loops
    }

    /// The index in the site's items of the innermost loop of `file` whose item is called `name`.
    pub fn loop_of(&self, file: ScopeId, name: &str) -> Option<usize> {
        self.loops().iter().rposition(|&found| found == (file, name))
    }

    /// A clock that fails, if the time is not known here.
    pub fn clock_refusal(&self) -> Option<Value> {
        let unknown = self.site.early || value::failure(&self.contexts.shared.live.run()).is_some();
        unknown.then(|| no_clock(decided_at_run_time))
    }

    fn var(self: &Arc<Self>, name: &str) -> Option<Result<Value, Diagnostic>> {
        let shared = &self.contexts.shared;
        let (index, _, var) = self.scope().plan.find_var(self.view, name)?;
        if let Some(literal) = var.data.as_literal() {
            return Some(Ok(literal.clone()));
        }
        let definition = || {
            let root = match var.view == self.view {
                true => Arc::clone(self),
                false => Arc::new(Self {
                    view: var.view,
                    ..Self::new(self.contexts.clone(), self.scope, self.site.clone())
                }),
            };
            let owner = self.scope().steps[var.owner].filter(|_| var.owner != 0);
            Definition::new(root, owner.unwrap_or(self.scope().root), var.label.clone(), &var.data)
        };
        Some(match self.scope().dependence(var) {
            Dependence::Task => self.scalars.get(&index).map(Ok).unwrap_or_else(|| {
                let definition = definition();
                definition.once_per_loop(self.site.step, || definition.evaluate()).inspect(
                    |value| {
                        if matches!(
                            value.kind(),
                            ValueKind::String | ValueKind::Number | ValueKind::Bool
                        ) {
                            self.scalars.insert(index, value.clone());
                        }
                    },
                )
            }),
            dependence => {
                let host = (dependence == Dependence::Host).then_some(self.site.host);
                shared.vars.get_or((self.scope, index, host), || definition().evaluate())
            }
        })
    }

    fn param(&self, name: &str) -> Option<Result<Value, Diagnostic>> {
        let scope = self.scope();
        let data = match scope.params.get(name)? {
            Binding::Fixed(value) => return Some(Ok(value.clone())),
            Binding::PerHost(data) => data,
        };
        let param = scope.plan.params.get(name)?;
        let site = Site { step: scope.root, result: None, ..self.site.clone() };
        let caller =
            ContextRoot::new(self.contexts.clone(), self.program()[scope.root].scope, site);
        let definition =
            Definition::new(Arc::new(caller), scope.root, format!("params.{name}"), data);
        Some(definition.once_per_loop(self.site.step, || {
            param
                .accept(name, &definition.evaluate()?)
                .map_err(|problem| problem.at(data.span(), ""))
        }))
    }
}

impl Object for ContextRoot {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.get_value_by_str(key.as_str()?)
    }

    fn get_value_by_str(self: &Arc<Self>, name: &str) -> Option<Value> {
        let shared = &self.contexts.shared;
        let lazy = |names| Value::from_object(Lazy { root: Arc::clone(self), names });
        Some(match name {
            "params" => shared.fixed_params[self.scope.index()]
                .clone()
                .unwrap_or_else(|| lazy(Names::Params)),
            "vars" => lazy(Names::Vars),
            "secrets" => lazy(Names::Secrets),
            "host" | "steps" if !shared.hosts_known => undecided("the inventory"),
            "steps" => lazy(Names::Steps),
            "host" => Globals::enter(shared.live.globals(), || {
                shared.program.inventory.host_value(self.site.host, &self.surroundings())
            }),
            BARE_NAMES => {
                let root = Arc::clone(self);
                Value::from_object(BareNames(Box::new(move |file| root.bare_names(file))))
            }
            "hosts" => {
                let (contexts, scope) = (self.contexts.clone(), self.scope);
                Value::from_function(move |selector: &str| {
                    let hosts = contexts.list_hosts(scope, selector);
                    value::failure(&hosts).map_or(Ok(hosts), |failure| Err(value::error(failure)))
                })
            }
            "facts" => shared.live.facts(self.site.host),
            "run" => shared.live.run(),
            GLOBALS => Value::from_dyn_object(shared.live.globals()?),
            CLOCK => (self.clock_refusal())
                .unwrap_or_else(|| Value::from_function(|| Timestamp::now().to_string())),
            "result" => self.site.result.clone()?,
            "failure" => self.site.failure.clone().unwrap_or(Value::from(())),
            _ => self.site.items.get(self.loop_of(self.scope, name)?)?.value.clone(),
        })
    }
}

/// A map whose values are made when they are read.
#[derive(Debug)]
struct Lazy {
    root: Arc<ContextRoot>,
    names: Names,
}

#[derive(Clone, Copy, Debug)]
enum Names {
    Params,
    Vars,
    Secrets,
    Steps,
}

impl Object for Lazy {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.get_value_by_str(key.as_str()?)
    }

    fn get_value_by_str(self: &Arc<Self>, name: &str) -> Option<Value> {
        let root = &self.root;
        Some(match self.names {
            Names::Params => root.param(name)?.unwrap_or_else(value::failed),
            Names::Vars => root.var(name)?.unwrap_or_else(value::failed),
            Names::Secrets => {
                root.scope().plan.secrets.get(name)?;
                root.contexts.shared.live.secret(root.scope, name)
            }
            Names::Steps => StepResult::read(root, root.scope().step(name)?),
        })
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        let scope = self.root.scope();
        let plan = &scope.plan;
        Enumerator::Values(match self.names {
            Names::Params => plan.params.keys().map(Value::from).collect(),
            Names::Vars => {
                plan.visible_vars(self.root.view).map(|(_, var)| Value::from(&var.name)).collect()
            }
            Names::Secrets => plan.secrets.keys().map(Value::from).collect(),
            Names::Steps => {
                plan.ids.keys().filter(|id| scope.step(id).is_some()).map(Value::from).collect()
            }
        })
    }
}
