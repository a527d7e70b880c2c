//! Expressions: references, and the hooks that make undefined values strict.

use minijinja::machinery::ast::{self, BinOpKind, CompareOpKind, Expr, UnaryOpKind};

use super::{Mode, Walker};
use crate::template::rules::Kind;
use crate::template::tags::range_of;
use crate::template::{ansible, derived_secrets, errors, hooks, ordering};

impl Walker<'_> {
    pub(super) fn expression(&mut self, expression: &Expr) {
        self.treat_operands(expression);
        match expression {
            Expr::Var(_) | Expr::GetAttr(_) | Expr::GetItem(_) => {
                self.lookup(expression, self.rules.is_ansible())
            }
            Expr::Const(constant) => self.constant(constant),
            Expr::Slice(slice) => {
                let id = range_of(slice.span()).end;
                self.through(
                    &format!("{}({id})", derived_secrets::AFTER_SLICE),
                    expression,
                    |walker| {
                        let hook = format!("{}({id})", derived_secrets::BEFORE_SLICE);
                        walker.through(&hook, &slice.expr, |walker| walker.expression(&slice.expr));
                        let bounds = [&slice.start, &slice.stop, &slice.step];
                        bounds.into_iter().flatten().for_each(|bound| walker.required(bound));
                    },
                );
            }
            Expr::UnaryOp(operation) => self.required(&operation.expr),
            Expr::BinOp(operation)
                if matches!(operation.op, BinOpKind::Rem) && self.rules.is_ansible() =>
            {
                self.modulo(operation, expression);
            }
            Expr::BinOp(operation) => self.binary(operation),
            Expr::Compare(comparison) => {
                use CompareOpKind::{Gt, Gte, Lt, Lte};
                let others = comparison.ops.iter();
                let others =
                    others.map(|next| (&next.expr, matches!(next.op, Lt | Lte | Gt | Gte)));
                self.compared([(&comparison.expr, false)].into_iter().chain(others).collect());
            }
            Expr::IfExpr(choice) => {
                self.branch(|walker| walker.expression(&choice.true_expr));
                self.expression(&choice.test_expr);
                self.branch(|walker| walker.optional(choice.false_expr.as_ref()));
            }
            // These filters pick a value out of another without checking whether it failed.
            Expr::Filter(filter) if matches!(filter.name, "attr" | "first" | "last") => {
                self.through(hooks::CHECKED, expression, |walker| walker.filter(filter));
            }
            Expr::Call(call) if matches!(&call.expr, Expr::GetAttr(method) if method.name == "get") =>
            {
                self.through(hooks::CHECKED, expression, |walker| walker.call(call));
            }
            Expr::Filter(filter) => self.filter(filter),
            Expr::Test(test) => self.test(test),
            Expr::Call(call) if self.mode == Mode::Script && self.calls_macro(call) => {
                self.through(hooks::CAPTURED, expression, |walker| walker.call(call));
            }
            Expr::Call(call) => self.call(call),
            Expr::List(list) => list.items.iter().for_each(|item| self.item(item)),
            Expr::Tuple(tuple) => tuple.items.iter().for_each(|item| self.item(item)),
            Expr::Map(map) => {
                for (key, value) in map.keys.iter().zip(&map.values) {
                    self.required(key);
                    self.input(value);
                }
            }
        }
    }

    pub(super) fn optional(&mut self, expression: Option<&Expr>) {
        if let Some(expression) = expression {
            self.expression(expression);
        }
    }

    /// Walks an expression that must be defined, where minijinja would accept an undefined value or not name it.
    pub(super) fn required(&mut self, expression: &Expr) {
        if is_lookup(expression) {
            self.through(hooks::DEFINED, expression, |walker| walker.expression(expression));
        } else {
            self.expression(expression);
        }
    }

    /// Walks a value that is passed on. Only Ansible lets it be undefined.
    pub(super) fn input(&mut self, expression: &Expr) {
        if self.rules.is_ansible() {
            self.expression(expression)
        } else {
            self.required(expression)
        }
    }

    /// Walks an item of a list, or an argument.
    pub(super) fn item(&mut self, expression: &Expr) {
        if self.rules.is_ansible() && is_lookup(expression) {
            self.through(hooks::PART, expression, |walker| walker.expression(expression));
        } else {
            self.part(expression);
        }
    }

    /// Walks a required value that may be joined to others.
    fn part(&mut self, expression: &Expr) {
        let is_computed = match expression {
            Expr::Filter(_) | Expr::Call(_) | Expr::IfExpr(_) | Expr::Slice(_) => true,
            Expr::BinOp(operation) => matches!(operation.op, BinOpKind::ScOr | BinOpKind::ScAnd),
            _ => false,
        };
        if is_computed {
            self.through(hooks::PART, expression, |walker| walker.expression(expression));
        } else {
            self.required(expression);
        }
    }

    /// Walks an expression that may be undefined at any level, like `a.b.c` before `| default`.
    pub(super) fn lenient(&mut self, expression: &Expr) {
        if is_lookup(expression) {
            self.guarding(|walker| walker.lookup(expression, true));
        } else if self.rules.is_ansible() {
            self.guarding(|walker| walker.expression(expression));
        } else {
            self.expression(expression);
        }
    }

    /// Passes the value of `expression` through a hook. `walk` walks the expression.
    pub(super) fn through(&mut self, hook: &str, expression: &Expr, walk: impl FnOnce(&mut Self)) {
        let Some(start) = start_of(expression, self.origin.text()) else { return walk(self) };
        self.found.rewrite.insert(start, "((");
        walk(self);
        self.found.rewrite.insert(range_of(expression.span()).end, format!(")|{hook})"));
    }

    fn binary(&mut self, operation: &ast::BinOp) {
        match operation.op {
            BinOpKind::ScAnd | BinOpKind::ScOr => {
                self.expression(&operation.left);
                self.branch(|walker| walker.expression(&operation.right));
            }
            BinOpKind::Lt | BinOpKind::Lte | BinOpKind::Gt | BinOpKind::Gte => {
                self.compared(vec![(&operation.left, false), (&operation.right, true)]);
            }
            BinOpKind::Concat => {
                for operand in [&operation.left, &operation.right] {
                    match operand {
                        Expr::Const(constant) if constant.value.as_str().is_some() => {
                            self.constant(constant)
                        }
                        Expr::BinOp(inner) if matches!(inner.op, BinOpKind::Concat) => {
                            self.expression(operand)
                        }
                        // minijinja would write `True` and `None`.
                        Expr::UnaryOp(negation) if matches!(negation.op, UnaryOpKind::Not) => {
                            self.expression(operand);
                            // The start of a `not` is unknown, but here it must be in parentheses.
                            let end = range_of(operand.span()).end;
                            if let Some(offset) = self.origin.text()[end..].find(')') {
                                self.found.rewrite.insert(end + offset + 1, "|string");
                            }
                        }
                        _ => self.through("string", operand, |walker| walker.expression(operand)),
                    }
                }
            }
            _ => {
                self.part(&operation.left);
                self.part(&operation.right);
            }
        }
    }

    /// Turns `a % b` into a filter, since Python also formats text with it.
    fn modulo(&mut self, operation: &ast::BinOp, whole: &Expr) {
        let (text, left_end) = (self.origin.text(), range_of(operation.left.span()).end);
        let Some((start, sign)) = start_of(whole, text).zip(text[left_end..].find('%')) else {
            return self.binary(operation);
        };
        self.found.rewrite.insert(start, "((");
        self.binary(operation);
        let sign = left_end + sign;
        self.found.rewrite.replace(sign..sign + 1, format!(")|{}(", ansible::MODULO));
        self.found.rewrite.insert(range_of(whole.span()).end, "))");
    }

    /// Walks the operands of a comparison. Each comes with whether the operator before it is `<`, `<=`, `>` or `>=`.
    fn compared(&mut self, operands: Vec<(&Expr, bool)>) {
        let comparison = range_of(operands[0].0.span()).end;
        let mut previous_is_hooked = false;
        for (operand, orders) in operands {
            let hook =
                format!("{}({comparison}, {})", ordering::OPERAND, orders && previous_is_hooked);
            self.through(&hook, operand, |walker| walker.expression(operand));
            previous_is_hooked = start_of(operand, self.origin.text()).is_some();
        }
    }

    fn constant(&mut self, constant: &ast::Spanned<ast::Const>) {
        let is_template = constant
            .value
            .as_str()
            .is_some_and(|text| text.contains("{{ ") && text.contains(" }}"));
        if self.mode == Mode::Bare && is_template {
            let message = "`{{ }}` inside a string is not filled in".to_owned();
            let help = "this is an expression already: write `name == 'a'`, and join text with `~`";
            self.error("template::nested_braces", message, range_of(constant.span()), help);
        }
    }

    /// Walks a name with any attributes and subscripts after it.
    fn lookup(&mut self, expression: &Expr, lenient: bool) {
        if let Some(path) = constant_path(expression) {
            self.allow_undefined_parents(expression, lenient);
            return self.read(path, expression);
        }
        let Some(parent) = parent_of(expression) else { return };
        if lenient {
            let walk = if self.rules.is_ansible() { Self::expression } else { Self::lenient };
            self.through(hooks::OR_EMPTY, parent, |walker| walk(walker, parent));
        } else {
            self.expression(parent);
        }
        if let Expr::GetItem(item) = expression {
            self.input(&item.subscript_expr);
        }
    }

    /// Lets each parent in a constant path be undefined.
    fn allow_undefined_parents(&mut self, expression: &Expr, lenient: bool) {
        if let Some(parent) = parent_of(expression).filter(|_| lenient) {
            self.through(hooks::OR_EMPTY, parent, |walker| {
                walker.allow_undefined_parents(parent, lenient)
            });
        }
    }

    pub(super) fn read(&mut self, path: Vec<String>, expression: &Expr) {
        match path.first().and_then(|name| self.binding(name)) {
            Some(binding) => {
                let reads = binding.reads.clone();
                self.reads.extend(reads);
            }
            None => {
                let range = range_of(expression.span());
                let range =
                    start_of(expression, self.origin.text()).unwrap_or(range.start)..range.end;
                // `{{json .State}}` happens to be valid Jinja.
                if self.origin.text()[range.start..].strip_prefix(&path[0]).is_some_and(is_go_field)
                    && let Some(tag) = self.tags.around(range.start)
                {
                    self.found.errors.push(errors::foreign(self.origin, tag.outer.clone()));
                }
                match &*path[0] {
                    "omit" if self.rules.is_ansible() => {}
                    _ if self.rules.kind == Kind::Isolated => {
                        self.found.rewrite.insert(range.start, ansible::OUTSIDE);
                    }
                    "vars" if self.rules.is_ansible() && path.len() > 1 => {
                        self.refer(path[1..].to_vec(), range)
                    }
                    "vars" if self.rules.is_ansible() => self.found.unnamed.names = true,
                    _ => self.refer(path, range),
                }
            }
        }
    }
}

