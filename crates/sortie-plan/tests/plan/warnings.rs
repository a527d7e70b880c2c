use crate::support::{codes, project};

#[test]
fn warnings_show_what_misleads() {
    let project = project(
        "targets: web
params: {unused: 1, name: x}
secrets: {token: {env: TOKEN}}
steps:
  - run: curl -u {{ secrets.token }} https://example.com
  - run: curl https://example.com/{{ params.name }} | tar -x
  - {if: host.vars.rack == 'a', concurrency: 1, steps: [{run: x}]}
  - {if: host.vars.rack == 'b', concurrency: 1, steps: [{run: x}]}
",
    );
    assert_eq!(project.program().warnings, project.checked());
    insta::assert_snapshot!(project.render(&project.checked()));
}

#[test]
fn each_warning_can_be_mended() {
    let plan = "targets: web
params: {name: x, shown: x}
vars: {auth: '{{ secrets.token }}', name: '{{ params.name }}'}
secrets: {token: {env: TOKEN}}
steps:
  - {name: 'As {{ params.shown }}', run: [login], stdin: '{{ vars.auth }}'}
  - run: echo {{ vars.name }}
  - {if: host.vars.rack == 'a', concurrency: 1, steps: [{run: x}]}
  - {if: host.vars.rack == 'b', concurrency: 1, barrier: true, steps: [{run: x}]}
";
    assert_eq!(codes(&project(plan).checked()), [""; 0]);
    let in_argv = plan.replace("[login]", "[login, '{{ vars.auth }}']");
    assert_eq!(codes(&project(&in_argv).checked()), ["secret_in_argument"]);
}
