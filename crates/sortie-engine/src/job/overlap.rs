//! Keeps a run from starting beside another of the same plan and params, on the same hosts.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use futures_util::StreamExt;
use sortie_inventory::fold;
use sortie_journal::event::{RunInfo, RunStatus, TaskRef};
use sortie_journal::state::InFlight;
use sortie_journal::{JournalError, RunLease, RunSummary, Session, Store, UnfinishedRun};
use sortie_plan::Program;
use sortie_project::journal::flag_for;
use sortie_project::{OverlapInfo, Recipe};
use sortie_syntax::Diagnostic;

use super::abandoned::{Unstarted, is_any_running, receipts_by_host};
use crate::connections::Connections;
use crate::error::Error;

/// Records the start of a session, unless `check` refuses it because of a live run. Returns the warnings.
pub(super) fn begin(
    lease: &mut RunLease,
    session: &Session,
    check: Option<&OverlapCheck>,
) -> Result<Vec<String>, Error> {
    let mut verdict = Ok(Vec::new());
    let mut admit = check.map(|check| {
        let verdict = &mut verdict;
        move |runs| {
            *verdict = check.check_live(runs);
            verdict.is_ok()
        }
    });
    lease.begin(session, admit.as_mut().map(|admit| admit as _))?;
    verdict
}

/// Compares a run that is about to start with the other runs of its plan.
pub(super) struct OverlapCheck<'a> {
    pub plan_names: &'a [String],
    pub info: &'a RunInfo,
    pub program: &'a Program,
    pub journal: &'a Store,
}

/// Another run of the plan, on some of the same hosts.
struct OtherRun {
    summary: RunSummary,
    overlap_info: OverlapInfo,
    has_same_params: bool,
    shared: BTreeSet<Arc<str>>,
}

/// The hosts where another run's commands still run, and the hosts that could not be asked.
#[derive(Default)]
struct HostAnswers {
    running: BTreeSet<Arc<str>>,
    unreachable: BTreeSet<Arc<str>>,
}

