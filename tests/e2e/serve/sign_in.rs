//! Signing in at a real OpenID provider.

use sortie_fleet::require;
use sortie_tests::Browser;

use super::Stage;

const TEAM: &str = r#"
    [serve.oidc]
    issuer = "http://localhost:9400"
    client_id = "sortie"
    client_secret_file = "client-secret"

    [[serve.grant]]
    group = "ops"
    role = "operator"
    plans = ["plans/asks.yaml"]

    [[serve.grant]]
    group = "leads"
    role = "approver"
"#;

fn sign_in(browser: &mut Browser, url: &str, person: &str) {
    browser.open(url);
    browser.press("#sign-in");
    browser.press(&format!("button[name=sub][value={person}]"));
}

#[test]
#[ignore = "needs root, Chromium and an OpenID provider"]
fn groups_give_roles_and_a_colleague_approves_from_a_phone() {
    let stage = Stage::new().with("sortie.toml", TEAM).with("client-secret", "s3cret\n");
    let people = [("ann", "ops"), ("bob", "leads"), ("eve", "guests")].map(|(name, group)| {
        format!(r#"--user-claims={{"sub": "{name}", "email": "{name}@example.com", "groups": ["{group}"]}}"#)
    });
    let provider = stage.project.command(require("oidc-provider-mock", "oidc-provider-mock"));
    let mut provider = provider.args(["--require-nonce", "true"]).args(people).spawn();
    let (server, mut browser) = (stage.serve(), Browser::start(&stage.project));
    provider.wait_for_output("running on");

    sign_in(&mut browser, &server.url, "eve");
    browser.wait_for_text(
        "main",
        "group of eve@example.com has a role here; the provider named these: guests",
    );
    sign_in(&mut browser, &format!("{}/plans", server.url), "ann");
    browser.wait_for_text("main", "plans/asks.yaml");
    assert!(!browser.text("main").contains("held.yaml"));
    browser.press("a[href^='/launch']");
    browser.press("button[name=run]");
    browser.wait_for_text("#questions", "Somebody with the role approver must answer");
    let page = browser.eval("location.href").as_str().unwrap().to_owned();
    browser.press("form[action='/logout'] button");
    browser.wait_for_text("h1", "Sign in");

    browser.resize(390, 844, true);
    sign_in(&mut browser, &page, "bob");
    browser.press("#approve-1");
    browser.wait_for_text("#summary", "2 ok");
    browser.wait_for_text("#activity", "bob@example.com · approve");
    browser.wait_for_text("#facts", "by ann@example.com");

    // A callback that this browser did not ask for signs nobody in, and with a team there is no link.
    server.stranger().get("/login/callback?code=x&state=y").is(401);
    assert_eq!(server.process.stdout(), "");
    stage
        .project
        .write("sortie.toml", stage.project.read("sortie.toml").replace("leads", "managers"));
    browser.wait_until(
        "fetch('/api/runs').then((reply) => window.last = reply.status) && window.last === 403",
    );
}

#[test]
fn mistakes_in_the_settings_are_pointed_at() {
    for (right, wrong, message) in [
        ("http://localhost:9400", "http://id.example.com", "must be an https:// URL"),
        ("\"operator\"", "\"admin\"", "unknown variant `admin`"),
        ("plans = ", "plan = ", "unknown field `plan`"),
        ("asks.yaml", "[", "unclosed character class"),
    ] {
        let project = sortie_tests::Project::new().file("sortie.toml", &TEAM.replace(right, wrong));
        project
            .run(["serve", "--listen", "127.0.0.1:0"])
            .code(2)
            .stderr_has("sortie.toml")
            .stderr_has(message);
    }
}
