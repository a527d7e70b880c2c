//! One plan that is served.

use std::path::PathBuf;
use std::sync::Arc;

use serde_json::{Value, json};
use sortie_plan::Plan;
use sortie_syntax::{Diagnostics, value};

use crate::problem::Problem;

pub(crate) struct Served {
    pub name: String,
    pub path: PathBuf,
    /// None if it does not load.
    pub plan: Option<Arc<Plan>>,
    /// What is wrong with it, as far as that shows without its inventory.
    pub diagnostics: Diagnostics,
}

impl Served {
    /// Returns None for a valid plan that can only be included.
    pub(super) fn load(name: String, path: PathBuf) -> Option<Self> {
        let (plan, diagnostics) = match sortie_project::load_plan(&path) {
            Ok(plan) => (Some(plan.clone()), sortie_plan::check(&plan, &[], None)),
            Err(diagnostics) => (None, diagnostics),
        };
        let is_shown = diagnostics.has_errors() || plan.as_ref().is_some_and(|it| it.has_targets());
        is_shown.then_some(Self { name, path, plan, diagnostics })
    }

    pub fn compiled(&self) -> Result<&Arc<Plan>, Problem> {
        let plan = self.plan.as_ref().filter(|_| !self.diagnostics.has_errors());
        plan.ok_or_else(|| self.diagnostics.clone().into())
    }

    /// Its entry in `GET /api/plans`, without the diagnostics.
    pub fn describe(&self) -> Value {
        let params = self.plan.iter().flat_map(|plan| &plan.params).map(|(name, param)| {
            json!({
                "name": name,
                "type": param.kind.to_string(),
                "description": param.description,
                "required": param.default.is_none(),
                "default": param.default.as_ref().map(value::to_json),
                "choices": Vec::from_iter(param.choices.iter().map(value::to_json)),
            })
        });
        let schedule = self.plan.iter().flat_map(|plan| &plan.schedule);
        json!({
            "plan": self.name,
            "valid": !self.diagnostics.has_errors(),
            "description": self.plan.as_ref().and_then(|plan| plan.description.as_ref()),
            "params": Vec::from_iter(params),
            "schedule": Vec::from_iter(schedule.map(sortie_daemon::describe_entry)),
        })
    }
}
