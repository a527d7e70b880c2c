//! `sortie runs`

use std::time::Duration;

use sortie_engine::{Options, RunStatus, RunSummary};
use sortie_journal::{RunQuery, Store};
use sortie_text::{Style, count, local_time, seconds, summary, table, wording};

use crate::console::Console;
use crate::exit::{Exit, ExitResult};
use crate::{flags, runner};

const EXAMPLES: &str = "\
Examples:
  sortie runs -n 5
  sortie runs --json | jq -r '.[] | select(.status == \"failed\") | .id'
  sortie runs --prune --older-than 30d --keep 10";

/// List past and running runs, newest first
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// How many to list
    #[arg(short = 'n', long, value_name = "N", default_value = "20", value_parser = flags::at_least_one)]
    limit: u32,
    /// List them all
    #[arg(long, conflicts_with = "limit")]
    all: bool,
    /// Print a JSON document
    #[arg(long)]
    json: bool,
    /// Forget old runs, and remove what they left on hosts
    #[arg(long, conflicts_with_all = ["limit", "all"])]
    prune: bool,
    /// With --prune: the age at which a run is old [default: sortie.toml's keep_days, or 90d]
    #[arg(long, value_name = "DURATION", requires = "prune", value_parser = flags::duration_or_zero)]
    older_than: Option<Duration>,
    /// With --prune: how many of the newest stay however old [default: keep_runs, or 100]
    #[arg(long, value_name = "N", requires = "prune")]
    keep: Option<usize>,
}

impl Arguments {
    pub fn run(self, console: &Console) -> ExitResult {
        let journal = Store::open(None)?;
        if self.prune {
            return self.prune(&journal, console);
        }
        let limit = if self.all { usize::MAX } else { self.limit as usize };
        let runs = journal.runs(RunQuery::Latest { limit })?;
        if self.json {
            console.document(&runs);
        } else if runs.is_empty() {
            console.remark("No runs yet.");
        } else {
            let heading = ["RUN", "STARTED", "TOOK", "STATUS", "WHAT", "HOSTS"]
                .map(|word| Style::Dim.paint(word));
            let rows: Vec<_> = [heading.to_vec()].into_iter().chain(runs.iter().map(row)).collect();
            console.result(&table(&rows));
        }
        Ok(Exit::Ok)
    }

    fn prune(&self, journal: &Store, console: &Console) -> ExitResult {
        let mut retention = sortie_project::config::retention(&Options::default())?;
        retention.older_than = self.older_than.unwrap_or(retention.older_than);
        retention.keep = self.keep.unwrap_or(retention.keep);
        let pruned = runner::runtime()?.block_on(sortie_engine::prune(journal, &retention))?;
        if self.json {
            console.document(&serde_json::json!({"format": 1, "pruned": pruned}));
        }
        console.remark(&format!("Pruned {}.", count(pruned, "run")));
        Ok(Exit::Ok)
    }
}

fn row(run: &RunSummary) -> Vec<String> {
    let style = match run.status {
        RunStatus::Ok if !run.drift => Style::Green,
        RunStatus::Failed => Style::Red,
        RunStatus::Running => Style::Cyan,
        _ => Style::Yellow,
    };
    let end = run.finished_at.or((run.status == RunStatus::Running).then(jiff::Timestamp::now));
    let took =
        end.map_or("-".to_owned(), |end| seconds(end.duration_since(run.started_at).as_secs_f64()));
    let mut what =
        summary::subject(run.kind, run.plan.as_deref(), run.description.as_deref(), &run.folder);
    for (applies, note) in
        [(run.dry_run, " (dry run)"), (run.scheduled_at.is_some(), " (scheduled)")]
    {
        what.extend(applies.then(|| Style::Dim.paint(note)));
    }
    vec![
        run.id.clone(),
        local_time(run.started_at),
        took,
        style.paint(summary::status(run.status, run.drift)),
        what,
        wording::host_counts(&run.hosts),
    ]
}
