//! The words of one command: assignments, the name, and arguments.

use std::borrow::Cow;

use super::Scanner;
use super::words::{Role, Word};
use crate::shell::{is_assignment, is_name};

const DECLARATIONS: &[&str] = &["declare", "export", "local", "readonly", "typeset"];
/// Commands that the shell runs itself, so that their arguments reach no process list.
const BUILTINS: &[&str] = &[
    ".", ":", "[", "alias", "cd", "echo", "eval", "exit", "false", "let", "printf", "read",
    "return", "set", "shift", "test", "trap", "true", "umask", "unset", "wait",
];
const SHELLS: &[&str] = &["ash", "bash", "dash", "ksh", "runuser", "sh", "su", "zsh"];

#[derive(Default)]
pub(super) struct SimpleCommand<'a> {
    name: Option<Cow<'a, str>>,
    shell: ShellCall,
}

/// How much of `sh -c SCRIPT` has been seen, also behind `sudo`, `env`, `xargs` and the like.
#[derive(Default, Clone, Copy, PartialEq, Eq)]
enum ShellCall {
    #[default]
    None,
    Named,
    ScriptIsNext,
}

impl SimpleCommand<'_> {
    pub fn only_prints(&self) -> bool {
        matches!(self.name.as_deref(), Some("echo" | "printf"))
    }

    /// Follows the words, and says whether this one is the script of `sh -c`.
    fn is_shell_script(&mut self, word: &str) -> bool {
        let is_option = word.starts_with('-');
        match self.shell {
            ShellCall::ScriptIsNext if !is_option => {
                self.shell = ShellCall::None;
                return true;
            }
            ShellCall::Named if is_option && !word.starts_with("--") && word.contains('c') => {
                self.shell = ShellCall::ScriptIsNext;
            }
            ShellCall::None
                if word.rsplit('/').next().is_some_and(|name| SHELLS.contains(&name)) =>
            {
                self.shell = ShellCall::Named;
            }
            _ => {}
        }
        false
    }
}

impl<'a> Scanner<'a> {
    pub(super) fn command_word(&mut self, word: &Word<'a>, command: &mut SimpleCommand<'a>) {
        let text = word.text.as_ref();
        if word.before_operator && text.bytes().all(|byte| byte.is_ascii_digit()) {
            return;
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
                return self.settle(word, Role::Operand);
            }
        }
        let Some(name) = name else {
            command.name = Some(word.text.clone());
            return self.settle(word, Role::Command);
        };
        self.settle(word, Role::Argument);
        if name == "let" {
            self.require_integers(word);
        }
        let argument = !declares && !BUILTINS.contains(&name);
        let evaluated = is_shell_script || name == "eval";
        for &index in &word.holes {
            if let Some(place) = self.layout.places.get_mut(index) {
                place.argument = argument;
                place.evaluated = evaluated;
            }
        }
    }
}
