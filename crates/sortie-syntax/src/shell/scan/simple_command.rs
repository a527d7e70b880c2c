//! The words of one command: assignments, the name, and arguments.

use std::borrow::Cow;

use super::ShellScanner;
use super::words::{Word, WordRole};
use crate::shell::{is_assignment, is_name};

const DECLARATIONS: &[&str] = &["declare", "export", "local", "readonly", "typeset"];
/// Commands that the shell runs itself, so that their arguments reach no process list.
const BUILTINS: &[&str] = &[
    ".", ":", "[", "alias", "cd", "echo", "eval", "exit", "false", "let", "printf", "read",
    "return", "set", "shift", "test", "trap", "true", "umask", "unset", "wait",
];
const SHELLS: &[&str] = &["ash", "bash", "dash", "ksh", "sh", "zsh"];

#[derive(Default)]
pub(super) struct SimpleCommand<'a> {
    name: Option<Cow<'a, str>>,
    /// Where the name begins.
    start: usize,
    arguments: usize,
    /// The last argument began with `+`, like the `+o` of `set`.
    unsets_option: bool,
    shell: ShellCall,
}

/// How much of `sh -c SCRIPT` has been seen, also after `sudo`, `env`, `xargs` and similar commands.
#[derive(Default, Clone, Copy, PartialEq, Eq)]
enum ShellCall {
    #[default]
    None,
    /// The next word is an option's value, as in `useradd -s /bin/sh`.
    ShellOption,
    /// A shell, whose options end at its first operand.
    Shell,
    /// The next word is the value of a shell's `-o`.
    SetOption,
    /// `su` or `runuser`, whose options may follow the user.
    Su,
    ScriptIsNext,
}

impl SimpleCommand<'_> {
    /// Takes the next word, and returns whether it is the script of `sh -c`.
    fn is_shell_script(&mut self, word: &str) -> bool {
        let is_option = word.starts_with('-');
        let has_flag = |flag| is_option && !word.starts_with("--") && word.contains(flag);
        let is_script = self.shell == ShellCall::ScriptIsNext && !is_option;
        self.shell = match (self.shell, word.rsplit('/').next().unwrap_or(word)) {
            (ShellCall::None, "su" | "runuser") => ShellCall::Su,
            (ShellCall::None, name) if SHELLS.contains(&name) => ShellCall::Shell,
            (ShellCall::None, "-s" | "--shell") => ShellCall::ShellOption,
            (ShellCall::Shell | ShellCall::Su, _) if has_flag('c') => ShellCall::ScriptIsNext,
            (ShellCall::Shell, _) if has_flag('o') => ShellCall::SetOption,
            (ShellCall::SetOption, _) => ShellCall::Shell,
            (ShellCall::Su, _) => ShellCall::Su,
            (ShellCall::Shell | ShellCall::ScriptIsNext, _) if is_option => self.shell,
            _ => ShellCall::None,
        };
        is_script
    }
}

impl<'a> ShellScanner<'a> {
    pub(super) fn command_word(&mut self, word: &Word<'a>, command: &mut SimpleCommand<'a>) {
        let text = word.text.as_ref();
        if word.before_operator && text.bytes().all(|byte| byte.is_ascii_digit()) {
            return self.layout.descriptors.extend(text.parse::<char>());
        }
        let is_shell_script = command.is_shell_script(text);
        let name = command.name.as_deref();
        let declares = name.is_some_and(|name| DECLARATIONS.contains(&name));
        if name.is_none() || declares {
            let has_subscript = text.split_once('[').is_some_and(|(array, _)| is_name(array));
            if has_subscript {
                self.require_integer_subscript(word);
            }
            if has_subscript || is_assignment(text) {
                return self.assign_role(word, WordRole::Operand);
            }
        }
        let Some(name) = name else {
            (command.name, command.start) = (Some(word.text.clone()), word.start);
            return self.assign_role(word, WordRole::Command);
        };
        self.assign_role(word, WordRole::Argument);
        command.arguments += 1;
        let is_first = command.arguments == 1;
        if is_first && matches!((name, text), ("command", "-v" | "-V") | ("type", _)) {
            self.layout.lookups.push(command.start);
        }
        self.layout.needs_own_pipelines |= matches!(
            (name, text),
            ("shopt", "lastpipe") | ("export" | "declare" | "typeset", "-f")
        ) || (name, text, command.unsets_option)
            == ("set", "pipefail", true);
        command.unsets_option = text.starts_with('+');
        if name == "let" {
            self.require_integers(word);
        }
        let argument = !declares && !BUILTINS.contains(&name);
        // A value that is the whole script is meant as code.
        let is_value = matches!(text, "\0" | "\"\0\"" | "'\0'");
        let evaluated =
            if name == "eval" { !(is_value && is_first) } else { is_shell_script && !is_value };
        for &index in &word.hole_indices {
            if let Some(hole) = self.layout.holes.get_mut(index) {
                hole.argument = argument;
                hole.evaluated = evaluated;
            }
        }
    }
}
