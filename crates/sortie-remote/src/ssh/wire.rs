//! The byte stream under a connection. It adds what russh lacks: a way to close it, and a time limit on a blocked
//! write.

use std::io;
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_util::task::AtomicWaker;
use tokio::io::{AsyncRead, AsyncWrite, BufReader, ReadBuf};
use tokio::sync::watch;
use tokio::time::Sleep;

use super::lock;

/// russh reads a packet's length and its body separately; this makes a small packet one system call.
const READ_AHEAD: usize = 1024;
const GREETING_BYTES: usize = 80;

pub(super) trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

pub(super) struct Wire {
    stream: BufReader<Box<dyn Stream>>,
    state: Arc<State>,
    /// russh sends no keepalive while a write is blocked, so silent loss during an upload shows only here.
    write_limit: Option<Duration>,
    blocked: Option<Pin<Box<Sleep>>>,
    greeted: bool,
    _alive: watch::Receiver<()>,
}

#[derive(Default)]
struct State {
    cut: AtomicBool,
    waker: AtomicWaker,
    greeting: Mutex<Vec<u8>>,
}

/// Keeps a [`Wire`] open. Dropping it closes the stream, which ends russh's task whatever that was waiting for.
pub(super) struct WireHandle {
    state: Arc<State>,
    alive: watch::Sender<()>,
}

impl Wire {
    pub fn new(stream: Box<dyn Stream>, write_limit: Option<Duration>) -> (Self, WireHandle) {
        let state = Arc::<State>::default();
        let (alive, _alive) = watch::channel(());
        let wire_handle = WireHandle { state: Arc::clone(&state), alive };
        let stream = BufReader::with_capacity(READ_AHEAD, stream);
        (Self { stream, state, write_limit, blocked: None, greeted: false, _alive }, wire_handle)
    }

    fn check_open(&self, context: &Context<'_>) -> io::Result<()> {
        self.state.waker.register(context.waker());
        if self.state.cut.load(Ordering::Acquire) {
            Err(io::ErrorKind::ConnectionAborted.into())
        } else {
            Ok(())
        }
    }
}

impl WireHandle {
    pub fn close(&self) {
        self.state.cut.store(true, Ordering::Release);
        self.state.waker.wake();
    }

    /// Waits until the stream's descriptors are closed.
    pub async fn released(&self) {
        self.alive.closed().await;
    }

    /// The start of the first line that the other end sent.
    pub fn greeting(&self) -> String {
        String::from_utf8_lossy(&lock(&self.state.greeting))
            .lines()
            .next()
            .unwrap_or_default()
            .to_owned()
    }
}

impl Drop for WireHandle {
    fn drop(&mut self) {
        self.close();
    }
}

impl AsyncRead for Wire {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.check_open(context)?;
        let start = buffer.filled().len();
        ready!(Pin::new(&mut self.stream).poll_read(context, buffer))?;
        if !std::mem::replace(&mut self.greeted, true) {
            lock(&self.state.greeting)
                .extend(buffer.filled().iter().skip(start).take(GREETING_BYTES));
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Wire {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.check_open(context)?;
        let written = Pin::new(&mut self.stream).poll_write(context, bytes);
        match (&written, self.write_limit) {
            (Poll::Pending, Some(limit)) => {
                let timer = self.blocked.get_or_insert_with(|| Box::pin(tokio::time::sleep(limit)));
                timer.as_mut().poll(context).map(|()| Err(io::ErrorKind::TimedOut.into()))
            }
            _ => {
                self.blocked = None;
                written
            }
        }
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
