//! Flattens a plan and its included plans into one graph, and evaluates its limits.

use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexMap;
use sortie_syntax::{Diagnostic, DiagnosticKind, Text, Value, value};

use super::constants;
use super::{Draft, WrittenAt};
use crate::arg::{Count, Factor, Period, Share};
use crate::keys::step::{FLOW, GUARDS, HANDLERS, LIMITS, SETTINGS};
use crate::model::plan::local_path;
use crate::model::written::{Include, Written, WrittenRetry, WrittenSecret};
use crate::program::Binding;
use crate::{
    Action, Amount, Arg, FromValue, Graph, Group, Implied, Jitter, Limits, Node, Optional, Params,
    Plan, Retry, Scope, ScopeId, Secret, SecretSource, Section, Step, StepId, Wait, WaitFor,
    Window, context,
};

const DEFAULT_PATIENCE: Duration = Duration::from_secs(30 * 60);
const DEFAULT_WAIT: Duration = Duration::from_secs(10 * 60);

/// The file whose steps are being added.
struct CurrentFile {
    plan: Arc<Plan>,
    scope: ScopeId,
    constants: Value,
    /// The prefix of its steps' keys.
    prefix: String,
}

/// What a step inherits from its enclosing groups.
#[derive(Clone, Default)]
struct Inherited {
    idempotent: Option<bool>,
    sensitive: bool,
    is_in_on_change: bool,
    lock: Option<(StepId, LockIdentity)>,
}

/// A lock's name and host. Each is its text if that is constant, and otherwise its template and scope.
type LockIdentity = Vec<(Option<ScopeId>, String)>;

