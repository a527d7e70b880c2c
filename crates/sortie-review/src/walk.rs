//! Builds a review by taking every host through a program's steps.

use std::collections::HashMap;
use std::sync::Arc;

use indexmap::IndexMap;
use sortie_inventory::{Inventory, Selector};
use sortie_plan::{Candidate, Decision, Graph, HostId, Item, Site, StepId, Wait, decide};
use sortie_project::Compiled;
use sortie_syntax::mask::Masker;
use sortie_syntax::minijinja::value::ValueKind;
use sortie_syntax::{Expr, Value, value};

use super::field::{Evaluator, undecided};
use super::project_paths::ProjectPaths;
use super::task_fields::TaskFields;
use super::{Field, HostNames, Review, Section, StepReview, StepVariant, TaskReview, limits};

const FORMAT: u32 = 1;

/// Says what a plan would do, as far as that is known before it runs.
pub fn review(compiled: &Compiled) -> Review {
    review_with(compiled, &ProjectPaths::of(compiled), &compiled.masker())
}

pub(super) fn review_with(compiled: &Compiled, paths: &ProjectPaths, masker: &Masker) -> Review {
    let program = &compiled.program;
    let mut builder = ReviewBuilder {
        paths,
        masker,
        names: names(&program.inventory),
        steps: Vec::new(),
        read_files: Vec::new(),
    };
    let mut walk = ProgramWalk::new(Evaluator::new(program, true, masker), String::new(), false);
    let controller = [Visit { host: program.inventory.localhost(), passes: vec![Vec::new()] }];
    for root in [Graph::ROOT].into_iter().chain(program.finally) {
        builder.step(&mut walk, root, None, &controller);
    }
    builder.link(&walk);
    builder.read_files.extend(walk.evaluator.read_files());
    if let (Some(plan), Some(cap)) = (builder.steps.first_mut(), compiled.options.concurrency) {
        plan.limits.insert("hosts_at_once", cap.to_string());
    }
    let param = |(name, param): (&String, &Value)| {
        let mut json = value::to_json(param);
        masker.mask_json(&mut json);
        (name.clone(), json)
    };
    Review {
        format: FORMAT,
        read_files: std::mem::take(&mut builder.read_files),
        plan: paths.name(&compiled.plan.path),
        description: compiled
            .plan
            .description
            .as_deref()
            .map(|text| masker.mask(text).into_owned()),
        params: compiled.params.iter().map(param).collect(),
        hosts: builder.hosts(program.hosts.iter().copied()),
        undecided_hosts: builder.hosts(program.undecided.iter().copied()),
        steps: builder.steps,
    }
}

fn names(inventory: &Inventory) -> HostNames {
    (0..inventory.len() as u32).map(|index| inventory.name(HostId(index)).into()).collect()
}

/// A host that reaches a step.
struct Visit {
    host: HostId,
    /// For each time that the host reaches the step, the items of the enclosing loops.
    passes: Vec<Vec<Item>>,
}

/// The state of the walk through one program: the plan's, or that of an included plan with its own inventory.
struct ProgramWalk<'a> {
    evaluator: Evaluator<'a>,
    prefix: String,
    /// Whether this is an included plan. Its hosts are unknown, so the hosts that include it visit its steps.
    is_included: bool,
    positions: HashMap<StepId, usize>,
}

impl<'a> ProgramWalk<'a> {
    fn new(evaluator: Evaluator<'a>, prefix: String, is_included: bool) -> Self {
        Self { evaluator, prefix, is_included, positions: HashMap::new() }
    }

    fn site(&self, step: StepId, host: HostId, items: Vec<Item>) -> Site {
        let host =
            if self.is_included { self.evaluator.program.inventory.localhost() } else { host };
        Site {
            items,
            result: Some(undecided()),
            failure: Some(undecided()),
            ..Site::new(step, host)
        }
    }

