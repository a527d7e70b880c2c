use std::fmt::Write;

use crate::support::{assert_codes, codes, project, steps};

#[test]
fn what_is_bound_to_fail_is_found_before_the_run() {
    assert_codes(&[
        ("{run: 'x {{ host.vars.port }}'}", "undefined_variable"),
        ("{run: 'x {{ facts.ip }} {{ host.vars.port }}'}", "undefined_variable"),
        ("{run: x, concurrency: {max: 1, per: host.vars.port}}", "undefined_variable"),
        ("{run: x, if: host.vars.port > 1}", "undefined_variable"),
        ("{steps: [{run: x}], always: [{run: 'x {{ host.vars.port }}'}]}", "undefined_variable"),
        (
            "{run: 'x {% if host.vars.rack == \"b\" %}{{ host.vars.port }}{% endif %}'}",
            "template::undefined",
        ),
        ("{print: '{{ {\"web1\": 1, \"web2\": 2}[host.name] }}'}", "template::undefined"),
        ("{foreach: [{a: 1}, {b: 2}], print: '{{ item.a }}'}", "template::undefined"),
        (
            "{foreach: [[1], 2], as: n, steps: [{foreach: [a], steps: [{foreach: n, run: x}]}]}",
            "invalid_value",
        ),
        ("{foreach: host.name | length, run: x}", "invalid_value"),
        ("{run: 'x {{ host.vars.port }}', if: facts.cpus > 1}", "undefined_variable"),
        ("{wait: {port: '{{ 0 if host.vars.rack == \"b\" else 1 }}'}}", "invalid_value"),
        ("{run: x, delegate: db}", "not_one_host"),
        ("{run: x, lock: {name: l, host: spare}}", "not_one_host"),
        ("{run: x, delegate: facts.arch=arm}", "facts_in_selector"),
        ("{cwd: '{{ host.vars.rack }}', steps: [{targets: db, run: x}]}", "undefined_variable"),
    ]);
    for list in ["{run: x, delegate: 'x{{ host.name }}'}", "{print: '{{ hosts(\"wbe\") }}'}"] {
        assert!(steps(list).codes()[0].starts_with("selector::"), "{list}");
    }
}

#[test]
fn what_may_never_be_evaluated_passes() {
    let reads_port = "run: 'x {{ host.vars.port }}'";
    let guarded = [
        "{run: 'x {{ host.vars.port | default(80) }}'}".to_owned(),
        "{run: 'x {% if host.vars.rack == \"a\" %}{{ host.vars.port }}{% endif %}'}".to_owned(),
        format!("{{{reads_port}, if: host.vars.rack == 'a'}}"),
        format!("{{{reads_port}, if: facts.cpus > 1 and host.vars.port is defined}}"),
        format!("{{if: facts.cpus > 1 and host.name != 'web3', steps: [{{{reads_port}}}]}}"),
        format!("{{if: host.name != 'web3', steps: [{{{reads_port}}}]}}"),
        format!("{{targets: 'web[0:1]', {reads_port}}}"),
        "{if: host.vars.ports is defined, foreach: host.vars.ports, run: 'x {{ item.a }}'}"
            .to_owned(),
        "{foreach: [{a: 1}, {b: 2}], if: item.a is defined, print: '{{ item.a }}'}".to_owned(),
        "{foreach: facts.facter.disks, print: '{{ item.a }}'}".to_owned(),
        "{cwd: '{{ host.vars.rack }}', steps: [{targets: db, cwd: /, run: x}]}".to_owned(),
    ];
    assert_codes(&guarded.each_ref().map(|list| (list.as_str(), "")));
    let secret = "targets: web\nsecrets: {s: {env: S}}\nsteps: [{wait: {port: '{{ secrets.s }}'}}]";
    assert!(project(secret).errors().is_empty());
}

