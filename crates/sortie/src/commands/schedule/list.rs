//! `sortie schedule list`

use std::path::PathBuf;

use jiff::Timestamp;
use sortie_daemon::PlanSummary;
use sortie_journal::{Firing, FiringStatus, Store};
use sortie_syntax::Diagnostics;
use sortie_text::{Style, indent, local_time, one_line, table, wording};

use crate::console::Console;
use crate::daemon::{GitFlags, or_here};
use crate::exit::{Exit, ExitResult};
use crate::flags::{self, JournalFlag};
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
    #[arg(long, value_name = "TIME", value_parser = sortie_project::times::time)]
    from: Option<Timestamp>,
    /// Also show each plan's last N firings
    #[arg(long, value_name = "N", value_parser = flags::at_least_one)]
    history: Option<u32>,
    /// Print a JSON document
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    git: GitFlags,
    #[command(flatten)]
    journal: JournalFlag,
}

impl Arguments {
    pub fn run(self, console: &Console) -> ExitResult {
        let (paths, remote) = (or_here(self.paths.clone()), self.git.remote()?);
        let (mut plans, problems) =
            if remote.is_some() { Default::default() } else { sortie_daemon::list(&paths) };
        if plans.is_empty() && problems.has_errors() {
            return Err(problems.into());
        }
        diagnostics::show(console, &problems);
        let first_plan = self.paths.first().filter(|_| remote.is_none());
        let location = sortie_project::journal::location(
            &self.journal.options(),
            first_plan.map(|path| &**path),
        )?;
        let store = match Store::open(&location) {
            Err(error) if !location.is_shared() && remote.is_none() => {
                console.note(&format!(
                    "No results are shown: {}",
                    Diagnostics::from(error.diagnostic())
                ));
                None
            }
            store => Some(store?),
        };
        if let Some((store, remote)) = store.as_ref().zip(remote) {
            plans = sortie_daemon::list_in_force(store, &remote, &paths)?;
        }
        let next = (self.from.unwrap_or_else(Timestamp::now), self.count as usize);
        let items = plans
            .iter()
            .map(|plan| plan.summary(next, store.as_ref(), self.history))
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
}

fn describe(item: &PlanSummary) -> String {
    let mut rows = Vec::new();
    let mut add = |heading: &str, lines: Vec<String>| {
        let headings = std::iter::once(heading).chain(std::iter::repeat(""));
        rows.extend(
            headings.zip(lines).map(|(heading, line)| vec![Style::Dim.paint(heading), line]),
        );
    };
    add("when", item.entries.iter().map(sortie_daemon::describe_entry).collect());
    add("next", item.next.clone());
    add("last", vec![item.last.as_ref().map_or("no run yet".to_owned(), firing)]);
    add("history", item.history.iter().flatten().map(firing).collect());
    format!("{}\n{}", Style::Bold.paint(one_line(item.plan)), indent("  ", &table(&rows)))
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
