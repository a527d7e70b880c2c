//! `print` and `assert`, which need no connection.

use sortie_journal::event::{Failure, Loss, Preview};
use sortie_plan::Optional;
use sortie_syntax::{Data, Expr, Text, Value, value};

use crate::executor::{Halt, Task};
use crate::host_state::view::showing;

pub(super) async fn print(task: &mut Task, data: &Data) -> Result<(), Halt> {
    let show = |context: &Value| {
        let (shown, loss) = showing(|| value::resolve(&data.evaluate(context)?));
        Ok((shown?, loss))
    };
    let (shown, loss) = task.templates.eval(show).await?;
    let text = value::display(&shown);
    // The result records the loss too, so that no later step reads incomplete output from it.
    let loss = loss.filter(|&loss| loss != Loss::NotUtf8 || text.contains('\u{fffd}'));
    task.result.stdout_loss = loss;
    task.result.cut = loss.is_some_and(|loss| loss != Loss::NotUtf8);
    if task.result.cut && Loss::noted_in(&text).is_none() {
        let host = task.execution.connections.name(task.id.host);
        let title = &task.step().title;
        let warning =
            format!("what `{title}` shows is made of incomplete output: see `max_output`");
        task.run().recorder.warn(Some(host), warning);
    }
    task.result.stdout = text;
    task.result.value = Some(Box::new(value::to_json(&shown)));
    if task.is_decided_at_run_time() {
        Err(Halt::Withheld(Preview::DecidedAtRunTime))
    } else {
        Ok(())
    }
}

pub(super) async fn assert(
    task: &mut Task,
    that: &[Expr],
    message: &Option<Text>,
) -> Result<(), Halt> {
    for condition in that {
        if task.templates.eval(|context| condition.holds(context)).await? {
            continue;
        }
        let broken = format!("this does not hold: {}", condition.span().text().trim());
        let text = task.templates.eval(|context| showing(|| message.if_set(context)).0).await?;
        return Err(match text {
            Some(text) => Failure::action(text).help(broken).into(),
            None => Failure::action(broken).into(),
        });
    }
    Ok(())
}
