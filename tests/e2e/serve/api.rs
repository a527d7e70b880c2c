//! What the API does with plans and runs.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::Stage;
use super::client::{Client, events};

const TYPED: &str = r#"
    params:
      size: {type: int}
      colour: {choices: [red, blue], default: red}
    targets: all
    steps:
      - copy: {src: motd, dest: "/tmp/motd-{{ params.size }}"}
      - run: echo {{ params.size }} {{ params.colour }} {{ host.name }} >> "$FLEET_SHARED/notes"
"#;

fn typed() -> Stage {
    Stage::new().with("plans/typed.yaml", TYPED).with("plans/motd", "hello")
}

/// Gets a document, and holds it against what the OpenAPI document says of its route.
#[track_caller]
fn described(client: &Client, route: &str, path: &str) -> Value {
    let (mut compiler, mut schemas, reply) =
        (boon::Compiler::new(), boon::Schemas::new(), client.get(path));
    compiler.add_resource("/api.json", client.get("/api/openapi.json").json()).unwrap();
    let route = route.replace('/', "~1").replace('{', "%7B").replace('}', "%7D");
    let response = match reply.status {
        200 => format!("paths/{route}/get/responses/200"),
        _ => "components/responses/Refused".to_owned(),
    };
    let schema = compiler
        .compile(&format!("/api.json#/{response}/content/application~1json/schema"), &mut schemas);
    schemas.validate(&reply.json(), schema.unwrap()).unwrap();
    reply.json()
}

#[test]
#[ignore = "needs root and curl"]
fn a_run_is_launched_listed_and_read_as_the_openapi_document_says() {
    let stage = typed()
        .with("plans/broken.yaml", "targets: all\nsteps: [{runn: x}]")
        .with("plans/part.yaml", "steps: [{run: x}]");
    let server = stage.serve();
    let ci = server.client(&stage.token("ci", &["--role", "operator"]));
    let paths = ci.get("/api/openapi.json").json()["paths"].take();
    let operations = paths.as_object().unwrap().iter().flat_map(|(path, item)| {
        item.as_object()
            .unwrap()
            .keys()
            .map(move |method| format!("{} {path}", method.to_uppercase()))
    });
    let routes = sortie_web::routes().into_iter().filter(|route| route.contains(" /api/"));
    assert_eq!(BTreeSet::from_iter(operations), BTreeSet::from_iter(routes));

    let plans = described(&ci, "/api/plans", "/api/plans");
    let names = plans
        .as_array()
        .unwrap()
        .iter()
        .map(|it| format!("{} {}", it["plan"].as_str().unwrap(), it["valid"]));
    assert_eq!(
        Vec::from_iter(names),
        [
            "plans/asks.yaml true",
            "plans/broken.yaml false",
            "plans/fails.yaml true",
            "plans/held.yaml true",
            "plans/typed.yaml true"
        ]
    );
    assert_eq!(plans[1]["diagnostics"][0]["labels"][0]["excerpt"], "steps: [{runn: x}]");

    let run =
        ci.launch(json!({"plan": "plans/typed.yaml", "params": {"size": 3, "colour": "blue"}}));
    ci.wait_for_status(&run, "ok");
    assert_eq!(stage.notes(), ["3 blue web1", "3 blue web2"]);
    let document = described(&ci, "/api/runs/{id}", &format!("/api/runs/{run}"));
    assert_eq!(document, stage.project.run(["show", &run, "--json"]).json());
    stage.project.run(["exec", "web2", "--", "true"]).success();
    assert_eq!(
        described(&ci, "/api/runs", "/api/runs"),
        stage.project.run(["runs", "--json"]).json()
    );
    for (filter, count) in [
        ("user=ci", 1),
        ("host=web1", 1),
        ("plan=typed.yaml", 1),
        ("status=failed", 0),
        ("since=1h", 2),
        ("until=1h", 0),
        ("limit=1", 1),
    ] {
        assert_eq!(ci.list(&format!("/api/runs?{filter}")).len(), count, "{filter}");
    }
    assert_eq!(
        described(&ci, "/api/runs", "/api/runs?stat=ok")["diagnostics"][0]["code"],
        "serve::request"
    );
    assert_eq!(described(&ci, "/api/audit", "/api/audit")[0]["run"], run);
}

#[test]
#[ignore = "needs root and curl"]
fn a_bad_request_gets_its_diagnostic_and_starts_nothing() {
    let stage = typed()
        .with("plans/nobody.yaml", "targets: nobody\nsteps: [{run: x}]")
        .with("outside.yaml", TYPED);
    let server = stage.serve();
    let owner = server.owner();
    for (body, status, code) in [
        (json!({"plan": "typed.yaml"}), 400, "plan::missing_param"),
        (json!({"plan": "typed.yaml", "params": {"size": "big"}}), 400, "plan::invalid_param"),
        (
            json!({"plan": "typed.yaml", "params": {"size": 1, "colour": "green"}}),
            400,
            "plan::invalid_param",
        ),
        (
            json!({"plan": "typed.yaml", "params": {"size": 1, "shape": "x"}}),
            400,
            "plan::unknown_param",
        ),
        (
            json!({"plan": "typed.yaml", "params": {"size": 1}, "dryrun": true}),
            400,
            "serve::request",
        ),
        (json!({"plan": "nobody.yaml"}), 400, "selector::"),
        (json!({"plan": "outside.yaml"}), 404, "serve::not_found"),
        (json!({"plan": "plans/../outside.yaml"}), 404, "serve::not_found"),
    ] {
        owner.post("/api/runs", body).is(status).has(code);
    }
    assert_eq!((owner.list("/api/runs").len(), stage.notes().len()), (0, 0));
    assert_eq!(owner.audit().iter().filter(|line| line.ends_with("refused")).count(), 8);
}

