//! Tags, empty text and the words for booleans.

use sortie_plan::Action;

use crate::support::{assert_codes, node, project, step, steps};

#[test]
fn a_leading_exclamation_mark_is_never_dropped() {
    let block = |keys: &str| project(&format!("targets: web\nsteps:\n  - run: x\n    {keys}\n"));
    for keys in
        ["unless: ! test -f /x", "stdin: !include a.txt", "env: !vault {A: b}", "retry: !!int 2"]
    {
        assert_eq!(block(keys).codes(), ["yaml::unknown_tag"], "{keys}");
    }
    for keys in ["unless: '! test -f /x'", "stdin: !!str 1", "stdin: !unsafe '{{'"] {
        assert!(block(keys).errors().is_empty(), "{keys}");
    }
    let unused = "x-a: &a !other b\ninventory: {all: {vars: {a: !vault b}}}\ntargets: web\n";
    assert!(project(&format!("{unused}steps: [{{run: x}}]")).errors().is_empty());
    let used = project(&format!("{unused}steps: [{{run: *a}}, {{run: *a}}]"));
    assert_eq!(used.codes(), ["yaml::unknown_tag"]);
}

#[test]
fn raw_covers_all_of_a_list_or_a_map() {
    let copy = "{content: '{{ 1 + 1 }}', dest: /x}";
    for list in [
        format!("{{id: a, copy: !raw {copy}}}"),
        format!("!raw {{id: a, copy: {copy}}}"),
        format!("{{steps: !raw [{{id: a, copy: {copy}}}]}}"),
    ] {
        let program = steps(&list).program();
        let Action::State(copy) = &step(&program, "a").action else { panic!() };
        let text = copy.file_content().unwrap();
        assert_eq!(text.as_literal(), Some("{{ 1 + 1 }}"), "{list}");
    }
    let plan = "targets: web\nvars: !raw {a: {'{{.Id}}': '{{.Name}}'}}\nsteps: [{run: x}]";
    assert!(project(plan).errors().is_empty());
}

#[test]
fn only_content_may_be_empty() {
    let keys = ["name", "tags", "cwd", "shell", "lock", "creates", "marker", "unless", "delegate"];
    for key in keys {
        assert_codes(&[(&format!("{{run: x, {key}: ''}}"), "invalid_value")]);
    }
    let refused = [
        "{script: ''}",
        "{plan: ''}",
        "{approve: ' '}",
        "{copy: {src: '', dest: /x}}",
        "{copy: {content: x, dest: ''}}",
        "{file: {path: '', state: absent}}",
        "{line: {path: /x, match: '', state: absent}}",
        "{package: {name: []}}",
        "{package: [a, '']}",
        "{run: ['', a]}",
        "{service: {name: '', state: started}}",
    ];
    assert_codes(&refused.map(|list| (list, "invalid_value")));
    let accepted = [
        "{run: x, stdin: '', env: {A: ''}, tags: []}",
        "{copy: {content: '', dest: /x}}",
        "{line: {path: /x, line: ''}}",
        "{print: ''}",
        "{run: [a, '']}",
    ];
    assert_codes(&accepted.map(|list| (list, "")));
}

#[test]
fn a_boolean_is_any_of_its_words_in_any_case() {
    for (word, flag) in [("yes", true), ("ON", true), ("True", true), ("No", false), ("off", false)]
    {
        let keys = ["if", "barrier", "allow_failure", "sensitive", "read_only", "sudo"];
        let keys = keys.map(|key| format!("{key}: {word}")).join(", ");
        let program = steps(&format!("{{id: a, run: x, {keys}}}")).program();
        let (node, step) = (node(&program, "a"), step(&program, "a"));
        let holds = step.condition.as_ref().unwrap().holds(&().into()).unwrap();
        let sudo = step.settings.sudo.as_ref().unwrap().fixed() != Some(&sortie_plan::Sudo::No);
        let read = [holds, node.barrier, node.allow_failure, step.sensitive, step.idempotent, sudo];
        assert_eq!(read, [flag; 6], "{word}");
    }
}
