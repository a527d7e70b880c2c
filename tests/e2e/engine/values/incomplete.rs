//! Output that was cut, lost or is not UTF-8 is never used as if it were what the command printed.

use serde_json::Value;
use sortie_fleet::Fleet;

use crate::engine::{Stage, assert_failure, step};

/// Runs `steps`, and after them one step for each of `readers`. Gives the results of those.
fn results_of(steps: &str, readers: &[&str]) -> Vec<Value> {
    let numbered = readers.iter().enumerate();
    let lines: String = numbered
        .map(|(n, keys)| format!("  - {{id: r{n}, allow_failure: true, {keys}}}\n"))
        .collect();
    let stage = Stage::new(1, &format!("targets: all\nmax_output: 100\nsteps:\n{steps}\n{lines}"));
    stage.project.write(
        "inner.yaml",
        "{steps: [{id: a, run: seq 1000}], outputs: {all: '{{ steps.a.stdout }}'}}",
    );
    let report = stage.run(0);
    (0..readers.len()).map(|n| step(&report, "host1", &format!("r{n}")).clone()).collect()
}

const CUT: &str = r#"
  - {id: a, run: seq 1000; echo whole >&2}
  - {id: b, run: seq 1000 >&2; echo whole}
  - {id: each, foreach: [1, 1000], run: "seq {{ item }}"}
  - {id: again, foreach: steps.each.items, run: "echo {{ item.exit_code }}"}
  - {id: shown, print: "{{ steps.a.stdout }}"}"#;

#[test]
fn cut_output_cannot_be_read_by_any_way() {
    let expressions = [
        "steps.a.stdout",
        "steps.b.stderr",
        "steps.a",
        "steps.a | to_json",
        "steps.a.stdout | default('')",
        "steps.a.stdout is defined",
        "steps.a.get('stdout', '')",
        "steps.a.stdout[:3]",
        "'500' in steps.a.stdout",
        "steps.a.hosts.host1.stdout",
        "steps.each.items[1].stdout",
        "steps.again.items[1].item.stdout",
        "steps.each.items | map(attribute='stdout') | join",
        "steps.each.items | map(attribute='stdout', default='') | list",
        "steps.each.items | map(attribute='stdout') | select('search', '500') | list | length",
        "steps.each.items | map(attribute='stdout') | select('eq', '500') | list | length",
        "'500' in steps.each.items | map(attribute='stdout')",
        "steps.each.items | selectattr('stdout', 'contains', '500') | list | length",
        "'stdout' | extract(steps.a)",
        "steps.a.hosts | dict2items | table({'OUT': 'value.stdout'})",
        "steps.shown.value",
        "steps.shown.stdout",
    ];
    let mut readers: Vec<_> =
        expressions.iter().map(|it| format!("run: cat, stdin: \"{{{{ {it} }}}}\"")).collect();
    readers.extend(
        [
            r#"run: seq 1000, fail_if: "'500' in result.stdout""#,
            r#"run: seq 1000, changed_if: "'500' in result.stdout""#,
            r#"run: seq 1000, retry: {until: "'500' not in result.stdout"}"#,
            r#"run: "true", if: "'500' in steps.a.stdout""#,
            r#"run: "true", foreach: steps.a.stdout.split()"#,
            "run: seq 1000, parse: lines",
            "plan: inner.yaml",
        ]
        .map(String::from),
    );
    let readers: Vec<_> = readers.iter().map(String::as_str).collect();
    let passed = readers.iter().zip(results_of(CUT, &readers)).filter(|(_, result)| {
        let message = result["failure"]["message"].as_str().unwrap_or_default();
        !message.contains("is incomplete: it was longer than `max_output`")
    });
    let passed: Vec<_> = passed.collect();
    assert!(passed.is_empty(), "{passed:#?}");
}

#[test]
fn what_is_whole_beside_cut_output_can_be_read_and_print_shows_the_rest() {
    let results = results_of(
        CUT,
        &[
            r#"run: "echo {{ steps.a.stderr }} {{ steps.b.stdout }} {{ steps.a.exit_code }}""#,
            r#"run: "echo {{ steps.each.items[0].stdout }} {{ steps.again.items[1].stdout }}""#,
            r#"print: "{{ steps.a.stdout }}""#,
            r#"assert: {that: "false", message: "it said {{ steps.b.stderr }}"}"#,
        ],
    );
    assert_eq!(results[0]["stdout"], "whole whole 0\n");
    assert_eq!(results[1]["stdout"], "1 0\n");
    let shown = results[2]["value"].as_str().unwrap();
    assert!(shown.contains("bytes cut") && shown.ends_with("999\n1000"), "{shown}");
    assert_failure(&results[3], "it said 1\n2\n");
}

