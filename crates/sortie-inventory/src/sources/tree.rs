//! Groups as a tree: Ansible's YAML format, and the JSON of `ansible-inventory --list`.

use std::sync::Arc;

use indexmap::IndexMap;
use sortie_syntax::yaml::{Kind, Node};
use sortie_syntax::{Diagnostic, Span};

use super::{list, plugin};
use crate::inventory::{GroupId, UNGROUPED};
use crate::pattern::Pattern;
use crate::sources::builder::{Builder, HostEntry};
use crate::vars::{Syntax, Templates, ValueRules, Var};

const GROUP_KEYS: [&str; 3] = ["hosts", "children", "vars"];

/// The hosts that were named in lists, with where each was first named. Their variables come separately.
pub(super) type Named = IndexMap<Arc<str>, Span>;

pub(super) fn read(builder: &mut Builder, root: &Node, rules: ValueRules) {
    let named = read_groups(builder, root, rules);
    for (name, vars) in hostvars(root).unwrap_or_default() {
        if name.as_str().is_some_and(|name| named.contains_key(name)) {
            add_host_vars(builder, name, vars, rules);
        }
    }
}

/// The variables that a program gives for all of its hosts at once.
pub(super) fn hostvars(root: &Node) -> Option<&[(Node, Node)]> {
    root.get("_meta")?.get("hostvars")?.as_map()
}

pub(super) fn add_host_vars(builder: &mut Builder, name: &Node, vars: &Node, rules: ValueRules) {
    TreeReader { builder, rules, named: Named::new() }.host(UNGROUPED, name, Some(vars), true);
}

pub(super) fn read_groups(builder: &mut Builder, root: &Node, rules: ValueRules) -> Named {
    let mut reader = TreeReader { builder, rules, named: Named::new() };
    match &root.kind {
        Kind::List(hosts) => hosts.iter().for_each(|host| reader.plain_host(host)),
        Kind::Map(groups) => match plugin::name(root) {
            Some(plugin) => reader.builder.report(
                Diagnostic::error(
                    "inventory::format",
                    "an inventory plugin must be configured in a plain file of its own",
                )
                .at(&plugin.span, "this configures one")
                .help("name that file with `-i`"),
            ),
            None => {
                for (name, body) in groups.iter().filter(|(name, _)| name.as_str() != Some("_meta"))
                {
                    reader.group(name, Some(body));
                }
            }
        },
        Kind::Scalar(_) if root.is_null() => {}
        Kind::Scalar(_) => reader.unexpected(root, "a map of groups, or a list of hosts"),
    }
    reader.named
}

struct TreeReader<'a> {
    builder: &'a mut Builder,
    rules: ValueRules,
    named: Named,
}

/// The members of `hosts` or `children`, written as a map, a list or one name.
fn members(node: &Node) -> Vec<(&Node, Option<&Node>)> {
    match &node.kind {
        Kind::Map(entries) => entries.iter().map(|(name, body)| (name, Some(body))).collect(),
        Kind::List(names) => names.iter().map(|name| (name, None)).collect(),
        Kind::Scalar(_) if node.is_null() => Vec::new(),
        Kind::Scalar(_) => vec![(node, None)],
    }
}

impl TreeReader<'_> {
    fn unexpected(&mut self, node: &Node, wanted: &str) {
        let first_line = node.span.text().lines().next().unwrap_or_default();
        self.builder.report(
            Diagnostic::error("inventory::syntax", format!("expected {wanted}"))
                .at(&node.span.slice(0..first_line.len()), format!("this is {}", node.describe())),
        );
    }

    fn name<'n>(&mut self, node: &'n Node, wanted: &str) -> Option<&'n Arc<str>> {
        let is_name = |text: &&Arc<str>| {
            !node.is_null() && !text.is_empty() && !text.contains(char::is_control)
        };
        let name = node.as_scalar().map(|scalar| &scalar.text).filter(is_name);
        if name.is_none() {
            self.unexpected(node, wanted);
        }
        name
    }

    fn plain_host(&mut self, host: &Node) {
        if let Some(address) = self.name(host, "the name of a host") {
            list::add(self.builder, address, host.span.clone(), Vec::new());
        }
    }

    fn group(&mut self, name: &Node, body: Option<&Node>) -> Option<GroupId> {
        let group = self.name(name, "the name of a group")?;
        let group = self.builder.declare_group(group);
        match body.filter(|body| !body.is_null()).map(|body| (body, &body.kind)) {
            Some((body, Kind::Map(entries))) => {
                // A program may add keys of its own to a group.
                let lenient = self.rules.syntax == Syntax::Json
                    && self.rules.templates != Templates::Evaluated
                    && GROUP_KEYS.iter().any(|key| body.get(key).is_some());
                for (key, value) in entries.iter() {
                    if !lenient || key.as_str().is_some_and(|key| GROUP_KEYS.contains(&key)) {
                        self.section(group, key, value);
                    }
                }
            }
            Some((body, Kind::List(_))) => self.hosts(group, body),
            Some((body, Kind::Scalar(_))) => {
                self.unexpected(body, "a group, with `hosts`, `children` or `vars`")
            }
            None => {}
        }
        Some(group)
    }

    fn section(&mut self, group: GroupId, key: &Node, value: &Node) {
        match key.as_str().unwrap_or_default() {
            "hosts" => self.hosts(group, value),
            "vars" => {
                for var in self.vars(value) {
                    self.builder.add_group_var(group, var);
                }
            }
            "children" => {
                for (name, body) in members(value) {
                    if let Some(child) = self.group(name, body) {
                        self.builder.add_child(group, child, &name.span);
                    }
                }
            }
            // Ansible skips unknown keys with a warning, which can lose hosts.
            other => self.builder.report(
                Diagnostic::error(
                    "inventory::unknown_key",
                    format!("a group has no key `{other}`"),
                )
                .at(&key.span, "unknown")
                .help("a group has `hosts`, `children` and `vars`; check the indentation")
                .suggesting(other, GROUP_KEYS),
            ),
        }
    }

    fn hosts(&mut self, group: GroupId, hosts: &Node) {
        // In `--list` JSON, names are literal, with no ranges and no ports.
        let literal = self.rules.syntax == Syntax::Json && hosts.as_list().is_some();
        for (name, vars) in members(hosts) {
            if let (Some(scalar), None) = (name.as_scalar(), vars) {
                self.named.entry(scalar.text.clone()).or_insert_with(|| name.span.clone());
            }
            self.host(group, name, vars, literal);
        }
    }

    fn host(&mut self, group: GroupId, name: &Node, vars: Option<&Node>, literal: bool) {
        let Some(text) = self.name(name, "the name of a host") else { return };
        let vars = vars.map(|vars| self.vars(vars)).unwrap_or_default();
        let span = name.span.clone();
        match if literal { Pattern::literal(text) } else { Pattern::parse(text) } {
            Ok(pattern) => {
                self.builder.add_hosts(HostEntry { pattern, span, group, vars, from_list: false })
            }
            Err(error) => self.builder.report(error.at(&span)),
        }
    }

    fn vars(&mut self, node: &Node) -> Vec<Var> {
        let is_empty = node.is_null()
            || node.as_str() == Some("")
            || node.as_list().is_some_and(<[Node]>::is_empty);
        if node.as_map().is_none() && !is_empty {
            self.unexpected(node, "a map of variables");
        }
        Var::from_map(node.as_map().unwrap_or_default(), self.rules)
    }
}
