//! `sortie runs`

use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;
use sortie_engine::{Options, RunStatus, RunSummary};
use sortie_journal::{RunFilter, RunQuery, Store};
use sortie_project::journal::{plan_names, project_of};
use sortie_project::paths::canonical;
use sortie_project::times;
use sortie_syntax::Diagnostic;
use sortie_text::{Style, count, fit, local_time, one_line, seconds, summary, table, wording};

use crate::console::Console;
use crate::exit::{Exit, ExitResult};
use crate::flags::{self, JournalFlag};
use crate::runner;

const EXAMPLES: &str = "\
Examples:
  sortie runs -n 5
  sortie runs --host web1 --since 7d --changed     What changed web1 in the last week, and who did it
  sortie runs --status failed --json | jq -r '.[].id'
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
    #[arg(long, conflicts_with_all = ["limit", "all", "Filters"])]
    prune: bool,
    /// With --prune: the age at which a run is old [default: sortie.toml's keep_days, or 90d]
    #[arg(long, value_name = "DURATION", requires = "prune", value_parser = flags::duration_or_zero)]
    older_than: Option<Duration>,
    /// With --prune: how many of the newest stay however old [default: keep_runs, or 100]
    #[arg(long, value_name = "N", requires = "prune")]
    keep: Option<usize>,
    #[command(flatten)]
    filters: Filters,
    #[command(flatten)]
    journal: JournalFlag,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Only the runs")]
struct Filters {
    /// That had this host
    #[arg(long, value_name = "NAME", value_parser = host)]
    host: Option<String>,
    /// That this role or account started or resumed
    #[arg(long, value_name = "NAME", value_parser = flags::name)]
    user: Option<String>,
    /// Of this plan: a file, or PROJECT:PATH
    #[arg(long, value_name = "FILE")]
    plan: Option<PathBuf>,
    /// With this status
    #[arg(long, value_parser = RunFilter::STATUSES)]
    status: Option<String>,
    /// That were going at or after this time: 7d, a date or a time
    #[arg(long, value_name = "TIME", value_parser = times::past)]
    since: Option<Timestamp>,
    /// That changed a host, or with --host that host
    #[arg(long)]
    changed: bool,
}

impl Filters {
    fn for_journal(self, journal: &Store) -> Result<RunFilter, Diagnostic> {
        let Self { host, user, plan, status, since, changed } = self;
        let names_of = |path: PathBuf| -> Result<_, Diagnostic> {
            if let Some(name) = path.to_str().filter(|it| it.contains(':') && !path.exists()) {
                return Ok(vec![name.to_owned()]);
            }
            let path = canonical(&path);
            Ok(plan_names(
                &path,
                project_of(&path, Some(".".as_ref()))?.as_ref(),
                journal.location(),
            )?)
        };
        let plan = plan.map(names_of).transpose()?.unwrap_or_default();
        let filter = RunFilter { host, user, plan, changed, since, ..RunFilter::default() };
        Ok(status.and_then(|word| filter.clone().with_status(&word)).unwrap_or(filter))
    }
}

fn host(text: &str) -> Result<String, String> {
    if text.contains(['*', '?', '[', ',']) {
        return Err("it must be one host's name".to_owned());
    }
    flags::name(text)
}

impl Arguments {
    pub fn run(self, console: &Console) -> ExitResult {
        let journal =
            self.journal.open_for(self.filters.plan.as_deref().map(canonical).as_deref())?;
        if self.prune {
            return self.prune(&journal, console);
        }
        let limit = if self.all { usize::MAX } else { self.limit as usize };
        let filter = self.filters.for_journal(&journal)?;
        let runs = journal.runs(RunQuery::Matching { filter: &filter, limit })?;
        if self.json {
            console.document(&runs);
        } else if runs.is_empty() {
            let is_empty = journal.runs(RunQuery::Latest { limit: 1 })?.is_empty();
            console.remark(if is_empty { "No runs yet." } else { "No run matches." });
        } else {
            let heading = ["RUN", "STARTED", "TOOK", "STATUS", "WHO", "WHAT", "HOSTS"]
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
    let end = run.finished_at.or((run.status == RunStatus::Running).then(Timestamp::now));
    let took =
        end.map_or("-".to_owned(), |end| seconds(end.duration_since(run.started_at).as_secs_f64()));
    let mut what =
        summary::subject(run.kind, run.plan.as_deref(), run.description.as_deref(), &run.folder);
    if !run.params.is_empty() {
        what += &format!(" {}", fit(&one_line(&summary::params(&run.params)), 40));
    }
    for (applies, note) in
        [(run.dry_run, " (dry run)"), (run.scheduled_at.is_some(), " (scheduled)")]
    {
        what.extend(applies.then(|| Style::Dim.paint(note)));
    }
    let last = run.operator();
    let people: Vec<_> = run.first_user.as_deref().into_iter().chain([last.name()]).collect();
    vec![
        run.id.clone(),
        local_time(run.started_at),
        took,
        style.paint(summary::status(run.status, run.drift)),
        one_line(&people.join(", ")),
        what,
        wording::host_counts(&run.hosts),
    ]
}
