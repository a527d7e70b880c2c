//! `sortie show`

use std::collections::HashSet;
use std::sync::Arc;

use sortie_engine::{Question, RunReport};
use sortie_inventory::{Inventory, InventorySource, LoadOptions, Selector};
use sortie_journal::Store;
use sortie_syntax::{Diagnostic, value};
use sortie_text::{Style, indent, one_line, summary, table};

use crate::console::{Console, Verbosity};
use crate::exit::{Exit, ExitResult, Refusal};
use crate::flags;
use crate::report::{Audience, Reporter, details};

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
        let mut run = journal.report(&id)?;
        keep_hosts(&mut run, &self.host)?;
        keep_steps(&mut run, &self.step)?;
        if self.json {
            console.document(&run);
            return Ok(Exit::Ok);
        }

        let console = console.with_notes_as_results();
        let filtered = !self.host.is_empty() || !self.step.is_empty();
        let mut reporter = Reporter::new(console.clone(), Audience::Replay);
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

/// The journal has the hosts' names but no groups, so the selectors can match only names.
fn keep_hosts(run: &mut RunReport, selectors: &[String]) -> Result<(), Refusal> {
    if selectors.is_empty() {
        return Ok(());
    }
    let names: Vec<&str> = run.hosts.keys().map(|name| &**name).collect();
    let listing = serde_json::json!({"all": {"hosts": names}});
    let source = InventorySource::Value(value::from_json(&listing));
    let inventory = Arc::new(Inventory::load(&[source], &LoadOptions::default())?);
    let mut kept = HashSet::new();
    for text in selectors {
        kept.extend(
            Selector::parse(text, None)?
                .select(&inventory)?
                .hosts
                .into_iter()
                .map(|host| inventory.name(host)),
        );
    }
    run.hosts.retain(|name, _| kept.contains(&**name));
    if !kept.contains("localhost") {
        run.finally = Default::default();
    }
    Ok(())
}

fn keep_steps(run: &mut RunReport, wanted: &[String]) -> Result<(), Diagnostic> {
    if wanted.is_empty() {
        return Ok(());
    }
    let names =
        |step: &sortie_engine::StepInfo, name: &String| *step.key == **name || step.title == *name;
    if let Some(unknown) =
        wanted.iter().find(|name| !run.steps.values().any(|step| names(step, name)))
    {
        let known: Vec<&str> =
            run.steps.keys().map(|key| &**key).filter(|key| !key.is_empty()).collect();
        return Err(Diagnostic::error(
            "usage::unknown_step",
            format!("run {} has no step `{unknown}`", run.run),
        )
        .help(format!("its steps are {}", known.join(", ")))
        .suggesting(unknown, known));
    }
    let is_wanted = |key: &Arc<str>| {
        let mut lineage =
            std::iter::successors(run.steps.get(key), |step| run.steps.get(step.parent.as_ref()?));
        lineage.any(|step| wanted.iter().any(|name| names(step, name)))
    };
    run.hosts.values_mut().for_each(|host| host.steps.retain(|key, _| is_wanted(key)));
    run.finally.retain(|key, _| is_wanted(key));
    Ok(())
}
