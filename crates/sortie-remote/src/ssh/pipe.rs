//! Carries a channel's data to and from a [`Pipe`].
//!
//! russh widens a channel's window whether or not its data is read, so the only way to slow a host down is to stop
//! reading the whole connection. A full buffer does that. If the buffer's reader then reads nothing for a long time
//! while other streams wait, its stream fails and the others go on.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::task::{Context, Poll};
use std::time::Duration;

use russh::client::Msg;
use russh::{Channel, ChannelMsg, ChannelReadHalf, ChannelWriteHalf};
use tokio::io::{
    AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, DuplexStream, ReadBuf, duplex,
};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::WINDOW;
use super::link::Link;
use crate::Pipe;

const COMMAND_BUFFER: usize = 128 << 10;
/// The channel windows inside a tunnel already limit what arrives. This buffer has room for all of them.
const TUNNEL_BUFFER: usize = 16 * WINDOW as usize;
const STDIN_BUFFER: usize = 64 << 10;
const SMALLEST_CHUNK: usize = 512;
/// How long a dropped pipe's last input may take to leave.
const LINGER: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    Command,
    Tunnel,
}

/// While this guard lives, its holder counts as waiting for the host.
pub(super) struct Waiting(Arc<AtomicUsize>);

impl Waiting {
    pub fn on(count: &Arc<AtomicUsize>) -> Self {
        count.fetch_add(1, Ordering::Relaxed);
        Self(Arc::clone(count))
    }
}

impl Drop for Waiting {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }
}

pub(super) fn attach(channel: Channel<Msg>, link: Arc<Link>, purpose: Purpose) -> Pipe {
    let buffer = if purpose == Purpose::Tunnel { TUNNEL_BUFFER } else { COMMAND_BUFFER };
    let (in_use, user) = watch::channel(());
    let (stdin, input) = duplex(STDIN_BUFFER);
    let (stdout, stdout_sink) = output(buffer, Some(Arc::clone(&link.waiting)), user.clone());
    // A reader always waits for stderr, which is mostly empty. That wait is no reason to fail another stream.
    let (stderr, stderr_sink) = output(buffer, None, user.clone());
    let stdin =
        Writer { stream: stdin, count: Arc::clone(&link.waiting), waiting: None, _user: user };
    tokio::spawn(async move {
        let (mut incoming, outgoing) = channel.split();
        let mut closing = link.closing.subscribe();
        let finished = async {
            send(input, &outgoing).await;
            in_use.closed().await;
            // russh forgets a channel only if the host closes it first, and a jump host has thousands.
            if purpose == Purpose::Tunnel {
                sleep(LINGER).await;
            }
        };
        tokio::select! {
            () = receive(&mut incoming, stdout_sink, stderr_sink, &link) => {}
            () = finished => {}
            () = async { in_use.closed().await; sleep(LINGER).await } => {}
            _ = closing.wait_for(|closing| *closing) => {}
        }
        // Unread messages would block the connection, and with it the request to close.
        drop(incoming);
        let _ = outgoing.close().await;
    });
    Pipe { stdin: Box::new(stdin), stdout: Box::new(stdout), stderr: Box::new(stderr) }
}

async fn send(mut input: DuplexStream, channel: &ChannelWriteHalf<Msg>) {
    // The size follows the last read, so that an idle channel holds little memory and a busy channel sends full
    // packets.
    let mut size = SMALLEST_CHUNK;
    loop {
        let mut chunk = Vec::with_capacity(size);
        let Ok(length @ 1..) = input.read_buf(&mut chunk).await else { break };
        size = if length >= size {
            STDIN_BUFFER
        } else {
            length.next_power_of_two().max(SMALLEST_CHUNK)
        };
        if channel.data_bytes(chunk).await.is_err() {
            return;
        }
    }
    let _ = channel.eof().await;
}

/// Returns when the channel has ended, or must be closed.
async fn receive(channel: &mut ChannelReadHalf, mut stdout: Sink, mut stderr: Sink, link: &Link) {
    while let Some(message) = channel.wait().await {
        match message {
            ChannelMsg::Data { data } => {
                let kept_up = stdout.deliver(&data, link).await;
                if !kept_up {
                    return;
                }
            }
            ChannelMsg::ExtendedData { data, .. } => {
                stderr.deliver(&data, link).await;
            }
            ChannelMsg::Eof => (stdout.stream, stderr.stream) = (None, None),
            ChannelMsg::Failure => {
                stderr.deliver(b"the host refused to run a command\n", link).await;
                return;
            }
            ChannelMsg::Close => return,
            _ => {}
        }
    }
}

fn output(
    buffer: usize,
    count: Option<Arc<AtomicUsize>>,
    user: watch::Receiver<()>,
) -> (Reader, Sink) {
    let (near, far) = duplex(buffer);
    let abandoned = Arc::<AtomicBool>::default();
    let sink = Sink { stream: Some(far), abandoned: Arc::clone(&abandoned) };
    (Reader { stream: near, abandoned, count, waiting: None, _user: user }, sink)
}

struct Sink {
    /// `None` once there is nobody to deliver to.
    stream: Option<DuplexStream>,
    abandoned: Arc<AtomicBool>,
}

impl Sink {
    /// Returns false if the reader was abandoned for blocking other streams.
    async fn deliver(&mut self, mut data: &[u8], link: &Link) -> bool {
        while let Some(stream) = self.stream.as_mut().filter(|_| !data.is_empty()) {
            match timeout(link.stall_timeout, stream.write_buf(&mut data)).await {
                Ok(Ok(_)) => {}
                Ok(Err(_)) => self.stream = None,
                Err(_) if link.waiting.load(Ordering::Relaxed) == 0 => {}
                Err(_) => {
                    self.abandoned.store(true, Ordering::Release);
                    self.stream = None;
                    return false;
                }
            }
        }
        true
    }
}

struct Reader {
    stream: DuplexStream,
    abandoned: Arc<AtomicBool>,
    count: Option<Arc<AtomicUsize>>,
    waiting: Option<Waiting>,
    _user: watch::Receiver<()>,
}

impl AsyncRead for Reader {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        let read = Pin::new(&mut self.stream).poll_read(context, buffer);
        self.waiting = self.count.as_ref().filter(|_| read.is_pending()).map(Waiting::on);
        if read.is_ready()
            && buffer.filled().len() == before
            && self.abandoned.load(Ordering::Acquire)
        {
            let reason =
                "the output went unread for too long, and was holding up the host's other commands";
            return Poll::Ready(Err(io::Error::new(io::ErrorKind::TimedOut, reason)));
        }
        read
    }
}

struct Writer {
    stream: DuplexStream,
    count: Arc<AtomicUsize>,
    waiting: Option<Waiting>,
    _user: watch::Receiver<()>,
}

impl AsyncWrite for Writer {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write(context, bytes);
        self.waiting = written.is_pending().then(|| Waiting::on(&self.count));
        written
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
