//! Sends the probes of later steps along with a step's own request, so that those steps need no round trip.
//!
//! A host's early answers are dropped whenever one of its tasks waits, runs a command or makes a change, and when another
//! host's task works on it. `route` stops before such steps, so that few answers are wasted.

mod answers;
mod route;

use std::future::pending;
use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::OptionFuture;
use sortie_actions::{Answer, Batch, Probe};
use sortie_plan::{Action, ActionCall, Contexts, HostId, Live, MarkedValues, Program, Site};
use sortie_remote::{CommandResult, Control, Lane, Reply, Request, until_set};
use sortie_scheduler::{Status, Stop, TaskId};
use tokio::sync::watch;
use tokio::time::Instant;
use tracing::debug;

pub(crate) use answers::{Answers, Disturbance};

use super::actions::step_context;
use super::{Execution, Halt, Task, Templates, on_change};
use answers::{Asked, Ticket, Viewpoint};
use route::{Order, Route, Visit, go_on_if, only_looks};

/// A later step's probe may hang, as on a dead mount that an earlier step is about to remove.
const TIMEOUT: Duration = Duration::from_secs(5);
/// Only the first half is of use, since the middle of a longer output is cut.
const MAX_OUTPUT: usize = 4 << 20;

/// What the guesses about one program share.
pub(super) struct Guesses {
    order: Order,
    contexts: Contexts,
    marked: Arc<MarkedValues>,
}

impl Guesses {
    pub fn new(program: &Arc<Program>, live: Arc<dyn Live>) -> Self {
        let contexts = Contexts::for_guesses(program.clone(), live);
        Self { order: Order::of(program), contexts, marked: Arc::default() }
    }
}

impl Execution {
    fn answers(&self, host: HostId) -> Arc<Answers> {
        self.run.files.of_host(self.connections.name(host)).answers.clone()
    }

    /// No early answer of `host` holds, from now until the result is dropped.
    pub(super) fn disturb(&self, host: HostId) -> Disturbance {
        self.answers(host).disturb()
    }

    pub(super) fn forget_answers(&self, host: HostId) {
        self.disturb(host);
    }

    /// Drops the host's answers if the step that has ended may have waited, or has run a guard.
    pub(super) fn forget_answers_after(&self, task: &TaskId, status: Status) {
        let is_idle_handler = status == Status::Skipped && self.program.is_on_change(task.step);
        if !self.guesses.order.is_plain[task.step.index()] && !is_idle_handler {
            self.forget_answers(task.host);
        }
    }
}

/// Keeps early answers out for the length of the task, unless it only looks at its own host. What a delegate does is
/// usually meant to affect the task's own host too.
pub(super) fn disturb_unless_looking(task: &Task) -> Option<[Disturbance; 2]> {
    (task.host.on != task.id.host || !only_looks(task.step()))
        .then(|| [task.host.on, task.id.host].map(|host| task.execution.disturb(host)))
}

/// Returns the answer to the task's `probe`, if an earlier step has asked for it and it still holds.
pub(super) fn take_answer(task: &Task, probe: &Probe) -> Option<Answer> {
    let (execution, from) = (&task.execution, Viewpoint::from(&task.host.settings));
    let answer = execution.answers(task.host.on).take(&execution.task_ref(&task.id), probe, &from);
    answer.inspect(|_| debug!("the probe was answered ahead"))
}

/// Runs the task's own probe as `TaskHost::probe` does, with those of later steps queued behind it.
pub(super) async fn probe(task: &mut Task, request: &Request) -> Result<CommandResult, Halt> {
    let Some(ahead) = LookAhead::new(task, None, None).await else {
        return task.host.probe(request).await;
    };
    let (host, lists_records) = (&task.host, ahead.lists_records);
    if lists_records {
        // A login that fails must not be tried twice.
        host.lane().await?;
    }
    let probing = async {
        let (hosts, sudo) = (&task.execution.connections, host.settings.sudo.as_deref());
        let next = Some(&ahead.request);
        let (mut handle, result) =
            hosts.probe_before(host.on, sudo, request, next, &host.control).await?;
        let answered = Instant::now();
        ahead.receive(task, &mut handle.lane).await;
        Ok::<_, Halt>((result, answered))
    };
    let listing = async {
        tokio::select! {
            () = on_change::list_early(&task.execution, task.id.host) => {}
            () = until_overdue(task) => {}
        }
    };
    let (probed, _) = tokio::join!(probing, OptionFuture::from(lists_records.then_some(listing)));
    let (result, answered) = probed?;
    task.host.excuse_time_since(answered);
    task.host.ensure_exited(&result).map(|()| result)
}

/// Returns when the task has waited long enough for what later steps need, or they will not run.
async fn until_overdue(task: &Task) {
    let mut stops = task.execution.stops();
    tokio::select! {
        () = tokio::time::sleep(TIMEOUT) => {}
        () = until_set(task.host.control.kill.clone()) => {}
        () = stops.wait_for(|stop| *stop == Some(Stop::Interrupt)).map(drop) => {}
    }
}

/// Probes that are about to be queued behind a task's own request.
pub(super) struct LookAhead {
    pub request: Request,
    ticket: Ticket,
    batch: Batch,
    asked: Vec<Asked>,
    /// An `on_change` is on the way that will need another user's records.
    lists_records: bool,
}

