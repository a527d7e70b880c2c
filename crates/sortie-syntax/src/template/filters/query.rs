//! `json_query`. The JMESPath library sorts the keys of maps, so their order is noted first and restored afterwards.

use std::collections::HashMap;
use std::sync::Arc;

use jmespath::ast::Ast;
use jmespath::{Context, Expression, JmespathError, Rcvar, Runtime, Variable};
use minijinja::{Error, Value};
use serde_json::Value as Json;

use super::invalid;
use crate::template::environment::Library;
use crate::value::{self, Forcing};

/// The library recurses for each operator.
const MAX_OPERATORS: usize = 64;

pub(super) fn register(library: &mut Library) {
    library.filter("json_query", query);
}

#[derive(Default)]
struct KeyOrder {
    /// The keys of each map of the input, by the map's address.
    of_input: HashMap<usize, Vec<String>>,
    /// The keys of each map that the query builds.
    of_query: Vec<Vec<String>>,
}

fn query(input: &Value, expression: &str) -> Result<Value, Error> {
    if expression.matches(|c| "([{!&|.<>=".contains(c)).count() > MAX_OPERATORS {
        return Err(invalid(format!("a query can have at most {MAX_OPERATORS} operators")));
    }
    let failed = |error: JmespathError| invalid(format!("bad query: {}", error.reason));
    let (mut tree, mut order) = (jmespath::parse(expression).map_err(failed)?, KeyOrder::default());
    order.note_query(&mut tree);
    let data = order.note_input(value::to_json(&value::force(input, Forcing::All)?));
    let order = Arc::new(order);

    let mut runtime = Runtime::new();
    runtime.register_builtin_functions();
    // Their results would show the sorted order.
    runtime.deregister_function("merge");
    for name in ["keys", "values"] {
        let order = order.clone();
        let list = move |arguments: &[Rcvar], _: &mut Context| {
            let entries = arguments.first().and_then(|map| order.entries(map));
            let pick =
                |(key, item)| if name == "keys" { Arc::new(Variable::String(key)) } else { item };
            let list =
                entries.map(|entries| Variable::Array(entries.into_iter().map(pick).collect()));
            Ok(Arc::new(list.unwrap_or(Variable::Null)))
        };
        runtime.register_function(name, Box::new(list));
    }
    let expression = Expression::new(expression, tree, &runtime);
    let context = &mut Context::new(expression.as_str(), &runtime);
    Ok(order.restore(&jmespath::interpret(&data, expression.as_ast(), context).map_err(failed)?))
}

impl KeyOrder {
    fn note_input(&mut self, json: Json) -> Rcvar {
        match json {
            Json::Array(items) => {
                Arc::new(Variable::Array(items.into_iter().map(|it| self.note_input(it)).collect()))
            }
            Json::Object(fields) => {
                let keys = fields.keys().cloned().collect();
                let fields = fields.into_iter().map(|(key, item)| (key, self.note_input(item)));
                let map = Arc::new(Variable::Object(fields.collect()));
                self.of_input.insert(Arc::as_ptr(&map).addr(), keys);
                map
            }
            scalar => Arc::new(Variable::try_from(scalar).unwrap_or(Variable::Null)),
        }
    }

    /// Also turns each `*` into a call of `values`.
    fn note_query(&mut self, tree: &mut Ast) {
        let inner: Vec<&mut Ast> = match tree {
            Ast::ObjectValues { offset, node } => {
                *tree = Ast::Function {
                    offset: *offset,
                    name: "values".into(),
                    args: vec![(**node).clone()],
                };
                return self.note_query(tree);
            }
            Ast::MultiHash { elements, .. } => {
                self.of_query.push(elements.iter().map(|pair| pair.key.clone()).collect());
                elements.iter_mut().map(|pair| &mut pair.value).collect()
            }
            Ast::Comparison { lhs, rhs, .. }
            | Ast::Condition { predicate: lhs, then: rhs, .. }
            | Ast::Projection { lhs, rhs, .. }
            | Ast::And { lhs, rhs, .. }
            | Ast::Or { lhs, rhs, .. }
            | Ast::Subexpr { lhs, rhs, .. } => vec![lhs, rhs],
            Ast::Expref { ast: node, .. } | Ast::Flatten { node, .. } | Ast::Not { node, .. } => {
                vec![node]
            }
            Ast::Function { args: nodes, .. } | Ast::MultiList { elements: nodes, .. } => {
                nodes.iter_mut().collect()
            }
            _ => Vec::new(),
        };
        inner.into_iter().for_each(|node| self.note_query(node));
    }

    fn entries(&self, map: &Rcvar) -> Option<Vec<(String, Rcvar)>> {
        let fields = map.as_object()?;
        let has_same = |keys: &&Vec<String>| {
            keys.len() == fields.len() && keys.iter().all(|key| fields.contains_key(key))
        };
        let keys =
            self.of_input.get(&Arc::as_ptr(map).addr()).or(self.of_query.iter().find(has_same));
        let keys = keys.cloned().unwrap_or_else(|| fields.keys().cloned().collect());
        Some(keys.into_iter().map(|key| (key.clone(), map.get_field(&key))).collect())
    }

    fn restore(&self, found: &Rcvar) -> Value {
        match (self.entries(found), found.as_array()) {
            (Some(entries), _) => {
                Value::from_pairs(entries.iter().map(|(key, it)| (key, self.restore(it))))
            }
            (_, Some(items)) => items.iter().map(|item| self.restore(item)).collect(),
            _ => value::from_json(&serde_json::to_value(&**found).unwrap_or_default()),
        }
    }
}
