//! `print` and `assert`, which need no connection.

use sortie_syntax::{Data, Expr, Text, value};

use crate::event::{Failure, Preview};
use crate::executor::{Halt, Task};

pub(super) async fn print(task: &mut Task, data: &Data) -> Result<(), Halt> {
    let shown = task.eval(|context| value::resolve(&data.evaluate(context)?)).await?;
    task.result.stdout = value::display(&shown);
    task.result.value = Some(Box::new(value::to_json(&shown)));
    if task.is_undecided() { Err(Halt::Withheld(Preview::DecidedAtRunTime)) } else { Ok(()) }
}

pub(super) async fn assert(
    task: &mut Task,
    that: &[Expr],
    message: Option<&Text>,
) -> Result<(), Halt> {
    for condition in that {
        if task.eval(|context| condition.holds(context)).await? {
            continue;
        }
        let broken = format!("this does not hold: {}", condition.span().text().trim());
        return Err(match message {
            Some(message) => {
                Failure::action(task.eval(|context| message.render(context)).await?).help(broken)
            }
            None => Failure::action(broken),
        }
        .into());
    }
    Ok(())
}
