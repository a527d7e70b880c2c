//! Reads maps by their tables, and values by their types, collecting every error.

use sortie_syntax::yaml::{Kind, Node, Style};
use sortie_syntax::{Data, Diagnostic, Diagnostics, Expr, Script, Severity, Span, Text, suggest};

use crate::arg::{invalid, is_identifier, quoted_list, with_suggestions};
use crate::keys::header::{EXTENSION_PREFIX, PLAN};
use crate::keys::hints;
use crate::shape::{Key, Table};
use crate::uses::{BooleanExpr, MayBeNone, Role, Template, Use};
use crate::{Arg, FromValue, Optional};

/// A map whose keys have been checked against a table.
pub(crate) struct Fields<'a> {
    pub node: &'a Node,
    table: &'static Table,
    /// The keys that are known and whose values have the right shape.
    usable: Vec<(&'static str, &'a Node)>,
}

impl<'a> Fields<'a> {
    /// The value of a key, unless it is missing or has been reported.
    pub fn get(&self, name: &str) -> Option<&'a Node> {
        debug_assert!(self.table.find(name).is_some(), "`{name}` is not declared");
        self.usable.iter().find(|(key, _)| *key == name).map(|&(_, value)| value)
    }

    /// Where a key is written, whatever its value.
    pub fn key_span(&self, name: &str) -> Option<&'a Span> {
        entries(Some(self.node)).find(|entry| entry.name == name).map(|entry| entry.span)
    }

    pub fn has(&self, name: &str) -> bool {
        self.key_span(name).is_some()
    }

    /// Whether some key is not in the table, and so may be a misspelling of a missing key.
    pub fn has_unknown_key(&self) -> bool {
        entries(Some(self.node)).any(|entry| self.table.find(entry.name).is_none())
    }
}

pub(crate) struct Entry<'a> {
    pub name: &'a str,
    /// The span of the key.
    pub span: &'a Span,
    pub value: &'a Node,
}

pub(crate) fn entries(map: Option<&Node>) -> impl Iterator<Item = Entry<'_>> {
    map.and_then(Node::as_map).unwrap_or_default().iter().map(|(key, value)| Entry {
        name: key.as_str().unwrap_or_default(),
        span: &key.span,
        value,
    })
}

/// The items of a list, or the node itself.
pub(crate) fn several(node: Option<&Node>) -> &[Node] {
    node.map(|node| node.as_list().unwrap_or(std::slice::from_ref(node))).unwrap_or_default()
}

fn is_blank(node: &Node) -> bool {
    node.as_str().is_some_and(|text| text.trim().is_empty())
}

pub(crate) fn first_line(span: &Span) -> Span {
    span.slice(0..span.text().lines().next().unwrap_or_default().len())
}

/// The node with every plain value as text, so that `null` and `True` keep their spelling.
pub(crate) fn spelled(node: &Node) -> Node {
    let kind = match &node.kind {
        Kind::Scalar(scalar) if scalar.style == Style::Plain && !scalar.text.contains('{') => {
            return Node::scalar(scalar.text.clone(), Style::Single, node.span.clone());
        }
        Kind::Scalar(_) => return node.clone(),
        Kind::List(items) => Kind::List(items.iter().map(spelled).collect()),
        Kind::Map(map) => Kind::Map(map.iter().map(|(k, v)| (k.clone(), spelled(v))).collect()),
    };
    Node { kind, ..node.clone() }
}

/// Each reading method takes the value of a key that may be absent, and returns `None` after an error.
pub(crate) struct Reader {
    /// The keys of a step, which hints refer to.
    step: &'static Table,
    pub problems: Diagnostics,
    /// The templates that were read since this list was last taken.
    pub uses: Vec<Use>,
}

impl Reader {
    pub fn new(step: &'static Table) -> Self {
        Self { step, problems: Diagnostics::new(), uses: Vec::new() }
    }

    pub fn report(&mut self, problem: Diagnostic) {
        self.problems.push(problem);
    }