#[test]
fn local_files_must_exist_unless_a_step_may_make_them() {
    let copy = "{copy: {src: build/app, dest: /x}}";
    assert_codes(&[
        (copy, "missing_file"),
        ("{script: .}", "missing_file"),
        ("{template: {src: a.j2, dest: /x}}", "missing_file"),
        (&format!("{{targets: localhost, run: make}}, {copy}"), ""),
        (&format!("{{fetch: {{src: /a, dest: build}}}}, {copy}"), ""),
    ]);
    let project = steps("{script: '{{ host.vars.rack }}.sh'}").file("a.sh", "");
    assert_eq!(project.codes(), ["missing_file"]);
    assert!(project.file("b.sh", "").errors().is_empty());
    // An empty path would send all of the plan's folder.
    assert_codes(&[("{copy: {src: '{{ \"\" }}', dest: /x}}", "missing_file")]);
}

#[test]
fn an_included_plan_is_checked_for_each_item_that_it_is_given() {
    let inner = "params: {port: {}}\nsteps: [{wait: {port: '{{ params.port }}'}}]";
    let caller = steps("{foreach: [80, http], plan: inner.yaml, with: {port: '{{ item }}'}}");
    assert_eq!(caller.file("inner.yaml", inner).codes(), ["invalid_value"]);
}

#[test]
fn a_template_file_is_checked_like_the_plan() {
    let with = |text| {
        steps("{id: a, run: x}, {id: t, needs: [], template: {src: a.j2, dest: /x}}")
            .file("a.j2", text)
    };
    assert_eq!(with("{{ host.vars.port }}").codes(), ["undefined_variable"]);
    assert_eq!(with("{{ port }}").codes(), ["unknown_name"]);
    assert_eq!(crate::support::edges(&with("{{ steps.a.stdout }}").program()), "a>t");
}

#[test]
fn check_goes_as_far_as_it_can_without_params_or_hosts() {
    let plan = "params: {n: {type: int}, on: {type: selector}, map: {default: {a: 1}}}
targets: '{{ params.on }}'
concurrency: '{{ params.n }}'
steps: [{run: 'x {{ host.vars.port }} {{ hosts(\"any\") }}', delegate: any}, {print: '{{ params.map.a }}'}]";
    assert!(project(plan).checked().is_empty());
    assert_eq!(codes(&project(plan).param("n", "0").checked()), ["invalid_value"]);
    assert_eq!(codes(&project(&plan.replace("map.a", "map.b")).checked()), ["template::undefined"]);
    assert_eq!(codes(&steps("{script: gone.sh}").checked()), ["missing_file"]);
    for step in [
        "{foreach: hosts('any'), print: '{{ item.name }}'}",
        "{print: '{{ hosts(\"any\")[0].name }}'}",
    ] {
        assert!(steps(step).checked().is_empty(), "{step}");
    }
}

#[test]
fn a_large_fleet_is_checked_and_its_gaps_folded() {
    let mut plan = "targets: all\nsteps:\n".to_owned();
    for _ in 0..50 {
        writeln!(
            plan,
            "  - {{barrier: true, run: 'x {{{{ host.name }}}} {{{{ host.vars.port }}}}'}}"
        )
        .unwrap();
    }
    let fleet = project(&plan).file("hosts.ini", "h[00001:09997] port=80\nh[09998:10000]\n");
    let errors = fleet.errors();
    let first = errors.iter().next().unwrap();
    assert_eq!(first.message, "`port` is not set on 3 of 10000 hosts");
    assert_eq!(first.labels[0].label, "on h[09998-10000]");
}

#[test]
fn too_many_tasks_are_refused() {
    let fleet = "h[00001:10000]\n";
    let many = project(&format!("targets: all\nsteps: [{}]", "{run: x},".repeat(1001)));
    assert_eq!(many.file("hosts.ini", fleet).codes(), ["too_large"]);
    let looped = project("targets: all\nsteps: [{foreach: range(1001), run: x}]");
    assert_eq!(looped.file("hosts.ini", fleet).codes(), ["too_large"]);
}

#[test]
fn aliases_cannot_multiply_into_too_many_steps() {
    let mut plan = "x-0: &s0 {run: x}\n".to_owned();
    for level in 0..6 {
        let inner = format!("*s{level},").repeat(8);
        writeln!(plan, "x-{0}: &s{0} {{steps: [{inner}]}}", level + 1).unwrap();
    }
    assert_eq!(project(&format!("{plan}targets: web\nsteps: [*s6]")).codes(), ["too_large"]);
}
