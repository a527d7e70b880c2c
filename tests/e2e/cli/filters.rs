//! Step filters that would lose what a change sets off.

use sortie_tests::Project;

use super::local_plan;

const CONF: &str = "{id: conf, tags: nginx, copy: {content: new, dest: conf}}";

fn with_steps(steps: &str) -> Project {
    let vars = "vars: {stale: '{{ steps.conf.changed }}'}\n".repeat(steps.contains("vars.").into());
    let inner = "
        params: {restart: false}
        vars: {go: '{{ params.restart }}'}
        steps: [{id: kept, tags: nginx, run: 'true'}, {id: reload, if: vars.go, run: touch reloaded}]
    ";
    let writer =
        format!("outputs: {{new: '{{{{ steps.conf.changed }}}}', name: x}}\nsteps: [{CONF}]");
    local_plan(1, &format!("{vars}steps: [{}]", steps.replace("CONF", CONF)))
        .file("inner.yaml", inner)
        .file("writer.yaml", &writer)
}

#[test]
fn a_dropped_reload_is_refused_until_it_is_kept_or_named() {
    let project = with_steps("CONF, {id: reload, if: steps.conf.changed, run: touch reloaded}");
    for filter in [["--tags", "nginx"], ["--steps", "conf"]] {
        let refusal = project.sortie(["run", "plan.yaml"]).args(filter).run().code(2);
        refusal.stderr_has("keep `conf` but leave out `reload`");
    }
    assert!(!project.exists("conf"));
    project.run(["run", "plan.yaml", "--tags", "nginx", "--skip-steps", "reload"]).success();
    assert!(project.exists("conf") && !project.exists("reloaded"));
    project.write("conf", "old");
    project.run(["run", "plan.yaml", "--tags", "nginx", "--steps", "reload"]).success();
    assert!(project.exists("reloaded"));
}

#[test]
fn every_way_to_read_a_change_counts() {
    let each = "{id: conf, tags: nginx, foreach: [a], copy: {content: new, dest: '{{ item }}'}}";
    for (steps, kept, lost) in [
        ("CONF, {id: r, if: vars.stale, run: x}", "conf", "r"),
        (
            "CONF, {id: q, tags: nginx, if: steps.conf.changed, run: x, read_only: true}, {id: r, if: steps.q.ok, run: x}",
            "conf",
            "r",
        ),
        ("CONF, {id: r, run: 'x {{ steps.conf.changed }}'}", "conf", "r"),
        ("CONF, {id: g, if: steps.conf.changed, steps: [{run: x}]}", "conf", "g"),
        (
            "CONF, {if: steps.conf.changed, steps: [{tags: nginx, run: x}, {id: r, run: y}]}",
            "conf",
            "r",
        ),
        ("{id: g, steps: [CONF]}, {id: r, if: steps.g.changed, run: x}", "g", "r"),
        (
            &format!("{each}, {{id: r, foreach: steps.conf.items, if: item.changed, run: x}}"),
            "conf",
            "r",
        ),
        (&format!("{each}, {{id: r, if: 'steps.conf.items[0].changed', run: x}}"), "conf", "r"),
        (
            "CONF, {id: r, if: \"steps.conf.hosts.values() | selectattr('changed') | list | length > 0\", run: x}",
            "conf",
            "r",
        ),
        ("CONF, {id: r, if: steps.conf.hosts.web01.changed, run: x}", "conf", "r"),
        ("CONF, {id: r, foreach: [conf], if: 'steps[item].changed', run: x}", "conf", "r"),
        (
            "CONF, {id: i, plan: inner.yaml, with: {restart: '{{ vars.stale }}'}}",
            "conf",
            "i/reload",
        ),
        ("{id: w, plan: writer.yaml}, {id: r, if: steps.w.outputs.new, run: x}", "w/conf", "r"),
        (
            "{id: get, tags: nginx, run: x, creates: y}, {id: r, if: not steps.get.skipped, run: x}",
            "get",
            "r",
        ),
    ] {
        let project = with_steps(steps);
        let plan = || project.sortie(["plan", "plan.yaml", "--tags", "nginx"]);
        plan().run().code(2).stderr_has(&format!("keep `{kept}` but leave out `{lost}`"));
        plan().args(["--skip-steps", lost]).run().success();
    }
}

#[test]
fn a_step_that_loses_nothing_may_be_dropped() {
    for steps in [
        "CONF, {print: '{{ steps.conf.changed }}'}",
        "{id: get, tags: nginx, run: x}, {if: steps.get.ok, run: 'x {{ steps.get.stdout }}'}",
        "{id: get, tags: nginx, run: x, read_only: true}, {if: steps.get.changed, run: x}",
        "CONF, {id: other, run: x}, {if: steps.other.changed, run: x}",
        "{id: w, plan: writer.yaml}, {run: 'x {{ steps.w.outputs.name }}'}",
    ] {
        with_steps(steps).run(["plan", "plan.yaml", "--tags", "nginx"]).success();
    }
}
