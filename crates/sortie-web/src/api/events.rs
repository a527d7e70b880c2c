//! `GET /api/runs/ID/events`

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::body::{Body, Bytes};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use sortie_journal::{Position, Role};
use tokio::sync::OwnedSemaphorePermit;

use crate::access::Secret;
use crate::address;
use crate::call::{Call, Run};
use crate::limits::Pool;
use crate::live::{Feed, Next};
use crate::problem::Problem;
use crate::site::Site;

/// This often a stream checks its credential again, and sends a comment, so that no proxy takes it for dead.
const HEARTBEAT: Duration = Duration::from_secs(10);

/// It reads only when its client has taken what was sent, so a client that stalls costs nothing.
struct Watcher {
    site: Arc<Site>,
    feed: Arc<Feed>,
    run: Run,
    secret: Secret,
    _slots: [OwnedSemaphorePermit; 2],
}

pub(crate) fn events(call: &Call) -> Result<Response, Problem> {
    let (run, query, site) = (call.run()?, call.query(), call.site.clone());
    let last = address::text(&call.headers, "last-event-id").filter(|id| !id.is_empty());
    let after = last.or(query.get("after")).map_or(Ok(0), str::parse).map(Position);
    let after = after.map_err(|_| Problem::bad_request("that is not the `id` of an event"))?;
    let feed = site.feeds.get(&run.summary.id);
    // This status tells a browser not to connect again.
    if matches!(feed.next(&site.daemon, &run.summary.id, after)?, Next::End) {
        return Ok(StatusCode::NO_CONTENT.into_response());
    }
    let _slots = site.limits.open_stream(&call.entry.borrow().user)?;
    let secret = call.proof.secret.clone();
    let watcher = Arc::new(Watcher { site, feed, run, secret, _slots });
    let events = stream::unfold((after, Instant::now()), move |place| watcher.clone().next(place));
    let body =
        stream::iter([Bytes::from("retry: 1000\n\n")]).chain(events).map(Ok::<_, Infallible>);
    // nginx would otherwise hold the events back.
    let headers =
        [(header::CONTENT_TYPE.as_str(), "text/event-stream"), ("x-accel-buffering", "no")];
    Ok((headers, Body::from_stream(body)).into_response())
}

/// A watcher's position, and the time of its last heartbeat.
type Place = (Position, Instant);

impl Watcher {
    async fn next(self: Arc<Self>, (after, heartbeat): Place) -> Option<(Bytes, Place)> {
        loop {
            let (this, is_due) = (self.clone(), heartbeat.elapsed() > HEARTBEAT);
            let work = move || match is_due {
                true => this.check_access(after),
                false => Ok(this.feed.next(&this.site.daemon, &this.run.summary.id, after)?),
            };
            match self.site.limits.run(Pool::Quick, work).await {
                Ok(Next::Events(text, last)) => {
                    return Some((text, (last, if is_due { Instant::now() } else { heartbeat })));
                }
                Ok(Next::Wait) => {}
                Err(problem) if problem.status == StatusCode::SERVICE_UNAVAILABLE => {}
                Ok(Next::End) | Err(_) => return None,
            }
            tokio::time::sleep(Feed::INTERVAL).await;
        }
    }

    fn check_access(&self, after: Position) -> Result<Next, Problem> {
        let person = self.site.access.identify(&self.secret, &*self.site.snapshot()?)?;
        let may_view = person.is_some_and(|it| it.may(Role::Viewer, self.run.plan.as_deref()));
        Ok(if may_view { Next::Events(":\n\n".into(), after) } else { Next::End })
    }
}
