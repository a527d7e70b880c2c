//! Who gets in, and what each may do.

use std::collections::BTreeSet;

use serde_json::json;
use sortie_fleet::{require, wait_until};

use super::Stage;
use super::client::{Server, events};

/// Each route's status for a stranger, a viewer, an operator and an approver. `{id}` is a run that has succeeded, so
/// those who may act on it get 409.
const ROUTES: [(&str, [u16; 4]); 32] = [
    ("GET /healthz", [200, 200, 200, 200]),
    ("GET /metrics", [200, 200, 200, 200]),
    ("GET /login", [401, 401, 401, 401]),
    ("GET /login/callback", [401, 401, 401, 401]),
    ("POST /logout", [401, 303, 303, 303]),
    ("GET /", [401, 200, 200, 200]),
    ("GET /plans", [401, 200, 200, 200]),
    ("GET /plan?plan=quick.yaml", [401, 200, 200, 200]),
    ("GET /launch?plan=quick.yaml", [401, 403, 200, 403]),
    ("POST /launch/check?plan=quick.yaml", [401, 403, 200, 403]),
    ("POST /launch?plan=quick.yaml", [401, 403, 303, 403]),
    ("GET /runs", [401, 200, 200, 200]),
    ("GET /host?host=web1", [401, 200, 200, 200]),
    ("GET /audit", [401, 200, 200, 200]),
    ("GET /runs/{id}", [401, 200, 200, 200]),
    ("GET /runs/{id}/output?host=web1&step=look", [401, 200, 200, 200]),
    ("POST /runs/{id}/run", [401, 403, 409, 403]),
    ("POST /runs/{id}/approve", [401, 403, 403, 409]),
    ("POST /runs/{id}/cancel", [401, 403, 409, 403]),
    ("POST /runs/{id}/decide", [401, 403, 200, 403]),
    ("POST /runs/{id}/resume", [401, 403, 409, 403]),
    ("GET /api/openapi.json", [401, 200, 200, 200]),
    ("GET /api/plans", [401, 200, 200, 200]),
    ("GET /api/audit", [401, 200, 200, 200]),
    ("GET /api/runs", [401, 200, 200, 200]),
    ("POST /api/runs", [401, 403, 201, 403]),
    ("GET /api/runs/{id}", [401, 200, 200, 200]),
    ("GET /api/runs/{id}/events", [401, 200, 200, 200]),
    ("GET /api/runs/{id}/questions", [401, 200, 200, 200]),
    ("POST /api/runs/{id}/approve", [401, 403, 403, 409]),
    ("POST /api/runs/{id}/cancel", [401, 403, 409, 403]),
    ("POST /api/runs/{id}/resume", [401, 403, 409, 403]),
];

const QUICK: &str = "{targets: all, steps: [{id: look, run: echo seen, read_only: true}]}";

#[test]
fn the_table_has_every_route() {
    let listed = ROUTES.iter().map(|(route, _)| route.split('?').next().unwrap().to_owned());
    assert_eq!(BTreeSet::from_iter(listed), BTreeSet::from_iter(sortie_web::routes()));
}