fn is_go_field(text: &str) -> bool {
    text.strip_prefix(" .").is_some_and(|field| field.starts_with(char::is_uppercase))
}

fn is_lookup(expression: &Expr) -> bool {
    matches!(expression, Expr::Var(_) | Expr::GetAttr(_) | Expr::GetItem(_))
}

fn parent_of<'e, 's>(expression: &'e Expr<'s>) -> Option<&'e Expr<'s>> {
    match expression {
        Expr::GetAttr(attribute) => Some(&attribute.expr),
        Expr::GetItem(item) => Some(&item.expr),
        _ => None,
    }
}

pub(super) fn constant_text<'e>(expression: &'e Expr) -> Option<&'e str> {
    match expression {
        Expr::Const(constant) => constant.value.as_str(),
        _ => None,
    }
}

pub(super) fn constant_path(expression: &Expr) -> Option<Vec<String>> {
    let (mut path, last) = match expression {
        Expr::Var(variable) => (Vec::new(), variable.id),
        Expr::GetAttr(attribute) => (constant_path(&attribute.expr)?, attribute.name),
        Expr::GetItem(item) => (constant_path(&item.expr)?, constant_text(&item.subscript_expr)?),
        _ => return None,
    };
    path.push(last.to_owned());
    Some(path)
}

/// Where an expression starts, ignoring parentheses. The tree's own spans are correct only for its leaves.
fn start_of(expression: &Expr, text: &str) -> Option<usize> {
    let start_of = |first| start_of(first, text);
    match expression {
        Expr::Var(_) | Expr::Const(_) | Expr::List(_) | Expr::Map(_) => {
            Some(range_of(expression.span()).start)
        }
        Expr::GetAttr(_) | Expr::GetItem(_) => start_of(parent_of(expression)?),
        Expr::Slice(slice) => start_of(&slice.expr),
        Expr::BinOp(operation) => start_of(&operation.left),
        Expr::Compare(comparison) => start_of(&comparison.expr),
        Expr::IfExpr(choice) => start_of(&choice.true_expr),
        Expr::Filter(filter) => start_of(filter.expr.as_ref()?),
        Expr::Test(test) => start_of(&test.expr),
        Expr::Call(call) => start_of(&call.expr),
        Expr::UnaryOp(signed) if matches!(signed.op, UnaryOpKind::Neg) => {
            text.get(..start_of(&signed.expr)?)?.rfind('-')
        }
        Expr::UnaryOp(_) | Expr::Tuple(_) => None,
    }
}
