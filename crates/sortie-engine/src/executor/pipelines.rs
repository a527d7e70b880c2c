//! Makes the pipelines in a plan's scripts report their failures.

use sortie_journal::event::Failure;
use sortie_remote::{Executable, Request};
use sortie_syntax::shell::{Purpose, with_pipefail};

/// Returns `request` with its script rewritten, if it has a script.
pub(crate) fn check_pipelines(mut request: Request, purpose: Purpose) -> Result<Request, Failure> {
    if let (Some(shell), Executable::Script { text, .. }) =
        (request.program.shell_name(), &mut request.program)
    {
        *text = with_pipefail(text, &shell, purpose)?;
    }
    Ok(request)
}
