//! Reads the arguments of a state action by its declaration.

use sortie_syntax::template::{Dialect, FileOptions};
use sortie_syntax::vault::is_encrypted;
use sortie_syntax::yaml::Node;
use sortie_syntax::{Data, Text};

use super::Parser;
use crate::declaration::SourceEffect;
use crate::reader::{Reader, spelled};
use crate::shape::{Shape, Table};
use crate::uses::Role;
use crate::{
    ActionCall, Argument, ArgumentKind, Checks, Declaration, WrittenArgument, WrittenValue,
    local_path,
};

impl Parser<'_, '_> {
    /// Reports every error before it gives up for lack of a required argument.
    pub(super) fn state_action(
        &mut self,
        (declaration, table): (&'static Declaration, &'static Table),
        node: &Node,
    ) -> Option<ActionCall> {
        let reader = &mut self.reader;
        let fields = node.as_map().and_then(|_| reader.fields(node, table));
        let choice =
            declaration.arguments.iter().find(|it| it.effect == Some(SourceEffect::Dialect));
        let dialect = match choice.and_then(|it| fields.as_ref()?.get(it.key.name)) {
            // The template's errors would only mislead if its dialect is not known.
            Some(node) => reader.literal(Some(node))?,
            None => Dialect::default(),
        };
        let options = |file| FileOptions {
            read: self.loader.files.templates,
            ..FileOptions::new(dialect, file, &self.plan.folder)
        };
        let mut call = ActionCall {
            declaration,
            arguments: Vec::new(),
            template: None,
            dialect,
            deletes: false,
        };
        for declared in &declaration.arguments {
            let node = match &fields {
                Some(fields) => fields.get(declared.key.name),
                None => declared.is_shorthand.then_some(node),
            };
            let needs_value = declared.key.required || declared.is_alternative || fields.is_none();
            let value = node.and_then(|node| match declared.kind {
                ArgumentKind::Content if choice.is_some() => {
                    reader.ok(Text::content(node, &options(None))).map(WrittenValue::Text)
                }
                _ => reader.argument(declared, node),
            });
            call.arguments.extend(value.map(|value| WrittenArgument {
                declared,
                value,
                needs_value,
            }));
        }
        if let Some(fields) = &fields {
            (declaration.check)(&mut Checks { reader, fields, call: &mut call });
        }
        call.arguments.iter().for_each(|written| reader.record(written.clone(), Role::Body));

        let mut required = table.keys().filter(|key| key.required);
        let is_complete = required.all(|key| call.argument(key.name).is_some())
            && (table.one_of.is_empty() || call.find(|it| it.is_alternative).is_some())
            && (fields.is_some() || !call.arguments.is_empty());
        if !is_complete {
            return None;
        }
        let template = call.find(|it| matches!(it.kind, ArgumentKind::LocalTemplate));
        if let Some(src) = template.and_then(WrittenArgument::text)
            && let Some(written) = src.as_literal()
            && let path = local_path(&self.plan.folder, written)
            // A missing file is reported once the hosts are known, since an earlier step may make it.
            && let Some(source) = (self.loader.files.templates)(&path)
        {
            let source = reader.ok(source.map_err(|problem| problem.at(src.span(), "")))?;
            // An encrypted file is compiled once the password is known.
            if !is_encrypted(source.text().as_bytes()) {
                let options = FileOptions {
                    read: self.loader.files.templates,
                    ..FileOptions::new(dialect, Some(&path), &self.plan.folder)
                };
                call.template =
                    Some(reader.recorded(Text::file(source.clone(), &options), Role::Body)?);
            }
            self.plan.templates.push((path, source));
        }
        self.plan.templates.extend(call.seen_template().into_iter().flat_map(Text::included));
        Some(call)
    }
}

impl Reader {
    /// Does not record the template, since the action's check may still make it required.
    fn argument(&mut self, declared: &Argument, node: &Node) -> Option<WrittenValue> {
        let (recorded, given) = (self.uses.len(), Some(node));
        if declared.not_empty {
            self.no_empty_item(given);
        }
        let value = match declared.kind {
            ArgumentKind::Name => self.text(given, Role::Body).map(WrittenValue::Text),
            ArgumentKind::Content => self.content(given, Role::Body).map(WrittenValue::Text),
            ArgumentKind::Path
            | ArgumentKind::GuardedPath
            | ArgumentKind::LocalSource
            | ArgumentKind::LocalTemplate
            | ArgumentKind::LocalOutput => self.path(given, Role::Body).map(WrittenValue::Text),
            ArgumentKind::Script => self.script(given, Role::Body).map(WrittenValue::Script),
            ArgumentKind::Value(shape, typed) => {
                let keeps_types = matches!(shape, Shape::Any);
                let node = if keeps_types { node.clone() } else { spelled(node) };
                let data = self.ok(Data::parse(&node))?;
                self.ok(typed(data)).map(WrittenValue::Typed)
            }
        };
        self.uses.truncate(recorded);
        value
    }
}
