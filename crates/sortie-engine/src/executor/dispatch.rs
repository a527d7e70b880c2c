//! The loop that drives the scheduler: it feeds in results, timers and stops, and starts the effects.

use std::collections::HashMap;
use std::sync::Arc;

use futures_util::future::{JoinAll, join_all};
use sortie_journal::event::{Failure, StopReason, new};
use sortie_plan::{HostId, StepId};
use sortie_remote::Control;
use sortie_scheduler::{Effect, History, Input, Query, Scheduler, SchedulerEvent, Stop, TaskId};
use sortie_system::hash::stable_hash;
use tokio::sync::{Semaphore, watch};
use tokio::task::JoinSet;
use tokio::time::Instant;
use tracing::{Instrument, debug};

use super::debug_log::WaitLog;
use super::erasure::{self, Erasure};
use super::reporting::HostOutcomes;
use super::{Execution, Task, attempt, queries};
use crate::controls::raise;

/// A host keeps running its queue after a silent loss of the connection, so the queue is kept short.
const MAX_AHEAD: usize = 15;
/// How many running tasks a stop names.
const NAMED_WHILE_STOPPING: usize = 20;

struct Dispatcher {
    execution: Arc<Execution>,
    scheduler: Scheduler,
    epoch: Instant,
    /// Each future returns the scheduler's next input, or None if it only cleans up.
    work: JoinSet<Option<Input>>,
    kills: HashMap<TaskId, watch::Sender<bool>>,
    recalls: HashMap<HostId, watch::Sender<bool>>,
    erasures: HashMap<HostId, Vec<Erasure>>,
    closing: Arc<Semaphore>,
    ending: HostOutcomes,
}

impl Execution {
    /// Runs the steps under `root` to their end. `unreachable` are the hosts that are known to be unreachable.
    pub(crate) async fn drive(
        self: &Arc<Self>,
        root: StepId,
        history: History,
        unreachable: HashMap<HostId, Failure>,
        mut stops: watch::Receiver<Option<Stop>>,
    ) -> HostOutcomes {
        let mut unreachable_ids: Vec<_> = unreachable.keys().copied().collect();
        unreachable_ids.sort();
        self.stopping.send_replace(None);
        let mut dispatcher = Dispatcher {
            scheduler: Scheduler::new(
                self.graph.clone(),
                root,
                self.scheduling(unreachable_ids),
                history,
            ),
            execution: self.clone(),
            epoch: Instant::now(),
            work: JoinSet::new(),
            kills: HashMap::new(),
            recalls: HashMap::new(),
            erasures: HashMap::new(),
            closing: Arc::new(Semaphore::new(self.connections.parallelism())),
            ending: HostOutcomes::new(root, unreachable),
        };
        let mut fault = self.run.recorder.writer().fault();
        let mut outage = self.run.recorder.writer().outage();
        let mut waits = WaitLog::new();
        stops.mark_changed();
        fault.mark_changed();
        loop {
            // Stops are checked first, so that a run that is stopped before it begins starts nothing.
            if stops.has_changed().unwrap_or(false) {
                let stop = *stops.borrow_and_update();
                stop.into_iter().for_each(|stop| dispatcher.stop(stop));
            }
            if fault.has_changed().unwrap_or(false) && fault.borrow_and_update().is_some() {
                dispatcher.stop(Stop::JournalFailed);
            }
            dispatcher.act();
            if dispatcher.scheduler.is_finished() && dispatcher.work.is_empty() {
                return dispatcher.ending;
            }
            let deadline = dispatcher
                .scheduler
                .deadline()
                .and_then(|after| dispatcher.epoch.checked_add(after));
            tokio::select! {
                Some(done) = dispatcher.work.join_next() => match done {
                    Ok(input) => input.into_iter().for_each(|input| dispatcher.feed(input)),
                    Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
                    Err(_) => {}
                },
                () = tokio::time::sleep_until(deadline.unwrap_or(dispatcher.epoch)), if deadline.is_some() => {}
                () = waits.due() => waits.update(self, &dispatcher.scheduler),
                Ok(()) = stops.changed() => stops.mark_changed(),
                Ok(()) = fault.changed() => fault.mark_changed(),
                // Nothing new starts while the journal is away, so the steps that were sent ahead are called back.
                Ok(()) = outage.changed() => if outage.borrow().is_some() {
                    dispatcher.recalls.values().for_each(|recall| _ = recall.send_replace(true));
                },
            }
        }
    }

    fn scheduling(&self, unreachable: Vec<HostId>) -> sortie_scheduler::Options {
        let (run, inventory) = (&self.run, &self.program.inventory);
        let hosts = (0..inventory.len() as u32).map(HostId);
        sortie_scheduler::Options {
            cap: run.options.concurrency,
            ceiling: Some(run.access.room),
            dry_run: run.options.dry_run,
            no_splay: run.options.no_splay,
            skip_unreachable: self.program.skip_unreachable,
            max_ahead: if run.options.dry_run || run.access.simulation().is_some() {
                0
            } else {
                MAX_AHEAD
            },
            seed: fastrand::u64(..),
            departed: hosts.clone().filter(|&host| inventory.has_departed(host)).collect(),
            host_hashes: hosts.map(|host| stable_hash(inventory.name(host))).collect(),
            keep_failures: run.choices.unattended,
            unreachable,
        }
    }
}

impl Dispatcher {
    fn feed(&mut self, input: Input) {
        if let Input::Finished { task: task_id, .. } = &input {
            self.kills.remove(task_id);
        }
        self.scheduler.handle(input, self.epoch.elapsed());
    }

