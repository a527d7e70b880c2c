//! Reads YAML into a [`TestFile`].

use std::path::Path;
use std::sync::Arc;

use sortie_inventory::InventorySource;
use sortie_syntax::yaml::{self, Node};
use sortie_syntax::{Diagnostics, Expr, Source, Span, Value, value};

use super::keys::{ATTEMPT, CASE, EXPECT, FILE, GIVEN, TEXT, THAT, TURN};
use super::{
    Attempt, Case, Expectation, Given, Hosts, Match, Name, Rendered, Spanned, TestFile, Verb,
};
use crate::arg::invalid;
use crate::parse::{as_given, in_reading_order};
use crate::reader::{Entry, Fields, Reader, entries, first_line, several};

type Expected = Vec<Spanned<Expectation>>;

impl TestFile {
    /// Its paths are relative to `folder`.
    pub fn parse(source: &Arc<Source>, folder: &Path) -> Result<Self, Diagnostics> {
        let mut reader = Reader::new(&ATTEMPT);
        let root = yaml::parse(source, &mut reader.problems);
        match root.and_then(|root| file(&mut reader, &root, folder)) {
            Some(file) if !reader.problems.has_errors() => Ok(file),
            _ => Err(in_reading_order(reader.problems)),
        }
    }
}

fn at<T>(value: T, span: &Span) -> Spanned<T> {
    Spanned { value, span: first_line(span) }
}

fn key(entry: &Entry) -> Name {
    at(entry.name.to_owned(), entry.span)
}

/// Nothing in a test file is a template, so text is taken as it is written.
fn text(reader: &mut Reader, node: Option<&Node>) -> Option<Name> {
    let node = node?;
    let text = node.as_str().ok_or_else(|| {
        invalid(format!("this must be text, but it is {}", node.describe())).at(&node.span, "")
    });
    Some(at(reader.ok(text)?.to_owned(), &node.span))
}

fn hosts(reader: &mut Reader, node: Option<&Node>) -> Option<Hosts> {
    let selectors = several(Some(node?)).iter().filter_map(|it| text(reader, Some(it))).collect();
    Some(at(selectors, &node?.span))
}

/// Reads the `hosts` of an entry, which would say nothing if it had none.
fn some_hosts(reader: &mut Reader, fields: &Fields) -> Option<Hosts> {
    reader.not_empty(fields.get("hosts"));
    hosts(reader, fields.get("hosts"))
}

fn data(reader: &mut Reader, node: &Node) -> Option<Value> {
    reader.literal_data(node)?.as_literal().cloned()
}

fn file(reader: &mut Reader, root: &Node, folder: &Path) -> Option<TestFile> {
    let fields = reader.fields(root, &FILE)?;
    reader.no_empty_item(fields.get("inventory"));
    let source = |node: &Node| match node.as_str().map(InventorySource::from_argument) {
        Some(InventorySource::Path(path)) => InventorySource::Path(folder.join(path)),
        other => other.unwrap_or_else(|| InventorySource::Inline(node.clone())),
    };
    let inventory = several(fields.get("inventory")).iter().map(source).collect();
    let shared = (params(reader, &fields), given(reader, &fields));
    reader.not_empty(fields.get("cases"));
    let mut cases: Vec<Case> = Vec::new();
    for node in several(fields.get("cases")) {
        let Some(mut case) = case(reader, node) else { continue };
        if let Some(twin) = cases.iter().find(|it| it.name.value == case.name.value) {
            let problem = invalid("two cases have this name");
            reader.report(problem.at(&case.name.span, "").at(&twin.name.span, "the other"));
        }
        let is_kept = |name: &Name| !case.params.iter().any(|(own, _)| own.value == name.value);
        let kept: Vec<_> = shared.0.iter().filter(|(name, _)| is_kept(name)).cloned().collect();
        case.params.splice(..0, kept);
        case.given.splice(..0, shared.1.iter().cloned());
        cases.push(case);
    }
    let plan = text(reader, fields.get("plan"))?;
    Some(TestFile { plan: at(folder.join(plan.value), &plan.span), inventory, cases })
}

