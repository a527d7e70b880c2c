use std::time::Duration;

use sortie_inventory::LoadOptions;

use crate::support::{Project, first_error, select, var};

#[test]
fn what_a_program_prints_is_only_data() {
    let project = Project::new(&[("group_vars/web.yml", "copy: '{{ note }}!'")]);
    project.script(
        "list",
        r#"echo '{"web": ["a"], "_meta": {"hostvars": {"a": {"note": "{{ 7 * 7 }}"}}}}'"#,
    );
    let inventory = project.load(&["list"]).unwrap();
    assert_eq!(var(&inventory, "a", "copy").unwrap(), "{{ 7 * 7 }}!");
}

#[test]
fn a_program_that_fails_is_an_error() {
    for (script, cause) in [
        ("echo '{\"web\": [\"a\"]}'; echo token expired >&2; exit 3", "3:\ntoken expired"),
        ("kill -9 $$", "signal: 9"),
        ("true", "printed nothing"),
        ("echo 'web: {hosts: {a: }}'", "valid JSON"),
        ("echo '{\"web\": [\"a\"'", "valid JSON"),
        ("echo '{\"error\": \"no credentials\"}'", "expected a group"),
        ("echo '{\"error\": {\"code\": 403}}'", "no key `code`"),
        ("echo null", "JSON object"),
        ("[ $1 = --list ] && echo '{\"web\": [\"a\"]}'", "--host a` failed"),
    ] {
        let project = Project::new(&[]);
        project.script("list", script);
        let error = first_error(project.load(&["list"]));
        assert!(error.message.contains(cause), "{script}: {error}");
    }
}

#[test]
fn a_program_that_hangs_times_out() {
    for script in ["exec sleep 600", "echo '{}'; exec sleep 600 >&-"] {
        let project = Project::new(&[]);
        project.script("list", script);
        let options = LoadOptions { timeout: Duration::from_millis(100), ..LoadOptions::default() };
        assert!(
            first_error(project.load_with(&["list"], &options))
                .message
                .contains("did not finish within 100ms")
        );
    }
}

#[test]
fn an_executable_bit_alone_does_not_make_a_program() {
    let project = Project::new(&[("hosts", "[web]\na\n")]);
    std::fs::set_permissions(
        project.path("hosts"),
        std::os::unix::fs::PermissionsExt::from_mode(0o755),
    )
    .unwrap();
    assert_eq!(select(&project.load(&["hosts"]).unwrap(), "web").unwrap(), "a");
}

#[test]
fn any_character_that_json_allows_arrives() {
    let note = "a\u{7F}\u{82}\u{85} \u{2028}\u{FEFF}\u{FFFF}";
    let answer = serde_json::json!({"web": ["a"], "_meta": {"hostvars": {"a": {"note": note}}}});
    let project = Project::new(&[("answer", &answer.to_string())]);
    project.script("list", "cat \"$(dirname \"$0\")/answer\"");
    let inventory = project.load(&["list"]).unwrap();
    assert_eq!(crate::support::var(&inventory, "a", "note").unwrap(), note);
}