impl Draft<'_> {
    pub(super) fn flatten(&mut self, plan: &Arc<Plan>, params: &Params) {
        let params =
            params.iter().map(|(name, value)| (name.clone(), Binding::Fixed(value.clone())));
        let file = self.open(plan, params.collect(), Graph::ROOT, String::new());
        self.add(&file, 0, None, &Inherited::default());
        let budget = &mut self.graph[Graph::ROOT].limits.max_failures;
        *budget = self.options.max_failures.or(*budget).or(Some(Amount::Count(0)));
        if let Some(finally) = plan.finally.filter(|_| !self.options.included) {
            let finally = self.add(&file, finally, None, &Inherited::default());
            self.graph[finally].limits.max_failures = Some(Amount::Count(0));
            self.finally = Some(finally);
        }
    }

    fn open(
        &mut self,
        plan: &Arc<Plan>,
        params: IndexMap<String, Binding>,
        root: StepId,
        prefix: String,
    ) -> CurrentFile {
        let constants = constants::context(plan, &params);
        let mut secrets = IndexMap::new();
        for (name, (span, written)) in &plan.secrets {
            let path = |text: &Text| Ok(local_path(&plan.folder, &text.render(&constants)?));
            let from = written.as_ref().map(|written| match written {
                WrittenSecret::Env(name) => name.render(&constants).map(SecretSource::Env),
                WrittenSecret::Command(script) => {
                    script.render(&constants).map(SecretSource::Command)
                }
                WrittenSecret::File(text) => path(text).map(SecretSource::File),
                WrittenSecret::Age(text) => path(text).map(SecretSource::Age),
            });
            if let Some(from) = from.and_then(|from| self.ok(from)) {
                let secret = Secret { from, folder: plan.folder.to_path_buf(), span: span.clone() };
                secrets.insert(name.clone(), secret);
            }
        }
        let scope = ScopeId(self.scopes.len() as u32);
        let (outputs, steps) = (plan.outputs.clone(), vec![None; plan.steps.len()]);
        let defaults = self.defaults(plan, root);
        let item_reads = self.item_reads(plan, &defaults);
        self.scopes.push(Scope {
            plan: Arc::clone(plan),
            root,
            secrets,
            outputs,
            defaults,
            item_reads,
            params,
            steps,
        });
        CurrentFile { plan: Arc::clone(plan), scope, constants, prefix }
    }

    /// Adds a step and every step inside it.
    fn add(
        &mut self,
        file: &CurrentFile,
        index: usize,
        parent: Option<StepId>,
        outer: &Inherited,
    ) -> StepId {
        let written = &file.plan.steps[index];
        let id = StepId(self.steps.len() as u32);
        let mut step = written.step.clone();
        step.key = format!("{}{}", file.prefix, step.key);
        (step.scope, step.written) = (file.scope, index);
        step.condition_per_item |= self.tests_item_through_inventory(file.scope, written);
        let mut inherited = outer.clone();
        inherited.idempotent = written.idempotent.or(outer.idempotent);
        inherited.sensitive |= step.sensitive;
        step.sensitive = inherited.sensitive;
        step.idempotent = step.action.is_idempotent(written.idempotent, inherited.idempotent);
        self.take_lock(file, id, &mut step, &mut inherited);
        inherited.is_in_on_change |= step.implied == Some(Implied::OnChange);
        if let Some(once) =
            written.key_span("once").filter(|_| written.once && inherited.is_in_on_change)
        {
            self.problems.push(
                Diagnostic::error("plan::conflicting_keys", "a step of `on_change` can't have `once`")
                    .at(once, "another host may make its change after this has run")
                    .help("leave it out, so that it follows each host's change; `concurrency: 1` makes the hosts take turns"),
            );
        }

        let mut node = self.node(file, written, &mut step);
        node.parent = parent;
        // The top level of an included plan uses its caller's hosts and `max_failures`.
        if index == 0 && parent.is_some() {
            node.limits.max_failures = None;
        } else if let Some(targets) =
            written.targets.as_ref().filter(|_| index > 0 || !self.options.included)
        {
            let selectors = self.ok(targets.get(&file.constants));
            self.targets.insert(id, selectors.map(|selectors| selectors.join(", ")));
            node.own_targets = true;
            node.limits.max_failures.get_or_insert(Amount::Count(0));
        }
        node.own_targets |= parent.is_none();
        if let Some(group) = parent.and_then(|parent| self.graph[parent].group.as_mut()) {
            match written.section {
                Section::Steps => group.steps.push(id),
                Section::OnFailure => group.on_failure.push(id),
                Section::Always => group.always.push(id),
            }
        }
        self.graph.add(node);
        self.steps.push(step);
        self.written_at.push(WrittenAt { plan: Arc::clone(&file.plan), index });
        self.scopes[file.scope.index()].steps[index] = Some(id);

        if let Some(include) = &written.include {
            self.include(file, include, id, &inherited);
        }
        self.add_children(file, written, id, &inherited);
        id
    }

    fn add_children(
        &mut self,
        file: &CurrentFile,
        group: &Written,
        id: StepId,
        inherited: &Inherited,
    ) {
        let included = self.graph[id].group.as_ref().map(|it| it.steps.clone()).unwrap_or_default();
        let added: Vec<StepId> = group
            .children
            .iter()
            .map(|&child| self.add(file, child, Some(id), inherited))
            .collect();
        for (&child, step) in group.children.iter().zip(added) {
            if self.steps[step.index()].implied == Some(Implied::OnChange) {
                included.iter().for_each(|&it| self.graph.add_need(step, it, Wait::PerHost));
            }
            for &(needed, wait) in &file.plan.steps[child].order.needs {
                if let Some(needed) = self.scopes[file.scope.index()].steps[needed] {
                    self.graph.add_need(step, needed, wait);
                }
            }
        }
    }

    fn include(
        &mut self,
        caller: &CurrentFile,
        include: &Include,
        id: StepId,
        inherited: &Inherited,
    ) {
        let mut params = IndexMap::new();
        let constants = constants::without_clock(&caller.constants, self.steps[id.index()].vars);
        for (name, param) in &include.plan.params {
            let binding = match include.with.get(name) {
                None => Binding::Fixed(param.default.clone().unwrap_or_default()),
                Some(data) if !include.constant.contains(name) => Binding::PerHost(data.clone()),
                Some(data) => match data.evaluate(&constants) {
                    Err(problem) if problem.kind == DiagnosticKind::NotConstant => {
                        Binding::PerHost(data.clone())
                    }
                    // The error is reported when the param is read, which an `if` on the step may prevent.
                    Err(problem) => Binding::Fixed(value::failed(problem)),
                    Ok(given) => {
                        let typed = param.accept(name, &given).map_err(|p| p.at(data.span(), ""));
                        Binding::Fixed(
                            self.ok(typed).unwrap_or_else(|| context::undecided("a param")),
                        )
                    }
                },
            };
            params.insert(name.clone(), binding);
        }
        let prefix = format!("{}/", self.steps[id.index()].key);
        let file = self.open(&include.plan, params, id, prefix);
        self.steps[id.index()].action = Action::Plan { scope: file.scope };

        let top = &file.plan.steps[0];
        let keys =
            [FLOW, LIMITS, GUARDS, SETTINGS, HANDLERS].into_iter().flatten().map(|key| key.name);
        if keys.chain(["tags"]).any(|key| key != "max_failures" && top.key_span(key).is_some()) {
            self.add(&file, 0, Some(id), inherited);
        } else {
            self.add_children(&file, top, id, inherited);
        }
    }

    /// Drops a lock that an enclosing group already holds, and refuses a different lock inside a held one.
    fn take_lock(
        &mut self,
        file: &CurrentFile,
        id: StepId,
        step: &mut Step,
        inherited: &mut Inherited,
    ) {
        step.lock.take_if(|lock| {
            let mut reads = lock.name.references().iter();
            reads.all(|read| read.path.first().is_some_and(|root| root == "params"))
                && matches!(lock.name_if_set(&file.constants), Ok(None))
        });
        let Some(lock) = &step.lock else { return };
        let part = |text: &Text| match text.render(&file.constants) {
            Ok(constant)
                if text
                    .references()
                    .iter()
                    .all(|r| r.path.first().is_some_and(|root| root == "params")) =>
            {
                (None, constant)
            }
            _ => (Some(file.scope), text.source().to_owned()),
        };
        let identity: LockIdentity =
            std::iter::once(&lock.name).chain(&lock.host).map(part).collect();
        let Some((holder, held)) = &inherited.lock else {
            inherited.lock = Some((id, identity));
            return;
        };
        if let Some(outer) = self.steps[holder.index()].lock.as_ref().filter(|_| *held != identity)
        {
            self.problems.push(
                Diagnostic::error("plan::nested_lock", "a lock can't be taken while another is held")
                    .at(lock.name.span(), "taken here")
                    .at(outer.name.span(), "while this is held")
                    .help("two runs that take them in opposite orders would wait for ever: use one name for both"),
            );
        }
        step.lock = None;
    }

    fn constant<T: FromValue>(&mut self, file: &CurrentFile, arg: &Option<Arg<T>>) -> Option<T> {
        self.ok(arg.if_set(&file.constants))?
    }

    /// Builds the step's node, except for its parent and its hosts.
    fn node(&mut self, file: &CurrentFile, written: &Written, step: &mut Step) -> Node {
        let timeout = self.constant(file, &written.timeout).map(|Period(time)| time);
        let is_on_change = step.implied == Some(Implied::OnChange);
        let group = step.action.is_group().then(|| Group {
            guarded: is_on_change || !step.guards.is_empty(),
            marker: is_on_change || step.guards.marker.is_some(),
            timeout,
            ..Group::default()
        });
        step.timeout = match &step.action {
            Action::Group | Action::Plan { .. } => None,
            Action::Wait(wait) if matches!(**wait, WaitFor::Time(_)) => timeout,
            Action::Wait(_) | Action::Reboot { .. } => timeout.or(Some(DEFAULT_WAIT)),
            _ => timeout,
        };
        let parallel = self.constant(file, &written.parallel).map_or(1, |Count(count)| count);
        let conditional = step.retry_if.is_some() || step.until.is_some();
        Node {
            section: written.section,
            group,
            barrier: written.gathers_hosts(),
            once: written.once,
            decided: step.condition.is_some()
                || step.candidate.is_some()
                || step.foreach.is_some()
                || step.batch_per.is_some()
                || !step.per.is_empty(),
            foreach: step.foreach.as_ref().map(|_| parallel),
            limits: self.limits(file, written, step),
            retry: written.retry.as_ref().and_then(|retry| self.retry(file, retry, conditional)),
            allow_failure: self.constant(file, &written.limits.allow_failure).unwrap_or(false),
            ..Node::default()
        }
    }

    fn limits(&mut self, file: &CurrentFile, written: &Written, step: &Step) -> Limits {
        let limits = &written.limits;
        let windows = limits.concurrency.iter().filter_map(|window| {
            let Share(max) = self.ok(window.max.if_set(&file.constants))??;
            Some(Window { max, per: window.per })
        });
        let concurrency = windows.collect();
        let whole = step.batch_per.as_ref().map(|_| vec![Share(Amount::Percent(100.0))]);
        let batches = self.constant(file, &limits.batches).or(whole);
        if let (Some([]), Some(arg)) = (batches.as_deref(), &limits.batches) {
            self.problems.push(crate::arg::invalid("there are no batch sizes").at(arg.span(), ""));
        }
        Limits {
            concurrency,
            batches: batches.into_iter().flatten().map(|Share(size)| size).collect(),
            pause: self.constant(file, &limits.pause).unwrap_or_default(),
            busy: step.busy.is_some(),
            lock: step.lock.is_some(),
            patience: self.constant(file, &limits.patience).unwrap_or(DEFAULT_PATIENCE),
            splay: self.constant(file, &limits.splay).unwrap_or_default(),
            max_failures: self.constant(file, &limits.max_failures),
        }
    }

    fn retry(
        &mut self,
        file: &CurrentFile,
        retry: &WrittenRetry,
        conditional: bool,
    ) -> Option<Retry> {
        let attempts = self.constant(file, &retry.attempts).map(|Count(count)| count);
        Some(Retry {
            attempts: attempts.or((!retry.is_short).then_some(3))?,
            delay: self.constant(file, &retry.delay).unwrap_or(Duration::from_secs(1)),
            backoff: self.constant(file, &retry.backoff).map_or(1.0, |Factor(factor)| factor),
            max_delay: self.constant(file, &retry.max_delay),
            jitter: self.constant(file, &retry.jitter).unwrap_or(Jitter::Share(0.0)),
            conditional,
        })
    }
}