#[test]
fn print_says_so_when_what_it_shows_hides_the_cut() {
    let stage = Stage::new(
        1,
        r#"
        targets: all
        steps:
          - {id: a, run: seq 1000, max_output: 100}
          - {id: count, print: "{{ steps.a.stdout | lines | length }}"}
    "#,
    );
    let run = stage.project.run(["run", "plan.yaml"]).success();
    run.stderr_has("what `count` shows is made of incomplete output");
}

#[test]
#[ignore = "needs an SSH fleet"]
fn output_that_a_full_disk_lost_cannot_be_read() {
    let fleet = Fleet::builder().own_files().start();
    fleet.host("host1").sh("mount -t tmpfs -o size=64k,mode=1777 small /var/tmp");
    let plan =
        r#"{targets: all, steps: [{id: a, run: seq 100000, fail_if: "'x' in result.stdout"}]}"#;
    let project = sortie_tests::Project::new().fleet(&fleet).plan(plan);
    let report = project.run(["run", "plan.yaml", "--json"]).code(1).json();
    assert_failure(step(&report, "host1", "a"), "the host could not store all of it");
}

#[test]
fn a_resume_knows_which_stream_was_cut() {
    for is_format_1 in [false, true] {
        let stage = Stage::new(
            1,
            r#"
            targets: all
            steps:
              - {id: a, run: seq 1000 >&2; echo whole, max_output: 100}
              - run: test -e $FLEET_SHARED/open
              - run: note {{ steps.a.stdout }}
              - {id: use, run: "note {{ steps.a.stderr }}"}
        "#,
        );
        stage.run(1);
        if is_format_1 {
            let journal = rusqlite::Connection::open(stage.project.state().join("journal.db"));
            let strip = "UPDATE events SET event = json_remove(event, '$.result.stderr_loss') \
                         WHERE event LIKE '%stderr_loss%'";
            assert_eq!(journal.unwrap().execute(strip, []).unwrap(), 1);
        }
        stage.give("open");
        assert_failure(step(&stage.resume(1), "host1", "use"), "`max_output`");
        assert_eq!(stage.notes("host1"), "whole");
    }
}

#[test]
fn output_that_is_not_utf8_can_be_searched_and_shown_but_not_copied() {
    let steps = r#"
  - {id: a, run: 'printf "v1 caf\351"'}
  - {id: valid, run: 'printf "\357\277\275"'}
  - {id: shown, print: "{{ steps.a.stdout }}"}"#;
    let readers = [
        r#"if: "'caf' in steps.a.stdout", run: "echo {{ steps.a.stdout.split()[0] }}""#,
        r#"run: "echo {{ steps.valid.stdout }}""#,
        r#"print: "{{ steps.a.stdout }}""#,
        r#"run: "echo {{ steps.a.stdout }}""#,
        r#"run: cat, stdin: "{{ steps.a.stdout }}""#,
        r#"run: cat, stdin: "text {{ steps.a.stdout | upper }}""#,
        r#"run: cat, stdin: "{{ steps.a }}""#,
        r#"run: cat, stdin: "{{ steps.a.stdout | b64encode }}""#,
        r#"run: cat, stdin: "{{ steps.a.stdout | urlencode }}""#,
        r#"run: cat, stdin: "{{ steps.a.stdout | hash }}""#,
        r#"run: cat, stdin: "{{ [steps.a.stdout] | to_yaml }}""#,
        r#"run: cat, stdin: "{{ steps.shown.value }}""#,
        r#"run: "true", foreach: steps.a.stdout.split()"#,
        r#"run: 'printf "caf\351"', parse: lines"#,
    ];
    let results = results_of(steps, &readers);
    let printed: Vec<_> = results[..3].iter().map(|result| &result["stdout"]).collect();
    assert_eq!(printed, ["v1\n", "\u{fffd}\n", "v1 caf\u{fffd}"]);
    results[3..].iter().for_each(|result| assert_failure(result, "not UTF-8"));
}
