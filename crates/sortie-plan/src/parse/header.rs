//! The top of a plan file.

use sortie_inventory::DefaultsSource;
use sortie_syntax::minijinja::value::ValueKind;
use sortie_syntax::yaml::{Node, Style};
use sortie_syntax::{Data, Diagnostic, Span, Value, value};

use super::{Parser, title};
use crate::arg::Unreachable;
use crate::keys::header::{PARAM, PLAN, SECRET};
use crate::model::plan::WrittenInventory;
use crate::model::vars::VarView;
use crate::model::written::{Written, WrittenSecret};
use crate::params::Usage;
use crate::reader::{Entry, Fields, Reader, entries, first_line, several, spelled};
use crate::uses::Role;
use crate::{Param, ParamKind, Section, local_path};

impl Parser<'_, '_> {
    /// Returns `None` if the top level is not a map.
    pub(super) fn root(&mut self, node: &Node) -> Option<()> {
        self.vars(node.get("vars"), VarView::default());
        let wrapped = self.wrap(node, None);
        let fields = &self.reader.fields(wrapped.as_ref().unwrap_or(node), &PLAN)?;
        self.declarations(fields);
        self.defaults(fields.get("defaults"));
        self.schedules(fields.get("schedule"));
        self.notifications(fields.get("notify"));

        let mut root = Written::new(fields.node, first_line(&fields.node.span), &self.plan.folder);
        self.common_keys(&mut root, fields);
        match fields.get("name") {
            Some(name) => title::from_name(&mut root.step, name),
            None => root.step.title = self.plan.source.name().to_owned(),
        }
        self.add(root, fields, fields.get("steps"));
        wrapped.iter().for_each(|_| self.mark_wrapper(0));

        if let (Some(steps), Some(span)) = (fields.get("finally"), fields.key_span("finally")) {
            let mut finally = Written::new(steps, span.clone(), &self.plan.folder);
            finally.step.key = "finally".to_owned();
            finally.step.title = "finally".to_owned();
            let index = self.push(finally);
            self.plan.finally = Some(index);
            self.section(index, Section::Steps, Some(steps));
        }
        Some(())
    }

    fn defaults(&mut self, written: Option<&Node>) {
        if let Some(map) = written.filter(|node| node.as_map().is_some()) {
            self.plan.defaults.push((None, DefaultsSource::Inline(map.clone())));
            return;
        }
        for node in several(written.filter(|node| !node.is_null())) {
            let node = self.reader.not_blank(Some(node));
            let Some((path, node)) = self.reader.literal::<String>(node).zip(node) else {
                continue;
            };
            let path = local_path(&self.plan.folder, &path);
            let file = (self.loader.files.read)(&path)
                .map_err(|problem| problem.at(&node.span, "named here"));
            self.plan
                .defaults
                .extend(self.reader.ok(file).map(|file| (Some(path), DefaultsSource::File(file))));
        }
    }

    fn declarations(&mut self, fields: &Fields) {
        let (reader, plan) = (&mut self.reader, &mut self.plan);
        let description = fields.get("description").and_then(Node::as_str);
        plan.description = description.map(|text| text.trim().to_owned());
        plan.skip_unreachable =
            reader.literal(fields.get("unreachable")) == Some(Unreachable::Skip);
        plan.inventory = match fields.get("inventory") {
            Some(node) if node.as_map().is_some() => Some(WrittenInventory::Inline(node.clone())),
            Some(node) if node.is_null() => None,
            paths => reader.words(paths, Role::Constant).map(WrittenInventory::Paths),
        };
        for entry in entries(fields.get("params")) {
            reader.identifier(entry.name, entry.span, "a param's name");
            plan.params.insert(entry.name.to_owned(), reader.param(&entry));
        }
        // A name whose value has an error is still declared, so that reading it is not reported too.
        let nothing = |node: &Node| Data::literal(Value::from(()), node.span.clone());
        for Entry { name, span, value } in entries(fields.get("secrets")) {
            reader.identifier(name, span, "a secret's name");
            plan.secrets.insert(name.to_owned(), (span.clone(), reader.secret(span, value)));
        }
        for Entry { name, span, value } in entries(fields.get("outputs")) {
            reader.identifier(name, span, "an output's name");
            let data = reader.data(Some(value), Role::Output).unwrap_or_else(|| nothing(value));
            plan.outputs.insert(name.to_owned(), data);
        }
    }
}

