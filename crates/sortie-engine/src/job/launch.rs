//! Takes a job from its first connection to its report.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use jiff::Timestamp;
use sortie_journal::event::{RunStatus, new};
use sortie_journal::report::RunReport;
use sortie_journal::{JournalError, Location, SessionEnd, Store, Writer};
use sortie_project::Work;
use sortie_remote::Fences;
use sortie_syntax::Diagnostic;
use sortie_syntax::mask::Masker;

use super::admission::Admitted;
use super::resume::has_unknown_secret;
use super::{Job, OtherCommit, notify, outage};
use crate::connections::{ConnectionSettings, Connections, fences};
use crate::error::Error;
use crate::executor::{Execution, Files, Run};
use crate::prepare::{PrepareError, Prepared, prepare, select_hosts};
use crate::recorder::Recorder;
use crate::resume::{Decision, ResumePreview, Session};

const ALL_HIDDEN: &str = "all that the hosts print is masked, as it may repeat what a `sensitive` step printed before \
                        this resume, which was not stored";

impl Job {
    /// Runs the job on the current tokio runtime. An error means that no step ran; a host's failure is in the report.
    ///
    /// Dropping the future abandons the run as a crash would: use [`Job::controls`] to stop it.
    pub async fn run(mut self) -> Result<RunReport, Error> {
        let clock = Instant::now();
        self.recipe.check_paths()?;
        if self.choices.flags.options.dry_run {
            let error = Diagnostic::error("resume::dry_run", "a resume is not run with `dry_run`");
            return Err(error.help("`Job::preview_resume` says what it would do").into());
        }
        let journal = match &self.store {
            Some(journal) => journal.clone(),
            None => Store::open(&self.journal_location()?)?,
        };
        let identity = self.identify(&journal)?;
        let (masker, files) = (Masker::for_run(), Files::new(std::mem::take(&mut self.reviewed)));
        // A step on the controller inherits the variable that holds it.
        journal.location().passwords().iter().for_each(|password| masker.add(password));
        let fences = fences::after(&self.earlier.events, journal.location().is_shared());
        let access = self.connection_settings(fences.clone())?;
        let (mut prepared, hides_all_output) =
            self.prepare(&access, &masker, &files, false).await?;
        prepared.decision.baseline.fence = fences.own;
        let admitted = self.admit(&journal, identity, &masker, &mut prepared).await;
        let Prepared { program, connections, secrets, unreachable, decision } = prepared;
        if admitted.is_err() {
            connections.close_all(|_| self.choices.is_resume()).await;
        }
        let Admitted { lease, mut summary, name, start, state } = admitted?;

        self.controls.approvals().restore(state.questions(), journal.operator());
        let controls = self.controls.clone();
        let writer = Writer::start(journal.clone(), lease, move |request| controls.apply(request));
        let observer = self.observer.take().map(|it| self.controls.track_shown_question(it));
        let recorder = Recorder::new(masker.clone(), writer, state, observer);
        let run =
            self.take_run(recorder, masker, access, files, summary.started_at, hides_all_output);
        start.into_iter().for_each(|event| run.recorder.announce(event));
        let Decision { state: past, warnings, .. } = decision;
        warnings.into_iter().for_each(|warning| run.recorder.warn(None, warning));

        let execution = Execution::new(run.clone(), program, connections, secrets, None);
        let work = async {
            let status = execution.run_to_end(past, unreachable).await;
            if status != RunStatus::Ok && !run.options.dry_run {
                for (source, hash) in crate::resume::of_rewritten(&run.files.sources).await {
                    run.recorder.emit(new::SourceRewritten { source, hash });
                }
            }
            (status, run.recorder.commit().await.err())
        };
        let ended = outage::watch(&run, Box::pin(work)).await;
        let (status, fault) = ended.unwrap_or((RunStatus::Failed, Some(JournalError::LeaseLost)));
        let error = fault.as_ref().map(ToString::to_string);
        let status = if error.is_some() { RunStatus::Failed } else { status };
        let duration_s = clock.elapsed().as_secs_f64();
        // The run's new owner tells how it ends.
        if !matches!(fault, Some(JournalError::LeaseLost)) {
            let notifying = notify::after_run(&execution, &journal, &name, status, error.clone());
            outage::tell_during(&run, Box::pin(notifying)).await;
        }
        run.recorder.emit(new::RunFinished { status, duration_s, error });
        let mut report =
            run.recorder.close().await.ok_or_else(|| JournalError::no_start(&run.id))?;

        (summary.status, summary.finished_at) = (status, Some(Timestamp::now()));
        (summary.hosts, summary.drift) = (report.counts(), report.drift);
        let end = SessionEnd { summary, has_spools: run.left_spools.load(Ordering::Relaxed) };
        let closing = run.recorder.writer().close(end, self.compiled.retention);
        if let Err(error) = outage::until_killed(&run, closing).await {
            (report.status, report.error) = (RunStatus::Failed, Some(error.to_string()));
        }
        Ok(report)
    }

