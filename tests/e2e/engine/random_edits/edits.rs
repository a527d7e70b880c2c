//! The edits that an operator makes between two resumes.

use super::plan::{Author, Command, Kind, Plan, Step};

/// Returns the plan after one random edit that leaves it valid.
pub fn edit(plan: &Plan, author: &mut Author) -> Plan {
    loop {
        let mut edited = plan.clone();
        if try_edit(&mut edited, author).is_some() && edited.is_valid() {
            return edited;
        }
    }
}

fn try_edit(plan: &mut Plan, author: &mut Author) -> Option<()> {
    let list = any_list(&mut plan.top, author);
    let at = author.random.usize(..list.len());
    let inserted = match author.random.u8(..9) {
        0 | 1 => {
            author.rename(&mut list[at]);
            return Some(());
        }
        2 => {
            *plan.versions.entry(list[at].word).or_default() += 1;
            return Some(());
        }
        3 => {
            let wrapped = list.drain(at..author.random.usize(at..list.len()) + 1).collect();
            list.insert(at, author.wrapper(wrapped));
            return Some(());
        }
        4 => {
            plan.removed.push(list.remove(at));
            return Some(());
        }
        5 => list.remove(at),
        6 => {
            let mut copy = list[at].clone();
            relabel(&mut copy, author)?;
            for command in copy.commands(&Command::default()) {
                *plan.duplicates.entry(command.word).or_default() += 1;
            }
            copy
        }
        7 => plan.removed.pop()?,
        _ => author.command(),
    };
    let list = any_list(&mut plan.top, author);
    list.insert(author.random.usize(..=list.len()), inserted);
    Some(())
}

/// An `id` may stand only once in a file. The handlers of two groups must not log the same word.
fn relabel(step: &mut Step, author: &mut Author) -> Option<()> {
    if step.label.starts_with("id") {
        author.rename(step);
    }
    let is_plain_group = step.kind == Kind::Group && !step.on_failure && !step.always;
    (is_plain_group || !step.holds_steps()).then_some(())?;
    step.steps.iter_mut().try_for_each(|inner| relabel(inner, author))
}

fn any_list<'a>(group: &'a mut Step, author: &mut Author) -> &'a mut Vec<Step> {
    let at = author.random.usize(..=group.steps.len());
    match group.steps.get(at).is_some_and(Step::holds_steps) {
        true => any_list(&mut group.steps[at], author),
        false => &mut group.steps,
    }
}
