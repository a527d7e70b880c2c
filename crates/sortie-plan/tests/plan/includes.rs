use sortie_plan::{Action, Amount, CompileOptions};

use crate::support::{edges, hosts, node, project, steps};

const INNER: &str = "targets: all
max_failures: 9
params: {size: 1, word: hi}
outputs: {said: '{{ steps.a.stdout }}'}
steps:
  - {id: a, run: 'x {{ params.word }}'}
  - {id: b, run: x, concurrency: '{{ params.size }}'}
finally: [{run: ignored}]";

#[test]
fn an_included_plan_is_a_group_on_the_callers_hosts() {
    let project =
        steps("{id: x, plan: lib/inner.yaml}, {id: y, plan: ./lib/inner.yaml, with: {size: 2}}")
            .file("lib/inner.yaml", INNER);
    let program = project.program();
    let keys: Vec<&str> = program.steps.iter().map(|step| step.key.as_str()).collect();
    assert_eq!(keys, ["", "x", "x/a", "x/b", "y", "y/a", "y/b"]);
    assert_eq!(edges(&program), "x/a>x/b x>y y/a>y/b");
    assert_eq!(hosts(&program, "x/a"), "web1 web2 web3");
    assert_eq!(node(&program, "x").limits.max_failures, None);
    assert_eq!(node(&program, "y/b").limits.concurrency[0].max, Amount::Count(2));
    assert_eq!(*program.steps[2].folder, project.path("lib"));
    assert_eq!(project.load().unwrap().sources().len(), 2);
}

#[test]
fn keys_at_the_top_of_an_included_plan_hold() {
    let inner = format!("concurrency: 2\nalways: [{{id: h, run: x}}]\n{INNER}");
    let program =
        steps("{id: x, plan: inner.yaml, concurrency: 5}").file("inner.yaml", &inner).program();
    let top = node(&program, "x/");
    assert_eq!((top.limits.concurrency[0].max, top.limits.max_failures), (Amount::Count(2), None));
    assert_eq!(top.group.as_ref().unwrap().always, [program.find("x/h").unwrap()]);
    assert_eq!(node(&program, "x").limits.concurrency[0].max, Amount::Count(5));
    assert_eq!(hosts(&program, "x/a"), "web1 web2 web3");
}

#[test]
fn with_is_checked_against_the_params() {
    for (with, expected) in [
        ("{word: '{{ host.name }}'}", ""),
        ("{size: '{{ vars.n }}'}", ""),
        ("{size: '{{ host.groups | length }}'}", "not_constant"),
        ("{size: many}", "invalid_param"),
        ("{size: '{{ vars.n / 3 }}'}", "invalid_param"),
        ("{sise: 1}", "unknown_param"),
        ("{word: '{{ host.vars.port }}'}", "undefined_variable"),
    ] {
        let plan =
            format!("targets: web\nvars: {{n: 2}}\nsteps: [{{plan: inner.yaml, with: {with}}}]");
        assert_eq!(project(&plan).file("inner.yaml", INNER).codes().join(" "), expected, "{with}");
    }
    let reading = steps("{id: x, plan: inner.yaml}, {print: '{{ steps.x.outputs.sad }}'}");
    assert_eq!(reading.file("inner.yaml", INNER).codes(), ["unknown_field"]);
}

#[test]
fn a_plan_with_an_inventory_is_compiled_later() {
    let list = "{id: a, run: x, parse: lines}, {id: x, needs: [], plan: inner.yaml, inventory: steps.a.value}";
    let program = steps(list).file("inner.yaml", INNER).program();
    assert_eq!(edges(&program), "a>x");
    assert!(
        matches!(program.steps[2].action, Action::PlanWithInventory { .. })
            && node(&program, "x").group.is_none()
    );

    let later = project(INNER)
        .compile_with(&CompileOptions { included: true, ..Default::default() })
        .unwrap();
    assert_eq!((later.hosts.len(), later.finally), (6, None));
    let nested = steps(list).file("inner.yaml", "lock: a\nsteps: [{lock: b, run: x}]");
    assert_eq!(nested.codes(), ["nested_lock"]);
}

#[test]
fn includes_that_multiply_or_nest_too_deep_are_refused() {
    for (calls, files, refusal) in [(10, 8, "too_large"), (1, 70, "too_deep"), (1, 60, "")] {
        let mut project =
            steps("{plan: 0.yaml}").file(&format!("{files}.yaml"), "steps: [{run: x}]");
        for level in 0..files {
            let call = format!("{{plan: {}.yaml}},", level + 1);
            project =
                project.file(&format!("{level}.yaml"), &format!("steps: [{}]", call.repeat(calls)));
        }
        assert_eq!(project.codes().join(" "), refusal);
    }
}

#[test]
fn a_plan_that_includes_itself_is_refused_by_any_path() {
    for back in ["../plan.yaml", "../lib/../plan.yaml", "link.yaml"] {
        let project = steps("{plan: lib/inner.yaml}")
            .file("lib/inner.yaml", &format!("steps: [{{plan: {back}, inventory: \"['a']\"}}]"));
        std::os::unix::fs::symlink("../plan.yaml", project.path("lib/link.yaml")).unwrap();
        assert_eq!(project.codes(), ["include_cycle"], "{back}");
    }
}

#[test]
fn an_included_plan_does_not_land_outside_its_own_targets_by_accident() {
    for (targets, step, expected) in [
        ("db", "{plan: inner.yaml}", "outside_targets"),
        ("'web[0]'", "{steps: [{plan: inner.yaml}]}", "outside_targets"),
        ("'{{ params.on }}'", "{plan: inner.yaml}", "outside_targets"),
        ("'{{ params.on }}'", "{plan: inner.yaml, with: {on: web}}", ""),
        ("[web, db]", "{plan: inner.yaml}", ""),
        ("of_another_inventory", "{plan: inner.yaml}", ""),
        ("db", "{plan: inner.yaml, targets: web}", ""),
        ("db", "{if: \"'db' in host.groups\", steps: [{plan: inner.yaml}]}", ""),
    ] {
        let inner = format!("params: {{on: db}}\ntargets: {targets}\nsteps: [{{run: x}}]");
        let errors = steps(step).file("inner.yaml", &inner).codes();
        assert_eq!(errors.join(" "), expected, "{targets} in {step}");
    }
}
