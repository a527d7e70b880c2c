//! What templates make of a secret is masked, and the ordinary text beside it is not.

use serde_json::Value;
use sortie_fleet::Fleet;
use sortie_tests::Project;

use super::{project, run_in_every_way};

const PASSWORD: &str = "it's: #xyzzy2";

/// What `print` shows of each expression, each in a run of its own so that none masks for another.
fn shown(secret: &str, expression: &str) -> String {
    let print = Value::from(format!("<{{{{ {expression} }}}}>"));
    let plan = format!(
        "targets: localhost\nsecrets: {{pw: {{env: PW}}}}\nsteps: [{{id: p, print: {print}}}]"
    );
    let project = Project::new().plan(&plan).env("PW", secret);
    let report = project.run(["run", "plan.yaml", "--json"]).success().json();
    let shown = report["hosts"]["localhost"]["steps"]["p"]["stdout"].as_str().unwrap();
    shown[1..shown.len() - 1].to_owned()
}

#[test]
fn filters_methods_and_slices_hide_only_what_came_of_the_secret() {
    let cases = [
        ("{'user': 'admin', 'password': secrets.pw} | to_yaml", "user: admin\npassword: '***'\n"),
        ("{'a': {'b': secrets.pw}} | to_json | to_json", r#""{\"a\": {\"b\": \"***\"}}""#),
        ("secrets.pw | hash('sha256')", "***"),
        ("secrets.pw | upper | reverse", "***"),
        ("secrets.pw | replace('#', '-')", "***"),
        ("secrets.pw | regex_escape", "***"),
        ("secrets.pw | escape", "***"),
        ("('key: ' ~ secrets.pw ~ '\nport: 5432') | upper | indent(2)", "KEY: ***\n  PORT: 5432"),
        ("('x' * 600 ~ secrets.pw) | b64encode", "***"),
        ("[secrets.pw, 'plain'] | map('title') | join(' ')", "*** Plain"),
        ("secrets.pw | list | join('-')", "***"),
        ("secrets.pw | map('upper') | join", "***"),
        ("secrets.pw | select | list", "***"),
        ("secrets.pw | reject('eq', 'x') | join(' ')", "***"),
        ("secrets.pw | rejectattr('0', 'eq', 'x') | join", "***"),
        ("['plain', secrets.pw] | reject('eq', secrets.pw) | join", "plain"),
        ("'%(pw).9s' | format(pw=secrets.pw)", "***"),
        ("secrets.pw | batch(3) | map('join') | list", "***"),
        ("secrets.pw.upper()", "***"),
        ("secrets.pw.split('#')[1]", "***"),
        ("secrets.pw[3:]", "***"),
        ("secrets.pw[::-1]", "***"),
        ("(secrets.pw ~ ' and more')[-8:]", "and more"),
        ("(secrets.pw ~ '\nordinary') | lines | last", "ordinary"),
        ("secrets.pw | length", "13"),
        ("(secrets.pw != '') | string | upper", "TRUE"),
        ("secrets.pw.startswith('it')", "true"),
        ("secrets.pw | ternary('present', 'absent') | upper", "PRESENT"),
    ];
    let found = cases.map(|(expression, _)| (expression, shown(PASSWORD, expression)));
    let wrong = found.iter().zip(cases).filter(|((_, shown), (_, wanted))| shown != wanted);
    let wrong: Vec<_> = wrong.collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn the_fields_of_a_secret_document_are_masked_and_those_round_a_secret_are_not() {
    let document = r#"{"token": "xyzzy-token", "pin": 482913, "tls": true}"#;
    assert_eq!(
        shown(document, "secrets.pw | from_json | to_yaml"),
        "token: ***\npin: ***\ntls: true\n"
    );
    assert_eq!(shown("eHl6enktdG9rZW4=", "secrets.pw | b64decode"), "***");
    assert_eq!(
        shown("xyzzy", "('{host: db.example.com, key: ' ~ secrets.pw ~ '}') | from_yaml"),
        r#"{"host": "db.example.com", "key": "***"}"#
    );
    assert_eq!(shown("x1", "[secrets.pw | md5, 'box1 one' | upper] | join(' ')"), "*** BOX1 ONE");
}

#[test]
fn a_list_of_a_secrets_characters_is_masked_as_a_value_too() {
    let plan = "{targets: localhost, secrets: {pw: {env: PW}}, steps: [{id: p, print: '{{ secrets.pw | list }}'}]}";
    let project = Project::new().plan(plan).env("PW", PASSWORD);
    let report = project.run(["run", "plan.yaml", "--json"]).success().json();
    let result = &report["hosts"]["localhost"]["steps"]["p"];
    assert_eq!([&result["stdout"], &result["value"]], ["***"; 2]);
}

#[test]
#[ignore = "needs the program script"]
fn what_is_made_of_sensitive_output_and_of_passwords_is_kept_nowhere() {
    let fleet = Fleet::any(1);
    let project = project(
        &fleet,
        r#"
        secrets: {pw: {env: PW}, document: {env: DOCUMENT}}
        vars: {lowered: "{{ secrets.pw | lower }}"}
        steps:
          - {id: make, run: cat token, sensitive: true, read_only: true}
          - run: echo {{ steps.make.stdout | lower }} {{ vars.lowered }} >got
          - run: echo {{ host.vars.ansible_password | lower }} {{ host.vars.lowered }} >>got
          - run: cat got
          - print: "{{ host.vars }}"
          - {foreach: "hosts('all')", run: "true"}
          - {print: "{{ secrets.document | from_yaml }}", allow_failure: true}
        "#,
    )
    .env("PW", "PW-XYZZY")
    .env("DOCUMENT", "{xyzzy-key: 1, xyzzy-key: 2}")
    .file(
        "group_vars/all.yaml",
        "ansible_password: LOGIN-XYZZY\nlowered: '{{ ansible_password[2:] | lower }}'\n\
         unread: '{{ ansible_password[4:] | lower }}'\n",
    );
    project.write(fleet.shared().join("token"), "MADE-XYZZY");
    run_in_every_way(&project, 0);
    assert_eq!(
        project.read(fleet.shared().join("got")),
        "made-xyzzy pw-xyzzy\nlogin-xyzzy gin-xyzzy\n"
    );
}

fn local(steps: &str) -> Project {
    let project = Project::new();
    let folder = project.path("");
    let header =
        format!("targets: localhost\ncwd: {}\nsecrets: {{pw: {{env: PW}}}}", folder.display());
    project.plan(&format!("{header}\nsteps:{steps}"))
}

#[test]
fn what_a_finished_or_filtered_step_made_of_a_secret_is_masked() {
    let project = local(
        r#"
  - {foreach: [a, b], run: "echo {{ (item ~ secrets.pw) | upper }} >>made"}
  - run: cat >>made
    stdin: "{{ {'password': secrets.pw} | to_yaml }}"
  - run: test -e gate
  - {id: show, run: cat made}"#,
    )
    .env("PW", PASSWORD);
    project.run(["run", "plan.yaml"]).code(1);
    project.write("gate", "");
    for command in [&["resume"][..], &["run", "plan.yaml", "--steps", "show"]] {
        let report = project.sortie(command).arg("--json").run().success().json();
        let shown = &report["hosts"]["localhost"]["steps"]["show"]["stdout"];
        assert_eq!(shown.as_str().unwrap().trim_end(), "***\n***\npassword: '***'");
    }
}

#[test]
fn parse_masks_the_fields_of_a_secret_and_not_those_beside_it() {
    let project = local(
        r#"
  - {id: json, run: 'echo "$PW"', env: {PW: "{{ secrets.pw }}"}, parse: json}"#,
    )
    .env("PW", r#"{"user": "xyzzy-user", "key": "xyzzy-key"}"#);
    let value = || {
        let report = project.run(["run", "plan.yaml", "--json"]).success().lacks("xyzzy").json();
        report["hosts"]["localhost"]["steps"]["json"]["value"].to_string()
    };
    assert_eq!(value(), r#"{"user":"***","key":"***"}"#);
    let plan = project.read("plan.yaml").replace("$PW", "[plain, $PW]");
    project.write("plan.yaml", plan.replace("parse: json", "parse: yaml"));
    assert_eq!(value(), r#"["plain",{"user":"***","key":"***"}]"#);
}
