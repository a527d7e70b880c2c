//! Compares today's plan with the plan that the recorded work was done under.

use std::collections::{BTreeSet, HashMap, HashSet};

use similar::TextDiff;
use sortie_journal::event::{Baseline, LocalSource, StepInfo};
use sortie_plan::{Graph, HostId, INCLUDED_STEPS, OWN_KEYS, Program, Section, StepId, StepInputs};
use sortie_scheduler::TaskId;
use sortie_syntax::mask::Masker;

use super::conflicts::{Edit, Problem};
use super::work::{Fate, Stage, WorkList};
use crate::resume::matching::{Matching, written_id};
use crate::resume::past::{Layout, Move, Past, TaskLog};
use crate::resume::state::fits;
use crate::resume::versions::{KnownStep, Number, Versions};

/// Today's plan. The slices are indexed by step id.
#[derive(Clone, Copy)]
pub(super) struct Today<'a> {
    pub program: &'a Program,
    pub steps: &'a [StepInfo],
    pub inputs: &'a [StepInputs],
    pub baseline: &'a Baseline,
}

pub(super) struct Comparison<'a> {
    pub today: Today<'a>,
    pub then: Layout,
    pub now: Layout,
    pub moves: HashMap<StepId, Move>,
    known: HashMap<StepId, (Number, &'a KnownStep<'a>)>,
    matching: &'a Matching,
    /// What has changed about each step, whatever the host.
    edits: HashMap<StepId, Vec<Edit>>,
    changed_variables: HashSet<(&'a str, HostId)>,
    changed_sources: BTreeSet<&'a LocalSource>,
}

impl<'a> Comparison<'a> {
    pub fn new(
        today: Today<'a>,
        versions: &'a Versions<'a>,
        ids: &[StepId],
        matching: &'a Matching,
        past: &Past,
        masker: &Masker,
    ) -> Self {
        let (program, mut then) = (today.program, past.layout.clone());
        let mut now = then.next(today.steps, &program.graph.ids().collect::<Vec<_>>());
        for id in program.graph.ids() {
            now.graph[id].hosts = program.graph[id].hosts.clone();
            // A failure counts as finished only while it is still allowed.
            then.graph[id].allow_failure &= program.graph[id].allow_failure;
        }
        let known: HashMap<_, _> =
            ids.iter().copied().zip(versions.steps.iter().enumerate()).collect();
        let edits = program.graph.ids().filter_map(|id| {
            Some((id, edits(known.get(&id)?.1, today, id, masker))).filter(|(_, it)| !it.is_empty())
        });
        let mut changed_variables = HashSet::new();
        for (name, hashes) in &today.baseline.variables {
            for (&host, now) in program.hosts.iter().zip(hashes) {
                let then = past.variables.get(name).and_then(|hosts| hosts.get(&host));
                if then.zip(*now).is_some_and(|(then, now)| *then != now) {
                    changed_variables.insert((name.as_str(), host));
                }
            }
        }
        let sources = today.baseline.sources.iter();
        let changed_sources = sources.filter(|(it, hash)| past.sources.get(it) != Some(hash));
        Self {
            moves: then.moves(&now),
            edits: edits.collect(),
            changed_sources: changed_sources.map(|(source, _)| source).collect(),
            today,
            then,
            now,
            known,
            matching,
            changed_variables,
        }
    }

    /// The step as it is today, or else as it last was.
    pub fn info(&self, step: StepId) -> &StepInfo {
        self.today.steps.get(step.index()).unwrap_or_else(|| self.known[&step].1.info)
    }

    /// The key that the last session had for the step.
    pub fn old_key(&self, step: StepId) -> String {
        format!("{}{}", self.today.steps[0].key, self.known[&step].1.key)
    }

    pub fn has_departed(&self, host: HostId) -> bool {
        self.today.program.inventory.has_departed(host)
    }

    pub fn host_name(&self, host: HostId) -> &str {
        self.today.program.inventory.name(host)
    }

