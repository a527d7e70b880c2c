//! Internal to sortie: the HTML report, and the site and API of `sortie serve`.
//!
//! A request passes the `gate`, which finds out who asks and applies the limits. `routes` names its handler, in `pages`
//! or `api`. A handler is a blocking function of a `Call`, and reaches a plan or a run only through that, which checks
//! the person's role. Whatever changes something is in `actions`. The server keeps no state that the journal lacks.

mod access;
mod actions;
mod address;
mod api;
mod cache;
mod call;
mod gate;
mod history;
mod limits;
mod listener;
mod live;
mod markup;
mod pages;
mod problem;
mod report;
mod routes;
mod server;
mod site;
mod snapshot;
mod views;

pub use access::Secret;
pub use address::Listen;
pub use report::report;
pub use routes::routes;
pub use server::Server;
pub use views::Timeline;