#[test]
#[ignore = "needs root and curl"]
fn each_route_admits_its_roles_for_their_plans_only() {
    let stage = Stage::new().with("plans/quick.yaml", QUICK);
    let server = stage.serve();
    let run = server.owner().launch(json!({"plan": "quick.yaml"}));
    server.owner().wait_for_status(&run, "ok");
    let with_role = |role| server.client(&stage.token(role, &["--role", role]));
    let clients =
        [server.stranger(), with_role("viewer"), with_role("operator"), with_role("approver")];
    let other = server.client(
        &stage.token("other", &["--role", "operator,approver", "--plan", "plans/held.yaml"]),
    );
    for (route, expected) in ROUTES {
        let (method, path) = route.split_once(' ').unwrap();
        let body = if path == "/api/runs" { r#"{"plan": "plans/quick.yaml"}"# } else { "" };
        let (path, body) = (path.replace("{id}", &run), (method == "POST").then_some(body));
        assert_eq!(
            clients.each_ref().map(|client| client.send(&path, body).status),
            expected,
            "{route}"
        );

        let reply = other.send(&path.replace("=quick", "=plans/quick"), body);
        if route.contains("{id}") || route.contains("quick") || route == "POST /api/runs" {
            reply.is(403);
        } else {
            reply.lacks("quick.yaml").lacks(&run);
        }
    }
    let audit = server.owner().audit();
    for line in [
        "viewer@token launch plans/quick.yaml refused",
        "other@token view plans/quick.yaml refused",
    ] {
        assert!(audit.iter().any(|it| it == line), "no {line} in {audit:#?}");
    }
}

#[test]
#[ignore = "needs root and curl"]
fn a_token_is_stored_hashed_and_ends_when_it_is_revoked_or_expires() {
    let stage = Stage::new()
        .with("sortie.toml", "project = 'fleet'")
        .with("other/sortie.toml", "project = 'other'");
    let (server, project) = (stage.serve(), &stage.project);
    let (ci, brief) = (
        stage.token("ci", &["--role", "operator"]),
        stage.token("brief", &["--role", "viewer", "--expires", "1s"]),
    );
    project.run(["token", "create", "ci", "--role", "viewer"]).code(2).stderr_has("token::exists");
    let foreign = project
        .sortie(["token", "create", "foreign", "--role", "viewer"])
        .current_dir("other")
        .run()
        .success();
    server.client(foreign.stdout.trim()).get("/api/plans").is(401);

    let run = server.client(&ci).launch(json!({"plan": "held.yaml"}));
    let mut watcher = server.client(&ci).curl(&format!("/api/runs/{run}/events")).spawn();
    watcher.wait_for_output("run_started");
    project.run(["token", "revoke", "ci"]).success();
    project.run(["token", "revoke", "ci"]).code(2).stderr_has("token::missing");
    server.client(&ci).get("/api/plans").is(401).has("www-authenticate: Bearer");
    wait_until("the token to expire", || server.client(&brief).get("/api/plans").status == 401);
    project
        .run(["token", "list"])
        .success()
        .stdout_matches(r"brief +viewer +fleet +all +expired")
        .lacks("ci ");
    assert!(
        events(&watcher.wait().success().stdout)
            .iter()
            .all(|(_, event)| event["event"] != "run_finished")
    );

    let stored = ["journal.db", "journal.db-wal"]
        .map(|name| std::fs::read(project.state().join(name)).unwrap())
        .concat();
    let known = String::from_utf8_lossy(&stored).into_owned() + &server.process.stderr();
    assert!(
        [&ci, &brief, &server.link()]
            .iter()
            .all(|secret| !known.contains(&secret[secret.len() - 40..]))
    );
}

#[test]
#[ignore = "needs root and curl"]
fn another_site_can_neither_post_with_the_cookie_nor_rebind_its_name() {
    let stage = Stage::new().with("plans/quick.yaml", QUICK);
    let server = stage.serve();
    server.stranger().get("/login?token=sortie_0").is(401);
    let login = server
        .stranger()
        .get(server.link().strip_prefix(&server.url).unwrap())
        .is(303)
        .has("HttpOnly; SameSite=Lax");
    let cookie = login.head.split("set-cookie: ").nth(1).unwrap().split(';').next().unwrap();
    let browser = || server.stranger().header(&format!("Cookie: other=1; {cookie}"));
    browser()
        .get("/")
        .is(200)
        .has("default-src 'none'; script-src 'sha256-")
        .has("frame-ancestors 'none'")
        .lacks("unsafe-");

    let launch = json!({"plan": "quick.yaml"});
    browser().post("/api/runs", launch.clone()).is(403);
    for origin in
        ["null", "http://example.com", "http://127.0.0.1:1", &format!("{}.example.com", server.url)]
    {
        browser().header(&format!("Origin: {origin}")).post("/api/runs", launch.clone()).is(403);
    }
    assert_eq!(browser().list("/api/runs").len(), 0);
    assert_eq!(browser().get("/api/audit").body.matches("another site made").count(), 5);
    let own = || browser().header(&format!("Origin: {}", server.url));
    own().launch(launch);
    for path in ["/", "/api/runs", "/metrics"] {
        browser().header("Host: rebound.example.com").get(path).is(421);
        browser().header("Host: localhost:9000").get(path).is(200);
    }
    own().send("/logout", Some("")).is(303);
    browser().get("/").is(401);
}

#[test]
#[ignore = "needs root and curl"]
fn large_requests_and_floods_are_refused() {
    let stage = Stage::new();
    let server = stage.serve();
    server.owner().send("/api/runs", Some(&" ".repeat(300_000))).is(413);
    let flood = |client: super::client::Client, flags: &[&str]| {
        let statuses = client
            .curl("/api/runs?[1-300]")
            .args(["--write-out", "%{stderr}%{http_code} "])
            .args(flags)
            .run();
        statuses.stderr.matches("429").count()
    };
    assert!(flood(server.client("guess"), &[]) > 0);
    assert_eq!(flood(server.owner(), &[]), 0);
    assert!(flood(server.owner(), &["--data", "{}"]) > 0);
    server.owner().get("/").is(200);
}

#[test]
#[ignore = "needs root and curl"]
fn off_loopback_it_needs_tls_or_a_proxy() {
    let stage = Stage::new();
    let (project, open) = (&stage.project, ["plans", "--listen", "0.0.0.0:8443"]);
    project.sortie(["serve"]).args(open).run().code(2).stderr_has("serve::no_tls");
    let proxy = ["--behind-proxy", "--url"];
    project
        .sortie(["serve"])
        .args(open)
        .args(proxy)
        .arg("http://example.com")
        .run()
        .code(2)
        .stderr_has("serve::url");

    let request = "req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=localhost -addext subjectAltName=DNS:localhost";
    project.command(require("openssl", "openssl")).args(request.split(' ')).run().success();
    let tls = ["--tls-cert", "cert.pem", "--url", "https://localhost:8443", "--tls-key"];
    project
        .sortie(["serve"])
        .args(open)
        .args(tls)
        .arg("cert.pem")
        .run()
        .code(2)
        .stderr_has("serve::tls");
    let server = Server::start(project, &[&open[..], &tls, &["key.pem"]].concat());
    let mut client = server.stranger();
    client.flags.extend(["--cacert", "cert.pem"].map(str::to_owned));
    client
        .get(server.link().strip_prefix(&server.url).unwrap())
        .is(303)
        .has("__Host-sortie-session")
        .has("Secure");

    let mut proxied = Server::start(
        project,
        &[&["plans", "--listen", "0.0.0.0:8080"], &proxy[..], &["https://ops.example.com/"]]
            .concat(),
    );
    assert!(proxied.link().starts_with("https://ops.example.com/login?token="));
    proxied.url = "http://127.0.0.1:8080".to_owned();
    let through = |origin| {
        proxied.owner().header("Host: ops.example.com").header(&format!("Origin: {origin}"))
    };
    through("https://ops.example.com").post("/api/runs", json!({})).is(400);
    through("https://example.com").post("/api/runs", json!({})).is(403);
}
