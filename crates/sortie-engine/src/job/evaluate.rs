//! Evaluates a template for some hosts, without a run.

use std::collections::HashMap;
use std::sync::Arc;

use futures_util::{StreamExt, stream};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::Value as Json;
use sortie_plan::{Contexts, Graph, HostId, Live, Offline, Program, ScopeId, Site, StepId};
use sortie_project::secrets::read_one;
use sortie_remote::Fences;
use sortie_syntax::mask::Masker;
use sortie_syntax::template::Globals;
use sortie_syntax::{Diagnostic, Value, value};

use super::Job;
use crate::connections::{Connections, FactParts};
use crate::error::Error;
use crate::prepare::plan_sudo;

/// Facts and secrets, each of which is fetched when it is first read.
struct OnDemand {
    program: Arc<Program>,
    connections: Connections,
    masker: Masker,
    globals: Arc<Globals>,
    secrets: Mutex<HashMap<(ScopeId, String), Value>>,
}

impl Live for OnDemand {
    fn result(&self, step: StepId, host: HostId, items: &[u32]) -> Value {
        Offline.result(step, host, items)
    }

    fn facts(&self, host: HostId) -> Value {
        self.connections.lazy_facts(host)
    }

    fn secret(&self, scope: ScopeId, name: &str) -> Value {
        let Some(secret) = self.program[scope].secrets.get(name) else { return Value::UNDEFINED };
        let read = || read_one(name, secret, &self.masker).map_or_else(value::failed, Value::from);
        self.secrets.lock().entry((scope, name.to_owned())).or_insert_with(read).clone()
    }

    fn run(&self) -> Value {
        let undecided = ["id", "started_at", "scheduled_at"].map(|name| (name, Offline.run()));
        Value::from_pairs(undecided.into_iter().chain([("dry_run", false.into())]))
    }

    fn globals(&self) -> Option<Arc<Globals>> {
        Some(self.globals.clone())
    }
}

impl OnDemand {
    async fn evaluate(
        &self,
        contexts: &Contexts,
        host: HostId,
        template: &impl Fn(&Value) -> Result<Value, Diagnostic>,
    ) -> Result<Json, Diagnostic> {
        loop {
            let error = match template(&contexts.at(Site::new(Graph::ROOT, host)))
                .and_then(|it| value::resolve(&it))
            {
                Ok(value) => return Ok(value::to_json(&value)),
                Err(error) => error,
            };
            let (of, parts) = FactParts::wanted_by(&error).ok_or(error)?;
            let sudo = plan_sudo(&self.program, contexts, of);
            self.connections.gather_facts(of, parts, sudo.as_deref()).await.map_err(|failure| {
                let mut problem = Diagnostic::error(
                    "eval::facts",
                    format!("can't read the facts: {}", failure.message),
                );
                problem.help = failure.help;
                problem
            })?;
        }
    }
}

impl Job {
    /// Returns what `template` gives on each host, masked, as the top level of the plan would see it. It connects only
    /// to read facts.
    #[doc(hidden)]
    pub async fn evaluate(
        mut self,
        hosts: &[HostId],
        template: impl Fn(&Value) -> Result<Value, Diagnostic>,
    ) -> Result<Vec<Result<Json, Diagnostic>>, Error> {
        let (program, masker) = (self.compiled.program.clone(), Masker::for_run());
        self.compiled.mask_passwords(&masker);
        let access = self.connection_settings(Fences::default())?;
        let connections = Connections::new(access, program.inventory.clone(), None);
        let (globals, secrets) = (masker.globals(Some(Timestamp::now())), Mutex::default());
        let live =
            Arc::new(OnDemand { program: program.clone(), connections, masker, globals, secrets });
        let contexts = Contexts::new(program, live.clone());
        let each = stream::iter(hosts).map(|&host| live.evaluate(&contexts, host, &template));
        let values: Vec<_> = each.buffered(live.connections.parallelism()).collect().await;
        live.connections.close_all(|_| false).await;
        // One host's value may hold a secret that only a later host has read.
        let mask = |value: Result<Json, Diagnostic>| match value {
            Ok(mut json) => Ok((live.masker.mask_json(&mut json), json).1),
            Err(error) => Err(error.map_text(|text| live.masker.mask(text).into_owned())),
        };
        Ok(values.into_iter().map(mask).collect())
    }
}
