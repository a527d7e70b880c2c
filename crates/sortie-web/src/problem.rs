//! Why a request failed.

use axum::http::StatusCode;
use sortie_journal::JournalError;
use sortie_syntax::{Diagnostic, Diagnostics, minijinja};

#[derive(Debug, thiserror::Error)]
#[error("{}", sortie_notify::brief(diagnostics))]
pub(crate) struct Problem {
    pub status: StatusCode,
    pub diagnostics: Diagnostics,
}

impl Problem {
    pub fn new(code: &str, message: impl Into<String>, help: impl Into<String>) -> Self {
        Diagnostic::error(code, message).help(help).into()
    }

    pub fn bad_request(message: impl ToString) -> Self {
        Diagnostic::error("serve::request", message.to_string()).into()
    }

    pub fn code(&self) -> &str {
        self.diagnostics.iter().find(|it| it.is_error()).map_or("", |it| &it.code)
    }
}

fn status_of(code: &str) -> StatusCode {
    match code {
        "serve::anonymous" | "serve::sign_in" => StatusCode::UNAUTHORIZED,
        "serve::forbidden" | "serve::origin" | "journal::own_run" => StatusCode::FORBIDDEN,
        "serve::not_found" | "journal::no_such_run" => StatusCode::NOT_FOUND,
        "serve::method" => StatusCode::METHOD_NOT_ALLOWED,
        "serve::too_large" => StatusCode::PAYLOAD_TOO_LARGE,
        "serve::host" => StatusCode::MISDIRECTED_REQUEST,
        "serve::busy" => StatusCode::TOO_MANY_REQUESTS,
        "serve::provider" => StatusCode::BAD_GATEWAY,
        "serve::no_plans" | "journal::unreachable" | "journal::too_new" => {
            StatusCode::SERVICE_UNAVAILABLE
        }
        "serve::internal" | "schedule::system" | "schedule::source" | "journal::storage"
        | "journal::damaged" | "journal::rejected" => StatusCode::INTERNAL_SERVER_ERROR,
        "serve::stale_preview"
        | "serve::preview"
        | "serve::conflict"
        | "run::overlap"
        | "journal::run_is_over"
        | "journal::not_asked" => StatusCode::CONFLICT,
        _ if code.starts_with("resume::") => StatusCode::CONFLICT,
        _ => StatusCode::BAD_REQUEST,
    }
}

impl From<Diagnostics> for Problem {
    fn from(diagnostics: Diagnostics) -> Self {
        let problem = Self { status: StatusCode::BAD_REQUEST, diagnostics };
        Self { status: status_of(problem.code()), ..problem }
    }
}

impl From<Diagnostic> for Problem {
    fn from(diagnostic: Diagnostic) -> Self {
        Diagnostics::from(diagnostic).into()
    }
}

impl From<JournalError> for Problem {
    fn from(error: JournalError) -> Self {
        error.diagnostic().into()
    }
}

impl From<minijinja::Error> for Problem {
    fn from(error: minijinja::Error) -> Self {
        Diagnostic::error("serve::internal", format!("can't make the page: {error}")).into()
    }
}
