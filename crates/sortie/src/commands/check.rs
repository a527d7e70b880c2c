//! `sortie check`

use std::path::PathBuf;

use sortie_project::Options;
use sortie_review::Checked;
use sortie_test::Suite;
use sortie_text::{Style, count};

use crate::console::Console;
use crate::exit::{Exit, ExitResult};
use crate::flags::{self, InventoryFlags, VaultFlags};
use crate::report::diagnostics;

const EXAMPLES: &str = "\
Examples:
  sortie check                                        Every plan and inventory here and below
  sortie check deploy.yaml version=1.4 -i prod.ini    Also against these params and hosts
  sortie check --deny-warnings --json                 For CI";

/// Report every mistake in plans, inventories and test files, without connecting
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// Files and folders [default: here], and params for the plans
    #[arg(value_name = "PATH|NAME=VALUE")]
    words: Vec<PathBuf>,
    /// Exit 2 for warnings too
    #[arg(long)]
    deny_warnings: bool,
    /// Print the diagnostics as a JSON document
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    inventory: InventoryFlags,
    #[command(flatten)]
    vault: VaultFlags,
}

impl Arguments {
    pub fn run(self, console: &Console) -> ExitResult {
        let (mut paths, mut params) = (Vec::new(), Vec::new());
        for word in self.words {
            match word
                .to_str()
                .filter(|text| flags::is_param(text) && !word.exists())
                .map(flags::param)
            {
                Some(Ok(param)) => params.push(param),
                _ => paths.push(word),
            }
        }
        let mut options = Options::default();
        self.inventory.apply(&mut options);
        self.vault.apply(&mut options, console)?;
        let checked = sortie_review::check(&paths, &params, &options, |path| {
            Suite::load(path).err().unwrap_or_default()
        });

        let problems = &checked.diagnostics;
        let errors = problems.iter().filter(|problem| problem.is_error()).count();
        let warnings = problems.len() - errors;
        let passed = errors == 0 && (warnings == 0 || !self.deny_warnings);
        diagnostics::show(console, problems);
        if self.json {
            let names = |paths: &[PathBuf]| {
                paths.iter().map(|path| path.display().to_string()).collect::<Vec<_>>()
            };
            console.document(&serde_json::json!({
                "format": 1,
                "status": if passed { "ok" } else { "invalid" },
                "plans": names(&checked.plans),
                "inventories": names(&checked.inventories),
                "tests": names(&checked.tests),
                "diagnostics": problems,
            }));
        }
        console.remark(&last_line(&checked, errors, warnings, passed));
        Ok(if passed { Exit::Ok } else { Exit::Invalid })
    }
}

fn last_line(checked: &Checked, errors: usize, warnings: usize, passed: bool) -> String {
    let mark = if passed { Style::Green.paint("✓") } else { Style::Red.paint("✗") };
    let mut kinds = vec![count(checked.plans.len(), "plan")];
    kinds.extend(match checked.inventories.len() {
        0 => None,
        1 => Some("1 inventory".to_owned()),
        number => Some(format!("{number} inventories")),
    });
    kinds.extend((!checked.tests.is_empty()).then(|| count(checked.tests.len(), "test file")));
    let kinds = match kinds.split_last() {
        Some((last, others)) if !others.is_empty() => format!("{} and {last}", others.join(", ")),
        _ => kinds.concat(),
    };
    let verdict = match errors + warnings {
        0 => "no problems".to_owned(),
        _ => format!("{}, {}", count(errors, "error"), count(warnings, "warning")),
    };
    format!("{mark} Checked {kinds}: {verdict}")
}