    pub fn ok<T>(&mut self, result: Result<T, impl Into<Diagnostics>>) -> Option<T> {
        result.map_err(|problems| self.problems.extend(problems.into())).ok()
    }

    pub fn fields<'a>(&mut self, node: &'a Node, table: &'static Table) -> Option<Fields<'a>> {
        if node.as_map().is_none() {
            let message = format!("{} must be a map, but this is {}", table.noun, node.describe());
            self.report(Diagnostic::error("plan::wrong_type", message).at(&node.span, ""));
            return None;
        }
        let mut fields = Fields { node, table, usable: Vec::new() };
        for entry in entries(Some(node)) {
            match table.find(entry.name) {
                Some(key) if key.shape.fits(entry.value) => {
                    fields.usable.push((key.name, entry.value));
                }
                Some(key) => self.report(wrong_shape(key, &entry)),
                None if table.noun == PLAN.noun && entry.name.starts_with(EXTENSION_PREFIX) => {}
                None => self.report(unknown_key(self.step, table, &entry)),
            }
        }
        for key in table.keys().filter(|key| key.required) {
            self.require(&fields, &[key.name]);
        }
        if !table.one_of.is_empty() {
            self.require(&fields, table.one_of);
            self.exclusive(&fields, table.one_of);
        }
        Some(fields)
    }

    /// Reports a map that has none of the keys, unless an unknown key seems to be meant as one of them.
    pub fn require(&mut self, fields: &Fields, names: &[&str]) {
        let meant = |entry: Entry| {
            let hint = hint(self.step, fields.table, entry.name).unwrap_or_default();
            fields.table.find(entry.name).is_none()
                && (suggest(entry.name, names.iter().copied()).is_some()
                    || names.iter().any(|name| hint == format!("write `{name}`")))
        };
        if names.iter().any(|name| fields.has(name)) || entries(Some(fields.node)).any(meant) {
            return;
        }
        let choice = if names.len() > 1 { "one of " } else { "" };
        let listed = quoted_list(names.iter().copied());
        let message = format!("{} needs {choice}{listed}", fields.table.noun);
        self.report(
            Diagnostic::error("plan::missing_key", message).at(&first_line(&fields.node.span), ""),
        );
    }

    /// Reports a map that has two of the keys.
    fn exclusive(&mut self, fields: &Fields, names: &[&str]) {
        let mut present = entries(Some(fields.node)).filter(|entry| names.contains(&entry.name));
        if let (Some(first), Some(second)) = (present.next(), present.next()) {
            let message = format!(
                "{} takes `{}` or `{}`, not both",
                fields.table.noun, first.name, second.name
            );
            self.report(
                Diagnostic::error("plan::conflicting_keys", message)
                    .at(second.span, "")
                    .at(first.span, ""),
            );
        }
    }

    /// Reports `name`, if it is written, as a key that does nothing `here`.
    pub fn refuse(&mut self, fields: &Fields, name: &str, here: &str, help: &str) {
        self.report_useless(Severity::Error, fields, name, here, help);
    }

    /// Like `refuse`, but only warns. This is for a key that any step may have.
    pub fn discourage(&mut self, fields: &Fields, name: &str, here: &str, help: &str) {
        self.report_useless(Severity::Warning, fields, name, here, help);
    }

    fn report_useless(
        &mut self,
        severity: Severity,
        fields: &Fields,
        name: &str,
        here: &str,
        help: &str,
    ) {
        if let Some(span) = fields.key_span(name) {
            let mut problem =
                Diagnostic::error("plan::useless_key", format!("`{name}` does nothing {here}"));
            problem.severity = severity;
            self.report(problem.at(span, "").help(help));
        }
    }

    /// Reports `name` if it is written without any of `companions`.
    pub fn only_with(&mut self, fields: &Fields, name: &str, companions: &[&str]) {
        if !companions.iter().any(|companion| fields.has(companion)) {
            let listed = quoted_list(companions.iter().copied()).replace(", ", " or ");
            let help = format!("add {listed} beside it, or remove it");
            self.refuse(fields, name, &format!("without {listed}"), &help);
        }
    }

