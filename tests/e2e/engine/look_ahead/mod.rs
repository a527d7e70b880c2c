//! Probes that are sent before their step's turn save round trips, and change no result.

mod differential;

use serde_json::Value;
use sortie_fleet::{Fleet, Sh, Sudo};

use super::Stage;

/// The debug log has this for each probe that needed no request.
const ANSWERED: &str = "the probe was answered ahead";

impl Stage {
    /// Sets a plan whose steps work in a folder that all hosts share.
    fn in_shared_folder(&self, steps: &str) {
        let (cwd, steps) = (self.fleet.shared().display(), sortie_tests::unindent(steps));
        self.set_plan(&format!("targets: all\ncwd: {cwd}\nsteps:\n{steps}"));
    }

    /// Returns the report, and how many probes were answered ahead.
    #[track_caller]
    fn run_logged(&self, flags: &[&str]) -> (Value, usize) {
        let finished = self.command(flags).env("SORTIE_LOG", "debug").run().success();
        (finished.json(), finished.stderr.matches(ANSWERED).count())
    }
}

fn changed(report: &Value, host: &str, step: &str) -> bool {
    report["hosts"][host]["steps"][step]["changed"].as_bool().unwrap()
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_converged_plan_takes_few_round_trips_and_a_small_change_takes_one() {
    const PLAN: &str = "
        targets: all
        params: {count: {type: int}}
        steps:
          - foreach: range(params.count)
            steps:
              - {id: a, copy: {content: a, dest: 'a{{ item }}'}}
              - {if: not steps.a.failed, sudo: true, line: {path: /etc/b, line: 'b{{ item }}'}}
              - {plan: folder.yaml, with: {name: 'c{{ item }}'}}
              - {if: false, run: note never}
          - steps: [{user: {name: root}}, {stat: /etc}]
            on_change: [{run: note never}]
          - file: {path: last, state: file}
    ";
    let fleet = Fleet::builder().own_files().sudo(Sudo::NoPassword).relay().start();
    let stage = Stage::on(fleet, PLAN);
    let folder =
        "params: {name: {}}\nsteps: [{file: {path: '{{ params.name }}', state: directory}}]";
    stage.project.write("folder.yaml", folder);
    let round_trips = |flags: &[&str]| {
        let before = stage.fleet.relay().counts().round_trips;
        stage.command(flags).run().success();
        stage.fleet.relay().counts().round_trips - before
    };
    round_trips(&["count=20"]);
    let one = round_trips(&["count=1"]);
    for flags in [&["count=20"][..], &["count=20", "--dry-run"]] {
        let twenty = round_trips(flags);
        assert!(twenty < one + 15, "{one} round trips for 3 actions, and {twenty} for 60");
    }
    assert_eq!(stage.notes("host1"), "");

    stage.set_plan(
        "targets: all\nsteps: [{foreach: range(20), line: {path: new, line: 'x{{ item }}'}}]",
    );
    let (_, answered) = stage.run_logged(&[]);
    assert_eq!(answered, 39, "each change brings its own check and the next probe");
}

#[test]
fn an_answer_is_not_used_across_a_change_or_a_command() {
    let stage = Stage::new(1, "");
    for between in
        ["run: echo 2 >f", "copy: {content: '2', dest: f}", "file: {path: f, state: absent}"]
    {
        let wanted = "copy: {content: '1', dest: f}";
        stage.in_shared_folder(&format!("- {wanted}\n- {between}\n- {{id: last, {wanted}}}"));
        assert!(changed(&stage.run(0), "host1", "last"), "{between}");
        assert_eq!(stage.project.read(stage.shared("f")), "1", "{between}");
    }
}

#[test]
fn an_answer_is_not_used_across_anything_that_waits() {
    let stage = Stage::new(2, "");
    let answered = |steps: &str| {
        stage.in_shared_folder(&format!("- {{id: first, stat: .}}\n{steps}"));
        stage.run_logged(&[]).1
    };
    assert_eq!(answered("- print: x\n- steps: [{stat: .}]\n- stat: ."), 4);
    let holds_late = "steps.first.status == 'ok'";
    for waiting in [
        "{barrier: true, print: x}",
        "{concurrency: 1, print: x}",
        "{concurrency: 1, steps: [{print: x}]}",
        "{batches: 1, print: x}",
        "{once: true, print: x}",
        "{splay: 1ms, print: x}",
        "{busy: 'false', concurrency: 2, print: x}",
        "{unless: 'false', print: x}",
        "{unless: 'true', steps: [{print: x}]}",
        "{marker: 'mark-{{ run.id }}', steps: [{print: x}]}",
        "{wait: 1ms}",
        "{delegate: localhost, run: 'true'}",
        "{delegate: localhost, stat: .}",
        "{if: false, barrier: true, print: x}",
        "{steps: [{print: x}], always: [{concurrency: 1, print: x}]}",
        "{steps: [{print: x}, {needs: [], concurrency: 1, print: x}]}",
        "{steps: [{print: x}], retry: {attempts: 2, delay: 1ms, until: result.attempts == 2}}",
    ] {
        assert_eq!(answered(&format!("- {waiting}\n- stat: .")), 0, "{waiting}");
        let wrongly_guessed = format!("- {{if: {holds_late}, steps: [{waiting}]}}\n- stat: .");
        assert_eq!(answered(&wrongly_guessed), 0, "{wrongly_guessed}");
    }
    let fails_late = "{if: steps.a.ok and steps.a.value.nothing > 1, print: x}";
    let retried = format!(
        "- {{allow_failure: true, retry: {{attempts: 2, delay: 1ms}}, steps: [{{id: a, print: x}}, {fails_late}]}}"
    );
    assert_eq!(answered(&format!("{retried}\n- stat: .")), 0);
    for key in ["barrier: true", "concurrency: 1", "targets: host1", "unless: 'false'"] {
        assert_eq!(answered(&format!("- {{{key}, stat: .}}")), 0, "{key}");
    }
}

#[test]
fn wrong_guesses_and_costly_probes_are_not_repeated() {
    let stage = Stage::new(1, "");
    stage.in_shared_folder(
        "
        - {id: first, stat: .}
        - vars: {name: '{{ steps.first.status }}'}
          foreach: range(20)
          stat: '{{ vars.name }}{{ item }}'
        ",
    );
    let (_, answered) = stage.run_logged(&[]);
    assert!(answered >= 16, "only {answered} were answered once the result was known");

    stage.project.write(stage.shared("large"), vec![0; 2 << 20]);
    for program in ["find", "sha256sum"] {
        let counting = format!("#!/bin/sh\nnote {program}\nexec /usr/bin/{program} \"$@\"\n");
        stage.project.write(stage.shared("bin").join(program), counting);
    }
    stage.in_shared_folder(
        "
        - file: {path: new, state: directory}
        - stat: {path: large, checksum: true}
        - find: {path: new}
        ",
    );
    stage.run(0);
    assert_eq!(stage.notes("host1"), "sha256sum, find");

    stage.in_shared_folder("- {foreach: range(10), find: {path: new}}");
    let log = stage.command(&[]).env("SORTIE_LOG", "debug").run().success().stderr;
    assert_eq!(log.matches("looking ahead").count(), 1, "{log}");
}

#[test]
fn a_guess_leaves_no_trace_in_what_later_steps_evaluate() {
    let stage = Stage::new(1, "");
    stage.project.write("source", "old");
    let plan = "
        targets: localhost
        vars: {stamp: '{{ now() }}'}
        steps:
          - {id: first, copy: {content: new, dest: source}}
          - {if: not steps.first.changed, copy: {content: '{{ vars.stamp }}', dest: never}}
          - copy: {src: source, dest: copied}
          - {plan: write.yaml, with: {text: '{{ steps.first.changed }}'}}
    ";
    stage.set_plan(plan);
    let write = "params: {text: {type: bool}}\nsteps: [{copy: {content: 'is {{ params.text }}', dest: result}}]";
    stage.project.write("write.yaml", write);
    stage.project.run(["run", "plan.yaml", "--events", "-"]).success().lacks("input_pinned");
    assert_eq!(["copied", "result"].map(|name| stage.project.read(name)), ["new", "is true"]);
    assert!(!stage.project.exists("never"));
}

#[test]
fn a_later_probe_that_hangs_or_fails_does_not_stop_the_step_that_cures_it() {
    let stage = Stage::new(1, "");
    let hanging = "#!/bin/sh\ncase $* in *late*) [ -e cured ] || await never ;; esac\nexec /usr/bin/stat \"$@\"\n";
    stage.project.write(stage.shared("bin/stat"), hanging);
    stage.project.write(stage.shared("late"), "");
    stage.in_shared_folder(
        "
        - {timeout: 4s, copy: {content: x, dest: cured}}
        - {id: late, stat: late}
        ",
    );
    assert_eq!(stage.run(0)["hosts"]["host1"]["steps"]["late"]["value"]["exists"], true);

    stage.in_shared_folder(
        "
        - stat: .
        - {id: broken, allow_failure: true, file: {path: late, owner: nobody-at-all}}
        - stat: late
        ",
    );
    let report = stage.run(0);
    let failure = &report["hosts"]["host1"]["steps"]["broken"]["failure"];
    assert_eq!(failure["message"], "the host has no user named nobody-at-all");
}

#[test]
#[ignore = "needs an SSH fleet"]
fn small_files_arrive_whole_and_are_found_again_with_every_shell() {
    let bytes: Vec<u8> = (0..=255).chain(*b"\\c\\0101%s'\x001\n\n").collect();
    for sh in Sh::ALL {
        let stage = Stage::on(Fleet::builder().own_files().sh(sh).start(), "");
        stage.project.write("bytes", &bytes);
        stage.set_plan(
            "
            targets: all
            steps:
              - file: {path: real/deep, state: directory, mode: '0700'}
              - file: {path: link, target: real/deep}
              - id: copies
                foreach: ['a', \"it's\\nodd\", 'link/b', 'real/../c', 'new/d', '-e']
                copy: {src: bytes, dest: '{{ item }}'}
            ",
        );
        stage.run(0);
        let host = stage.fleet.host("host1");
        for name in ["a", "it's\nodd", "real/deep/b", "c", "new/d", "-e"] {
            assert_eq!(host.read_bytes(host.home().join(name)), bytes, "{name} with {sh:?}");
        }
        let (report, answered) = stage.run_logged(&[]);
        assert_eq!((&report["changed"], answered), (&false.into(), 7), "{sh:?}");
    }
}
