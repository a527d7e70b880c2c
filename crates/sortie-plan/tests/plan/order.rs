use crate::support::{assert_codes, edges, project, steps};

#[test]
fn needs_come_from_position_names_and_reads() {
    for (list, expected) in [
        ("{id: a, run: x}, {id: b, run: x}, {id: c, run: x}", "a>b b>c"),
        ("{id: a, run: x}, {id: b, needs: [], run: x}, {id: c, needs: [a, b], run: x}", "a>c b>c"),
        (
            "{id: a, run: x}, {id: b, needs: [a, a], print: '{{ steps.a.ok }} {{ steps.a.hosts }}'}",
            "a|b",
        ),
        ("{id: a, needs: b, run: x}, {id: b, needs: [], run: x}", "b>a"),
        ("{id: a, run: x}, {id: b, needs: [], print: '{{ steps.a.stdout }}'}", "a>b"),
        (
            "{id: g, steps: [{id: a, run: x}]}, {id: h, needs: [], steps: [{if: steps.a.ok, run: x}]}",
            "g>h",
        ),
        ("{id: a, run: x}, {id: b, needs: [], foreach: [a], print: '{{ steps[item].ok }}'}", "a>b"),
        ("{id: a, run: x}, {id: b, targets: db, run: x}, {id: c, run: x}", "a|b b|c"),
        ("{id: a, run: x}, {id: b, batches: 1, run: x}, {id: c, run: x}", "a|b b>c"),
        ("{id: a, run: x}, {id: b, barrier: yes, run: x}", "a|b"),
        (
            "{id: a, run: x}, {id: g, concurrency: 1, steps: [{print: '{{ steps.a.hosts }}'}]}",
            "a|g",
        ),
        ("{id: g, steps: [{id: a, targets: lb, run: x}]}, {id: b, if: steps.a.ok, run: x}", "g|b"),
    ] {
        assert_eq!(edges(&steps(list).program()), expected, "{list}");
    }
}

#[test]
fn reads_through_vars_add_needs() {
    let plan = "targets: web
vars: {outer: '{{ vars.inner }}', inner: '{{ steps.a.stdout }}'}
steps: [{id: a, run: x}, {id: b, needs: [], print: '{{ vars.outer }}'}]";
    assert_eq!(edges(&project(plan).program()), "a>b");
}

#[test]
fn a_handlers_reads_add_needs_only_within_its_list() {
    let list = "{id: z, run: x}, {id: g, needs: [], steps: [{id: a, run: x}], always: [
        {id: h, if: steps.a.ok and steps.z.ok, run: x}, {id: i, needs: [], if: steps.h.ok, run: x}]}";
    assert_eq!(edges(&steps(list).program()), "h>i");
}

#[test]
fn results_are_read_only_where_they_can_exist() {
    assert_codes(&[
        ("{id: a, run: x, if: steps.a.ok}", "unreadable_step"),
        ("{id: g, steps: [{run: x, if: steps.g.ok}]}", "unreadable_step"),
        ("{if: steps.a.ok, steps: [{id: a, run: x}]}", "unreadable_step"),
        ("{retry: {until: steps.a.changed}, steps: [{id: a, run: x}]}", ""),
        ("{steps: [{run: x, if: steps.h.ok}], always: [{id: h, run: x}]}", "unreadable_step"),
        (
            "{steps: [{run: x}], on_failure: [{id: h, run: x}], always: [{run: x, if: steps.h.ok}]}",
            "",
        ),
        ("{foreach: [1], steps: [{id: a, run: x}]}, {run: x, if: steps.a.ok}", "unreadable_step"),
        ("{foreach: [1], steps: [{id: a, run: x}, {run: x, if: steps.a.ok}]}", ""),
        ("{id: a, targets: db, run: x}, {run: x, if: steps.a.ok}", "ambiguous_result"),
        ("{id: a, targets: 'db[0]', run: x}, {run: x, if: steps.a.ok}", ""),
        ("{id: a, targets: db, run: x}, {print: '{{ steps.a.hosts.db1.ok }}'}", ""),
        ("{id: a, run: x}, {targets: web1, run: x, if: steps.a.ok}", ""),
        ("{run: x, if: steps.b.ok}, {id: b, run: x}", "cycle"),
        ("{id: a, needs: a, run: x}", "cycle"),
        ("{steps: [{id: a, run: x}]}, {needs: a, run: x}", "needs_outside"),
    ]);
}

#[test]
fn outputs_and_finally_read_any_step() {
    let plan = "targets: web
outputs: {out: '{{ steps.h.stdout }}'}
steps: [{id: g, steps: [{id: a, run: x}], always: [{id: h, run: x}]}]
finally: [{id: f, print: '{{ run.status }} {{ steps.a.hosts }}'}]";
    assert_eq!(edges(&project(plan).program()), "");
    let backwards = plan.replace("{id: a, run: x}", "{id: a, run: x, if: steps.f.ok}");
    assert_eq!(project(&backwards).codes(), ["unreadable_step"]);
}

#[test]
fn no_host_reads_the_others_results_without_a_barrier() {
    let by_name = "foreach: [a], print: '{{ steps[item].hosts }}'";
    assert_codes(&[
        (&format!("{{id: a, run: x}}, {{{by_name}}}"), "unreadable_step"),
        (&format!("{{id: a, run: x}}, {{barrier: true, steps: [{{{by_name}}}]}}"), ""),
        (&format!("{{id: a, targets: db, run: x}}, {{{by_name}}}"), ""),
        ("{id: a, run: x}, {print: '{% set a = steps.a %}{{ a.hosts }}'}", "unreadable_step"),
        ("{steps: [{id: a, run: x}], always: [{print: '{{ steps.a.hosts }}'}]}", ""),
        ("{retry: {until: steps.a.hosts.web1.ok}, steps: [{id: a, run: x}]}", "unreadable_step"),
    ]);
    for (list, expected) in [
        ("{id: a, run: x}", "unreadable_step"),
        ("{id: a, targets: db, run: x}", ""),
        ("{steps: [{id: a, run: x}]}, {barrier: true, run: x}", ""),
    ] {
        let plan =
            format!("targets: web\noutputs: {{all: '{{{{ steps.a.hosts }}}}'}}\nsteps: [{list}]");
        assert_eq!(project(&plan).codes().join(" "), expected, "{list}");
    }
}

