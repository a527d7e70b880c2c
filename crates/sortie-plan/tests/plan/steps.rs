use std::time::Duration;

use sortie_plan::{Action, Amount, Body, Jitter, Mode, Window, format_duration, parse_duration};

use crate::support::{assert_codes, codes, node, project, step, steps};

#[test]
fn limits_take_templates_over_params() {
    let plan = "targets: web
params: {n: 4}
steps:
  - id: a
    run: x
    concurrency: ['{{ params.n }}', {max: 25%, per: host.vars.rack}]
    batches: [1, 10%]
    pause: 30
    retry: {attempts: '{{ params.n + 1 }}', backoff: 1.5, jitter: true, until: result.ok}
    timeout: 1m30s
  - {id: b, targets: db, wait: {port: 22}}";
    let program = project(plan).program();
    let a = node(&program, "a");
    let windows = [(Amount::Count(4), false), (Amount::Percent(25.0), true)];
    assert_eq!(a.limits.concurrency, windows.map(|(max, per)| Window { max, per }));
    assert_eq!(a.limits.batches, [Amount::Count(1), Amount::Percent(10.0)]);
    assert_eq!((a.limits.pause.as_secs(), a.limits.patience.as_secs()), (30, 1800));
    let retry = a.retry.unwrap();
    assert_eq!((retry.attempts, retry.delay.as_secs(), retry.backoff), (5, 1, 1.5));
    assert!(retry.conditional && retry.jitter == Jitter::Share(0.5) && a.decided && a.barrier);
    let timeouts = ["a", "b"].map(|key| step(&program, key).timeout.unwrap().as_secs());
    assert_eq!(timeouts, [90, 600]);
    let budgets = ["", "a", "b"].map(|key| node(&program, key).limits.max_failures);
    assert_eq!(budgets, [Some(Amount::Count(0)), None, Some(Amount::Count(0))]);
}

#[test]
fn what_is_settled_before_the_run_reads_params_alone() {
    let keys = [
        "targets: X",
        "timeout: X",
        "retry: X",
        "retry: {delay: X}",
        "concurrency: X",
        "concurrency: {max: X}",
        "batches: [X]",
        "batches: 1, pause: X",
        "lock: l, patience: X",
        "splay: X",
        "max_failures: X",
        "allow_failure: X",
        "foreach: [1], parallel: X",
    ];
    let header = ["inventory: X", "secrets: {s: {env: X}}", "secrets: {s: {command: X}}"];
    let plans = keys.map(|key| format!("steps: [{{run: x, {key}}}]"));
    for plan in plans.into_iter().chain(header.map(|key| format!("{key}\nsteps: [{{run: x}}]"))) {
        let codes = |read: &str| {
            let plan = plan.replace('X', &format!("'{{{{ {read} }}}}'"));
            let plan = format!("params: {{p: {{}}}}\nvars: {{v: 1}}\n{plan}");
            project(&plan).load().map_or_else(|problems| codes(&problems), |_| Vec::new()).join(" ")
        };
        assert_eq!(
            ["params.p", "vars.v", "host.name"].map(codes),
            ["", "not_constant", "not_constant"],
            "{plan}"
        );
    }
    assert_codes(&[(
        "{run: x, concurrency: {max: 1, per: host.name}, busy: 'x {{ host.name }}',
          lock: '{{ host.name }}', retry: {if: host.name == 'a', until: host.name == 'b'}}",
        "",
    )]);
}

#[test]
fn scalars_keep_their_spelling() {
    let program = steps(
        "{id: a, run: [echo, 1.10, 0644, NO, True, null, ~]}, {id: b, run: true},
         {id: c, file: {path: /x, mode: 644}}, {id: d, file: {path: /x, mode: 0o2755}}",
    )
    .program();
    let body = |key| match &step(&program, key).action {
        Action::Command(command) => &command.body,
        other => panic!("{other:?}"),
    };
    let words = ["echo", "1.10", "0644", "NO", "True", "null", "~"];
    assert!(matches!(body("a"), Body::Argv(argv) if argv.fixed().unwrap() == &words));
    assert!(matches!(body("b"), Body::Script(script) if script.as_literal() == Some("true")));
    for (key, bits) in [("c", 0o644), ("d", 0o2755)] {
        let Action::State(file) = &step(&program, key).action else { panic!() };
        assert_eq!(file.typed().unwrap().fixed(), Some(&Mode::Octal(bits)));
    }
}

