//! Evaluates the `{{ }}` of a step's title.

use std::collections::BTreeMap;

use sortie_syntax::Text;
use sortie_syntax::yaml::{Node, Style};

use super::{Contexts, NAMES, Site};
use crate::Step;
use crate::uses::root_of;

/// A longer value is left out rather than cut, since half a secret would not be masked.
const LONGEST_VALUE: usize = 80;

/// Each `{{ }}` in the step's title that may be filled in.
pub(crate) fn tags_in(step: &Step) -> impl Iterator<Item = &str> {
    let mut rest = if step.title_is_template && !step.sensitive { step.title.as_str() } else { "" };
    std::iter::from_fn(move || {
        let from = &rest[rest.find("{{")?..];
        let tag;
        (tag, rest) = from.split_at(from.find("}}")? + 2);
        Some(tag)
    })
}

fn parse(step: &Step, tag: &str) -> Option<Text> {
    Text::parse(&Node::scalar(tag, Style::Plain, step.span.clone())).ok()
}

impl Contexts {
    pub(crate) fn title_value(&self, site: Site, tag: &str) -> Option<String> {
        let value = parse(&self.program()[site.step], tag)?.render(&self.at(site)).ok()?;
        (value.len() <= LONGEST_VALUE && !value.contains(['\n', '\r'])).then_some(value)
    }

    /// The value of each `{{ }}` that reads an item, in the titles of a task's step and of its groups.
    pub fn item_titles(&self, site: &Site) -> BTreeMap<String, String> {
        let (program, mut values) = (self.program(), BTreeMap::new());
        for id in program.graph.lineage(site.step) {
            let (step, depth) = (&program[id], program.graph.loop_depth(id));
            for tag in tags_in(step).filter(|_| (1..=site.items.len()).contains(&depth)) {
                let Some(text) = parse(step, tag) else { continue };
                let reads = program.with_var_keys(id, text.references());
                let reached = program.follow(step.scope, &reads);
                let roots: Vec<_> = reached.iter().map(|(_, read)| root_of(read)).collect();
                let is_plain =
                    |root: &&str| ["params", "vars"].contains(root) || !NAMES.contains(root);
                if roots.iter().all(is_plain) && !values.contains_key(tag) {
                    let site =
                        Site { step: id, items: site.items[..depth].to_vec(), ..site.clone() };
                    values.extend(self.title_value(site, tag).map(|value| (tag.to_owned(), value)));
                }
            }
        }
        values
    }
}
