//! `sortie library`

use std::path::Path;

use sortie_actions::ALL;
use sortie_plan::{MAX_PLAN_BYTES, Plan};
use sortie_project::libraries::{Libraries, Library, Pin, Update};
use sortie_syntax::{Diagnostic, Source};
use sortie_text::{Style, one_line};

use super::params;
use crate::console::Console;
use crate::exit::{Exit, ExitResult};

const EXAMPLES: &str = "\
Examples:
  sortie library
  sortie library std:timezone > timezone.yaml
  sortie library update
  A plan includes one with: {plan: std:timezone, with: {name: UTC}}";

const UPDATE_EXAMPLES: &str = "\
Examples:
  sortie library update          Every library from git
  sortie library update common";

/// List the project's libraries, and the plans that ship inside sortie
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES, disable_help_subcommand = true)]
pub struct Arguments {
    /// Print this plan's file instead
    #[arg(value_name = "NAME")]
    name: Option<String>,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// Pin libraries from git in sortie.lock, at the commits that their refs have now
    #[command(after_help = UPDATE_EXAMPLES)]
    Update {
        /// The libraries [default: all]
        #[arg(value_name = "NAME")]
        names: Vec<String>,
    },
}

impl Arguments {
    pub fn run(self, console: &Console) -> ExitResult {
        let libraries = Libraries::of(Path::new("."));
        match (self.command, self.name) {
            (Some(Command::Update { names }), None) => {
                libraries
                    .update(&names)?
                    .iter()
                    .for_each(|it| console.result(&describe_update(it)));
            }
            (Some(_), Some(name)) => {
                let message = format!("write `sortie library update {name}`");
                return Err(Diagnostic::error("usage::arguments", message).into());
            }
            (None, Some(name)) => return print(&name, &libraries, console),
            (None, None) => return list(&libraries, console),
        }
        Ok(Exit::Ok)
    }
}

fn short(pin: &Pin) -> &str {
    &pin.commit[..12]
}

fn describe_update(Update { name, old, new }: &Update) -> String {
    let change = match old {
        Some(old) if old.commit == new.commit => "stays at".to_owned(),
        Some(old) => format!("moves from {} to", short(old)),
        None => "is pinned at".to_owned(),
    };
    format!("{} {change} {} ({})", Style::Bold.paint(name), short(new), one_line(&new.reference))
}

fn print(name: &str, libraries: &Libraries, console: &Console) -> ExitResult {
    match sortie_plan::in_library(name, &|library| libraries.folder(library))? {
        Some((_, path)) => {
            console.result(&sortie_text::clean(Source::read(path, MAX_PLAN_BYTES)?.text()))
        }
        None if sortie_plan::split_library(name).is_some()
            || libraries.list()?.iter().any(|it| it.0 == name) =>
        {
            let message = format!("`{name}` names no plan of a library");
            return Err(Diagnostic::error("library::unknown", message)
                .help("write `NAME:PATH`; `sortie library` lists the names")
                .into());
        }
        None => {
            let name = format!("std:{}", name.trim_start_matches("std:"));
            console.verbatim(Plan::built_in(&name, &ALL)?.source.text());
        }
    }
    Ok(Exit::Ok)
}

fn list(libraries: &Libraries, console: &Console) -> ExitResult {
    let mut entries = Vec::new();
    for (name, library, pin) in libraries.list()? {
        let place = match (library, pin) {
            (Library::Folder(path), _) => path.display().to_string(),
            (_, Some(pin)) => format!("{} at {} ({})", pin.git, short(&pin), pin.reference),
            (_, None) => "not pinned: run `sortie library update`".to_owned(),
        };
        entries.push(format!("{}  {}", Style::Bold.paint(format!("{name}:")), one_line(&place)));
    }
    for (name, _) in ALL.library {
        let plan = Plan::built_in(name, &ALL)?;
        let about = plan.description.as_deref().unwrap_or_default();
        entries.push(format!("{}  {about}\n{}", Style::Bold.paint(name), params::describe(&plan)));
    }
    console.result(&entries.join("\n\n"));
    Ok(Exit::Ok)
}
