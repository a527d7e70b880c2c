//! Evaluates every template that can be before the run, on the hosts that will evaluate it.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};
use sortie_inventory::fold;
use sortie_syntax::{Diagnostic, Diagnostics, Reference, Text, Value};

use super::sameness::Sameness;
use super::{Origin, closing_uses};
use crate::context::undecided;
use crate::plan::local_path;
use crate::written::{Role, Use, path_of};
use crate::{
    Action, Contexts, DECIDED_AT_RUN_TIME, Decision, Graph, HostId, Item, Live, Offline, Program,
    ScopeId, Site, StepId, decide,
};

pub(super) const MISSING_FILE: &str = "plan::missing_file";

const MAX_TASKS: usize = 10_000_000;

/// Like [`Offline`], but what a secret holds is not known either.
struct Unknowing;

impl Live for Unknowing {
    fn result(&self, step: StepId, host: HostId, items: &[u32]) -> Value {
        Offline.result(step, host, items)
    }

    fn facts(&self, host: HostId) -> Value {
        Offline.facts(host)
    }

    fn secret(&self, _: ScopeId, _: &str) -> Value {
        undecided("a secret")
    }

    fn run(&self) -> Value {
        Offline.run()
    }
}

/// A host that may reach a step, with the items of the loops round it. Visits whose items are the
/// same share them.
#[derive(Clone)]
struct Visit {
    host: HostId,
    items: Rc<[Item]>,
}

/// Where some templates stand.
#[derive(Clone, Copy)]
struct Place {
    step: StepId,
    scope: ScopeId,
}

struct Preflight<'a> {
    program: &'a Program,
    origins: &'a [Origin],
    contexts: Contexts,
    hosts_known: bool,
    sameness: Sameness,
    problems: &'a mut Diagnostics,
    files: IndexSet<PathBuf>,
    /// An earlier step may have made files on the controller.
    files_may_appear: bool,
    tasks: usize,
}

/// Reports what is bound to fail, and gives the local files that the steps send.
pub(super) fn run(
    program: &Arc<Program>,
    origins: &[Origin],
    hosts_known: bool,
    problems: &mut Diagnostics,
) -> Vec<PathBuf> {
    let mut preflight = Preflight {
        program,
        origins,
        contexts: Contexts::with_hosts(Arc::clone(program), Arc::new(Unknowing), hosts_known),
        hosts_known,
        sameness: Sameness::default(),
        problems,
        files: IndexSet::new(),
        files_may_appear: false,
        tasks: 0,
    };
    let graph = &program.graph;
    let actions = graph.ids().filter(|&step| graph[step].group.is_none());
    if preflight.count_tasks(Graph::ROOT, actions.map(|step| graph[step].hosts.len()).sum()) {
        preflight.tasks = 0;
        let controller = [Visit { host: program.inventory.localhost(), items: Rc::new([]) }];
        for root in std::iter::once(Graph::ROOT).chain(program.finally) {
            preflight.step(root, &controller);
        }
        let place = Place { step: Graph::ROOT, scope: ScopeId::ROOT };
        let notify = closing_uses(&program[ScopeId::ROOT].plan, Role::Notify);
        preflight.try_all(
            place,
            notify.filter(|_| !program.notify.is_empty()),
            controller.to_vec(),
        );
    }
    preflight.files.into_iter().collect()
}

impl<'a> Preflight<'a> {
    fn step(&mut self, id: StepId, arriving: &[Visit]) {
        let (program, origins) = (self.program, self.origins);
        let (node, step) = (&program.graph[id], &program[id]);
        if node.excluded || arriving.is_empty() || self.tasks > MAX_TASKS {
            return;
        }
        let place = Place { step: id, scope: step.scope };
        let uses = |roles: &'a [Role]| {
            origins[id.index()].written().uses.iter().filter(move |used| roles.contains(&used.role))
        };
        let mut visits = arriving.to_vec();
        if node.own_targets && self.hosts_known {
            // A host that facts may yet rule out is checked when they have not.
            let hosts =
                node.hosts.iter().filter(|host| program.undecided.binary_search(host).is_err());
            visits =
                hosts.map(|&host| Visit { host, items: Rc::clone(&arriving[0].items) }).collect();
        }
        let (whole, each) =
            self.decide(place, uses(&[Role::Condition, Role::Items]).collect(), visits);
        if let Some(host) = step.lock.as_ref().and_then(|lock| lock.host.as_ref()) {
            self.check_delegate(place, host, &whole);
        }
        self.try_all(place, uses(&[Role::Slot]), whole);
        let each = self.try_all(place, uses(&[Role::Body, Role::Verdict, Role::Retry]), each);
        if let Some(delegate) = &step.settings.delegate {
            self.check_delegate(place, delegate, &each);
        }

