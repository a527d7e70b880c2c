//! `authorized_key`: keeps public keys in a user's `~/.ssh/authorized_keys`, or out of it.

pub mod arguments;
#[cfg(test)]
mod tests;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD as BASE64;
use sortie_syntax::shell::quote;

use crate::action::Prepared;
use crate::arguments::Presence;
use crate::edit::{Edit, EditFile, Lines};
use crate::error::ActionError;
use crate::files::{PathState, Permissions};
use crate::step::StepContext;
use crate::user::check_name;
use arguments::Arguments;

const FUNCTIONS: &str = include_str!("probe.sh");

struct Keys {
    user: Option<String>,
    lines: Vec<String>,
    state: Presence,
    exclusive: bool,
}

pub(crate) fn prepare(
    Arguments { user, key, state, exclusive }: Arguments,
    step: &StepContext,
) -> Prepared {
    let exclusive = exclusive && state == Presence::Present;
    if exclusive && step.repeats("user") {
        return Err(ActionError::new(
            "with `exclusive`, each item would remove the keys of the others",
        )
        .help("give all the keys at once, as in `key: \"{{ vars.keys | join('\\n') }}\"`"));
    }
    user.iter().try_for_each(|user| check_name("user", user))?;
    let lines =
        key.text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
    let lines: Vec<_> = lines.map(str::to_owned).collect();
    // The error does not show the text, since it may be a private key.
    if lines.is_empty() || lines.iter().any(|line| key_of(line).is_none()) {
        return Err(ActionError::new("`key` is not a public key")
            .help("give the text of a .pub file, such as `ssh-ed25519 AAAA… name`"));
    }
    let locate = format!("{FUNCTIONS}locate_keys {}\n", quote(user.as_deref().unwrap_or_default()));
    let (edit, (attributes, safeguards)) =
        (Keys { user, lines, state, exclusive }, Default::default());
    Ok(Box::new(EditFile {
        edit,
        path: None,
        locate,
        is_secret: key.is_secret,
        attributes,
        safeguards,
    }))
}

/// Finds the key itself in a line of `[OPTIONS] TYPE KEY [COMMENT]`.
/// The parser of ssh-key refuses tabs, and spaces in quoted options, which sshd accepts.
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

/// A key is a series of fields, each preceded by its length. The first field repeats the key's type.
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
    fn apply(&self, host: &PathState, lines: &mut Lines) -> Result<(), ActionError> {
        let (answer, user) = (host.answer, self.user.as_deref().unwrap_or("the step's user"));
        if answer.has("linked") {
            return Err(ActionError::new(format!(
                "{} is behind a link, which is followed only for its own user",
                answer.text("linked")
            ))
            .help(format!("run the step with `sudo: {user}`")));
        }
        if self.state == Presence::Present && answer.has("no_user") {
            return Err(ActionError::new(format!("the host has no user named {user}")));
        }
        if self.state == Presence::Present && answer.has("no_home") {
            return Err(ActionError::new(format!(
                "the home of {user}, {}, does not exist",
                answer.text("no_home")
            )));
        }
        if self.exclusive {
            let own: Vec<_> = self.lines.iter().map(|line| key_of(line)).collect();
            let is_comment = |line: &str| line.trim().is_empty() || line.trim().starts_with('#');
            lines.remove(&lines.find(|line| !is_comment(line) && !own.contains(&key_of(line))));
        }
        for line in &self.lines {
            let key = key_of(line);
            let mut same = lines.find(|other| key_of(other) == key);
            // Any other line with this key is removed, since it could lack the options of the new line.
            if self.state == Presence::Present {
                let last = same.pop();
                if last.and_then(|index| lines.get(index)).map(str::trim) != Some(line) {
                    lines.put(last, line);
                }
            }
            lines.remove(&same);
        }
        Ok(())
    }

    fn new_permissions(&self, host: &PathState) -> (Permissions, Permissions) {
        let [uid, gid] = ["uid", "gid"].map(|key| host.answer.number(key));
        let owned = Permissions { mode: None, uid, gid };
        (owned.or_mode(0o700), owned.or_mode(0o600))
    }
}
