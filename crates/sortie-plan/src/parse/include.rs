//! A step that includes another plan file.

use std::path::Path;
use std::sync::Arc;

use indexmap::IndexMap;
use sortie_syntax::yaml::{Node, Style};
use sortie_syntax::{Data, Diagnostic, Expr, Span};

use super::header::as_given;
use super::{Loader, Parser, real_path};
use crate::declaration::BUILT_IN_PREFIX;
use crate::model::plan::local_path;
use crate::model::written::{Include, Written};
use crate::reader::{Fields, Reader, entries};
use crate::uses::Role;
use crate::{Action, Param, Plan, ScopeId, params};

impl Loader<'_> {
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
        let path = match reader.literal::<String>(Some(node))? {
            name if name.starts_with(BUILT_IN_PREFIX) => name.into(),
            path => local_path(&self.plan.folder, &path),
        };
        let plan = reader.ok(self.loader.included(&path, &node.span))??;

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