    pub(super) fn take_run(
        &mut self,
        recorder: Recorder,
        masker: Masker,
        access: Arc<ConnectionSettings>,
        files: Files,
        started_at: Timestamp,
        hides_all_output: bool,
    ) -> Arc<Run> {
        Arc::new(Run {
            id: self.id.clone(),
            is_bare_command: matches!(&self.recipe.work, Work::Exec { exec, .. } if !exec.is_step),
            recorder,
            masker,
            access,
            controls: self.controls.clone(),
            live_output: self.live_output,
            started_at,
            scheduled_at: self.scheduled_at,
            choices: std::mem::take(&mut self.choices),
            hides_all_output,
            files,
            left_spools: Default::default(),
            options: self.compiled.options.clone(),
        })
    }

    /// Where the run will be recorded.
    #[doc(hidden)]
    pub fn journal_location(&self) -> Result<Location, Diagnostic> {
        let plan = self.recipe.plan_path();
        let find = || sortie_project::journal::location(&self.compiled.options, plan.as_deref());
        self.store.as_ref().map_or_else(find, |store| Ok(store.location().clone()))
    }

    /// Says what a job from [`Job::resume`] would do with each step on each host. It asks the hosts what the journal
    /// can't tell, and changes nothing. What the resume would refuse is in the preview, and is not an error.
    pub async fn preview_resume(mut self) -> Result<ResumePreview, Error> {
        if !self.choices.is_resume() {
            return Err(Diagnostic::error("resume::nothing", "this job is a new run").into());
        }
        let access = self.connection_settings(Fences::default())?;
        let (masker, files) = (Masker::for_run(), Files::new(Default::default()));
        let (Prepared { connections, decision, .. }, _) =
            self.prepare(&access, &masker, &files, true).await?;
        connections.close_all(|_| true).await;
        let Decision { verdicts: mut steps, mut warnings, refusals, .. } = decision;
        for step in &mut steps {
            let reasons = step.verdicts.iter_mut().filter_map(|it| it.reason.as_mut());
            reasons.chain([&mut step.title]).for_each(|text| _ = masker.mask_text(text));
        }
        warnings.iter_mut().for_each(|text| _ = masker.mask_text(text));
        let refusals = OtherCommit::explain(self.other_commit.as_ref(), refusals);
        let diagnostics = refusals.into_iter().map(crate::Diagnostic).collect();
        Ok(ResumePreview { format: 1, run: self.id, steps, warnings, diagnostics })
    }

    pub(super) fn connection_settings(
        &mut self,
        fences: Fences,
    ) -> Result<Arc<ConnectionSettings>, Error> {
        Ok(ConnectionSettings::new(&self.id, fences, &self.compiled.options, self.prompter.take())?)
    }

    /// Also returns whether the session must hide all that its hosts print.
    pub(super) async fn prepare(
        &mut self,
        access: &Arc<ConnectionSettings>,
        masker: &Masker,
        files: &Files,
        is_preview: bool,
    ) -> Result<(Prepared, bool), Error> {
        let (compiled, earlier, choices) = (&self.compiled, &self.earlier, &self.choices);
        let session = Session {
            compiled,
            caller: None,
            earlier,
            choices,
            sources: &files.sources,
            masker,
            is_preview,
        };
        let mut prepared = prepare(session, access).await.map_err(
            |(PrepareError::Invalid(error) | PrepareError::Refused(error))| {
                OtherCommit::explain(self.other_commit.as_ref(), self.recipe.explain(error))
            },
        )?;
        let hides_all_output = has_unknown_secret(&self.earlier.events, &prepared.program);
        prepared.decision.warnings.extend(hides_all_output.then(|| ALL_HIDDEN.to_owned()));
        prepared.decision.warnings.extend(
            self.other_commit.iter().filter(|it| it.is_elsewhere).map(OtherCommit::describe),
        );
        Ok((prepared, hides_all_output))
    }

    /// Returns the names of the selected hosts. It connects only if a selector needs facts, and runs no step.
    #[doc(hidden)]
    pub async fn hosts(mut self) -> Result<Vec<String>, Error> {
        let access = self.connection_settings(Fences::default())?;
        let hosts = Connections::new(access, self.compiled.program.inventory.clone(), None);
        let selected = select_hosts(&self.compiled, &[], &hosts).await;
        hosts.close_all(|_| self.choices.is_resume()).await;
        let (program, unreachable) = selected.map_err(|error| self.recipe.explain(error))?;
        if let Some((_, failure)) = unreachable.iter().min_by_key(|(host, _)| **host) {
            let names = program.hosts.iter().filter(|host| unreachable.contains_key(host));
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
}
