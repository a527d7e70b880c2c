//! Keeps an inventory's passwords out of what is shown.

use std::sync::LazyLock;

use regex::Regex;
use sortie_syntax::Diagnostic;
use sortie_syntax::template::SHORTEST_PART;
use sortie_syntax::vault::Vault;

use super::{Typed, Var};

pub(crate) const PASSWORD: &[&str] =
    &["sortie_password", "ansible_ssh_password", "ansible_ssh_pass", "ansible_password"];
pub(crate) const BECOME_PASSWORD: &[&str] = &[
    "sortie_become_password",
    "ansible_sudo_pass",
    "ansible_sudo_password",
    "ansible_become_pass",
    "ansible_become_password",
];
/// The text that is shown instead of a password.
pub(crate) const HIDDEN: &str = "********";

pub(crate) fn is_password(name: &str) -> bool {
    PASSWORD.contains(&name) || BECOME_PASSWORD.contains(&name)
}

/// Whether `text` has the name of a variable that holds a password.
pub fn names_password(text: &str) -> bool {
    PASSWORD.iter().chain(BECOME_PASSWORD).any(|name| text.contains(name))
}

/// Has the values of a decrypted variable masked. Very short ones would hide unrelated text.
pub(crate) fn hide_decrypted(var: &Var, vault: &Vault) {
    // This says only `ssh` or `local`, which many messages have.
    if !var.is_secret() || matches!(&*var.name, "ansible_connection" | "sortie_connection") {
        return;
    }
    for part in var.typed().parts() {
        let (written, printed) = match part {
            Typed::Text(text) => (&**text, None),
            Typed::Number { spelling, value } => {
                (&**spelling, value.as_ref().map(ToString::to_string))
            }
            Typed::Template(template) => (template.written(), None),
            _ => continue,
        };
        vault.hide(
            printed
                .as_deref()
                .into_iter()
                .chain([written])
                .filter(|text| text.trim().len() >= SHORTEST_PART),
        );
    }
}

/// Blanks out what looks like a password in the lines that a diagnostic quotes. It searches the text, because the file
/// may have failed to parse.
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

/// Hides passwords in a plan's diagnostic, but only if it quotes an inline inventory's password variable.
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
