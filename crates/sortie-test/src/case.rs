//! Runs one case, as often as it asks for.

use std::time::{Duration, Instant};

use sortie_engine::{Job, Simulated};
use sortie_plan::test_file::{Attempt, Name, RunEnd, Spanned};
use sortie_project::{Compiled, Recipe};
use sortie_syntax::{Diagnostic, Diagnostics};

use crate::judge::{folded, judge};
use crate::names::{Expected, Found, HostSet, Names};
use crate::places::{Place, places_to_fail};
use crate::scenario::{Attempts, Given, Scenario};
use crate::trace::Trace;

/// More broken runs than this say nothing new.
const MOST_REPORTED: usize = 3;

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
    /// How many runs it took, counting one for each failure that was tried.
    pub runs: usize,
    /// It has passed if there are none.
    pub failures: Diagnostics,
    /// What it has left untested.
    pub notes: Vec<String>,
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
        let (name, duration) = (self.name.value.clone(), Duration::ZERO);
        let mut verdict =
            Verdict { name, runs: 1, failures: Diagnostics::new(), notes: Vec::new(), duration };
        let ended = runtime.block_on(self.run_all(&mut verdict));
        verdict.failures.extend(ended.err().into_iter().flatten());
        Ok(Verdict { duration: began.elapsed(), ..verdict })
    }

    async fn run_all(&self, verdict: &mut Verdict) -> Result<(), Diagnostics> {
        let (run, trace) = self.simulate(self.given.clone(), "").await?;
        if let Some(hosts) =
            self.given.later_hosts.iter().find(|it| !it.value.is_subset(&trace.added))
        {
            let message =
                format!("no included plan ran on {}", folded(&(&hosts.value - &trace.added)));
            return Err(failed(message)
                .at(&hosts.span, "")
                .help("name each of those hosts, or leave `hosts` out")
                .into());
        }
        let unused = self.given.failures.iter().filter(|it| {
            let (step, hosts) = &it.value;
            !trace.visits(step).any(|visit| {
                visit.start.is_some()
                    && hosts.as_ref().is_none_or(|it| it.contains(&visit.task.host))
            })
        });
        verdict.notes.extend(unused.map(|it| {
            format!("line {} gives a result to a step that did not run", it.span.line())
        }));
        if self.for_every_failure {
            // What must hold after every failure must hold without one, unless the case says that the run fails.
            let must_fail =
                self.expect.iter().any(|it| matches!(it.value, Expected::Status(RunEnd::Failed)));
            let always = self
                .expect
                .iter()
                .filter(|it| !must_fail && matches!(it.value, Expected::That { .. }));
            verdict.failures = self.judge(always, &run, &trace, "if no step fails, ").await;
            return self.fail_each_step(&trace, verdict).await;
        }
        verdict.failures = self.judge(&self.expect, &run, &trace, "").await;
        // Steps take the same time, so two that nothing orders may end in order by chance.
        let has_passed = verdict.failures.is_empty();
        for expected in self.expect.iter().filter(|_| has_passed) {
            let Expected::Before([(first, hosts), _]) = &expected.value else { continue };
            let when = format!("if `{}` is slow, ", first.step().title);
            let (run, trace) = self.simulate(self.given.with_slow(first, hosts), &when).await?;
            verdict.failures.extend(self.judge([expected], &run, &trace, &when).await);
        }
        Ok(())
    }

    async fn fail_each_step(
        &self,
        trace: &Trace,
        verdict: &mut Verdict,
    ) -> Result<(), Diagnostics> {
        let steps = self.names.steps.iter().filter(|it| it.can_fail() && !it.cleans_up);
        let (tried, untried): (Vec<_>, Vec<_>) =
            steps.partition(|it| !trace.runs(it, None).is_empty());
        if tried.is_empty() {
            let story = trace.describe(&self.names, &HostSet::new());
            return Err(failed("no step ran that could fail")
                .at(&self.name.span, "")
                .help(story)
                .into());
        }
        let untried = Vec::from_iter(untried.iter().map(|it| format!("`{}`", it.step().title)));
        verdict.notes.extend(
            (!untried.is_empty())
                .then(|| format!("not tried, since they did not run: {}", untried.join(", "))),
        );
        let mut broken = 0;
        for step in tried {
            if broken == MOST_REPORTED {
                break;
            }
            for place in places_to_fail(step, trace) {
                verdict.runs += 1;
                let found = self.run_failing(step, place).await.unwrap_or_else(|errors| errors);
                if !found.is_empty() {
                    verdict.failures.extend(
                        found.into_iter().map(|it| it.at(&step.step().span, "the step that fails")),
                    );
                    broken += 1;
                    break;
                }
            }
        }
        Ok(())
    }

    async fn run_failing(
        &self,
        step: &Found,
        (hosts, item): Place,
    ) -> Result<Diagnostics, Diagnostics> {
        let at_item = item.map(|(_, position)| format!(" at item {position}")).unwrap_or_default();
        let when = format!("if `{}` fails on {}{at_item}, ", step.step().title, folded(&hosts));
        let (mut given, each) =
            (self.given.clone(), vec![Attempt { failed: Some(true), ..Attempt::default() }]);
        given.add_attempts(step.key.to_string(), Some(hosts), Attempts { item, each });
        let (run, trace) = self.simulate(given, &when).await?;
        Ok(self.judge(&self.expect, &run, &trace, &when).await)
    }

    /// It is an error if the run stops for want of a fact or at a template, short of what the case is about.
    async fn simulate(&self, given: Given, when: &str) -> Result<(Simulated, Trace), Diagnostics> {
        // Splay and jitter are random, and a case must end the same way each time.
        fastrand::seed(0);
        let (job, scenario) =
            (Job::from_compiled(self.recipe.clone(), self.compiled.clone()), Scenario::new(given));
        let run = job.simulate(scenario.clone()).await;
        let without_facts = scenario.without_facts.lock();
        if !without_facts.is_empty() {
            let message = format!(
                "{when}the plan reads the facts of {}, and the case gives none",
                folded(&without_facts)
            );
            let help = "add an entry to `given`, such as `{facts: {os: {family: debian}}}`";
            return Err(failed(message).at(&self.name.span, "").help(help).into());
        }
        let mut run = run.map_err(sortie_engine::Error::into_diagnostics)?;
        let trace = Trace::of(std::mem::take(&mut run.events));
        if let Some((host, failure)) = &trace.broken_template {
            let mut problem = failed(format!(
                "{when}a template can't be rendered on {host}: {}",
                failure.message
            ))
            .help("if it reads what a step or a host reports, give that in `given`");
            problem.labels.extend(failure.diagnostic.iter().flat_map(|it| it.labels.clone()));
            return Err(problem.at(&self.name.span, "in this case").into());
        }
        Ok((run, trace))
    }

    /// `when` begins each message.
    async fn judge(
        &self,
        expect: impl IntoIterator<Item = &Spanned<Expected>>,
        run: &Simulated,
        trace: &Trace,
        when: &str,
    ) -> Diagnostics {
        let mut failures = Diagnostics::new();
        let mut is_described = false;
        for Spanned { value, span } in expect {
            let Err(found) = judge(value, run, trace).await else { continue };
            let mut failure = failed(format!("{when}{}", found.message)).at(span, "expected");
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

fn failed(message: impl Into<String>) -> Diagnostic {
    Diagnostic::error("test::failed", message)
}
