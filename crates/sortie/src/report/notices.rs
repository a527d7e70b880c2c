//! One-line notices about hosts. They are held for a moment, so that a thousand hosts make one line.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use sortie_text::grouping::Grouped;
use sortie_text::{Style, count, one_line};

const GROUPING_DELAY: SignedDuration = SignedDuration::from_secs(1);
const HOST_COLUMNS: usize = 40;

/// A line about one host: `before HOST: after`.
pub struct Notice<'a> {
    pub before: String,
    pub host: &'a Arc<str>,
    pub after: String,
    /// Notices with the same `before` and `kind` make one line, with the first one's `after`.
    pub kind: String,
}

type Key = (String, String);

pub struct Notices {
    /// Each line's `after`, and whether another host's was different.
    pending: Grouped<Key, (String, bool)>,
    since: Option<Timestamp>,
    /// How many different lines may be shown at once.
    limit: usize,
    /// A line that was shown is not repeated within this time, for any host.
    min_interval: SignedDuration,
    shown: HashMap<Key, Timestamp>,
}

impl Notices {
    pub fn new(limit: usize) -> Notices {
        let (pending, shown) = Default::default();
        Notices { pending, since: None, limit, min_interval: SignedDuration::ZERO, shown }
    }

    pub fn at_most_every(self, min_interval: SignedDuration) -> Notices {
        Notices { min_interval, ..self }
    }

    pub fn add(&mut self, at: Timestamp, Notice { before, host, after, kind }: Notice) {
        let key = (before, kind);
        if self.shown.get(&key).is_some_and(|shown| at.duration_since(*shown) < self.min_interval) {
            return;
        }
        self.since.get_or_insert(at);
        let (first, varies) = self.pending.add(key, host, (after.clone(), false));
        *varies |= *first != after;
    }

    pub fn is_empty(&self) -> bool {
        self.pending.is_empty()
    }

    pub fn is_due(&self, now: Timestamp) -> bool {
        self.since.is_some_and(|since| now.duration_since(since) >= GROUPING_DELAY)
    }

    pub fn take(&mut self) -> Option<String> {
        let since = self.since.take()?;
        let pending = std::mem::take(&mut self.pending);
        let more = pending.len().saturating_sub(self.limit);
        let mut lines = Vec::new();
        for (key, hosts, (after, varies)) in pending.into_groups().take(self.limit) {
            let example = hosts.0.first().filter(|_| varies);
            let whose =
                example.map(|host| Style::Dim.paint(format!(" (as on {})", one_line(host))));
            let hosts = hosts.within(HOST_COLUMNS);
            lines.push(format!("{} {hosts}: {after}{}", key.0, whose.unwrap_or_default()));
            if self.min_interval.is_positive() {
                self.shown.insert(key, since);
            }
        }
        if more > 0 {
            lines.push(Style::Dim.paint(format!("  and {} like these", count(more, "more line"))));
        }
        Some(lines.join("\n"))
    }
}