fn case(reader: &mut Reader, node: &Node) -> Option<Case> {
    let fields = reader.fields(node, &CASE)?;
    let (params, given) = (params(reader, &fields), given(reader, &fields));
    let for_every_failure = reader.literal(fields.get("for_every_failure")).unwrap_or(false);
    let expect = fields.get("expect").and_then(|node| expect(reader, node));
    let name = text(reader, fields.get("name"))?;
    Some(Case { name, params, given, for_every_failure, expect: expect? })
}

fn params(reader: &mut Reader, fields: &Fields) -> Vec<(Name, Spanned<Value>)> {
    let param = |entry: Entry| {
        Some((key(&entry), at(data(reader, &as_given(entry.value))?, &entry.value.span)))
    };
    entries(fields.get("params")).filter_map(param).collect()
}

fn given(reader: &mut Reader, fields: &Fields) -> Vec<Given> {
    several(fields.get("given")).iter().filter_map(|node| one_given(reader, node)).collect()
}

fn one_given(reader: &mut Reader, node: &Node) -> Option<Given> {
    let fields = reader.fields(node, &GIVEN)?;
    for name in ATTEMPT.keys().map(|key| key.name).chain(["attempts", "item"]) {
        reader.only_with(&fields, name, &["step"]);
    }
    if fields.has("step") {
        reader.refuse(&fields, "facts", "with `step`", "give it an entry of its own");
    }
    if fields.has("step") || fields.has("hosts") {
        let help = "a secret is the same everywhere, so give it an entry of its own";
        reader.refuse(&fields, "secrets", "with `step` or `hosts`", help);
    }
    if entries(Some(node)).all(|entry| ["step", "hosts", "item"].contains(&entry.name)) {
        let problem = invalid("this entry gives nothing").at(&first_line(&node.span), "");
        reader.report(problem.help("add what happens, such as `failed: true`"));
    }
    let unreachable = reader.literal(fields.get("unreachable"));
    let common = Attempt { unreachable, ..attempt(reader, &fields) };
    reader.not_empty(fields.get("attempts"));
    let each = several(fields.get("attempts")).iter().filter_map(|node| {
        let fields = reader.fields(node, &ATTEMPT)?;
        Some(attempt(reader, &fields).or(common.clone()))
    });
    let attempts = Some(each.collect::<Vec<_>>()).filter(|it| !it.is_empty());
    let facts = fields.get("facts").and_then(|node| data(reader, node));
    let secret = |entry: Entry| Some((key(&entry), text(reader, Some(entry.value))?.value));
    Some(Given {
        secrets: entries(fields.get("secrets")).filter_map(secret).collect(),
        step: text(reader, fields.get("step")),
        hosts: some_hosts(reader, &fields),
        item: reader.literal(fields.get("item")),
        attempts: attempts.unwrap_or_else(|| vec![common]),
        facts: facts.map(|it| value::to_json(&it).as_object().cloned().unwrap_or_default()),
    })
}

fn attempt(reader: &mut Reader, fields: &Fields) -> Attempt {
    let exit_code = fields.get("exit_code").and_then(|node| {
        let code = u8::try_from(reader.literal::<u32>(Some(node))?);
        reader.ok(code.map_err(|_| invalid("an exit code is at most 255").at(&node.span, "")))
    });
    if fields.has("exit_code") {
        reader.refuse(fields, "failed", "with `exit_code`", "remove one of them");
    }
    Attempt {
        exit_code,
        failed: reader.literal(fields.get("failed")),
        stdout: text(reader, fields.get("stdout")).map(|it| it.value),
        stderr: text(reader, fields.get("stderr")).map(|it| it.value),
        value: fields.get("value").and_then(|it| data(reader, it)).map(|it| value::to_json(&it)),
        changed: reader.literal(fields.get("changed")),
        duration: reader.literal(fields.get("duration")),
        approved: reader.literal(fields.get("approved")),
        skipped: reader.literal(fields.get("skipped")),
        unreachable: None,
    }
}

