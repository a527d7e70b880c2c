//! One connection through the relay.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread;
use std::time::{Duration, Instant};

use super::Shared;
use crate::process::lock;

const CHUNK_BYTES: usize = 64 * 1024;
/// Limits the memory that a connection uses. The limit is well above what SSH's window allows in flight.
const CHUNKS_IN_FLIGHT: usize = 1024;

pub(super) struct Link {
    client: TcpStream,
    server: OnceLock<TcpStream>,
    server_address: SocketAddr,
    is_cut: AtomicBool,
    awaits_answer: AtomicBool,
}

/// Bytes in transit. An empty chunk marks the end of the stream.
struct Chunk {
    bytes: Vec<u8>,
    due: Instant,
}

#[derive(Clone, Copy, PartialEq)]
enum Direction {
    ToServer,
    ToClient,
}

impl Link {
    pub(super) fn new(client: TcpStream, server_address: SocketAddr) -> Self {
        let (server, is_cut, awaits_answer) = Default::default();
        Self { client, server, server_address, is_cut, awaits_answer }
    }

    pub(super) fn server_address(&self) -> SocketAddr {
        self.server_address
    }

    pub(super) fn cut(&self) {
        self.is_cut.store(true, SeqCst);
        for stream in self.server.get().into_iter().chain([&self.client]) {
            let _ = stream.shutdown(Shutdown::Both);
        }
    }

    /// Relays until both directions have ended.
    pub(super) fn run(&self, shared: &Shared) {
        // Simulate the delay of the TCP handshake, which the kernel answered at once.
        let handshake = lock(&shared.state).round_trip;
        if !self.wait_until_due(shared, Instant::now() + handshake) {
            return;
        }
        let Ok(server) = TcpStream::connect(self.server_address) else { return };
        let (client, server) = (&self.client, self.server.get_or_init(|| server));
        // The link may have been cut before the server's socket existed.
        if !self.wait_until_due(shared, Instant::now()) {
            return;
        }
        thread::scope(|scope| {
            for (from, to, direction) in
                [(client, server, Direction::ToServer), (server, client, Direction::ToClient)]
            {
                let _ = to.set_nodelay(true);
                let (sender, receiver) = sync_channel(CHUNKS_IN_FLIGHT);
                scope.spawn(move || receive(shared, from, &sender));
                scope.spawn(move || self.deliver(shared, receiver, from, to, direction));
            }
        });
    }

    fn deliver(
        &self,
        shared: &Shared,
        chunks: Receiver<Chunk>,
        from: &TcpStream,
        mut to: &TcpStream,
        direction: Direction,
    ) {
        for chunk in chunks {
            if !self.wait_until_due(shared, chunk.due) || chunk.bytes.is_empty() {
                break;
            }
            let was_awaited = self.awaits_answer.swap(direction == Direction::ToServer, SeqCst);
            if was_awaited && direction == Direction::ToClient {
                lock(&shared.state).counts.round_trips += 1;
            }
            if to.write_all(&chunk.bytes).is_err() {
                break;
            }
        }
        let _ = to.shutdown(Shutdown::Write);
        let _ = from.shutdown(Shutdown::Read);
    }

    /// Waits until `due`, and for as long as the relay drops data. Returns false if the connection is cut.
    fn wait_until_due(&self, shared: &Shared, due: Instant) -> bool {
        let mut state = lock(&shared.state);
        while !self.is_cut.load(SeqCst) {
            let left = due.saturating_duration_since(Instant::now());
            if left.is_zero() && !state.silent {
                return true;
            }
            let pause = if state.silent { Duration::from_secs(3600) } else { left };
            state = shared.changed.wait_timeout(state, pause).unwrap_or_else(|e| e.into_inner()).0;
        }
        false
    }
}

fn receive(shared: &Shared, mut from: &TcpStream, chunks: &SyncSender<Chunk>) {
    let mut buffer = vec![0; CHUNK_BYTES];
    loop {
        let length = from.read(&mut buffer).unwrap_or(0);
        let due = Instant::now() + lock(&shared.state).round_trip / 2;
        if chunks.send(Chunk { bytes: buffer[..length].to_vec(), due }).is_err() || length == 0 {
            return;
        }
    }
}
