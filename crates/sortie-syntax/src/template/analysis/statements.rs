//! Statements: scopes, branches, and what a script prints.

use std::ops::Range;

use minijinja::machinery::ast::{self, Expr, Spanned, Stmt};

use super::{Mode, PrintSite, Walker};
use crate::Diagnostic;
use crate::template::outline::OutlinePart;
use crate::template::tags::range_of;
use crate::template::{Reference, Treatment, ansible, hooks};

impl Walker<'_> {
    pub(super) fn statement_list(&mut self, statements: &[Stmt]) -> Vec<OutlinePart> {
        let macros = statements.iter().filter_map(|statement| match statement {
            Stmt::Macro(definition) => Some(definition),
            _ => None,
        });
        for definition in macros.clone() {
            self.bind(definition.name, true, &[]);
        }
        let mut parts = Vec::new();
        for statement in statements {
            self.statement(statement, &mut parts);
        }
        // Macro bodies are walked last, because a macro also sees the names that are set after it.
        for definition in macros {
            let outline = self.macro_body(definition);
            self.found.outlines.push(outline);
        }
        parts
    }

    fn statement(&mut self, statement: &Stmt, parts: &mut Vec<OutlinePart>) {
        match statement {
            Stmt::Template(template) => {
                if self.rules.may_include() {
                    self.bind("self", false, &[]);
                }
                parts.extend(self.statement_list(&template.children));
            }
            Stmt::EmitRaw(raw) => parts.push(OutlinePart::Code(range_of(raw.span()))),
            Stmt::EmitExpr(emit) => parts.push(self.emit(&emit.expr)),
            Stmt::IfCond(condition) => {
                self.treat(&condition.expr, Treatment::Tested);
                self.expression(&condition.expr);
                let branches = [&condition.true_body, &condition.false_body];
                parts.push(OutlinePart::Choice(
                    branches.map(|body| self.branch(|walker| walker.statement_list(body))).into(),
                ));
            }
            Stmt::ForLoop(for_loop) => parts.push(self.for_loop(for_loop)),
            Stmt::WithBlock(with) => self.scoped(|walker| {
                for (target, value) in &with.assignments {
                    walker.assign(target, value);
                }
                parts.extend(walker.statement_list(&with.body));
            }),
            Stmt::Set(set) => self.assign(&set.target, &set.expr),
            Stmt::SetBlock(block) => self.set_block(block),
            Stmt::FilterBlock(block) => parts.push(self.filter_block(block)),
            Stmt::CallBlock(block) => {
                if !self.calls_macro(&block.call) && !self.rules.may_include() {
                    let message = "`call` takes a macro".to_owned();
                    self.error(
                        "template::syntax",
                        message,
                        range_of(block.call.span()),
                        "define it with `{% macro %}`",
                    );
                }
                self.call(&block.call);
                parts.extend(self.macro_body(&block.macro_decl));
            }
            Stmt::Do(action) => self.call(&action.call),
            Stmt::Macro(_) | Stmt::Continue(_) | Stmt::Break(_) => {}
            Stmt::AutoEscape(tag) => {
                let help = "nothing is escaped unless you ask for it, with `| escape`";
                self.unsupported("autoescape", range_of(tag.span()), help);
            }
            Stmt::Block(block) => self.block(block),
            Stmt::Extends(extends) => self.extends(extends),
            Stmt::Include(include) => self.include(include),
            Stmt::Import(tag) => self.import(&tag.expr, vec![&tag.name], range_of(tag.span())),
            Stmt::FromImport(tag) => {
                let names = tag.names.iter().map(|(name, alias)| alias.as_ref().unwrap_or(name));
                self.import(&tag.expr, names.collect(), range_of(tag.span()));
            }
        }
    }

    pub(super) fn unsupported(&mut self, keyword: &str, range: Range<usize>, help: &str) {
        let range = self.tags.around(range.start).map_or(range, |tag| tag.outer.clone());
        let message = format!("`{{% {keyword} %}}` is not supported here");
        self.error("template::unsupported", message, range, help);
    }

    /// Walks a value that gets a name. In Ansible's dialect, its lists and maps can be changed from then on.
    pub(super) fn named(&mut self, value: &Expr) {
        if self.rules.is_ansible() {
            self.through(ansible::MUTABLE, value, |walker| walker.expression(value));
        } else {
            self.expression(value);
        }
    }

    fn for_loop(&mut self, for_loop: &ast::ForLoop) -> OutlinePart {
        let reads = self.reading(|walker| walker.named(&for_loop.iter));
        self.branch(|walker| {
            let body = walker.scoped(|walker| {
                walker.bind_target(&for_loop.target, &reads);
                for_loop.filter_expr.iter().for_each(|test| walker.treat(test, Treatment::Tested));
                walker.optional(for_loop.filter_expr.as_ref());
                walker.bind("loop", for_loop.recursive, &[]);
                walker.statement_list(&for_loop.body)
            });
            let mut branches = vec![body];
            if !for_loop.else_body.is_empty() {
                branches.push(walker.statement_list(&for_loop.else_body));
            }
            OutlinePart::Choice(branches)
        })
    }

    fn assign(&mut self, target: &Expr, value: &Expr) {
        let reads = self.reading(|walker| walker.named(value));
        // If the assignment is not reached, the name is still a variable's.
        if let Expr::Var(name) = target
            && self.guarded
            && self.rules.is_ansible()
            && self.binding(name.id).is_none()
        {
            self.refer(vec![name.id.to_owned()], range_of(name.span()));
        }
        self.bind_target(target, &reads);
    }

    fn bind_target(&mut self, target: &Expr, reads: &[usize]) {
        match target {
            Expr::Var(variable) => self.bind(variable.id, false, reads),
            Expr::List(list) => list.items.iter().for_each(|item| self.bind_target(item, reads)),
            Expr::Tuple(tuple) => tuple.items.iter().for_each(|item| self.bind_target(item, reads)),
            // A hook can't stand before the `=`.
            _ if self.rules.is_ansible() => {}
            attribute => self.expression(attribute),
        }
    }

    fn macro_body(&mut self, definition: &ast::Macro) -> Vec<OutlinePart> {
        self.branch(|walker| {
            walker.scoped(|walker| {
                walker.bind("caller", true, &[]);
                definition.args.iter().for_each(|argument| walker.bind_target(argument, &[]));
                definition.defaults.iter().for_each(|default| walker.named(default));
                let first = walker.found.references.len();
                let outline = walker.statement_list(&definition.body);
                walker.refuse_extra_arguments(first);
                outline
            })
        })
    }

    /// Reports a macro that reads Jinja's names for undeclared arguments, which minijinja lacks.
    fn refuse_extra_arguments(&mut self, first_reference: usize) {
        let is_extra = |it: &&Reference| matches!(&*it.path[0], "varargs" | "kwargs");
        let reads = self.found.references[first_reference..].iter().filter(is_extra);
        let refusals: Vec<_> = reads
            .map(|read| {
                Diagnostic::error(
                    "template::unsupported",
                    format!("a macro has no `{}`", read.path[0]),
                )
                .at(&read.span, "here")
                .help("declare the arguments, or pass one list or map")
            })
            .collect();
        self.found.errors.extend(refusals);
    }

    /// A `set` block captures plain text, even in a script.
    fn set_block(&mut self, block: &Spanned<ast::SetBlock>) {
        if self.mode == Mode::Script {
            let end = range_of(block.span()).start;
            let inner = self.tags.around(end).map_or(end..end, |tag| tag.inner.clone());
            let first_filter = self.origin.text()[inner.clone()].find('|');
            let offset = first_filter.map_or(inner.end, |offset| inner.start + offset);
            self.found.rewrite.insert(offset, format!("|{}", hooks::CAPTURED));
        }
        let reads = self.reading(|walker| {
            walker.optional(block.filter.as_ref());
            walker.statement_list(&block.body);
        });
        self.bind_target(&block.target, &reads);
    }

    /// In a script, the result of a `filter` block is one value.
    fn filter_block(&mut self, block: &Spanned<ast::FilterBlock>) -> OutlinePart {
        let tag =
            self.tags.around(range_of(block.span()).start).filter(|_| self.mode == Mode::Script);
        if let Some(tag) = tag {
            self.found
                .rewrite
                .insert(tag.inner.start + "filter".len(), format!(" {}|", hooks::CAPTURED));
        }
        let mut is_raw = false;
        let reads = self.reading(|walker| {
            is_raw = walker.printed(&block.filter) == Some("raw");
            walker.statement_list(&block.body);
        });
        let Some(tag) = tag else { return OutlinePart::Unknown };
        let (hook, part) =
            self.site(PrintSite { range: tag.outer.clone(), reads, requoted: false }, is_raw);
        self.found.rewrite.insert(tag.inner.end, format!("|{hook} "));
        part
    }

    fn emit(&mut self, expression: &Expr) -> OutlinePart {
        self.treat(expression, Treatment::Printed);
        if self.mode != Mode::Script {
            self.expression(expression);
            return OutlinePart::Unknown;
        }
        if let Expr::Call(call) = expression
            && self.calls_macro(call)
        {
            // The macro's body is script code, and has its own sites.
            self.call(call);
            return OutlinePart::Unknown;
        }
        let end = range_of(expression.span()).end;
        let Some(tag) = self.tags.around(end.saturating_sub(1)) else {
            self.error(
                "template::syntax",
                "this expression has no end".to_owned(),
                end..end,
                "close it with `}}`",
            );
            return OutlinePart::Unknown;
        };
        self.found.rewrite.insert(tag.inner.start, "(");
        let mut last_filter = None;
        let reads = self.reading(|walker| last_filter = walker.printed(expression));
        let site =
            PrintSite { range: tag.outer.clone(), reads, requoted: last_filter == Some("quote") };
        let (hook, part) = self.site(site, last_filter == Some("raw"));
        self.found.rewrite.insert(tag.inner.end, format!(")|{hook} "));
        part
    }

    /// Walks the expression that a tag prints. Returns its last filter, if that filter decides the quoting.
    fn printed(&mut self, expression: &Expr) -> Option<&'static str> {
        self.treat_operands(expression);
        match expression {
            Expr::Filter(filter) if filter.name == "raw" && filter.args.is_empty() => {
                self.optional(filter.expr.as_ref());
                Some("raw")
            }
            Expr::Filter(filter)
                if filter.name == "quote" && filter.args.is_empty() && filter.expr.is_some() =>
            {
                self.optional(filter.expr.as_ref());
                self.found.rewrite.insert(range_of(filter.span()).start, hooks::PREFIX);
                Some("quote")
            }
            _ => {
                self.expression(expression);
                None
            }
        }
    }

    /// Records a site, and returns the hook that prints there.
    fn site(&mut self, site: PrintSite, is_raw: bool) -> (String, OutlinePart) {
        if is_raw {
            return (hooks::CODE.to_owned(), OutlinePart::Unknown);
        }
        let index = self.found.sites.len();
        let hook = format!("{}({index}, {})", hooks::VALUE, site.requoted);
        self.found.sites.push(site);
        (hook, OutlinePart::Value(index))
    }
}