impl OverlapCheck<'_> {
    /// Refuses to start beside a live run with the same params, and warns of other live runs.
    fn check_live(&self, runs: Vec<UnfinishedRun>) -> Result<Vec<String>, Error> {
        let mut warnings = Vec::new();
        for other in self.other_runs(runs, true) {
            let (id, user) = (&other.summary.id, other.summary.operator());
            let state =
                format!("was started by {user}, and is still going on {}", names(&other.shared));
            let flag = flag_for(self.journal.location());
            let advice = format!(
                "`sortie show {id}{flag} --follow` follows it, and `sortie cancel {id}{flag}` stops it"
            );
            warnings.extend(self.refuse_or_warn(&other, &state, &advice)?);
        }
        Ok(warnings)
    }

    /// Asks the hosts about the runs that have no controller, and refuses or warns if their commands still run.
    pub(super) async fn check_abandoned(&self, hosts: &Connections) -> Result<Vec<String>, Error> {
        let (journal, mut warnings) = (self.journal, Vec::new());
        for other in self.other_runs(journal.unfinished(self.plan_names)?, false) {
            let id = &other.summary.id;
            let mut run = InFlight::default();
            match journal.replay(id, &mut |event| run.apply(&event)) {
                Err(JournalError::Damaged(_)) => continue,
                replayed => replayed?,
            }
            // Its controller may only be frozen or cut off. Then it goes on, unless this run takes its place.
            let may_live = journal.location().is_shared() && other.summary.finished_at.is_none();
            let unstarted = if may_live { Unstarted::Leave } else { Unstarted::Block };
            let mut answers = self.ask_hosts(&other, &run, hosts, unstarted).await;
            let mut lease = None;
            if answers.running.is_empty() {
                if may_live && !other.has_same_params {
                    continue;
                }
                lease = match journal.acquire(id) {
                    Err(JournalError::Alive(_)) => continue,
                    lease => Some(lease?),
                };
                if may_live {
                    answers = self.ask_hosts(&other, &run, hosts, Unstarted::Block).await;
                }
            }
            let HostAnswers { running, unreachable } = answers;
            let Some(lease) = lease.filter(|_| running.is_empty()) else {
                let state =
                    format!("has stopped, but its commands still run on {}", names(&running));
                let flag = flag_for(journal.location());
                let advice = format!(
                    "`sortie resume {id}{flag}` waits for them and finishes that run, and `sortie cancel {id}{flag} --kill` stops them"
                );
                warnings.extend(self.refuse_or_warn(&other, &state, &advice)?);
                continue;
            };
            if !unreachable.is_empty() {
                // A host that is down must not keep the plan from running on the other hosts.
                warnings.push(format!(
                    "can't ask {} whether the commands of run {id} still run there",
                    names(&unreachable)
                ));
            } else if run.commands().iter().all(|(task, _)| other.concerns(task)) {
                lease.mark_idle(run.event_count())?;
            }
        }
        Ok(warnings)
    }

    fn refuse_or_warn(
        &self,
        other: &OtherRun,
        state: &str,
        advice: &str,
    ) -> Result<Option<String>, Error> {
        let id = &other.summary.id;
        if other.has_same_params {
            let message = format!("run {id}, of the same plan and params, {state}");
            let help = format!("{advice}; `--allow-overlap` starts this one all the same");
            return Err(Error::overlap(Diagnostic::error("run::overlap", message).help(help)));
        }
        // A schedule's entries are meant to run side by side.
        let both_scheduled =
            self.info.scheduled_at.is_some() && other.summary.scheduled_at.is_some();
        Ok((!both_scheduled)
            .then(|| format!("run {id}, of the same plan with other params, {state}")))
    }

    fn other_runs(&self, runs: Vec<UnfinishedRun>, live: bool) -> Vec<OtherRun> {
        let is_wanted = |run: &RunSummary| {
            run.id != self.info.run && (run.status == RunStatus::Running) == live
        };
        let runs = runs.into_iter().filter(|run| is_wanted(&run.summary));
        runs.filter_map(|run| self.other_run(run)).collect()
    }

    /// Returns None if the run only reads, shares no host, or has a damaged recipe.
    fn other_run(&self, run: UnfinishedRun) -> Option<OtherRun> {
        let UnfinishedRun { summary, recipe, info: start } = run;
        let overlap_info = serde_json::from_value::<Recipe>(recipe).ok()?.overlap_info;
        if overlap_info.read_only {
            return None;
        }
        let ours: HashSet<_> = self.program.hosts.iter().collect();
        let is_ours = |name: &&Arc<str>| {
            overlap_info
                .find(name, &self.program.inventory)
                .is_some_and(|host| ours.contains(&host))
        };
        let shared: BTreeSet<_> = start.hosts.iter().filter(is_ours).cloned().collect();
        // An edit may have added or removed a param.
        let has_same_params = (start.params.iter())
            .all(|(name, then)| self.info.params.get(name).is_none_or(|now| now == then));
        (!shared.is_empty()).then_some(OtherRun { summary, overlap_info, has_same_params, shared })
    }

    async fn ask_hosts(
        &self,
        other: &OtherRun,
        run: &InFlight,
        hosts: &Connections,
        unstarted: Unstarted,
    ) -> HostAnswers {
        let by_host = receipts_by_host(run, |task| other.concerns(task));
        let asking = futures_util::stream::iter(by_host).map(|(name, receipts)| async move {
            let host = other.overlap_info.find(&name, &self.program.inventory);
            (name, is_any_running(hosts, host, &receipts, unstarted).await)
        });
        let mut answers = HostAnswers::default();
        for (name, answer) in asking.buffer_unordered(hosts.parallelism()).collect::<Vec<_>>().await
        {
            match answer {
                Some(true) => _ = answers.running.insert(name),
                Some(false) => {}
                None => _ = answers.unreachable.insert(name),
            }
        }
        answers
    }
}

impl OtherRun {
    /// Whether the task is for a shared host, or in a plan that such a task included.
    fn concerns(&self, task: &TaskRef) -> bool {
        let mut tasks = std::iter::successors(Some(task), |task| task.caller.as_deref());
        tasks.any(|task| self.shared.contains(&task.host))
    }
}

fn names(hosts: &BTreeSet<Arc<str>>) -> String {
    fold(hosts.iter().map(|name| &**name))
}
