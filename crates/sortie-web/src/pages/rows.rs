//! What templates read of a run in a list, and of a diagnostic.

use jiff::Timestamp;
use serde_json::{Value, json};
use sortie_journal::event::RunStatus;
use sortie_syntax::{Diagnostic, Diagnostics};
use sortie_text::{clean, fit, one_line, seconds, summary, wording};

use crate::call::Run;

const MAX_DIAGNOSTICS: usize = 20;

pub(super) fn run(Run { summary: run, plan }: &Run) -> Value {
    let end = run.finished_at.or((run.status == RunStatus::Running).then(Timestamp::now));
    let subject = || summary::subject(run.kind, None, run.description.as_deref(), &run.folder);
    let last = run.operator();
    let people: Vec<_> = run.first_user.as_deref().into_iter().chain([last.name()]).collect();
    json!({
        "id": run.id,
        "plan": plan,
        "subject": plan.clone().unwrap_or_else(subject),
        "params": fit(&one_line(&summary::params(&run.params)), 80),
        "status": summary::status(run.status, run.drift),
        "dry_run": run.dry_run,
        "scheduled": run.scheduled_at.is_some(),
        "who": one_line(&people.join(", ")),
        "started_at": run.started_at,
        "took": end.map(|end| seconds(end.duration_since(run.started_at).as_secs_f64())),
        "hosts": clean(&wording::host_counts(&run.hosts)),
        "commit": run.git.as_ref().map(|git| json!({"id": git.commit, "dirty": git.dirty})),
    })
}

pub(super) fn runs(runs: &[Run]) -> Vec<Value> {
    runs.iter().map(run).collect()
}

/// The diagnostics must have been redacted.
pub(super) fn diagnostics(diagnostics: &Diagnostics) -> Vec<Value> {
    let describe = |diagnostic: &Diagnostic| {
        let places = diagnostic.labels.iter().map(|label| {
            json!({
                "place": format!("{}:{}:{}", label.file, label.line, label.column),
                "excerpt": clean(&label.excerpt),
                "label": clean(&label.label),
            })
        });
        json!({
            "severity": diagnostic.severity,
            "code": diagnostic.code,
            "message": clean(&diagnostic.message),
            "help": diagnostic.help.as_deref().map(clean),
            "places": Vec::from_iter(places),
        })
    };
    diagnostics.iter().take(MAX_DIAGNOSTICS).map(describe).collect()
}
