//! Attempts at an action, the steps sent ahead with them, and the delays between attempts.

use std::time::Duration;

use sortie_plan::{Jitter, Retry, StepId};

use super::{LONGEST_WAIT, Scheduler};
use crate::backlog::QueuedWork;
use crate::frame::{Child, Failure, FrameKind, Phase};
use crate::frame_id::FrameId;
use crate::protocol::{Effect, Outcome, SchedulerEvent, Status, TaskId};

impl Scheduler {
    pub(super) fn begin_action(&mut self, id: FrameId) {
        self.restore_retry_count(id);
        let frame = &mut self.frames[id];
        frame.tries.reattaching = frame.summary.running || frame.summary.unknown;
        self.next_attempt(id);
    }

    fn next_attempt(&mut self, id: FrameId) {
        let latest = self.latest_attempt(&self.frames[id].task);
        let tries = &mut self.frames[id].tries;
        tries.attempt = if tries.reattaching { latest.max(1) } else { latest.saturating_add(1) };
        self.queue_attempt(id);
    }

    fn queue_attempt(&mut self, id: FrameId) {
        self.cap.push(&mut self.hosts, self.frames[id].task.host, QueuedWork::Frame(id));
        self.set_phase(id, Phase::Attempt);
    }

    pub(super) fn latest_attempt(&self, task: &TaskId) -> u32 {
        let earlier =
            || self.history.find(&self.graph, task).map(|record| self.history[record].attempt);
        self.attempts.get(task).copied().or_else(earlier).unwrap_or(0)
    }

    /// Marks the frame's attempt as made.
    pub(super) fn count_attempt(&mut self, id: FrameId) {
        let frame = &mut self.frames[id];
        frame.begun = true;
        if self.info[frame.task.step].inside_retry || self.graph[frame.task.step].retry.is_some() {
            self.attempts.insert(frame.task.clone(), frame.tries.attempt);
        }
    }

    pub(super) fn send_attempt(&mut self, id: FrameId) {
        self.count_attempt(id);
        let followers = self.queue_followers(id);
        let (task, tries) = (self.task(id), &self.frames[id].tries);
        let (attempt, queued) = (tries.attempt, tries.queued);
        self.emit(SchedulerEvent::Started { task: task.clone(), attempt });
        self.effects.push_back(Effect::Start { task, attempt, followers, queued });
        self.to_wake.push_back(id);
    }

    /// Withdraws, recalls or kills an attempt if a failure or a stop requires that.
    pub(super) fn check_attempt(&mut self, id: FrameId) {
        if self.obstacle(id).is_none() {
            return;
        }
        let frame = &self.frames[id];
        if !frame.sent {
            if frame.tries.reattaching && self.stops.halted {
                self.give_up(id);
            } else if !frame.tries.queued && !frame.tries.reattaching {
                self.end(id, Status::NotRun);
            }
            return;
        }
        let (host, step) = self.host_and_step(id);
        if let (Some(parent), Some(follower)) = (frame.parent, self.info[step].follower)
            && self.child_mut(parent, follower).sent_ahead
            && !std::mem::replace(&mut self.frames[parent].body.recalled, true)
        {
            self.effects.push_back(Effect::Recall(host));
        }
        if self.is_to_be_killed(id) && !std::mem::replace(&mut self.frames[id].tries.killed, true) {
            self.effects.push_back(Effect::Kill(self.task(id)));
        }
    }

    pub(super) fn finished(&mut self, id: FrameId, outcome: Outcome) {
        if !matches!(outcome, Outcome::Ok | Outcome::Skipped) {
            self.release_followers(id);
        }
        if !matches!(outcome, Outcome::Unreachable { .. } | Outcome::NotStarted) {
            self.note_work(id);
        }
        let host = self.frames[id].task.host;
        let tries = &mut self.frames[id].tries;
        let (queued, reattached) =
            (std::mem::take(&mut tries.queued), std::mem::take(&mut tries.reattaching));
        if reattached && self.frames[id].summary.unknown {
            self.resolve_unknown(host);
        }
        match outcome {
            Outcome::Ok => self.end(id, Status::Ok),
            Outcome::Skipped => self.end(id, Status::Skipped),
            Outcome::Failed { retry } => self.attempt_failed(id, retry, false),
            Outcome::Unreachable { first_contact, retry } if !reattached => {
                if first_contact && self.skip_host(host) {
                    self.end(id, Status::NotRun);
                } else {
                    self.attempt_failed(id, retry, true);
                }
            }
            // A task that could not be reattached to may still be running.
            Outcome::Unknown | Outcome::Unreachable { .. } => {
                self.mark_unknown(id);
                self.end(id, Status::Unknown);
            }
            // A recall cancels all of a host's queued steps, including those that are still allowed to run.
            Outcome::NotStarted if queued || reattached => self.queue_attempt(id),
            Outcome::NotStarted => self.end(id, Status::NotRun),
        }
    }

