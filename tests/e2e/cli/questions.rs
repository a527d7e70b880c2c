//! An approval covers exactly the text that was shown.

use std::sync::mpsc;

use sortie_engine::{EventKind, Job, Journal, Options, Question, RunStatus};
use sortie_tests::{Project, Running};

use super::{local_plan, local_project, newest_run};

const LOOP: &str = "
    max_failures: 100%
    steps:
      - foreach: [a, b]
        steps:
          - {id: ask, approve: 'Drop {{ item }} on {{ host.name }}?'}
          - run: touch {{ host.name }}-{{ item }}
";

/// Waits until exactly these texts are open, in any order, and returns their questions in this one.
#[track_caller]
fn wait_for(project: &Project, running: &mut Running, texts: &[&str]) -> Vec<Question> {
    let mut open = Vec::new();
    running.wait_until(&texts.join(" and "), || {
        let journal = Journal::open(Some(&project.state())).unwrap();
        let run = journal.runs(1).unwrap().pop();
        open = run.and_then(|run| journal.open_questions(&run.id).ok()).unwrap_or_default();
        open.sort_by_key(|question| texts.iter().position(|text| *text == question.text));
        open.iter().map(|question| &question.text).eq(texts)
    });
    open
}

fn answer(project: &Project, question: &Question, flags: &[&str]) {
    let number = question.number.to_string();
    project
        .sortie(["approve", &newest_run(project), "--question", &number])
        .args(flags)
        .run()
        .success();
}

fn dropped(project: &Project) -> Vec<&'static str> {
    let all = ["web01-a", "web01-b", "web02-a", "web02-b"];
    all.into_iter().filter(|file| project.exists(file)).collect()
}

#[test]
fn each_text_is_asked_and_a_resume_asks_only_what_was_not_approved() {
    let project = local_plan(2, LOOP);
    let mut running = project.sortie(["run", "plan.yaml"]).spawn();
    let first = wait_for(&project, &mut running, &["Drop a on web01?", "Drop a on web02?"]);
    let run = newest_run(&project);
    let choice = format!("--question {} --step ask: Drop a on web02?", first[1].number);
    project.run(["approve", &run, "--step", "ask"]).code(2).stderr_has(&choice);
    answer(&project, &first[1], &["--deny"]);
    answer(&project, &first[0], &[]);

    // Somebody who saw only the first question must not answer the next.
    let second = wait_for(&project, &mut running, &["Drop b on web01?"]);
    project.run(["approve", &run]).code(2).stderr_has("Drop b on web01?");
    project.run(["approve", &run, "--question", &first[0].number.to_string()]).code(2);
    let journal = Journal::open(Some(&project.state())).unwrap();
    assert_eq!(journal.answer(&run, "ask", true).unwrap_err().code(), "journal::several_questions");
    assert_eq!(
        journal
            .answer_questions(&run, &[second[0].clone(), first[0].clone()], true)
            .unwrap_err()
            .code(),
        "journal::not_asked"
    );
    project.run(["show"]).success().stdout_has(&format!("--question {}", second[0].number));
    assert_eq!(dropped(&project), ["web01-a"]);
    running.kill();

    let mut resumed = project.sortie(["resume"]).spawn();
    resumed.wait_for_output("Resuming");
    let again = wait_for(&project, &mut resumed, &["Drop b on web01?", "Drop a on web02?"]);
    assert!(again.iter().all(|question| question.number > second[0].number));
    let both = format!("{},{}", again[0].number, again[1].number);
    project.run(["approve", &run, "--question", &both]).success();
    let last = wait_for(&project, &mut resumed, &["Drop b on web02?"]);
    journal.answer_questions(&run, &last, false).unwrap();
    resumed.wait().code(1);
    assert_eq!(dropped(&project), ["web01-a", "web01-b", "web02-a"]);
}

#[test]
#[ignore = "needs the program script"]
fn the_terminal_asks_one_whole_question_at_a_time_and_drops_what_was_typed_ahead() {
    let long = "very ".repeat(20);
    let project = local_plan(
        1,
        &format!(
            "steps:\n  - {{foreach: [a, b], parallel: 2, approve: 'Drop the {long}old {{{{ item }}}}?'}}"
        ),
    );
    let mut running =
        project.sortie(["run", "plan.yaml", "--color=never"]).terminal(80, 24).spawn();
    running.wait_for_output("?\r\n(1) Drop the very");
    running.type_text("y\ny\n");
    running.wait_for_output("?\r\n(2) Drop the very");
    running.type_text("n\n");
    running.wait().code(1).stdout_has("question 2 denied");
}

#[test]
fn texts_that_differ_only_in_a_secret_are_two_questions_also_in_a_resume() {
    let project = local_plan(
        1,
        "
        secrets: {a: {env: A}, b: {env: B}}
        steps:
          - foreach: [1, 2]
            approve: 'Revoke {{ secrets.a if item == 1 else secrets.b }}?'
        ",
    );
    let project = project.env("A", "first-token").env("B", "second-token");
    let mut running = project.sortie(["run", "plan.yaml"]).spawn();
    answer(&project, &wait_for(&project, &mut running, &["Revoke ***?"])[0], &[]);
    running.wait_for_output("--question 2");
    wait_for(&project, &mut running, &["Revoke ***?"]);
    running.kill().lacks("-token");

    let mut resumed = project.sortie(["resume"]).spawn();
    resumed.wait_for_output("Resuming");
    answer(&project, &wait_for(&project, &mut resumed, &["Revoke ***?"])[0], &["--deny"]);
    resumed.wait().code(1).lacks("-token");
}

