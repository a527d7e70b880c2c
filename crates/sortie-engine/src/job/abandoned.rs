//! Finds, kills and removes what a run without a controller has left on its hosts.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use futures_util::{StreamExt, stream};
use sortie_inventory::fold;
use sortie_journal::event::Receipt;
use sortie_journal::event::{Event, TaskRef};
use sortie_journal::state::InFlight;
use sortie_journal::{Retention, Store};
use sortie_plan::{HostId, Program};
use sortie_project::Options;
use sortie_remote::{Activity, Control};
use sortie_syntax::Diagnostic;
use tokio::sync::watch;

use super::resume::{latest_start, recorded_params};
use super::{Recipe, checkout};
use crate::connections::{ConnectionSettings, Connections, fences};
use crate::error::Error;
use crate::resume::{Choices, compile_resumed};
use crate::spool_record::{spools_left, to_spool};

/// Groups the commands in flight of the `wanted` tasks by the host that they were sent to, oldest first.
pub(super) fn receipts_by_host(
    in_flight: &InFlight,
    wanted: impl Fn(&TaskRef) -> bool,
) -> HashMap<Arc<str>, Vec<Receipt>> {
    let mut by_host = HashMap::<_, Vec<_>>::new();
    for (task, command) in in_flight.commands() {
        if wanted(task) {
            by_host.entry(command.on.clone()).or_default().push(command.receipt.clone());
        }
    }
    by_host
}

/// What to do with a command that has not started.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Unstarted {
    Leave,
    /// A frozen controller may still send it.
    Block,
}

/// Returns None if the host can't be asked.
pub(super) async fn is_any_running(
    hosts: &Connections,
    host: Option<HostId>,
    receipts: &[Receipt],
    unstarted: Unstarted,
) -> Option<bool> {
    let handle = hosts.session_handle(host?).await.ok()?;
    for receipt in receipts {
        let spool = to_spool(receipt.spool.as_ref()?);
        match handle.session.activity(&spool, &receipt.id).await.ok()? {
            Activity::Running => return Some(true),
            Activity::Unstarted if unstarted == Unstarted::Block => {
                _ = handle.session.attach(&spool, &receipt.id, Control::default()).await.ok()?
            }
            Activity::Unstarted | Activity::Idle => {}
        }
    }
    Some(false)
}

/// Returns None if the host can't be reached.
async fn kill_all(hosts: &Connections, host: Option<HostId>, receipts: &[Receipt]) -> Option<()> {
    let handle = hosts.session_handle(host?).await.ok()?;
    let (_sender, kill) = watch::channel(true);
    for receipt in receipts {
        let control = Control { kill: Some(kill.clone()), ..Control::default() };
        handle
            .session
            .attach(&to_spool(receipt.spool.as_ref()?), &receipt.id, control)
            .await
            .ok()?;
    }
    Some(())
}

/// Compiles a run's recorded plan again, to find the hosts that are still in the inventory.
fn reopen(
    journal: &Store,
    run: &str,
    events: &[Event],
    folder: &Path,
) -> Result<(Arc<Program>, Connections), Error> {
    let recipe = &mut journal.recipe::<Recipe>(run)?;
    checkout::relocate(&journal.find(run)?, folder, recipe, &mut [])?;
    let info = latest_start(run, events)?;
    let given = recorded_params(&info, recipe, &Options::default())?;
    let inputs = recipe.inputs(recipe.load_recorded_plan()?, &given)?;
    let fences = fences::after(events, false);
    let starts = events.iter().filter(|event| event.kind.plan_start().is_some()).cloned().collect();
    let (compiled, _) = compile_resumed(inputs, starts, &Choices::default())?;
    let access = ConnectionSettings::new(run, fences, &compiled.options, None)?;
    let hosts = Connections::new(access, compiled.program.inventory.clone(), None);
    Ok((compiled.program, hosts))
}

/// Removes what a run that is being pruned left on the hosts that can be reached. If a host says
/// that a command still runs, it removes nothing and returns false.
async fn remove_spools(journal: &Store, run: &str, events: &[Event]) -> bool {
    let Ok((program, hosts)) = reopen(journal, run, events, Path::new(".")) else { return true };
    let (program, hosts) = (&program, &hosts);
    let by_host = receipts_by_host(&InFlight::after(events), |_| true);
    let asking = stream::iter(by_host).map(|(name, sent)| async move {
        is_any_running(hosts, program.inventory.find(&name), &sent, Unstarted::Block).await
    });
    let answers: Vec<_> = asking.buffer_unordered(hosts.parallelism()).collect().await;
    let is_idle = !answers.contains(&Some(true));
    if is_idle {
        let spools = spools_left(events, |caller| caller.is_none(), &program.inventory);
        spools.into_iter().for_each(|(host, spool)| hosts.add_spool(host, &spool));
    }
    hosts.close_all(|_| false).await;
    is_idle
}

/// Deletes the expired runs that are not live, and returns how many. It first tries to remove a
/// run's spools from its hosts, and keeps the run if one of its commands is still running.
pub async fn prune(journal: &Store, retention: &Retention) -> Result<usize, Error> {
    let mut pruned = 0;
    for run in journal.expired(retention, usize::MAX)? {
        let Ok(lease) = journal.acquire(&run.id) else { continue };
        // A damaged run can't say where its spools are, and must still be deleted.
        if run.has_spools
            && let Ok(events) = journal.events(&run.id)
            && !remove_spools(journal, &run.id, &events).await
        {
            continue;
        }
        lease.delete()?;
        pruned += 1;
    }
    Ok(pruned)
}

/// Kills the commands that a run without a controller has left running. `folder` may be in a checkout of its project.
pub async fn kill_abandoned(journal: &Store, run: &str, folder: &Path) -> Result<(), Error> {
    let _lease = journal.acquire(run)?;
    let events = journal.events(run)?;
    let by_host = receipts_by_host(&InFlight::after(&events), |_| true);
    if by_host.is_empty() {
        return Ok(());
    }
    let (program, hosts) = &reopen(journal, run, &events, folder)?;
    let killing = stream::iter(by_host).map(|(name, sent)| async move {
        let host = program.inventory.find(&name);
        let is_idle = kill_all(hosts, host, &sent).await.is_some()
            && is_any_running(hosts, host, &sent, Unstarted::Block).await == Some(false);
        (!is_idle).then_some(name)
    });
    let left: Vec<_> = killing.buffer_unordered(hosts.parallelism()).collect().await;
    hosts.close_all(|_| true).await;
    let names = fold(left.iter().flatten().map(|name| &**name));
    if names.is_empty() {
        return Ok(());
    }
    let message = format!("can't stop the commands of run {run} on {names}");
    let flag = sortie_project::journal::flag_for(journal.location());
    let help = format!("they may still run there; `sortie resume {run}{flag}` says what is wrong");
    Err(Diagnostic::error("run::not_killed", message).help(help).into())
}
