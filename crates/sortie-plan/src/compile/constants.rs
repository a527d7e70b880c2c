//! The context of templates that are evaluated once, before the run.

use std::sync::Arc;

use indexmap::IndexMap;
use sortie_syntax::minijinja::value::Object;
use sortie_syntax::template::CLOCK;
use sortie_syntax::{Diagnostic, DiagnosticKind, Value, value};

use crate::Plan;
use crate::context::{Cache, bounds, no_clock};
use crate::model::vars::VarView;
use crate::program::Binding;

fn not_constant(message: impl Into<String>) -> Diagnostic {
    Diagnostic::error("plan::not_constant", message).of_kind(DiagnosticKind::NotConstant)
}

/// A context with `params`, and with the `vars` that read only params.
pub(super) fn context(plan: &Arc<Plan>, params: &IndexMap<String, Binding>) -> Value {
    let params = params.iter().map(|(name, binding)| match binding {
        Binding::Fixed(value) => (name, value.clone()),
        Binding::PerHost(data) => {
            let message = format!("the included plan needs the param `{name}` before the run");
            let problem = not_constant(message)
                .at(data.span(), "this is known only for each host")
                .help("give it a value that reads only `params`");
            (name, value::failed(problem))
        }
    });
    let params = Value::from_pairs(params);
    let vars =
        Vars { plan: Arc::clone(plan), params, view: VarView::default(), values: Arc::default() };
    Value::from_pairs(vars.names())
}

/// The constant context without a clock, for a var or `with`. Only the run may fix the time that they see.
pub(super) fn without_clock(constants: &Value, view: VarView) -> Value {
    let vars = constants.get_attr("vars").unwrap_or_default();
    vars.downcast_object_ref::<Vars>().map(|vars| vars.without_clock(view)).unwrap_or_default()
}

#[derive(Clone, Debug)]
struct Vars {
    plan: Arc<Plan>,
    params: Value,
    view: VarView,
    values: Arc<Cache<usize, Value>>,
}

impl Vars {
    fn names(self) -> [(&'static str, Value); 2] {
        [("params", self.params.clone()), ("vars", Value::from_object(self))]
    }

    fn without_clock(&self, view: VarView) -> Value {
        let names = Self { view, ..self.clone() }.names();
        Value::from_pairs(names.into_iter().chain([(CLOCK, no_clock(not_constant))]))
    }
}

impl Object for Vars {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let (index, _, var) = self.plan.find_var(self.view, key.as_str()?)?;
        let context = || self.without_clock(var.view);
        let value = self.values.get_or(index, || bounds::evaluate(&var.data, &context()));
        Some(value.unwrap_or_else(value::failed))
    }
}
