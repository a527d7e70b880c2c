//! Runs a state action: it probes, compares, makes the change, and checks the result.
//!
//! Dry runs, `changed`, the journal, recovery and retries are handled here, so that no action has to.

mod commands;
mod shared;
mod transfer;

use std::collections::VecDeque;
use std::sync::Arc;

use sortie_actions::{
    ActionError, Answer, Author, Change, CompareContext, NOT_REFRESHED, Probe, Refresh, StateAction,
};
use sortie_plan::ActionCall;
use sortie_remote::Request;
use sortie_syntax::shell::Purpose;

pub(crate) use shared::{Files, step_context};
pub(super) use shared::{begin_local_work, read_source};

use crate::connections::last_error_line;
use crate::executor::look_ahead::{self, Disturbance};
use crate::executor::{Halt, Recovered, Task, check_pipelines};
use commands::cause_of;
use shared::{HostFiles, blocking, record_source};
use sortie_journal::event::{Failure, Preview};

const LONGEST_ANSWER: usize = 256 << 20;

struct ActionRunner<'a> {
    task: &'a mut Task,
    action: Arc<dyn StateAction>,
    files: Arc<HostFiles>,
    /// What the action has named to follow it.
    following: Vec<Box<dyn StateAction>>,
}

pub(super) async fn perform(task: &mut Task, call: &ActionCall) -> Result<(), Halt> {
    let action = prepare(task, call).await?;
    let performed = run_all(task, action).await;
    // A large file is hashed on its way to the host, so its hash is known only now.
    record_source(task).await?;
    performed
}

/// Runs an action and those that follow it, and joins their results. A dry run goes on after a withheld change.
async fn run_all(task: &mut Task, first: Box<dyn StateAction>) -> Result<(), Halt> {
    let files = task.run().files.of_host(task.execution.connections.name(task.host.on));
    let (mut queue, mut outcome) = (VecDeque::from([first]), Ok(()));
    while let Some(action) = queue.pop_front() {
        let result = &mut task.result;
        let (changed, message, diff) = (result.changed, result.message.take(), result.diff.take());
        let (action, files, following) = (action.into(), files.clone(), Vec::new());
        let mut runner = ActionRunner { task, action, files, following };
        let ended = runner.run().await;
        queue.extend(runner.following);
        let join = |earlier, separator, later: &mut Option<Box<str>>| {
            let parts: Vec<Box<str>> = [earlier, later.take()].into_iter().flatten().collect();
            *later = (!parts.is_empty()).then(|| parts.join(separator).into());
        };
        task.result.changed |= changed;
        join(message, ", ", &mut task.result.message);
        join(diff, "", &mut task.result.diff);
        match ended {
            Err(Halt::Withheld(Preview::WouldChange)) => outcome = ended,
            _ => ended?,
        }
    }
    outcome
}

pub(super) async fn prepare(task: &Task, call: &ActionCall) -> Result<Box<dyn StateAction>, Halt> {
    loop {
        let step = step_context(&task.templates, &task.host.settings);
        let call = call.clone();
        match blocking(move || sortie_actions::prepare(&call, &step)).await? {
            Err(ActionError::Template(error)) => {
                task.templates.gather_missing_facts(*error).await?
            }
            prepared => return Ok(prepared?),
        }
    }
}

