//! `sortie approve`

use sortie_engine::Journal;
use sortie_syntax::Diagnostic;

use crate::console::Console;
use crate::console::text::one_line;
use crate::exit::{Exit, Outcome};

const EXAMPLES: &str = "\
Examples:
  sortie approve 3fa2
  sortie approve 3fa2 --step promote --deny";

/// Answer a run's `approve` step
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// The run's id, or the start of it
    run: String,
    /// Answer no, which fails the step
    #[arg(long)]
    deny: bool,
    /// The step to answer, where several are waiting
    #[arg(long, value_name = "ID")]
    step: Option<String>,
}

impl Arguments {
    pub fn run(self, console: &Console) -> Outcome {
        let journal = Journal::open(None)?;
        let id = journal.find(&self.run)?.id;
        let mut open = journal.questions(&id)?;
        // A question is shown a moment before it is in the journal.
        for _ in 0..10 {
            if !open.is_empty() {
                break;
            }
            std::thread::sleep(std::time::Duration::from_millis(100));
            open = journal.questions(&id)?;
        }
        let meant: Vec<_> = open
            .iter()
            .filter(|(step, _)| self.step.as_ref().is_none_or(|wanted| wanted == step))
            .collect();
        let [(step, question)] = meant[..] else { return Err(self.unclear(&id, &open).into()) };
        journal.answer(&id, step, !self.deny)?;
        console.remark(&format!(
            "{}: {}",
            if self.deny { "Denied" } else { "Approved" },
            one_line(question)
        ));
        Ok(Exit::Ok)
    }

    fn unclear(&self, id: &str, open: &[(String, String)]) -> Diagnostic {
        let message = match &self.step {
            _ if open.is_empty() => format!("run {id} is not waiting for an approval"),
            Some(step) => format!("run {id} is not waiting for an answer to `{step}`"),
            None => format!("run {id} is waiting for {} answers", open.len()),
        };
        let choices: Vec<_> =
            open.iter().map(|(step, question)| format!("--step {step}: {question}")).collect();
        let help = if open.is_empty() {
            format!("`sortie show {id}` says how far it is")
        } else {
            choices.join("\n")
        };
        Diagnostic::error("usage::approve", message).help(help)
    }
}
