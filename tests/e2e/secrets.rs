//! `secrets`, `sensitive` and inventory passwords: they reach the host, and nothing that we print or keep.

mod derived;
mod filtered;

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use sortie_fleet::{Fleet, require};
use sortie_tests::{Finished, Project, unindent};

/// Every secret here holds this, so that any part of one is noticed.
const TELLTALE: &str = "xyzzy";

/// Steps run in the folder that the hosts share with the test.
fn project(fleet: &Fleet, rest: &str) -> Project {
    let plan = format!("targets: all\ncwd: {}\n{}", fleet.shared().display(), unindent(rest));
    Project::new().fleet(fleet).plan(&plan)
}

fn holds(bytes: &[u8], text: &str) -> bool {
    bytes.windows(text.len()).any(|window| window == text.as_bytes())
}

#[track_caller]
fn assert_no_file_tells(folder: &Path) {
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            assert_no_file_tells(&path);
        } else if path.is_file() {
            assert!(
                !holds(&fs::read(&path).unwrap(), TELLTALE),
                "{} holds a secret",
                path.display()
            );
        }
    }
}

/// Runs the plan in each way that shows something, and then looks at all that was kept.
#[track_caller]
fn run_in_every_way(project: &Project, code: i32) -> Finished {
    let run = |flags: &[&str]| project.sortie(["run", "plan.yaml"]).args(flags);
    run(&["--dry-run", "-v"]).run().lacks(TELLTALE);
    run(&["-v"]).run().code(code).lacks(TELLTALE).stderr_has("***");
    run(&["-v", "--events", "-"]).run().code(code).lacks(TELLTALE);
    run(&[]).terminal(200, 50).run().code(code).lacks(TELLTALE);
    let result = run(&["--json"]).run().code(code).lacks(TELLTALE);
    for command in
        [&["show"][..], &["show", "-v"], &["show", "--json"], &["runs"], &["plan", "plan.yaml"]]
    {
        project.run(command).lacks(TELLTALE).lacks("usage::");
    }
    project.run(["report"]).success().lacks(TELLTALE);
    assert_no_file_tells(&project.state());
    result
}

