//! Gets a compiled plan ready to run. A run's own plan and each plan included with its own inventory take this one path.

mod selection;

use std::sync::Arc;

use sortie_journal::event::{Event, StepInfo, TaskRef};
use sortie_plan::Program;
use sortie_project::Compiled;
use sortie_project::secrets::Secrets;
use sortie_syntax::Diagnostics;
use sortie_syntax::mask::Masker;

pub(crate) use selection::{UnreachableHosts, select_hosts};

use crate::connections::{ConnectionSettings, Connections};
use crate::resume::{Reconciled, RefusedEdits, ResumeState, reconcile, removed_hosts};

/// What earlier sessions recorded of a plan. For a new run it is empty.
#[derive(Clone, Copy, Default)]
pub(crate) struct Earlier<'a> {
    pub events: &'a [Event],
    /// The hosts that could not be asked for the facts that select them.
    pub undecided: &'a [Arc<str>],
    /// The hosts that had left the inventory, and that the last session went on without.
    pub removed_hosts: &'a [String],
    pub accept_edits: bool,
}

pub(crate) struct Prepared {
    pub program: Arc<Program>,
    pub connections: Connections,
    pub secrets: Secrets,
    pub unreachable: UnreachableHosts,
    pub past: ResumeState,
    /// The program's steps as events describe them, by step id.
    pub steps: Vec<StepInfo>,
    pub warnings: Vec<String>,
}

pub(crate) enum PrepareError {
    Invalid(Diagnostics),
    /// The plan was edited in a way that a resume refuses.
    Edited(Diagnostics),
}

impl<T: Into<Diagnostics>> From<T> for PrepareError {
    fn from(error: T) -> Self {
        Self::Invalid(error.into())
    }
}

/// Reads the plan's secrets, selects its hosts, and matches it with its past. `caller` included it, if a task did.
pub(crate) async fn prepare(
    compiled: &Compiled,
    access: &Arc<ConnectionSettings>,
    masker: &Masker,
    caller: Option<&TaskRef>,
    earlier: Earlier<'_>,
) -> Result<Prepared, PrepareError> {
    compiled.mask_passwords(masker);
    let secrets = Secrets::read(&compiled.program, masker)?;
    let connections = Connections::new(access.clone(), compiled.program.inventory.clone(), caller);
    let matching = async {
        let Earlier { events, undecided, removed_hosts: known, accept_edits } = earlier;
        let (mut program, unreachable) = select_hosts(compiled, undecided, &connections).await?;
        let mut reconciled = reconcile(&mut program, caller, events, accept_edits)
            .map_err(|RefusedEdits(refusals)| PrepareError::Edited(refusals))?;
        let removed = removed_hosts::review(&program, &reconciled.past, known, accept_edits)?;
        reconciled.accepted.extend(removed);
        Ok((program, unreachable, reconciled))
    };
    match matching.await {
        Ok((program, unreachable, Reconciled { steps, past, accepted: warnings })) => {
            Ok(Prepared { program, connections, secrets, unreachable, past, steps, warnings })
        }
        Err(error) => {
            connections.close_all(|_| false).await;
            Err(error)
        }
    }
}
