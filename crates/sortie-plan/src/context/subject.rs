//! Evaluates the [`Subject`] of an `on_change`.

use std::collections::HashSet;

use sortie_syntax::{Value, value};

use super::{Contexts, NAMES, Site};
use crate::on_change::Subject;
use crate::program::Binding;
use crate::uses::path_of;
use crate::{Action, Step, StepId};

impl Contexts {
    /// `site` is that of the group of handlers.
    pub fn subject(&self, site: &Site) -> Subject {
        let program = self.program();
        let (mut reads, mut subject) = (Vec::new(), Subject::default());
        let is_print = |&step: &StepId| matches!(program[step].action, Action::Print(_));
        let mut steps: Vec<_> =
            program.graph.inside(site.step).filter(|it| !is_print(it)).collect();
        let mut seen: HashSet<_> = steps.iter().copied().collect();
        while let Some(step) = steps.pop() {
            let Step { scope, written, .. } = program[step];
            let uses = program[scope].plan.steps[written].uses.iter();
            let own: Vec<_> = uses
                .filter(|it| it.role.decides_effect())
                .flat_map(|it| it.reads.clone())
                .collect();
            // A result depends on the step that gave it, and on what that step read.
            for (id, read) in program.follow(scope, &own) {
                let ["steps", name, ref fields @ ..] = path_of(read)[..] else { continue };
                let source = program[id].plan.ids.get(name).and_then(|&it| program[id].steps[it]);
                let source = source.filter(|_| fields != ["changed"]);
                for inner in source
                    .into_iter()
                    .flat_map(|it| program.graph.inside(it))
                    .filter(|&it| seen.insert(it))
                {
                    subject.others.insert(program[inner].fingerprint.clone(), String::new());
                    steps.push(inner);
                }
            }
            reads.push((scope, own));
        }
        for step in program.graph.lineage(site.step) {
            let keys = ["sudo", "env", "cwd"].map(|key| program[step].settings.references(key));
            let settings: Vec<_> = program.with_var_keys(step, &keys.concat()).into_owned();
            reads.push((program[step].scope, settings));
        }
        for (id, read) in reads.iter().flat_map(|(scope, reads)| program.follow(*scope, reads)) {
            let (scope, path) = (&program[id], path_of(read));
            let named = |name| self.in_scope(id, site.clone()).get_attr(name).unwrap_or_default();
            let (root, keys) = match path[..] {
                ["params", name, ref keys @ ..] => match scope.params.get(name) {
                    Some(Binding::Fixed(param)) => (param.clone(), keys),
                    _ => continue,
                },
                [name @ "host", ref keys @ ..] if keys.len() > 1 => (named(name), keys),
                [item, ref keys @ ..] if !NAMES.contains(&item) => (named(item), keys),
                _ => continue,
            };
            let inner = |outer: Value, key: &&str| {
                outer.get_attr(key).ok().filter(|it| !it.is_undefined()).unwrap_or(outer)
            };
            if let Ok(found) = value::resolve(&keys.iter().fold(root, inner)) {
                let name = format!("{} {}", scope.plan.file_name(), path.join("."));
                let values =
                    if path[0] == "host" { &mut subject.others } else { &mut subject.given };
                values.entry(name).or_insert_with(|| value::display(&found));
            }
        }
        subject
    }
}