impl ActionRunner<'_> {
    async fn run(&mut self) -> Result<(), Halt> {
        // The commands have run, so a probe would find nothing left to do and hide how they ended.
        if let Some(Recovered::Finished(result)) = self.task.recovered.take() {
            self.task.result.changed = true;
            return self.finish_commands("finish the change", &result, None).await;
        }
        let refresh = self.action.refresh();
        if let Some(refresh) = &refresh {
            self.refresh(refresh).await?;
        }
        let Some(probe) = self.action.probe() else {
            let is_withheld = refresh.is_some() && self.task.host.package_lists().lack_refresh;
            self.task.result.message = is_withheld.then(|| NOT_REFRESHED.into());
            return Ok(());
        };
        // The host would also notice edits that overlap, but they would have to be made again.
        let editing = self.files.editing.clone().lock_owned();
        let _editing = match self.action.edits_file() {
            true => Some(
                self.task.host.bounded("another step was still editing a file", editing).await?,
            ),
            false => None,
        };
        let (before, change) = self.compare(&probe).await?;
        match change {
            None => Ok(()),
            Some(Change::Commands(commands)) => self.run_commands(commands, &probe, &before).await,
            Some(Change::Files(changes)) => {
                // The listing of a large folder is not kept for the length of its upload.
                drop(before);
                self.upload(changes, &probe).await?;
                let has_edited = self.action.edits_file() && self.task.result.changed;
                if has_edited { self.check(None).await } else { Ok(()) }
            }
            Some(Change::Download(download)) => self.download(&download).await,
        }
    }

    async fn refresh(&mut self, refresh: &Refresh) -> Result<(), Halt> {
        if let Some(probe) = &refresh.unless
            && self.ask(probe).await?.has("fresh")
        {
            return Ok(());
        }
        if self.task.is_dry_run() {
            self.task.host.lane().await?;
            self.task.host.package_lists().lack_refresh = true;
        } else if !(refresh.once_per_loop && earlier_item_refreshed(self.task)) {
            let _disturbance = self.disturb();
            let request = self.task.host.script(refresh.probe.script());
            let result = self.task.host.probe(&request).await?;
            self.expect_success("refresh the package lists", &result)?;
            self.task.host.package_lists().refreshed_by = Some(self.task.id.clone());
        }
        Ok(())
    }

    /// Returns the host's answer, and the change that it calls for.
    async fn compare(&mut self, probe: &Probe) -> Result<(Answer, Option<Change>), Halt> {
        let answer = self.ask(probe).await?;
        let (mut answer, change) = self.compare_answer(answer).await?;
        let Some(follow_up) = change.as_ref().and_then(|change| self.action.follow_up(change))
        else {
            return Ok((answer, change));
        };
        answer.extend(self.ask(&follow_up).await?);
        self.compare_answer(answer).await
    }

    async fn compare_answer(&mut self, answer: Answer) -> Result<(Answer, Option<Change>), Halt> {
        self.read(answer, |action, answer, context| action.compare(answer, context)).await
    }

    async fn check(&mut self, before: Option<&Answer>) -> Result<(), Halt> {
        let Some(probe) = self.action.check_probe(before) else { return Ok(()) };
        let answer = self.ask(&probe).await?;
        self.check_answer(answer).await
    }

    async fn check_answer(&mut self, answer: Answer) -> Result<(), Halt> {
        self.read(answer, |action, answer, context| action.check(answer, context)).await.map(drop)
    }

    fn request(&self, script: String, author: Author) -> Result<Request, Failure> {
        match author {
            Author::Sortie => Ok(self.task.host.script(script)),
            Author::Plan => check_pipelines(self.task.host.user_script(script), Purpose::Command),
        }
    }

    fn disturb(&self) -> Disturbance {
        self.task.execution.disturb(self.task.host.on)
    }

    async fn ask(&mut self, probe: &Probe) -> Result<Answer, Halt> {
        if let Some(answer) = look_ahead::take_answer(self.task, probe) {
            return Ok(answer);
        }
        let request = self.request(probe.script(), probe.author)?;
        let request = Request { max_output: LONGEST_ANSWER, ..request };
        let result = look_ahead::probe(self.task, &request).await?;
        if result.exit.code() != Some(0) {
            let message = match probe.author {
                Author::Sortie => last_error_line(&result),
                Author::Plan if self.task.hides_output() => {
                    "could not find the current state".to_owned()
                }
                Author::Plan => format!("could not find the current state: {}", cause_of(&result)),
            };
            return Err(self.host_failure(message).into());
        }
        if result.stdout.cut.is_some() || result.stdout.incomplete {
            let message =
                "the host's answer was cut short: it is over 256 MiB, or the host's disk is full";
            return Err(Failure::action(message).into());
        }
        Ok(match probe.author {
            Author::Sortie => Answer::new(result.stdout.bytes),
            Author::Plan => Answer::of_output(result.stdout.bytes),
        })
    }

    /// Has the action read an answer with `method`, which may block. Its value is kept even if `method` fails.
    async fn read<T: Send + 'static>(
        &mut self,
        answer: Answer,
        method: fn(&dyn StateAction, &Answer, &CompareContext) -> Result<T, ActionError>,
    ) -> Result<(Answer, T), Halt> {
        let context = CompareContext {
            masker: self.task.run().masker.clone(),
            diff: if self.task.step().sensitive {
                Some(false)
            } else {
                self.task.host.settings.diff
            },
            pending_modes: self.files.pending_modes.clone(),
            stale_package_lists: self.task.host.package_lists().lack_refresh,
        };
        let action = self.action.clone();
        let (value, returned) = blocking(move || {
            let value = action.value(&answer);
            let returned = method(&*action, &answer, &context);
            (value, returned.and_then(|returned| Ok((action.then(&answer)?, answer, returned))))
        })
        .await?;
        if let Some(value) = value? {
            self.task.result.value = Some(Box::new(value));
        }
        if let Err(ActionError::StalePackageLists { refusal }) = &returned {
            self.task.result.stderr.clone_from(refusal);
            self.task.result.message = Some(NOT_REFRESHED.into());
        }
        let (following, answer, returned) = returned?;
        self.following = following;
        Ok((answer, returned))
    }

    /// Records that a change which [`Task::change`] announced was not made.
    fn mark_unchanged(&mut self) {
        let result = &mut self.task.result;
        (result.changed, result.message, result.diff, result.value) = (false, None, None, None);
    }

    fn host_failure(&self, message: String) -> Failure {
        let help = self.sudo_hint(&message);
        let mut failure = Failure::action(message);
        failure.help = help;
        failure
    }

    /// Suggests `sudo` if what the host printed sounds like a lack of permission.
    fn sudo_hint(&self, printed: &str) -> Option<String> {
        let printed = printed.to_lowercase();
        let signs = ["permission", "not permitted", "are you root", "superuser", "authentication"];
        let is_root = self.task.host.settings.sudo.as_deref() == Some("root");
        (!is_root && signs.iter().any(|sign| printed.contains(sign)))
            .then(|| "it may take `sudo: true`".to_owned())
    }
}

/// Only the step's own loop counts, since any other step may add a source of packages.
fn earlier_item_refreshed(task: &Task) -> bool {
    let id = &task.id;
    let depth = task.execution.program.graph.enclosing_loops(id.step);
    task.host.package_lists().refreshed_by.as_ref().is_some_and(|earlier| {
        (earlier.host, earlier.step) == (id.host, id.step)
            && earlier.items[..depth] == id.items[..depth]
            && earlier.items < id.items
    })
}

impl From<ActionError> for Halt {
    fn from(error: ActionError) -> Self {
        match error {
            ActionError::Failed { message, help: None } => Failure::action(message).into(),
            ActionError::Failed { message, help: Some(help) } => {
                Failure::action(message).help(help).into()
            }
            ActionError::Template(diagnostic) => (*diagnostic).into(),
            ActionError::StalePackageLists { .. } => Self::Withheld(Preview::DecidedAtRunTime),
        }
    }
}
