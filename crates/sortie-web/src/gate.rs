//! What every request passes: the checks of its host, its size, its origin, its sender and their rate.

use std::cell::RefCell;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::{RawPathParams, State};
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::Response;
use axum::routing::{MethodFilter, on};
use sortie_daemon::{Level, LogLine};
use sortie_journal::{Action, AuditEntry};

use crate::call::{Call, Request};
use crate::limits::MAX_BODY_BYTES;
use crate::problem::Problem;
use crate::routes::{Handler, MONITORING, ROUTES, Route};
use crate::site::Site;
use crate::snapshot::Snapshot;
use crate::{api, pages};

type HttpRequest = axum::extract::Request;

const BODY_TIMEOUT: Duration = Duration::from_secs(15);

pub(crate) fn router(site: Arc<Site>) -> Router {
    let mut router = site.daemon.monitoring_routes();
    for route in &ROUTES {
        let method =
            if route.method == Method::GET { MethodFilter::GET } else { MethodFilter::POST };
        let site = site.clone();
        let handler = move |path: RawPathParams, request: HttpRequest| {
            let id = path.iter().map(|(_, id)| id).collect();
            serve(site, route, id, request)
        };
        router = router.route(route.path, on(method, handler));
    }
    let unknown = |code: &'static str, message: &'static str| {
        move |request: HttpRequest| async move {
            let problem = Problem::new(code, message, "/api/openapi.json describes the API");
            refuse(request.uri().path(), None, None, &problem)
        }
    };
    router
        .fallback(unknown("serve::not_found", "there is no such page"))
        .method_not_allowed_fallback(unknown("serve::method", "this page takes another method"))
        .layer(middleware::from_fn_with_state(site, guard))
}

/// Checks the host of every request, and adds the headers of every response.
async fn guard(State(site): State<Arc<Site>>, request: HttpRequest, next: Next) -> Response {
    let (address, path) = (&site.access.address, request.uri().path());
    // A monitor may know each of several servers by a name of its own.
    let is_public = !address.is_loopback && MONITORING.contains(&path);
    let mut response = if is_public || address.is_own_host(request.headers()) {
        next.run(request).await
    } else {
        let help = "`sortie serve --url` gives it its name";
        let problem = Problem::new("serve::host", "the server does not go by this name", help);
        refuse(path, None, None, &problem)
    };
    let status = response.status();
    let headers = [
        (header::CONTENT_SECURITY_POLICY, Some(&**pages::POLICY)),
        (header::X_CONTENT_TYPE_OPTIONS, Some("nosniff")),
        (header::REFERRER_POLICY, Some("same-origin")),
        (header::CACHE_CONTROL, Some("no-store")),
        (header::WWW_AUTHENTICATE, (status == StatusCode::UNAUTHORIZED).then_some("Bearer")),
        (header::RETRY_AFTER, (status == StatusCode::TOO_MANY_REQUESTS).then_some("5")),
    ];
    let headers = headers
        .into_iter()
        .filter_map(|(name, text)| Some((name, HeaderValue::from_static(text?))));
    response.headers_mut().extend(headers);
    response
}

/// Without a request no plan is known, so no excerpt is shown.
fn refuse(
    path: &str,
    request: Option<&Request>,
    call: Option<&Call>,
    problem: &Problem,
) -> Response {
    let empty = Snapshot::default();
    let snapshot = request.map_or(&empty, |request| &request.snapshot);
    let problem = Problem { diagnostics: snapshot.redact(&problem.diagnostics), ..*problem };
    if path.starts_with("/api/") {
        api::refusal(&problem)
    } else {
        pages::problem::page(request, call, &problem)
    }
}

