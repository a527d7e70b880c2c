//! Runs one case, as often as it asks for.

use std::time::{Duration, Instant};

use sortie_engine::{Job, Simulated};
use sortie_plan::test_file::{Attempt, Expectation, Name, Spanned};
use sortie_project::{Compiled, Recipe};
use sortie_syntax::{Diagnostic, Diagnostics};

use crate::judge::{folded, judge};
use crate::names::{Found, HostSet, Names};
use crate::scenario::{Given, Scenario};
use crate::trace::{Trace, hosts_of};

/// With more hosts than this, a step fails alone only on the first and the last.
const MOST_TRIED_ALONE: usize = 10;
/// More broken runs than this say nothing new.
const MOST_REPORTED: usize = 3;

pub(crate) type Expected = Expectation<Found, HostSet>;

pub struct Case {
    pub name: Name,
    pub(crate) recipe: Recipe,
    pub(crate) compiled: Compiled,
    pub(crate) names: Names,
    pub(crate) given: Given,
    pub(crate) for_every_failure: bool,
    pub(crate) expect: Vec<Spanned<Expected>>,
}

/// How a case ended.
pub struct Verdict {
    pub name: String,
    /// How many runs were held against its expectations.
    pub runs: usize,
    /// It has passed if there are none.
    pub failures: Diagnostics,
    pub duration: Duration,
}

impl Case {
    pub fn run(&self) -> Result<Verdict, Diagnostic> {
        let began = Instant::now();
        // A paused clock jumps to the next timer whenever every task waits.
        let runtime =
            tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
        let runtime = runtime
            .map_err(|it| Diagnostic::error("system::runtime", format!("cannot start: {it}")))?;
        let (runs, failures) =
            runtime.block_on(self.run_all()).unwrap_or_else(|errors| (1, errors));
        Ok(Verdict { name: self.name.value.clone(), runs, failures, duration: began.elapsed() })
    }

    async fn run_all(&self) -> Result<(usize, Diagnostics), Diagnostics> {
        let (run, trace) = self.simulate(self.given.clone()).await?;
        // A host that stops at a template has not come to what the case is about.
        if let Some((host, failure)) = &trace.broken_template {
            let message = format!("a template can't be rendered on {host}");
            let problem =
                Diagnostic::error("test::failed", format!("{message}: {}", failure.message));
            let mut problem =
                problem.help("if it reads what a step or a host reports, give that in `given`");
            problem.labels.extend(failure.diagnostic.iter().flat_map(|it| it.labels.clone()));
            return Err(problem.at(&self.name.span, "in this case").into());
        }
        if !self.for_every_failure {
            return Ok((1, self.judge(&run, &trace, "").await));
        }
        let (mut runs, mut broken, mut failures) = (0, 0, Diagnostics::new());
        for step in self.names.steps.iter().filter(|it| it.can_fail() && !it.cleans_up) {
            for hosts in places_to_fail(hosts_of(trace.runs(step, None))) {
                let when = format!("if `{}` fails on {}, ", step.step().title, folded(&hosts));
                let (mut given, failed) = (self.given.clone(), Some(true));
                given.add_attempts(
                    step.key.to_string(),
                    Some(hosts),
                    vec![Attempt { failed, ..Attempt::default() }],
                );
                let (run, trace) = self.simulate(given).await?;
                let found = self.judge(&run, &trace, &when).await;
                runs += 1;
                if !found.is_empty() {
                    failures.extend(
                        found.into_iter().map(|it| it.at(&step.step().span, "the step that fails")),
                    );
                    broken += 1;
                    break;
                }
            }
            if broken == MOST_REPORTED {
                break;
            }
        }
        if runs == 0 {
            let problem = Diagnostic::error("test::failed", "no step ran that could fail");
            failures.push(
                problem.at(&self.name.span, "").help(trace.describe(&self.names, &HostSet::new())),
            );
        }
        Ok((runs, failures))
    }

    async fn simulate(&self, given: Given) -> Result<(Simulated, Trace), Diagnostics> {
        // Splay and jitter are random, and a case must end the same way each time.
        fastrand::seed(0);
        let (job, scenario) =
            (Job::from_compiled(self.recipe.clone(), self.compiled.clone()), Scenario::new(given));
        let run = job.simulate(scenario.clone()).await;
        let without_facts = scenario.without_facts.lock();
        if !without_facts.is_empty() {
            let message = format!(
                "the plan reads the facts of {}, and the case gives none",
                folded(&without_facts)
            );
            let help = "add an entry to `given`, such as `{facts: {os: {family: debian}}}`";
            return Err(Diagnostic::error("test::failed", message)
                .at(&self.name.span, "")
                .help(help)
                .into());
        }
        let mut run = run.map_err(sortie_engine::Error::into_diagnostics)?;
        let trace = Trace::of(std::mem::take(&mut run.events));
        Ok((run, trace))
    }

    /// `when` begins each message.
    async fn judge(&self, run: &Simulated, trace: &Trace, when: &str) -> Diagnostics {
        let mut failures = Diagnostics::new();
        let mut is_described = false;
        for Spanned { value, span } in &self.expect {
            let Err(found) = judge(value, run, trace).await else { continue };
            let mut failure = Diagnostic::error("test::failed", format!("{when}{}", found.message))
                .at(span, "expected");
            let describe = || {
                (!std::mem::replace(&mut is_described, true))
                    .then(|| trace.describe(&self.names, &found.hosts))
            };
            failure.help = found.text.or_else(describe);
            failures.push(failure);
        }
        failures
    }
}

/// A step fails on one host while the others go on, and then on all of them.
fn places_to_fail(hosts: HostSet) -> Vec<HostSet> {
    let is_tried = |(index, _): &(usize, _)| {
        hosts.len() <= MOST_TRIED_ALONE || [0, hosts.len() - 1].contains(index)
    };
    let alone = hosts.iter().enumerate().filter(is_tried).map(|(_, host)| [host.clone()].into());
    alone.chain((hosts.len() > 1).then(|| hosts.clone())).collect()
}
