//! Starts a shell as another user, through sudo.

use tracing::debug;

use super::channel::{Channel, NoFrame};
use super::script::{nonce, quote};
use super::shell::{Shell, ShellSpec, new_marker, no_shell};
use crate::{ConnectError, Pipe, Stage};

/// The only command that the login shell sees. `read` takes exactly one line, whereas a shell may read ahead.
pub(crate) const BOOTSTRAP: &str = r#"exec /bin/sh -c 'read -r line; eval "$line"'"#;
/// The bootstrap command for a terminal, which must be in raw mode before anything is sent.
pub(crate) const TERMINAL_BOOTSTRAP: &str =
    r#"exec /bin/sh -c 'stty raw -echo; echo sortie-terminal raw; read -r line; eval "$line"'"#;
const TERMINAL_MARKER: &str = "sortie-terminal";

pub(crate) enum SudoError {
    /// sudo ended without asking for a password, perhaps because it requires a terminal.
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
    spec: &ShellSpec<'_>,
) -> Result<Shell, SudoError> {
    let mut channel = Channel::new(pipe, TERMINAL_MARKER);
    if on_terminal && let Err(cause) = channel.frame_after_noise().await {
        return Err(SudoError::Other(no_shell(channel, cause).await));
    }
    // Anyone can read the first marker in sudo's arguments, so the lane gets a different marker.
    let (sudo_marker, marker) = (format!("sortie-{}", nonce()), new_marker());
    let mut password = spec.options.sudo_password.as_ref();
    channel.wire.set_marker(&sudo_marker);
    debug!(on_terminal, has_password = password.is_some(), "calling sudo");
    channel.write(command(user, &sudo_marker, password.is_some(), on_terminal));
    // Without a password, sudo reads nothing, so the lane's code can be sent at once.
    let sent_early = password.is_none() && !on_terminal;
    if sent_early {
        channel.write(spec.opening(&marker));
    }
    let (mut called, mut asked) = (false, false);
    loop {
        let frame = match channel.frame_after_noise().await {
            Ok(frame) => frame,
            Err(cause) if called => return Err(failure(channel, user, cause, asked).await),
            Err(cause) => return Err(SudoError::Other(no_shell(channel, cause).await)),
        };
        match (frame.split().0, password.take_if(|_| frame.split().0 == "password")) {
            ("calling", _) if !called => called = true,
            ("password", Some(password)) => {
                debug!("sudo asks for the password; sending it");
                channel.write(format!("{}\n", password.expose()));
                asked = true;
            }
            ("password", None) => {
                debug!("sudo asks for the password again, so it was wrong");
                return Err(SudoError::WrongPassword(wrong_password(user)));
            }
            ("entered", _) => break,
            _ => return Err(failure(channel, user, NoFrame::Ended, asked).await),
        }
        channel.forget_noise();
    }
    debug!("sudo succeeded");
    channel.wire.set_marker(&marker);
    if !sent_early {
        channel.write(spec.opening(&marker));
    }
    Shell::when_ready(channel, spec, on_terminal).await.map_err(SudoError::Other)
}

/// The line that calls sudo.
fn command(user: &str, sudo_marker: &str, has_password: bool, on_terminal: bool) -> String {
    let asking = if has_password {
        // The prompt is a frame, so it must end in a newline. printf makes that, because this command must be one line.
        format!("-S -p \"$(printf '{sudo_marker} password\\n.')\"")
    } else {
        "-n".to_owned()
    };
    // A terminal that hangs up signals every process in its session, so the lane leaves that session.
    let lane = if on_terminal {
        "if command -v setsid >/dev/null; then setsid /bin/sh; else /bin/sh; fi; exit"
    } else {
        "exec /bin/sh"
    };
    let sudo = format!(
        "sudo {asking} -H -u {} -- /bin/sh -c {} 2>&1",
        quote(user),
        quote(&format!("echo {sudo_marker} entered; {lane}"))
    );
    if on_terminal {
        // Between pipes, sudo makes no second terminal that would alter the bytes.
        // BusyBox's cat would keep the pipe locked while it waits for the terminal.
        format!(
            "echo {sudo_marker} calling; dd bs=65536 2>/dev/null | {sudo} | {{ cat; kill -s HUP 0; }}\n"
        )
    } else {
        format!("echo {sudo_marker} calling; exec {sudo}\n")
    }
}

fn wrong_password(user: &str) -> ConnectError {
    ConnectError::new(Stage::Sudo, format!("sudo to {user} did not accept the password")).with_help(
        "give the login user's password with --ask-sudo-pass, SORTIE_SUDO_PASSWORD or \
         `ansible_become_password`",
    )
}

async fn failure(channel: Channel, user: &str, cause: NoFrame, asked: bool) -> SudoError {
    debug!(?cause, password_sent = asked, "sudo failed");
    let said = channel.last_lines().await;
    let said = said.trim_start_matches(['.', ';', ' ']);
    if cause != NoFrame::Ended {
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