    fn stop(&mut self, stop: Stop) {
        let execution = self.execution.clone();
        let announced = match stop {
            _ if execution.caller.is_some() => None,
            Stop::WindDown => None,
            Stop::Interrupt => Some((StopReason::Interrupted, "starting nothing new".to_owned())),
            Stop::Kill => Some((
                StopReason::Killed,
                "killing the running steps, then running the handlers".to_owned(),
            )),
            Stop::JournalFailed => execution
                .run
                .recorder
                .writer()
                .fault()
                .borrow()
                .as_ref()
                .map(|fault| (StopReason::Journal, format!("starting nothing new: {fault}"))),
        };
        if let Some((reason, message)) = announced {
            self.announce_stop(reason, message);
        }
        raise(&execution.stopping, stop);
        self.feed(Input::Stop(stop));
    }

    fn announce_stop(&self, reason: StopReason, mut message: String) {
        if matches!(reason, StopReason::Interrupted | StopReason::Killed)
            && let Some(operator) = self.execution.run.controls.cancelled_by()
        {
            message += &format!("; {operator} cancelled the run");
        }
        let running: Vec<_> = self.scheduler.waiting_for().collect();
        let waiting_for = running
            .iter()
            .take(NAMED_WHILE_STOPPING)
            .map(|task_id| self.execution.task_ref(task_id))
            .collect();
        self.execution.emit(new::RunStopping {
            reason,
            message,
            running: running.len(),
            waiting_for,
        });
    }

    /// Starts every effect that the scheduler has ready.
    fn act(&mut self) {
        while let Some(effect) = self.scheduler.next_effect(self.epoch.elapsed()) {
            match effect {
                Effect::Start { task: task_id, attempt, followers, queued } => {
                    self.start(task_id, attempt, followers, queued)
                }
                Effect::Ask { task: task_id, query } => self.ask(task_id, query),
                Effect::Unlock(task_id) => {
                    if let Some(release) = self.execution.unlock(&task_id) {
                        self.tidy(release);
                    }
                }
                Effect::Kill(task_id) => {
                    _ = self.kills.get(&task_id).map(|kill| kill.send_replace(true))
                }
                Effect::Recall(host) => {
                    _ = self.recalls.entry(host).or_default().send_replace(true)
                }
                Effect::Event(note) => self.note(note),
            }
        }
    }

    fn start(&mut self, task_id: TaskId, attempt: u32, followers: Vec<TaskId>, queued: bool) {
        let mut task = Task::new(self.execution.clone(), task_id.clone());
        let recall = self.recalls.entry(task_id.host).or_default();
        if !queued && *recall.borrow() {
            *recall = watch::Sender::default();
        }
        let kill = watch::Sender::default();
        task.host.control = Control {
            kill: Some(kill.subscribe()),
            drop_queued: Some(recall.subscribe()),
            output: None,
        };
        task.followers = followers;
        self.kills.insert(task_id.clone(), kill);
        let erased = self.erased(task_id.host);
        let span = self.execution.span(&task_id);
        let work = async move {
            debug!(attempt, "the task started");
            erased.await;
            let outcome = attempt::run(task, attempt, queued).await;
            debug!(?outcome, "the task ended");
            Some(Input::Finished { task: task_id, outcome })
        };
        self.spawn(work.instrument(span));
    }

    fn ask(&mut self, task_id: TaskId, query: Query) {
        if query == Query::Decide
            && let Some(answer) = self.execution.decide_at_once(&task_id)
        {
            return self.feed(Input::Answered { task: task_id, query, answer });
        }
        let task = Task::new(self.execution.clone(), task_id.clone());
        let span = self.execution.span(&task_id);
        let work = async move {
            debug!(?query, "evaluating a condition for the scheduler");
            Some(Input::Answered {
                task: task_id,
                query,
                answer: queries::answer(task, query).await,
            })
        };
        self.spawn(work.instrument(span));
    }

    fn note(&mut self, note: SchedulerEvent) {
        match note {
            SchedulerEvent::WindingDown(why) => {
                raise(&self.execution.stopping, Stop::WindDown);
                // An included plan's failure fails the step that included it, and only that step may stop the run.
                if self.execution.caller.is_none() {
                    self.announce_stop(StopReason::Failures, self.execution.explain_wind_down(why));
                }
            }
            SchedulerEvent::HostEnded { host, status } => {
                self.recalls.remove(&host);
                self.execution.end_host(host, status, &mut self.ending);
                let (execution, closing) = (self.execution.clone(), self.closing.clone());
                let erased = self.erased(host);
                self.tidy(async move {
                    erased.await;
                    let _turn = closing.acquire().await;
                    execution.release(host).await;
                });
            }
            SchedulerEvent::Ended { task: ref task_id, .. }
            | SchedulerEvent::Retrying { task: ref task_id, .. } => {
                let (host, erasure) = (task_id.host, erasure::prepare(&self.execution, task_id));
                self.execution.report(note);
                if let Some(erasure) = erasure {
                    self.erasures.entry(host).or_default().push(erasure.clone());
                    self.tidy(erasure);
                }
            }
            note => self.execution.report(note),
        }
    }

    /// The future ends once the secret output of the host's earlier steps has been removed from its spools.
    fn erased(&mut self, host: HostId) -> JoinAll<Erasure> {
        join_all(self.erasures.remove(&host).unwrap_or_default())
    }

    fn tidy(&mut self, work: impl Future<Output = ()> + Send + 'static) {
        self.spawn(async move {
            work.await;
            None
        });
    }

    fn spawn(&mut self, work: impl Future<Output = Option<Input>> + Send + 'static) {
        // A tokio task is an aligned allocation, and glibc seldom reuses the hole that a large one leaves.
        self.work.spawn(Box::pin(work));
    }
}