    /// Lists the sites at which a step may run, each with any `if` or `foreach` that can't be decided yet.
    fn decide(&self, site: Site) -> Vec<(Site, Vec<Arc<Field>>)> {
        let evaluator = &self.evaluator;
        let step = &evaluator.program[site.step];
        let with_item = |index, value| {
            let mut site = site.clone();
            site.items.push(Item { index, value });
            site
        };
        let open = match (decide(&evaluator.contexts, &site), &step.foreach) {
            (Ok(Decision::Skip), _) => return Vec::new(),
            (Ok(Decision::Run), _) => return vec![(site, Vec::new())],
            (Ok(Decision::Each(items)), _) => {
                let kept = (0..).zip(items).filter(|(_, (_, holds))| *holds);
                return kept
                    .map(|(index, (value, _))| (with_item(index, value), Vec::new()))
                    .collect();
            }
            (Err(_), None) => vec![(site, Vec::new())],
            (Err(_), Some(foreach)) => match foreach.items(&evaluator.context(&site)) {
                Ok(items) => (0..)
                    .zip(items)
                    .map(|(index, value)| (with_item(index, value), Vec::new()))
                    .collect(),
                Err(problem) => {
                    let list = evaluator.as_written(
                        "foreach",
                        foreach.written(),
                        foreach.references(),
                        &site,
                        Some(problem),
                    );
                    vec![(with_item(0, undecided()), vec![list])]
                }
            },
        };
        let apply_condition = |(site, mut fields): (Site, Vec<_>)| {
            if let Some(Candidate { path, .. }) = &step.candidate {
                let written = path.source().to_owned();
                fields.push(evaluator.as_written(
                    "if named by",
                    written,
                    path.references(),
                    &site,
                    None,
                ));
            }
            let Some(condition) = &step.condition else { return Some((site, fields)) };
            match condition.holds(&evaluator.context(&site)) {
                Ok(true) => {}
                Ok(false) => return None,
                Err(_) => fields.push(evaluator.expression("if", condition, &site)),
            }
            Some((site, fields))
        };
        open.into_iter().filter_map(apply_condition).collect()
    }

    fn task(&mut self, paths: &ProjectPaths, site: &Site, open: Vec<Arc<Field>>) -> TaskReview {
        let items = site
            .items
            .iter()
            .filter_map(|item| Some(self.evaluator.mask(&item_label(&item.value)?)))
            .collect();
        let (diff, evaluator) = (self.evaluator.diff(site.step), &mut self.evaluator);
        let mut task = TaskFields {
            evaluator,
            paths,
            site,
            fields: open,
            upload: None,
            has_unknown_lookups: false,
            diff,
        };
        task.fill();
        let TaskFields { fields, upload, has_unknown_lookups, diff, .. } = task;
        TaskReview { items, fields, upload, has_unknown_lookups, diff }
    }
}

/// Returns None for an item that only a run knows. A map is labelled by its name, because it may be a whole host.
fn item_label(item: &Value) -> Option<String> {
    let is_scalar = |value: &Value| matches!(value.kind(), ValueKind::String | ValueKind::Number);
    let name = ["name", "key"].iter().find_map(|key| item.get_attr(key).ok().filter(is_scalar));
    Some(value::display(&value::resolve(name.as_ref().unwrap_or(item)).ok()?))
}

struct ReviewBuilder<'a> {
    read_files: Vec<(std::path::PathBuf, Arc<sortie_syntax::Source>)>,
    paths: &'a ProjectPaths,
    masker: &'a Masker,
    /// The hosts' names, indexed by [`HostId`].
    names: HostNames,
    steps: Vec<StepReview>,
}

