//! Takes one attempt from its start to the outcome that the scheduler is told.

use serde_json::Value as Json;
use sortie_plan::Action;
use sortie_remote::Stage;
use sortie_scheduler::Outcome;
use sortie_syntax::yaml::MAX_DEPTH;
use tokio::time::Instant;

use super::delivery::unknown;
use super::{Halt, Task, actions};
use crate::event::{Failure, FailureKind, Preview, TaskStatus};
use crate::task_ids::outwards;

impl Task {
    /// `queued` says that the step before may have sent this one ahead.
    pub(super) async fn attempt(mut self, attempt: u32, queued: bool) -> Outcome {
        let began = Instant::now();
        self.result.attempts = attempt;
        let performed = self.perform(queued).await;
        if self.result.duration_s == 0.0 {
            self.result.duration_s = began.elapsed().as_secs_f64();
        }
        let mut outcome = self.settle(performed);
        if !self.is_dry_run() {
            outcome = self.weigh_retry(outcome).await;
        }
        if !matches!(outcome, Outcome::Ok | Outcome::Unknown) {
            self.release_followers().await;
        }
        if self.step().sensitive {
            self.hide_output();
        }
        if outcome != Outcome::NotStarted {
            self.execution.state(self.place.host).pending.insert(self.place, self.result);
        }
        outcome
    }

    async fn perform(&mut self, queued: bool) -> Result<(), Halt> {
        self.recover().await?;
        let fresh = self.recovered.is_none();
        if fresh && queued && self.is_recalled() {
            return Err(Halt::NotStarted);
        }
        self.resolve_delegate().await?;
        self.resolve_settings().await?;
        self.start_clock().await?;
        if fresh {
            self.hold_locks().await?;
            self.check_guards().await?;
        }
        let performed = actions::perform(self).await;
        let storable = self.drop_deep_values();
        performed.and(storable)?;
        self.check_until().await?;
        self.leave_marker().await
    }

    /// A timeout is for the step's own work, so logging in comes before it, unless that is the work.
    async fn start_clock(&mut self) -> Result<(), Halt> {
        let Some(timeout) = self.step().timeout else { return Ok(()) };
        if self.recovered.is_none() && actions::works_on_the_host(&self.step().action) {
            self.lane().await?;
        }
        self.deadline = Instant::now().checked_add(timeout);
        Ok(())
    }

    /// The journal could write a value that is nested too deep, and never read its run again.
    pub(super) fn drop_deep_values(&mut self) -> Result<(), Halt> {
        let dropped = [&mut self.result.value, &mut self.result.outputs]
            .map(|value| value.take_if(|value| is_deeper(value, MAX_DEPTH)).is_some());
        if dropped.contains(&true) {
            return Err(
                Failure::action(format!("the value is nested more than {MAX_DEPTH} deep")).into()
            );
        }
        Ok(())
    }

    async fn check_until(&self) -> Result<(), Halt> {
        let Some(until) = self.step().until.as_ref().filter(|_| !self.is_dry_run()) else {
            return Ok(());
        };
        if self.judge(|context| until.holds(context)).await? {
            Ok(())
        } else {
            Err(until_failure(until).into())
        }
    }

    /// Writes how the attempt ended into its result.
    pub(super) fn settle(&mut self, performed: Result<(), Halt>) -> Outcome {
        let undecided = self.is_undecided();
        match performed {
            Ok(()) => Outcome::Ok,
            Err(Halt::NotStarted) => Outcome::NotStarted,
            Err(Halt::Skipped(reason)) => {
                (self.result.status, self.result.message) =
                    (TaskStatus::Skipped, Some(reason.into()));
                Outcome::Skipped
            }
            Err(Halt::Withheld(preview)) => {
                self.withhold(if undecided { Preview::DecidedAtRunTime } else { preview })
            }
            Err(Halt::Failed(failure)) if self.may_be_mended_by_a_real_run(&failure, undecided) => {
                self.result.message = Some(failure.message.into());
                self.withhold(Preview::DecidedAtRunTime)
            }
            Err(Halt::Failed(failure)) => self.fail(*failure),
        }
    }

