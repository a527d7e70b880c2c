//! Fills in each `{{ }}` of a step's title whose value is the same for every host and is known before the run.

use std::collections::HashMap;
use std::sync::Arc;

use sortie_syntax::Text;
use sortie_syntax::yaml::{Node, Style};

use crate::context::{OfflineWithoutSecrets, undecided};
use crate::{Contexts, Item, Program, Site, StepId};

/// A longer value is left out rather than cut, since half a secret would not be masked.
const LONGEST_VALUE: usize = 80;

/// The new title of each step that may have one.
pub(super) fn filled(program: &Arc<Program>) -> Vec<(StepId, String)> {
    let contexts =
        Contexts::with_hosts(Arc::clone(program), Arc::new(OfflineWithoutSecrets), false);
    let mut known = HashMap::new();
    let mut titles = Vec::new();
    for id in program.graph.ids() {
        let step = &program[id];
        if !step.title_is_template || step.sensitive || !step.title.contains("{{") {
            continue;
        }
        let (mut title, mut rest) = (String::new(), step.title.as_str());
        while let Some((before, tag, after)) = next_tag(rest) {
            let value = known.entry((step.scope, tag)).or_insert_with(|| value(&contexts, id, tag));
            title.extend([before, value.as_deref().unwrap_or(tag)]);
            rest = after;
        }
        title += rest;
        if !title.trim().is_empty() {
            titles.push((id, title));
        }
    }
    titles
}

fn next_tag(text: &str) -> Option<(&str, &str, &str)> {
    let (before, rest) = text.split_at(text.find("{{")?);
    let (tag, after) = rest.split_at(rest.find("}}")? + 2);
    Some((before, tag, after))
}

fn value(contexts: &Contexts, id: StepId, tag: &str) -> Option<String> {
    let program = contexts.program();
    let text = Text::parse(&Node::scalar(tag, Style::Plain, program[id].span.clone())).ok()?;
    let unknown = undecided("a task's own value");
    let site = Site {
        items: vec![
            Item { index: 0, value: unknown.clone() };
            program.graph.enclosing_loops(id) + 1
        ],
        result: Some(unknown.clone()),
        failure: Some(unknown),
        ..Site::new(id, program.inventory.localhost())
    };
    let value = text.render(&contexts.at(site)).ok()?;
    (value.len() <= LONGEST_VALUE && !value.contains(['\n', '\r'])).then_some(value)
}
