//! The form that launches a plan.

use axum::response::{IntoResponse, Response};
use jiff::Timestamp;
use serde_json::{Map, Value, json};
use sortie_daemon::{Input, given};
use sortie_inventory::{InventorySource, fold};
use sortie_plan::{Param, ParamKind, Plan};
use sortie_project::HostQuery;
use sortie_project::inputs::{bind_for_inventory, load_inventory};
use sortie_syntax::{Diagnostics, value};
use sortie_text::{clean, count, fit};

use super::run::go_to;
use super::{layout, rows};
use crate::access::Secret;
use crate::actions;
use crate::call::{Call, Fields};
use crate::problem::Problem;
use crate::snapshot::Served;

/// For how many seconds the hosts that are shown come from one reading of the inventory.
const INVENTORY_SECONDS: i64 = 20;

struct Form<'a> {
    call: &'a Call<'a>,
    served: &'a Served,
    plan: &'a Plan,
    /// None until the form has been filled in.
    fields: Option<Fields>,
    /// The params that differ from their defaults.
    params: Map<String, Value>,
}

pub(crate) fn page(call: &Call) -> Result<Response, Problem> {
    Form::read(call, None)?.show(false, &Diagnostics::new())
}

/// The form as it is while somebody types.
pub(crate) fn check(call: &Call) -> Result<Response, Problem> {
    Form::read(call, Some(call.form()))?.show(false, &Diagnostics::new())
}

pub(crate) fn submit(call: &Call) -> Result<Response, Problem> {
    let (form, fields) = (Form::read(call, Some(call.form()))?, call.form());
    let input = Input::Params { params: form.params.clone(), dry_run: fields.get("run").is_none() };
    // A second click starts nothing, but the same form with other values does.
    let key = fields.get("key").map(|key| actions::hash(&json!([key, input])));
    let problem = match actions::launch(call, form.served, input, key.as_deref()) {
        Ok((run, _)) => return Ok(go_to(&run)),
        Err(problem) => problem,
    };
    call.audit_refusal(&problem);
    let is_beside_a_field = form.plan.bind(&given(&form.params)).is_err();
    let general = if is_beside_a_field { Diagnostics::new() } else { problem.diagnostics };
    Ok((problem.status, form.show(true, &general)?).into_response())
}

/// A value as somebody would type it.
fn as_text(value: &sortie_syntax::Value) -> String {
    match value::to_json(value) {
        Value::Null => String::new(),
        Value::String(text) => text,
        other => other.to_string(),
    }
}

fn has_checkboxes(param: &Param) -> bool {
    param.kind == ParamKind::List && !param.choices.is_empty()
}

fn default_texts(param: &Param) -> Vec<String> {
    match &param.default {
        Some(list) if has_checkboxes(param) => {
            list.try_iter().into_iter().flatten().map(|it| as_text(&it)).collect()
        }
        _ if has_checkboxes(param) => Vec::new(),
        default => vec![default.as_ref().map(as_text).unwrap_or_default()],
    }
}

impl<'a> Form<'a> {
    fn read(call: &'a Call<'a>, fields: Option<Fields>) -> Result<Self, Problem> {
        let served = call.plan(call.query().require("plan")?)?;
        let mut form = Self { call, served, plan: served.compiled()?, fields, params: Map::new() };
        for (name, param) in &form.plan.params {
            let (mut texts, mut defaults) = (form.texts(name, param), default_texts(param));
            let value = if has_checkboxes(param) { json!(texts) } else { json!(texts.concat()) };
            texts.sort();
            defaults.sort();
            form.params.extend((texts != defaults).then(|| (name.clone(), value)));
        }
        Ok(form)
    }

    /// A browser sends each newline with a carriage return.
    fn texts(&self, name: &str, param: &Param) -> Vec<String> {
        let field = format!("param.{name}");
        let sent = self
            .fields
            .as_ref()
            .map(|it| Vec::from_iter(it.all(&field).map(|text| text.replace("\r\n", "\n"))));
        sent.filter(|texts| !texts.is_empty() || has_checkboxes(param))
            .unwrap_or_else(|| default_texts(param))
    }

