//! Serves `/healthz` and `/metrics`, for `--listen`.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::serve::Listener;
use parking_lot::Mutex;
use sortie_journal::Store;
use tokio::io::DuplexStream;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;

use crate::catalog::Catalog;
use crate::metrics;

const MAX_CLIENTS: usize = 16;
/// The time for a whole connection, however slowly the client sends or reads.
const CLIENT_TIMEOUT: Duration = Duration::from_secs(10);
/// The main loop may wait a minute for the store. After this long without a tick, the daemon is stuck.
const STUCK: Duration = Duration::from_secs(120);

/// What the server knows about the daemon.
pub(crate) struct Status {
    /// The lock lets one request at a time use a thread to read the store.
    store: Arc<tokio::sync::Mutex<Store>>,
    last_tick: Mutex<Tick>,
}

struct Tick {
    at: Instant,
    catalog: Option<Arc<Catalog>>,
    error: Option<String>,
}

impl Status {
    pub fn new(store: Store) -> Self {
        let tick = Tick { at: Instant::now(), catalog: None, error: None };
        Self { store: Arc::new(store.into()), last_tick: tick.into() }
    }

    /// Records a tick of the main loop. Returns its error, unless the tick before had the same error.
    pub fn update(&self, catalog: Option<Arc<Catalog>>, error: Option<String>) -> Option<String> {
        let tick = Tick { at: Instant::now(), catalog, error: error.clone() };
        let before = std::mem::replace(&mut *self.last_tick.lock(), tick);
        error.filter(|error| before.error.as_ref() != Some(error))
    }
}

pub(crate) fn routes(status: Arc<Status>) -> axum::Router {
    let routes = axum::Router::new().route("/healthz", get(health)).route("/metrics", get(metrics));
    routes.with_state(status)
}

/// Serves in the background, and returns the address that was bound.
pub(crate) async fn serve(address: SocketAddr, status: Arc<Status>) -> io::Result<SocketAddr> {
    let routes = routes(status)
        .fallback(async || reply(StatusCode::NOT_FOUND, "there are /healthz and /metrics\n"));
    let listener = LimitedListener::bind(address, CLIENT_TIMEOUT).await?;
    let address = listener.local_addr()?;
    tokio::spawn(axum::serve(listener, routes).into_future());
    Ok(address)
}

async fn health(State(status): State<Arc<Status>>) -> Response {
    match &*status.last_tick.lock() {
        tick if tick.at.elapsed() > STUCK => unavailable("the daemon is stuck"),
        Tick { error: Some(error), .. } => unavailable(error),
        Tick { catalog: None, .. } => unavailable("no plans have been loaded yet"),
        _ => reply(StatusCode::OK, "ok\n"),
    }
}

async fn metrics(State(status): State<Arc<Status>>) -> Response {
    let catalog = status.last_tick.lock().catalog.clone().unwrap_or_default();
    let store = status.store.clone().lock_owned().await;
    let render = move || {
        store.check().and_then(|()| metrics::render(&catalog, &store, jiff::Timestamp::now()))
    };
    match tokio::task::spawn_blocking(render).await {
        Ok(Ok(text)) => reply(StatusCode::OK, text),
        Ok(Err(error)) => unavailable(error),
        Err(panic) => unavailable(panic),
    }
}

fn unavailable(reason: impl std::fmt::Display) -> Response {
    reply(StatusCode::SERVICE_UNAVAILABLE, format!("{reason}\n"))
}

fn reply(status: StatusCode, body: impl IntoResponse) -> Response {
    let content_type = (header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8");
    (status, [content_type, (header::CONNECTION, "close")], body).into_response()
}

/// Limits the number of connections and the time of each, which `axum::serve` does not.
struct LimitedListener {
    listener: TcpListener,
    slots: Arc<Semaphore>,
    timeout: Duration,
}

impl LimitedListener {
    async fn bind(address: SocketAddr, timeout: Duration) -> io::Result<Self> {
        let slots = Arc::new(Semaphore::new(MAX_CLIENTS));
        Ok(Self { listener: TcpListener::bind(address).await?, slots, timeout })
    }
}

impl Listener for LimitedListener {
    type Io = DuplexStream;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (DuplexStream, SocketAddr) {
        let (slot, timeout) = (self.slots.clone().acquire_owned().await, self.timeout);
        let (client, address) = Listener::accept(&mut self.listener).await;
        let (stream, server) = tokio::io::duplex(16 << 10);
        tokio::spawn(async move {
            _ = tokio::time::timeout(timeout, relay(client, server)).await;
            drop(slot);
        });
        (stream, address)
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.listener.local_addr()
    }
}

/// Copies both ways until the server has answered, or the client has left without a request.
///
/// A client such as `nc` closes its sending side after the request. The server is not told, since it would not answer.
async fn relay(mut client: TcpStream, server: DuplexStream) {
    let (mut from_client, mut to_client) = client.split();
    let (mut from_server, mut to_server) = tokio::io::split(server);
    tokio::select! {
        biased;
        _ = tokio::io::copy(&mut from_server, &mut to_client) => {}
        Ok(0) | Err(_) = tokio::io::copy(&mut from_client, &mut to_server) => {}
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::AsyncReadExt;

    use super::*;

    #[tokio::test]
    async fn silent_clients_are_disconnected_and_give_up_their_slots() {
        let loopback = ([127, 0, 0, 1], 0).into();
        let listener = LimitedListener::bind(loopback, Duration::from_millis(10)).await.unwrap();
        let address = listener.local_addr().unwrap();
        tokio::spawn(axum::serve(listener, axum::Router::new()).into_future());
        let mut clients = Vec::new();
        for _ in 0..=MAX_CLIENTS {
            clients.push(TcpStream::connect(address).await.unwrap());
        }
        for mut client in clients {
            assert_eq!(client.read(&mut [0]).await.unwrap(), 0);
        }
    }
}
