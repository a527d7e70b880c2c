//! `sortie show`

use std::time::Duration;

use sortie_engine::{Event, Question, RunReport, RunStatus};
use sortie_journal::report::filter;
use sortie_journal::{JournalError, Position, RECOVERY_TIME, Store};
use sortie_project::select_names;
use sortie_text::{Style, clean, details, indent, one_line, summary, table};

use crate::console::{Console, Verbosity};
use crate::exit::{Exit, ExitResult, Refusal};
use crate::flags::{self, JournalFlag};
use crate::report::{ReportMode, Reporter};

/// How much of each stream is shown without `-v` or a filter.
const OUTPUT_LINES: usize = 20;

const FOLLOW_INTERVAL: Duration = Duration::from_millis(200);

const EXAMPLES: &str = "\
Examples:
  sortie show                              The newest run
  sortie show 3fa2 --follow                Watch it until it ends
  sortie show 3fa2 --host web07            One host, with all its output
  sortie show 3fa2 --step migrate --json";

/// Show a run: every step and attempt, also while it is going
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// The run's id, or the start of it [default: the newest]
    run: Option<String>,
    /// Show only these hosts: names, globs or a folded list
    #[arg(long, value_name = "HOSTS", aliases = ["only", "limit"])]
    host: Vec<String>,
    /// Show only these steps, and those inside them
    #[arg(long, value_name = "ID,…", alias = "steps", value_delimiter = ',', value_parser = flags::name)]
    step: Vec<String>,
    /// Keep showing the run until it ends
    #[arg(short, long)]
    follow: bool,
    /// Print the result document
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    journal: JournalFlag,
}

impl Arguments {
    pub fn run(self, console: &Console) -> ExitResult {
        let journal = self.journal.open()?;
        let id = journal.find_or_last(self.run.as_deref())?.id;
        let flag = clean(&sortie_project::journal::flag_for(journal.location()));
        let filtered = !self.host.is_empty() || !self.step.is_empty();
        if self.follow && !self.json && !filtered {
            let console = console.with_notes_as_results();
            let mut reporter = Reporter::new(console.clone(), ReportMode::Following);
            reporter.journal_flag = flag;
            follow(&journal, &id, &console, Some(&mut reporter))?;
            reporter.finish(&journal.report(&id)?);
            return Ok(Exit::Ok);
        }
        let mut run = self.select(&journal, &id, console)?;
        if self.follow {
            follow(&journal, &id, console, None)?;
            run = self.select(&journal, &id, console)?;
        }
        if self.json {
            console.document(&run);
            return Ok(Exit::Ok);
        }

        let console = console.with_notes_as_results();
        let mut reporter = Reporter::new(console.clone(), ReportMode::Replay);
        reporter.journal_flag.clone_from(&flag);
        console.result(&heading(&run));
        if console.verbosity > Verbosity::Quiet {
            if !filtered && run.plan.is_some() {
                console.result("");
                journal.replay(&id, &mut |event| reporter.event(&event))?;
                reporter.end_session();
            }
            let in_full = filtered || console.verbosity == Verbosity::Verbose;
            details::history(&run, (!in_full).then_some(OUTPUT_LINES))
                .for_each(|step| console.result(&step.to_string()));
        }
        reporter.finish(&run);
        for Question { number, step, text, by_others, .. } in
            journal.open_questions(&id).unwrap_or_default()
        {
            let step = sortie_syntax::shell::quote(&step);
            let mark = Style::Yellow.paint("?");
            let who = if by_others {
                "Somebody who did not start the run must answer"
            } else {
                "Answer with"
            };
            console.result(&format!(
                "{mark} {}\n  {who}: sortie approve {id}{flag} --step {step} --question {number} [--deny]",
                one_line(&text)
            ));
        }
        Ok(Exit::Ok)
    }

    /// The run so far, with only the hosts and steps that the flags name.
    fn select(&self, journal: &Store, id: &str, console: &Console) -> Result<RunReport, Refusal> {
        let is_brief = console.verbosity == Verbosity::Quiet && !self.json;
        let mut run = if is_brief { journal.summary(id) } else { journal.report(id) }?;
        if !self.host.is_empty() {
            let names = select_names(run.hosts.keys().map(|name| &**name), &self.host)?;
            filter::keep_hosts(&mut run, &names);
        }
        filter::keep_steps(&mut run, &self.step)?;
        Ok(run)
    }
}

/// Returns once the run is not going any more. An outage of the journal is waited out.
fn follow(
    journal: &Store,
    id: &str,
    console: &Console,
    mut reporter: Option<&mut Reporter>,
) -> Result<(), JournalError> {
    let (mut position, mut is_away, mut was_live) = (Position::default(), false, false);
    loop {
        // The status is read first, so that no event of a run that has ended is missed.
        let status = journal.find(id).and_then(|run| {
            if let Some(reporter) = &mut reporter {
                journal
                    .read_events(id, &mut position, &mut |event: Event| reporter.event(&event))?;
                reporter.tick(jiff::Timestamp::now());
            }
            Ok((run.status, run.finished_at))
        });
        match status {
            Err(error @ JournalError::Unreachable { .. }) => {
                if !std::mem::replace(&mut is_away, true) {
                    console.note(&format!(
                        "{}: {}",
                        Style::Yellow.paint("! Warning"),
                        one_line(&error.to_string())
                    ));
                }
            }
            // After an outage, which a pooler hides from a reader, the controller needs a moment to renew its lease.
            Ok((RunStatus::Interrupted, None)) if was_live => {
                was_live = false;
                std::thread::sleep(RECOVERY_TIME)
            }
            Ok((RunStatus::Running, _)) => {
                (is_away, was_live) = (false, journal.location().is_shared())
            }
            ended => return ended.map(drop),
        }
        std::thread::sleep(FOLLOW_INTERVAL);
    }
}

fn heading(run: &RunReport) -> String {
    let rows: Vec<_> = summary::metadata(run)
        .into_iter()
        .map(|(name, text)| vec![Style::Dim.paint(name), text])
        .collect();
    let kind = if run.dry_run { "Dry run" } else { "Run" };
    format!(
        "{}\n{}",
        Style::Bold.paint(format!(
            "{kind} {}: {}",
            run.run,
            summary::status(run.status, run.drift)
        )),
        indent("  ", &table(&rows))
    )
}
