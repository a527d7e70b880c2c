//! `sortie schema`

use crate::console::Console;
use crate::exit::{Exit, ExitResult};

const EXAMPLES: &str = "\
Example:
  sortie schema > plan.schema.json
  Then start a plan with: # yaml-language-server: $schema=plan.schema.json";

/// Print the JSON Schema of plans, for editors
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// Print the schema of *.test.yaml files instead
    #[arg(long)]
    test: bool,
}

impl Arguments {
    pub fn run(self, console: &Console) -> ExitResult {
        console.document(&if self.test {
            sortie_plan::test_schema()
        } else {
            sortie_plan::schema(&sortie_actions::ALL)
        });
        Ok(Exit::Ok)
    }
}
