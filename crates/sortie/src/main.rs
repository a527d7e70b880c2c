//! The `sortie` command.

mod arguments;
mod commands;
mod console;
mod daemon;
mod exit;
mod flags;
mod logging;
mod private_file;
mod report;
mod runner;

use arguments::Request;
use console::Console;
use exit::{Exit, ExitResult};

fn main() {
    let line = arguments::CommandLine::new(std::env::args_os());
    let console = Console::new(line.color());
    let exit = run(&line, &console).unwrap_or_else(|refusal| {
        report::diagnostics::refuse(&console, &refusal.0, line.wants_json());
        Exit::Invalid
    });
    console.exit(exit)
}

fn run(line: &arguments::CommandLine, console: &Console) -> ExitResult {
    logging::init(console)?;
    match line.parse() {
        Request::Command(cli) => cli.command.run(&console.with_verbosity(cli.output.verbosity())),
        Request::PlanHelp(plan) => commands::run::describe(&plan, console),
        Request::Help(text) => {
            console.result(&text);
            Ok(Exit::Ok)
        }
        Request::UsageError { text, diagnostic } => {
            console.note(&text);
            if line.wants_json() {
                report::diagnostics::refusal_document(console, &(*diagnostic).into());
            }
            Ok(Exit::Invalid)
        }
    }
}
