//! Answers what the scheduler can't work out for itself: conditions, items, guards, locks and `busy`.

use std::time::Duration;

use sortie_plan::{DECIDED_AT_RUN_TIME, Decision, Optional};
use sortie_scheduler::{Answer, Key, Outcome, Question, TaskId};
use sortie_syntax::shell::Purpose;
use sortie_syntax::{Diagnostic, Value, value};

use super::attempt::until_failure;
use super::{Execution, Halt, Task, check_pipelines};
use crate::connections::{FactParts, ending};
use crate::event::{Failure, Preview, TaskResult, TaskStatus};

/// A `busy` command that hangs must not hold a rollout for ever.
const BUSY_TIMEOUT: Duration = Duration::from_secs(120);

impl Execution {
    /// The answer to [`Question::Decide`] if it takes no connection, as most don't.
    pub(super) fn decide_at_once(self: &std::sync::Arc<Self>, place: &TaskId) -> Option<Answer> {
        let mut task = Task::new(self.clone(), place.clone());
        match task.decide() {
            Ok(answer) => Some(answer),
            Err(error) if FactParts::wanted_by(&error).is_some() => None,
            Err(error) => Some(task.unanswered(error.into(), Question::Decide)),
        }
    }
}

impl Task {
    pub(super) async fn answer(mut self, question: Question) -> Answer {
        let answer = match question {
            Question::Decide => self.with_facts(|| self.decide()).await,
            Question::Keys => match self.eval(|context| self.keys(context)).await {
                // Asked ahead of the loops round the step, whose items the keys may read. That fails nothing.
                Err(_)
                    if self.place.items.len()
                        < self.execution.graph.loops_round(self.place.step) =>
                {
                    Ok(Answer::Failed)
                }
                keys => keys.map(|keys| Answer::Run { items: Vec::new(), keys }),
            },
            Question::Guard => self.guard().await,
            Question::Mark => self.mark().await,
            Question::Lock => self.try_lock().await.map(yes_or_no),
            Question::Busy { .. } => self.busy().await,
            Question::Again { failed } => self.again(failed).await.map(yes_or_no),
        };
        answer.unwrap_or_else(|halt| self.unanswered(halt, question))
    }

    /// Leaves the reason for the step's result.
    fn unanswered(&mut self, halt: Halt, question: Question) -> Answer {
        let answer = match self.settle(Err(halt)) {
            Outcome::Skipped => Answer::No,
            Outcome::Unreachable { first_contact, .. } => Answer::Unreachable { first_contact },
            // A dry run can't tell, so it shows what the step would do if it ran.
            Outcome::Ok => {
                self.execution.state(self.place.host).undecided.insert(self.place.clone());
                if question != Question::Decide {
                    return Answer::Yes;
                }
                Answer::No
            }
            Outcome::Failed { .. } | Outcome::Unknown | Outcome::NotStarted => Answer::Failed,
        };
        if question != (Question::Busy { at_step: false }) {
            self.leave_result();
        }
        answer
    }

    fn leave_result(&self) {
        self.execution
            .state(self.place.host)
            .pending
            .insert(self.place.clone(), self.result.clone());
    }

    fn decide(&self) -> Result<Answer, Diagnostic> {
        let execution = &self.execution;
        // A question that went unanswered before the host got here is no part of the result.
        execution.state(self.place.host).pending.remove(&self.place);
        let items = match sortie_plan::decide(&execution.contexts, &self.site) {
            Ok(Decision::Skip) => return Ok(Answer::No),
            Ok(Decision::Run) => Vec::new(),
            Ok(Decision::Each(items)) => {
                let (values, runs): (Vec<_>, _) = items.into_iter().unzip();
                self.check_items(&values)?;
                execution.state(self.place.host).items.insert(self.place.clone(), values);
                runs
            }
            Err(error) if error.code == DECIDED_AT_RUN_TIME && self.step().foreach.is_none() => {
                execution.state(self.place.host).undecided.insert(self.place.clone());
                Vec::new()
            }
            Err(error) => return Err(error),
        };
        Ok(Answer::Run { items, keys: self.keys(&execution.contexts.at(self.site.clone()))? })
    }

    /// A resume keeps finished items by position, so each must still be where it was.
    fn check_items(&self, values: &[Value]) -> Result<(), Diagnostic> {
        let state = self.execution.state(self.place.host);
        let own = state.begun_items.iter().filter(|(begun, _)| {
            begun.step == self.place.step && begun.items.starts_with(&self.place.items)
        });
        for (begun, was) in own {
            let index = begun.items.last().copied().unwrap_or_default() as usize;
            let mut now = values.get(index).map(value::to_json);
            now.iter_mut().for_each(|now| _ = self.run().masker.mask_json(now));
            if now.as_ref() != Some(was) {
                let message = format!(
                    "the list has changed since the run began: item {} was {was}, and has already run",
                    index + 1
                );
                let span = self
                    .step()
                    .foreach
                    .as_ref()
                    .map_or(&self.step().span, |foreach| foreach.span());
                return Err(Diagnostic::error("resume::items", message)
                    .at(span, "this list")
                    .help("restore the list, or start a new run"));
            }
        }
        Ok(())
    }

