//! `approve`: one question for the whole run.

use std::sync::Arc;

use sortie_scheduler::Stop;
use sortie_syntax::Text;

use crate::event::{EventKind, Failure};
use crate::executor::{Halt, Run, Task};

pub(super) async fn perform(task: &mut Task, question: &Text) -> Result<(), Halt> {
    let question = task.eval(|context| question.render(context)).await?;
    if task.is_dry_run() {
        return Err(Halt::Skipped(format!("a real run asks: {question}")));
    }
    let (run, step) = (task.run().clone(), task.execution.key(task.place.step));
    ask_once(&run, &step, question);
    let mut stops = task.execution.stops();
    let must_finish = task.execution.must_finish(task.place.step);
    let gives_up = |stop: &Option<Stop>| match stop {
        Some(Stop::Interrupt) => !must_finish,
        Some(Stop::Halt) => true,
        _ => false,
    };
    let answer = async {
        tokio::select! {
            approval = run.controls.approval(&step) => Some(approval),
            _ = stops.wait_for(gives_up) => None,
        }
    };
    let approval = task.bounded("nobody had answered", answer).await?.ok_or(Halt::NotStarted)?;
    if run.questions.lock().answered.insert(step.clone()) {
        run.recorder.emit(EventKind::ApprovalAnswered {
            step,
            approved: approval.approved,
            by: approval.by.clone(),
        });
    }
    if !approval.approved {
        return Err(Failure::action(format!("refused by {}", approval.by))
            .help("`sortie resume` asks again")
            .into());
    }
    task.result.message = Some(format!("approved by {}", approval.by).into());
    Ok(())
}

fn ask_once(run: &Run, step: &Arc<str>, question: String) {
    let mut questions = run.questions.lock();
    if !questions.asked.insert(step.clone()) {
        return;
    }
    let asked = (step.clone(), run.masker.mask(&question).into_owned());
    if let Some(approval) = questions.approved_earlier.remove(&asked) {
        questions.answered.insert(step.clone());
        return run.controls.answer_as(step, approval);
    }
    drop(questions);
    run.recorder.emit(EventKind::ApprovalRequested { step: step.clone(), question });
}
