//! Gets a compiled plan ready to run. A run's own plan and each plan included with its own inventory take this one path.

mod selection;

use std::sync::Arc;

use sortie_plan::Program;
use sortie_project::secrets::Secrets;
use sortie_syntax::Diagnostics;

pub(crate) use selection::{UnreachableHosts, plan_sudo, select_hosts};

use crate::connections::{ConnectionSettings, Connections};
use crate::resume::{Decision, Session, decide};

pub(crate) struct Prepared {
    pub program: Arc<Program>,
    pub connections: Connections,
    pub secrets: Secrets,
    pub unreachable: UnreachableHosts,
    pub decision: Decision,
}

pub(crate) enum PrepareError {
    Invalid(Diagnostics),
    /// The operator must decide something before the resume can go on.
    Refused(Diagnostics),
}

impl<T: Into<Diagnostics>> From<T> for PrepareError {
    fn from(error: T) -> Self {
        Self::Invalid(error.into())
    }
}

/// Reads the plan's secrets, selects its hosts, and decides about its past. Only a preview returns with refusals.
pub(crate) async fn prepare(
    session: Session<'_>,
    access: &Arc<ConnectionSettings>,
) -> Result<Prepared, PrepareError> {
    let Session { compiled, masker, .. } = session;
    compiled.mask_passwords(masker);
    let secrets = match access.simulation() {
        Some(it) => Secrets::made_up(&compiled.program, |name| it.scenario.secret(name)),
        None => Secrets::read(&compiled.program, masker)?,
    };
    let connections =
        Connections::new(access.clone(), compiled.program.inventory.clone(), session.caller);
    let deciding = async {
        let (program, unreachable) =
            select_hosts(compiled, &session.earlier.undecided, &connections).await?;
        let decision =
            decide(session, &program, &connections).await.map_err(PrepareError::Refused)?;
        if !decision.refusals.is_empty() && !session.is_preview {
            return Err(PrepareError::Refused(decision.refusals));
        }
        Ok((program, unreachable, decision))
    };
    match deciding.await {
        Ok((program, unreachable, decision)) => {
            Ok(Prepared { program, connections, secrets, unreachable, decision })
        }
        Err(error) => {
            // The spools of earlier sessions may hold results that the journal lacks.
            connections.close_all(|_| session.choices.is_resume()).await;
            Err(error)
        }
    }
}
