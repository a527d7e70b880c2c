//! Holds one expectation against a run.

use std::collections::HashMap;
use std::sync::Arc;

use sortie_engine::Simulated;
use sortie_plan::test_file::{Match, Rendered, Verb};
use sortie_plan::{Graph, StepId};
use sortie_syntax::Expr;
use sortie_text::grouping::HostList;

use crate::names::{Expected, Found, HostSet};
use crate::trace::{Trace, Visit, hosts_of};

/// What happened instead.
pub(crate) struct Mismatch {
    pub message: String,
    /// The hosts that it is about.
    pub hosts: HostSet,
    /// The rendered text, which says more than the list of steps.
    pub text: Option<String>,
}

type Judged = Result<(), Mismatch>;

fn mismatch(message: String, hosts: HostSet) -> Judged {
    Err(Mismatch { message, hosts, text: None })
}

pub(crate) fn folded(hosts: &HostSet) -> String {
    if hosts.is_empty() {
        "no host".to_owned()
    } else {
        HostList(hosts.iter().cloned().collect()).within(100)
    }
}

pub(crate) async fn judge(expected: &Expected, run: &Simulated, trace: &Trace) -> Judged {
    match expected {
        Expected::Status(end) if end.to_string() == run.status.as_str() => Ok(()),
        Expected::Status(_) => mismatch(format!("the run ended as {}", run.status), HostSet::new()),
        Expected::HostsEnd(hosts, end) => {
            let ended = |host: &Arc<str>| trace.hosts.get(host).map(|status| status.as_str());
            let Some(other) = hosts.iter().map(ended).find(|it| *it != Some(&end.to_string()))
            else {
                return Ok(());
            };
            let hosts: HostSet = hosts.iter().filter(|it| ended(it) == other).cloned().collect();
            let what = other.map_or("took no part".to_owned(), |it| format!("ended as {it}"));
            mismatch(format!("{} {what}", folded(&hosts)), hosts)
        }
        Expected::Step(step, verb, hosts) => {
            let found = match verb {
                Verb::Ran => hosts_of(trace.runs(step, None)),
                Verb::Failed => hosts_of(trace.visits(step).filter(|it| it.has_failed())),
                Verb::Changed => hosts_of(trace.visits(step).filter(|it| it.result.changed)),
            };
            if found == *hosts {
                return Ok(());
            }
            let (title, on) = (&step.step().title, if *verb == Verb::Changed { "" } else { " on" });
            let message =
                format!("`{title}` {verb}{on} {}, not{on} {}", folded(&found), folded(hosts));
            mismatch(message, &found ^ hosts)
        }
        Expected::That { condition, hosts, inside: None } => {
            let hosts = hosts.clone().unwrap_or_else(|| run.hosts().map(Arc::from).collect());
            that(condition, Graph::ROOT, hosts.into_iter().map(|host| (host, &[][..])), run).await
        }
        Expected::That { condition, hosts, inside: Some(group) } => {
            let mut entered = trace.runs(group, hosts.as_ref());
            entered.retain(|it| it.task.items.len() == group.loop_depth());
            that(
                condition,
                group.id,
                entered.iter().map(|it| (it.task.host.clone(), &*it.task.items)),
                run,
            )
            .await
        }
        Expected::Text { of, step, hosts, how, text } => {
            let mut texts = HashMap::<_, Vec<_>>::new();
            for (task, text) in run.rendered.iter().filter(|(task, _)| task.step == step.key) {
                texts.entry(&task.host).or_default().push(&**text);
            }
            hosts_of(runs_on(step, hosts.as_ref(), trace)?).iter().try_for_each(|host| {
                let texts = texts.get(host).map_or(&[][..], Vec::as_slice);
                compare(*of, host, texts, *how, text).map_err(|mut found| {
                    found.text = found.text.map(|text| run.mask(&text));
                    found
                })
            })
        }
        Expected::Before(steps) => before(steps, trace),
        Expected::MostAtOnce(step, most) => match most_at_once(&trace.runs(step, None)) {
            found if found == *most as usize => Ok(()),
            found => {
                let message =
                    format!("the most hosts inside `{}` at once were {found}", step.step().title);
                mismatch(message, HostSet::new())
            }
        },
    }
}