        let Some(group) = &node.group else {
            self.check_file(place, &each);
            self.files_may_appear |= self.may_make_local_files(id);
            self.count_tasks(id, each.len());
            return;
        };
        for &child in group.steps.iter().chain(&group.on_failure).chain(&group.always) {
            self.step(child, &each);
        }
        let scope = match step.action {
            Action::Plan { scope } => scope,
            _ if id == Graph::ROOT => ScopeId::ROOT,
            _ => return,
        };
        self.try_all(
            Place { step: id, scope },
            closing_uses(&program[scope].plan, Role::Output),
            each,
        );
    }

    /// False once there are too many.
    fn count_tasks(&mut self, step: StepId, more: usize) -> bool {
        let before = self.tasks;
        self.tasks = before.saturating_add(more);
        if before <= MAX_TASKS && self.tasks > MAX_TASKS {
            let message =
                format!("the run would have more than {} million tasks", MAX_TASKS / 1_000_000);
            self.problems.push(
                Diagnostic::error("plan::too_large", message)
                    .at(&self.program[step].span, "")
                    .help("a task is one step or item on one host: run on fewer hosts at a time"),
            );
        }
        self.tasks <= MAX_TASKS
    }

    /// Gives the visits that `if` does not rule out, and then one for each of their items.
    fn decide(
        &mut self,
        place: Place,
        uses: Vec<&Use>,
        visits: Vec<Visit>,
    ) -> (Vec<Visit>, Vec<Visit>) {
        if uses.is_empty() {
            return (visits.clone(), visits);
        }
        let step = &self.program[place.step];
        // An `if` that goes first may guard what the list reads.
        let first = if step.condition.is_some() { &uses[..1] } else { &uses[..] };
        let visits = self.require_names(place, first.iter().copied(), visits);
        let contexts = self.contexts.clone();
        let outcomes = self.evaluate(place, &uses, false, &visits, |site| {
            let with_item =
                |index, value| site.items.iter().cloned().chain([Item { index, value }]).collect();
            Ok::<Option<Rc<[Rc<[Item]>]>>, _>(match decide(&contexts, &site) {
                Ok(Decision::Skip) => Some(Rc::new([])),
                Ok(Decision::Run) => None,
                Ok(Decision::Each(items)) => {
                    let kept = (0..).zip(items).filter(|(_, (_, holds))| *holds);
                    Some(kept.map(|(index, (value, _))| with_item(index, value)).collect())
                }
                Err(problem) if problem.code != DECIDED_AT_RUN_TIME => return Err(problem),
                Err(_) => {
                    step.foreach.as_ref().map(|_| [with_item(0, undecided("an item"))].into())
                }
            })
        });
        let count = outcomes.iter().flatten().flatten().map(|items| items.len()).sum();
        if count > MAX_TASKS {
            self.count_tasks(place.step, count);
            return Default::default();
        }
        let (mut whole, mut each) = (Vec::new(), Vec::new());
        for (visit, outcome) in visits.into_iter().zip(outcomes) {
            let before = each.len();
            match outcome {
                None => {}
                Some(None) => each.push(visit.clone()),
                Some(Some(lists)) => {
                    each.extend(
                        lists
                            .iter()
                            .map(|items| Visit { host: visit.host, items: Rc::clone(items) }),
                    );
                }
            }
            whole.extend((each.len() > before).then_some(visit));
        }
        (whole, each)
    }

    /// Tries each template, and gives the visits on which none failed.
    fn try_all<'u>(
        &mut self,
        place: Place,
        uses: impl Iterator<Item = &'u Use>,
        visits: Vec<Visit>,
    ) -> Vec<Visit> {
        let mut failed = HashSet::new();
        for used in uses {
            let complete = self.require_names(place, std::iter::once(used), visits.clone());
            let contexts = self.contexts.clone();
            let outcomes = self.evaluate(place, &[used], true, &complete, |site| {
                match used.template.try_out(&contexts.in_scope(place.scope, site)) {
                    Err(problem) if problem.code != DECIDED_AT_RUN_TIME => Err(problem),
                    _ => Ok(()),
                }
            });
            if complete.len() < visits.len() || outcomes.contains(&None) {
                let passed = complete.iter().zip(outcomes).filter(|(_, outcome)| outcome.is_some());
                let passed: HashSet<HostId> = passed.map(|(visit, _)| visit.host).collect();
                failed.extend(
                    visits.iter().map(|visit| visit.host).filter(|host| !passed.contains(host)),
                );
            }
        }
        let mut visits = visits;
        if !failed.is_empty() {
            visits.retain(|visit| !failed.contains(&visit.host));
        }
        visits
    }

    /// Calls `evaluate` once for each set of visits on which `uses` come out alike. Gives each
    /// visit's value, or none where it is undecided or an error has been reported.
    fn evaluate<T: Clone>(
        &mut self,
        place: Place,
        uses: &[&Use],
        any_text_will_do: bool,
        visits: &[Visit],
        evaluate: impl Fn(Site) -> Result<T, Diagnostic>,
    ) -> Vec<Option<T>> {
        let traits =
            self.sameness.traits(self.program, place.scope, uses.iter().copied(), any_text_will_do);
        let reads_nothing = uses.iter().all(|used| used.reads.is_empty());
        let mut known: HashMap<Vec<u64>, Result<T, usize>> = HashMap::new();
        let mut failures: IndexMap<String, (Diagnostic, Vec<HostId>)> = IndexMap::new();
        let mut signature = Vec::new();
        let mut outcomes = Vec::with_capacity(visits.len());
        for visit in visits {
            signature.clear();
            // A decision carries the items round it, so it is not shared between them.
            if !(reads_nothing && any_text_will_do) {
                signature.push(Rc::as_ptr(&visit.items).addr() as u64);
            }
            self.sameness.sign(self.program, &traits, visit.host, &mut signature);
            let outcome = known.get(&signature).cloned().unwrap_or_else(|| {
                let unknown = Some(undecided("a step's result"));
                let items = visit.items.to_vec();
                let site = Site {
                    items,
                    result: unknown.clone(),
                    failure: unknown,
                    ..Site::new(place.step, visit.host)
                };
                let outcome = evaluate(site).map_err(|problem| {
                    let entry = failures.entry(problem.message.clone());
                    let index = entry.index();
                    entry.or_insert((problem, Vec::new()));
                    index
                });
                known.insert(signature.clone(), outcome.clone());
                outcome
            });
            outcomes.push(outcome.map_err(|index| failures[index].1.push(visit.host)).ok());
        }
        // Messages that quote a host's own value all differ, and a few of them tell the story.
        let real =
            failures.into_values().filter(|(problem, _)| problem.code != DECIDED_AT_RUN_TIME);
        for (problem, hosts) in real.take(5) {
            let problem =
                if traits.is_empty() { problem } else { self.on_hosts(problem, hosts, visits) };
            self.problems.push(problem);
        }
        outcomes
    }

    /// Adds "on 3 of 200 hosts" to a message, and their names to its label.
    fn on_hosts(
        &self,
        mut problem: Diagnostic,
        mut hosts: Vec<HostId>,
        visits: &[Visit],
    ) -> Diagnostic {
        if !self.hosts_known {
            return problem;
        }
        hosts.dedup();
        let total = visits.chunk_by(|a, b| a.host == b.host).count();
        let names = fold(hosts.iter().map(|&host| self.program.inventory.name(host)));
        let plural = if total == 1 { "" } else { "s" };
        problem.message += &format!(" on {} of {total} host{plural}", hosts.len());
        match problem.labels.first_mut() {
            Some(label) => label.label = format!("on {names}"),
            None => problem.message += &format!(": {names}"),
        }
        problem
    }

    /// Reports the inventory variables and step results that some hosts lack, which evaluating would
    /// miss behind a value that only a run can know. Gives the other visits.
    fn require_names<'u>(
        &mut self,
        place: Place,
        uses: impl Iterator<Item = &'u Use>,
        visits: Vec<Visit>,
    ) -> Vec<Visit> {
        let mut lacking = HashSet::new();
        let reads =
            uses.flat_map(|used| &used.reads).filter(|read| !read.guarded && self.hosts_known);
        let missing: Vec<_> = reads.filter_map(|read| self.missing(place, read, &visits)).collect();
        for (problem, hosts) in missing {
            self.problems.push(problem);
            lacking.extend(hosts);
        }
        let mut visits = visits;
        if !lacking.is_empty() {
            visits.retain(|visit| !lacking.contains(&visit.host));
        }
        visits
    }

    fn missing(
        &self,
        place: Place,
        read: &Reference,
        visits: &[Visit],
    ) -> Option<(Diagnostic, Vec<HostId>)> {
        let program = self.program;
        let hosts_where = |lacks: &dyn Fn(HostId) -> bool| {
            let hosts: Vec<HostId> =
                visits.iter().map(|visit| visit.host).filter(|&h| lacks(h)).collect();
            (!hosts.is_empty()).then_some(hosts)
        };
        match path_of(read)[..] {
            ["host", "vars", name, ..] if !self.is_asked_about(place, read) => {
                // Where an encrypted file may hold it, evaluating gives the better error.
                let inventory = &program.inventory;
                let hosts = hosts_where(&|host| {
                    !inventory.has_var(host, name) && inventory.var(host, name).is_ok()
                })?;
                let known = program.inventory.var_names(hosts[0]);
                let problem = Diagnostic::error(
                    "plan::undefined_variable",
                    format!("`{name}` is not set"),
                )
                .at(&read.span, "")
                .help(format!(
                    "set it in the inventory, write `host.vars.{name} | default(…)`, or skip \
                         these hosts with `if: host.vars.{name} is defined`"
                ))
                .suggesting(name, known);
                Some((self.on_hosts(problem, hosts.clone(), visits), hosts))
            }
            ["steps", id, field, ..] if field != "hosts" => {
                let step = program[place.scope].step(id)?;
                let own = &program.graph[step].hosts;
                if Arc::ptr_eq(own, &program.graph[place.step].hosts) || own.len() < 2 {
                    return None;
                }
                let hosts = hosts_where(&|host| own.binary_search(&host).is_err())?;
                let sure = own.iter().filter(|host| program.undecided.binary_search(host).is_err());
                (sure.count() > 1)
                    .then(|| (program.result_is_ambiguous(step).at(&read.span, ""), hosts))
            }
            _ => None,
        }
    }

    /// Whether the `if` of the step, or of a group round it, may be what keeps hosts that lack a
    /// variable away, even if that `if` can't be decided yet.
    fn is_asked_about(&self, place: Place, read: &Reference) -> bool {
        let steps = self.program.graph.lineage(place.step);
        let uses = steps.flat_map(|step| &self.origins[step.index()].written().uses);
        let mut asked =
            uses.filter(|used| used.role == Role::Condition).flat_map(|used| &used.reads);
        asked.any(|asked| asked.guarded && asked.path.get(..3) == read.path.get(..3))
    }

    /// The use that a step's text was recorded as.
    fn use_of(&self, place: Place, text: &Text) -> Vec<&'a Use> {
        let within = |read: &Reference| {
            text.references().iter().any(|own| own.span.range == read.span.range)
        };
        let uses = &self.origins[place.step.index()].written().uses;
        uses.iter().filter(|used| used.reads.first().is_some_and(within)).collect()
    }

    fn check_delegate(&mut self, place: Place, selector: &Text, visits: &[Visit]) {
        let (contexts, hosts_known) = (self.contexts.clone(), self.hosts_known);
        self.evaluate(place, &self.use_of(place, selector), false, visits, |site| {
            // A template that fails is reported with the step's others.
            let Ok(text) = selector.render(&contexts.at(site)) else { return Ok(()) };
            if hosts_known {
                contexts.delegate(&text, selector.span()).map(drop)
            } else {
                sortie_inventory::Selector::parse(&text, Some(selector.span())).map(drop)
            }
        });
    }

    fn check_file(&mut self, place: Place, visits: &[Visit]) {
        let step = &self.program[place.step];
        let Some(src) = step.action.local_source() else { return };
        let (contexts, may_appear) = (self.contexts.clone(), self.files_may_appear);
        let paths = self.evaluate(place, &self.use_of(place, src), false, visits, |site| {
            let written = src.render(&contexts.at(site))?;
            let path = local_path(&step.folder, &written);
            let problem = match path.metadata() {
                Ok(found) if !found.is_dir() || matches!(step.action, Action::Copy(_)) => {
                    return Ok(Some(path));
                }
                Ok(_) => {
                    format!("`{written}` is a folder, and `{}` takes a file", step.action.name())
                }
                Err(_) if may_appear => return Ok(None),
                Err(error) => format!("cannot find the local file `{written}`: {error}"),
            };
            let help = "a local path is relative to the file that names it";
            Err(Diagnostic::error(MISSING_FILE, problem).at(src.span(), "").help(help))
        });
        self.files.extend(paths.into_iter().flatten().flatten());
    }

    /// Whether a step fetches files, or is sent to the controller from a plan for other hosts.
    fn may_make_local_files(&self, id: StepId) -> bool {
        let is_controller = |step: StepId| {
            let written = self.origins[step.index()].written();
            let targets = written.targets.as_ref().and_then(|targets| targets.fixed());
            let delegate = written.step.settings.delegate.as_ref().and_then(Text::as_literal);
            delegate == Some("localhost")
                || targets.is_some_and(|targets| targets == &["localhost"])
        };
        match self.program[id].action {
            Action::Fetch(_) => true,
            Action::Print(_) | Action::Assert { .. } | Action::Approve(_) | Action::Ping => false,
            _ => {
                self.program.graph.lineage(id).any(is_controller)
                    || self.program.finally.is_some_and(|f| id > f)
            }
        }
    }
}