fn expect(reader: &mut Reader, node: &Node) -> Option<Expected> {
    let (fields, problems) = (reader.fields(node, &EXPECT)?, reader.problems.len());
    let mut all = Expected::new();
    if let Some(node) = fields.get("status") {
        all.extend(reader.literal(Some(node)).map(|it| at(Expectation::Status(it), &node.span)));
    }
    for entry in entries(fields.get("hosts")) {
        let (hosts, end) = (at(vec![key(&entry)], entry.span), reader.literal(Some(entry.value)));
        all.extend(end.map(|end| at(Expectation::HostsEnd(hosts, end), &entry.value.span)));
    }
    for verb in [Verb::Ran, Verb::Failed, Verb::Changed] {
        for entry in entries(fields.get(&verb.to_string())) {
            let hosts = hosts(reader, Some(entry.value));
            all.extend(hosts.map(|it| at(Expectation::Step(key(&entry), verb, it), entry.span)));
        }
    }
    reader.not_empty(fields.get("that"));
    all.extend(several(fields.get("that")).iter().filter_map(|node| that(reader, node)));
    for of in [Rendered::Command, Rendered::File] {
        for entry in entries(fields.get(&of.to_string())) {
            reader.not_empty(Some(entry.value));
            let nodes = several(Some(entry.value)).iter();
            all.extend(nodes.filter_map(|node| expected_text(reader, of, key(&entry), node)));
        }
    }
    all.extend(fields.get("order").into_iter().flat_map(|node| order(reader, node)));
    for entry in entries(fields.get("most_at_once")) {
        let most = reader.literal(Some(entry.value));
        all.extend(most.map(|it| at(Expectation::MostAtOnce(key(&entry), it), &entry.value.span)));
    }
    if all.is_empty() && reader.problems.len() == problems && !fields.has_unknown_key() {
        reader.report(invalid("this case expects nothing").at(&first_line(&node.span), ""));
    }
    Some(all)
}

fn that(reader: &mut Reader, node: &Node) -> Option<Spanned<Expectation>> {
    let (node, hosts, inside) = match node.as_map() {
        None => (node, None, None),
        Some(_) => {
            let fields = reader.fields(node, &THAT)?;
            (fields.get("that")?, some_hosts(reader, &fields), text(reader, fields.get("in")))
        }
    };
    let condition = reader.ok(Expr::parse(node))?;
    Some(at(Expectation::That { condition, hosts, inside }, &node.span))
}

fn expected_text(
    reader: &mut Reader,
    of: Rendered,
    step: Name,
    node: &Node,
) -> Option<Spanned<Expectation>> {
    let (how, node, hosts) = match node.as_map() {
        None => (Match::Is, node, None),
        Some(_) => {
            let fields = reader.fields(node, &TEXT)?;
            let mut ways = [Match::Is, Match::Contains, Match::Lacks].into_iter();
            let (how, node) = ways.find_map(|it| Some((it, fields.get(&it.to_string())?)))?;
            (how, node, some_hosts(reader, &fields))
        }
    };
    let text = text(reader, Some(node))?.value;
    if how != Match::Is {
        reader.not_blank(Some(node));
    }
    Some(at(Expectation::Text { of, step, hosts, how, text }, &node.span))
}

fn order(reader: &mut Reader, list: &Node) -> Expected {
    if several(Some(list)).len() < 2 {
        reader.report(invalid("`order` needs at least two steps").at(&first_line(&list.span), ""));
    }
    let turn = |node: &Node| match node.as_map() {
        None => Some((text(reader, Some(node))?, None)),
        Some(_) => {
            let fields = reader.fields(node, &TURN)?;
            Some((text(reader, fields.get("step"))?, some_hosts(reader, &fields)))
        }
    };
    let turns: Vec<_> = several(Some(list)).iter().filter_map(turn).collect();
    let before = |pair: &[(Name, _); 2]| at(Expectation::Before(pair.clone()), &pair[1].0.span);
    turns.array_windows().map(before).collect()
}
