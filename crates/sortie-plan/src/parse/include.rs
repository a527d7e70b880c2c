//! A step that includes another plan file.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::IndexMap;
use sortie_syntax::yaml::{Node, Style};
use sortie_syntax::{Data, Diagnostic, Expr, Span};

use super::header::as_given;
use super::library::{check_files, in_library, keep_inside, split_library};
use super::{Loader, Parser, real_path};
use crate::declaration::BUILT_IN_PREFIX;
use crate::model::plan::local_path;
use crate::model::written::{Include, Written};
use crate::reader::{Fields, Reader, entries};
use crate::uses::Role;
use crate::{Action, Param, Plan, ScopeId, params};

impl Loader<'_> {
    /// Returns the file that a plan in `folder` names, after the folder of the library that it is in.
    fn locate(
        &mut self,
        written: &str,
        folder: &Path,
    ) -> Result<(Option<PathBuf>, PathBuf), Diagnostic> {
        if written.starts_with(BUILT_IN_PREFIX) {
            return Ok((None, written.into()));
        }
        if let Some((library, path)) = in_library(written, self.files.library)? {
            self.libraries.push(library.clone());
            return Ok((Some(library), path));
        }
        let path = local_path(folder, written);
        if let Some((name, _)) =
            split_library(written).filter(|_| (self.files.read)(&path).is_err())
        {
            return Err(Diagnostic::error(
                "library::unknown",
                format!("there is no library `{name}`"),
            )
            .help("declare it under `[libraries]` in sortie.toml"));
        }
        self.library.iter().try_for_each(|library| keep_inside(library, &path, written))?;
        Ok((self.library.clone(), path))
    }

    fn included(&mut self, path: &Path, span: &Span) -> Result<Option<Arc<Plan>>, Diagnostic> {
        let real = real_path(path);
        if let Some(start) = self.open.iter().position(|(open, _)| *open == real) {
            let names = self.open[start..].iter().chain([&self.open[start]]);
            let cycle: Vec<&str> = names.map(|(_, name)| name.as_str()).collect();
            return Err(Diagnostic::error("plan::include_cycle", "a plan includes itself")
                .at(span, "")
                .help(format!("the cycle is {}", cycle.join(" → "))));
        }
        if let Some(plan) = self.loaded.get(path) {
            return Ok(plan.clone());
        }
        let (source, folder) = match path.to_str().filter(|_| path.is_relative()) {
            Some(name) => (self.actions.built_in_plan(name), Path::new("/")),
            None => ((self.files.read)(path), path.parent().unwrap_or(path)),
        };
        let source = source.map_err(|problem| problem.at(span, "included here"))?;
        let plan = self.file(source, path, folder).map(Arc::new);
        if let Some((library, plan)) = self.library.as_ref().zip(plan.as_ref()) {
            self.problems.extend(check_files(library, plan));
        }
        self.loaded.insert(path.to_owned(), plan.clone());
        Ok(plan)
    }
}

impl Parser<'_, '_> {
    pub(super) fn include(&mut self, written: &mut Written, fields: &Fields) -> Option<Action> {
        let reader = &mut self.reader;
        let with: IndexMap<String, Data> = entries(fields.get("with"))
            .filter_map(|entry| {
                let data = reader.data(Some(&as_given(entry.value)), Role::Body)?;
                Some((entry.name.to_owned(), data))
            })
            .collect();
        let inventory = fields.get("inventory").map(|node| reader.inventory_expression(node));
        let node = reader.not_blank(fields.get("plan"))?;
        let name = reader.literal::<String>(Some(node))?;
        let found = self.loader.locate(&name, &self.plan.folder);
        let (library, path) = reader.ok(found.map_err(|problem| problem.at(&node.span, "")))?;
        let outer = std::mem::replace(&mut self.loader.library, library);
        let plan = self.loader.included(&path, &node.span);
        self.loader.library = outer;
        let plan = reader.ok(plan)??;

        reader.check_param_names(&plan.params, fields.get("with"), &node.span, "with");
        for (name, data) in &with {
            if let (Some(param), Some(value)) = (plan.params.get(name), data.as_literal()) {
                reader.ok(param.accept(name, value).map_err(|problem| problem.at(data.span(), "")));
            }
        }
        if let Some(inventory) = inventory {
            return Some(Action::PlanWithInventory { plan, with, inventory: inventory? });
        }
        written.include =
            Some(Include { plan, with, constant: Vec::new(), reads: IndexMap::new() });
        Some(Action::Plan { scope: ScopeId::ROOT })
    }
}

impl Reader {
    /// Reads a bare expression, or data with templates in it.
    fn inventory_expression(&mut self, node: &Node) -> Option<Data> {
        let Some(text) = node.as_str().filter(|text| !text.contains("{{")) else {
            return self.data(Some(node), Role::Body);
        };
        // The expression is what gets checked, since its references have exact spans.
        let expression: Expr = self.expression(Some(node), Role::Body)?;
        let template = format!("{{{{ {text} }}}}");
        self.ok(Data::parse(&Node::scalar(template, Style::Plain, expression.span().clone())))
    }

    /// Reports the names in the map `given` that are not params, and the required params that it lacks. `key` is the
    /// key that the map is, or would be, written under.
    pub(super) fn check_param_names(
        &mut self,
        declared: &IndexMap<String, Param>,
        given: Option<&Node>,
        place: &Span,
        key: &str,
    ) {
        for entry in entries(given).filter(|entry| !declared.contains_key(entry.name)) {
            self.report(params::unknown(entry.name, declared).at(entry.span, ""));
        }
        for (name, param) in declared {
            if param.default.is_none() && given.and_then(|given| given.get(name)).is_none() {
                let help = format!("add `{key}: {{{name}: …}}`");
                self.report(param.missing(name).at(place, "").help(help));
            }
        }
    }
}