#[test]
fn a_retry_and_an_included_plan_ask_again_only_for_a_new_text() {
    let project = local_plan(
        1,
        "
        steps:
          - foreach: [a, a, b]
            plan: inner.yaml
            with: {name: '{{ item }}'}
            inventory: {all: {hosts: {made: {ansible_connection: local}}}}
          - retry: {attempts: 3, delay: 1ms}
            steps:
              - {id: count, run: 'test -e twice && echo new || echo old'}
              - approve: Use the {{ steps.count.stdout }} one?
              - run: if [ -e twice ]; then exit 0; fi; if [ -e once ]; then touch twice; fi; touch once; false
        ",
    )
    .file("inner.yaml", "params: {name: {type: string}}\nsteps: [{approve: 'Wipe {{ params.name }}?'}]");
    let mut running = project.sortie(["run", "plan.yaml", "--events", "-"]).spawn();
    for text in ["Wipe a?", "Wipe b?", "Use the old one?", "Use the new one?"] {
        answer(&project, &wait_for(&project, &mut running, &[text])[0], &[]);
    }
    assert_eq!(running.wait().success().stdout.matches("approval_requested").count(), 4);
}

#[test]
fn approvals_that_were_stored_without_numbers_cover_only_their_text() {
    let project = local_plan(
        1,
        "steps: [{steps: [{foreach: [a, b], approve: 'Drop {{ item }}?'}], on_failure: [{print: undo}]}]",
    );
    let mut running = project.sortie(["run", "plan.yaml"]).spawn();
    answer(&project, &wait_for(&project, &mut running, &["Drop a?"])[0], &[]);
    answer(&project, &wait_for(&project, &mut running, &["Drop b?"])[0], &["--deny"]);
    running.wait().code(1);
    let database = rusqlite::Connection::open(project.state().join("journal.db")).unwrap();
    let unnumber = "UPDATE events SET event = json_remove(event, '$.number') WHERE event ->> 'event' LIKE 'approval_%'";
    assert_eq!(database.execute(unnumber, []), Ok(4));

    // The group starts again from its top.
    let mut resumed = project.sortie(["resume", "--events", "-"]).spawn();
    wait_for(&project, &mut resumed, &["Drop b?"]);
    project.run(["approve", &newest_run(&project)]).success();
    assert_eq!(resumed.wait().success().stdout.matches("approval_requested").count(), 1);
}

fn job(project: &Project) -> Job {
    let mut options = Options::default();
    (options.folder, options.state_dir) = (Some(project.path("")), Some(project.state()));
    options.ssh_config = Some("none".into());
    Job::plan("plan.yaml", &options).unwrap()
}

#[test]
fn an_observer_answers_the_question_that_it_is_shown() {
    let project = local_plan(2, LOOP);
    let job = job(&project);
    let controls = job.controls();
    let job = job.on_event(move |event| {
        if let EventKind::ApprovalRequested { step, question, .. } = &event.kind {
            controls.answer(step, question != "Drop b on web01?");
            // A second answer goes to no other question.
            controls.answer(step, true);
        }
    });
    tokio::runtime::Runtime::new().unwrap().block_on(job.run()).unwrap();
    assert_eq!(dropped(&project), ["web01-a", "web02-a", "web02-b"]);
}

#[test]
fn from_elsewhere_a_step_with_several_questions_is_answered_by_number() {
    let project =
        local_project(2).plan("targets: web\nsteps: [{id: ask, approve: 'Drop {{ host.name }}?'}]");
    let (job, (sender, events)) = (job(&project), mpsc::channel());
    let controls = job.controls();
    let job = job.on_event(move |event| _ = sender.send(event.kind.clone()));
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let running = runtime.spawn(job.run());
    let asked = events.iter().filter_map(|event| match event {
        EventKind::ApprovalRequested { number, .. } => Some(number),
        _ => None,
    });
    let numbers: Vec<_> = asked.take(2).collect();
    controls.answer("ask", false);
    assert!(events.iter().any(|event| matches!(event, EventKind::WarningRaised { .. })));
    numbers.into_iter().for_each(|number| controls.answer_question(number, true));
    assert_eq!(runtime.block_on(running).unwrap().unwrap().status, RunStatus::Ok);
}

#[test]
fn a_range_answers_all_of_its_questions_or_none() {
    let project = local_plan(3, "steps: [{approve: '{{ host.name }}?'}]");
    let mut running = project.sortie(["run", "plan.yaml"]).spawn();
    wait_for(&project, &mut running, &["web01?", "web02?", "web03?"]);
    let run = newest_run(&project);
    let deny = |numbers| project.run(["approve", &run, "--deny", "--question", numbers]);
    deny("1-4000000000").code(2).stderr_has("question 4");
    deny("3-1").code(2).stderr_has("a rising range");
    project.run(["approve", &run, "--question", "2,1-3"]).success();
    running.wait().success().stderr_has("question 1 approved by");
}