#[test]
fn a_key_that_would_do_nothing_is_refused() {
    let useless = [
        "{run: x, parallel: 2}",
        "{run: x, as: n}",
        "{run: x, busy: y}",
        "{run: x, pause: 1s}",
        "{run: x, patience: 1s}",
        "{ping: true, parse: json}",
        "{steps: [{run: x}], stdin: y}",
        "{run: x, with: {a: 1}}",
        "{run: x, on_failure: [{run: y}]}",
        "{run: x, read_only: true, changed_if: true}",
        "{wait: {path: /x, status: 200}}",
        "{file: {path: /x, state: absent, mode: 644}}",
        "{copy: {content: x, dest: /x, delete: true}}",
        "{package: {name: a, state: latest, version: 1}}",
    ];
    assert_codes(&useless.map(|list| (list, "useless_key")));
}

#[test]
fn a_key_that_any_step_takes_is_only_warned_of() {
    let warnings = |step: &str| codes(&steps(step).load().unwrap().warnings).join(" ");
    for step in ["{print: x, sudo: true}", "{run: [x], shell: bash}", "{print: x, timeout: 1s}"] {
        assert_eq!(warnings(step), "useless_key", "{step}");
    }
    assert_eq!(warnings("{print: x, sudo: true, creates: /x}"), "");
}

#[test]
fn bad_values_are_refused() {
    let bad = [
        "{run: x, concurrency: 0}",
        "{run: x, concurrency: 101%}",
        "{run: x, concurrency: 1e1%}",
        "{run: x, max_failures: -0%}",
        "{run: x, max_failures: 99999999999}",
        "{run: x, max_output: 99999999999999999999GiB}",
        "{run: x, tags: 'a,b'}",
        "{wait: {url: x, status: 2000}}",
        "{run: x, batches: []}",
        "{run: x, timeout: soon}",
        "{run: x, timeout: 0}",
        "{run: x, splay: 1e99}",
        "{run: x, splay: 99999999999999999999999d}",
        "{run: x, retry: 0}",
        "{run: x, retry: {backoff: nan}}",
        "{run: x, ok_codes: [256]}",
        "{run: x, max_output: lots}",
        "{run: x, env: {A-B: 1}}",
        "{run: x, env: {A: [1]}}",
        "{run: x, sudo: -s}",
        "{run: ' '}",
        "{run: []}",
        "{steps: []}",
        "{ping: false}",
        "{wait: {port: 0}}",
        "{file: {path: /x, mode: 999}}",
        "{line: {path: /x, line: y, match: '('}}",
        "{package: {name: '*'}}",
        "{copy: {content: x, dest: /x, validate: nginx -t}}",
    ];
    assert_codes(&bad.map(|list| (list, "invalid_value")));
    assert_codes(&[
        ("{run: x, ping: true}", "two_actions"),
        ("{name: x}", "no_action"),
        ("{run: }", "wrong_type"),
        ("{run: x, needs: [{id: a}]}", "wrong_type"),
        ("{service: {name: x}}", "missing_key"),
        ("{file: {path: /x, state: link}}", "missing_key"),
        ("{wait: {port: 1, path: /x}}", "conflicting_keys"),
        ("{id: a-b, run: x}", "invalid_name"),
        ("{foreach: [1], as: host, run: x}", "invalid_name"),
        ("{foreach: [1], as: none, run: x}", "invalid_name"),
        ("{run: x, read_only: '{{ 1 }}'}", "template_not_allowed"),
        ("{run: x, timeout: '{{ host.vars.port }}'}", "not_constant"),
    ]);
}

