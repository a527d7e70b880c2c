//! One version of a plan, in the terms by which its steps are compared.

use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use sortie_journal::event::StepInfo;

use crate::resume::versions::{Number, Versions};

pub(super) fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// Only a key that was made up has a hyphen.
pub(in crate::resume) fn written_id(step: &StepInfo) -> Option<&str> {
    step.key.rsplit('/').next().filter(|id| !id.contains('-'))
}

pub(super) struct Shape<'a> {
    pub info: &'a StepInfo,
    /// The `id` that the author wrote. It is empty for the top of a file.
    pub id: Option<&'a str>,
    pub name: Option<&'a str>,
    /// This is equal for steps that do the same work, whatever their names and limits.
    pub content: u64,
    pub is_retired: bool,
    parent: Option<usize>,
    includer: Option<usize>,
}

impl<'a> Shape<'a> {
    fn new(info: &'a StepInfo, parent: Option<usize>, includer: Option<usize>) -> Self {
        let id = written_id(info);
        // The title of a step with no name is made from its id or its action.
        let starts_with = |word| info.title.strip_prefix(word);
        let is_made_up = id == Some(&info.title)
            || starts_with(&*info.action)
                .is_some_and(|rest| rest.is_empty() || rest.starts_with(": "))
            || starts_with("group ").is_some_and(|rest| rest.parse::<u32>().is_ok());
        let name = (!is_made_up && id != Some("")).then_some(&*info.title);
        let content = hash((&info.fingerprint, &info.selector_hash, info.group));
        Self { info, id, name, content, is_retired: false, parent, includer }
    }

    pub fn label(&self) -> Option<&str> {
        self.id.or(self.name)
    }
}

/// Where a step stands, in the numbers of the steps around it. What has no partner yet is `None`.
#[derive(Clone, Copy, Default)]
pub(super) struct Place {
    /// The step that includes its file, or `Some(None)` for the plan's own file.
    pub file: Option<Option<Number>>,
    pub list: Option<(Number, u8)>,
    /// The nearest steps above and below that are in this list on both sides.
    neighbours: (Option<Number>, Option<Number>),
    /// For a group, the first step inside it that has a partner.
    pub holds: Option<Number>,
    /// The other side has a step with the same content and no partner, so this may be that step.
    pub has_twin: bool,
}

impl Place {
    pub fn gap(&self) -> Option<impl Hash> {
        Some((self.list?, self.neighbours))
    }
}

pub(super) struct Side<'a> {
    pub steps: Vec<Shape<'a>>,
    pub partners: Vec<Option<usize>>,
    /// The parent and section of each step's partner.
    partner_lists: Vec<Option<(usize, u8)>>,
    /// A group comes before its steps, unless it is retired.
    order: Vec<usize>,
}

impl<'a> Side<'a> {
    pub fn earlier(versions: &Versions<'a>) -> Self {
        let steps = versions.steps.iter().map(|step| Shape {
            is_retired: step.is_retired,
            ..Shape::new(step.info, step.parent, step.includer)
        });
        Self::new(steps.collect(), versions.in_order().collect())
    }

    pub fn today(steps: &'a [StepInfo]) -> Self {
        let positions: HashMap<_, _> = steps.iter().map(|step| &*step.key).zip(0..).collect();
        let shape = |info: &'a StepInfo| {
            let parent = info.parent.as_deref().and_then(|key| positions.get(key));
            let includer = info.key.rsplit_once('/').and_then(|(key, _)| positions.get(key));
            Shape::new(info, parent.copied(), includer.copied())
        };
        Self::new(steps.iter().map(shape).collect(), (0..steps.len()).collect())
    }

    fn new(mut steps: Vec<Shape<'a>>, order: Vec<usize>) -> Self {
        for &step in order.iter().rev() {
            let Shape { parent, is_retired, content, info, .. } = steps[step];
            if let Some(group) =
                parent.map(|it| &mut steps[it]).filter(|it| it.is_retired == is_retired)
            {
                group.content = hash((group.content, info.section as u8, content));
            }
        }
        let count = steps.len();
        Self { steps, partners: vec![None; count], partner_lists: vec![None; count], order }
    }

    pub fn unpaired(&self) -> impl Iterator<Item = usize> {
        self.order.iter().copied().filter(|&step| self.partners[step].is_none())
    }

    pub fn pair(&mut self, own: usize, other: &mut Self, partner: usize) {
        (self.partners[own], self.partner_lists[own]) = (Some(partner), other.list_of(partner));
        (other.partners[partner], other.partner_lists[partner]) = (Some(own), self.list_of(own));
    }

    fn list_of(&self, step: usize) -> Option<(usize, u8)> {
        Some((self.steps[step].parent?, self.steps[step].info.section as u8))
    }

    /// `is_earlier` says that this side's indexes are the numbers.
    pub fn places(&self, other: &Self, is_earlier: bool) -> Vec<Place> {
        let number = |step: usize| self.partners[step].map(|it| if is_earlier { step } else { it });
        let mut places = vec![Place::default(); self.steps.len()];
        let stays = |step: usize| {
            let list = self.list_of(step).and_then(|(group, it)| Some((self.partners[group]?, it)));
            number(step)
                .filter(|_| list == self.partner_lists[step] && !self.steps[step].is_retired)
        };
        let twins = other.unpaired().map(|it| &other.steps[it]).filter(|it| !it.is_retired);
        let twins: HashSet<_> = twins.map(|it| it.content).collect();
        let (mut above, mut below) = (HashMap::new(), HashMap::new());
        for &step in &self.order {
            let (list, place) = (self.list_of(step), &mut places[step]);
            place.file = self.steps[step].includer.map_or(Some(None), |it| number(it).map(Some));
            place.list = list.and_then(|(group, section)| Some((number(group)?, section)));
            place.has_twin = twins.contains(&self.steps[step].content);
            place.neighbours.0 = above.get(&list).copied();
            above.extend(stays(step).map(|number| (list, number)));
        }
        for &step in self.order.iter().rev() {
            let list = self.list_of(step);
            places[step].neighbours.1 = below.get(&list).copied();
            below.extend(stays(step).map(|number| (list, number)));
            if let Some(((group, _), number)) = list.zip(number(step)) {
                let holds = &mut places[group].holds;
                *holds = Some(holds.map_or(number, |other| other.min(number)));
            }
        }
        places
    }
}
