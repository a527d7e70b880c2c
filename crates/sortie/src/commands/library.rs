//! `sortie library`

use sortie_actions::ALL;
use sortie_plan::Plan;
use sortie_text::Style;

use super::params;
use crate::console::Console;
use crate::exit::{Exit, ExitResult};

const EXAMPLES: &str = "\
Examples:
  sortie library
  sortie library std:timezone > timezone.yaml
  A plan includes one with: {plan: std:timezone, with: {name: UTC}}";

/// List the plans that ship inside sortie, with their params
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// Print this plan's file instead
    #[arg(value_name = "NAME")]
    name: Option<String>,
}

impl Arguments {
    pub fn run(self, console: &Console) -> ExitResult {
        if let Some(name) = self.name {
            let name = format!("std:{}", name.trim_start_matches("std:"));
            console.verbatim(Plan::built_in(&name, &ALL)?.source.text());
            return Ok(Exit::Ok);
        }
        let mut entries = Vec::new();
        for (name, _) in ALL.library {
            let plan = Plan::built_in(name, &ALL)?;
            let about = plan.description.as_deref().unwrap_or_default();
            entries.push(format!(
                "{}  {about}\n{}",
                Style::Bold.paint(name),
                params::describe(&plan)
            ));
        }
        console.result(&entries.join("\n\n"));
        Ok(Exit::Ok)
    }
}