    fn keys(&self, context: &Value) -> Result<Vec<Key>, Diagnostic> {
        let key = |per: &sortie_syntax::Expr| match per.evaluate(context) {
            Ok(key) => Ok(self.execution.intern(value::display(&key))),
            Err(error) if error.code == DECIDED_AT_RUN_TIME => {
                Ok(self.execution.intern(String::new()))
            }
            Err(error) => Err(error),
        };
        self.step().per.iter().map(key).collect()
    }

    async fn guard(&mut self) -> Result<Answer, Halt> {
        self.resolve_delegate().await?;
        self.resolve_settings().await?;
        self.hold_locks().await?;
        self.check_guards().await.map(|()| Answer::Yes)
    }

    /// Finishes a group whose steps succeeded: the outputs of a plan, and the marker.
    async fn mark(&mut self) -> Result<Answer, Halt> {
        let execution = self.execution.clone();
        let scopes = (0..).map(sortie_plan::ScopeId).zip(&execution.program.scopes);
        if let Some((scope, _)) = scopes
            .into_iter()
            .find(|(_, scope)| scope.root == self.place.step && !scope.outputs.is_empty())
        {
            match self
                .with_facts(|| {
                    value::resolve(&execution.contexts.outputs(
                        scope,
                        self.place.host,
                        self.site.items.clone(),
                    )?)
                })
                .await
            {
                Ok(outputs) => self.result.outputs = Some(Box::new(value::to_json(&outputs))),
                Err(Halt::Withheld(_)) => self.result.preview = Some(Preview::DecidedAtRunTime),
                Err(halt) => return Err(halt),
            }
            self.drop_deep_values()?;
            self.leave_result();
        }
        if self.step().guards.marker.is_some() && !self.is_dry_run() {
            self.resolve_delegate().await?;
            self.resolve_settings().await?;
            self.leave_marker().await?;
        }
        Ok(Answer::Yes)
    }

    async fn busy(&mut self) -> Result<Answer, Halt> {
        self.resolve_settings().await?;
        let Some(text) = self.eval(|context| self.step().busy.if_set(context)).await? else {
            return Ok(Answer::No);
        };
        let request = sortie_remote::Request {
            timeout: Some(BUSY_TIMEOUT),
            ..check_pipelines(self.user_script(text.clone()), Purpose::Guard)?
        };
        let outcome = self
            .execution
            .hosts
            .probe(self.on, self.settings.sudo.as_deref(), &request, &self.control)
            .await?;
        match outcome.exit.code() {
            Some(0) => Ok(Answer::Busy { keys: self.eval(|context| self.keys(context)).await? }),
            Some(1) => Ok(Answer::No),
            _ => {
                self.result.command = Some(text.into());
                _ = self.absorb(&outcome);
                let message = format!("the `busy` command {}", ending(outcome.exit));
                Err(Failure::action(message).help("it must exit 0 for busy, or 1 for idle").into())
            }
        }
    }

    /// A group's `result` is that of the step that failed in it, or else a plain success.
    async fn again(&mut self, failed: bool) -> Result<bool, Halt> {
        let seen = {
            let state = self.execution.state(self.place.host);
            let inner = state.latest_failure(&self.execution.graph, &self.place).filter(|_| failed);
            let mut seen = inner.cloned().unwrap_or_else(|| {
                TaskResult::new(if failed { TaskStatus::Failed } else { TaskStatus::Ok })
            });
            seen.changed = state.changed.contains(&self.place);
            seen.attempts = state.began.get(&self.place).map_or(1, |(attempt, _)| *attempt);
            seen
        };
        let own = std::mem::replace(&mut self.result, seen);
        let again = match &self.step().until {
            _ if failed => self.failure_is_retried().await,
            Some(until) => self.judge(|context| until.holds(context)).await.map(|holds| !holds),
            None => Ok(false),
        };
        self.result = own;
        if let (Ok(true), false, Some(until)) = (&again, failed, &self.step().until) {
            self.result.fail(until_failure(until));
            self.leave_result();
        }
        again
    }
}

fn yes_or_no(yes: bool) -> Answer {
    if yes { Answer::Yes } else { Answer::No }
}
