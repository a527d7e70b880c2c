//! `sortie approve`

use std::collections::{HashMap, HashSet};
use std::ops::RangeInclusive;

use sortie_engine::Question;
use sortie_project::journal::flag_for;
use sortie_syntax::Diagnostic;
use sortie_text::one_line;

use crate::console::Console;
use crate::exit::{Exit, ExitResult};
use crate::flags::JournalFlag;

const EXAMPLES: &str = "\
Examples:
  sortie approve 3fa2
  sortie approve 3fa2 --step promote --deny
  sortie approve 3fa2 --question 2,5-9    Where one step asks several questions";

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
    /// The questions to answer, by the numbers that they were shown with, such as 2,5-9
    #[arg(long, value_name = "N,…", value_delimiter = ',', value_parser = numbers)]
    question: Vec<RangeInclusive<u32>>,
    #[command(flatten)]
    journal: JournalFlag,
}

fn numbers(text: &str) -> Result<RangeInclusive<u32>, &'static str> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    match (first.parse(), last.parse()) {
        (Ok(first), Ok(last)) if first <= last => Ok(first..=last),
        _ => Err("expected a number, or a rising range such as 5-9"),
    }
}

impl Arguments {
    pub fn run(self, console: &Console) -> ExitResult {
        let journal = self.journal.open()?;
        let id = journal.find(&self.run)?.id;
        let mut open = journal.open_questions(&id)?;
        // A question is shown a moment before it is in the journal.
        for _ in 0..10 {
            if !open.is_empty() && self.named(&open).is_ok() {
                break;
            }
            std::thread::sleep(std::time::Duration::from_millis(100));
            open = journal.open_questions(&id)?;
        }
        let questions = self.pick(&id, &flag_for(journal.location()), &open)?;
        journal.answer(&id, &questions, !self.deny)?;
        let verdict = if self.deny { "Denied" } else { "Approved" };
        for question in questions {
            console.remark(&format!("{verdict}: {}", one_line(&question.text)));
        }
        Ok(Exit::Ok)
    }

    /// Returns the open questions that the flags name. The error is a number that matches no open question.
    fn named(&self, open: &[Question]) -> Result<Vec<Question>, u32> {
        let of_step =
            open.iter().filter(|it| self.step.as_deref().is_none_or(|step| *step == *it.step));
        if self.question.is_empty() {
            return Ok(of_step.cloned().collect());
        }
        let by_number: HashMap<_, _> = of_step.map(|it| (it.number, it)).collect();
        let mut seen = HashSet::new();
        let numbers = self.question.iter().cloned().flatten().filter(|&number| seen.insert(number));
        numbers.map(|number| by_number.get(&number).map(|&it| it.clone()).ok_or(number)).collect()
    }

    fn pick(
        &self,
        id: &str,
        journal_flag: &str,
        open: &[Question],
    ) -> Result<Vec<Question>, Diagnostic> {
        let refusal = |message| Diagnostic::error("usage::approve", message);
        if open.is_empty() {
            return Err(refusal(format!("run {id} is not waiting for an approval"))
                .help(format!("`sortie show {id}{journal_flag}` says how far it is")));
        }
        let message = match self.named(open).as_deref() {
            Err(number) => format!("run {id} is not waiting for an answer to question {number}"),
            Ok(named) if !self.question.is_empty() => return Ok(named.to_vec()),
            Ok([question]) if question.is_only => return Ok(vec![question.clone()]),
            // The user may have seen only an earlier question, which somebody else has since answered.
            Ok([question]) => {
                format!(
                    "`{}` has asked several questions, so name the one to answer",
                    question.step
                )
            }
            Ok([]) => {
                let step = self.step.as_deref().unwrap_or_default();
                format!("run {id} is not waiting for an answer to `{step}`")
            }
            Ok(named) => format!("run {id} is waiting for {} answers", named.len()),
        };
        let choices = open.iter().map(|Question { number, step, text, .. }| {
            format!("--question {number} --step {step}: {}", one_line(text))
        });
        Err(refusal(message).help(choices.collect::<Vec<_>>().join("\n")))
    }
}
