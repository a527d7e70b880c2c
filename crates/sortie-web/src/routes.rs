//! Every route, with who may use it.

use axum::http::Method;
use axum::response::Response;
use sortie_journal::Action::{Approve, Cancel, Launch, Resume, SignOut, View};
use sortie_journal::Role::{Approver, Operator, Viewer};
use sortie_journal::{Action, Role};

use crate::access::oidc::CALLBACK;
use crate::api;
use crate::call::{Call, Request};
use crate::limits::Pool;
use crate::pages::{history, launch, overview, plans, resume, run, sign_in};
use crate::problem::Problem;

pub(crate) struct Route {
    pub method: Method,
    pub path: &'static str,
    pub handler: Handler,
    pub pool: Pool,
}

pub(crate) enum Handler {
    /// A step of signing in.
    Open(fn(&Request) -> Result<Response, Problem>),
    /// The action is what the audit log calls it.
    Guarded(Role, Action, Guarded),
}

type Guarded = fn(&Call) -> Result<Response, Problem>;

const fn get(path: &'static str, role: Role, handler: Guarded) -> Route {
    Route {
        method: Method::GET,
        path,
        handler: Handler::Guarded(role, View, handler),
        pool: Pool::Quick,
    }
}

const fn post(path: &'static str, role: Role, action: Action, handler: Guarded) -> Route {
    Route {
        method: Method::POST,
        path,
        handler: Handler::Guarded(role, action, handler),
        pool: if matches!(action, Approve | Cancel) { Pool::Urgent } else { Pool::Slow },
    }
}

const fn open(path: &'static str, handler: fn(&Request) -> Result<Response, Problem>) -> Route {
    Route { method: Method::GET, path, handler: Handler::Open(handler), pool: Pool::SignIn }
}

const fn slow(mut route: Route) -> Route {
    route.pool = Pool::Slow;
    route
}

pub(crate) static ROUTES: [Route; 30] = [
    open("/login", sign_in::begin),
    open(CALLBACK, sign_in::finish),
    post("/logout", Viewer, SignOut, sign_in::sign_out),
    get("/", Viewer, overview::page),
    get("/plans", Viewer, plans::list),
    slow(get("/plan", Viewer, plans::page)),
    slow(get("/launch", Operator, launch::page)),
    post("/launch/check", Operator, View, launch::check),
    post("/launch", Operator, Launch, launch::submit),
    get("/runs", Viewer, history::runs),
    slow(get("/host", Viewer, history::host)),
    get("/audit", Viewer, history::audit),
    get("/runs/{id}", Viewer, run::page),
    slow(get("/runs/{id}/output", Viewer, run::output)),
    post("/runs/{id}/run", Operator, Launch, run::follow_preview),
    post("/runs/{id}/approve", Approver, Approve, run::approve),
    post("/runs/{id}/cancel", Operator, Cancel, run::cancel),
    post("/runs/{id}/decide", Operator, Resume, resume::decide),
    post("/runs/{id}/resume", Operator, Resume, resume::submit),
    get("/api/openapi.json", Viewer, api::openapi),
    get("/api/plans", Viewer, api::plans),
    get("/api/audit", Viewer, api::audit),
    get("/api/runs", Viewer, api::runs),
    post("/api/runs", Operator, Launch, api::launch),
    slow(get("/api/runs/{id}", Viewer, api::run)),
    get("/api/runs/{id}/events", Viewer, api::events),
    get("/api/runs/{id}/questions", Viewer, api::questions),
    post("/api/runs/{id}/approve", Approver, Approve, api::approve),
    post("/api/runs/{id}/cancel", Operator, Cancel, api::cancel),
    post("/api/runs/{id}/resume", Operator, Resume, api::resume),
];

/// The daemon answers these, for anybody.
pub(crate) const MONITORING: [&str; 2] = ["/healthz", "/metrics"];

/// Lists every route as `METHOD PATH`.
pub fn routes() -> Vec<String> {
    let own = ROUTES.iter().map(|route| format!("{} {}", route.method, route.path));
    own.chain(MONITORING.map(|path| format!("GET {path}"))).collect()
}
