//! The site's pages, each a handler and a template.
//!
//! A page works without its script, except for the grid and the timeline. `site.js` fetches a page again, and replaces
//! the elements that have `data-live`.

pub(crate) mod history;
pub(crate) mod launch;
mod layout;
pub(crate) mod overview;
pub(crate) mod plans;
pub(crate) mod problem;
pub(crate) mod resume;
mod rows;
pub(crate) mod run;
pub(crate) mod sign_in;

pub(crate) use layout::POLICY;
