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
/// Bounds the memory of a connection, well above what SSH's window lets be in flight.
const CHUNKS_IN_FLIGHT: usize = 1024;

pub(super) struct Link {
    client: TcpStream,
    server: OnceLock<TcpStream>,
    server_address: SocketAddr,
    is_cut: AtomicBool,
    awaits_answer: AtomicBool,
}

/// Bytes on their way. None stand for the end of the stream.
struct Chunk {
    bytes: Vec<u8>,
    due: Instant,
}

#[derive(Clone, Copy, PartialEq)]
enum Towards {
    Server,
    Client,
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
        // The handshake that the kernel spared the client.
        let handshake = lock(&shared.state).round_trip;
        if !self.hold(shared, Instant::now() + handshake) {
            return;
        }
        let Ok(server) = TcpStream::connect(self.server_address) else { return };
        let (client, server) = (&self.client, self.server.get_or_init(|| server));
        // A cut may have come too early to see the server's end.
        if !self.hold(shared, Instant::now()) {
            return;
        }
        thread::scope(|scope| {
            for (from, to, towards) in
                [(client, server, Towards::Server), (server, client, Towards::Client)]
            {
                let _ = to.set_nodelay(true);
                let (sender, receiver) = sync_channel(CHUNKS_IN_FLIGHT);
                scope.spawn(move || receive(shared, from, &sender));
                scope.spawn(move || self.deliver(shared, receiver, from, to, towards));
            }
        });
    }

    fn deliver(
        &self,
        shared: &Shared,
        chunks: Receiver<Chunk>,
        from: &TcpStream,
        mut to: &TcpStream,
        towards: Towards,
    ) {
        for chunk in chunks {
            if !self.hold(shared, chunk.due) || chunk.bytes.is_empty() {
                break;
            }
            let was_awaited = self.awaits_answer.swap(towards == Towards::Server, SeqCst);
            if was_awaited && towards == Towards::Client {
                lock(&shared.state).counts.round_trips += 1;
            }
            if to.write_all(&chunk.bytes).is_err() {
                break;
            }
        }
        let _ = to.shutdown(Shutdown::Write);
        let _ = from.shutdown(Shutdown::Read);
    }

    /// Waits until `due` and out any silence. False if the connection is cut.
    fn hold(&self, shared: &Shared, due: Instant) -> bool {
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
