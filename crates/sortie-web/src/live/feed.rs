//! A run's events as server-sent events. The latest are kept, and a watcher who is further behind reads the journal.

use std::collections::VecDeque;
use std::fmt::Write;
use std::time::{Duration, Instant};

use axum::body::Bytes;
use parking_lot::{Mutex, MutexGuard};
use sortie_daemon::Handle;
use sortie_journal::event::{Event, RunStatus};
use sortie_journal::{JournalError, Position};
use sortie_text::terminal_safe_json;

const PAGE_BYTES: usize = 256 << 10;
const KEPT_BYTES: usize = 16 << 20;

#[derive(Default)]
pub(crate) struct Feed(Mutex<Recent>);

#[derive(Default)]
struct Recent {
    /// Each begins where the one before it ends, and the last ends at `head`.
    pages: VecDeque<Page>,
    bytes: usize,
    head: Position,
    /// When the journal last had nothing after `head`, and what followed from that.
    idle: Option<(Instant, Next)>,
}

struct Page {
    after: Position,
    /// Each event's position, and where it begins in `text`.
    starts: Vec<(Position, usize)>,
    text: Bytes,
}

#[derive(Clone)]
pub(crate) enum Next {
    /// Events, and the position of the last.
    Events(Bytes, Position),
    Wait,
    End,
}

impl Page {
    fn new(after: Position, events: Vec<(Position, Event)>) -> Self {
        let (mut starts, mut text) = (Vec::new(), String::new());
        for (position, event) in events {
            starts.push((position, text.len()));
            if let Some(line) = event.public_json().map(terminal_safe_json) {
                _ = write!(text, "id: {}\ndata: {line}\n", position.0);
            }
        }
        Self { after, starts, text: text.into() }
    }

    fn rest(&self, after: Position) -> Option<Next> {
        let (_, start) = self.starts.get(self.starts.partition_point(|(it, _)| *it <= after))?;
        let (last, _) = self.starts.last().filter(|_| self.after <= after)?;
        Some(Next::Events(self.text.slice(start..), *last))
    }
}

impl Feed {
    /// How long a watcher waits before it asks again.
    pub const INTERVAL: Duration = Duration::from_millis(250);

    pub fn next(&self, daemon: &Handle, run: &str, after: Position) -> Result<Next, JournalError> {
        let mut recent = self.0.lock();
        let holder = recent.pages.partition_point(|page| page.after <= after).saturating_sub(1);
        if let Some(next) = recent.pages.get(holder).and_then(|page| page.rest(after)) {
            return Ok(next);
        }
        if let Some((at, next)) = recent.idle.as_ref().filter(|_| after == recent.head)
            && at.elapsed() < Self::INTERVAL
        {
            return Ok(next.clone());
        }
        let read = || read(daemon, run, after);
        let is_behind = after < recent.head;
        let (page, otherwise) =
            if is_behind { MutexGuard::unlocked(&mut recent, read) } else { read() }?;
        let next = page.rest(after).unwrap_or(otherwise);
        match next {
            _ if is_behind => {}
            Next::Events(_, last) => recent.push(page, last),
            _ if after == recent.head => recent.idle = Some((Instant::now(), next.clone())),
            _ => {}
        }
        Ok(next)
    }
}

/// Also returns what to do if the page is empty. The status is read first, so that no event of a run that has ended is missed.
fn read(daemon: &Handle, run: &str, after: Position) -> Result<(Page, Next), JournalError> {
    let goes_on = match daemon.store().run(run)?.map(|run| run.status) {
        Some(RunStatus::Interrupted) => daemon.will_resume(run)?,
        status => status == Some(RunStatus::Running),
    };
    let page = Page::new(after, daemon.store().event_page(run, after, PAGE_BYTES)?);
    Ok((page, if goes_on { Next::Wait } else { Next::End }))
}

impl Recent {
    fn push(&mut self, page: Page, last: Position) {
        if page.after != self.head {
            *self = Self::default();
        }
        // A short page has reached the journal's end, and the next should be worth its cost.
        self.idle = (page.text.len() < PAGE_BYTES / 8).then(|| (Instant::now(), Next::Wait));
        (self.head, self.bytes) = (last, self.bytes + page.text.len());
        self.pages.push_back(page);
        while let Some(old) = self.pages.pop_front_if(|_| self.bytes > KEPT_BYTES) {
            self.bytes -= old.text.len();
        }
    }
}
