//! `approve`: one question for each different text, however many tasks wait for its answer.

use std::sync::Arc;

use sortie_journal::event::{Failure, new};
use sortie_journal::state::Approval;
use sortie_plan::Approver;
use sortie_scheduler::Stop;
use sortie_syntax::Text;

use crate::executor::{Halt, Run, Task};

pub(super) async fn perform(task: &mut Task, question: &Text, by: Approver) -> Result<(), Halt> {
    let question = task.templates.eval(|context| question.render(context)).await?;
    if task.is_dry_run() {
        return Err(Halt::Skipped(format!("a real run asks: {question}")));
    }
    let step = task.execution.key(task.id.step);
    let earlier = task.run().recorder.approval(&step, &question);
    let approval = match earlier {
        Some(approval) => approval,
        None => ask(task, step, question, by == Approver::Others).await?,
    };
    if !approval.approved {
        return Err(Failure::action(format!("refused by {}", approval.by))
            .help("`sortie resume` asks again")
            .into());
    }
    task.result.message = Some(format!("approved by {}", approval.by).into());
    Ok(())
}

async fn ask(
    task: &Task,
    step: Arc<str>,
    question: String,
    by_others: bool,
) -> Result<Approval, Halt> {
    let run = task.run();
    let (number, is_new) = {
        // The event is emitted under the lock, so that no answer is recorded before its question.
        let mut approvals = run.controls.approvals();
        let (number, is_new) = approvals.ask(&step, &question, by_others);
        if is_new {
            run.recorder.emit(new::ApprovalRequested {
                step: step.clone(),
                question,
                number,
                by_others,
            });
        }
        (number, is_new)
    };
    if is_new {
        // `sortie approve` must see every question that the person has seen.
        run.recorder.commit().await.map_err(|_| Halt::NotStarted)?;
    }
    tracing::debug!(number, "waiting for an answer to the question");
    let mut stops = task.execution.stops();
    let must_finish = task.execution.must_finish(task.id.step);
    let gives_up = |stop: &Option<Stop>| match stop {
        Some(Stop::Interrupt) => !must_finish,
        Some(Stop::JournalFailed) => true,
        _ => false,
    };
    let answer = async {
        tokio::select! {
            approval = wait_for_answer(run, &step, number) => Some(approval),
            _ = stops.wait_for(gives_up) => None,
        }
    };
    task.host.bounded("nobody had answered", answer).await?.ok_or(Halt::NotStarted)
}

async fn wait_for_answer(run: &Run, step: &Arc<str>, number: u32) -> Approval {
    let mut answers = run.controls.answers();
    loop {
        if let Some(approval) = record_answer(run, step, number) {
            return approval;
        }
        // The run holds the sender, so this can't fail.
        _ = answers.changed().await;
    }
}

fn record_answer(run: &Run, step: &Arc<str>, number: u32) -> Option<Approval> {
    let mut approvals = run.controls.approvals();
    if let Some(reason) = approvals.take_ignored(step) {
        run.recorder.warn(None, format!("an answer to `{step}` was ignored: {reason}"));
    }
    let approval = approvals.answer_to(number)?;
    if approvals.mark_recorded(number) {
        let Approval { approved, by } = approval.clone();
        run.recorder.emit(new::ApprovalAnswered { step: step.clone(), approved, by, number });
    }
    Some(approval)
}
