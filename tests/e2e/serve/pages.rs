//! Each page's job, in Chromium and by keyboard.

use std::path::PathBuf;

use serde_json::json;
use sortie_tests::Browser;

use super::Stage;
use super::client::Server;

const MARKUP: &str = "</script></pre><img src=x onerror=document.title=1><!--";

const DEPLOY: &str = r#"
    description: Roll a release out to the <b>web</b> servers
    params:
      version: {type: string, description: The release to install}
      hosts: {type: selector, default: all}
      workers: {type: int, default: 4}
      tier: {choices: [staging, production], default: staging}
      extras: {type: list, choices: [metrics, tracing], default: [metrics]}
      restart: {type: bool, default: true}
    targets: "{{ params.hosts }}"
    steps:
      - id: conf
        name: Write the settings
        copy:
          dest: /tmp/app.conf
          mode: "0644"
          content: "version {{ params.version }}\nworkers {{ params.workers }}\nextras {{ params.extras | join(',') }}\n"
      - {id: say, name: Restart, if: params.restart, run: "printf '%s\\033[2J\\n' {{ params.version }}"}
"#;

const NIGHTLY: &str = "
    description: Look for drift each night
    schedule: {cron: '0 3 1 1 *', dry_run: true}
    targets: all
    steps: [{copy: {content: managed, dest: /tmp/motd, mode: '0644'}}]
";

fn stage() -> Stage {
    let broken = "targets: all\nsteps:\n  - runn: uptime\n";
    Stage::new()
        .with("plans/deploy.yaml", DEPLOY)
        .with("plans/nightly.yaml", NIGHTLY)
        .with("plans/broken.yaml", broken)
}

fn signed_in<'a>(server: &Server<'a>) -> Browser<'a> {
    let mut browser = Browser::start(server.project);
    browser.open(&server.link());
    browser
}

/// Checks that the page fits a desktop and a phone, and that no user's text has become markup.
#[track_caller]
fn look(browser: &mut Browser, name: &str) {
    assert!(!browser.has("main :is(img, b)"), "{name} has markup from a user");
    for (width, height, scheme) in [(390, 844, "dark"), (1280, 900, "light")] {
        browser.prefer(scheme);
        browser.resize(width, height, width < 500);
        browser.eval(
            "new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))",
        );
        if let Some(folder) = std::env::var_os("SORTIE_SCREENSHOTS").map(PathBuf::from) {
            browser.screenshot(&folder.join(format!("{name}-{width}.png")));
        }
        let needed = browser.eval("document.documentElement.scrollWidth").as_u64().unwrap();
        assert!(needed <= width.into(), "{name} needs {needed} pixels of {width}");
    }
}

#[test]
#[ignore = "needs root and Chromium"]
fn a_plan_is_found_filled_in_previewed_and_run_and_its_host_shows_the_change() {
    let stage = stage();
    let server = stage.serve();
    let mut browser = signed_in(&server);
    look(&mut browser, "empty");
    browser.press("nav a[href='/plans']");
    browser.wait_for_text("main", "Roll a release out to the <b>web</b> servers");
    browser.wait_for_text("main", "plans/broken.yaml:3:5");
    browser.wait_for_text("main", "0 3 1 1 * (UTC), dry run");
    look(&mut browser, "plans");
    browser.press("a[href='/launch?plan=plans/deploy.yaml']");
    browser.wait_for_text("[id='note.hosts']", "2 hosts: web[1-2]");
    browser.fill("[name='param.workers']", "many");
    browser.wait_for_text("[id='note.workers']", "a whole number");
    browser.fill("[name='param.hosts']", "*2");
    browser.wait_for_text("[id='note.hosts']", "1 host: web2");
    browser.press("button[name=preview]");
    browser.wait_for_text("[id='note.version']", "This is required");
    look(&mut browser, "launch");
    assert_eq!(server.owner().list("/api/runs").len(), 0);

    browser.fill("[name='param.version']", MARKUP);
    browser.fill("[name='param.workers']", "8");
    browser.fill("[name='param.hosts']", "web*");
    browser.eval("document.querySelector('[value=tracing]').click()");
    browser.press("button[name=preview]");
    browser.wait_for_text("#controls", "Run this");
    browser.wait_for_text("#preview", "web[1-2] (2) would change");
    browser.wait_for_text("#preview", "+workers 8");
    look(&mut browser, "preview");
    assert!(!stage.fleet.host("web1").exists("/tmp/app.conf"));
    browser.press("#follow");
    browser.wait_until("document.title.startsWith('Ok') && !document.querySelector('#preview')");
    assert_eq!(
        stage.fleet.host("web1").read("/tmp/app.conf"),
        format!("version {MARKUP}\nworkers 8\nextras metrics,tracing\n")
    );
    browser.press("[id='cell web2 say']");
    browser.wait_for_text("#detail pre", &format!("stdout   {MARKUP}␛[2J"));
    browser.fill("#search", "web2");
    browser.wait_for_text("#found", "1 of 2 hosts");
    look(&mut browser, "run");

    browser.press("#outputs a");
    browser.wait_for_text("h1", "What changed on web");
    browser.wait_for_text(".changes", "+workers 8");
    look(&mut browser, "host");
    browser.open(&format!("{}/plan?plan=deploy.yaml", server.url));
    browser.wait_for_text(".source", "name: Write the settings");
    browser.wait_for_text(".runs", "dry run");
    look(&mut browser, "plan");
}

