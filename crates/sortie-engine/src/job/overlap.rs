//! Keeps a run from starting beside another of the same plan and params, on the same hosts.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use futures_util::StreamExt;
use sortie_inventory::fold;
use sortie_plan::Program;
use sortie_project::Footprint;
use sortie_syntax::Diagnostic;

use super::abandoned::{Unfinished, is_any_running};
use crate::error::Error;
use crate::event::{RunInfo, RunStatus, TaskRef};
use crate::executor::Connections;
use crate::journal::{Journal, RunSummary};

pub(crate) const OVERLAP: &str = "run::overlap";

/// A run that is about to start.
pub(super) struct Newcomer<'a> {
    /// The id that a scheduler knows the plan by.
    pub plan: &'a str,
    pub info: &'a RunInfo,
    pub program: &'a Program,
}

/// Another run of the plan, on some of the same hosts.
struct Rival {
    summary: RunSummary,
    footprint: Footprint,
    has_same_params: bool,
    shared: BTreeSet<Arc<str>>,
}

/// What the hosts say of a rival's commands.
#[derive(Default)]
struct Survey {
    running: BTreeSet<Arc<str>>,
    unasked: BTreeSet<Arc<str>>,
}

impl Newcomer<'_> {
    /// Refuses to start beside a live run, and else returns the warnings.
    pub(super) fn check_live(&self, journal: &Journal) -> Result<Vec<String>, Error> {
        let mut warnings = Vec::new();
        for rival in self.rivals(journal, true)? {
            let RunSummary { id, user, .. } = &rival.summary;
            let state =
                format!("was started by {user}, and is still going on {}", names(&rival.shared));
            let ways = format!("`sortie show {id}` follows it, and `sortie cancel {id}` stops it");
            warnings.extend(self.judge(&rival, &state, &ways)?);
        }
        Ok(warnings)
    }

    /// The same for the runs that have no controller, whose hosts are asked.
    pub(super) async fn check_abandoned(
        &self,
        journal: &mut Journal,
        hosts: &Connections,
    ) -> Result<Vec<String>, Error> {
        let mut warnings = Vec::new();
        for rival in self.rivals(journal, false)? {
            let id = &rival.summary.id;
            let mut unfinished = Unfinished::default();
            if journal.replay(id, |event| unfinished.read(&event.kind)).is_err() {
                continue;
            }
            let Survey { running, unasked } = self.survey(&rival, &unfinished, hosts).await;
            if !running.is_empty() {
                let state =
                    format!("has stopped, but its commands still run on {}", names(&running));
                let ways = format!(
                    "`sortie resume {id}` waits for them and finishes that run, and `sortie cancel {id} --kill` stops them"
                );
                warnings.extend(self.judge(&rival, &state, &ways)?);
            } else if !unasked.is_empty() {
                // A host that is down must not keep the plan from all the others.
                warnings.push(format!(
                    "can't ask {} whether the commands of run {id} still run there",
                    names(&unasked)
                ));
            } else if unfinished.tasks().all(|task| rival.concerns(task)) {
                journal.note_idle(id, unfinished.events)?;
            }
        }
        Ok(warnings)
    }

    fn judge(&self, rival: &Rival, state: &str, ways: &str) -> Result<Option<String>, Diagnostic> {
        let id = &rival.summary.id;
        if rival.has_same_params {
            let message = format!("run {id}, of the same plan and params, {state}");
            let help = format!("{ways}; `--allow-overlap` starts this one all the same");
            return Err(Diagnostic::error(OVERLAP, message).help(help));
        }
        // A schedule's entries are meant to run side by side.
        let is_meant = self.info.scheduled_at.is_some() && rival.summary.scheduled_at.is_some();
        Ok((!is_meant).then(|| format!("run {id}, of the same plan with other params, {state}")))
    }

    fn rivals(&self, journal: &Journal, live: bool) -> Result<Vec<Rival>, Error> {
        let runs = journal.unfinished_runs(self.info.plan.as_deref(), self.plan)?.into_iter();
        let others = runs
            .filter(|run| run.id != self.info.run && (run.status == RunStatus::Running) == live);
        Ok(others.filter_map(|run| self.rival(journal, run)).collect())
    }

    /// None if it can't be in the way, or is too damaged to tell.
    fn rival(&self, journal: &Journal, summary: RunSummary) -> Option<Rival> {
        let footprint = journal.recipe(&summary.id).ok()?.footprint;
        if footprint.read_only || footprint.idle {
            return None;
        }
        let start = journal.start_of(&summary.id).ok()?;
        let ours: HashSet<_> = self.program.hosts.iter().collect();
        let is_ours = |name: &&Arc<str>| {
            footprint.find(name, &self.program.inventory).is_some_and(|host| ours.contains(&host))
        };
        let shared: BTreeSet<_> = start.hosts.iter().filter(is_ours).cloned().collect();
        // An edit may have added or removed a param.
        let has_same_params = (start.params.iter())
            .all(|(name, then)| self.info.params.get(name).is_none_or(|now| now == then));
        (!shared.is_empty()).then_some(Rival { summary, footprint, has_same_params, shared })
    }

    async fn survey(&self, rival: &Rival, unfinished: &Unfinished, hosts: &Connections) -> Survey {
        let by_host = unfinished.by_host(|task| rival.concerns(task));
        let asking = futures_util::stream::iter(by_host).map(|(name, receipts)| async move {
            let host = rival.footprint.find(&name, &self.program.inventory);
            (name, is_any_running(hosts, host, &receipts).await)
        });
        let mut survey = Survey::default();
        for (name, answer) in asking.buffer_unordered(hosts.parallelism()).collect::<Vec<_>>().await
        {
            match answer {
                Some(true) => _ = survey.running.insert(name),
                Some(false) => {}
                None => _ = survey.unasked.insert(name),
            }
        }
        survey
    }
}

impl Rival {
    /// Whether the task is for a shared host, or in a plan that such a task included.
    fn concerns(&self, task: &TaskRef) -> bool {
        let mut tasks = std::iter::successors(Some(task), |task| task.caller.as_deref());
        tasks.any(|task| self.shared.contains(&task.host))
    }
}

fn names(hosts: &BTreeSet<Arc<str>>) -> String {
    fold(hosts.iter().map(|name| &**name))
}
