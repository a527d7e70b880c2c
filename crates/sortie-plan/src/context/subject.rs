//! Evaluates the [`Subject`] of an `on_change`.

use sortie_syntax::{Value, value};

use super::{Contexts, NAMES, Site};
use crate::Action;
use crate::on_change::Subject;
use crate::program::Binding;
use crate::uses::path_of;

impl Contexts {
    /// `site` is that of the group of handlers.
    pub fn subject(&self, site: &Site) -> Subject {
        let program = self.program();
        let mut reads = Vec::new();
        let inside = program.graph.inside(site.step);
        for step in inside.filter(|&step| !matches!(program[step].action, Action::Print(_))) {
            let written = &program[program[step].scope].plan.steps[program[step].written];
            let uses = written.uses.iter().filter(|used| used.role.decides_effect());
            reads.push((program[step].scope, uses.flat_map(|used| used.reads.clone()).collect()));
        }
        for step in program.graph.lineage(site.step) {
            let keys = ["sudo", "env", "cwd"].map(|key| program[step].settings.references(key));
            let settings: Vec<_> = program.with_var_keys(step, &keys.concat()).into_owned();
            reads.push((program[step].scope, settings));
        }
        let mut subject = Subject::default();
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
                    if path[0] == "host" { &mut subject.of_host } else { &mut subject.given };
                values.entry(name).or_insert_with(|| value::display(&found));
            }
        }
        subject
    }
}
