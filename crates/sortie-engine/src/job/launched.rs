//! Makes a job out of what somebody has asked a server for.

use sortie_inventory::fold;
use sortie_journal::event::{RunInfo, RunStatus};
use sortie_journal::{AuditEntry, JournalError, Store};
use sortie_plan::Given;
use sortie_project::PlanName;
use sortie_review::Seal;
use sortie_syntax::{Diagnostic, value};

use super::{Job, Recipe};
use crate::error::Error;

impl Job {
    /// Makes a job with this id. A dry run is sealed, so that [`Job::previewed`] can follow it.
    #[doc(hidden)]
    pub fn launched(
        store: &Store,
        id: &str,
        mut recipe: Recipe,
        params: &[(String, Given)],
    ) -> Result<Self, Error> {
        let compiled = recipe.compile_with(params)?;
        if let Some(launch) = recipe.launch.as_mut().filter(|_| compiled.options.dry_run) {
            launch.seal = serde_json::to_value(Seal::of(&compiled)?).ok();
        }
        Ok(Self { store: Some(store.clone()), ..Self::assemble(id.to_owned(), recipe, compiled) })
    }

    /// Makes a job that has the commit, files, params and hosts of the dry run `preview`, or fails.
    #[doc(hidden)]
    pub fn previewed(
        store: &Store,
        id: &str,
        recipe: Recipe,
        preview: &str,
    ) -> Result<Self, Error> {
        let (summary, then) = (store.find(preview)?, store.recipe::<Recipe>(preview)?);
        let refuse = |why: &str, help: &str| {
            Diagnostic::error("serve::preview", format!("run {preview} {why}")).help(help).into()
        };
        let Some(seal) = then.launch.and_then(|launch| launch.seal) else {
            return Err(refuse("is not a preview from a server", "preview the plan here"));
        };
        if !matches!(summary.status, RunStatus::Ok | RunStatus::Failed) {
            return Err(refuse("has not come to its end", "wait for it, or preview again"));
        }
        if let Some(name) = then.masked_params.first() {
            let why = format!("has a secret in the param `{name}`, which was not recorded");
            return Err(refuse(&why, "run the plan without a preview"));
        }
        let stored =
            |(name, json): (&String, _)| (name.clone(), Given::Stored(value::from_json(json)));
        let params: Vec<_> = summary.params.iter().map(stored).collect();
        let mut job = Self::launched(store, id, recipe, &params)?;
        let seal: Seal = serde_json::from_value(seal).map_err(JournalError::from)?;
        seal.verify(&job.compiled)?;
        let head = sortie_system::git::head(&job.compiled.plan.folder).map(|(commit, _)| commit);
        if head != summary.git.map(|git| git.commit) {
            return Err(Seal::broken("the plans have moved to another commit").into());
        }
        job.previewed_hosts = Some(store.latest_start(preview)?.hosts.clone());
        Ok(job)
    }

    /// Has a server that watches the same plans resume the run, if this session is interrupted.
    #[doc(hidden)]
    pub fn for_server(mut self, server: &str, plan: &PlanName, audit: Option<AuditEntry>) -> Self {
        self.audit = audit;
        self.recipe.scheduled_as = Some(plan.clone());
        self.server = Some(server.to_owned());
        self
    }

    /// Facts may select other hosts than they did in the preview, though no file has changed.
    pub(super) fn check_previewed_hosts(&self, info: &RunInfo) -> Result<(), Diagnostic> {
        if self.previewed_hosts.as_ref().is_none_or(|hosts| *hosts == info.hosts) {
            return Ok(());
        }
        let hosts = fold(info.hosts.iter().map(|name| &**name));
        Err(Seal::broken(&format!("the selected hosts have changed to {hosts}")))
    }
}
