//! Reads the command line.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{ColorChoice, CommandFactory, Parser, ValueEnum};
use sortie_syntax::Diagnostic;
use sortie_text::clean;

use crate::commands::{Cli, Command};

/// What the command line asks for.
pub enum Request {
    Command(Box<Cli>),
    /// `sortie run PLAN --help`.
    PlanHelp(PathBuf),
    Help(String),
    UsageError {
        text: String,
        diagnostic: Box<Diagnostic>,
    },
}

/// The words after the program's name, with the command first.
pub struct CommandLine(Vec<OsString>);

impl CommandLine {
    pub fn new(arguments: impl Iterator<Item = OsString>) -> CommandLine {
        let mut words: Vec<OsString> = arguments.skip(1).collect();
        move_command_first(&mut words, &Cli::command());
        CommandLine(words)
    }

    /// Lists sortie's own words, which end where `exec`'s command begins.
    fn own(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|word| word.to_str()).take_while(|word| *word != "--")
    }

    /// This is read before parsing, so that a usage error can be printed as JSON too.
    pub fn wants_json(&self) -> bool {
        self.own().any(|word| word == "--json")
    }

    /// This is read before parsing, so that it applies to help and usage errors too.
    pub fn color(&self) -> ColorChoice {
        let apart = self.own().zip(self.own().skip(1).chain([""]));
        let values = apart.filter_map(|(word, next)| match word {
            "--color" => Some(next),
            _ => word.strip_prefix("--color="),
        });
        values.last().and_then(|value| ColorChoice::from_str(value, false).ok()).unwrap_or_default()
    }

    pub fn parse(&self) -> Request {
        let mut error = match parse(self.0.iter()) {
            Ok(cli) => return Request::Command(Box::new(cli)),
            Err(error) => error,
        };
        if error.kind() == ErrorKind::DisplayHelp {
            let without_help = self.0.iter().filter(|word| *word != "--help" && *word != "-h");
            if let Ok(Cli { command: Command::Run(run), .. }) = parse(without_help) {
                return Request::PlanHelp(run.plan);
            }
        }
        let tip = tip(&error);
        if let Some(tip) = tip {
            error.remove(ContextKind::SuggestedArg);
            error.remove(ContextKind::SuggestedSubcommand);
            error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
        }
        let text = error.render().ansi().to_string();
        if !error.use_stderr() {
            return Request::Help(text);
        }
        let plain = clean(&text);
        let cause = plain.split("\n\n").next().unwrap_or_default();
        let message = cause.trim_start_matches("error: ").split_whitespace().collect::<Vec<_>>();
        let diagnostic = Diagnostic::error("usage::arguments", message.join(" "))
            .help(tip.unwrap_or("`sortie help COMMAND` lists a command's arguments"));
        // The text quotes the arguments, and escape sequences in them must not reach the terminal.
        let has_escape = self.0.iter().any(|word| word.as_encoded_bytes().contains(&b'\x1b'));
        let text = if has_escape { plain } else { text };
        Request::UsageError { text, diagnostic: Box::new(diagnostic) }
    }
}

/// Suggests sortie's spelling of a flag that people know from other tools.
fn tip(error: &clap::Error) -> Option<&'static str> {
    let word = |kind| error.get(kind).map(ToString::to_string);
    if let Some(command) = word(ContextKind::InvalidSubcommand) {
        let is_plan = command.ends_with(".yaml") || command.ends_with(".yml");
        return is_plan.then_some("to run a plan, write `sortie run PLAN`");
    }
    if error.kind() != ErrorKind::UnknownArgument {
        return None;
    }
    Some(match word(ContextKind::InvalidArg)?.as_str() {
        "--check" | "-C" | "--diff" | "--noop" => "`--dry-run` changes nothing, and shows diffs",
        "--syntax-check" => "`sortie check PLAN` finds mistakes without connecting",
        "-e" | "--extra-vars" => "give a param as `name=value`, with no flag",
        "-b" | "--become" => "write `sudo: true` in a plan, or `--sudo` for `exec`",
        "-f" | "--forks" => "`-c N` sets how many hosts work at once",
        "--list-hosts" => "`sortie hosts SELECTOR` lists hosts",
        _ => return None,
    })
}

fn parse<'a>(words: impl Iterator<Item = &'a OsString>) -> Result<Cli, clap::Error> {
    Cli::try_parse_from(std::iter::once("sortie".into()).chain(words.cloned()))
}