async fn serve(
    site: Arc<Site>,
    route: &'static Route,
    id: String,
    request: HttpRequest,
) -> Response {
    let (parts, body) = request.into_parts();
    let peer = parts.extensions.get::<SocketAddr>().map_or([0; 4].into(), SocketAddr::ip);
    let client = site.access.address.client(peer, &parts.headers);
    let answer = async {
        let body =
            tokio::time::timeout(BODY_TIMEOUT, axum::body::to_bytes(body, MAX_BODY_BYTES)).await;
        let body =
            body.map_err(|_| Problem::bad_request("the body did not arrive"))?.map_err(|_| {
                let message = format!("the body is larger than {} KiB", MAX_BODY_BYTES >> 10);
                Problem::new(
                    "serve::too_large",
                    message,
                    "keep large values in the plan's repository",
                )
            })?;
        let own = site.clone();
        let work = move || {
            let (snapshot, uri, headers) = (own.snapshot()?, parts.uri, parts.headers);
            Ok(answer(&Request { site: own, snapshot, uri, headers, body, id }, route, client))
        };
        site.limits.run(route.pool, work).await
    };
    answer.await.unwrap_or_else(|problem| refuse(route.path, None, None, &problem))
}

fn answer(request: &Request, route: &Route, client: IpAddr) -> Response {
    let (call, handler) = match route.handler {
        Handler::Open(handler) => {
            let answer = request.site.limits.count_stranger(client).and_then(|()| handler(request));
            return answer
                .unwrap_or_else(|problem| refuse(route.path, Some(request), None, &problem));
        }
        Handler::Guarded(role, action, handler) => {
            match admit(request, route, client, role, action) {
                Ok(call) => (call, handler),
                Err(problem) => return refuse(route.path, Some(request), None, &problem),
            }
        }
    };
    let answer = if call.person.has(call.role) { handler(&call) } else { Err(lacks_role(&call)) };
    answer.unwrap_or_else(|problem| {
        let AuditEntry { user, action, .. } = call.entry.borrow().clone();
        if action != Action::View {
            call.audit_refusal(&problem);
        } else if problem.status == StatusCode::FORBIDDEN
            && request.site.limits.count(&user, true).is_ok()
        {
            call.entry.borrow_mut().detail = Some(route.path.to_owned());
            call.audit_refusal(&problem);
        }
        refuse(route.path, Some(request), Some(&call), &problem)
    })
}

/// Finds out who asks.
fn admit<'a>(
    request: &'a Request,
    route: &Route,
    client: IpAddr,
    role: sortie_journal::Role,
    action: Action,
) -> Result<Call<'a>, Problem> {
    let Request { site, snapshot, headers, .. } = request;
    let proof = site.access.proof(headers);
    let person = proof.as_ref().map(|it| site.access.identify(&it.secret, snapshot)).transpose()?;
    let is_write = route.method != Method::GET;
    let (Some(proof), Some(person)) = (proof.clone(), person.flatten()) else {
        site.limits.count_stranger(client)?;
        let message = match &proof {
            Some(proof) if !proof.is_cookie => {
                "the token is unknown here, has expired or was revoked"
            }
            _ => "you have not signed in",
        };
        if is_write || proof.is_some_and(|proof| !proof.is_cookie) {
            let line =
                format!("{client}: {} {}: refused, since {message}", route.method, route.path);
            site.daemon.log(LogLine::new(Level::Warning, "request_refused", line));
        }
        let help = "a program sends `Authorization: Bearer TOKEN`, with a token from `sortie token create`";
        return Err(Problem::new("serve::anonymous", message, help));
    };
    let project = snapshot.project().map(str::to_owned);
    let entry = AuditEntry { project, ..AuditEntry::new(&person.operator, action) };
    site.limits.count(&entry.user, action != Action::View)?;
    let is_own = site.access.address.is_own_origin(headers).unwrap_or(!proof.is_cookie);
    let call = Call { request, person, proof, role, entry: RefCell::new(entry) };
    if is_write && !is_own {
        let help = format!("use the site's own pages, at {}", site.access.address.origin);
        let problem = Problem::new("serve::origin", "another site made this request", help);
        if action != Action::View {
            call.audit_refusal(&problem);
        }
        return Err(problem);
    }
    Ok(call)
}

/// Looks up what the request was about, since the audit log should say so.
fn lacks_role(call: &Call) -> Problem {
    let body = call.json::<serde_json::Value>().unwrap_or_default();
    match call.query().get("plan").or(body["plan"].as_str()) {
        Some(plan) => _ = call.plan(plan),
        None => _ = call.run(),
    }
    call.forbidden("")
}