impl ReviewBuilder<'_> {
    fn hosts(&self, hosts: impl IntoIterator<Item = HostId>) -> HostNames {
        hosts.into_iter().map(|host| self.names[host.index()].clone()).collect()
    }

    fn step(
        &mut self,
        walk: &mut ProgramWalk,
        id: StepId,
        parent: Option<usize>,
        arriving: &[Visit],
    ) {
        let program = walk.evaluator.program;
        let node = &program.graph[id];
        let selected: Vec<Visit>;
        let arriving = match arriving.first() {
            _ if node.excluded => &[][..],
            Some(first) if node.own_targets && !walk.is_included => {
                selected = node
                    .hosts
                    .iter()
                    .map(|&host| Visit { host, passes: first.passes.clone() })
                    .collect();
                &selected
            }
            _ => arriving,
        };
        let mut review = self.outline(walk, id, parent);
        let entering = self.visit(walk, id, arriving, &mut review);
        let position = self.steps.len();
        walk.positions.insert(id, position);
        self.steps.push(review);

        for child in node.children() {
            self.step(walk, child, Some(position), &entering);
        }
        if let Some(included) = program.later.get(&id) {
            let prefix = format!("{}/", self.steps[position].key);
            let mut evaluator = Evaluator::new(included, false, self.masker);
            evaluator.inherited_diff = walk.evaluator.diff(id);
            let mut walk = ProgramWalk::new(evaluator, prefix, true);
            let callers: Vec<_> = entering
                .iter()
                .map(|visit| Visit { host: visit.host, passes: vec![Vec::new()] })
                .collect();
            self.step(&mut walk, Graph::ROOT, Some(position), &callers);
            self.link(&walk);
            self.read_files.extend(walk.evaluator.read_files());
        }
    }

    /// Fills in what the step does on each host, and returns the visits to the steps inside it.
    fn visit(
        &self,
        walk: &mut ProgramWalk,
        id: StepId,
        arriving: &[Visit],
        review: &mut StepReview,
    ) -> Vec<Visit> {
        let mut variants: IndexMap<Vec<TaskReview>, HostNames> = IndexMap::new();
        let mut entering = Vec::new();
        for visit in arriving {
            let name = &self.names[visit.host.index()];
            let (mut tasks, mut passes) = (Vec::new(), Vec::new());
            for items in &visit.passes {
                for (site, open) in walk.decide(walk.site(id, visit.host, items.clone())) {
                    tasks.push(walk.task(self.paths, &site, open));
                    passes.push(site.items);
                }
            }
            if tasks.is_empty() {
                review.skipped.push(name.clone());
                continue;
            }
            review.hosts.push(name.clone());
            variants.entry(tasks).or_default().push(name.clone());
            entering.push(Visit { host: visit.host, passes });
        }
        review.variants =
            variants.into_iter().map(|(tasks, hosts)| StepVariant { hosts, tasks }).collect();
        if !walk.is_included {
            let program = walk.evaluator.program;
            review.batches = match &program[id].batch_per {
                Some(per) => self.batches_per(walk, (id, per), &entering).unwrap_or_default(),
                None => limits::batches(&program.graph[id].limits.batches, &review.hosts),
            };
        }
        entering
    }

    /// Returns `None` if only a run can tell the value of `per` on some host.
    fn batches_per(
        &self,
        walk: &ProgramWalk,
        (id, per): (StepId, &Expr),
        visits: &[Visit],
    ) -> Option<Vec<HostNames>> {
        let mut batches = IndexMap::<_, HostNames>::new();
        for Visit { host, .. } in visits {
            let key =
                per.evaluate(&walk.evaluator.context(&walk.site(id, *host, Vec::new()))).ok()?;
            batches.entry(value::display(&key)).or_default().push(self.names[host.index()].clone());
        }
        Some(batches.into_values().collect())
    }

    /// Describes the parts of a step that are the same for every host.
    fn outline(&self, walk: &ProgramWalk, id: StepId, parent: Option<usize>) -> StepReview {
        let program = walk.evaluator.program;
        let (node, step) = (&program.graph[id], &program[id]);
        let mask = |text: &str| walk.evaluator.mask(text.trim());
        StepReview {
            key: format!("{}{}", walk.prefix, step.key),
            title: mask(&step.title),
            action: step.action_name(),
            parent: parent.map(|parent| self.steps[parent].key.clone()),
            section: match node.section {
                _ if program.finally == Some(id) => Section::Finally,
                sortie_plan::Section::Steps => Section::Steps,
                sortie_plan::Section::OnFailure => Section::OnFailure,
                sortie_plan::Section::Always => Section::Always,
            },
            file: self.paths.name(&program[step.scope].plan.path),
            line: step.span.line(),
            barrier: node.barrier,
            excluded: node.excluded,
            targets: program.targets.get(&id).map(|selector| mask(selector)),
            targets_read_facts: (program.targets.get(&id)).is_some_and(|text| {
                Selector::parse_leniently(text, None)
                    .is_ok_and(|selector| selector.needs_facts().any())
            }),
            condition: step.condition.as_ref().map(|condition| mask(condition.source())),
            foreach: step.foreach.as_ref().map(|foreach| mask(&foreach.written())),
            limits: limits::describe(program, id),
            hosts_decided_at_run_time: walk.is_included,
            parent_index: parent,
            is_group: node.group.is_some() || program.later.contains_key(&id),
            ..StepReview::default()
        }
    }

    /// Adds each step's needs. This runs last, because a step may need a later step.
    fn link(&mut self, walk: &ProgramWalk) {
        for (&id, &position) in &walk.positions {
            let needs = walk.evaluator.program.graph.needs(id);
            let mut waits: Vec<_> = needs
                .filter_map(|(needed, wait)| {
                    Some((*walk.positions.get(&needed)?, wait == Wait::Barrier))
                })
                .collect();
            waits.sort_unstable();
            let keys = |wanted: bool| {
                let waits = waits.iter().filter(|&&(_, barrier)| barrier == wanted);
                waits.map(|&(needed, _)| self.steps[needed].key.clone()).collect()
            };
            let (needs, barriers) = (keys(false), keys(true));
            let step = &mut self.steps[position];
            (step.needs, step.barriers, step.waits) = (needs, barriers, waits);
        }
    }
}