#[test]
#[ignore = "needs root and Chromium"]
fn the_overview_leads_to_runs_that_are_approved_cancelled_and_resumed() {
    let stage = stage();
    let server = stage.serve();
    let (mut browser, ci) =
        (signed_in(&server), server.client(&stage.token("ci", &["--role", "operator"])));
    let overview = |browser: &mut Browser| browser.open(&server.url);
    let asks = ci.launch(json!({"plan": "asks.yaml"}));
    let terminal = stage.project.sortie(["run", "plans/held.yaml"]).spawn();
    let fails = ci.launch(json!({"plan": "fails.yaml"}));
    ci.launch(json!({"plan": "nightly.yaml", "dry_run": true}));
    for (part, text) in [
        ("#waiting", "Go on?"),
        ("#running", "plans/held.yaml"),
        ("#failed", "plans/fails.yaml"),
        ("#drifted", "plans/nightly.yaml"),
        ("#firings", "plans/nightly.yaml"),
        ("#notices", "1 plan does not compile"),
    ] {
        browser.wait_for_text(part, text);
    }
    look(&mut browser, "overview");

    browser.press(&format!("#review-{asks}"));
    browser.wait_for_text("#questions", "Go on?");
    look(&mut browser, "approve");
    browser.press("#deny-1");
    browser.wait_for_text("#failures", "refused by");

    overview(&mut browser);
    stage.wait_until_held();
    browser.press("#running a");
    browser.press("#cancel");
    browser.press("#kill");
    terminal.wait().code(130);
    browser.wait_for_text("h1", "interrupted");

    overview(&mut browser);
    browser.press(&format!("#run-{fails}"));
    browser.wait_for_text("#failures", "not fixed");
    look(&mut browser, "failed");
    browser.press("#resume");
    browser.wait_for_text("#decision", "kept web[1-2] (2)");
    look(&mut browser, "resume");
    stage.touch("fixed");
    stage.project.write(
        "plans/fails.yaml",
        stage.project.read("plans/fails.yaml").replace("echo first", "echo 1st"),
    );
    browser.press("#resume");
    browser.wait_for_text("main", "The run was not resumed");
    browser.eval("document.querySelector('[name=accept_edits]').click()");
    browser.press("#decide");
    browser.press("#resume");
    browser.wait_for_text("#summary", "2 ok");
    assert_eq!(stage.notes().iter().filter(|note| note.contains("st web")).count(), 2);
    ci.wait_for_status(&ci.launch(json!({"plan": "nightly.yaml"})), "ok");
    overview(&mut browser);
    assert!(!browser.text("#failed").contains("fails.yaml") && !browser.has("#drifted a"));

    browser.press("nav a[href='/runs']");
    browser.wait_until(
        "document.querySelectorAll('.runs li').length === 5 && location.pathname === '/runs'",
    );
    look(&mut browser, "history");
    browser.fill("[name=user]", "ci");
    browser.fill("[name=plan]", "nightly.yaml");
    browser.press("[name=plan]");
    browser.wait_until("document.querySelectorAll('.runs li').length === 2");
    browser.press("nav a[href='/audit']");
    browser.wait_for_text(".entries", "ci@token · preview plans/nightly.yaml");
    look(&mut browser, "audit");
    browser.open(&format!("{}/runs/nothing", server.url));
    look(&mut browser, "missing");
    browser.press("form[action='/logout'] button");
    browser.wait_for_text("h1", "Sign in");
    look(&mut browser, "sign-in");
}

#[test]
#[ignore = "needs root and Chromium"]
fn the_readme_serves_the_tour_with_no_set_up() {
    let readme = std::fs::read_to_string(sortie_tests::repository().join("README.md")).unwrap();
    assert!(readme.contains("cargo run -- serve plans/tour.yaml"));
    let stage = Stage::new();
    stage.project.write(
        "plans/tour.yaml",
        std::fs::read(sortie_tests::repository().join("plans/tour.yaml")).unwrap(),
    );
    let server = Server::start(&stage.project, &["plans/tour.yaml"]);
    let mut browser = signed_in(&server);
    browser.press("a.primary");
    browser.press("a[href^='/launch']");
    browser.press("button[name=run]");
    browser.wait_for_text("#summary", "5 ok");
    browser.wait_until("document.title.startsWith('Ok')");
    browser.wait_for_text("#outputs", "serving 1.10 on schema 42");
    look(&mut browser, "tour");
}