    /// Whether the step runs only after a failure.
    pub fn is_rollback(&self, step: StepId) -> bool {
        let graph = &self.now.graph;
        graph.lineage(step).any(|step| graph[step].section == Section::OnFailure)
    }

    /// Whether today's plan has the task, with the same meaning for its items.
    pub fn has_task(&self, task: &TaskId) -> bool {
        fits(self.today.program, task) && self.then.loops(task.step).eq(self.now.loops(task.step))
    }

    /// The host's task for the step, or for the outermost loop around it.
    pub fn outside_loops(&self, step: StepId, host: HostId) -> TaskId {
        TaskId { host, step: self.now.loops(step).last().unwrap_or(step), items: Vec::new() }
    }

    /// Whether the task is one that the scheduler starts, and not a group or a whole loop.
    pub fn is_action(&self, task: &TaskId) -> bool {
        let graph = &self.today.program.graph;
        graph[task.step].group.is_none() && task.items.len() == graph.loop_depth(task.step)
    }

    /// The ways in which a task's work no longer matches the plan, each with the step that is to blame.
    pub fn problems(&self, task: &TaskId, stage: Stage, log: &TaskLog) -> Vec<(StepId, Problem)> {
        let (step, known) = (task.step, self.known[&task.step].1);
        if !self.now.has(step) {
            let successors = self.successors(step);
            let doubt = (!successors.is_empty()).then_some(Problem::Doubtful(successors));
            let problems = [doubt, (!known.is_retired).then_some(Problem::Removed)];
            return problems
                .into_iter()
                .flatten()
                .filter(|_| !known.info.group)
                .map(|it| (step, it))
                .collect();
        }
        let (program, now) = (self.today.program, self.info(step));
        if program.graph[step].excluded && stage == Stage::Finished {
            return Vec::new();
        }
        let edits = self.edits_of(task, stage, log);
        if stage == Stage::Entered {
            // The steps inside have fingerprints of their own, which in format 1 lack the params.
            let matters = program[step].condition.is_some()
                || (now.action == "plan" && known.inputs.is_none());
            let edits: Vec<_> =
                edits.into_iter().filter(|it| matters && matches!(it, Edit::Text(_))).collect();
            return Vec::from_iter(
                (!edits.is_empty()).then_some((step, Problem::EditedAfterEntry(edits))),
            );
        }
        let mut problems =
            Vec::from_iter((!edits.is_empty()).then_some((step, Problem::Edited(edits))));
        let continues = stage != Stage::Finished;
        // A group that has only changed places with its neighbours answers for itself, once it has finished.
        let moves = self.now.graph.lineage(step).filter_map(|it| Some((it, *self.moves.get(&it)?)));
        let counts = |&(it, how): &(StepId, Move)| match how {
            Move::InItsList => it == step || continues,
            _ => !known.info.group,
        };
        let moved = moves.filter(counts).last();
        if known.info.group && moved.is_none() {
            // The steps inside speak for it.
        } else if !known.info.group
            && (!self.has_task(task) || (continues && !self.is_action(task)))
        {
            problems.push((step, Problem::Reshaped));
        } else if let Some((outer, how)) = moved {
            problems.push((
                outer,
                Problem::Moved { to_other_hosts: how == Move::ToOtherHosts, continues },
            ));
        } else if continues && known.info.action != now.action {
            problems.push((step, Problem::OtherAction));
        } else if known.is_retired && (known.info.key != now.key || written_id(now).is_none()) {
            problems.push((step, Problem::Returned));
        }
        problems
    }

