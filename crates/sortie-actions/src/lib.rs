//! The state actions, a folder each, and the file transfer that they share.
//!
//! An action says what to ask a host, and turns the answer into the [`Change`] that the host needs.
//! The engine sends both. So an action can't reach the run or the journal, and does not know
//! whether this is a dry run. Start reading at [`StateAction`], and at `user` for an example.

mod authorized_key;
mod copy;
mod cron;
mod download;
mod ensure;
mod fetch;
mod file;
mod find;
mod git;
mod group;
mod http;
mod line;
mod mount;
mod package;
mod replace;
mod repository;
mod service;
mod snippet;
mod stat;
mod sysctl;
mod template;
mod unpack;
mod user;

mod action;
mod arguments;
mod batch;
mod commands;
mod context;
mod definition;
mod edit;
mod error;
mod files;
mod library;
mod line_counts;
mod privacy;
mod probe;
mod shell;
mod sources;
mod step;
#[cfg(test)]
mod testing;
mod web;

use std::sync::LazyLock;

use sortie_plan::{ActionCall, Actions};
use sortie_syntax::template::LocalFiles;

pub use action::{Change, Prepared, Refresh, StateAction};
pub use batch::Batch;
pub use commands::Commands;
pub use context::{CompareContext, PendingModes};
pub use error::{ActionError, NOT_REFRESHED};
pub use files::{Download, DownloadSink, FileChanges, UploadFailure, UploadScript, UploadStream};
pub use line_counts::LineCounts;
pub use privacy::{holds_private_key, is_private_mode};
pub use probe::{Answer, Author, Probe};
pub use sources::{Exclusions, LocalWork, Reviewed, SourceReader, SourceVersion, Sources};
pub use step::StepContext;

use definition::Definition;

/// Every state action, in the order of the schema.
static DEFINITIONS: LazyLock<Vec<Definition>> = LazyLock::new(|| {
    vec![
        Definition::new(copy::arguments::declaration, copy::prepare),
        Definition::new(template::arguments::declaration, template::prepare),
        Definition::new(fetch::arguments::declaration, fetch::prepare).only_in_turn(),
        Definition::new(download::arguments::declaration, download::prepare).only_in_turn(),
        Definition::new(unpack::arguments::declaration, unpack::prepare).only_in_turn(),
        Definition::new(git::arguments::declaration, git::prepare).only_in_turn(),
        Definition::new(file::arguments::declaration, file::prepare),
        Definition::new(line::arguments::declaration, line::prepare),
        Definition::new(replace::arguments::declaration, replace::prepare),
        Definition::new(snippet::arguments::declaration, snippet::prepare),
        Definition::new(stat::arguments::declaration, stat::prepare),
        Definition::new(find::arguments::declaration, find::prepare),
        Definition::new(package::arguments::declaration, package::prepare),
        Definition::new(repository::arguments::declaration, repository::prepare).only_in_turn(),
        Definition::new(service::arguments::declaration, service::prepare),
        Definition::new(user::arguments::declaration, user::prepare),
        Definition::new(group::arguments::declaration, group::prepare),
        Definition::new(authorized_key::arguments::declaration, authorized_key::prepare),
        Definition::new(cron::arguments::declaration, cron::prepare),
        Definition::new(sysctl::arguments::declaration, sysctl::prepare),
        Definition::new(mount::arguments::declaration, mount::prepare),
        Definition::new(http::arguments::declaration, http::prepare).only_in_turn(),
        Definition::new(ensure::arguments::declaration, ensure::prepare).only_in_turn(),
    ]
});

/// The declarations that a plan is loaded with.
pub static ALL: LazyLock<Actions> = LazyLock::new(|| {
    Actions::new(DEFINITIONS.iter().map(|action| (action.declare)())).with_library(library::PLANS)
});

/// The key of each state action.
pub fn names() -> impl Iterator<Item = &'static str> {
    DEFINITIONS.iter().map(|action| action.name)
}

/// Whether the action's probes only read the host itself, and so may be sent before their step's turn.
pub fn can_look_ahead(call: &ActionCall) -> bool {
    DEFINITIONS.iter().any(|action| action.name == call.declaration.name && action.can_look_ahead)
}

/// Evaluates a step's arguments, and makes its action. It may block on local files.
pub fn prepare(call: &ActionCall, step: &StepContext) -> Prepared {
    let name = call.declaration.name;
    match DEFINITIONS.iter().find(|action| action.name == name) {
        Some(action) => {
            let (prepared, looked_up) = LocalFiles::read_during(|| (action.prepare)(call, step));
            let prepared = prepared?;
            looked_up
                .iter()
                .try_for_each(|(path, source)| step.sources.rendered(path, source).map(drop))?;
            Ok(prepared)
        }
        None => Err(ActionError::new(format!("`{name}` is not a state action"))),
    }
}
