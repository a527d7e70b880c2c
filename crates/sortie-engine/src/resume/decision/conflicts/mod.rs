//! Collects what the operator must decide before a resume can go on.

mod wording;

use std::collections::BTreeSet;
use std::path::PathBuf;

use indexmap::IndexMap;
use sortie_journal::event::Machine;
use sortie_plan::{HostId, StepId};
use sortie_syntax::Diagnostics;

use super::comparison::Comparison;
use super::work::Stage;
use crate::resume::Choices;
use wording::Conflict;

/// How recorded work and today's plan disagree.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Problem {
    Edited(Vec<Edit>),
    /// A host that is inside a group no longer checks its `if`.
    EditedAfterEntry(Vec<Edit>),
    ReadsRedone(StepId),
    Removed,
    /// The step is gone, but may have become one of these.
    Doubtful(BTreeSet<StepId>),
    /// An earlier resume went on without the step, and only its content says that this is it.
    Returned,
    /// With `continues`, the task has no result to take along.
    Moved {
        to_other_hosts: bool,
        continues: bool,
    },
    Reshaped,
    OtherAction,
    InRestartingGroup(StepId),
    Masked,
    StillRunning,
    Unreachable,
    AddedLate,
    /// This step failed on what the step read, but reading again could lose how things were before a change.
    ReadBeforeChange(StepId),
    OtherMachine {
        then: Machine,
        now: Machine,
    },
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Edit {
    /// The lines that differ. There are none if the change is in a var, or beyond the lines that the journal has.
    Text(String),
    /// An inherited setting, a var, a param or a variable of the inventory.
    Input(String),
    File(PathBuf),
}

impl Problem {
    fn yields_to_accept_edits(&self, in_flight: bool) -> bool {
        match self {
            Self::Edited(_)
            | Self::EditedAfterEntry(_)
            | Self::ReadsRedone(_)
            | Self::OtherMachine { .. } => true,
            Self::Removed => !in_flight,
            _ => false,
        }
    }

    fn yields_to_keep(&self) -> bool {
        matches!(
            self,
            Self::Edited(_)
                | Self::EditedAfterEntry(_)
                | Self::ReadsRedone(_)
                | Self::Returned
                | Self::Moved { continues: false, .. }
                | Self::InRestartingGroup(_)
        )
    }
}

/// The steps and hosts that have one problem.
#[derive(Default)]
struct Affected {
    steps: BTreeSet<StepId>,
    hosts: BTreeSet<HostId>,
}

pub(super) struct Conflicts<'a> {
    choices: &'a Choices,
    /// The flag says that the commands are in flight.
    open: IndexMap<(Problem, bool), Affected>,
    accepted: IndexMap<(Problem, bool), Affected>,
}

impl<'a> Conflicts<'a> {
    pub fn new(choices: &'a Choices) -> Self {
        Self { choices, open: IndexMap::new(), accepted: IndexMap::new() }
    }

    /// Returns whether the flags settle the problem. `is_kept` says that `--keep` names the step.
    pub fn add(
        &mut self,
        problem: Problem,
        step: StepId,
        host: HostId,
        stage: Stage,
        is_kept: bool,
    ) -> bool {
        if is_kept && problem.yields_to_keep() {
            return true;
        }
        let in_flight = stage == Stage::InFlight;
        let is_accepted = matches!(problem, Problem::AddedLate | Problem::ReadBeforeChange(_))
            || (self.choices.flags.accept_edits && problem.yields_to_accept_edits(in_flight));
        let list = if is_accepted { &mut self.accepted } else { &mut self.open };
        let affected = list.entry((problem, in_flight)).or_default();
        affected.steps.insert(step);
        affected.hosts.insert(host);
        is_accepted
    }

    pub fn are_settled(&self) -> bool {
        self.open.is_empty()
    }

    pub fn describe(
        &self,
        plan: &Comparison,
        warnings: &mut Vec<String>,
        refusals: &mut Diagnostics,
    ) {
        warnings.extend(self.accepted.iter().map(|entry| Conflict::new(plan, entry).warning()));
        refusals
            .extend(self.open.iter().map(|entry| Conflict::new(plan, entry).refusal(self.choices)));
    }
}
