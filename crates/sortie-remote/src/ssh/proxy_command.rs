//! Reaches a host through a `ProxyCommand`.

use std::io;
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use tokio::io::AsyncReadExt;
use tokio::process::{Child, ChildStderr, Command};
use tokio::sync::watch;

use super::wire::Stream;
use super::{lock, user_shell};
use crate::text::{TailBuffer, printable};
use crate::{ConnectError, Stage};

/// The command keeps the terminal, where it may ask for a secret, but must outlive a first Ctrl-C.
const LAUNCH: &str = r#"trap '' INT; exec "$0" -c "exec $1""#;
const EXIT_TIMEOUT: Duration = Duration::from_secs(1);

/// A running command. Dropping it ends the command.
pub(super) struct ProxyCommand {
    stderr: Arc<Mutex<TailBuffer>>,
    /// The supervising task holds the only receiver.
    running: watch::Sender<()>,
}

impl ProxyCommand {
    pub fn start(command: &str) -> Result<(Box<dyn Stream>, Self), ConnectError> {
        let failed = |error: io::Error| {
            ConnectError::from_io(Stage::Jump, "can't start the ProxyCommand", &error)
        };
        let mut child = Command::new("/bin/sh")
            .args(["-c", LAUNCH])
            .arg(user_shell())
            .arg(command)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .map_err(failed)?;
        let (Some(stdin), Some(stdout), Some(stderr)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            return Err(failed(io::ErrorKind::BrokenPipe.into()));
        };
        let proxy = Self { stderr: Arc::default(), running: watch::Sender::new(()) };
        tokio::spawn(supervise(
            child,
            stderr,
            Arc::clone(&proxy.stderr),
            proxy.running.subscribe(),
        ));
        Ok((Box::new(tokio::io::join(stdout, stdin)), proxy))
    }

    /// The end of the command's stderr, after a short wait for the command to finish.
    pub async fn stderr_tail(&self) -> String {
        let _ = tokio::time::timeout(EXIT_TIMEOUT, self.running.closed()).await;
        printable(lock(&self.stderr).text().trim())
    }
}

async fn supervise(
    mut child: Child,
    mut stderr: ChildStderr,
    kept: Arc<Mutex<TailBuffer>>,
    mut wanted: watch::Receiver<()>,
) {
    let watch_it = async {
        let mut chunk = [0; 256];
        while let Ok(length @ 1..) = stderr.read(&mut chunk).await {
            lock(&kept).push(&chunk[..length]);
        }
        child.wait().await
    };
    tokio::select! {
        _ = watch_it => return,
        _ = wanted.changed() => {}
    }
    // OpenSSH sends HUP too. The command is killed if that is not enough.
    if let Some(pid) = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)) {
        let _ = kill_process(pid, Signal::HUP);
    }
    let _ = tokio::time::timeout(EXIT_TIMEOUT, child.wait()).await;
}
