//! `sortie runs` with filters. The journal's own tests hold both stores to the same answers.

use sortie_tests::Project;

#[test]
fn runs_are_found_by_host_person_plan_status_time_and_change() {
    let project = Project::new()
        .file("inventory.ini", "web1 ansible_connection=local\nweb2 ansible_connection=local\ndb ansible_connection=local\n")
        .file("look.yaml", "targets: web*\nparams: {n: {default: 1}}\nsteps: [{run: 'true', changed_if: host.name == 'web2'}]")
        .file("fail.yaml", "targets: web1\nsteps: [{run: 'false', delegate: db}]")
        .file("drift.yaml", "targets: db\nsteps: [{file: {path: /nonexistent-sortie, state: directory}}]");
    project.run(["run", "look.yaml", "n=2"]).success();
    project.run(["run", "fail.yaml"]).code(1);
    project.run(["run", "drift.yaml", "--dry-run"]).success();
    let user = project.run(["runs", "--json"]).json()[0]["user"].as_str().unwrap().to_owned();
    project.run(["runs"]).stdout_has(&format!("{user}  look.yaml n=2"));
    for (flags, expected) in [
        ("--host web1", "fail look"),
        ("--host db", "drift fail"),
        ("--host web", ""),
        ("--changed", "fail look"),
        ("--changed --host web2", "look"),
        ("--changed --host web1 --status ok", ""),
        ("--changed --host db", "fail"),
        ("--plan ./look.yaml", "look"),
        ("--status failed", "fail"),
        ("--status drift", "drift"),
        ("--status running", ""),
        (&format!("--user {user} --since 1h -n 2"), "drift fail"),
        (&format!("--user {} --plan look.yaml", user.split('@').next().unwrap()), "look"),
        ("--user stranger", ""),
        ("--since 2999-01-01", ""),
    ] {
        let runs = project.sortie(["runs", "--json"]).args(flags.split(' ')).run().success().json();
        let plans = runs
            .as_array()
            .unwrap()
            .iter()
            .map(|run| std::path::Path::new(run["plan"].as_str().unwrap()));
        let names: Vec<_> = plans.map(|plan| plan.file_stem().unwrap().to_str().unwrap()).collect();
        assert_eq!(names.join(" "), expected, "{flags}");
    }
    for flags in ["--host web*", "--since 7", "--status good", "--prune --host web1"] {
        project.sortie(["runs"]).args(flags.split(' ')).run().code(2);
    }
}