impl Reader {
    fn param(&mut self, entry: &Entry) -> Param {
        let mut param = Param {
            kind: ParamKind::String,
            default: None,
            description: None,
            choices: Vec::new(),
            span: entry.span.clone(),
            // Keeps each spelling until the plan's templates have been read.
            usage: Usage { printed: true, computed: false },
            numeric_text: None,
        };
        let fields = entry.value.as_map().and_then(|_| self.fields(entry.value, &PARAM));
        let get = |key| fields.as_ref().and_then(|fields| fields.get(key));
        let default = match &fields {
            Some(fields) => fields.get("default"),
            None => self.short_param(entry),
        };
        let typed = default.and_then(|node| self.literal_value(node));
        let written_kind = self.literal(get("type"));
        param.kind = written_kind.or(typed.as_ref().map(kind_of)).unwrap_or(ParamKind::String);
        param.description = get("description").and_then(Node::as_str).map(str::to_owned);

        let choice_kind =
            if param.kind == ParamKind::List { ParamKind::String } else { param.kind };
        self.not_empty(get("choices"));
        for node in several(get("choices")) {
            let Some(choice) = self.literal_value(&spelled(node)) else { continue };
            let choice = choice_kind.convert(&choice).map_err(|problem| problem.at(&node.span, ""));
            param.choices.extend(self.ok(choice));
        }
        if let Some(node) = default {
            if get("type").is_none() && get("choices").is_none() && param.kind == ParamKind::String
            {
                self.problems.extend(boolean_word(entry.name, node));
                let is_number = plain_text(node).is_some_and(|text| text.parse::<f64>().is_ok());
                param.numeric_text = is_number.then(|| node.span.clone());
            }
            // Only a required param refuses empty text, so the default is set before it is checked.
            param.default = typed.clone();
            let accepted = match typed {
                Some(value) if !value.is_none() => self.param_value(&param, entry.name, node),
                _ => None,
            };
            // `default: null` makes the param optional.
            param.default = Some(accepted.unwrap_or(Value::from(())));
        }
        param
    }

    /// In `name: VALUE`, the value is the default, unless it might be meant as the type.
    fn short_param<'a>(&mut self, entry: &Entry<'a>) -> Option<&'a Node> {
        let word = entry.value.as_str().unwrap_or_default();
        if ParamKind::NAMES.contains(&word)
            || ["str", "integer", "boolean", "required"].contains(&word)
        {
            let message = format!("`{word}` could be the type of `{}`, or its default", entry.name);
            self.report(
                Diagnostic::error("plan::ambiguous_param", message)
                    .at(&entry.value.span, "")
                    .help(format!("write `{{type: …}}` or `{{default: {word}}}`")),
            );
            return None;
        }
        Some(entry.value).filter(|value| !value.is_null())
    }

    fn literal_value(&mut self, node: &Node) -> Option<Value> {
        self.literal_data(node)?.as_literal().cloned()
    }

    /// A literal value for a param, with the param's type.
    pub(super) fn param_value(&mut self, param: &Param, name: &str, node: &Node) -> Option<Value> {
        let value = self.literal_value(&as_given(node))?;
        self.ok(param.accept(name, &value).map_err(|problem| problem.at(&node.span, "")))
    }

    fn secret(&mut self, name: &Span, node: &Node) -> Option<WrittenSecret> {
        if node.as_map().is_none() {
            self.report(
                Diagnostic::error("plan::wrong_type", "a secret must say where it is read from")
                    .at(name, "")
                    .help("write `{env: NAME}`, `{file: PATH}`, `{command: CMD}` or `{age: PATH}`"),
            );
            return None;
        }
        let fields = self.fields(node, &SECRET)?;
        let command =
            self.script(fields.get("command"), Role::Constant).map(WrittenSecret::Command);
        let mut text = |key| self.text(fields.get(key), Role::Constant);
        command
            .or(text("env").map(WrittenSecret::Env))
            .or(text("file").map(WrittenSecret::File))
            .or(text("age").map(WrittenSecret::Age))
    }
}

/// `wipe: no` makes text, which `{% if %}` takes as true.
fn boolean_word(name: &str, default: &Node) -> Option<Diagnostic> {
    let word = plain_text(default)?;
    let flag = value::parse_bool(word)?;
    let message = format!("the default `{word}` makes `{name}` text, and not a boolean");
    let help = format!("write `{flag}` for a boolean, or `\"{word}\"` for text");
    Some(Diagnostic::warning("plan::ambiguous_param", message).at(&default.span, "").help(help))
}

fn plain_text(node: &Node) -> Option<&str> {
    let scalar = node.as_scalar().filter(|it| it.style == Style::Plain && node.tag.is_none())?;
    Some(&scalar.text)
}

/// A scalar given for a param stays text until the param's type converts it.
pub(crate) fn as_given(node: &Node) -> Node {
    if node.as_scalar().is_some() && !node.is_null() { spelled(node) } else { node.clone() }
}

fn kind_of(default: &Value) -> ParamKind {
    match default.kind() {
        ValueKind::Bool => ParamKind::Bool,
        ValueKind::Number if default.is_integer() => ParamKind::Int,
        ValueKind::Seq => ParamKind::List,
        ValueKind::Map => ParamKind::Map,
        // This includes `1.2`, which is more often a version than a quantity.
        _ => ParamKind::String,
    }
}
