//! `sortie approve`

use sortie_engine::{Journal, Question};
use sortie_syntax::Diagnostic;

use crate::console::Console;
use crate::console::text::one_line;
use crate::exit::{Exit, Outcome};

const EXAMPLES: &str = "\
Examples:
  sortie approve 3fa2
  sortie approve 3fa2 --step promote --deny
  sortie approve 3fa2 --question 2,3      Where one step asks several questions";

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
    /// The questions to answer, by the numbers that they were shown with
    #[arg(long, value_name = "N,…", value_delimiter = ',')]
    question: Vec<u32>,
}

impl Arguments {
    pub fn run(self, console: &Console) -> Outcome {
        let journal = Journal::open(None)?;
        let id = journal.find(&self.run)?.id;
        let mut open = journal.open_questions(&id)?;
        // A question is shown a moment before it is in the journal.
        for _ in 0..10 {
            if !open.is_empty() && self.missing(&open).is_none() {
                break;
            }
            std::thread::sleep(std::time::Duration::from_millis(100));
            open = journal.open_questions(&id)?;
        }
        for question in self.pick(&id, &open)? {
            journal.answer_question(&id, question, !self.deny)?;
            let verdict = if self.deny { "Denied" } else { "Approved" };
            console.remark(&format!("{verdict}: {}", one_line(&question.text)));
        }
        Ok(Exit::Ok)
    }

    fn names(&self, question: &Question) -> bool {
        self.step.as_deref().is_none_or(|step| *step == *question.step)
            && (self.question.is_empty() || self.question.contains(&question.number))
    }

    /// A number that was given, and is not that of an open question.
    fn missing(&self, open: &[Question]) -> Option<u32> {
        let is_open = |number| open.iter().any(|it| it.number == number && self.names(it));
        self.question.iter().copied().find(|&number| !is_open(number))
    }

    fn pick<'a>(&self, id: &str, open: &'a [Question]) -> Result<Vec<&'a Question>, Diagnostic> {
        let refusal = |message| Diagnostic::error("usage::approve", message);
        if open.is_empty() {
            return Err(refusal(format!("run {id} is not waiting for an approval"))
                .help(format!("`sortie show {id}` says how far it is")));
        }
        let named: Vec<_> = open.iter().filter(|question| self.names(question)).collect();
        let message = match (self.missing(open), &named[..]) {
            (Some(number), _) => {
                format!("run {id} is not waiting for an answer to question {number}")
            }
            _ if !self.question.is_empty() => return Ok(named),
            (_, [question]) if question.is_only => return Ok(named),
            // The person may have seen only an earlier one, which somebody else has answered.
            (_, [question]) => {
                format!(
                    "`{}` has asked several questions, so name the one to answer",
                    question.step
                )
            }
            (_, []) => {
                let step = self.step.as_deref().unwrap_or_default();
                format!("run {id} is not waiting for an answer to `{step}`")
            }
            _ => format!("run {id} is waiting for {} answers", named.len()),
        };
        let choices = open.iter().map(|Question { number, step, text, .. }| {
            format!("--question {number} --step {step}: {}", one_line(text))
        });
        Err(refusal(message).help(choices.collect::<Vec<_>>().join("\n")))
    }
}
