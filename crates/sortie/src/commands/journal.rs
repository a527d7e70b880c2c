//! `sortie journal`

use std::path::Path;

use sortie_engine::Password;
use sortie_journal::{Location, Store};
use sortie_project::journal::project_of;
use sortie_project::paths::canonical;
use sortie_syntax::Diagnostic;
use sortie_text::{Style, count, one_line};

use crate::console::Console;
use crate::exit::{Exit, ExitResult};
use crate::flags;

const EXAMPLES: &str = "\
Examples:
  sortie journal copy local postgres://db.example.com/sortie     Bring this machine's history to the team
  sortie journal copy postgres://db.example.com/sortie ./backup";

/// Work on a whole journal
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    Copy(CopyArguments),
}

/// Add one journal's runs and schedule state to another; it can be repeated
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
struct CopyArguments {
    /// A postgres:// URL, a folder, or `local` for the state folder
    #[arg(value_parser = flags::journal)]
    from: Password,
    /// The same
    #[arg(value_parser = flags::journal)]
    to: Password,
    /// Print a JSON document
    #[arg(long)]
    json: bool,
}

impl Arguments {
    pub fn run(self, console: &Console) -> ExitResult {
        let Command::Copy(CopyArguments { from, to, json }) = self.command;
        let here = canonical(Path::new("."));
        let (from, to) =
            (Location::parse(&from.0, &here, "FROM")?, Location::parse(&to.0, &here, "TO")?);
        if from.to_string() == to.to_string() {
            return Err(Diagnostic::error(
                "usage::same_journal",
                format!("FROM and TO are both {to}"),
            )
            .into());
        }
        let (from, to) = (Store::open_existing(&from)?, Store::open(&to)?);
        let copied =
            sortie_journal::copy(&from, &to, &|path| project_of(path, None).ok().flatten())?;
        if json {
            console.document(&copied);
        }
        let warn = |text: String| {
            console.note(&format!("{}: {}", Style::Yellow.paint("! Warning"), one_line(&text)))
        };
        for id in &copied.running {
            warn(format!(
                "run {id} is still going, and was left out; copy again once it has ended"
            ));
        }
        for id in &copied.diverged {
            warn(format!("run {id} was resumed in both journals, and each keeps its own"));
        }
        if copied.without_project > 0 && to.location().is_shared() {
            warn(format!(
                "no sortie.toml here names a `project` for the plans of {}, so `runs --plan` and a resume do not relate them \
                 to later runs; name it, and copy again",
                count(copied.without_project, "run")
            ));
        }
        console.remark(&format!(
            "Copied {} and {} to {}. Already there: {}.",
            count(copied.runs, "run"),
            count(copied.firings, "firing"),
            one_line(&to.location().to_string()),
            count(copied.unchanged, "run")
        ));
        Ok(if copied.running.is_empty() && copied.diverged.is_empty() {
            Exit::Ok
        } else {
            Exit::Failed
        })
    }
}
