//! One-line news about hosts. It waits a moment, so that a thousand hosts make one line.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::fold::{Folded, without_own};
use crate::console::text::{Style, count};

const GATHER: SignedDuration = SignedDuration::from_secs(1);
const HOST_COLUMNS: usize = 60;

pub struct Notices {
    /// The text before the hosts and a key, to the text after them.
    gathered: Folded<(String, String), String>,
    since: Option<Timestamp>,
    /// How many different lines may be shown at once.
    limit: usize,
}

impl Notices {
    pub fn new(limit: usize) -> Notices {
        Notices { gathered: Folded::default(), since: None, limit }
    }

    pub fn add(&mut self, at: Timestamp, before: String, host: &Arc<str>, after: String) {
        self.add_folded_by(at, before, host, without_own(&after, &[host]), after);
    }

    /// Lines with the same `before` and `key` become one, with the first `after`.
    pub fn add_folded_by(
        &mut self,
        at: Timestamp,
        before: String,
        host: &Arc<str>,
        key: String,
        after: String,
    ) {
        self.since.get_or_insert(at);
        self.gathered.add((before, key), host, after);
    }

    pub fn is_empty(&self) -> bool {
        self.gathered.is_empty()
    }

    pub fn is_due(&self, now: Timestamp) -> bool {
        self.since.is_some_and(|since| now.duration_since(since) >= GATHER)
    }

    pub fn take(&mut self) -> Option<String> {
        self.since.take()?;
        let gathered = std::mem::take(&mut self.gathered);
        let more = gathered.len().saturating_sub(self.limit);
        let mut lines: Vec<String> = gathered
            .into_groups()
            .take(self.limit)
            .map(|((before, _), hosts, after)| {
                format!("{before} {}: {after}", hosts.within(HOST_COLUMNS))
            })
            .collect();
        if more > 0 {
            lines.push(Style::Dim.paint(format!("  and {} like these", count(more, "more line"))));
        }
        Some(lines.join("\n"))
    }
}
