//! Each command has a module. Its `Arguments` define its flags and its help, and have a `run` method.

mod approve;
mod cancel;
mod check;
mod completions;
mod eval;
mod exec;
mod facts;
mod hosts;
mod init;
mod journal;
mod library;
mod man;
mod params;
mod ping;
mod plan;
mod report;
mod resume;
pub mod run;
mod runs;
mod schedule;
mod schema;
mod serve;
mod show;
mod test;
mod token;

use clap::{CommandFactory, Parser, Subcommand};

use crate::console::Console;
use crate::exit::ExitResult;
use crate::flags::OutputFlags;

const EXAMPLES: &str = "\
Examples:
  sortie init && sortie run plans/hello.yaml       Start a project and run its first plan
  sortie exec web -i inventory.ini -- uptime       One command on a group of hosts
  sortie run deploy.yaml version=1.4 --dry-run     See what a plan would do
  sortie resume                                    Go on with the last run that failed

Exit codes:
  0    No host failed
  1    A host failed, was unreachable or is unknown
  2    Bad usage, plan or inventory; no step ran
  3    --dry-run --fail-on-change found drift
  130  Interrupted or cancelled";

/// Run YAML plans on fleets of servers over SSH
#[derive(Debug, Parser)]
#[command(name = "sortie", bin_name = "sortie", version, after_help = EXAMPLES)]
#[command(args_override_self = true, max_term_width = 110)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub output: OutputFlags,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    Run(run::Arguments),
    Exec(exec::Arguments),
    Check(check::Arguments),
    Test(test::Arguments),
    Plan(plan::Arguments),
    Hosts(hosts::Arguments),
    Ping(ping::Arguments),
    Facts(facts::Arguments),
    Eval(eval::Arguments),
    Runs(runs::Arguments),
    Show(show::Arguments),
    Report(report::Arguments),
    Resume(resume::Arguments),
    Cancel(cancel::Arguments),
    Approve(approve::Arguments),
    Schedule(schedule::Arguments),
    Serve(serve::Arguments),
    Token(token::Arguments),
    Journal(journal::Arguments),
    Init(init::Arguments),
    Library(library::Arguments),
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
            Command::Test(arguments) => arguments.run(console),
            Command::Plan(arguments) => arguments.run(console),
            Command::Hosts(arguments) => arguments.run(console),
            Command::Ping(arguments) => arguments.run(console),
            Command::Facts(arguments) => arguments.run(console),
            Command::Eval(arguments) => arguments.run(console),
            Command::Runs(arguments) => arguments.run(console),
            Command::Show(arguments) => arguments.run(console),
            Command::Report(arguments) => arguments.run(console),
            Command::Resume(arguments) => arguments.run(console),
            Command::Cancel(arguments) => arguments.run(console),
            Command::Approve(arguments) => arguments.run(console),
            Command::Schedule(arguments) => arguments.run(console),
            Command::Serve(arguments) => arguments.run(console),
            Command::Token(arguments) => arguments.run(console),
            Command::Journal(arguments) => arguments.run(console),
            Command::Init(arguments) => arguments.run(console),
            Command::Library(arguments) => arguments.run(console),
            Command::Schema(arguments) => arguments.run(console),
            Command::Completions(arguments) => arguments.run(documented(), console),
            Command::Man(arguments) => arguments.run(documented(), console),
        }
    }
}

/// Describes the commands without the hidden ones, which the man page and completions would otherwise list.
pub fn documented() -> clap::Command {
    Cli::command().mut_subcommand("schedule", |schedule| {
        let listed = schedule.get_subcommands().filter(|command| !command.is_hide_set());
        clap::Command::new("schedule")
            .about(schedule.get_about().cloned().unwrap_or_default())
            .after_help(schedule.get_after_help().cloned().unwrap_or_default())
            .subcommand_required(true)
            .subcommands(listed.cloned())
    })
}