    fn attempt_failed(&mut self, id: FrameId, retry: bool, unreachable: bool) {
        let killed = self.frames[id].tries.killed;
        if retry && !killed && self.has_attempts_left(id) {
            return self.delay_retry(id);
        }
        self.fail(id, Failure { task: self.task(id), unreachable, killed });
        self.end(id, Status::Failed);
    }

    /// Whether another attempt would follow if the current one failed.
    pub(super) fn has_attempts_left(&self, id: FrameId) -> bool {
        let tries = &self.frames[id].tries;
        !tries.last
            && !self.options.dry_run
            && self.node(id).retry.is_some_and(|retry| tries.failed + 1 < retry.attempts)
    }

    pub(super) fn delay_retry(&mut self, id: FrameId) {
        let Some(retry) = self.node(id).retry else { return };
        let tries = &mut self.frames[id].tries;
        let delay = delay_after(&retry, tries.failed, self.random.f64());
        tries.failed += 1;
        let (attempt, attempts_left) = (tries.attempt, retry.attempts - tries.failed);
        self.emit(SchedulerEvent::Retrying { task: self.task(id), attempt, delay, attempts_left });
        self.set_timer(id, delay);
        self.set_phase(id, Phase::Delay);
    }

    pub(super) fn check_delay(&mut self, id: FrameId) {
        let frame = &self.frames[id];
        if self.obstacle(id).is_some() {
            self.end(id, Status::NotRun);
        } else if frame.timer.is_none() && !self.awaits_unknown(id) {
            if frame.kind == FrameKind::Action { self.next_attempt(id) } else { self.enter(id) }
        }
    }

    /// Marks and returns the steps that may be queued behind this attempt. Each must be on its first attempt, because
    /// `followers` carries no attempt numbers.
    fn queue_followers(&mut self, id: FrameId) -> Vec<TaskId> {
        let mut followers = Vec::new();
        let Some(parent) = self.frames[id].parent.filter(|_| self.obstacle(id).is_none()) else {
            return followers;
        };
        let mut step = self.frames[id].task.step;
        while followers.len() < self.options.max_ahead
            && let Some(follower) = self.info[step].follower
        {
            let task = TaskId { step: follower, ..self.task(id) };
            let past = self.history.child(self.frames[parent].past, follower, None);
            let is_over = past.is_some_and(|past| self.is_over(past));
            if is_over || self.latest_attempt(&task) > 0 {
                break;
            }
            self.child_mut(parent, follower).sent_ahead = true;
            followers.push(task);
            step = follower;
        }
        followers
    }

    /// Unmarks the steps that were sent ahead. The host drops its queue after any outcome other than success.
    fn release_followers(&mut self, id: FrameId) {
        let Some(parent) = self.frames[id].parent else { return };
        let mut step = self.frames[id].task.step;
        while let Some(follower) = self.info[step].follower
            && std::mem::take(&mut self.child_mut(parent, follower).sent_ahead)
        {
            step = follower;
        }
    }

    fn child_mut(&mut self, parent: FrameId, step: StepId) -> &mut Child {
        &mut self.frames[parent].body.children[self.info[step].position]
    }
}

/// The wait before the next attempt, when `earlier` attempts failed before this one. `chance` is in 0..1.
fn delay_after(retry: &Retry, earlier: u32, chance: f64) -> Duration {
    if retry.delay.is_zero() && !matches!(retry.jitter, Jitter::Time(_)) {
        return Duration::ZERO;
    }
    let longest = retry.max_delay.unwrap_or(LONGEST_WAIT).min(LONGEST_WAIT);
    let factor = retry.backoff.powf(earlier.into()).min(f64::MAX);
    let seconds = (retry.delay.as_secs_f64() * factor).min(longest.as_secs_f64());
    let spread = match retry.jitter {
        Jitter::Share(share) => seconds * share,
        Jitter::Time(time) => time.as_secs_f64(),
    };
    Duration::from_millis(((seconds + spread * chance) * 1000.0).round() as u64).min(LONGEST_WAIT)
}