    /// Keeps a template for the checks that treat all templates alike.
    pub fn record(&mut self, template: impl Template + 'static, role: Role) {
        self.uses.push(Use { reads: template.reads(), template: Box::new(template), role });
    }

    pub fn recorded<T: Template + Clone + 'static>(
        &mut self,
        parsed: Result<T, impl Into<Diagnostics>>,
        role: Role,
    ) -> Option<T> {
        self.ok(parsed).inspect(|template| self.record(template.clone(), role))
    }

    /// Reads an optional key with `read`. Its template may give none, which leaves the key unset.
    pub fn optional<T: Template + Optional + Clone + 'static>(
        &mut self,
        read: fn(&mut Self, Option<&Node>, Role) -> Option<T>,
        node: Option<&Node>,
        role: Role,
    ) -> Option<T> {
        let template = read(self, node, role)?;
        self.uses.last_mut()?.template = Box::new(MayBeNone(template.clone()));
        Some(template)
    }

    /// Reads a path. It refuses the newline that ends a YAML block, which would name another file.
    pub fn path(&mut self, node: Option<&Node>, role: Role) -> Option<Text> {
        let scalar = node?.as_scalar().filter(|scalar| scalar.text.ends_with('\n'));
        if scalar.is_some_and(|scalar| matches!(scalar.style, Style::Literal | Style::Folded)) {
            let problem = invalid("this path ends in a newline").at(&node?.span, "");
            self.report(problem.help("YAML ends a `>` or `|` block with one: write `>-`"));
        }
        self.text(node, role)
    }

    /// Reads text that can't be empty, such as a name.
    pub fn text(&mut self, node: Option<&Node>, role: Role) -> Option<Text> {
        let node = self.not_blank(node);
        self.content(node, role)
    }

    /// Reads any text.
    pub fn content(&mut self, node: Option<&Node>, role: Role) -> Option<Text> {
        self.recorded(Text::parse(node?), role)
    }

    pub fn not_blank<'a>(&mut self, node: Option<&'a Node>) -> Option<&'a Node> {
        let node = node?;
        if is_blank(node) {
            self.report(invalid("this value can't be empty").at(&node.span, ""));
            return None;
        }
        Some(node)
    }

    pub fn script(&mut self, node: Option<&Node>, role: Role) -> Option<Script> {
        let node = node?;
        if is_blank(node) {
            self.report(invalid("the command is empty").at(&node.span, ""));
            return None;
        }
        self.recorded(Script::parse(node), role)
    }

    pub fn data(&mut self, node: Option<&Node>, role: Role) -> Option<Data> {
        self.recorded(Data::parse(node?), role)
    }

    pub fn expression(&mut self, node: Option<&Node>, role: Role) -> Option<Expr> {
        self.recorded(Expr::parse(node?), role)
    }

    /// Reads an expression that must give a boolean.
    pub fn test(&mut self, node: Option<&Node>, role: Role) -> Option<Expr> {
        self.ok(Expr::parse(node?)).inspect(|test| self.record(BooleanExpr(test.clone()), role))
    }

    pub fn arg<T: FromValue>(&mut self, node: Option<&Node>, role: Role) -> Option<Arg<T>> {
        let data = self.ok(Data::parse(&spelled(node?)))?;
        self.recorded(Arg::new(data), role)
    }

    /// Reads a value that can't hold a template.
    pub fn literal_data(&mut self, node: &Node) -> Option<Data> {
        let data = self.ok(Data::parse(node))?;
        if data.as_literal().is_none() {
            self.report(
                Diagnostic::error("plan::template_not_allowed", "this value can't be a template")
                    .at(&node.span, "")
                    .help("write the value itself; the tag `!raw` makes `{{ }}` plain text"),
            );
            return None;
        }
        Some(data)
    }

    pub fn literal<T: FromValue>(&mut self, node: Option<&Node>) -> Option<T> {
        let data = self.literal_data(&spelled(node?))?;
        self.ok(Arg::<T>::new(data))?.fixed().cloned()
    }

    /// Reads one literal value or a list of them, and reports each item's errors separately.
    pub fn literals<T: FromValue>(&mut self, list: Option<&Node>) -> Vec<T> {
        self.not_empty(list);
        several(list).iter().filter_map(|node| self.literal(Some(node))).collect()
    }

    pub fn not_empty(&mut self, list: Option<&Node>) {
        if let Some(list) = list.filter(|list| list.as_list().is_some_and(<[Node]>::is_empty)) {
            self.report(invalid("this list needs at least one item").at(&list.span, ""));
        }
    }

    /// Reads one name or path, or a list of them. None of them may be empty.
    pub fn words(&mut self, list: Option<&Node>, role: Role) -> Option<Arg<Vec<String>>> {
        self.no_empty_item(list);
        self.arg(list, role)
    }

    pub fn no_empty_item(&mut self, list: Option<&Node>) {
        self.not_empty(list);
        for node in several(list) {
            self.not_blank(Some(node));
        }
    }

    /// Checks a name that templates must be able to spell after a dot.
    pub fn identifier(&mut self, name: &str, span: &Span, noun: &str) -> bool {
        let valid = is_identifier(name);
        if !valid {
            let fixed = name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
            let mut help = "use letters, digits and `_`, and don't begin with a digit".to_owned();
            if is_identifier(&fixed) {
                help += &format!(": `{fixed}`");
            }
            let message = format!("`{name}` can't be {noun}");
            self.report(Diagnostic::error("plan::invalid_name", message).at(span, "").help(help));
        }
        valid
    }
}

