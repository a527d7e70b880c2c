//! Starting a lane as another user.

use super::channel::{Channel, Silence};
use super::script::{nonce, quote};
use super::shell::{Recipe, Shell, new_marker, no_shell};
use crate::{ConnectError, Pipe, Stage};

/// All that the login shell sees. Unlike a shell's own reading, `read` takes one line and no more.
pub(crate) const BOOTSTRAP: &str = r#"exec /bin/sh -c 'read -r line; eval "$line"'"#;
/// The same on a terminal, which must be raw before anything is sent.
pub(crate) const TERMINAL_BOOTSTRAP: &str =
    r#"exec /bin/sh -c 'stty raw -echo; echo sortie-terminal raw; read -r line; eval "$line"'"#;
const TERMINAL_MARKER: &str = "sortie-terminal";

pub(crate) enum SudoError {
    /// It ended without asking for a password, perhaps for want of a terminal.
    Refused(ConnectError),
    /// Sending the password again could lock the account.
    WrongPassword(ConnectError),
    Other(ConnectError),
}

impl SudoError {
    pub fn into_inner(self) -> ConnectError {
        let (Self::Refused(error) | Self::WrongPassword(error) | Self::Other(error)) = self;
        error
    }
}

/// Starts a lane as `user` on a pipe to one of the bootstrap lines.
pub(crate) async fn enter(
    pipe: Pipe,
    user: &str,
    on_terminal: bool,
    recipe: &Recipe<'_>,
) -> Result<Shell, SudoError> {
    let mut channel = Channel::new(pipe, TERMINAL_MARKER);
    if on_terminal && let Err(silence) = channel.frame_after_noise().await {
        return Err(SudoError::Other(no_shell(channel, silence).await));
    }
    // Anyone can read this marker in sudo's arguments, so the lane gets another.
    let (door, marker) = (format!("sortie-{}", nonce()), new_marker());
    let mut password = recipe.options.sudo_password.as_ref();
    channel.wire.set_marker(&door);
    channel.write(command(user, &door, password.is_some(), on_terminal));
    // With no password to give, sudo reads nothing, and the lane's code can go at once.
    let sent_early = password.is_none() && !on_terminal;
    if sent_early {
        channel.write(recipe.opening(&marker));
    }
    let (mut called, mut asked) = (false, false);
    loop {
        let frame = match channel.frame_after_noise().await {
            Ok(frame) => frame,
            Err(silence) if called => return Err(failure(channel, user, silence, asked).await),
            Err(silence) => return Err(SudoError::Other(no_shell(channel, silence).await)),
        };
        match (frame.split().0, password.take_if(|_| frame.split().0 == "password")) {
            ("calling", _) if !called => called = true,
            ("password", Some(password)) => {
                channel.write(format!("{}\n", password.expose()));
                asked = true;
            }
            ("password", None) => return Err(SudoError::WrongPassword(wrong_password(user))),
            ("entered", _) => break,
            _ => return Err(failure(channel, user, Silence::Ended, asked).await),
        }
        channel.forget_noise();
    }
    channel.wire.set_marker(&marker);
    if !sent_early {
        channel.write(recipe.opening(&marker));
    }
    Shell::when_ready(channel, recipe, on_terminal).await.map_err(SudoError::Other)
}

/// The line that calls sudo.
fn command(user: &str, door: &str, has_password: bool, on_terminal: bool) -> String {
    let asking = if has_password {
        // The prompt is a frame, so it ends in a newline, which a line can't hold.
        format!("-S -p \"$(printf '{door} password\\n.')\"")
    } else {
        "-n".to_owned()
    };
    // A terminal that hangs up signals all in its session, so the lane leaves that.
    let lane = if on_terminal {
        "if command -v setsid >/dev/null; then setsid /bin/sh; else /bin/sh; fi; exit"
    } else {
        "exec /bin/sh"
    };
    let sudo = format!(
        "sudo {asking} -H -u {} -- /bin/sh -c {} 2>&1",
        quote(user),
        quote(&format!("echo {door} entered; {lane}"))
    );
    if on_terminal {
        // Between pipes, sudo makes no second terminal that would alter the bytes.
        // BusyBox's cat would keep the pipe locked while it waits for the terminal.
        format!(
            "echo {door} calling; dd bs=65536 2>/dev/null | {sudo} | {{ cat; kill -s HUP 0; }}\n"
        )
    } else {
        format!("echo {door} calling; exec {sudo}\n")
    }
}

fn wrong_password(user: &str) -> ConnectError {
    ConnectError::new(Stage::Sudo, format!("sudo to {user} did not accept the password")).with_help(
        "give the login user's password with --ask-sudo-pass, SORTIE_SUDO_PASSWORD or \
         `ansible_become_password`",
    )
}

async fn failure(channel: Channel, user: &str, silence: Silence, asked: bool) -> SudoError {
    let said = channel.last_words().await;
    let said = said.trim_start_matches(['.', ';', ' ']);
    if silence != Silence::Ended {
        let message = format!("sudo to {user} waits for something other than a password: {said}");
        return SudoError::Other(ConnectError::new(Stage::Sudo, message));
    }
    if said.is_empty() {
        let message = format!("the connection ended during sudo to {user}");
        return SudoError::Other(ConnectError::transient(Stage::Sudo, message));
    }
    let error = ConnectError::new(Stage::Sudo, format!("sudo to {user} failed: {said}")).with_help(
        "sudo must be installed and let the login user run /bin/sh as that user; if it needs a \
         password, give that with --ask-sudo-pass, SORTIE_SUDO_PASSWORD or `ansible_become_password`",
    );
    if asked { SudoError::WrongPassword(error) } else { SudoError::Refused(error) }
}
