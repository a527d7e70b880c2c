//! Fills in each `{{ }}` of a step's title whose value is the same for every host and is known before the run.

use std::collections::HashMap;
use std::sync::Arc;

use crate::context::{OfflineWithoutSecrets, tags_in, undecided};
use crate::{Contexts, Item, Program, Site, StepId};

/// The new title of each step that may have one.
pub(super) fn filled(program: &Arc<Program>) -> Vec<(StepId, String)> {
    let contexts =
        Contexts::with_hosts(Arc::clone(program), Arc::new(OfflineWithoutSecrets), false);
    let mut known = HashMap::new();
    let mut titles = Vec::new();
    for id in program.graph.ids() {
        let step = &program[id];
        let mut title = step.title.clone();
        for tag in tags_in(step) {
            let key = (step.scope, step.vars, tag);
            if let Some(value) = known.entry(key).or_insert_with(|| value(&contexts, id, tag)) {
                title = title.replace(tag, value);
            }
        }
        if title != step.title && !title.trim().is_empty() {
            titles.push((id, title));
        }
    }
    titles
}

fn value(contexts: &Contexts, id: StepId, tag: &str) -> Option<String> {
    let program = contexts.program();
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
    contexts.title_value(site, tag)
}
