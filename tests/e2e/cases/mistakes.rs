//! A mistake in a test file is exit 2 with its place, from `test` and from `check`.

use sortie_tests::repository;

use super::{DEPLOY, project, test};

#[test]
fn each_mistake_is_shown_where_it_is_written() {
    let project = project(DEPLOY);
    #[rustfmt::skip]
    let rows = [
        ("given: [{step: helth, failed: true}]", "helth", "did you mean `health`?"),
        ("given: [{step: health, hosts: web9, failed: true}]", "web9", "web9"),
        ("given: [{step: drain, hosts: lb1, failed: true}]", "lb1", "the host that it works for"),
        ("given: [{step: health, exitcode: 1}]", "exitcode", "did you mean `exit_code`?"),
        ("given: [{step: health, exit_code: 256}]", "256", "at most 255"),
        ("given: [{exit_code: 1}]", "exit_code", "does nothing without `step`"),
        ("given: [{step: health}]", "{step", "gives nothing"),
        ("given: [{step: health, hosts: [], failed: true}]", "[]", "at least one item"),
        ("given: [{step: health, skipped: true}]", "health", "`skipped` does nothing"),
        ("given: [{step: health, approved: false}]", "health", "`approved` does nothing"),
        ("given: [{secrets: {tokn: a}}]", "tokn", "no secret `tokn`"),
        ("expect: {ran: {nope: web1}}", "nope", "no step `nope`"),
        ("expect: {that: true or steps.drian.ok}", "steps.drian", "drain"),
        ("expect: {that: steps.drain.okay}", "steps.drain", "okay"),
        ("expect: {status: good}", "good", "ok"),
        ("expect: {file: {health: a}}", "health", "has no file"),
        ("expect: {order: [drain]}", "[drain]", "at least two"),
        ("expect: {ran: {}}", "{ran", "expects nothing"),
        ("params: {version: 1, verson: 2}", "verson", "did you mean `version`?"),
    ];
    for (line, at, told) in rows {
        let usual = ["params: {version: 1}", "expect: {status: ok}"];
        let usual = usual.iter().filter(|it| it[..6] != line[..6]);
        let case = [&line].into_iter().chain(usual).copied().collect::<Vec<_>>().join("\n");
        let place = format!("plan.test.yaml:4:{}", line.find(at).unwrap() + 5);
        test(&project, &case).code(2).stderr_has(told).stderr_has(&place).stdout_is("");
        project.run(["check"]).code(2).stderr_has(&place);
    }
    test(&project, "expect: {status: ok}").code(2).stderr_has("give it in `params`");
    project.write("plan.test.yaml", "plan: gone.yaml\ncases: [{name: a, expect: {status: ok}}]");
    project.run(["test"]).code(2).stderr_has("plan.test.yaml:1:7");
}

#[test]
fn a_file_of_another_tool_is_left_alone() {
    let project = project(DEPLOY)
        .file("alerts.test.yaml", "rule_files: [a.yaml]\ntests: []\n")
        .file("list.test.yaml", "- a");
    test(&project, "params: {version: 1}\nexpect: {status: ok}").success();
    project.run(["check"]).success().stderr_has("1 plan, 1 inventory and 1 test file");
    project.write("hosts.test.yaml", "all: {hosts: {a: }}");
    project.run(["check", "hosts.test.yaml"]).success().stderr_has("1 inventory");
}

#[test]
fn the_schema_is_current_and_fits_the_shipped_test_files() {
    let schema = project(DEPLOY).run(["schema", "--test"]).success();
    let stored = std::fs::read_to_string(repository().join("schemas/test.json")).unwrap();
    assert!(stored == schema.stdout, "run `sortie schema --test > schemas/test.json`");
    let (mut schemas, mut compiler) = (boon::Schemas::new(), boon::Compiler::new());
    compiler.add_resource("test.json", schema.json()).unwrap();
    let index = compiler.compile("test.json", &mut schemas).unwrap();
    let fits = |text: &str| {
        let file: serde_json::Value = serde_yaml::from_str(text).unwrap();
        schemas.validate(&file, index).is_ok()
    };
    let files = walkdir::WalkDir::new(repository().join("plans")).into_iter().flatten();
    let files = files.filter(|file| file.path().to_string_lossy().ends_with(".test.yaml"));
    let fitting = files.map(|file| fits(&std::fs::read_to_string(file.path()).unwrap()));
    assert_eq!(fitting.map(|fits| assert!(fits)).count(), 15);
    assert!(!fits("{plan: a, cases: [{name: a, expect: {runs: {}}}]}"));
}
