//! Each command has a module. Its `Arguments` define its flags and its help, and have a `run` method.

mod approve;
mod cancel;
mod check;
mod completions;
mod exec;
mod facts;
mod hosts;
mod init;
mod man;
mod ping;
mod plan;
mod report;
mod resume;
pub mod run;
mod runs;
mod schedule;
mod schema;
mod show;

use clap::Subcommand;

use crate::console::Console;
use crate::exit::ExitResult;

#[derive(Debug, Subcommand)]
pub enum Command {
    Run(run::Arguments),
    Exec(exec::Arguments),
    Check(check::Arguments),
    Plan(plan::Arguments),
    Hosts(hosts::Arguments),
    Ping(ping::Arguments),
    Facts(facts::Arguments),
    Runs(runs::Arguments),
    Show(show::Arguments),
    Report(report::Arguments),
    Resume(resume::Arguments),
    Cancel(cancel::Arguments),
    Approve(approve::Arguments),
    Schedule(schedule::Arguments),
    Init(init::Arguments),
    Schema(schema::Arguments),
    Completions(completions::Arguments),
    Man(man::Arguments),
}

impl Command {
    pub fn run(self, console: &Console) -> ExitResult {
        match self {
            Command::Run(arguments) => arguments.run(console),
            Command::Exec(arguments) => arguments.run(console),
            Command::Check(arguments) => arguments.run(console),
            Command::Plan(arguments) => arguments.run(console),
            Command::Hosts(arguments) => arguments.run(console),
            Command::Ping(arguments) => arguments.run(console),
            Command::Facts(arguments) => arguments.run(console),
            Command::Runs(arguments) => arguments.run(console),
            Command::Show(arguments) => arguments.run(console),
            Command::Report(arguments) => arguments.run(console),
            Command::Resume(arguments) => arguments.run(console),
            Command::Cancel(arguments) => arguments.run(console),
            Command::Approve(arguments) => arguments.run(console),
            Command::Schedule(arguments) => arguments.run(console),
            Command::Init(arguments) => arguments.run(console),
            Command::Schema(arguments) => arguments.run(console),
            Command::Completions(arguments) => arguments.run(console),
            Command::Man(arguments) => arguments.run(console),
        }
    }
}
