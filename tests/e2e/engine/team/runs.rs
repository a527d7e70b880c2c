//! One person's run, as the other sees it.

use sortie_tests::Project;

use super::{Team, commit};

#[test]
#[ignore = "needs PostgreSQL"]
fn a_colleague_watches_approves_and_cancels_a_run() {
    let team = Team::new(
        1,
        "
        targets: all
        params: {version: {default: 7}}
        steps:
          - run: note first
          - {id: gate, approve: {question: 'Ship it?', by: others}}
          - {run: note second; await go, changed_if: 'true'}
          - run: note third
    ",
    );
    let (mut running, id) = team.start_until("host1 first");
    let mut watching = team.bob.sortie(["show", &id, "--follow"]).spawn();
    watching.wait_for_output("Somebody who did not start the run must answer");
    team.bob
        .run(["runs"])
        .success()
        .stdout_matches(&format!("{id} .* running +alice +plan.yaml version=7"));
    for flags in [&[][..], &["--deny"]] {
        team.alice()
            .sortie(["approve", &id])
            .args(flags)
            .run()
            .code(2)
            .stderr_has("journal::own_run");
    }
    // The run itself refuses too, whatever sent the answer.
    team.sql(r#"INSERT INTO sortie.requests (run, request) VALUES (1, '{"answer": {"approved": true, "by": "a@b", "role": "alice", "number": 1}}')"#);
    running.wait_for_output("an answer to `gate` was ignored");
    team.bob.run(["approve", &id]).success();
    team.stage.wait_for_note(&mut running, "host1 second");
    team.bob.run(["cancel", &id]).success();
    running.wait_for_output("starting nothing new");
    team.stage.give("go");
    running.wait().code(130);
    watching
        .wait()
        .success()
        .stdout_matches(r"approved by bob \(\S+@\S+\)")
        .stdout_has("Interrupted");
    assert_eq!(team.stage.notes("host1"), "first, second");
    team.bob.run(["show", &id]).success().stdout_has("; bob (").stdout_has("cancelled the run");
}

#[test]
fn on_one_account_nobody_is_somebody_else() {
    let project = Project::new()
        .plan("targets: localhost\nsteps: [{approve: {question: 'Go?', by: others}}]");
    let mut running = project.sortie(["run", "plan.yaml"]).spawn();
    running.wait_for_output("must answer");
    let id = project.run(["show", "--json"]).json()["run"].as_str().unwrap().to_owned();
    project.run(["approve", &id]).code(2).stderr_has("who started or resumed run");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn another_checkout_resumes_a_run_and_one_that_differs_is_an_edit() {
    let team = Team::new(
        1,
        "
        targets: all
        steps:
          - {id: send, script: tool.sh}
          - {run: 'test -e $FLEET_SHARED/fixed && note last'}
    ",
    );
    let (alice, bob) = (team.alice(), &team.bob);
    for project in [alice, bob] {
        project.write("tool.sh", "#!/bin/sh\nnote sent\n");
        project.write("hosts/all.ini", project.read("inventory.ini"));
        project.write("inventory.ini", "");
    }
    let recorded = commit(alice);
    let inventory = alice.path("hosts/all.ini");
    alice.sortie(["run", "../plan.yaml", "-i"]).arg(inventory).current_dir("hosts").run().code(1);
    let id = team.newest();
    std::fs::remove_dir_all(alice.path("")).unwrap();

    bob.run(["resume"]).code(2).stderr_has("resume::nothing");
    bob.sortie(["resume", &id]).current_dir(bob.home()).run().code(2).stderr_has("project `fleet`");
    bob.write("tool.sh", "#!/bin/sh\nnote other\n");
    bob.run(["resume", &id])
        .code(2)
        .stderr_has("resume::edited")
        .stderr_has("tool.sh")
        .stderr_has(&recorded);
    bob.write("tool.sh", "#!/bin/sh\nnote sent\n");
    bob.run(["resume", &id]).code(1);
    // The file is compared in every later session too.
    bob.write("tool.sh", "#!/bin/sh\nnote other\n");
    bob.run(["resume", &id]).code(2).stderr_has("resume::edited");
    team.stage.give("fixed");
    bob.run(["resume", &id, "--keep", "send"]).success();
    assert_eq!(team.stage.notes("host1"), "sent, last");
    bob.run(["show", &id]).success().stdout_has("by alice").stdout_has("by bob");
    bob.run(["runs", "--plan", "fleet:plan.yaml"]).success().stdout_has("alice, bob");
    assert_eq!(["alice", "bob", "eve"].map(|user| team.runs(&["--user", user]).len()), [1, 1, 0]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn overlapping_and_superseded_runs_are_seen_across_the_team_but_not_across_projects() {
    let team = Team::new(1, "targets: all\nsteps: [{run: note in; await go; false}]");
    let (running, id) = team.start_until("host1 in");
    team.bob.run(["run", "plan.yaml"]).code(2).stderr_has("run::overlap").stderr_has("alice");
    team.bob.run(["resume", &id]).code(2).stderr_has("resume::alive");
    team.stage.give("go");
    running.wait().code(1);

    team.bob.write("sortie.toml", "project = \"other\"\nkeep_days = 0\nkeep_runs = 1\n");
    (0..2).for_each(|_| _ = team.bob.run(["run", "plan.yaml"]).code(1));
    assert_eq!(team.runs(&[]).len(), 2, "only its own project's runs are pruned");
    team.alice().run(["resume", &id]).code(1);

    team.bob.write("sortie.toml", "project = \"fleet\"\n");
    team.bob.run(["run", "plan.yaml"]).code(1);
    team.alice().run(["resume", &id]).code(2).stderr_has("resume::superseded").stderr_has("by bob");
    team.bob.write("sortie.toml", "");
    team.bob.run(["run", "plan.yaml"]).code(2).stderr_has("journal::no_project");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_command_on_a_controller_that_is_gone_is_unknown() {
    let team = Team::new(
        1,
        "targets: localhost\nsteps: [{id: local, run: FLEET_HOST=here note began; await go}]",
    );
    // Its processes and its spool end with it.
    let machine = [
        "unshare",
        "--mount",
        "--pid",
        "--kill-child",
        "--mount-proc",
        "sh",
        "-c",
        r#"mount -t tmpfs none /var/tmp && exec "$@""#,
        "sh",
    ];
    let mut running = team.alice().sortie(["run", "plan.yaml"]).under(machine).spawn();
    team.stage.wait_for_note(&mut running, "here began");
    running.kill();
    let id = team.newest();
    team.wait_until_interrupted(&id);
    let report = team.bob.run(["resume", &id, "--json"]).code(1).json();
    assert_eq!(report["hosts"]["localhost"]["steps"]["local"]["status"], "unknown");
    assert_eq!(team.stage.notes("here"), "began");
}

#[test]
fn a_journal_that_a_bare_command_would_not_find_is_named() {
    let project = sortie_tests::Project::new();
    project.write("co/plan.yaml", "targets: localhost\nsteps: [{run: 'false'}]");
    project.write("co/sortie.toml", "journal = \"./journal\"\n");
    let flag = format!(" --journal {}", project.path("co/journal").display());
    project.run(["run", "co/plan.yaml"]).code(1).stderr_has(&flag);
    project.sortie(["run", "plan.yaml"]).current_dir("co").run().code(1).lacks("--journal");
    let older = project.run(["runs", "--json", "--journal", "./co/journal"]).json()[1]["id"].take();
    let resume = project.run(["resume", older.as_str().unwrap(), "--journal", "./co/journal"]);
    resume.code(2).stderr_has("resume::superseded").stderr_has(&flag);
    project.run(["runs", "--plan", "co/plan.yaml"]).success().stdout_has("failed");
    project.run(["runs", "--journal", "./typo"]).code(2).stderr_has("journal::missing");
    assert!(!project.exists("typo"));

    project.write("co/plan.yaml", "targets: localhost\nsteps: [{approve: 'Go?'}, {run: 'true'}]");
    let mut running = project.sortie(["run", "co/plan.yaml"]).spawn();
    running.wait_for_output(&format!("{flag} --question 1"));
    project.run(["run", "co/plan.yaml"]).code(2).stderr_has(&format!("{flag} --follow"));
    let id = project.sortie(["show", "--json"]).current_dir("co").run().json()["run"].take();
    project.run(["cancel", id.as_str().unwrap(), "--journal", "./co/journal"]).stderr_has(&flag);
    running.wait().code(130);
}
