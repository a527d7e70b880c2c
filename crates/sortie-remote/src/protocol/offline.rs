//! Reads replies from bytes in memory.

use std::io::{self, Cursor};
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};

use tokio::io::{AsyncRead, ReadBuf};

use super::capture::LiveOutput;
use super::reply::{Event, ReplyReader};
use super::request::OutputSink;
use super::result::{CommandResult, Lost};
use super::wire::Wire;

/// The marker that starts each frame. A space follows it.
pub const MARKER: &str = "\x1emarker";
/// The step's tag in its end mark.
pub const TAG: &str = "tag";

/// The result of reading one reply.
pub struct Reading {
    /// The events that came before the result.
    pub events: Vec<String>,
    pub outcome: Result<CommandResult, Lost>,
}

/// Reads a reply that arrives `piece` bytes at a time, keeping `limit` bytes of each stream.
pub fn read_reply(bytes: &[u8], piece: usize, limit: usize, sink: OutputSink) -> Reading {
    let mut wire = Wire::new(Box::new(Pieces(Cursor::new(bytes.to_vec()), piece)), MARKER);
    let mut reader = ReplyReader::new(limit, TAG, LiveOutput::new(Some(sink)));
    let mut events = Vec::new();
    let result = finish(async {
        loop {
            match reader.accept(wire.next().await?)? {
                Some(Event::Finished(result)) => return Ok(result),
                Some(event) => events.push(format!("{event:?}")),
                None => {}
            }
        }
    });
    Reading { events, outcome: result }
}

/// Runs a future that may yield, but never waits for I/O.
fn finish<T>(work: impl Future<Output = T>) -> T {
    let mut work = pin!(work);
    loop {
        if let Poll::Ready(result) = work.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            return result;
        }
    }
}

struct Pieces(Cursor<Vec<u8>>, usize);

impl AsyncRead for Pieces {
    fn poll_read(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let room = buffer.initialize_unfilled_to(self.1.min(buffer.remaining()));
        Poll::Ready(io::Read::read(&mut self.0, room).map(|length| buffer.advance(length)))
    }
}
