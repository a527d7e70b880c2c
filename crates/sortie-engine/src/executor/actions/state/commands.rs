//! Makes a change that consists of commands.

use sortie_actions::{Answer, Commands, Probe};
use sortie_remote::CommandResult;

use super::{ActionRunner, LONGEST_ANSWER};
use crate::connections::{describe_exit, last_error_line};
use crate::executor::Halt;
use crate::executor::delivery;

impl ActionRunner<'_> {
    /// `before` is the answer to `probe` that called for the commands.
    pub(super) async fn run_commands(
        &mut self,
        commands: Commands,
        probe: &Probe,
        before: &Answer,
    ) -> Result<(), Halt> {
        let mut request = self.request(commands.script(), commands.author)?;
        if self.action.commands_answer() {
            request.max_output = LONGEST_ANSWER;
        }
        // The scripts of the standard library are long, and not the user's to review.
        if !self.task.execution.program[self.task.step().scope].plan.is_built_in() {
            self.task.result.command = Some(commands.text().into());
        }
        self.task.result.diff = commands.diff.as_deref().map(Into::into);
        self.task.change(commands.summary.clone()).await?;
        let disturbance = self.disturb();
        let result = delivery::execute(self.task, request).await?;
        drop(disturbance);
        let ended = self.finish_commands(&commands.summary, &result, Some(before)).await;
        let can_tell = !self.action.commands_answer();
        if ended.is_err() && can_tell && self.ask(probe).await.is_ok_and(|after| after == *before) {
            self.mark_unchanged();
        }
        ended
    }

    /// Checks that the commands worked. If they did not, the host's log is added to their output.
    pub(super) async fn finish_commands(
        &mut self,
        summary: &str,
        result: &CommandResult,
        before: Option<&Answer>,
    ) -> Result<(), Halt> {
        let succeeded = self.expect_success(summary, result);
        if self.action.commands_answer() {
            let output = &mut self.task.result;
            (output.stdout, output.stdout_base64, output.stdout_loss) = Default::default();
            succeeded?;
            return self.check_answer(Answer::new(result.stdout.bytes.clone())).await;
        }
        let ended = match succeeded {
            Ok(()) => self.check(before).await,
            failed => failed,
        };
        if ended.is_err()
            && let Some(probe) = self.action.log_probe()
            && let Ok(answer) = self.ask(&probe).await
        {
            let log = answer.text("log");
            self.task.result.stderr.extend(log.lines().flat_map(|line| [line, "\n"]));
        }
        ended
    }

    /// Makes a command's output the task's, and fails unless it exited with 0. `summary` follows "could not".
    pub(super) fn expect_success(
        &mut self,
        summary: &str,
        result: &CommandResult,
    ) -> Result<(), Halt> {
        self.task.take_output(result)?;
        if result.exit.code() == Some(0) {
            return Ok(());
        }
        let mut failure = self.host_failure(format!("could not {summary}: {}", cause_of(result)));
        // The line that mentions permission is often not the last.
        failure.help = failure.help.or_else(|| self.sudo_hint(&result.stderr.text()));
        Err(failure.into())
    }
}

/// Why a command failed, in its own words if it has any.
pub(super) fn cause_of(result: &CommandResult) -> String {
    match result.stderr.text().trim() {
        "" => format!("the command {}", describe_exit(result.exit)),
        _ => last_error_line(result),
    }
}