    /// In a dry run, a probe may fail only for want of a change that was withheld.
    fn may_be_mended_by_a_real_run(&self, failure: &Failure, undecided: bool) -> bool {
        let withheld =
            [self.place.host, self.on].into_iter().any(|host| self.execution.state(host).withheld);
        let probed = matches!(failure.kind, FailureKind::Action | FailureKind::Connection)
            && !matches!(self.step().action, Action::Assert { .. });
        self.is_dry_run() && (undecided || (withheld && probed))
    }

    fn withhold(&mut self, preview: Preview) -> Outcome {
        let (program, graph) = (&self.execution.program, &self.execution.graph);
        let conditional = outwards(graph, &self.place).any(|place| {
            let step = &program[place.step];
            step.condition.is_some() || !step.guards.is_empty()
        });
        self.result.preview = Some(preview);
        self.result.drift =
            preview == Preview::WouldChange || (preview == Preview::WouldRun && conditional);
        self.result.changed = preview == Preview::WouldChange;
        if preview != Preview::WouldChange {
            self.result.status = TaskStatus::NotRun;
        }
        for host in [self.place.host, self.on] {
            self.execution.state(host).withheld = true;
        }
        Outcome::Ok
    }

    fn fail(&mut self, mut failure: Failure) -> Outcome {
        let out = self.execution.state(self.place.host).sent.contains_key(&self.place);
        if out && failure.kind == FailureKind::Connection {
            // Its command was sent, so trying again could run it twice.
            failure = unknown(&failure.message).at_stage(failure.stage);
        }
        let own_host = self.on == self.place.host && failure.stage != Some(Stage::Sudo.to_string());
        let outcome = match failure.kind {
            FailureKind::Unknown => Outcome::Unknown,
            FailureKind::Connection if own_host => Outcome::Unreachable {
                first_contact: !self.execution.hosts.was_contacted(self.place.host),
                retry: true,
            },
            FailureKind::Template | FailureKind::Killed => Outcome::Failed { retry: false },
            _ => Outcome::Failed { retry: true },
        };
        self.result.fail(failure);
        outcome
    }

    /// Lets the retry's conditions veto another attempt.
    async fn weigh_retry(&mut self, outcome: Outcome) -> Outcome {
        if !matches!(outcome, Outcome::Failed { retry: true } | Outcome::Unreachable { .. }) {
            return outcome;
        }
        let skippable = matches!(outcome, Outcome::Unreachable { first_contact: true, .. })
            && self.execution.program.skip_unreachable;
        let awaited = self.step().until.as_ref().is_some_and(|until| {
            self.result
                .failure
                .as_ref()
                .is_some_and(|failure| failure.message == until_failure(until).message)
        });
        let retried = if awaited || skippable { Ok(true) } else { self.failure_is_retried().await };
        match (retried, outcome) {
            (Ok(true), _) => outcome,
            // A condition may well fail for want of a result, which must not hide the real cause.
            (_, Outcome::Unreachable { first_contact, .. }) => {
                Outcome::Unreachable { first_contact, retry: false }
            }
            (Ok(false), _) => Outcome::Failed { retry: false },
            (Err(halt), _) => self.settle(Err(halt)),
        }
    }

    /// `if` must match the failure, and `until` must not hold yet.
    pub(super) async fn failure_is_retried(&self) -> Result<bool, Halt> {
        if let Some(until) = &self.step().until
            // A failed attempt often lacks what `until` reads, such as a parsed value.
            && self.judge(|context| until.holds(context)).await.unwrap_or(false)
        {
            return Ok(false);
        }
        match &self.step().retry_if {
            Some(condition) => self.judge(|context| condition.holds(context)).await,
            None => Ok(true),
        }
    }

    fn hide_output(&mut self) {
        let masker = self.run().masker.clone();
        let result = &mut self.result;
        masker.add(&result.stdout);
        masker.add(&result.stderr);
        if let Some(value) = &result.value {
            masker.add_parts(value);
        }
        result.sensitive = true;
    }
}

fn is_deeper(value: &Json, levels: usize) -> bool {
    match value {
        Json::Array(_) | Json::Object(_) if levels == 0 => true,
        Json::Array(items) => items.iter().any(|item| is_deeper(item, levels - 1)),
        Json::Object(fields) => fields.values().any(|field| is_deeper(field, levels - 1)),
        _ => false,
    }
}

pub(super) fn until_failure(until: &sortie_syntax::Expr) -> Failure {
    Failure::action(format!("`until` does not hold: {}", until.span().text().trim()))
}