/// What to write in place of a key that `table` lacks.
fn hint(step: &Table, table: &Table, name: &str) -> Option<String> {
    let (table, name, hint) = if table.noun == step.noun || table.noun == PLAN.noun {
        // Ansible puts the collection before a module's name.
        let module = name.rsplit('.').next()?;
        (step, module, hints::for_step_key(module))
    } else {
        (table, name, hints::for_argument(table.noun, name))
    };
    let renamed = || table.keys().find(|key| key.known_as.contains(&name));
    hint.map(str::to_owned).or_else(|| Some(format!("write `{}`", renamed()?.name)))
}

fn unknown_key(step: &Table, table: &Table, entry: &Entry) -> Diagnostic {
    let name = entry.name;
    let problem =
        Diagnostic::error("plan::unknown_key", format!("{} has no key `{name}`", table.noun))
            .at(entry.span, "");
    let module = name.rsplit('.').next().filter(|module| table.find(module).is_some());
    if let Some(hint) = hint(step, table, name) {
        problem.help(hint)
    } else if let Some(module) = module {
        problem.help(format!("write `{module}`"))
    } else if step.find(name).is_some() && table.noun == PLAN.noun {
        problem.help("it belongs on one of the `steps`")
    } else if step.find(name).is_some() && table.noun.starts_with('`') {
        problem.help(format!("it is a key of the step: put it beside {}, not inside", table.noun))
    } else {
        with_suggestions(problem, name, table.keys().map(|key| key.name))
    }
}

fn wrong_shape(key: &Key, entry: &Entry) -> Diagnostic {
    let (name, value) = (key.name, entry.value);
    let message =
        format!("`{name}` must be {}, but it is {}", key.shape.describe(), value.describe());
    let span = if value.is_null() { entry.span.clone() } else { first_line(&value.span) };
    let problem = Diagnostic::error("plan::wrong_type", message).at(&span, "");
    match &value.kind {
        Kind::Scalar(scalar) if scalar.text.contains('=') => {
            problem.help(format!("write the arguments as a map: `{name}: {{key: value, …}}`"))
        }
        Kind::List(_) if name == "if" => problem.help("join the conditions with `and`"),
        _ => problem.help(format!("`{name}`: {}", key.about)),
    }
}
