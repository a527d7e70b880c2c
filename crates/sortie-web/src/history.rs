//! Lists the runs and the audit entries that a person may see.

use jiff::Timestamp;
use sortie_journal::{AuditEntry, Role, RunFilter, RunQuery};
use sortie_project::times;

use crate::call::{Call, Fields, Run};
use crate::problem::Problem;

/// How many records are read at a time, for somebody who may see only some.
const BATCH: usize = 500;

/// Reads the filters of the history page and of `GET /api/runs`.
pub(crate) fn filter(call: &Call, query: &Fields) -> Result<RunFilter, Problem> {
    let mut filter = RunFilter::default();
    for (name, text) in query.pairs().iter().map(|(name, text)| (&**name, text.trim())) {
        let wrong =
            |why: &str| Problem::bad_request(format!("`{name}={text}` can't be used: {why}"));
        match name {
            _ if text.is_empty() => {}
            "host" | "plan" if text.contains('*') || text.ends_with('/') => {
                return Err(wrong("it takes one exact name"));
            }
            "plan" => {
                let plan = call.plan(text).map_or(text, |served| &served.name);
                filter.plan = call.snapshot.journal_names(plan, &call.site.daemon);
            }
            "host" => filter.host = Some(text.to_owned()),
            "user" => filter.user = Some(text.to_owned()),
            "before" => filter.before = Some(text.to_owned()),
            "since" => filter.since = Some(times::past(text).map_err(wrong)?),
            "until" => filter.until = Some(times::past(text).map_err(wrong)?),
            "changed" => {
                filter.changed = text.parse().map_err(|_| wrong("it must be true or false"))?
            }
            "status" => {
                let known = format!("it must be one of {}", RunFilter::STATUSES.join(", "));
                filter = filter.with_status(text).ok_or_else(|| wrong(&known))?;
            }
            "limit" => {}
            _ => return Err(wrong("there is no such filter")),
        }
    }
    Ok(filter)
}

/// The newest runs that match.
pub(crate) fn runs(call: &Call, mut filter: RunFilter, limit: usize) -> Result<Vec<Run>, Problem> {
    filter.projects = call.snapshot.shown_projects();
    let (mut runs, mut batch) = (Vec::new(), limit);
    loop {
        let found = call.site.store().runs(RunQuery::Matching { filter: &filter, limit: batch })?;
        filter.before = found.last().filter(|_| found.len() == batch).map(|run| run.id.clone());
        runs.extend(found.into_iter().filter_map(|run| call.visible(run)).take(limit - runs.len()));
        if runs.len() == limit || filter.before.is_none() {
            return Ok(runs);
        }
        batch = BATCH;
    }
}

pub(crate) fn runs_of_plan(call: &Call, plan: &str, limit: usize) -> Result<Vec<Run>, Problem> {
    let plan = call.snapshot.journal_names(plan, &call.site.daemon);
    runs(call, RunFilter { plan, ..RunFilter::default() }, limit)
}

/// The newest entries before the time in the query's `before`.
pub(crate) fn audit(call: &Call, limit: usize) -> Result<Vec<AuditEntry>, Problem> {
    let before =
        call.query().get("before").map(times::past).transpose().map_err(Problem::bad_request)?;
    let (mut entries, mut before, store) =
        (Vec::new(), before.unwrap_or(Timestamp::MAX), call.site.store());
    loop {
        let found = store.audit().before(before, BATCH)?;
        let is_last = found.len() < BATCH;
        for mut entry in found {
            before = entry.at;
            if !call.snapshot.shows_project(entry.project.as_deref()) {
                continue;
            }
            if let (None, Some(run)) = (&entry.plan, &entry.run) {
                entry.plan = store.run(run)?.and_then(|run| call.snapshot.name_of_run(&run));
            }
            entries.extend(call.person.may(Role::Viewer, entry.plan.as_deref()).then_some(entry));
            if entries.len() == limit {
                return Ok(entries);
            }
        }
        if is_last {
            return Ok(entries);
        }
    }
}
