//! A run's first and last lines.

use std::path::Path;

use sortie_journal::event::{HostStatus, RunInfo, RunKind, RunStatus};
use sortie_journal::report::{RunReport, StepReport};

use crate::format::{Style, count, fit, local_time, one_line, seconds};
use crate::wording::{compact, host_counts};

/// Names a run's plan or its command.
pub fn subject(
    kind: RunKind,
    plan: Option<&Path>,
    description: Option<&str>,
    folder: &Path,
) -> String {
    match (plan, kind) {
        (Some(plan), _) => {
            one_line(&plan.strip_prefix(folder).unwrap_or(plan).display().to_string())
        }
        (None, RunKind::Plan) => "a plan from standard input".to_owned(),
        (None, RunKind::Ping) => "ping".to_owned(),
        (None, RunKind::Facts) => "facts".to_owned(),
        (None, _) => format!("exec {}", fit(&one_line(description.unwrap_or_default()), 50)),
    }
}

pub fn first_line(info: &RunInfo) -> String {
    let verb = match (info.resumed, info.dry_run) {
        (true, _) => "Resuming",
        (_, true) => "Dry run of",
        _ => "Running",
    };
    let subject =
        subject(info.kind, info.plan.as_deref(), info.description.as_deref(), &info.folder);
    let run = Style::Dim.paint(format!("· run {}", info.run));
    format!("{verb} {} on {} {run}", Style::Bold.paint(subject), count(info.hosts.len(), "host"))
}

pub fn is_resumable(info: &RunInfo) -> bool {
    !info.dry_run && matches!(info.kind, RunKind::Plan | RunKind::Exec)
}

pub fn resume_hint(run: &str, flags: &str) -> String {
    format!("To go on from here: {}", Style::Bold.paint(format!("sortie resume {run}{flags}")))
}

/// Says what to do about a run that did not succeed. `flags` follow its id in a command.
pub fn advice(run: &RunReport, flags: &str) -> Option<String> {
    if run.was_taken_over() {
        return Some(format!(
            "To see how it goes on: {}",
            Style::Bold.paint(format!("sortie show {}{flags} --follow", run.run))
        ));
    }
    if !matches!(run.status, RunStatus::Failed | RunStatus::Interrupted) || !is_resumable(&run.info)
    {
        return None;
    }
    let mut advice = resume_hint(&run.run, flags);
    if run.hosts.values().any(|host| host.status == HostStatus::Unknown) {
        advice += "\nIt asks the hosts what became of unknown steps; `--rerun-unknown` starts again those that stay unknown.";
    }
    Some(advice)
}

/// Names a run's status. A dry run that found drift is not "ok".
pub fn status(status: RunStatus, drift: bool) -> &'static str {
    if status == RunStatus::Ok && drift { "drift" } else { status.as_str() }
}

/// Counts the hosts by status, and gives the time taken.
pub fn last_line(run: &RunReport) -> String {
    let hosts_with = |test: fn(&StepReport) -> bool| {
        run.hosts.values().filter(|host| host.steps.values().any(test)).count()
    };
    let (mark, state) = match run.status {
        RunStatus::Ok => (Style::Green.paint("✓"), ""),
        RunStatus::Running => (Style::Cyan.paint("…"), "Still running. "),
        RunStatus::Interrupted => (Style::Yellow.paint("!"), "Interrupted. "),
        _ => (Style::Red.paint("✗"), ""),
    };
    let mut parts =
        vec![format!("{}: {}", count(run.hosts.len(), "host"), host_counts(&run.counts()))];
    if run.dry_run {
        parts.push(match hosts_with(StepReport::has_drift) {
            0 if run.status == RunStatus::Ok => "dry run, no drift".to_owned(),
            // A step that was never compared may have drifted.
            0 => "dry run, incomplete".to_owned(),
            hosts => format!("dry run, {}", Style::Yellow.paint(format!("drift on {hosts}"))),
        });
    } else if run.info.kind == RunKind::Plan {
        parts.push(format!("{} changed", hosts_with(|step| step.result.changed)));
    }
    parts.push(seconds(run.duration_s));
    format!("{mark} {state}{}", parts.join(" · "))
}

pub fn params(params: &serde_json::Map<String, serde_json::Value>) -> String {
    params
        .iter()
        .map(|(name, value)| format!("{name}={}", compact(value)))
        .collect::<Vec<_>>()
        .join(" ")
}

/// Says what was run, by whom and when, as pairs of a name and a line.
pub fn metadata(run: &RunReport) -> Vec<(&'static str, String)> {
    let info = &run.info;
    let git = info
        .git
        .as_ref()
        .map(|git| format!("{}{}", git.commit, if git.dirty { ", with changes" } else { "" }));
    let rows = [
        ("project", info.project.as_ref().map(|project| project.name.clone())),
        ("plan", info.plan.as_ref().map(|plan| plan.display().to_string())),
        (if info.plan.is_some() { "about" } else { "command" }, info.description.clone()),
        ("params", Some(params(&info.params)).filter(|params| !params.is_empty())),
    ];
    let sessions = run.sessions.iter().enumerate().map(|(index, (at, operator, folder))| {
        let text = format!("{} by {operator} in {}", local_time(*at), folder.display());
        (if index == 0 { "started" } else { "resumed" }, Some(text))
    });
    let rest = [("scheduled", info.scheduled_at.map(local_time)), ("commit", git)];
    let rows = rows.into_iter().chain(sessions).chain(rest);
    rows.filter_map(|(name, text)| Some((name, one_line(&text?)))).collect()
}
