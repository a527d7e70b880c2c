//! `sortie schedule list`

use std::path::PathBuf;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use serde::Serialize;
use sortie_engine::internal::{self, Listed, Timetable};
use sortie_journal::{Firing, FiringStatus, Store};
use sortie_plan::{Schedule, When, format_duration};
use sortie_syntax::Diagnostics;
use sortie_text::{Style, indent, local_time, one_line, table, wording};

use super::{GitFlags, or_here};
use crate::console::Console;
use crate::exit::{Exit, ExitResult};
use crate::report::diagnostics;

const EXAMPLES: &str = "\
Examples:
  sortie schedule list plans/
  sortie schedule list backup.yaml --count 10 --from 2030-03-30T00:00:00Z
  sortie schedule list backup.yaml --history 20        Skipped and missed firings too";

/// Show when plans next fire, and how they last ended
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// Plans, and folders of them [default: here]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// How many firings to show for each plan
    #[arg(short = 'n', long, value_name = "N", default_value = "3", value_parser = clap::value_parser!(u32).range(1..=100_000))]
    count: u32,
    /// Show those after this time; without an offset it is this machine's [default: now]
    #[arg(long, value_name = "TIME", value_parser = time)]
    from: Option<Timestamp>,
    /// Also show each plan's last N firings
    #[arg(long, value_name = "N", value_parser = crate::flags::at_least_one)]
    history: Option<u32>,
    /// Print a JSON document
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    git: GitFlags,
}

#[derive(Serialize)]
struct Item<'a> {
    plan: &'a str,
    next: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    last: Option<Firing>,
    #[serde(skip_serializing_if = "Option::is_none")]
    history: Option<Vec<Firing>>,
    #[serde(skip)]
    entries: &'a [Schedule],
}

impl Arguments {
    pub fn run(self, console: &Console) -> ExitResult {
        let (plans, problems) =
            internal::list(&or_here(self.paths.clone()), self.git.remote()?.as_ref())?;
        if plans.is_empty() && problems.has_errors() {
            return Err(problems.into());
        }
        diagnostics::show(console, &problems);
        let journal = Store::open(None).inspect_err(|error| {
            console
                .note(&format!("No results are shown: {}", Diagnostics::from(error.diagnostic())))
        });
        let items = plans
            .iter()
            .map(|plan| self.item(plan, journal.as_ref().ok()))
            .collect::<Result<Vec<_>, _>>()?;
        if self.json {
            console.document(&items);
        } else if items.is_empty() {
            console.remark("No plan there has a `schedule`.");
        } else {
            console.result(&items.iter().map(describe).collect::<Vec<_>>().join("\n\n"));
        }
        Ok(if problems.has_errors() { Exit::Invalid } else { Exit::Ok })
    }

    fn item<'a>(
        &self,
        listed: &'a Listed,
        journal: Option<&Store>,
    ) -> Result<Item<'a>, sortie_engine::Error> {
        let (from, count) = (self.from.unwrap_or_else(Timestamp::now), self.count as usize);
        let entries = &listed.plan.schedule;
        let firings = entries
            .iter()
            .flat_map(|entry| Timetable(entry).after(from).take(count).map(move |at| (at, entry)));
        let mut firings: Vec<_> = firings.collect();
        firings.sort_by_key(|(at, _)| *at);
        firings.dedup_by_key(|(at, _)| *at);
        let in_zone = |(at, entry): &(Timestamp, &Schedule)| {
            at.display_with_offset(entry.timezone.to_offset(*at)).to_string()
        };
        Ok(Item {
            plan: &listed.name,
            next: firings.iter().take(count).map(in_zone).collect(),
            last: journal.map(|journal| listed.last_result(journal)).transpose()?.flatten(),
            history: journal
                .zip(self.history)
                .map(|(journal, limit)| listed.firings(journal, limit))
                .transpose()?,
            entries,
        })
    }
}

fn describe(item: &Item) -> String {
    let mut rows = Vec::new();
    let mut add = |heading: &str, lines: Vec<String>| {
        let headings = std::iter::once(heading).chain(std::iter::repeat(""));
        rows.extend(
            headings.zip(lines).map(|(heading, line)| vec![Style::Dim.paint(heading), line]),
        );
    };
    add("when", item.entries.iter().map(entry).collect());
    add("next", item.next.clone());
    add("last", vec![item.last.as_ref().map_or("no run yet".to_owned(), firing)]);
    add("history", item.history.iter().flatten().map(firing).collect());
    format!("{}\n{}", Style::Bold.paint(one_line(item.plan)), indent("  ", &table(&rows)))
}

fn entry(entry: &Schedule) -> String {
    let when = match &entry.when {
        When::Cron { text, .. } => one_line(text),
        When::Every(period) => format!("every {}", format_duration(*period)),
    };
    let parts = [
        Some(format!("{when} ({})", entry.timezone.iana_name().unwrap_or("UTC"))),
        (!entry.jitter.is_zero()).then(|| format!("up to {} later", format_duration(entry.jitter))),
        entry.dry_run.then(|| "dry run".to_owned()),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

fn firing(firing: &Firing) -> String {
    let style = match firing.status {
        FiringStatus::Ok => Style::Green,
        FiringStatus::Failed | FiringStatus::Invalid => Style::Red,
        FiringStatus::Waiting | FiringStatus::Queued | FiringStatus::Running => Style::Cyan,
        _ => Style::Yellow,
    };
    let parts = [
        Some(local_time(firing.scheduled_at)),
        Some(style.paint(firing.status)),
        firing.run.as_ref().map(|run| format!("run {run}")),
        (!firing.counts.is_empty()).then(|| wording::host_counts(&firing.counts)),
        firing.reason.as_deref().map(one_line),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join("  ")
}

fn time(text: &str) -> Result<Timestamp, String> {
    let local = || text.parse::<DateTime>().and_then(|time| TimeZone::system().to_timestamp(time));
    text.parse()
        .or_else(|_| local())
        .map_err(|_| "it must be a time such as 2030-03-30T12:00:00Z, or a date".to_owned())
}
