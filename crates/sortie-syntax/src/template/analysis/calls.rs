//! Checks filters, tests and functions. minijinja itself finds an unknown name only when it evaluates that name.

use std::ops::Range;

use minijinja::machinery::ast::{self, CallArg, Expr, Spanned};

use super::expressions::{constant_path, constant_text};
use super::{Mode, Walker};
use crate::suggest;
use crate::template::environment::{self, Library, without_collection};
use crate::template::tags::range_of;
use crate::template::{Unnamed, ansible, errors, hooks};

/// The only function that comes from the context.
const HOSTS: &str = "hosts";

impl Walker<'_> {
    pub(super) fn filter(&mut self, filter: &Spanned<ast::Filter>) {
        let name_range = name_range(range_of(filter.span()), filter.name);
        let name = without_collection(filter.name);
        match (name, &filter.expr) {
            ("default" | "d", Some(input)) => self.lenient(input),
            // `[a, b] | select('defined')` tests whether names are defined, so they may be undefined.
            ("select" | "reject", Some(Expr::List(list)))
                if matches!(text_argument(&filter.args, 0), Some(("defined" | "undefined", _))) =>
            {
                list.items.iter().for_each(|item| self.lenient(item));
            }
            ("mandatory", Some(input)) => self.expression(input),
            (_, Some(input)) => self.input(input),
            (_, None) => {}
        }
        self.known("filter", filter.name, name_range.clone());
        if filter.name == "raw" && self.mode == Mode::Script {
            let help = "write `{{ (…) | raw }}`, with nothing after it";
            self.error(
                "template::misplaced_raw",
                "`raw` must be the last filter".to_owned(),
                name_range,
                help,
            );
        }
        match (name, text_argument(&filter.args, 0), text_argument(&filter.args, 1)) {
            ("map", Some((name, range)), _) => self.known("filter", name, range),
            ("select" | "reject", Some((name, range)), _)
            | ("selectattr" | "rejectattr", _, Some((name, range))) => {
                self.known("test", name, range);
            }
            _ => {}
        }
        if matches!(name, "default" | "d" | "ternary") {
            self.guarding(|walker| {
                filter.args.iter().for_each(|argument| walker.expression(value_of(argument)))
            });
        } else {
            self.arguments(&filter.args);
        }
    }

    pub(super) fn test(&mut self, test: &Spanned<ast::Test>) {
        if matches!(test.name, "defined" | "undefined") {
            self.lenient(&test.expr);
        } else {
            self.required(&test.expr);
        }
        self.known("test", test.name, name_range(range_of(test.span()), test.name));
        self.arguments(&test.args);
    }

    pub(super) fn calls_macro(&self, call: &ast::Call) -> bool {
        matches!(&call.expr, Expr::Var(name) if self.binding(name.id).is_some_and(|binding| binding.is_macro))
    }

    pub(super) fn call(&mut self, call: &Spanned<ast::Call>) {
        let first = text_argument(&call.args, 0).map(|(text, _)| text.to_owned());
        match &call.expr {
            Expr::Var(name) if self.binding(name.id).is_some() => {
                // A macro may ask whether its argument is defined.
                return call.args.iter().for_each(|argument| self.named(value_of(argument)));
            }
            Expr::Var(name) if name.id == HOSTS && !self.rules.is_ansible() => {
                let path = std::iter::once(HOSTS.to_owned()).chain(first).collect();
                self.refer(path, range_of(name.span()).start..range_of(call.span()).end);
            }
            Expr::Var(name) if self.library().functions.contains(&name.id) => {
                self.found.rewrite.insert(range_of(name.span()).start, hooks::PREFIX);
                if matches!(name.id, "lookup" | "query" | "q") {
                    self.lookup_call(call);
                }
            }
            Expr::Var(name) if self.sees_other_files() => {
                self.guarding(|walker| {
                    walker.refer(vec![name.id.to_owned()], range_of(name.span()))
                });
            }
            Expr::Var(name) => self.known("function", name.id, range_of(name.span())),
            Expr::GetAttr(method) if self.rules.is_ansible() => {
                let receiver = &method.expr;
                self.through(hooks::OR_EMPTY, receiver, |walker| walker.expression(receiver));
                // The receiver may be an imported file, whose macro changes its arguments.
                if matches!(receiver, Expr::Var(it) if self.binding(it.id).is_some_and(|it| it.is_macro))
                {
                    return call.args.iter().for_each(|argument| self.named(value_of(argument)));
                }
            }
            Expr::GetAttr(method) => match (method.name, constant_path(&method.expr), first) {
                ("get", Some(mut path), Some(key)) => {
                    path.push(key);
                    self.guarding(|walker| walker.read(path, &method.expr));
                }
                _ => self.required(&method.expr),
            },
            callee => self.expression(callee),
        }
        self.arguments(&call.args);
    }

    fn lookup_call(&mut self, call: &ast::Call) {
        let plugin = text_argument(&call.args, 0).map(|(name, at)| (without_collection(name), at));
        match (plugin, text_argument(&call.args, 1)) {
            (Some(("env", _)), _) => {}
            (Some(("vars", _)), Some((name, range))) => {
                self.guarding(|walker| walker.refer(vec![name.to_owned()], range));
            }
            (Some(("vars", _)), None) => self.found.unnamed.names = true,
            (Some(("file" | "fileglob" | "first_found", _)), _) => self.found.unnamed.files = true,
            (Some(("template", _)) | None, _) => {
                self.found.unnamed |= Unnamed { names: true, files: true }
            }
            // As in Ansible, a branch that is not taken may name anything.
            (Some(_), _) if self.in_branch => {}
            (Some((name, range)), _) => {
                self.found
                    .errors
                    .push(ansible::refused_lookup(name).at(&self.origin.span(range), "here"));
            }
        }
    }

    fn arguments(&mut self, arguments: &[CallArg]) {
        arguments.iter().for_each(|argument| self.item(value_of(argument)));
    }

    fn library(&self) -> &'static Library {
        environment::library(self.rules.dialect)
    }

    fn known(&mut self, kind: &str, name: &str, range: Range<usize>) {
        let (library, is_ansible) = (self.library(), self.rules.is_ansible());
        let names: Vec<&str> = match kind {
            "filter" => library.filters.keys().copied().collect(),
            "test" => library.tests.clone(),
            _ => library.functions.iter().copied().chain((!is_ansible).then_some(HOSTS)).collect(),
        };
        if names.contains(&without_collection(name)) || is_ansible && self.in_branch {
            return;
        }
        let help = match (name, suggest(name, names)) {
            ("lookup" | "query", _) => {
                "pass the value in through `params` or `secrets`; a `template` with `dialect: ansible` has lookups"
                    .to_owned()
            }
            ("changed" | "failed" | "skipped" | "succeeded" | "success", _) => {
                format!("it is a test: write `steps.ID is {name}`")
            }
            (_, Some(similar)) => format!("did you mean `{similar}`?"),
            (_, None) if is_ansible => errors::NO_PLUGINS.to_owned(),
            (_, None) => format!("docs/templates.md lists every {kind}"),
        };
        self.error(
            &format!("template::unknown_{kind}"),
            format!("there is no {kind} `{name}`"),
            range,
            help,
        );
    }
}

fn name_range(whole: Range<usize>, name: &str) -> Range<usize> {
    whole.start..whole.start + name.len()
}

fn value_of<'e, 's>(argument: &'e CallArg<'s>) -> &'e Expr<'s> {
    match argument {
        CallArg::Pos(value)
        | CallArg::Kwarg(_, value)
        | CallArg::PosSplat(value)
        | CallArg::KwargSplat(value) => value,
    }
}

fn text_argument<'e>(arguments: &'e [CallArg], index: usize) -> Option<(&'e str, Range<usize>)> {
    match arguments.get(index)? {
        CallArg::Pos(value) => Some((constant_text(value)?, range_of(value.span()))),
        _ => None,
    }
}
