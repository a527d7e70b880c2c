//! What a notification says.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::{Value as Json, json};
use sortie_journal::event::{HostStatus, RunStatus, TaskResult};
use sortie_journal::report::{Drift, RunReport};
use sortie_plan::Occasion;
use sortie_project::PlanName;
use sortie_syntax::mask::Masker;
use sortie_syntax::{Diagnostics, Value, printable, value};

/// How many failures or drifted hosts the body holds, and how many failed hosts its `text` names.
const FAILURES: usize = 10;
const NAMED_HOSTS: usize = 3;
const EXCERPT_CHARACTERS: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Ok,
    Failed,
    Interrupted,
    Drift,
    /// The run failed before any step.
    Invalid,
    Skipped,
    /// The daemon rejected an edit or a commit.
    Rejected,
    /// The daemon cannot start any run.
    Stalled,
}

impl Verdict {
    pub fn of(report: &RunReport) -> Self {
        match report.status {
            RunStatus::Ok if report.drift => Self::Drift,
            RunStatus::Ok => Self::Ok,
            RunStatus::Failed => Self::Failed,
            _ => Self::Interrupted,
        }
    }

    /// Whether this is the result of trying to run the plan. Only such results decide whether the next run is a
    /// recovery.
    pub(crate) fn is_run_result(self) -> bool {
        !matches!(self, Self::Skipped | Self::Rejected | Self::Stalled)
    }

    /// The verdict's name in the body, and its wording in `text`.
    fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::Ok => ("ok", "succeeded"),
            Self::Failed => ("failed", "failed"),
            Self::Interrupted => ("interrupted", "was interrupted"),
            Self::Drift => ("drift", "found drift"),
            Self::Invalid => ("invalid", "failed before any step"),
            Self::Skipped => ("skipped", "was skipped"),
            Self::Rejected => ("rejected", "is not scheduled in its latest version"),
            Self::Stalled => ("stalled", "can't start, since the scheduler's journal has failed"),
        }
    }
}

pub struct Message {
    pub plan: PlanName,
    pub verdict: Verdict,
    pub dry_run: bool,
    pub scheduled_at: Option<Timestamp>,
    pub commit: Option<String>,
    pub reason: Option<String>,
    pub run: Option<String>,
    started_at: Timestamp,
    changed: bool,
    duration_s: f64,
    counts: BTreeMap<HostStatus, usize>,
    failures: Vec<HostFailure>,
    drift: Drift,
}

struct HostFailure {
    host: String,
    step: Option<String>,
    message: String,
    stderr: String,
}

impl Message {
    pub fn new(plan: &PlanName, verdict: Verdict) -> Self {
        Self {
            plan: plan.clone(),
            verdict,
            dry_run: false,
            scheduled_at: None,
            commit: None,
            reason: None,
            run: None,
            started_at: Timestamp::now(),
            changed: false,
            duration_s: 0.0,
            counts: BTreeMap::new(),
            failures: Vec::new(),
            drift: Drift::default(),
        }
    }

    pub fn of_run(plan: &PlanName, report: &RunReport) -> Self {
        Self {
            dry_run: report.dry_run,
            scheduled_at: report.info.scheduled_at,
            commit: report.info.git.as_ref().map(|git| git.commit.clone()),
            reason: report.error.clone(),
            run: Some(report.run.clone()),
            started_at: report.started_at,
            changed: report.changed,
            duration_s: report.duration_s,
            counts: report.counts(),
            failures: failures_of(report),
            drift: Drift::of(report),
            ..Self::new(plan, Verdict::of(report))
        }
    }

    pub(crate) fn occasions(&self, had_failed: bool) -> Vec<Occasion> {
        let ok = self.verdict == Verdict::Ok;
        let skipped = self.verdict == Verdict::Skipped;
        let all = [
            (Occasion::Failure, !ok && !skipped),
            (Occasion::Recovery, ok && had_failed),
            (Occasion::Success, ok),
            (Occasion::Change, self.changed || self.verdict == Verdict::Drift),
            (Occasion::Skipped, skipped),
        ];
        all.into_iter().filter_map(|(occasion, applies)| applies.then_some(occasion)).collect()
    }

    /// The value of `run` in templates when no run started.
    pub(crate) fn as_run_value(&self) -> Value {
        let time = |at: Timestamp| format!("{at:.0}");
        value::from_json(&json!({
            "id": self.run,
            "started_at": time(self.started_at),
            "scheduled_at": self.scheduled_at.map(time),
            "dry_run": self.dry_run,
            "status": self.verdict.words().0,
            "hosts": {},
        }))
    }

