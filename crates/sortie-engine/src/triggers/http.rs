//! `--listen`: `/healthz` and `/metrics`.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::catalog::Catalog;
use super::metrics;
use sortie_journal::Store;

/// Each serves one client at a time, so clients can take neither more threads nor more memory.
const WORKERS: usize = 4;
const CLIENT_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_REQUEST: u64 = 16 << 10;
/// The daemon's loop may wait a minute for the journal. Any longer, and it is stuck.
const STUCK: Duration = Duration::from_secs(120);

/// What the daemon last said of itself.
pub(super) struct State {
    journal: Store,
    latest: Mutex<(Option<Arc<Catalog>>, Option<String>, Instant)>,
}

impl State {
    pub(super) fn new(journal: Store) -> Self {
        Self { journal, latest: Mutex::new((None, None, Instant::now())) }
    }

    /// Returns the fault if it is a new one.
    pub(super) fn report(
        &self,
        catalog: Option<Arc<Catalog>>,
        fault: Option<String>,
        now: Instant,
    ) -> Option<String> {
        let (_, earlier, _) =
            std::mem::replace(&mut *self.latest.lock(), (catalog, fault.clone(), now));
        fault.filter(|fault| earlier.as_ref() != Some(fault))
    }

    fn health(&self) -> Result<String, String> {
        match &*self.latest.lock() {
            (_, _, at) if at.elapsed() > STUCK => Err("the scheduler is stuck".to_owned()),
            (_, Some(fault), _) => Err(fault.clone()),
            (None, ..) => Err("no plans have been loaded yet".to_owned()),
            _ => Ok("ok\n".to_owned()),
        }
    }

    fn metrics(&self) -> Result<String, String> {
        let catalog = self.latest.lock().0.clone().unwrap_or_default();
        self.journal.check().map_err(|error| error.to_string())?;
        metrics::render(&catalog, &self.journal, jiff::Timestamp::now())
            .map_err(|error| error.to_string())
    }
}

/// Returns the address that it got.
pub(super) fn serve(address: SocketAddr, state: Arc<State>) -> io::Result<SocketAddr> {
    let listener = TcpListener::bind(address)?;
    for _ in 0..WORKERS {
        let (listener, state) = (listener.try_clone()?, state.clone());
        std::thread::Builder::new().spawn(move || {
            for client in listener.incoming() {
                match client {
                    // A client that goes away is its own loss.
                    Ok(client) => _ = answer(&client, &state),
                    Err(_) => std::thread::sleep(Duration::from_millis(100)),
                }
            }
        })?;
    }
    listener.local_addr()
}

fn answer(mut client: &TcpStream, state: &State) -> io::Result<()> {
    client.set_write_timeout(Some(CLIENT_TIMEOUT))?;
    let mut lines = BufReader::new(Impatient(client, Instant::now()).take(MAX_REQUEST)).lines();
    let request = lines.next().transpose()?.unwrap_or_default();
    // Closing with the headers unread would reset the connection.
    while lines.next().transpose()?.is_some_and(|header| !header.is_empty()) {}

    let mut words = request.split(' ');
    let (method, target) = (words.next().unwrap_or_default(), words.next().unwrap_or_default());
    let served = |result: Result<String, String>| match result {
        Ok(body) => ("200 OK", body),
        Err(why) => ("503 Service Unavailable", why + "\n"),
    };
    let (status, body) = match (method, target.split('?').next()) {
        ("GET" | "HEAD", Some("/healthz")) => served(state.health()),
        ("GET" | "HEAD", Some("/metrics")) => served(state.metrics()),
        ("GET" | "HEAD", _) => ("404 Not Found", "there are /healthz and /metrics\n".to_owned()),
        _ => ("405 Method Not Allowed", String::new()),
    };
    let headers = "Content-Type: text/plain; version=0.0.4; charset=utf-8\r\nAllow: GET, HEAD\r\nConnection: close";
    let head = format!("HTTP/1.1 {status}\r\n{headers}\r\nContent-Length: {}\r\n\r\n", body.len());
    client.write_all(if method == "HEAD" { head } else { head + &body }.as_bytes())
}

/// A client, and when it connected. The timeout is for its whole request, however slowly that drips.
struct Impatient<'a>(&'a TcpStream, Instant);

impl Read for Impatient<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let left = CLIENT_TIMEOUT.checked_sub(self.1.elapsed()).ok_or(io::ErrorKind::TimedOut)?;
        self.0.set_read_timeout(Some(left))?;
        self.0.read(buffer)
    }
}
