//! The local transport with its own terminal, for a sudo that requires one.

use std::fs::File;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use rustix::fs::{Mode, OFlags};
use rustix::io::{Errno, FdFlags};
use rustix::pty::{self, OpenptFlags};
use tokio::io::{AsyncRead, ReadBuf};
use tokio::net::unix::pipe::{Receiver, Sender};
use tokio::process::Command;

use crate::Pipe;

/// As over SSH, stderr arrives on stdout, and dropping the pipe hangs the terminal up.
pub(super) fn open(command: &str) -> io::Result<Pipe> {
    let ours = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY)?;
    rustix::io::fcntl_setfd(&ours, FdFlags::CLOEXEC)?;
    pty::grantpt(&ours)?;
    pty::unlockpt(&ours)?;
    rustix::io::ioctl_fionbio(&ours, true)?;
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    let theirs =
        File::from(rustix::fs::open(pty::ptsname(&ours, Vec::new())?, flags, Mode::empty())?);
    let mut child = Command::new("setsid")
        .args(["-c", "/bin/sh", "-c", command])
        .stdin(theirs.try_clone()?)
        .stdout(theirs.try_clone()?)
        .stderr(theirs)
        .spawn()?;
    tokio::spawn(async move { child.wait().await });
    Ok(Pipe {
        stdin: Box::new(Sender::from_owned_fd_unchecked(ours.try_clone()?)?),
        stdout: Box::new(TerminalReader(Receiver::from_owned_fd_unchecked(ours)?)),
        stderr: Box::new(tokio::io::empty()),
    })
}

/// Reads a terminal. The error that follows the exit of its last process becomes end of file.
struct TerminalReader(Receiver);

impl AsyncRead for TerminalReader {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_read(context, buffer).map(|read| match read {
            Err(error) if Errno::from_io_error(&error) == Some(Errno::IO) => Ok(()),
            other => other,
        })
    }
}