#[test]
#[ignore = "needs age"]
fn secrets_come_from_all_four_sources() {
    let fleet = Fleet::any(1);
    let project = project(
        &fleet,
        r#"
        secrets:
          a: {env: TOKEN}
          b: {file: token.txt}
          c: {command: tr a-z n-za-m <rot13.txt}
          d: {age: token.age}
          e: {age: armored.age}
        vars:
          all: "{{ secrets.a }} {{ secrets.b }} {{ secrets.c }} {{ secrets.d }} {{ secrets.e }}"
        steps:
          - {id: send, run: tee got, stdin: "{{ vars.all }}"}
          - {id: script, run: "echo {{ vars.all }} >&2"}
          - {id: shown, print: {all: "{{ vars.all }}"}}
          - {id: each, run: "echo {{ item }}", foreach: ["{{ secrets.a }}"]}
        outputs:
          token: "{{ secrets.a }}"
        "#,
    )
    .env("TOKEN", "env-xyzzy")
    .file("token.txt", "file-xyzzy\n")
    .file("rot13.txt", "pzq-klmml\n");
    let identity = project.home().join(".config/sortie/age.txt");
    project.write(&identity, project.command(require("age-keygen", "age")).run().success().stdout);
    for (text, flags) in [
        ("age-xyzzy\n", &["-o", "token.age"][..]),
        ("armored-xyzzy", &["--armor", "-o", "armored.age"]),
    ] {
        project
            .command(require("age", "age"))
            .args(["--encrypt", "-i"])
            .arg(&identity)
            .args(flags)
            .stdin(text)
            .run()
            .success();
    }
    let result = run_in_every_way(&project, 0).json();
    assert_eq!(
        project.read(fleet.shared().join("got")),
        "env-xyzzy file-xyzzy cmd-xyzzy age-xyzzy armored-xyzzy"
    );
    assert_eq!(result["hosts"]["host1"]["steps"]["send"]["stdout"], "*** *** *** *** ***");
    assert_eq!(result["hosts"]["host1"]["outputs"]["token"], "***");

    project.write("other.txt", project.command("age-keygen").run().success().stdout);
    let wrong_key =
        project.sortie(["run", "plan.yaml"]).env("SORTIE_AGE_IDENTITY", "other.txt").run();
    wrong_key.code(2).stderr_has("can't decrypt").lacks(TELLTALE);
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_secret_that_cannot_be_read_stops_the_run_before_it_connects() {
    let fleet = Fleet::builder().relay().start();
    let project = project(
        &fleet,
        r#"
        secrets:
          good: {env: TOKEN}
          unset: {env: NOT_SET}
          absent: {file: absent.txt}
          failing: {command: 'echo "half of $TOKEN" >&2; exit 3'}
          sealed: {age: plan.yaml}
        steps: [{run: cat, stdin: "{{ secrets }}"}]
        "#,
    );
    let refusal = project
        .env("TOKEN", "env-xyzzy")
        .run(["run", "plan.yaml", "--json"])
        .code(2)
        .lacks(TELLTALE);
    assert_eq!(
        refusal.stderr_has("half of ***").json()["diagnostics"].as_array().unwrap().len(),
        4
    );
    assert_eq!(fleet.relay().counts().total, 0);
}

#[test]
#[ignore = "needs the program script"]
fn an_awkward_secret_is_masked_however_it_is_quoted_or_cut() {
    let fleet = Fleet::any(1);
    let secret = "it's \"xyzzy\" $one\\\nsecond xyzzy line";
    let project = project(
        &fleet,
        r#"
        secrets: {key: {env: KEY}}
        env: {KEY: "{{ secrets.key }}"}
        steps:
          - run: |
              printf %s {{ secrets.key }} >got
              printf '%s\n' '{{ secrets.key }}' "{{ secrets.key }}"
              cat <<END
              {{ secrets.key }}
              END
          - run: printf '%s\n' "$KEY" | tail -n 1
          - run: printf '\377%s' "$KEY"
          - {run: "printf %s {{ secrets.key | tojson }}", parse: json}
          - {run: 'printf %s "$KEY"', parse: lines}
          - {run: 'yes "$KEY" | head -n 200', max_output: 61}
          - {run: 'yes "$KEY" | head -n 200', max_output: 99}
          - {run: 'printf %s "$KEY" >&2; exit 1'}
        "#,
    )
    .env("KEY", secret);
    run_in_every_way(&project, 1).lacks("_base64");
    assert_eq!(project.read(fleet.shared().join("got")), secret);
}

#[test]
fn a_secret_that_arrives_in_pieces_is_masked_live() {
    let fleet = Fleet::any(1);
    let project = project(
        &fleet,
        r#"
        secrets: {key: {env: KEY}}
        steps:
          - env: {KEY: "{{ secrets.key }}"}
            run: |
              printf 'begun\nkey=%s' "${KEY%-*}"
              until [ -e go ]; do sleep 0.05; done
              printf -- '-%s.\n' "${KEY#*-}"
        "#,
    )
    .env("KEY", "xyzzy1-xyzzy2");
    let mut running =
        project.sortie(["run", "plan.yaml", "-v", "--events", "events.jsonl"]).spawn();
    running.wait_for_output("begun");
    project.write(fleet.shared().join("go"), "");
    running.wait().success().stderr_has("key=***.").lacks(TELLTALE);
    assert!(!project.read("events.jsonl").contains(TELLTALE));
}

#[test]
#[ignore = "needs the program script"]
fn the_output_of_a_sensitive_step_is_a_secret_from_then_on() {
    let fleet = Fleet::any(2);
    let project = project(
        &fleet,
        r#"
        steps:
          - {id: make, run: 'cat token; cat token >&2', sensitive: true, read_only: true}
          - {id: parsed, run: cat token.json, parse: json, sensitive: true, read_only: true}
          - {id: use, run: "echo {{ steps.make.stdout }} {{ steps.parsed.value.key }} | tee got-{{ host.name }}", shell: bash}
          - {id: fails, run: cat other; exit 1, sensitive: true, retry: {attempts: 2, delay: 1ms}, allow_failure: true}
          - {id: unparsed, run: cat other.yaml, parse: yaml, sensitive: true, allow_failure: true}
          - sensitive: true
            steps: [{id: inner, run: cat third}]
        "#,
    );
    let files = [
        ("token", "made-xyzzy\n"),
        ("token.json", r#"{"key": "field-xyzzy"}"#),
        ("other", "other-xyzzy\n"),
        ("other.yaml", "{dup-xyzzy: 1, dup-xyzzy: 2}"),
        ("third", "third-xyzzy"),
    ];
    files.iter().for_each(|(name, text)| project.write(fleet.shared().join(name), text));
    let result = run_in_every_way(&project, 0).json();
    assert_eq!(project.read(fleet.shared().join("got-host2")), "made-xyzzy field-xyzzy\n");
    assert_eq!(result["hosts"]["host2"]["steps"]["use"]["stdout"], "*** ***\n");
}

#[test]
#[ignore = "needs the program script"]
fn a_diff_shows_neither_a_secret_nor_the_one_that_it_replaces() {
    let fleet = Fleet::any(1);
    let project = project(
        &fleet,
        r#"
        secrets: {key: {env: KEY}}
        vars: {changed: "{{ secrets.key | upper }}"}
        steps:
          - copy: {content: "key={{ secrets.key }}", dest: plain}
          - copy: {content: "key={{ vars.changed }}", dest: by-var}
          - {plan: inner.yaml, with: {key: "{{ vars.changed }}"}}
          - {copy: {content: "gone", dest: sensitive}, sensitive: true}
          - line: {path: line, match: ^key=, line: "key={{ secrets.key }}"}
          - run: echo {{ secrets.key }}
        "#,
    )
    .file("inner.yaml", "{params: {key: {type: string}}, steps: [{copy: {content: '{{ params.key }}', dest: by-param}}]}")
    .env("KEY", "new-xyzzy");
    for name in ["plain", "by-param", "by-var", "sensitive", "line"] {
        project.write(fleet.shared().join(name), "key=old-xyzzy\n");
        fs::set_permissions(fleet.shared().join(name), Permissions::from_mode(0o666)).unwrap();
    }
    run_in_every_way(&project, 0);
    assert_eq!(project.read(fleet.shared().join("by-var")), "key=NEW-XYZZY");
}

#[test]
#[ignore = "needs the program script"]
fn an_error_at_run_time_does_not_quote_a_secret() {
    let fleet = Fleet::any(1);
    let project = project(
        &fleet,
        r#"
        secrets: {key: {env: KEY}}
        steps:
          - {run: "echo {{ secrets.key }}"}
          - {wait: "{{ secrets.key }}", allow_failure: true}
          - {run: "true", delegate: "{{ secrets.key }}", allow_failure: true}
          - {run: "true", cwd: "{{ secrets.key }}", allow_failure: true}
          - {run: "true", foreach: "{{ secrets.key }}", allow_failure: true}
          - {run: "true", creates: "/{{ secrets.key }}/..", unless: "{{ secrets.key }}", allow_failure: true}
          - {run: "true", lock: "{{ secrets.key }}", concurrency: {max: 1, per: secrets.key}}
          - {assert: {that: "false", message: "it is {{ secrets.key }}"}}
        "#,
    )
    .env("KEY", "key-xyzzy");
    run_in_every_way(&project, 1).stdout_has("it is ***");
}

#[test]
#[ignore = "needs the program script"]
fn inventory_passwords_are_secrets() {
    let fleet = Fleet::any(1);
    let project = project(
        &fleet,
        "steps: [{run: 'echo {{ host.vars.ansible_password }} {{ host.vars | tojson }}'}]",
    )
    .file(
        "group_vars/all.yaml",
        "ansible_password: login-xyzzy\nansible_become_password: '{{ kept }}'\nkept: sudo-xyzzy\n",
    );
    run_in_every_way(&project, 0);
    for format in ["text", "json", "markdown"] {
        project
            .run(["plan", "plan.yaml", "--format", format])
            .success()
            .stdout_has("echo ***")
            .lacks(TELLTALE);
    }
    project
        .write("plan.yaml", "{targets: all, steps: [{wait: '{{ host.vars.ansible_password }}'}]}");
    for command in ["check", "plan", "run"] {
        project.run([command, "plan.yaml", "--json"]).code(2).stderr_has("***").lacks(TELLTALE);
    }
}

#[test]
#[ignore = "needs the program script"]
fn a_password_written_in_the_plan_is_not_quoted_or_journalled() {
    let plan = "{inventory: {all: {hosts: {a: {ansible_connection: local, ansible_password: in-xyzzy}}}}, targets: all, steps: [STEP]}";
    let project = Project::new().plan(
        &plan
            .replace("STEP", "{print: x, cwd: /}, {run: 'false {{ host.vars.ansible_password }}'}"),
    );
    run_in_every_way(&project, 1).stderr_has("useless_key");
    project.write("plan.yaml", plan.replace("STEP", "{rnu: x}"));
    for command in ["check", "plan", "run"] {
        project.run([command, "plan.yaml", "--json"]).code(2).lacks(TELLTALE);
    }
}

#[test]
#[ignore = "needs an SSH fleet"]
fn no_process_has_a_secret_among_its_arguments() {
    let fleet = Fleet::start(1);
    // Unique to this run, since every process on the machine is looked at.
    let secret = format!("argv-{}-{}", std::process::id(), fleet.port());
    let project = project(
        &fleet,
        r#"
        secrets: {key: {env: KEY}}
        env: {KEY: "{{ secrets.key }}"}
        steps:
          - {run: "x={{ secrets.key }}; . ./hold", stdin: "{{ secrets.key }}"}
          - {run: "x={{ secrets.key }}; . ./hold", timeout: 1h, shell: bash}
          - {run: "true", only_if: "x={{ secrets.key }}; . ./hold"}
          - {run: [sh, hold], stdin: "{{ secrets.key }}"}
          - {run: "x={{ secrets.key }}; . ./hold", delegate: localhost}
        "#,
    )
    .env("KEY", &secret);
    // Each step stops here until the test has looked.
    let hold = "n=$(ls | grep -c '^go' || :); test -n \"$KEY\"; : >\"at$n\"; until [ -e \"go$n\" ]; do sleep 0.05; done\n";
    project.write(fleet.shared().join("hold"), hold);
    let mut running = project.sortie(["run", "plan.yaml"]).spawn();
    for stop in 0..5 {
        running.wait_for_file(fleet.shared().join(format!("at{stop}")));
        let lines: Vec<Vec<u8>> = fs::read_dir("/proc")
            .unwrap()
            .filter_map(|entry| fs::read(entry.ok()?.path().join("cmdline")).ok())
            .collect();
        assert!(lines.iter().any(|line| holds(line, "sshd")), "the host's processes can't be seen");
        assert!(
            !lines.iter().any(|line| holds(line, &secret)),
            "a process shows the secret at stop {stop}"
        );
        project.write(fleet.shared().join(format!("go{stop}")), "");
    }
    running.wait().success();
}

#[test]
fn a_resume_reads_secrets_afresh() {
    let fleet = Fleet::any(1);
    let project = project(
        &fleet,
        r#"
        params: {note: {type: string}}
        secrets: {key: {file: key.txt}}
        steps:
          - {run: "echo {{ secrets.key }} >>got"}
          - {run: test -e open}
          - {run: "echo {{ secrets.key }} {{ params.note }} >>got"}
        "#,
    )
    .file("key.txt", "old-xyzzy");
    project.run(["run", "plan.yaml", "note=is-old-xyzzy"]).code(1).lacks(TELLTALE);
    assert_no_file_tells(&project.state());
    project.write("key.txt", "new-xyzzy");
    project.write(fleet.shared().join("open"), "");
    project.run(["resume"]).code(2).stderr_has("the param `note` was masked");
    project.run(["resume", "note=again"]).success().lacks(TELLTALE);
    assert_eq!(project.read(fleet.shared().join("got")), "old-xyzzy\nnew-xyzzy again\n");
}

#[test]
fn a_resume_never_takes_a_mask_for_a_value() {
    let sources = [
        ("{id: make, run: cat token, sensitive: true KEYS}", "steps.make.stdout"),
        ("{id: make, run: cat token KEYS}", "steps.make.stdout"),
        ("{id: make, run: cat token, parse: lines KEYS}", "steps.make.value[0]"),
        ("{id: make, run: 'cat {{ item }}', foreach: [token] KEYS}", "steps.make.items[0].stdout"),
        ("{id: make, plan: inner.yaml KEYS}", "steps.make.outputs.token"),
    ];
    let fleet = Fleet::any(1);
    let [got, open] = ["got", "open"].map(|name| fleet.shared().join(name));
    for (source, read) in sources {
        for keys in ["", ", idempotent: true"] {
            let source = source.replace(" KEYS", keys);
            let steps =
                format!("[{source}, {{run: test -e open}}, {{run: 'echo {{{{ {read} }}}} >got'}}]");
            let project = project(&fleet, &format!("secrets: {{key: {{env: KEY}}}}\nsteps: {steps}"))
                .file("inner.yaml", "{steps: [{id: make, run: cat token}], outputs: {token: '{{ steps.make.stdout }}'}}")
                .env("KEY", "key-xyzzy");
            project.write(fleet.shared().join("token"), "key-xyzzy");
            project.run(["run", "plan.yaml"]).code(1);
            project.write(&open, "");
            let resumed = project.run(["resume"]).lacks(TELLTALE);
            if keys.is_empty() {
                assert!(!project.exists(&got), "{source}\n{resumed}");
                resumed.code(2).stderr_has("`make`").stderr_has("mark it `idempotent: true`");
            } else {
                assert!(resumed.status.success(), "{source}\n{resumed}");
                assert_eq!(project.read(&got), "key-xyzzy\n", "{source}");
                fs::remove_file(&got).unwrap();
            }
            fs::remove_file(&open).unwrap();
        }
    }
}
