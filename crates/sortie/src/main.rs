//! The `sortie` command.

mod arguments;
mod commands;
mod console;
mod drive;
mod exit;
mod flags;
mod private_file;
mod report;

use arguments::Request;
use console::Console;
use exit::{Exit, ExitResult};

fn main() {
    let words = arguments::Words::new(std::env::args_os());
    let console = Console::new(words.color());
    let exit = obey(&words, &console).unwrap_or_else(|refusal| {
        report::diagnostics::refuse(&console, &refusal.0, words.wants_json());
        Exit::Invalid
    });
    console.exit(exit)
}

fn obey(words: &arguments::Words, console: &Console) -> ExitResult {
    match words.parse() {
        Request::Command(cli) => cli.command.run(&console.with_verbosity(cli.output.verbosity())),
        Request::PlanHelp(plan) => commands::run::describe(&plan, console),
        Request::Help(text) => {
            console.result(&text);
            Ok(Exit::Ok)
        }
        Request::Misuse { text, diagnostic } => {
            console.note(&text);
            if words.wants_json() {
                report::diagnostics::refusal_document(console, &(*diagnostic).into());
            }
            Ok(Exit::Invalid)
        }
    }
}
