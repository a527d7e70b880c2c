//! Takes a job from its first connection to its report.

use std::sync::Arc;
use std::time::Instant;

use jiff::Timestamp;
use sortie_journal::state::RunState;
use sortie_plan::{Graph, Program};
use sortie_scheduler::Stop;
use sortie_syntax::{Diagnostic, value};

use super::notify;
use super::overlap::{self, OverlapCheck};
use super::selection::{Unasked, decide_by_facts};
use super::{Job, Reconciled, Work, absolute, reconcile, removed_hosts};
use crate::error::Error;
use crate::event::{Event, EventKind, NewRunInfo, RunInfo, RunKind, RunStatus, StepInfo, new};
use crate::executor::{Access, Connections, Execution, Past, Run};
use crate::identity;
use crate::mask::Masker;
use crate::recorder::Recorder;
use crate::report::RunReport;
use crate::secrets::Secrets;
use sortie_journal::{JournalError, RunQuery, RunSummary, Session, SessionEnd, Store, Writer};
use sortie_project::Footprint;
use sortie_project::PlanName;

/// All that must hold before a run is recorded.
struct Ready {
    program: Arc<Program>,
    unasked: Unasked,
    reconciled: Reconciled,
}

impl Job {
    /// Runs it, on the current tokio runtime. An error means that no step ran; a host's failure is in the report.
    ///
    /// Dropping the future abandons the run as a crash would: use [`Job::controls`] to stop it.
    pub async fn run(mut self) -> Result<RunReport, Error> {
        let clock = Instant::now();
        self.recipe.check_paths()?;
        let options = self.compiled.options.clone();
        let journal =
            self.store.take().map_or_else(|| Store::open(options.state_dir.as_deref()), Ok)?;
        let later_success = match self.resumption {
            Some(_) => journal.runs(RunQuery::LaterSuccess { run: &self.id })?.pop(),
            None => None,
        };
        let masker = Arc::new(Masker::default());
        let access = Access::new(&self.id, &options, self.prompter.take())?;
        access
            .passwords(&self.compiled.program.inventory)
            .for_each(|password| masker.add(&password));
        let secrets = Secrets::read(&self.compiled.program, &masker)?;
        let hosts = Connections::new(access.clone(), self.compiled.program.inventory.clone(), None);
        let Ready { program, unasked, reconciled } = match self.ready(&hosts).await {
            Ok(ready) => ready,
            Err(error) => {
                hosts.close_all(|_| false).await;
                return Err(self.recipe.explain(error.into_diagnostics()).into());
            }
        };
        let Reconciled { steps, past, accepted: mut warnings } = reconciled;
        let accept_edits = self.accepts_edits();

        let mut info = self.describe(&program, steps, &unasked);
        info.mask(&masker);
        let info = Arc::new(info);
        let name = self.plan_name(&info);
        let overlap_check = self.must_run_alone(&program).then(|| OverlapCheck {
            plan: &name.id,
            info: &info,
            program: &program,
        });
        if let Some(overlap_check) = &overlap_check {
            match overlap_check.check_abandoned(&journal, &hosts).await {
                Ok(found) => warnings.extend(found),
                Err(error) => {
                    hosts.close_all(|_| false).await;
                    return Err(error);
                }
            }
        }
        let earlier = self.resumption.iter().flat_map(|resumption| &resumption.events);
        let state = RunState::default().after(earlier.clone());
        self.controls.approvals().restore(state.questions());
        let now = Timestamp::now();
        let started_at = earlier.map(|event| event.at).next().unwrap_or(now);
        let mut summary = RunSummary::running(&info, started_at);
        let (mut lease, rerun_unknown, unattended) = match self.resumption.take() {
            Some(resumption) => (resumption.lease, resumption.rerun_unknown, resumption.unattended),
            None => (journal.acquire(&self.id)?, false, false),
        };
        // It may have been cancelled while it was being reopened.
        if unattended && journal.find(&self.id)?.cancelled {
            return Err(JournalError::Over(self.id).into());
        }
        self.recipe.footprint = Footprint::of(&program);
        let recipe = self.recipe.for_journal(&self.compiled, &masker);
        let start = Event::new(now, EventKind::RunStarted(info.clone()));
        let recipe =
            serde_json::to_value(recipe).map_err(|it| JournalError::Storage(it.to_string()))?;
        let session = Session { summary: &summary, plan_id: &name.id, recipe, start: &start };
        match overlap::begin(&mut *lease, &session, overlap_check.as_ref()) {
            Ok(found) => warnings.extend(found),
            Err(error) => {
                hosts.close_all(|_| false).await;
                return Err(error);
            }
        }
        let controls = self.controls.clone();
        let writer = Writer::start(journal.clone(), lease, move |request| controls.apply(request));
        let observer = self.observer.map(|observer| self.controls.track_shown_question(observer));
        let run = Arc::new(Run {
            id: self.id,
            kind: summary.kind,
            recorder: Recorder::new(masker.clone(), writer, state, observer),
            masker,
            access,
            controls: self.controls,
            live_output: self.live_output,
            started_at,
            scheduled_at: self.scheduled_at,
            rerun_unknown,
            accept_edits,
            keep_failures: unattended,
            files: crate::actions::Files::new(self.reviewed),
            left_spools: Default::default(),
            options,
        });
        run.recorder.announce(start);
        warnings.into_iter().for_each(|warning| run.recorder.warn(None, warning));
        if let Some(RunSummary { id, .. }) = later_success {
            let warning = format!(
                "the later run {id} of this plan has succeeded; this one goes on with its own params and hosts, and may undo that work"
            );
            run.recorder.warn(None, warning);
        }

        let execution = Execution::new(run.clone(), program, hosts, secrets, None);
        let status = run.conduct(&execution, past, unasked).await;
        let error = run.recorder.commit().await.err().map(|error| error.to_string());
        let status = if error.is_some() { RunStatus::Failed } else { status };
        let duration_s = clock.elapsed().as_secs_f64();
        notify::after_run(&execution, &journal, &name, status, error.clone()).await;
        run.recorder.emit(new::RunFinished { status, duration_s, error });
        let report = run.recorder.close().await;
        let mut report =
            report.ok_or_else(|| JournalError::Damaged("the run has no start".into()))?;

        (summary.status, summary.finished_at, summary.hosts) =
            (status, Some(Timestamp::now()), report.counts());
        summary.drift = report.drift;
        let end = SessionEnd { summary, has_spools: run.has_left_spools() };
        if let Err(error) = run.recorder.writer().close(end, self.compiled.retention).await {
            (report.status, report.error) = (RunStatus::Failed, Some(error.to_string()));
        }
        Ok(report)
    }

