//! Refuses a resume whose plan no longer means what the journal says was done.

use std::collections::{BTreeSet, HashMap};

use sortie_plan::{Program, StepId};
use sortie_syntax::{Diagnostic, Diagnostics};

use crate::event::StepInfo;
use crate::executor::Past;

/// `steps` describes `program` as it is now, by step id.
pub(crate) fn check_edits(
    program: &Program,
    steps: &[StepInfo],
    past: &Past,
) -> Result<(), Diagnostics> {
    let settled = past.settled_steps(program);
    let mut errors = Diagnostics::new();
    let refuse = |code, step: &StepInfo, what: &str| {
        Diagnostic::error(code, format!("the step `{}` has already run on some hosts, and {what}", step.title))
            .help("undo that change and resume, or start a new run; only a step that has not succeeded on any host, or for any item, may be changed")
    };
    for step in past.removed_steps(program, &steps[0].key) {
        let what = format!("was edited or removed since (it was at {}:{})", step.file, step.line);
        errors.push(refuse("resume::removed", step, &what));
    }
    let moved = moved(steps, past, &settled);
    for &id in &settled {
        let (now, span) = (&steps[id.index()], &program[id].span);
        let Some((_, then)) = past.outline.get(&now.key) else { continue };
        if then.fingerprint != now.fingerprint {
            errors.push(
                refuse("resume::edited", now, "was edited since")
                    .at(span, "this differs from what ran"),
            );
        } else if moved.contains(&id) {
            errors.push(
                refuse("resume::moved", now, "was moved since").at(span, "this stood elsewhere"),
            );
        }
    }
    for &id in &past.unusable {
        let message = format!(
            "the output of `{}` is still needed, but the journal holds it masked",
            steps[id.index()].title
        );
        let help =
            "mark the step `idempotent: true` if it is safe to run again, or start a new run";
        errors.push(
            Diagnostic::error("resume::masked", message)
                .at(&program[id].span, "this printed a secret")
                .help(help),
        );
    }
    if errors.is_empty() { Ok(()) } else { Err(errors) }
}

/// The settled steps that are in another list, or that have changed places with a step that was in theirs.
fn moved(steps: &[StepInfo], past: &Past, settled: &BTreeSet<StepId>) -> BTreeSet<StepId> {
    let mut moved = BTreeSet::new();
    // For each list: the latest old position seen so far, and the step that had it.
    let mut furthest = HashMap::new();
    for (id, now) in (0..).map(StepId).zip(steps) {
        let Some((position, then)) = past.outline.get(&now.key) else { continue };
        if (&then.parent, then.section) != (&now.parent, now.section) {
            moved.insert(id);
            continue;
        }
        let (latest, holder) =
            furthest.entry((&now.parent, now.section as u8)).or_insert((position, id));
        if position < *latest {
            moved.extend([id, *holder]);
        } else {
            (*latest, *holder) = (position, id);
        }
    }
    moved.retain(|id| settled.contains(id));
    moved
}