#[test]
fn no_barrier_stands_where_it_could_deadlock() {
    let barriers = [
        "{run: x, barrier: true}",
        "{run: x, batches: 1}",
        "{run: x, targets: db}",
        "{id: a, run: x}, {print: '{{ steps.a.hosts }}'}",
    ];
    let confining = ["concurrency: 1", "batches: 1", "lock: l", "foreach: [1]", "retry: 2"];
    for barrier in barriers {
        let inner = format!("steps: [{barrier}]");
        let mut plans = vec![
            format!("steps: [{{run: x}}]\non_failure: [{barrier}]"),
            format!("steps: [{{steps: [{{run: x}}], always: [{{{inner}}}]}}]"),
            "steps: [{run: x}]\nalways: [{plan: inner.yaml}]".to_owned(),
            format!("steps: [{{run: x}}]\nfinally: [{barrier}]"),
        ];
        for key in confining {
            plans.push(format!("{key}\n{inner}"));
            plans.push(format!("steps: [{{{key}, steps: [{{{inner}}}]}}]"));
            plans.push(format!("steps: [{{{key}, plan: inner.yaml}}]"));
            plans.push(format!("{key}\nsteps: [{{plan: middle.yaml}}]"));
        }
        let codes = |plan: &str| {
            let project = project(&format!("targets: web\n{plan}")).file("inner.yaml", &inner);
            project.file("middle.yaml", "steps: [{plan: inner.yaml}]").codes()
        };
        for plan in plans {
            assert_eq!(codes(&plan), ["barrier_inside"], "{plan}\nwith {inner}");
        }
        assert_eq!(codes("steps: [{plan: middle.yaml, timeout: 1m}]"), [""; 0]);
    }
}

#[test]
fn locks_do_not_nest() {
    assert_codes(&[
        ("{lock: a, steps: [{lock: b, run: x}]}", "nested_lock"),
        ("{lock: a, steps: [{lock: {name: a, host: lb1}, run: x}]}", "nested_lock"),
        ("{lock: a, steps: [{run: x}], always: [{lock: b, run: x}]}", "nested_lock"),
        ("{lock: a, run: x}, {lock: b, run: x}", ""),
    ]);
    let outer = steps("{id: g, lock: deploy, plan: inner.yaml, with: {name: deploy}}");
    let inner = "params: {name: {}}\nsteps: [{id: a, lock: '{{ params.name }}', run: x}]";
    let program = outer.file("inner.yaml", inner).program();
    let locks: Vec<bool> =
        program.graph.ids().map(|step| program.graph[step].limits.lock).collect();
    assert_eq!(locks, [false, true, false]);
}

fn ahead(list: &str) -> String {
    let program = steps(list).program();
    let sendable = program.graph.ids().filter(|&step| program.graph[step].sendable_ahead);
    sendable.map(|step| program[step].key.as_str()).collect::<Vec<_>>().join(" ")
}

#[test]
fn plain_commands_in_a_chain_are_sent_ahead() {
    assert_eq!(ahead("{id: a, run: x}, {id: b, run: [x]}, {id: c, run: '{{ host.name }}'}"), "b c");
    assert_eq!(ahead("{id: a, sudo: true, run: x}, {id: b, sudo: yes, run: x}"), "b");
    assert_eq!(ahead("{id: a, sudo: true, run: x}, {id: b, sudo: root, run: x}"), "");
    let either = [
        "foreach: [1]",
        "creates: /x",
        "delegate: lb1",
        "targets: db",
        "concurrency: 1",
        "lock: l",
        "splay: 1s",
        "batches: 1",
        "sudo: true",
        "timeout: 1s",
        "sensitive: true",
    ];
    for key in either.iter().chain(&[
        "fail_if: false",
        "parse: json",
        "changed_if: true",
        "retry: {until: true}",
    ]) {
        assert_eq!(ahead(&format!("{{run: x, {key}}}, {{id: b, run: x}}")), "", "above: {key}");
    }
    for key in either.iter().chain(&["if: true", "barrier: true", "stdin: '{{ steps.a.stdout }}'"])
    {
        assert_eq!(
            ahead(&format!("{{id: a, run: x}}, {{id: b, run: x, {key}}}")),
            "",
            "below: {key}"
        );
    }
}

#[test]
fn nothing_that_can_be_overlapped_is_sent_ahead() {
    let pair = "{id: a, run: x}, {id: b, run: x}";
    assert_eq!(ahead(&format!("{pair}, {{needs: [], run: y}}")), "");
    assert_eq!(ahead(&format!("{pair}, {{needs: a, run: y}}")), "");
    assert_eq!(ahead(&format!("{{steps: [{pair}]}}, {{needs: [], run: y}}")), "");
    assert_eq!(ahead(&format!("{{foreach: [1, 2], parallel: 2, steps: [{pair}]}}")), "");
    assert_eq!(ahead(&format!("{{foreach: [1, 2], steps: [{pair}]}}")), "b");
    let diamond = "{id: l, run: x}, {id: r, needs: [], run: x}, {id: j, needs: [l, r], run: x}";
    assert_eq!(ahead(&format!("{diamond}, {pair}")), "a b");
}