/// What a walk along the route has found.
#[derive(Default)]
struct Found {
    asked: Vec<Asked>,
    passes_handlers: bool,
}

impl LookAhead {
    /// `behind` is the task's own change, if that is its request. `check` is then what the task itself asks next.
    pub async fn new(
        task: &Task,
        behind: Option<&Disturbance>,
        check: Option<Probe>,
    ) -> Option<Self> {
        let execution = task.execution.clone();
        let answers = execution.answers(task.host.on);
        let ticket = answers.ticket(behind)?;
        let walk = Walk {
            contexts: execution.guesses.contexts.afresh(),
            execution: execution.clone(),
            answers: answers.clone(),
            viewpoint: Viewpoint::from(&task.host.settings),
            width: ticket.width,
        };
        let (id, site) = (task.id.clone(), task.templates.site.clone());
        let Found { mut asked, passes_handlers } =
            tokio::task::spawn_blocking(move || walk.after(&id, &site)).await.ok()?;
        let lists_records = passes_handlers && task.host.settings.sudo.is_some();
        let own = check.map(|probe| Asked { task: execution.task_ref(&task.id), probe });
        asked.splice(..0, own);
        if asked.is_empty() {
            answers.widen();
            return None;
        }
        debug!(probes = asked.len(), "looking ahead");
        let mut batch = Batch::new(asked.iter().map(|it| &it.probe));
        let request = task.host.subshell(std::mem::take(&mut batch.script));
        let request = Request { timeout: None, max_output: MAX_OUTPUT, ..request };
        Some(Self { request, ticket, batch, asked, lists_records })
    }

    /// Reads and keeps the answers, if `lane` has the request.
    pub async fn receive(self, task: &Task, lane: &mut Lane) {
        if !lane.has_queue() {
            return;
        }
        let (answers, kill) = (task.execution.answers(task.host.on), watch::Sender::default());
        let began = Instant::now();
        let reply = lane.receive(Control { kill: Some(kill.subscribe()), ..Control::default() });
        // A timeout on the host would cost more than most probes.
        let watchdog = async {
            until_overdue(task).await;
            answers.give_up();
            kill.send_replace(true);
            pending().await
        };
        let reply = tokio::select!(reply = reply => reply, never = watchdog => never);
        // Without an answer, each step asks by itself.
        let stdout = match reply {
            Ok(Reply::Finished(result)) => result.stdout,
            Err(lost) if lost.misbehaved => return answers.give_up(),
            Ok(Reply::Dropped) | Err(_) => return,
        };
        let head = stdout.cut.and_then(|cut| stdout.bytes.get(..cut.at)).unwrap_or(&stdout.bytes);
        let mut asked: Vec<_> = self.asked.into_iter().map(Some).collect();
        let found = self.batch.answers(head).into_iter();
        let found = found.filter_map(|(index, it)| Some((asked.get_mut(index)?.take()?, it)));
        answers.keep(self.ticket, Viewpoint::from(&task.host.settings), began, found);
    }
}

/// Collects the probes that can share one request. It may block on local files.
struct Walk {
    execution: Arc<Execution>,
    contexts: Contexts,
    answers: Arc<Answers>,
    viewpoint: Viewpoint,
    /// How many state actions to look at.
    width: usize,
}

impl Walk {
    fn after(&self, from: &TaskId, site: &Site) -> Found {
        let (execution, mut found, mut seen) = (&self.execution, Found::default(), 0);
        let visit = |next| {
            match next {
                Visit::Handlers => found.passes_handlers = true,
                Visit::Action(site) => {
                    if let Action::State(call) = &execution.program[site.step].action {
                        found.asked.extend(self.probe_at(call, site)?);
                        seen += 1;
                    }
                }
            }
            go_on_if(seen < self.width)
        };
        let item = |whole: &TaskId, index: usize| {
            execution.state(whole.host).items.get(whole)?.get(index).cloned()
        };
        _ = Route::new(&execution.guesses.order, &self.contexts, visit).after(from, site, item);
        found
    }

    /// Returns the step's probe, or `None` if the step has none that belongs in this request.
    fn probe_at(&self, call: &ActionCall, site: Site) -> ControlFlow<(), Option<Asked>> {
        let (execution, host) = (&self.execution, site.host);
        let items = site.items.iter().map(|item| item.index).collect();
        let id = TaskId { host, step: site.step, items };
        // An earlier session's command may still be running.
        go_on_if(!execution.state(host).sent.contains_key(&id))?;
        let task = execution.task_ref(&id);
        if self.answers.holds(&task) {
            return Continue(None);
        }
        let (contexts, marked) = (self.contexts.clone(), execution.guesses.marked.clone());
        let templates = Templates { execution: execution.clone(), id, site, contexts, marked };
        go_on_if(templates.evaluate_delegate().is_ok_and(|on| on.is_none_or(|on| on == host)))?;
        let Ok(settings) = templates.evaluate_settings(host) else { return Break(()) };
        if Viewpoint::from(&settings) != self.viewpoint {
            return Continue(None);
        }
        let mut step = step_context(&templates, &settings);
        step.sources.is_early = true;
        match sortie_actions::prepare(call, &step) {
            Ok(action) if action.refresh().is_some() => Break(()),
            Ok(action) => Continue(action.probe().map(|probe| Asked { task, probe })),
            // The step may only lack a result or a fact, or send a folder. It will ask by itself.
            Err(_) => Continue(None),
        }
    }
}