    /// The names of the selected hosts. It connects only where a selector needs facts, and runs nothing.
    #[doc(hidden)]
    pub async fn hosts(mut self) -> Result<Vec<String>, Error> {
        let access = Access::new(&self.id, &self.compiled.options, self.prompter.take())?;
        let hosts = Connections::new(access, self.compiled.program.inventory.clone(), None);
        let selected = self.select(&hosts).await;
        hosts.close_all(|_| false).await;
        let (program, unasked) =
            selected.map_err(|error| self.recipe.explain(error.into_diagnostics()))?;
        if let Some((_, failure)) = unasked.iter().min_by_key(|(host, _)| **host) {
            let names = program.hosts.iter().filter(|host| unasked.contains_key(host));
            let names = sortie_inventory::fold(names.map(|&host| program.inventory.name(host)));
            let message = format!(
                "can't ask {names} for the facts that the selector reads: {}",
                failure.message
            );
            let help = failure.help.as_deref().unwrap_or("leave those hosts out with --skip");
            return Err(Diagnostic::error("selector::unreachable", message).help(help).into());
        }
        Ok(program.hosts.iter().map(|&host| program.inventory.name(host).to_owned()).collect())
    }

    async fn select(&mut self, hosts: &Connections) -> Result<(Arc<Program>, Unasked), Error> {
        let compiled = &self.compiled;
        match &self.resumption {
            Some(resumption) => resumption.select(compiled, hosts).await,
            None => Ok(decide_by_facts(&compiled.program, hosts, |facts| {
                compiled.recompile(Some(facts), None)
            })
            .await?),
        }
    }