#[test]
fn names_exist_only_where_they_mean_something() {
    assert_codes(&[
        ("{print: '{{ item }}'}", "name_not_here"),
        ("{foreach: [1], as: n, print: '{{ item }}'}", "name_not_here"),
        ("{foreach: '{{ item }}', print: x}", "name_not_here"),
        ("{foreach: [1], lock: '{{ item }}', run: x}", "name_not_here"),
        ("{foreach: [[1]], as: n, steps: [{foreach: n, print: '{{ item }}{{ n }}'}]}", ""),
        ("{run: x, if: result.ok}", "name_not_here"),
        ("{run: x, fail_if: result.rc > 1}", "unknown_field"),
        ("{print: '{{ failure.step }}'}", "name_not_here"),
        ("{steps: [{run: x}], on_failure: [{steps: [{print: '{{ failure.step }}'}]}]}", ""),
        ("{print: '{{ run.status }}'}", "name_not_here"),
        ("{print: '{{ facts.os.name }}'}", "unknown_field"),
        ("{print: '{{ facts.facter.anything }} {{ range(2) }} {{ host.vars.get(\"a\") }}'}", ""),
        ("{id: a, run: x}, {print: '{{ steps.a.value }}'}", "unknown_field"),
        ("{id: a, foreach: [1], run: x}, {print: '{{ steps.a.stdout }}'}", "unknown_field"),
        ("{id: a, foreach: [1], run: x}, {print: '{{ steps.a.items[0].stdout }}'}", ""),
        (
            "{id: a, run: x}, {print: '{% for n, r in steps.a.hosts.items() %}{{ r.ok }}{% endfor %}'}",
            "",
        ),
    ]);
}

#[test]
fn flags_are_inherited() {
    let list = "{idempotent: true, sensitive: true, steps: [{id: a, run: x}, {id: b, idempotent: no, run: x}]},
        {id: c, run: x}, {id: d, run: x, read_only: true, if: steps.c.ok}, {id: e, package: x}";
    let program = steps(list).program();
    let flags = ["a", "b", "c", "d", "e"].map(|key| step(&program, key));
    assert_eq!(flags.map(|step| step.idempotent), [true, false, false, true, true]);
    assert_eq!(flags.map(|step| step.sensitive), [true, true, false, false, false]);
    assert_eq!(flags.map(|step| step.result_is_read), [false, false, true, false, false]);
}

#[test]
fn generated_ids_survive_other_edits() {
    let keys =
        |list| steps(list).program().steps[1..].iter().map(|s| s.key.clone()).collect::<Vec<_>>();
    let before = keys("{run: a}, {run: a}, {name: n, run: b}, {steps: [{ping: true}]}");
    let after = keys(
        "{print: new}, {run: a, retry: 2}, {run: 'a'}, {name: n, run: c}, {steps: [{ping: true}]}",
    );
    assert_eq!(before, after[1..]);
    // Journals hold these, so they can never change.
    insta::assert_snapshot!(before.join(" "));
}

#[test]
fn a_fingerprint_follows_the_effect_and_not_the_layout() {
    let print = |vars: &str, keys: &str| {
        let plan = format!("targets: web\nvars: {{{vars}}}\nsteps:\n  - {{id: a, {keys}}}");
        step(&project(&plan).program(), "a").fingerprint.clone()
    };
    let (vars, run) = ("v: '{{ vars.w }}', w: 1, other: 1", "run: 'x {{ vars.v }}'");
    let base = print(vars, &format!("{run}, env: {{A: 1, B: 2}}"));
    let same =
        format!("env: {{B: '2', A: 1}}, name: n, retry: 2, timeout: 1, concurrency: 1,  {run}");
    assert_eq!(base, print(&vars.replace("other: 1", "other: 2"), &same));
    assert_ne!(base, print(&vars.replace("w: 1", "w: 2"), &same));
    for more in ["if: true", "sudo: true", "creates: /x", "ok_codes: 1", "cwd: /", "delegate: lb1"]
    {
        assert_ne!(base, print(vars, &format!("{same}, {more}")), "{more}");
    }
}

#[test]
fn durations_read_and_print() {
    for (text, milliseconds, printed) in [
        ("90", 90_000, "1m30s"),
        ("0.25", 250, "250ms"),
        ("1h 30m", 5_400_000, "1h30m"),
        ("1.5d", 129_600_000, "1d12h"),
        ("2 minutes", 120_000, "2m"),
        ("0", 0, "0s"),
    ] {
        let duration = parse_duration(text).unwrap();
        assert_eq!(duration, Duration::from_millis(milliseconds), "{text}");
        assert_eq!(format_duration(duration), printed);
    }
    for text in ["", "s", "-1s", "1h30", "1 2", "1x", "1M", "1.2.3s", "é"] {
        assert!(parse_duration(text).is_err(), "{text}");
    }
}
