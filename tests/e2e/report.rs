//! `sortie report`, as a real browser shows it.

use regex::Regex;
use sortie_fleet::require;
use sortie_tests::Project;

const MARKUP: &str = "</script></pre><img src=x onerror=document.title=1><!--";

const PLAN: &str = r#"
    description: <b>bold</b>
    params: {words: {type: string}}
    inventory: {all: {vars: {sortie_connection: local}, hosts: {"web[1:3]": }}}
    targets: all
    max_failures: 1
    steps:
      - {id: flaky, name: <i>flaky</i>, run: 'test -e {{ host.name }} || { touch {{ host.name }}; exit 1; }', retry: {delay: 10ms}}
      - id: roll
        batches: [1, 2]
        run: printf '%s\033[2J' {{ params.words }} >&2; test {{ host.name }} != web3
    finally: [{print: done}]
"#;

/// The page after its script has run, less the scripts.
fn rendered(project: &Project, search: &str) -> String {
    // In a network of its own, since the browser would call home.
    let browser = project
        .command(require("unshare", "util-linux"))
        .arg("--net")
        .arg(require("chromium", "chromium"));
    let flags = [
        "--headless",
        "--no-sandbox",
        "--disable-gpu",
        "--disable-background-networking",
        "--dump-dom",
    ];
    let address = format!("file://{}#{search}", project.path("run.html").display());
    let page = browser.args(flags).arg(address).run().success().stdout;
    Regex::new("(?s)<script.*?</script>").unwrap().replace_all(&page, "").into_owned()
}

fn rows(page: &str) -> Vec<String> {
    let row = Regex::new(r#"<tr><th>([^<]+)</th><td class="note">([^<]*)</td>"#).unwrap();
    row.captures_iter(page)
        .map(|found| format!("{} {}", &found[1], &found[2]).trim().to_owned())
        .collect()
}

#[test]
#[ignore = "needs root and Chromium"]
fn the_page_shows_failures_first_and_what_a_host_printed_stays_text() {
    let project = Project::new().plan(PLAN);
    project.run(["run", "plan.yaml", &format!("words={MARKUP}")]).code(1);
    project.run(["report", "-o", "run.html"]).success().stdout_is("");
    let source = project.read("run.html");
    assert_eq!(project.run(["report"]).success().stdout.trim_end(), source.trim_end());
    assert!(
        !source.contains('\x1b') && !source.contains("://"),
        "the page must be inert and self-contained"
    );
    for drawn in
        ["\"retried\"", "batch 2 of 2", "class=\"edge barrier\"", "along the critical path"]
    {
        assert!(source.contains(drawn), "no {drawn}");
    }

    let page = rendered(&project, "");
    assert_eq!(rows(&page), ["web3 failed", "web1 ok", "web2 ok", "(finally)"]);
    let failures = &page[page.find("id=\"failures\"").unwrap()..page.find("id=\"graph\"").unwrap()];
    assert!(
        failures.contains("roll failed on web3") && failures.contains("&lt;img src=x"),
        "{failures}"
    );
    let elements = Regex::new(r#"="[^"]*""#).unwrap().replace_all(&page, "");
    assert!(["<img", "<b>", "<i>"].iter().all(|tag| !elements.contains(tag)), "{page}");
    assert_eq!(rows(&rendered(&project, "WEB2")), ["web2 ok"]);
}

#[test]
#[ignore = "needs root and Chromium"]
fn a_large_fleet_is_shown_a_screenful_at_a_time_and_searched_whole() {
    let project = Project::new().plan(
        "
        inventory: {all: {hosts: {'web[00001:10000]': }}}
        targets: all
        max_failures: 1
        steps: [{assert: host.name != 'web09999'}]
    ",
    );
    project.run(["run", "plan.yaml"]).code(1);
    project.run(["report", "-o", "run.html"]).success();
    let first = rows(&rendered(&project, ""));
    assert_eq!((first.len(), first[0].as_str()), (100, "web09999 failed"));
    assert_eq!(rows(&rendered(&project, "web1")), ["web10000 ok"]);
}

#[test]
fn a_missing_run_or_an_unwritable_file_is_refused() {
    let project = Project::new();
    project.run(["report"]).code(2).stderr_has("no runs yet");
    project.run(["exec", "localhost", "--", "true"]).success();
    project
        .run(["report", "-o", "missing/run.html"])
        .code(2)
        .stderr_has("can't write missing/run.html");
}
