//! Keeps an inventory's passwords out of what is shown.

use std::collections::{BTreeSet, HashSet};
use std::sync::{Arc, LazyLock};

use regex::Regex;
use sortie_syntax::{Diagnostic, Diagnostics, value};

use crate::connection::{BECOME_PASSWORD, PASSWORD};
use crate::{HostId, Inventory};

/// What is listed in place of a password.
pub(super) const HIDDEN: &str = "********";

pub(crate) fn is_password(name: &str) -> bool {
    PASSWORD.contains(&name) || BECOME_PASSWORD.contains(&name)
}

/// Blanks out what looks like a password in the lines that a diagnostic quotes. It goes by the
/// text, since the file may be one that could not be parsed.
pub(crate) fn hide_passwords(mut diagnostic: Diagnostic) -> Diagnostic {
    static NAME: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"pass(?:word|wd)?["']?[ \t]*[=:][ \t]*"#).expect("a valid regex")
    });
    // A value is quoted, or runs to the next `name=` of an INI host line or the end of the line.
    static VALUE: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r#"\A(?:("(?:[^"\\\n]|\\.)*"|'(?:[^'\n]|'')*')|(.*?)(?:[ \t]\w+=|\n|\z))"#;
        Regex::new(pattern).expect("a valid regex")
    });
    for label in &mut diagnostic.labels {
        let mut shown = String::new();
        let mut rest = label.excerpt.as_str();
        while let Some(name) = NAME.find(rest) {
            let (before, after) = rest.split_at(name.end());
            let value = VALUE.captures(after).and_then(|found| found.get(1).or(found.get(2)));
            let password = value.map_or("", |value| value.as_str());
            shown.push_str(before);
            shown.extend(password.chars().map(|_| '*'));
            rest = &after[password.len()..];
        }
        label.excerpt = shown + rest;
    }
    diagnostic
}

/// The same for a plan, whose lines are left alone unless they are an inventory's that sets a password.
pub fn hide_inline_passwords(diagnostic: Diagnostic) -> Diagnostic {
    let sets_password = |excerpt: &str| {
        let mut after_names =
            PASSWORD.iter().chain(BECOME_PASSWORD).flat_map(|name| excerpt.split(name).skip(1));
        after_names.any(|after| after.trim_start_matches(['"', '\'', ' ']).starts_with(':'))
    };
    match diagnostic.labels.iter().any(|label| sets_password(&label.excerpt)) {
        true => hide_passwords(diagnostic),
        false => diagnostic,
    }
}

impl Inventory {
    /// Takes its passwords out of errors, which may quote the value that a template gave.
    pub fn hide_passwords_in(self: &Arc<Self>, problems: Diagnostics) -> Diagnostics {
        let mut passwords = if problems.is_empty() { Vec::new() } else { self.passwords() };
        // One may be part of another.
        passwords.sort_by_key(|password| std::cmp::Reverse(password.len()));
        let hide = |text: &str| {
            passwords.iter().fold(text.to_owned(), |text, password| text.replace(password, HIDDEN))
        };
        let hide_in = |mut problem: Diagnostic| {
            problem.message = hide(&problem.message);
            problem.help = problem.help.as_deref().map(hide);
            problem
        };
        problems.into_iter().map(hide_in).collect()
    }

    /// Every login and sudo password, for masking: those written out, also where overridden, and
    /// what templates give.
    pub fn passwords(self: &Arc<Self>) -> Vec<String> {
        let names = || PASSWORD.iter().chain(BECOME_PASSWORD);
        let mut passwords = BTreeSet::new();
        let mut literal_layers = HashSet::new();
        for host in (0..self.len() as u32).map(HostId) {
            for layer in self.layers(host) {
                if literal_layers.contains(&Arc::as_ptr(layer)) {
                    continue;
                }
                let mut all_literal = true;
                for var in names().flat_map(|name| layer.assignments(name)) {
                    all_literal &= var.literal_text().is_some();
                    passwords.extend(var.literal_text().map(str::to_owned).or_else(|| {
                        let password =
                            self.evaluate(host, var).ok().filter(|value| !value.is_none())?;
                        Some(value::display(&password))
                    }));
                }
                if all_literal {
                    literal_layers.insert(Arc::as_ptr(layer));
                }
            }
        }
        passwords.into_iter().filter(|password| !password.is_empty()).collect()
    }
}
