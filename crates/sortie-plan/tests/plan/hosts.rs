use std::collections::BTreeMap;

use sortie_plan::{CompileOptions, HostId, Program};
use sortie_syntax::Value;

use crate::support::{Project, codes, hosts, project, steps, strings};

const ROLLOUT: &str =
    "{id: a, run: x}, {id: m, targets: 'db[0]', run: x}, {id: l, targets: localhost, run: x}";

fn filtered(only: &[&str], skip: &[&str], skip_steps: &[&str]) -> Result<String, Vec<String>> {
    let (only, skip, skip_steps) = (strings(only), strings(skip), strings(skip_steps));
    let options = CompileOptions { only, skip, skip_steps, ..CompileOptions::default() };
    let program = steps(ROLLOUT).compile_with(&options).map_err(|problems| codes(&problems))?;
    Ok(["a", "m", "l"].map(|key| hosts(&program, key)).join(", "))
}

#[test]
fn filters_choose_after_selection_and_spare_the_controller() {
    assert_eq!(filtered(&[], &[], &[]).unwrap(), "web1 web2 web3, db1, localhost");
    assert_eq!(filtered(&["web2", "db"], &[], &[]).unwrap(), "web2, db1, localhost");
    assert_eq!(filtered(&[], &["rack=a", "localhost"], &[]).unwrap(), "web3, db1, localhost");
    assert_eq!(filtered(&[], &["db1"], &[]).unwrap_err(), ["step_left_without_hosts"]);
    assert_eq!(filtered(&["web1"], &[], &["m"]).unwrap(), "web1, , localhost");
    assert_eq!(filtered(&["db"], &[], &[]).unwrap_err(), ["no_hosts"]);
    for typo in ["", "wbe"] {
        assert!(filtered(&[typo], &[], &[]).unwrap_err()[0].starts_with("selector::"));
    }
}

#[test]
fn only_a_step_may_have_an_empty_group() {
    assert_eq!(hosts(&steps("{id: a, targets: spare, run: x}").program(), "a"), "");
    assert_eq!(project("targets: spare\nsteps: [{run: x}]").codes(), ["selector::no_hosts"]);
    assert_eq!(project("steps: [{run: x}]").codes(), ["no_targets"]);
    let list = project("targets: [db, web, '!web2']\nsteps: [{run: x}]");
    assert_eq!(hosts(&list.program(), ""), "web1 web3 db1 db2");
}

#[test]
fn facts_decide_in_a_second_compilation() {
    let project =
        project("targets: web and facts.arch=arm\nsteps: [{run: 'x {{ host.vars.port }}'}]");
    let first = project.program();
    assert!(first.undecided.len() == 3 && first.fact_needs.system);
    let arch = |arch: &str| Some(Value::from_pairs([("arch", arch)]));
    let facts = |host: HostId| match first.inventory.name(host) {
        "web1" => arch("arm"),
        "web2" => arch("x86"),
        _ => None,
    };
    let second = project
        .compile_with(&CompileOptions { facts: Some(&facts), ..Default::default() })
        .unwrap();
    assert_eq!(hosts(&second, ""), "web1 web3");
    assert_eq!(second.undecided, [second.inventory.find("web3").unwrap()]);
}

#[test]
fn pinned_hosts_replace_selectors() {
    let compile = |names: &[&str]| {
        let pinned = BTreeMap::from([("m".to_owned(), strings(names))]);
        steps(ROLLOUT).compile_with(&CompileOptions { pinned: Some(&pinned), ..Default::default() })
    };
    assert_eq!(hosts(&compile(&["db2"]).unwrap(), "m"), "db2");
}

fn tagged() -> Project {
    project(
        "targets: web
steps:
  - {id: a, run: x}
  - id: g
    tags: app
    steps: [{id: b, run: x}, {id: c, name: Third, run: x}]
    always: [{id: h, run: x}]
  - {id: d, if: steps.a.ok, run: x}
finally: [{id: f, run: x}]",
    )
}

fn kept(steps: &[&str], skip_steps: &[&str], tags: &[&str]) -> String {
    let (steps, skip_steps, tags) = (strings(steps), strings(skip_steps), strings(tags));
    let kept = |program: &Program| {
        let kept = program.graph.ids().skip(1).filter(|&step| !program.graph[step].excluded);
        kept.map(|step| program[step].key.clone()).collect()
    };
    let options = CompileOptions { steps, skip_steps, tags, ..Default::default() };
    tagged().compile_with(&options).map_or_else(|problems| codes(&problems), |p| kept(&p)).join(" ")
}

#[test]
fn step_filters_keep_groups_and_handlers_together() {
    assert_eq!(kept(&[], &[], &["app"]), "g b c h finally f");
    assert_eq!(kept(&["Third"], &[], &[]), "g c h finally f");
    assert_eq!(kept(&["a"], &["b"], &["app"]), "a g c h finally f");
    assert_eq!(kept(&[], &["g", "finally"], &[]), "a d");
    assert_eq!(kept(&["d"], &[], &[]), "filtered_step_is_read");
    assert_eq!(kept(&["z"], &[], &["ap"]), "unknown_step unknown_tag");
    assert_eq!(kept(&["b"], &["g"], &[]), "no_steps");
}