    async fn ready(&mut self, hosts: &Connections) -> Result<Ready, Error> {
        let (mut program, unasked) = self.select(hosts).await?;
        let events = self.resumption.as_ref().map_or(&[][..], |resumption| &resumption.events);
        let accept_edits = self.accepts_edits();
        let mut reconciled = reconcile(&mut program, None, events, accept_edits)?;
        let departed = &mut self.recipe.departed;
        let warning = removed_hosts::review(&program, &reconciled.past, departed, accept_edits)?;
        reconciled.accepted.extend(warning);
        *departed = removed_hosts::names(&program).map(str::to_owned).collect();
        Ok(Ready { program, unasked, reconciled })
    }

    fn plan_name(&self, info: &RunInfo) -> PlanName {
        let of_file = || PlanName::of_file(&self.compiled.plan.path, &info.folder);
        self.recipe.scheduled_as.clone().unwrap_or_else(of_file)
    }

    /// A plan with a `lock` has said for itself what may overlap.
    fn must_run_alone(&self, program: &Program) -> bool {
        let options = &self.compiled.options;
        self.recipe.plan_path().is_some()
            && !(options.allow_overlap || options.dry_run)
            && !(program.is_read_only() || program.takes_a_lock())
    }

    fn accepts_edits(&self) -> bool {
        self.resumption.as_ref().is_some_and(|resumption| resumption.accept_edits)
    }

    fn describe(&self, program: &Program, steps: Vec<StepInfo>, unasked: &Unasked) -> RunInfo {
        let plan = self.recipe.plan_path();
        let name = |&host| Arc::from(program.inventory.name(host));
        RunInfo::from(NewRunInfo {
            run: self.id.clone(),
            kind: match self.recipe.work {
                Work::Plan(_) => RunKind::Plan,
                Work::Exec { .. } => RunKind::Exec,
                Work::Ping(_) => RunKind::Ping,
                Work::Facts(_) => RunKind::Facts,
            },
            resumed: self.resumption.is_some(),
            description: match &self.recipe.work {
                Work::Exec { exec, .. } => Some(exec.command.clone()),
                _ => self.compiled.plan.description.clone(),
            },
            params: self
                .compiled
                .params
                .iter()
                .map(|(name, param)| (name.clone(), value::to_json(param)))
                .collect(),
            dry_run: self.compiled.options.dry_run,
            user: identity::operator(),
            folder: absolute(self.compiled.options.folder()),
            git: (plan.as_deref().and_then(|plan| crate::git::head(plan.parent()?)))
                .map(|(commit, dirty)| crate::GitState::new(commit, dirty)),
            plan,
            scheduled_at: self.scheduled_at,
            steps,
            hosts: program.hosts.iter().map(name).collect(),
            undecided: program
                .hosts
                .iter()
                .filter(|host| unasked.contains_key(host))
                .map(name)
                .collect(),
        })
    }
}

impl Run {
    /// The plan's steps, then its `finally`, then the tidying up.
    async fn conduct(
        &self,
        execution: &Arc<Execution>,
        mut past: Past,
        unasked: Unasked,
    ) -> RunStatus {
        let history = execution.restore(&mut past);
        let ending = execution.drive(Graph::ROOT, history, unasked, self.controls.stops()).await;
        let mut status = match self.controls.stopped() {
            Some(Stop::Interrupt | Stop::Kill) => RunStatus::Interrupted,
            _ if ending.is_success() => RunStatus::Ok,
            _ => RunStatus::Failed,
        };
        if let Some(finally) = execution.program.finally {
            execution.conclude(status, self.recorder.report().as_ref());
            // It runs however the run ended, so only a stop that comes later can stop it.
            let ending = execution
                .drive(
                    finally,
                    past.unfinished_finally(),
                    Unasked::new(),
                    self.controls.later_stops(),
                )
                .await;
            if !ending.is_success() && status == RunStatus::Ok {
                status = if self.controls.stopped().is_some() {
                    RunStatus::Interrupted
                } else {
                    RunStatus::Failed
                };
            }
        }
        execution.close().await;
        status
    }
}
