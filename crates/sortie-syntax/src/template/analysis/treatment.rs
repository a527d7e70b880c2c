//! What an expression does with each name that it reads.

use std::mem::discriminant;

use minijinja::machinery::ast::{BinOpKind, CallArg, CompareOpKind, Expr, UnaryOpKind};

use super::Walker;
use super::expressions::constant_text;
use crate::template::Treatment;
use crate::template::tags::range_of;

impl Walker<'_> {
    /// Records what is done with the value of `expression`. Call this before walking the expression.
    pub(super) fn treat(&mut self, expression: &Expr, treatment: Treatment) {
        match expression {
            Expr::Var(_) | Expr::GetAttr(_) | Expr::GetItem(_) => {
                // An entry made by an outer expression wins, because that expression knows more about the use.
                self.treatments.entry(range_of(expression.span()).end).or_insert(treatment);
            }
            Expr::IfExpr(choice) => {
                let branches = [&choice.true_expr].into_iter().chain(&choice.false_expr);
                branches.for_each(|branch| self.treat(branch, treatment));
            }
            Expr::BinOp(operation)
                if treatment == Treatment::Tested
                    && matches!(operation.op, BinOpKind::ScAnd | BinOpKind::ScOr) =>
            {
                self.treat(&operation.left, treatment);
                self.treat(&operation.right, treatment);
            }
            Expr::Filter(filter) if matches!(filter.name, "default" | "d" | "mandatory") => {
                let values = filter.expr.iter().chain(positional(&filter.args).take(1));
                values.for_each(|value| self.treat(value, treatment));
            }
            _ => {}
        }
    }

    pub(super) fn treat_operands(&mut self, expression: &Expr) {
        let Some((treatment, operands)) = operands(expression) else { return };
        operands.into_iter().for_each(|operand| self.treat(operand, treatment));
    }
}

fn operands<'e, 's>(expression: &'e Expr<'s>) -> Option<(Treatment, Vec<&'e Expr<'s>>)> {
    use Treatment::{Calculated, Consumed, Printed, Probed, Tested, Unknown};
    Some(match expression {
        Expr::UnaryOp(operation) if matches!(operation.op, UnaryOpKind::Neg) => {
            (Calculated, vec![&operation.expr])
        }
        Expr::UnaryOp(operation) if matches!(operation.op, UnaryOpKind::Not) => {
            (Tested, vec![&operation.expr])
        }
        Expr::IfExpr(choice) => (Tested, vec![&choice.test_expr]),
        Expr::BinOp(operation) if matches!(operation.op, BinOpKind::Add) && is_text(expression) => {
            (Consumed, terms(expression, &BinOpKind::Add))
        }
        Expr::BinOp(operation)
            if matches!(operation.op, BinOpKind::ScOr) && is_text(expression) =>
        {
            (Unknown, terms(expression, &BinOpKind::ScOr))
        }
        Expr::BinOp(operation) => {
            let treatment = match operation.op {
                // The treatment of the right operand depends on the treatment of the whole expression.
                BinOpKind::ScAnd | BinOpKind::ScOr => return Some((Tested, vec![&operation.left])),
                BinOpKind::Concat => Printed,
                BinOpKind::Eq | BinOpKind::Ne | BinOpKind::In => Consumed,
                _ => Calculated,
            };
            (treatment, vec![&operation.left, &operation.right])
        }
        Expr::Compare(chain) => {
            use CompareOpKind::{Gt, Gte, Lt, Lte};
            let orders = chain.ops.iter().any(|next| matches!(next.op, Lt | Lte | Gt | Gte));
            let operands = [&chain.expr].into_iter().chain(chain.ops.iter().map(|next| &next.expr));
            (if orders { Calculated } else { Consumed }, operands.collect())
        }
        Expr::Test(test) => {
            let treatment = match test.name {
                "none" | "defined" | "undefined" => Probed,
                "version" => Printed,
                _ => Consumed,
            };
            (treatment, [&test.expr].into_iter().chain(positional(&test.args)).collect())
        }
        Expr::Filter(filter) => match filter.name {
            "quote" | "raw" | "string" => (Printed, filter.expr.iter().collect()),
            "ternary" => (Tested, filter.expr.iter().collect()),
            "int" | "float" | "round" | "abs" => (Consumed, filter.expr.iter().collect()),
            _ => return None,
        },
        Expr::Call(call) if matches!(&call.expr, Expr::Var(name) if name.id == "range") => {
            (Calculated, positional(&call.args).collect())
        }
        _ => return None,
    })
}

/// Whether the expression's literals show that it joins texts with `~` or `+`, or falls back to a text with `or`.
fn is_text(expression: &Expr) -> bool {
    let Expr::BinOp(operation) = expression else { return constant_text(expression).is_some() };
    match operation.op {
        BinOpKind::Concat => true,
        BinOpKind::Add => is_text(&operation.right) || is_text(&operation.left),
        BinOpKind::ScOr => is_text(&operation.right),
        _ => false,
    }
}

/// The operands of a chain such as `a + b + c`.
fn terms<'e, 's>(expression: &'e Expr<'s>, kind: &BinOpKind) -> Vec<&'e Expr<'s>> {
    match expression {
        Expr::BinOp(operation) if discriminant(&operation.op) == discriminant(kind) => {
            [terms(&operation.left, kind), terms(&operation.right, kind)].concat()
        }
        _ => vec![expression],
    }
}

fn positional<'e, 's>(arguments: &'e [CallArg<'s>]) -> impl Iterator<Item = &'e Expr<'s>> {
    arguments.iter().filter_map(|argument| match argument {
        CallArg::Pos(value) => Some(value),
        _ => None,
    })
}