#[test]
#[ignore = "needs root and curl"]
fn requests_with_one_key_start_one_run_even_on_two_servers() {
    let stage = Stage::new();
    let (servers, token) =
        ([stage.serve(), stage.serve()], stage.token("ci", &["--role", "operator"]));
    let client =
        |index: usize| servers[index % 2].client(&token).header("Idempotency-Key: build-7");
    let requests = Vec::from_iter((0..4).map(|index| {
        client(index).curl("/api/runs").args(["--data", r#"{"plan": "held.yaml"}"#]).spawn()
    }));
    let replies = BTreeSet::from_iter(requests.into_iter().map(|request| request.wait().stdout));
    assert_eq!(replies.len(), 1, "{replies:?}");
    servers[0]
        .client(&token)
        .post("/api/runs", json!({"plan": "held.yaml"}))
        .is(409)
        .has("run::overlap");
    stage.touch("go");
    let again =
        client(1).post("/api/runs", json!({"params": {}, "plan": "plans/held.yaml"})).is(200);
    assert!(replies.contains(&again.body));
    client(0)
        .post("/api/runs", json!({"plan": "held.yaml", "dry_run": true}))
        .is(409)
        .has("serve::conflict");
    client(0).wait_for_status(again.json()["run"].as_str().unwrap(), "ok");
    stage.assert_each_step_ran_once();
}

#[test]
#[ignore = "needs root and curl"]
fn a_run_follows_its_preview_or_is_refused() {
    let stage = typed();
    let (server, project) = (stage.serve(), &stage.project);
    let owner = server.owner();
    let preview =
        owner.launch(json!({"plan": "typed.yaml", "params": {"size": "5"}, "dry_run": true}));
    assert_eq!(owner.wait_for_status(&preview, "ok")["drift"], true);
    let follow = json!({"plan": "typed.yaml", "preview": preview});
    for (file, addition, difference) in [
        ("plans/typed.yaml", "# edited\n", "the plan plans/typed.yaml has changed"),
        ("plans/motd", "!", "the file plans/motd has changed"),
        ("inventory.ini", "\n[more]\nweb3\n", "web3"),
    ] {
        let before = project.read(file);
        project.write(file, before.clone() + addition);
        owner.post("/api/runs", follow.clone()).is(409).has("serve::stale_preview").has(difference);
        project.write(file, before);
    }
    owner.post("/api/runs", json!({"plan": "held.yaml", "preview": preview})).is(400);
    assert_eq!(stage.notes().len(), 0);
    let run = owner.launch(follow.clone());
    owner.wait_for_status(&run, "ok");
    assert_eq!(owner.post("/api/runs", follow).is(200).json()["run"], run);
    assert_eq!(stage.notes(), ["5 red web1", "5 red web2"]);
}

#[test]
#[ignore = "needs root and curl"]
fn a_preview_is_not_followed_onto_hosts_that_other_facts_select() {
    let plan = "{targets: 'facts.hostname=/^web/', steps: [{run: 'true'}]}";
    let stage = Stage::new().with("plans/facts.yaml", plan);
    let server = stage.serve();
    let preview = server.owner().launch(json!({"plan": "facts.yaml", "dry_run": true}));
    server.owner().wait_for_status(&preview, "ok");
    stage.fleet.host("web2").sh("hostname db2");
    let reply = server.owner().post("/api/runs", json!({"plan": "facts.yaml", "preview": preview}));
    reply.is(409).has("the selected hosts have changed to web1");
}

#[test]
#[ignore = "needs root and curl"]
fn a_second_person_approves_and_each_request_is_on_record() {
    let stage = Stage::new();
    let server = stage.serve();
    let [ann, bob] = ["ann", "bob"]
        .map(|name| server.client(&stage.token(name, &["--role", "operator,approver"])));
    let act = |client: &Client, run: &str, verb: &str, body| {
        client.post(&format!("/api/runs/{run}/{verb}"), body)
    };
    let run = ann.launch(json!({"plan": "asks.yaml"}));
    ann.wait_for_question(&run);
    act(&ann, &run, "approve", json!({})).is(403).has("journal::own_run");
    act(&bob, &run, "approve", json!({"questions": [7]})).is(409);
    act(&bob, &run, "approve", json!({"deny": true})).is(200);
    ann.wait_for_status(&run, "failed");

    assert_eq!(
        act(&ann, &run, "resume", json!({"dry_run": true})).is(200).json()["steps"][0]["key"],
        "ask"
    );
    act(&ann, &run, "resume", json!({})).is(200);
    ann.wait_for_question(&run);
    act(&bob, &run, "cancel", json!({})).is(200);
    ann.wait_for_status(&run, "interrupted");
    act(&ann, &run, "resume", json!({})).is(200);
    ann.wait_for_question(&run);
    assert_eq!(stage.notes().len(), 0);
    act(&bob, &run, "approve", json!({})).is(200);
    ann.wait_for_status(&run, "ok");
    assert_eq!(stage.notes(), ["approved web1", "approved web2"]);
    let expected = [
        "ann launch",
        "ann approve refused",
        "bob approve refused",
        "bob deny",
        "ann resume",
        "bob cancel",
        "ann resume",
        "bob approve",
    ];
    assert_eq!(
        Vec::from_iter(
            ann.audit()[2..]
                .iter()
                .map(|it| it.replace("@token", "").replace(" plans/asks.yaml", ""))
        ),
        expected
    );
    stage.project.run(["show", &run]).stdout_has("by ann@token").stdout_has("bob@token");
}

#[test]
#[ignore = "needs root and curl"]
fn a_stream_has_each_event_once_from_wherever_it_is_resumed() {
    let stage = Stage::new();
    let server = stage.serve();
    let mut terminal =
        stage.project.sortie(["run", "plans/held.yaml", "--events", "events.json"]).spawn();
    terminal.wait_until("the hold", || stage.notes().len() == 4);
    let path =
        format!("/api/runs/{}/events", server.owner().list("/api/runs")[0]["id"].as_str().unwrap());
    let mut watcher = server.owner().curl(&path).spawn();
    watcher.wait_for_output(r#""step":"hold""#);
    stage.touch("go");
    terminal.wait().success();
    let all = events(&watcher.wait().success().stdout);
    let printed = stage.project.read("events.json");
    let printed = printed.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    assert_eq!(Vec::from_iter(all.iter().map(|(_, event)| event.clone())), Vec::from_iter(printed));
    let after = |index: usize| {
        server.owner().header(&format!("Last-Event-ID: {}", all[index].0)).get(&path)
    };
    assert_eq!(events(&after(4).is(200).has("text/event-stream").body), all[5..]);
    after(all.len() - 1).is(204);
}

#[test]
#[ignore = "needs root and curl"]
fn schedules_fire_and_max_runs_counts_launches() {
    let stage = Stage::new()
        .with("plans/timed.yaml", "{targets: web1, schedule: {every: 1s}, steps: [{run: 'true'}]}");
    let server = super::Server::start(
        &stage.project,
        &["plans", "--listen", "127.0.0.1:0", "--max-runs", "1"],
    );
    let owner = server.owner();
    sortie_fleet::wait_for("a firing", || owner.list("/api/runs?plan=timed.yaml&status=ok").pop());
    sortie_fleet::wait_until("room", || {
        owner.post("/api/runs", json!({"plan": "held.yaml"})).status == 201
    });
    owner.post("/api/runs", json!({"plan": "asks.yaml"})).is(429).has("limit of 1 runs");
}

#[test]
#[ignore = "needs root and curl"]
fn a_param_keeps_its_spelling_and_comes_once() {
    let stage = Stage::new();
    let server = stage.serve();
    let owner = server.owner().header("Content-Type: application/json");
    let launch = |params: &str| {
        let body = format!(r#"{{"plan": "held.yaml", "dry_run": true, "params": {params}}}"#);
        owner.send("/api/runs", Some(&body))
    };
    launch(r#"{"word": "a", "word": "b"}"#).is(400).has("given twice");
    let preview = launch(r#"{"word": 1.10}"#).is(201).json()["run"].clone();
    assert_eq!(owner.list("/api/runs")[0]["params"]["word"], "1.10");
    let follow = json!({"plan": "held.yaml", "preview": preview});
    server.owner().header("Idempotency-Key: a").post("/api/runs", follow).is(400);
}

#[test]
#[ignore = "needs root and curl"]
fn the_audit_log_is_paged_through_answers_that_were_given_at_once() {
    let plan = "{targets: all, steps: [{approve: 'Go on with {{ host.name }}?'}]}";
    let stage = Stage::new().with("plans/each.yaml", plan);
    let server = stage.serve();
    let owner = server.owner();
    let run = owner.launch(json!({"plan": "each.yaml"}));
    let questions = format!("/api/runs/{run}/questions");
    sortie_fleet::wait_until("both questions", || owner.list(&questions).len() == 2);
    owner.post(&format!("/api/runs/{run}/approve"), json!({"questions": [1, 2]})).is(200);
    let newest = &owner.list("/api/audit?limit=1")[0];
    let next =
        &owner.list(&format!("/api/audit?limit=1&before={}", newest["at"].as_str().unwrap()))[0];
    assert!(next["action"] == "approve" && next["detail"] != newest["detail"], "{next}");
}