/// `places` are hosts, each with the items of the group's loops.
async fn that(
    condition: &Expr,
    group: StepId,
    places: impl Iterator<Item = (Arc<str>, &[u32])>,
    run: &Simulated,
) -> Judged {
    let mut broken = HostSet::new();
    for (host, items) in places {
        match run.holds(condition, group, &host, items).await {
            Ok(true) => {}
            Ok(false) => _ = broken.insert(host),
            Err(why) => {
                return mismatch(
                    format!("this can't be evaluated on {host}: {why}"),
                    [host].into(),
                );
            }
        }
    }
    if broken.is_empty() {
        Ok(())
    } else {
        mismatch(format!("this does not hold on {}", folded(&broken)), broken)
    }
}

/// The step's visits on the hosts, all of which it must have run on.
fn runs_on<'a>(
    step: &Found,
    hosts: Option<&HostSet>,
    trace: &'a Trace,
) -> Result<Vec<&'a Visit>, Mismatch> {
    let (runs, title) = (trace.runs(step, hosts), &step.step().title);
    let missing = hosts.map(|hosts| hosts - &hosts_of(runs.clone())).unwrap_or_default();
    if !missing.is_empty() {
        mismatch(format!("`{title}` did not run on {}", folded(&missing)), missing)?;
    } else if runs.is_empty() {
        mismatch(format!("`{title}` ran on no host"), HostSet::new())?;
    }
    Ok(runs)
}

/// In a loop, one item's text must match, or with `lacks` every item's.
fn compare(of: Rendered, host: &Arc<str>, texts: &[&str], how: Match, wanted: &str) -> Judged {
    let trimmed = |text: &'_ str| text.trim_end_matches('\n').to_owned();
    let (holds, verb) = match how {
        Match::Is => (texts.iter().any(|it| trimmed(it) == trimmed(wanted)), "differs"),
        Match::Contains => (texts.iter().any(|it| it.contains(wanted)), "lacks this"),
        Match::Lacks => (!texts.iter().any(|it| it.contains(wanted)), "has this"),
    };
    if texts.is_empty() {
        return mismatch(format!("no {of} was rendered as text on {host}"), [host.clone()].into());
    } else if holds {
        return Ok(());
    }
    let mut shown = Vec::from_iter(texts.iter().map(|text| trimmed(text)));
    shown.dedup();
    let text = Some(format!("it is:\n{}", shown.join("\nor:\n")));
    Err(Mismatch { message: format!("the {of} on {host} {verb}"), hosts: HostSet::new(), text })
}

/// Steps that share hosts are compared on each of those. Any others, and steps with `hosts`, are compared across hosts.
fn before([first, second]: &[(Found, Option<HostSet>); 2], trace: &Trace) -> Judged {
    let earlier = runs_on(&first.0, first.1.as_ref(), trace)?;
    let later = runs_on(&second.0, second.1.as_ref(), trace)?;
    let is_by_host = first.1.is_none()
        && second.1.is_none()
        && !hosts_of(earlier.clone()).is_disjoint(&hosts_of(later.clone()));
    // In a loop that holds both steps, each item has its own turn.
    let depth = first.0.loops_shared_with(&second.0);
    let lane = |it: &Visit| {
        is_by_host.then(|| {
            (it.task.host.clone(), Vec::from_iter(it.task.items.iter().copied().take(depth)))
        })
    };
    // The visits are in the order of their ends, so the last of each lane stays.
    let last: HashMap<_, _> = earlier.iter().map(|it| (lane(it), *it)).collect();
    let mut pairs = later.iter().filter_map(|began| Some((last.get(&lane(began))?, began)));
    let Some((ended, began)) = pairs.find(|(ended, began)| began.start < Some(ended.end)) else {
        return Ok(());
    };
    let (a, b) = (&ended.task.host, &began.task.host);
    let message = format!(
        "`{}` began on {b} before `{}` had ended on {a}",
        second.0.step().title,
        first.0.step().title
    );
    mismatch(message, [a.clone(), b.clone()].into())
}

fn most_at_once(visits: &[&Visit]) -> usize {
    let edges = visits
        .iter()
        .flat_map(|it| [(it.start, 1, &it.task.host), (Some(it.end), -1, &it.task.host)]);
    let mut edges: Vec<_> = edges.collect();
    edges.sort();
    let (mut inside, mut most) = (HashMap::<_, i32>::new(), 0);
    for (_, change, host) in edges {
        *inside.entry(host).or_default() += change;
        if inside[host] == 0 {
            inside.remove(host);
        }
        most = most.max(inside.len());
    }
    most
}
