//! Guesses which tasks a host comes to next, as far as nothing between them can change it or make it wait.
//!
//! A wrong guess only wastes a probe, since each task evaluates its own step again. So a condition that reads a result
//! which is still to come is evaluated as if that step had changed nothing. A step that was wrongly guessed to be skipped
//! drops the answers when it runs.

use std::ops::ControlFlow::{self, Break, Continue};

use sortie_plan::{
    Action, Contexts, Decision, Graph, Item, Limits, Program, Section, Site, Step, StepId, Wait,
};
use sortie_scheduler::TaskId;
use sortie_syntax::Value;

/// How many steps and items one guess may go through.
const LONGEST: usize = 1000;

/// What the shape of a program says about each step, by its index.
pub(super) struct Order {
    /// The step starts as soon as the one above it has ended, or its group has begun.
    starts_at_once: Vec<bool>,
    /// The step adds no wait and no command to its action, or to its steps.
    pub is_plain: Vec<bool>,
}

/// Whether the task does nothing to its host but send probes, unless those find something to change.
pub(super) fn only_looks(step: &Step) -> bool {
    step.guards.is_empty()
        && match &step.action {
            Action::State(call) => sortie_actions::can_look_ahead(call),
            Action::Group | Action::Plan { .. } | Action::Print(_) | Action::Assert { .. } => true,
            _ => false,
        }
}

fn may_wait(graph: &Graph, step: StepId) -> bool {
    let node = &graph[step];
    let Limits { concurrency, batches, pause: _, busy, lock, patience: _, splay, max_failures: _ } =
        &node.limits;
    let is_limited = !concurrency.is_empty() || !batches.is_empty() || *busy || *lock;
    is_limited
        || !splay.is_zero()
        || node.own_targets
        || node.barrier
        || node.once
        || node.foreach.is_some_and(|at_once| at_once > 1)
        || graph.needs(step).any(|(_, wait)| wait == Wait::Barrier)
}

impl Order {
    pub fn of(program: &Program) -> Self {
        let graph = &program.graph;
        let (mut starts_at_once, mut is_plain) = (vec![false; graph.len()], Vec::new());
        for id in graph.ids() {
            let node = &graph[id];
            // Each step so far has needed the one above it, so they have all ended when the next one starts.
            let (mut is_sequence, mut above) = (true, None);
            for &step in node.group.iter().flat_map(|group| &group.steps) {
                let needs: Vec<_> = graph.needs(step).map(|(needed, _)| needed).collect();
                let follows = above.replace(step).is_none_or(|above| needs.contains(&above));
                is_sequence &= follows && needs.iter().all(|&needed| needed < step);
                starts_at_once[step.index()] = (is_sequence
                    || (follows && needs.len() == 1 && needs[0] < step))
                    && !may_wait(graph, step);
            }
            let has_always = node.group.as_ref().is_some_and(|group| !group.always.is_empty());
            let may_repeat = program[id].until.is_some();
            let is_guarded = !program[id].guards.is_empty() || program.is_on_change(id);
            is_plain.push(
                is_sequence && !(has_always || may_repeat || is_guarded || may_wait(graph, id)),
            );
        }
        Self { starts_at_once, is_plain }
    }
}

/// Where a host is about to be.
pub(super) enum Visit {
    Action(Site),
    /// An `on_change` list, which asks the host whether it is due.
    Handlers,
}

pub(super) struct Route<'a, F> {
    order: &'a Order,
    contexts: &'a Contexts,
    visit: F,
    left: usize,
}

impl<'a, F: FnMut(Visit) -> ControlFlow<()>> Route<'a, F> {
    pub fn new(order: &'a Order, contexts: &'a Contexts, visit: F) -> Self {
        Self { order, contexts, visit, left: LONGEST }
    }

    /// Visits what follows `from`, whose templates are evaluated at `site`. `item` gives an item of a loop that has begun.
    pub fn after(
        &mut self,
        from: &TaskId,
        site: &Site,
        item: impl Fn(&TaskId, usize) -> Option<Value>,
    ) -> ControlFlow<()> {
        let program = self.contexts.program().clone();
        let graph = &program.graph;
        for task in from.outwards(graph) {
            let (step, depth) = (task.step, graph.enclosing_loops(task.step));
            let node = &graph[step];
            if !self.order.is_plain[step.index()] || node.section != Section::Steps {
                break;
            }
            let items = site.items.iter().take(depth).cloned().collect();
            let site = Site { items, early: true, ..Site::new(step, from.host) };
            if let Some(&index) = task.items.get(depth) {
                let whole = TaskId { items: task.items[..depth].to_vec(), ..task };
                let later = (index + 1..).map_while(|i| Some((i, item(&whole, i as usize)?)));
                self.items(&site, later)?;
            } else if let Some(group) = node.parent.and_then(|it| graph[it].group.as_ref()) {
                self.steps(&site, &group.steps[group.steps.partition_point(|&it| it <= step)..])?;
            }
        }
        Break(())
    }

    fn advance(&mut self) -> ControlFlow<()> {
        self.left = self.left.saturating_sub(1);
        go_on_if(self.left > 0)
    }

    fn steps(&mut self, around: &Site, steps: &[StepId]) -> ControlFlow<()> {
        steps.iter().try_for_each(|&step| self.step(Site { step, ..around.clone() }))
    }

    fn step(&mut self, site: Site) -> ControlFlow<()> {
        let (program, step) = (self.contexts.program(), site.step);
        self.advance()?;
        go_on_if(self.order.starts_at_once[step.index()])?;
        if program.graph[step].excluded {
            return Continue(());
        }
        if program.is_on_change(step) {
            return (self.visit)(Visit::Handlers);
        }
        match sortie_plan::decide(self.contexts, &site) {
            Ok(Decision::Skip) => Continue(()),
            Ok(Decision::Run) => self.body(site),
            Ok(Decision::Each(items)) => {
                self.items(&site, (0..).zip(items.into_iter().map(|(value, _)| value)))
            }
            Err(_) => Break(()),
        }
    }

    fn items(&mut self, of: &Site, items: impl Iterator<Item = (u32, Value)>) -> ControlFlow<()> {
        let condition = &self.contexts.program()[of.step].condition;
        for (index, value) in items {
            self.advance()?;
            let mut site = of.clone();
            site.items.push(Item { index, value });
            match condition.as_ref().map(|it| it.holds(&self.contexts.at(site.clone()))) {
                None | Some(Ok(true)) => self.body(site)?,
                Some(Ok(false)) => {}
                Some(Err(_)) => return Break(()),
            }
        }
        Continue(())
    }

    fn body(&mut self, site: Site) -> ControlFlow<()> {
        let (program, step) = (self.contexts.program(), site.step);
        go_on_if(only_looks(&program[step]))?;
        match &program.graph[step].group {
            Some(group) => self.steps(&site, &group.steps)?,
            None => (self.visit)(Visit::Action(site))?,
        }
        go_on_if(self.order.is_plain[step.index()])
    }
}

pub(super) fn go_on_if(condition: bool) -> ControlFlow<()> {
    if condition { Continue(()) } else { Break(()) }
}