    pub(crate) fn body(&self, occasions: &[Occasion], masker: &Masker) -> Json {
        let excerpt = |text: &str| {
            let masked = masker.mask(text);
            let start =
                masked.char_indices().rev().nth(EXCERPT_CHARACTERS - 1).map_or(0, |(at, _)| at);
            printable(masked[start..].trim_end()).into_owned()
        };
        let failures = self.failures.iter().map(|failure| {
            json!({
                "host": excerpt(&failure.host),
                "step": failure.step.as_deref().map(excerpt),
                "message": excerpt(&failure.message),
                "stderr": excerpt(&failure.stderr),
            })
        });
        let drift = self.drift.hosts.iter().take(FAILURES).map(|(host, steps)| {
            let titles: Vec<_> = steps.iter().map(|key| excerpt(&self.drift.titles[key])).collect();
            let steps: Vec<_> = steps.iter().map(|key| excerpt(key)).collect();
            json!({"host": excerpt(host), "steps": steps, "titles": titles})
        });
        json!({
            "format": 1,
            "text": self.text(occasions.contains(&Occasion::Recovery), masker),
            "plan": excerpt(&self.plan.shown),
            "status": self.verdict.words().0,
            "when": occasions.iter().map(ToString::to_string).collect::<Vec<_>>(),
            "run": self.run,
            "counts": self.counts,
            "changed": self.changed,
            "dry_run": self.dry_run,
            "duration_s": self.duration_s,
            "scheduled_at": self.scheduled_at,
            "commit": self.commit,
            "reason": self.reason.as_deref().map(excerpt),
            "failures": failures.collect::<Vec<_>>(),
            "drift": drift.collect::<Vec<_>>(),
        })
    }

    /// Each chat service reads this text as its own kind of markup. So it contains nothing that a host or a program
    /// printed, and names keep only the characters that are special to none of them.
    fn text(&self, recovered: bool, masker: &Masker) -> String {
        let plain = |name: &str| -> String {
            let is_inert =
                |character: char| character.is_alphanumeric() || ".,-_/ ".contains(character);
            masker
                .mask(name)
                .replace(": ", " ")
                .chars()
                .take(200)
                .map(|it| if is_inert(it) { it } else { '?' })
                .collect()
        };
        let verb = if recovered { "recovered" } else { self.verdict.words().1 };
        let mut text = format!("sortie: {} {verb}", plain(&self.plan.shown));
        if !self.failures.is_empty() {
            let named: Vec<_> = self
                .failures
                .iter()
                .take(NAMED_HOSTS)
                .map(|failure| plain(&failure.host))
                .collect();
            let more = if self.failures.len() > NAMED_HOSTS { " and more" } else { "" };
            text += &format!(" on {}{more}", named.join(", "));
        }
        if let (Verdict::Skipped, Some(reason)) = (self.verdict, &self.reason) {
            text += &format!(": {reason}");
        }
        if !self.counts.is_empty() && self.verdict != Verdict::Drift {
            text += &format!(": {}", host_counts(&self.counts));
        }
        if !self.drift.hosts.is_empty() {
            let lead = if self.verdict == Verdict::Drift { "" } else { ", and found drift" };
            text += &format!("{lead} {}", self.drift.brief(plain));
        }
        text.extend(self.run.as_ref().map(|run| format!(" (run {run})")));
        text
    }
}

/// The first few errors, on one line. Excerpts of the plan are left out, because they may contain a webhook's URL.
pub fn brief(diagnostics: &Diagnostics) -> String {
    const SHOWN: usize = 5;
    let errors: Vec<_> = diagnostics.iter().filter(|diagnostic| diagnostic.is_error()).collect();
    let shown = errors
        .iter()
        .take(SHOWN)
        .map(|&error| Diagnostics::from(error.clone()).to_string().trim().to_owned());
    let more = (errors.len() > SHOWN).then(|| format!("and {} more", errors.len() - SHOWN));
    shown.chain(more).collect::<Vec<_>>().join("; ")
}

/// Formats counts as `198 ok, 2 failed`.
pub fn host_counts(counts: &BTreeMap<HostStatus, usize>) -> String {
    counts.iter().map(|(status, hosts)| format!("{hosts} {status}")).collect::<Vec<_>>().join(", ")
}

fn failures_of(report: &RunReport) -> Vec<HostFailure> {
    let in_step = |host: &str, (key, result): (&str, &TaskResult)| {
        let message = result.failure.as_ref()?.message.clone();
        Some(HostFailure {
            host: host.to_owned(),
            step: Some(key.to_owned()),
            message,
            stderr: result.stderr.clone(),
        })
    };
    let of_hosts =
        report.hosts.iter().filter(|(_, host)| host.status.is_failure()).map(|(name, host)| {
            report.failed_step(host).and_then(|step| in_step(name, step)).unwrap_or_else(|| {
                let message = host
                    .failure
                    .as_ref()
                    .map_or_else(|| host.status.to_string(), |it| it.message.clone());
                HostFailure { host: name.to_string(), step: None, message, stderr: String::new() }
            })
        });
    let of_finally = report.finally.iter().filter(|_| report.status != RunStatus::Ok);
    of_hosts
        .chain(
            of_finally
                .filter_map(|(key, step)| in_step("localhost", (&**key, step.failed_result()?))),
        )
        .take(FAILURES)
        .collect()
}
