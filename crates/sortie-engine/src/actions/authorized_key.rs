//! `authorized_key`: keeps public keys in a user's `~/.ssh/authorized_keys`, or out of it.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD as BASE64;
use sortie_actions::arguments::Presence;
use sortie_actions::authorized_key::arguments::Arguments;
use sortie_syntax::shell::quote;

use super::files::{Attributes, Edit, Found, Lines, Secrecy, edit};
use super::user::check_name;
use crate::event::Failure;
use crate::executor::{Halt, Task};

struct Keys {
    user: Option<String>,
    lines: Vec<String>,
    state: Presence,
}

pub(super) async fn perform(task: &mut Task, wanted: Arguments) -> Result<(), Halt> {
    let user = wanted.user;
    user.iter().try_for_each(|user| check_name("user", user))?;
    let text = wanted.key.text;
    let lines =
        text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
    let lines: Vec<_> = lines.map(str::to_owned).collect();
    // The text is not repeated, since it may be a private key.
    if lines.is_empty() || lines.iter().any(|line| key_of(line).is_none()) {
        return Err(Failure::action("`key` is not a public key")
            .help("give the text of a .pub file, such as `ssh-ed25519 AAAA… name`")
            .into());
    }
    let state = wanted.state;
    edit(task, &Keys { user, lines, state }, Secrecy(wanted.key.is_secret)).await
}

/// The key itself in a line of `[OPTIONS] TYPE KEY [COMMENT]`.
fn key_of(line: &str) -> Option<&str> {
    let (mut quoted, mut escaped) = (false, false);
    let ends_field = |c: char| {
        quoted ^= c == '"' && !escaped;
        escaped = c == '\\';
        !quoted && c.is_ascii_whitespace()
    };
    let fields: Vec<_> = line.split(ends_field).filter(|field| !field.is_empty()).take(3).collect();
    if fields.first()?.starts_with('#') {
        return None;
    }
    fields.iter().zip(&fields[1..]).find(|(kind, key)| is_key(kind, key)).map(|(_, key)| *key)
}

/// A key is a series of fields, each after its length, and the first repeats its type.
fn is_key(kind: &str, key: &str) -> bool {
    let bytes = BASE64.decode(key).unwrap_or_default();
    let (mut rest, mut fields) = (bytes.as_slice(), Vec::new());
    while let Some((length, after)) = rest.split_first_chunk() {
        let Some((field, after)) = after.split_at_checked(u32::from_be_bytes(*length) as usize)
        else {
            return false;
        };
        fields.push(field);
        rest = after;
    }
    rest.is_empty() && matches!(fields[..], [first, _, ..] if first == kind.as_bytes())
}

impl Edit for Keys {
    fn locate(&self) -> Result<String, Failure> {
        Ok(format!("locate_keys {}\n", quote(self.user.as_deref().unwrap_or_default())))
    }

    fn apply(&self, found: &Found, lines: &mut Lines) -> Result<(), Failure> {
        let (answer, user) = (&found.answer, self.user.as_deref().unwrap_or("the step's user"));
        if answer.has("linked") {
            return Err(Failure::action(format!(
                "{} is behind a link, which is followed only for its own user",
                answer.text("linked")
            ))
            .help(format!("run the step with `sudo: {user}`")));
        }
        if self.state == Presence::Present && answer.has("nobody") {
            return Err(Failure::action(format!("the host has no user named {user}")));
        }
        if self.state == Presence::Present && answer.has("homeless") {
            return Err(Failure::action(format!(
                "the home of {user}, {}, does not exist",
                answer.text("homeless")
            )));
        }
        for line in &self.lines {
            let key = key_of(line);
            let mut same = lines.find(|other| key_of(other) == key);
            // Any other line with this key goes, since it could lack the options of ours.
            if self.state == Presence::Present {
                lines.put(same.pop(), line);
            }
            lines.remove(&same);
        }
        Ok(())
    }

    fn new_attributes(&self, found: &Found) -> (Attributes, Attributes) {
        (found.asked.or_mode(0o700), found.asked.or_mode(0o600))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEY: &str = "AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA";

    #[test]
    fn the_key_is_found_behind_options_and_nowhere_else() {
        for line in [
            "ssh-ed25519 KEY",
            " ssh-ed25519\tKEY a \"comment",
            r#"command="echo \" a b",no-pty ssh-ed25519 KEY x"#,
        ] {
            assert_eq!(key_of(&line.replace("KEY", KEY)), Some(KEY), "{line}");
        }
        let cut = format!("ssh-ed25519 {}", &KEY[..40]);
        for line in
            ["", "# ssh-ed25519 KEY", "ssh-rsa KEY", r#"command="a ssh-ed25519 KEY b" x y"#, &cut]
        {
            assert_eq!(key_of(&line.replace("KEY", KEY)), None, "{line}");
        }
    }
}
