//! `sortie show`

use sortie_engine::{Question, RunReport};
use sortie_journal::Store;
use sortie_journal::report::filter;
use sortie_project::select_names;
use sortie_text::{Style, indent, one_line, summary, table};

use crate::console::{Console, Verbosity};
use crate::exit::{Exit, ExitResult};
use crate::flags;
use crate::report::{ReportMode, Reporter, details};

/// How much of each stream is shown without `-v` or a filter.
const OUTPUT_LINES: usize = 20;

const EXAMPLES: &str = "\
Examples:
  sortie show                              The newest run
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
    /// Print the result document
    #[arg(long)]
    json: bool,
}

impl Arguments {
    pub fn run(self, console: &Console) -> ExitResult {
        let journal = Store::open(None)?;
        let id = journal.find_or_last(self.run.as_deref())?.id;
        let is_brief = console.verbosity == Verbosity::Quiet && !self.json;
        let mut run = if is_brief { journal.summary(&id) } else { journal.report(&id) }?;
        if !self.host.is_empty() {
            let names = select_names(run.hosts.keys().map(|name| &**name), &self.host)?;
            filter::keep_hosts(&mut run, &names);
        }
        filter::keep_steps(&mut run, &self.step)?;
        if self.json {
            console.document(&run);
            return Ok(Exit::Ok);
        }

        let console = console.with_notes_as_results();
        let filtered = !self.host.is_empty() || !self.step.is_empty();
        let mut reporter = Reporter::new(console.clone(), ReportMode::Replay);
        console.result(&heading(&run));
        if console.verbosity > Verbosity::Quiet {
            if !filtered && run.plan.is_some() {
                console.result("");
                journal.read_events(&id, &mut |event| reporter.event(&event))?;
                reporter.end_session();
            }
            let in_full = filtered || console.verbosity == Verbosity::Verbose;
            details::history(&console, &run, (!in_full).then_some(OUTPUT_LINES));
        }
        reporter.finish(&run);
        for Question { number, step, text, .. } in journal.open_questions(&id).unwrap_or_default() {
            let step = sortie_syntax::shell::quote(&step);
            let mark = Style::Yellow.paint("?");
            console.result(&format!(
                "{mark} {}\n  Answer with: sortie approve {id} --step {step} --question {number} [--deny]",
                one_line(&text)
            ));
        }
        Ok(Exit::Ok)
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
