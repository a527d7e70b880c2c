//! No secret reaches a page or the API.

use serde_json::json;
use sortie_fleet::wait_until;

use super::Stage;

const LEAKY: &str = r#"
    params: {word: {type: string}, hosts: {type: selector, default: all}}
    secrets: {key: {env: KEY}}
    inventory: {all: {hosts: {web1: {ansible_become_password: "{{ pw }}", pw: SECRET-inline}}}}
    notify: {when: [skipped], webhook: "http://127.0.0.1:1/SECRET-hook"}
    targets: "{{ params.hosts }}"
    steps:
      - copy: {content: "{{ secrets.key }}", dest: /tmp/key, mode: "0644"}
      - {id: ask, approve: "Use {{ secrets.key }}?"}
      - id: hold
        run: echo live {{ secrets.key }}; until [ -e "$FLEET_SHARED/go" ]; do sleep 0.05; done; echo {{ params.word }} >&2; exit 1
"#;

#[test]
#[ignore = "needs root and curl"]
fn no_page_or_document_has_one() {
    let stage = Stage::new()
        .with("plans/leaky.yaml", LEAKY)
        .with(
            "plans/torn.yaml",
            "targets: all\nsteps: []\ninventory: {all: {vars: {ansible_password: SECRET-torn]",
        )
        .with(
            "plans/inline.yaml",
            "{inventory: {all: {hosts: {a: {sortie_password: SECRET-own}}}}, targets: all, steps: [{run: x}]}",
        )
        .with(
            "plans/hook.yaml",
            "{targets: all, steps: [{run: x}], notify: [{webhook: 'https://a.invalid/SECRET?r={{ run.id }}'}]}",
        )
        .with("plans/listed.yaml", "{inventory: ../bad.ini, targets: all, steps: [{run: x}]}")
        .with("bad.ini", "web1 ansible_password=SECRET-ini stray");
    let stage = Stage { project: stage.project.env("KEY", "SECRET-env"), ..stage };
    let server = stage.serve();
    let owner = server.owner();
    let launch = |dry_run| {
        owner.launch(
            json!({"plan": "leaky.yaml", "params": {"word": "SECRET-env"}, "dry_run": dry_run}),
        )
    };
    let (preview, run) = (launch(true), launch(false));
    let look_everywhere = || {
        let of_plans = ["leaky", "torn", "listed", "inline", "hook"]
            .map(|it| ["plan", "launch"].map(|page| format!("/{page}?plan={it}.yaml")));
        let of_runs = [&preview, &run].map(|id| {
            [
                format!("/runs/{id}"),
                format!("/api/runs/{id}"),
                format!("/runs/{id}/output?host=web1&step=hold"),
            ]
        });
        let fixed = [
            "/",
            "/plans",
            "/runs",
            "/audit",
            "/host?host=web1",
            "/api/plans",
            "/api/runs",
            "/api/audit",
        ];
        for path in [of_plans.concat(), of_runs.concat(), fixed.map(str::to_owned).into()].concat()
        {
            assert!(owner.get(&path).lacks("SECRET").status < 404, "{path}");
        }
    };
    for hosts in ["pw=/^S/", "pw=guess"] {
        let params = json!({"word": "x", "hosts": hosts});
        owner
            .post("/api/runs", json!({"plan": "leaky.yaml", "params": params}))
            .is(400)
            .has("selector::secret")
            .lacks("SECRET");
    }
    owner
        .send("/launch/check?plan=leaky.yaml", Some("param.hosts=pw%3D/^S/"))
        .has("holds a secret");
    owner.wait_for_question(&run);
    owner.post(&format!("/api/runs/{run}/approve"), json!({})).is(200).lacks("SECRET");
    wait_until("live output", || owner.get(&format!("/runs/{run}")).body.contains("live ***"));
    owner
        .post("/api/runs", json!({"plan": "listed.yaml"}))
        .is(400)
        .has("bad.ini:1")
        .lacks("SECRET");
    owner.wait_for_status(&preview, "ok");
    owner
        .post("/api/runs", json!({"plan": "leaky.yaml", "preview": preview}))
        .is(409)
        .has("has a secret in the param");
    look_everywhere();
    stage.touch("go");
    owner.get(&format!("/api/runs/{run}/events")).has("run_finished").lacks("SECRET");
    owner.wait_for_status(&run, "failed");
    look_everywhere();
    owner.get("/plan?plan=leaky.yaml").has("pw: ***");
    assert!(!server.process.stderr().contains("SECRET"));
}