/// Turns `-i hosts run plan.yaml` into `run -i hosts plan.yaml`, so that a flag may come anywhere.
fn move_command_first(words: &mut [OsString], parent: &clap::Command) {
    let found = words.iter().enumerate().find_map(|(index, word)| {
        let command = parent.find_subcommand(word)?;
        are_flags(&words[..index], command, parent).then_some((index, command))
    });
    if let Some((index, command)) = found {
        words[..=index].rotate_right(1);
        move_command_first(&mut words[1..], command);
    }
}

/// Whether the words are flags with their values and nothing else, as `command` would read them.
fn are_flags(words: &[OsString], command: &clap::Command, parent: &clap::Command) -> bool {
    // The command's own flags come first, because `-n` takes a value for `runs` but not for `run`.
    let flags = [flags_of(command), flags_of(parent)].concat();
    let mut words = words.iter().map(|word| word.to_string_lossy());
    while let Some(word) = words.next() {
        let is_flag = word.starts_with('-') && !matches!(&*word, "--" | "-V" | "--version");
        if !is_flag || (value_follows(&word, &flags) && words.next().is_none()) {
            return false;
        }
    }
    true
}

fn flags_of(command: &clap::Command) -> Vec<&clap::Arg> {
    command.get_arguments().chain(command.get_subcommands().flat_map(flags_of)).collect()
}

/// Whether the word after this flag, or cluster of short flags, is its value.
fn value_follows(word: &str, flags: &[&clap::Arg]) -> bool {
    let is_valued = |is_it: &dyn Fn(&clap::Arg) -> bool| {
        let flag = flags.iter().find(|flag| is_it(flag));
        flag.is_some_and(|flag| flag.get_action().takes_values() && !flag.is_require_equals_set())
    };
    match word.strip_prefix("--") {
        Some(long) => {
            long == "color"
                || is_valued(&|flag| {
                    flag.get_long() == Some(long)
                        || flag.get_all_aliases().is_some_and(|aliases| aliases.contains(&long))
                })
        }
        None => word
            .find(|short| is_valued(&|flag| flag.get_short() == Some(short)))
            .is_some_and(|at| at + 1 == word.len()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::commands::documented;

    fn reordered(line: &str) -> String {
        let words = CommandLine::new(line.split(' ').map(OsString::from));
        words.0.iter().map(|word| word.to_str().unwrap()).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn the_definition_is_consistent() {
        Cli::command().debug_assert();
    }

    #[test]
    fn flags_may_come_before_the_command() {
        assert_eq!(reordered("sortie -i hosts run a.yaml"), "run -i hosts a.yaml");
        assert_eq!(reordered("sortie -vi hosts --json hosts"), "hosts -vi hosts --json");
        assert_eq!(reordered("sortie -ihosts --limit run ping"), "ping -ihosts --limit run");
        assert_eq!(reordered("sortie --sudo exec all -- run"), "exec --sudo all -- run");
        assert_eq!(reordered("sortie -n run plan"), "run -n plan");
        assert_eq!(reordered("sortie -n 5 runs"), "runs -n 5");
        assert_eq!(
            reordered("sortie -u check --color never run a"),
            "run -u check --color never a"
        );
        assert_eq!(reordered("sortie -n 5 schedule list"), "schedule list -n 5");
        assert_eq!(reordered("sortie nonsense run"), "nonsense run");
    }

    #[test]
    fn every_command_has_examples_and_they_parse() {
        let mut commands = vec![documented()];
        while let Some(command) = commands.pop() {
            commands.extend(command.get_subcommands().cloned());
            let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
            let lines = help.lines().filter(|line| line.starts_with("  sortie "));
            // Two spaces separate an example from its description.
            let examples: Vec<_> =
                lines.filter_map(|line| line.trim().split("  ").next()).collect();
            assert!(!examples.is_empty(), "`{}` has no example", command.get_name());
            for example in examples.iter().flat_map(|example| example.split(" && ")) {
                let words = shlex::split(example).unwrap().into_iter();
                let words = words.take_while(|word| !word.starts_with(['|', '>']));
                if let Request::UsageError { text, .. } =
                    CommandLine::new(words.map(Into::into)).parse()
                {
                    panic!("{example}\n{text}");
                }
            }
        }
    }
}
