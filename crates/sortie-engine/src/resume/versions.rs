//! Gives each step that a run has ever had one number, which stays the same whatever becomes of the step's key.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use sortie_journal::event::{Event, KeyChanges, PlanStart, ShortHash, StepInfo, TaskRef};

/// A step's number. It is an index into [`Versions::steps`].
pub(super) type Number = usize;

/// How many plans with their own inventory lie between the run's own plan and the one that `caller` included.
pub(super) fn depth(caller: Option<&TaskRef>) -> usize {
    std::iter::successors(caller, |task| task.caller.as_deref()).count()
}

/// The versions of one plan that earlier sessions ran.
#[derive(Default)]
pub(super) struct Versions<'a> {
    /// The numbers of each session's steps, oldest first.
    pub sessions: Vec<(PlanStart<'a>, Vec<Number>)>,
    pub steps: Vec<KnownStep<'a>>,
}

/// A step as it was when it was last part of the plan.
pub(super) struct KnownStep<'a> {
    pub info: &'a StepInfo,
    /// Format 1 has none.
    pub inputs: Option<&'a BTreeMap<String, ShortHash>>,
    /// The key that the journal's readers hold it under, without the key of the task that included the plan.
    pub key: String,
    pub parent: Option<Number>,
    /// The step that includes its file.
    pub includer: Option<Number>,
    /// The latest session no longer had it.
    pub is_retired: bool,
}

impl<'a> Versions<'a> {
    /// The plan is found by its depth, because an edit may have renamed the task that included it.
    pub fn read(events: &'a [Event], caller: Option<&TaskRef>) -> Self {
        let starts = events.iter().filter_map(|event| event.kind.plan_start());
        let mut versions = Self::default();
        starts.filter(|start| depth(start.caller) == depth(caller)).for_each(|it| versions.add(it));
        versions
    }

    fn add(&mut self, start: PlanStart<'a>) {
        let prefix = start.steps.first().map_or("", |top| &top.key);
        let local = |key: &'a str| key.strip_prefix(prefix).unwrap_or(key);
        let mut numbers = HashMap::new();
        for (number, step) in self.steps.iter_mut().enumerate() {
            let changes = start.baseline.map(|baseline| &baseline.keys.steps);
            if let Some(key) = changes.and_then(|it| it.get(&*format!("{prefix}{}", step.key))) {
                step.key = local(key).to_owned();
            }
            step.is_retired = true;
            numbers.insert(step.key.clone(), number);
        }
        let mut own = Vec::new();
        for (position, info) in start.steps.iter().enumerate() {
            let key = local(&info.key);
            let find = |key| numbers.get(key).copied();
            let step = KnownStep {
                info,
                inputs: start.baseline.and_then(|baseline| baseline.inputs.get(position)),
                key: key.to_owned(),
                parent: info.parent.as_deref().map(local).and_then(find),
                includer: key.rsplit_once('/').and_then(|(includer, _)| find(includer)),
                is_retired: false,
            };
            let number = *numbers.entry(key.to_owned()).or_insert(self.steps.len());
            match self.steps.get_mut(number) {
                Some(known) => *known = step,
                None => self.steps.push(step),
            }
            own.push(number);
        }
        self.sessions.push((start, own));
    }

    /// The steps of the latest session, in order, and then the retired ones.
    pub fn in_order(&self) -> impl Iterator<Item = Number> {
        let latest = self.sessions.last().into_iter().flat_map(|(_, numbers)| numbers).copied();
        latest.chain((0..self.steps.len()).filter(|&number| self.steps[number].is_retired))
    }

    /// Returns the mapping for the journal. `partners` has the number of each of `today`'s steps, if it is not new.
    pub fn key_changes(&self, today: &[StepInfo], partners: &[Option<Number>]) -> KeyChanges {
        let prefix = today.first().map_or("", |top| &top.key);
        let taken: HashMap<_, _> = today.iter().map(|step| &*step.key).zip(partners).collect();
        let matched: HashMap<_, _> =
            partners.iter().zip(today).filter_map(|(it, step)| Some(((*it)?, &step.key))).collect();
        let mut changes = KeyChanges::default();
        for (number, step) in self.steps.iter().enumerate() {
            let old: Arc<str> = format!("{prefix}{}", step.key).into();
            let new = match matched.get(&number) {
                Some(&key) => key.clone(),
                // A removed step must not leave its results to the step that now has its key.
                None if taken.contains_key(&*old) => format!("{old}~{number}").into(),
                None => continue,
            };
            if new != old {
                changes
                    .includers
                    .extend(step.info.includes_a_plan().then(|| (old.clone(), new.clone())));
                changes.steps.insert(old, new);
            }
        }
        changes
    }
}
