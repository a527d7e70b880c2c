//! Checks filters, tests and functions. minijinja itself finds an unknown name only when it evaluates that name.

use std::ops::Range;

use minijinja::machinery::ast::{self, CallArg, Expr, Spanned};

use super::expressions::{constant_path, constant_text};
use super::{Mode, Walker};
use crate::suggest;
use crate::template::environment::{self, FUNCTIONS};
use crate::template::hooks;
use crate::template::tags::range_of;

/// The only function that comes from the context.
const HOSTS: &str = "hosts";

impl Walker<'_> {
    pub(super) fn filter(&mut self, filter: &Spanned<ast::Filter>) {
        let name_range = name_range(range_of(filter.span()), filter.name);
        match (filter.name, &filter.expr) {
            ("default" | "d", Some(input)) => self.lenient(input),
            // `[a, b] | select('defined')` tests whether names are defined, so they may be undefined.
            ("select" | "reject", Some(Expr::List(list)))
                if matches!(text_argument(&filter.args, 0), Some(("defined" | "undefined", _))) =>
            {
                list.items.iter().for_each(|item| self.lenient(item));
            }
            ("mandatory", Some(input)) => self.expression(input),
            (_, Some(input)) => self.required(input),
            (_, None) => {}
        }
        self.known("filter", filter.name, name_range.clone(), environment::filters());
        if filter.name == "raw" && self.mode == Mode::Script {
            let help = "write `{{ (…) | raw }}`, with nothing after it";
            self.error(
                "template::misplaced_raw",
                "`raw` must be the last filter".to_owned(),
                name_range,
                help,
            );
        }
        match (filter.name, text_argument(&filter.args, 0), text_argument(&filter.args, 1)) {
            ("map", Some((name, range)), _) => {
                self.known("filter", name, range, environment::filters())
            }
            ("select" | "reject", Some((name, range)), _)
            | ("selectattr" | "rejectattr", _, Some((name, range))) => {
                self.known("test", name, range, environment::tests());
            }
            _ => {}
        }
        if matches!(filter.name, "default" | "d" | "ternary") {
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
        self.known(
            "test",
            test.name,
            name_range(range_of(test.span()), test.name),
            environment::tests(),
        );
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
                return call.args.iter().for_each(|argument| self.expression(value_of(argument)));
            }
            Expr::Var(name) if name.id == HOSTS => {
                let path = std::iter::once(HOSTS.to_owned()).chain(first).collect();
                self.refer(path, range_of(name.span()).start..range_of(call.span()).end);
            }
            // Built-in functions have prefixed names, so that they are not mistaken for a variable that is missing.
            Expr::Var(name) if FUNCTIONS.contains(&name.id) => {
                self.found.rewrite.insert(range_of(name.span()).start, hooks::PREFIX);
            }
            Expr::Var(name) => self.known(
                "function",
                name.id,
                range_of(name.span()),
                &[FUNCTIONS, &[HOSTS]].concat(),
            ),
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

    fn arguments(&mut self, arguments: &[CallArg]) {
        arguments.iter().for_each(|argument| self.part(value_of(argument)));
    }

    fn known(&mut self, kind: &str, name: &str, range: Range<usize>, names: &[&str]) {
        if names.contains(&name) {
            return;
        }
        let help = match (name, suggest(name, names.iter().copied())) {
            ("lookup" | "query", _) => {
                "pass the value in through `params`, or read it through `secrets`".to_owned()
            }
            ("changed" | "failed" | "skipped", _) => {
                format!("a step's result has a field for it: `steps.ID.{name}`")
            }
            ("succeeded" | "success", _) => {
                "a step's result has a field for it: `steps.ID.ok`".to_owned()
            }
            (_, Some(similar)) => format!("did you mean `{similar}`?"),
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