    fn edits_of(&self, task: &TaskId, stage: Stage, log: &TaskLog) -> Vec<Edit> {
        let (step, inputs) = (task.step, &self.today.inputs[task.step.index()]);
        let mut edits = self.edits.get(&step).cloned().unwrap_or_default();
        // Each finished item of a loop that goes on is checked when the list is evaluated.
        let is_whole = task.items.len() == self.now.graph.enclosing_loops(step);
        let names = inputs
            .variables
            .iter()
            .chain(inputs.list_variables.difference(&inputs.variables).filter(|_| is_whole));
        let changed =
            names.filter(|name| self.changed_variables.contains(&(name.as_str(), task.host)));
        edits.extend(changed.map(|name| Edit::Input(name.clone())));
        // A plan with its own inventory compares its own steps and files, if the resume goes back into it.
        if stage == Stage::Finished || log.included.is_empty() {
            let changed = log.sources.iter().filter(|source| self.changed_sources.contains(source));
            let folder = &self.today.program[Graph::ROOT].folder;
            edits.extend(
                changed
                    .map(|it| Edit::File(it.path.strip_prefix(folder).unwrap_or(&it.path).into())),
            );
        } else {
            edits.retain(|edit| !matches!(edit, Edit::Input(name) if name == INCLUDED_STEPS));
        }
        edits
    }

    /// Warns of each step with kept work whose author has given it another `id`, perhaps to have it run again.
    pub fn changed_ids(&self, work: &WorkList) -> impl Iterator<Item = String> {
        let kept =
            work.iter().filter(|(_, it)| it.fate == Fate::Keep && it.stage != Stage::Entered);
        let steps: BTreeSet<_> = kept.map(|(task, _)| task.step).collect();
        steps.into_iter().filter(|&step| self.now.has(step)).filter_map(|step| {
            let (old, new) = (written_id(self.known[&step].1.info)?, written_id(self.info(step))?);
            (old != new).then(|| {
                format!("the step `{new}` is taken for `{old}`, so what that has done is kept")
            })
        })
    }

    /// The new steps that a step which today's plan lacks may have become.
    pub fn successors(&self, step: StepId) -> BTreeSet<StepId> {
        self.matching.successors(self.known[&step].0).map(|it| StepId(it as u32)).collect()
    }

    /// Warns of each step whose new `targets` have no effect.
    pub fn changed_selectors(&self) -> impl Iterator<Item = String> {
        self.today.program.graph.ids().filter_map(|id| {
            let (then, now) = (self.known.get(&id)?.1.info, self.info(id));
            let what = if id == Graph::ROOT {
                "the plan".into()
            } else {
                format!("the step `{}`", now.title)
            };
            let has_changed =
                then.selector_hash.as_ref()? != now.selector_hash.as_ref()? && !now.finally;
            has_changed.then(|| format!("{what} has new `targets`, but keeps its hosts"))
        })
    }
}

fn edits(then: &KnownStep, today: Today, id: StepId, masker: &Masker) -> Vec<Edit> {
    let (now, inputs) = (&today.steps[id.index()], &today.baseline.inputs[id.index()]);
    let names: BTreeSet<_> =
        then.inputs.into_iter().flat_map(|then| then.keys().chain(inputs.keys())).collect();
    let differs =
        |name: &&String| match (then.inputs.and_then(|it| it.get(*name)), inputs.get(*name)) {
            (Some(then), Some(now)) => then != now,
            // Which vars and params a template reads is known only while its file exists, and the run may make that file.
            _ => !name.contains('.'),
        };
    let names = names.into_iter().filter(|name| *name != OWN_KEYS).filter(differs);
    let mut edits: Vec<_> = names.cloned().map(Edit::Input).collect();
    let keys = then.inputs.and_then(|it| it.get(OWN_KEYS)).zip(inputs.get(OWN_KEYS));
    if keys.map_or(then.info.fingerprint == now.fingerprint, |(then, now)| then == now) {
        return edits;
    }
    // The fingerprint also covers the vars that the step reads.
    let (old, new) = (format!("{}\n", then.info.source), format!("{}\n", masker.mask(&now.source)));
    if old != new || edits.is_empty() {
        let lines = TextDiff::from_lines(&old, &new);
        let changes = lines.iter_all_changes().filter(|it| it.tag() != similar::ChangeTag::Equal);
        edits.insert(
            0,
            Edit::Text(changes.map(|it| format!("{} {}", it.tag(), it.value())).collect()),
        );
    }
    edits
}
