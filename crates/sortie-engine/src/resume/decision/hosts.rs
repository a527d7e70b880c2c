//! Asks the hosts what the journal can't tell: whether a command started, and whether they are the same machines.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::{StreamExt, stream};
use sortie_plan::{Graph, HostId};
use sortie_remote::{Activity, Attached, Control};
use sortie_scheduler::{Outlook, TaskId};

use super::comparison::Comparison;
use super::conflicts::{Conflicts, Problem};
use super::fates::Orders;
use super::revision::Revision;
use super::verdicts::Prospects;
use super::work::{Fate, Stage, WorkList};
use crate::connections::Connections;
use crate::host_state::Sent;
use crate::resume::past::Past;
use crate::spool_record::to_spool;

/// Asks about the commands in flight that can't simply be collected, and returns the ids of those that need not be. A
/// command that never started is no work at all, and one that has ended may be run again.
pub(super) async fn settle_commands(
    work: &mut WorkList,
    plan: &Comparison<'_>,
    past: &Past,
    orders: &Orders,
    connections: &Connections,
    is_preview: bool,
) -> Vec<String> {
    let is_in_doubt = |task: &&TaskId| {
        let log = &past.tasks[*task];
        log.sent.is_some()
            && (orders.rerun_reason(plan, task).is_some()
                || !plan.problems(task, Stage::InFlight, log).is_empty())
    };
    let doubtful: Vec<_> = work.keys().filter(is_in_doubt).cloned().collect();
    let answers = ask_hosts(&doubtful, plan, past, connections, is_preview).await;
    let mut dropped = Vec::new();
    for (task, sent, activity) in answers {
        match activity {
            Activity::Unstarted => _ = work.remove(&task),
            Activity::Idle if orders.rerun_reason(plan, &task).is_some() => {
                work.entry(task).and_modify(|work| work.stage = Stage::Finished);
            }
            Activity::Idle | Activity::Running => continue,
        }
        dropped.push(sent.receipt.id);
    }
    dropped
}

/// A queued command waits for the steps before it, which is right only if it has not started. So this asks about each
/// one that an edit or a rerun has put a step in front of.
pub(super) async fn settle_overtaken(
    work: &mut WorkList,
    revision: &mut Revision<'_>,
    connections: &Connections,
    is_preview: bool,
) {
    let (plan, past) = (revision.plan, &*revision.past);
    let graph = &plan.today.program.graph;
    let is_overtaken = |task: &TaskId| {
        let steps = graph[task.step].parent.into_iter().flat_map(|parent| graph[parent].children());
        let before = steps.take_while(|&step| step != task.step);
        before.filter(|&step| graph[step].section == graph[task.step].section).any(|step| {
            let hosts = if graph[step].own_targets { &graph[step].hosts[..] } else { &[task.host] };
            hosts.iter().map(|&host| TaskId { host, step, items: task.items.clone() }).any(|it| {
                revision.outlook(&it) != Outlook::Over
                    && past.tasks.get(&it).is_none_or(|log| log.sent.is_none())
            })
        })
    };
    let queued = work.iter().filter(|(it, work)| {
        work.stage == Stage::InFlight && work.fate == Fate::Keep && plan.has_task(it)
    });
    let overtaken: Vec<_> = queued.map(|(task, _)| task.clone()).filter(is_overtaken).collect();
    let mut dropped = Vec::new();
    for (task, sent, activity) in ask_hosts(&overtaken, plan, past, connections, is_preview).await {
        if activity == Activity::Unstarted {
            work.remove(&task);
            dropped.push(sent.receipt.id);
        }
    }
    revision.drop_commands(dropped);
    overtaken
        .iter()
        .filter(|it| work.contains_key(it))
        .for_each(|task| revision.past.history.overtake(task));
}

async fn ask_hosts(
    tasks: &[TaskId],
    plan: &Comparison<'_>,
    past: &Past,
    connections: &Connections,
    is_preview: bool,
) -> Vec<(TaskId, Sent, Activity)> {
    let mut by_host = BTreeMap::<_, Vec<_>>::new();
    for task in tasks {
        if let Some(sent) = past.tasks[task].sent.clone().filter(|it| !plan.has_departed(it.on)) {
            by_host.entry(sent.on).or_default().push((task.clone(), sent));
        }
    }
    let asking = stream::iter(by_host.into_values())
        .map(|commands| ask_host(connections, commands, is_preview));
    asking.buffer_unordered(connections.parallelism()).concat().await
}

/// Returns the answers up to the first command that the host can't be asked about.
async fn ask_host(
    connections: &Connections,
    commands: Vec<(TaskId, Sent)>,
    is_preview: bool,
) -> Vec<(TaskId, Sent, Activity)> {
    let mut answers = Vec::new();
    for (task, sent) in commands {
        let Some(activity) = ask(connections, &sent, is_preview).await else { break };
        answers.push((task, sent, activity));
    }
    answers
}

async fn ask(connections: &Connections, sent: &Sent, is_preview: bool) -> Option<Activity> {
    let Some(spool) = sent.receipt.spool.as_ref().map(to_spool) else {
        return Some(Activity::Idle);
    };
    let handle = connections.session_handle(sent.on).await.ok()?;
    let activity = handle.session.activity(&spool, &sent.receipt.id).await.ok()?;
    if activity != Activity::Unstarted || is_preview {
        return Some(activity);
    }
    // The old lane may still hold the command, and attaching makes sure that it never starts.
    let attached =
        handle.session.attach(&spool, &sent.receipt.id, Control::default()).await.ok()?;
    Some(if attached == Attached::NeverStarted { Activity::Unstarted } else { Activity::Idle })
}

/// Logs in to each host that would go on from its recorded work. A host that does not answer now is checked when it does.
pub(super) async fn check_machines(
    prospects: &Prospects<'_>,
    connections: &Connections,
    conflicts: &mut Conflicts<'_>,
) {
    let Prospects { plan, past, work, .. } = *prospects;
    let kept = work.iter().filter(|(_, work)| {
        work.stage != Stage::Entered && !matches!(work.fate, Fate::RunAgain(_))
    });
    let hosts: BTreeSet<HostId> = kept.map(|(task, _)| task.host).collect();
    let going_on =
        hosts.into_iter().filter(|&host| !plan.has_departed(host) && prospects.has_work_left(host));
    let known: Vec<_> =
        going_on.filter_map(|host| Some((host, past.machines.get(&host)?.clone()))).collect();
    let asking = stream::iter(known)
        .map(|(host, then)| async move { (host, then, connections.identify(host).await) });
    for (host, then, now) in asking.buffered(connections.parallelism()).collect::<Vec<_>>().await {
        match now {
            None => connections.expect_machine(host, then),
            Some(now) if now != then => {
                conflicts.add(
                    Problem::OtherMachine { then, now },
                    Graph::ROOT,
                    host,
                    Stage::Finished,
                    false,
                );
            }
            Some(_) => {}
        }
    }
}