    /// Until the form `is_submitted`, a required field may be empty.
    fn show(&self, is_submitted: bool, general: &Diagnostics) -> Result<Response, Problem> {
        let fields =
            self.plan.params.iter().map(|(name, param)| self.field(name, param, is_submitted));
        let context = json!({
            "plan": self.served.describe(),
            "fields": Vec::from_iter(fields),
            "key": Secret::generate()?.hash(),
            "diagnostics": rows::diagnostics(&self.call.snapshot.redact(general)),
            "git": super::plans::git_state(self.call),
        });
        layout::page(self.call, "launch.html", context)
    }

    fn field(&self, name: &str, param: &Param, is_submitted: bool) -> Value {
        let texts = self.texts(name, param);
        let own =
            Map::from_iter(self.params.get(name).map(|value| (name.to_owned(), value.clone())));
        let is_missing = is_submitted && own.is_empty() && param.default.is_none();
        let note = match self.plan.bind_partly(&given(&own)) {
            _ if is_missing => Err("This is required.".to_owned()),
            Err(problems) => Err(explain(problems).replacen(&format!("param `{name}`: "), "", 1)),
            Ok(bound) if param.kind == ParamKind::Selector => {
                let selector = bound.get(name).map(as_text).filter(|text| !text.is_empty());
                selector.map(|text| self.hosts(&text)).transpose().map_err(explain)
            }
            Ok(_) => Ok(None),
        };
        let choices = match param.kind {
            ParamKind::Bool if param.choices.is_empty() => {
                vec!["true".to_owned(), "false".to_owned()]
            }
            _ => param.choices.iter().map(as_text).collect(),
        };
        json!({
            "name": name,
            "type": param.kind.to_string(),
            "description": param.description,
            "required": param.default.is_none(),
            "may_be_empty": default_texts(param) == [""],
            "has_checkboxes": has_checkboxes(param),
            "has_lines": param.kind == ParamKind::Map || texts.concat().contains('\n'),
            "choices": choices,
            "texts": texts,
            "error": note.as_ref().err(),
            "hosts": note.as_ref().ok(),
        })
    }

    /// Says which hosts a selector matches, in the inventory that the other params lead to.
    fn hosts(&self, selector: &str) -> Result<String, Diagnostics> {
        let options = self.call.snapshot.in_force().map_err(|it| it.diagnostics)?.options();
        let query = HostQuery::parse(selector, &options)?;
        if query.needs_facts() {
            return Ok("This reads facts, so a preview shows its hosts.".to_owned());
        }
        let mut valid = given(&self.params);
        valid.retain(|param| self.plan.bind_partly(std::slice::from_ref(param)).is_ok());
        let Ok(params) = bind_for_inventory(self.plan, &valid) else {
            return Ok("Its hosts are shown once the other fields are filled in.".to_owned());
        };
        let mut sources = self.plan.inventory(&params)?.unwrap_or_default();
        sources.retain(|source| !matches!(source, InventorySource::Inline(_)));
        let period = Timestamp::now().as_second() / INVENTORY_SECONDS;
        let cached =
            self.call.site.inventories.get(&format!("{:?} {sources:?} {period}", self.served.path));
        let load = || load_inventory(&options, Some((self.plan, &params)));
        let inventory = cached
            .get_or_init(load)
            .clone()?
            .unwrap_or_else(|| sortie_inventory::Inventory::empty().into());
        let hosts = query.select(&inventory)?;
        let names = fit(&fold(hosts.iter().map(|&host| inventory.name(host))), 400);
        Ok(if hosts.is_empty() {
            "No host matches.".to_owned()
        } else {
            format!("{}: {names}", count(hosts.len(), "host"))
        })
    }
}

fn explain(problems: Diagnostics) -> String {
    let first = problems.into_first();
    clean(&[Some(first.message), first.help].into_iter().flatten().collect::<Vec<_>>().join("; "))
}
