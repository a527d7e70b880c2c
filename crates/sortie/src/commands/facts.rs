//! `sortie facts`

use sortie_engine::Job;

use super::ping::Query;
use crate::console::Console;
use crate::exit::ExitResult;

const EXAMPLES: &str = "\
Examples:
  sortie facts web01
  sortie facts --json | jq '.hosts[].steps.facts.value.kernel'";

/// Show hosts' facts
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    #[command(flatten)]
    query: Query,
}

impl Arguments {
    pub fn run(self, console: &Console) -> ExitResult {
        self.query.run(console, Job::facts)
    }
}
