use std::collections::BTreeSet;
use std::fs;

use serde_json::Value as Json;
use sortie_actions::ALL;
use sortie_plan::{Plan, schema};
use sortie_syntax::yaml::{self, Kind, Node};
use sortie_syntax::{Diagnostics, Source, value};

use crate::support::{files_under, project, repository, steps};

const EVERY_KEY: &str = include_str!("every_key.yaml");

fn tree(text: &str) -> Option<Node> {
    yaml::parse(&Source::new("plan", text), &mut Diagnostics::new())
}

fn json(node: &Node) -> Json {
    match &node.kind {
        Kind::Scalar(_) => value::to_json(&value::from_scalar(node)),
        Kind::List(items) => items.iter().map(json).collect(),
        Kind::Map(entries) => {
            entries.iter().map(|(key, item)| (key.as_str().unwrap(), json(item))).collect()
        }
    }
}

fn validator() -> impl Fn(&Node) -> Result<(), String> {
    let (mut schemas, mut compiler) = (boon::Schemas::new(), boon::Compiler::new());
    compiler.add_resource("plan.json", schema(&ALL)).unwrap();
    let index = compiler.compile("plan.json", &mut schemas).unwrap();
    move |plan| schemas.validate(&json(plan), index).map_err(|error| format!("{error:#}"))
}

#[test]
fn the_published_schema_is_current() {
    let path = repository().join("schemas/plan.json");
    let current = format!("{:#}\n", schema(&ALL));
    if std::env::var_os("UPDATE_SCHEMA").is_some() {
        fs::write(&path, &current).unwrap();
    }
    assert!(fs::read_to_string(path).unwrap() == current, "run this test with UPDATE_SCHEMA=1");
}

#[test]
fn every_shipped_plan_loads_and_matches_the_schema() {
    let validate = validator();
    let mut plans = 0;
    for path in ["plans", "crates/sortie-plan/tests"]
        .into_iter()
        .flat_map(|folder| files_under(&repository().join(folder)))
    {
        let is_yaml =
            path.extension().is_some_and(|extension| extension == "yaml" || extension == "yml");
        let root = is_yaml.then(|| tree(&fs::read_to_string(&path).unwrap())).flatten();
        if let Some(root) = root.filter(Plan::looks_like_plan) {
            assert_eq!(validate(&root), Ok(()), "{}", path.display());
            assert_eq!(Plan::load_with(&path, &ALL, sortie_plan::PlanFiles::ON_DISK).err(), None);
            plans += 1;
        }
    }
    assert!(plans > 0);
}

/// The keys of every object in `value`, or only of those that are a schema's `properties`.
fn keys(value: &Json, wanted: bool, all: bool, found: &mut BTreeSet<String>) {
    for (key, item) in value.as_object().into_iter().flatten() {
        found.extend(wanted.then(|| key.clone()));
        keys(item, all || key == "properties", all, found);
    }
    for item in value.as_array().into_iter().flatten() {
        keys(item, all, all, found);
    }
}

#[test]
fn the_parser_and_the_schema_both_take_every_key() {
    project(EVERY_KEY).file("inner.yaml", include_str!("inner.yaml")).program();
    let root = tree(EVERY_KEY).unwrap();
    assert_eq!(validator()(&root), Ok(()));
    let (mut declared, mut used) = (BTreeSet::new(), BTreeSet::new());
    keys(&schema(&ALL), false, false, &mut declared);
    keys(&json(&root), true, true, &mut used);
    assert!(declared.len() > 100);
    assert_eq!(declared.difference(&used).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn the_parser_and_the_schema_both_refuse_bad_plans() {
    let validate = validator();
    for list in [
        "{run: x, when: y}",
        "{name: x}",
        "{run: x, ping: true}",
        "{ping: true, stdin: x}",
        "{id: a-b, run: x}",
        "{run: x, timeout: soon}",
        "{run: x, concurrency: {per: host.name}}",
        "{service: {name: x, state: up}}",
        "{copy: {dest: /x}}",
        "{wait: {port: 70000}}",
        "{steps: [{steps: [{rnu: x}]}]}",
        "{run: x, always: [{run: y}]}",
        "uptime",
    ] {
        assert!(validate(&tree(&format!("steps: [{list}]")).unwrap()).is_err(), "{list}");
        assert!(steps(list).load().is_err(), "{list}");
    }
    assert!(validate(&tree("targets: web").unwrap()).is_err());
}
