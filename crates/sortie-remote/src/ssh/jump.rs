//! One shared connection to each jump host.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use tokio::time::Instant;
use tracing::debug;

use super::link::Link;
use super::lock;
use super::route::Route;
use crate::{ConnectError, Stage};

/// An unused connection to a jump host is closed after one to two times this long.
const IDLE: Duration = Duration::from_secs(3);
const PAUSE_AFTER_REFUSAL: Duration = Duration::from_secs(30);

type Slot = tokio::sync::Mutex<State>;

#[derive(Default)]
enum State {
    #[default]
    Down,
    Up(Arc<Link>),
    Failed(ConnectError, Instant),
}

#[derive(Default)]
pub(super) struct Jumps(Mutex<HashMap<Arc<Route>, Arc<Slot>>>);

impl Jumps {
    /// Returns the open connection, or else opens a connection with `connect`.
    pub async fn get(
        &self,
        route: &Arc<Route>,
        connect: impl Future<Output = Result<Link, ConnectError>>,
    ) -> Result<Arc<Link>, ConnectError> {
        let asked = Instant::now();
        let slot = Arc::clone(lock(&self.0).entry(Arc::clone(route)).or_default());
        let mut state = slot.lock().await;
        match &*state {
            State::Up(link) if !link.is_closed() => return Ok(Arc::clone(link)),
            // Callers that waited for an attempt share its failure.
            State::Failed(error, at) if *at + pause_after(error) >= asked => {
                debug!(address = route.settings.host, stage = ?error.stage, "the jump host has just failed");
                return Err(through(route, error));
            }
            _ => {}
        }
        match connect.await {
            Ok(link) => {
                let link = Arc::new(link);
                *state = State::Up(Arc::clone(&link));
                tokio::spawn(close_when_idle(Arc::downgrade(&slot), Arc::downgrade(&link)));
                Ok(link)
            }
            Err(error) => {
                let reported = through(route, &error);
                *state = State::Failed(error, Instant::now());
                Err(reported)
            }
        }
    }
}

/// A refused login is not repeated for every host behind the jump host, because that could get us banned.
fn pause_after(error: &ConnectError) -> Duration {
    if error.stage == Stage::Login && !error.transient {
        PAUSE_AFTER_REFUSAL
    } else {
        Duration::ZERO
    }
}

fn through(route: &Route, error: &ConnectError) -> ConnectError {
    if error.stage == Stage::Jump {
        return error.clone();
    }
    ConnectError {
        stage: Stage::Jump,
        message: format!("{}: {error}", route.settings.host),
        ..error.clone()
    }
}

async fn close_when_idle(slot: Weak<Slot>, watched: Weak<Link>) {
    let mut was_idle = false;
    loop {
        tokio::time::sleep(IDLE).await;
        let Some(slot) = slot.upgrade() else { return };
        let mut state = slot.lock().await;
        let link = match &*state {
            State::Up(link) if std::ptr::eq(Arc::as_ptr(link), watched.as_ptr()) => link,
            _ => return,
        };
        // Every tunnel holds a reference to the link, and so does a caller that is about to open a tunnel.
        let idle = Arc::strong_count(link) == 1;
        if idle && was_idle {
            link.close().await;
            *state = State::Down;
            return;
        }
        was_idle = idle;
    }
}
