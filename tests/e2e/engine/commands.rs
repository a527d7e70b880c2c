//! `run` and `script` with all their keys, and the settings that steps inherit.

use serde_json::json;
use sortie_fleet::{Fleet, Sudo};

use super::{Stage, assert_failure, statuses, step};

#[test]
fn a_commands_keys_decide_its_result() {
    let stage = Stage::new(
        1,
        r#"
        targets: all
        steps:
          - {id: argv, run: [printf, '%s|', 'a b', '$HOME', '{{ host.name }}']}
          - {id: stdin, run: cat, stdin: "one\ntwo\n", parse: lines}
          - {id: code, run: exit 3, ok_codes: [0, 3], changed_if: result.exit_code == 0}
          - {id: json, run: 'echo ''{"n": [1, 2]}''', parse: json, read_only: true}
          - {id: yaml, run: 'echo "n: {{ steps.json.value.n | sum }}"', parse: yaml}
          - {id: bytes, run: printf 'x\377'}
          - {id: refused, run: echo ERROR, fail_if: "'ERROR' in result.stdout", allow_failure: true}
          - {id: garbled, run: 'echo {', parse: json, allow_failure: true}
          - {id: errexit, run: "false\nnote late", allow_failure: true}
          - {id: pipefail, shell: bash, run: false | true, allow_failure: true}
          - {id: signal, run: kill -9 $$, allow_failure: true}
          - {id: cut, run: seq 10000, max_output: 100, parse: lines, allow_failure: true}
    "#,
    );
    let report = stage.run(0);
    let result = |key| step(&report, "host1", key);
    assert_eq!(result("argv")["stdout"], "a b|$HOME|host1|");
    assert_eq!(result("stdin")["value"], json!(["one", "two"]));
    assert_eq!(
        (&result("code")["exit_code"], &result("code")["changed"]),
        (&json!(3), &json!(false))
    );
    assert_eq!(
        (&result("json")["changed"], &result("yaml")["changed"]),
        (&json!(false), &json!(true))
    );
    assert_eq!(result("yaml")["value"], json!({"n": 3}));
    assert_eq!(result("bytes")["stdout_base64"], "eP8=");
    assert_failure(result("refused"), "`fail_if` holds");
    assert_failure(result("garbled"), "not JSON");
    assert_failure(result("errexit"), "code 1");
    assert_failure(result("pipefail"), "code 1");
    assert_eq!(result("signal")["signal"], 9);
    assert_failure(result("cut"), "was cut");
    let kept = result("cut")["stdout"].as_str().unwrap();
    assert!(
        kept.starts_with("1\n2\n") && kept.contains("bytes cut") && kept.ends_with("\n10000\n"),
        "{kept}"
    );
    assert_eq!(stage.notes("host1"), "");
}

#[test]
fn a_script_is_sent_as_it_is_but_for_windows_line_ends() {
    let stage = Stage::new(
        1,
        "
        targets: all
        steps:
          - {id: tool, script: {src: tool.sh, args: [a b, '{{ host.name }}']}}
          - script: ~/own.sh
    ",
    );
    stage.project.write(stage.project.home().join("own.sh"), "true");
    stage.project.write("tool.sh", "#!/bin/sh\r\necho '{{ x }}' \"$1\" \"$2\"\r\n");
    assert_eq!(step(&stage.run(0), "host1", "tool")["stdout"], "{{ x }} a b host1\n");
}

#[test]
#[ignore = "needs an SSH fleet"]
fn inner_settings_override_those_of_their_groups() {
    let fleet = Fleet::builder().own_files().sudo(Sudo::Password).password("open sesame").start();
    let stage = Stage::on(
        fleet,
        "
        targets: all
        steps:
          - {sudo: true, cwd: /etc, env: {A: outer, B: outer}, steps: [
              {id: inherited, run: echo $(id -un) $PWD $A $B},
              {id: own, sudo: nobody, cwd: /, env: {B: inner}, run: echo $(id -un) $PWD $A $B},
              {id: plain, sudo: false, run: id -un}]}
    ",
    );
    let report =
        stage.command(&[]).env("SORTIE_SUDO_PASSWORD", "open sesame").run().success().json();
    assert_eq!(step(&report, "host1", "inherited")["stdout"], "root /etc outer outer\n");
    assert_eq!(step(&report, "host1", "own")["stdout"], "nobody / outer inner\n");
    assert_eq!(step(&report, "host1", "plain")["stdout"], "ops\n");

    let report = stage.command(&[]).env("SORTIE_SUDO_PASSWORD", "wrong").run().code(1).json();
    assert_eq!(statuses(&report), "failed");
    assert_eq!(step(&report, "host1", "inherited")["failure"]["stage"], "sudo");
}

#[test]
fn a_timeout_ends_the_whole_tree_before_the_retry() {
    let stage = Stage::new(
        1,
        "
        targets: all
        steps:
          - id: slow
            run: note try; note-survivors; await never-given & echo $! >>$FLEET_SHARED/pids; wait
            timeout: 1s
            retry: {attempts: 2, delay: 10ms}
            allow_failure: true
          - run: test -s $FLEET_SHARED/pids; note-survivors
    ",
    );
    assert_failure(step(&stage.run(0), "host1", "slow"), "timed out after 1s");
    assert_eq!(stage.notes("host1"), "try, try");
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_slow_login_does_not_use_up_a_steps_timeout() {
    let stage = Stage::on(
        Fleet::builder().relay().start(),
        "
        targets: all
        steps:
          - {run: sleep 0.1; note ran, timeout: 5s}
          # The login is held up until an equal timeout, which started later, has expired.
          - {needs: [], delegate: localhost, run: await connecting}
          - {id: later, delegate: localhost, run: await never-given, timeout: 5s, allow_failure: true}
          - {delegate: localhost, run: give expired}
    ",
    );
    stage.fleet.relay().drop_silently();
    let mut running = stage.spawn();
    running.wait_until("a connection", || stage.fleet.relay().counts().total > 0);
    stage.give("connecting");
    running.wait_for_file(stage.shared("expired"));
    stage.fleet.relay().heal();
    assert_failure(step(&running.wait().success().json(), "host1", "later"), "timed out after 5s");
    assert_eq!(stage.notes("host1"), "ran");
}

#[test]
fn retries_follow_their_conditions() {
    let stage = Stage::new(1, "
        targets: all
        vars: {count: 'echo >>$FLEET_SHARED/$1; n=$(wc -l <$FLEET_SHARED/$1)'}
        steps:
          - id: matching
            run: set -- a; {{ vars.count | raw }}; exit $n
            retry: {attempts: 5, delay: 10ms, backoff: 2, max_delay: 15ms, jitter: true, if: result.exit_code < 3}
            allow_failure: true
          - id: until
            run: set -- b; {{ vars.count | raw }}; echo $n
            retry: {attempts: 5, delay: 10ms, until: result.stdout == '2'}
          - {id: never, run: echo no, retry: {attempts: 2, delay: 10ms, until: result.stdout == 'yes'}}
    ");
    let report = stage.run(1);
    let result = |key| step(&report, "host1", key);
    assert_eq!(
        (&result("matching")["attempts"], &result("matching")["exit_code"]),
        (&json!(3), &json!(3))
    );
    assert_eq!(result("matching")["earlier"][1]["exit_code"], 2);
    assert_eq!(
        (&result("until")["attempts"], &result("until")["status"]),
        (&json!(2), &json!("ok"))
    );
    assert_failure(result("never"), "`until` does not hold");
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_retrys_condition_holds_for_an_unreachable_host_too() {
    let stage = Stage::on(
        Fleet::builder().relay().start(),
        "
        targets: all
        steps:
          - {id: any, ping: true, retry: {attempts: 2, delay: 10ms}, allow_failure: true}
          - {id: some, run: 'true', retry: {attempts: 2, delay: 10ms, if: result.exit_code == 75}}
    ",
    );
    stage.fleet.relay().refuse();
    let report = stage.run(1);
    assert_eq!(statuses(&report), "unreachable");
    assert_eq!(["any", "some"].map(|key| &step(&report, "host1", key)["attempts"]), [2, 1]);
}

#[test]
fn a_change_outlasts_a_retry_and_a_group_hands_down_its_max_output() {
    let stage = Stage::new(
        1,
        "
        targets: all
        steps:
          - id: flaky
            run: test -e $FLEET_SHARED/second || { give second; exit 1; }
            changed_if: result.exit_code == 1
            retry: {delay: 10ms}
          - {max_output: 100, steps: [{id: long, if: steps.flaky.changed, run: seq 1000}]}
    ",
    );
    assert_eq!(step(&stage.run(0), "host1", "long")["cut"], true);
}

#[test]
fn guards_skip_steps_and_groups() {
    let stage = Stage::new(
        1,
        "
        targets: all
        steps:
          - {run: note creates, creates: /etc/passwd}
          - {run: note unless, unless: 'true'}
          - {run: note only_if, only_if: 'false'}
          - {run: note let through, creates: /no/such/file, unless: 'false', only_if: 'true'}
          - {run: note step once, marker: ~/markers/step}
          - {marker: ~/markers/group, steps: [{run: note group once}]}
          - {run: 'false', marker: ~/markers/failed, allow_failure: true}
          - {run: ls ~/markers, id: markers}
          - {id: typo, run: note typo, unless: no-such-program, allow_failure: true}
    ",
    );
    stage.run(0);
    let report = stage.run(0);
    assert_eq!(stage.notes("host1"), "let through, step once, group once, let through");
    assert_eq!(step(&report, "host1", "markers")["stdout"], "group\nstep\n");
    assert_failure(step(&report, "host1", "typo"), "could not be run");
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_guard_that_may_not_look_fails_rather_than_guess() {
    let stage = Stage::on(
        Fleet::builder().own_files().start(),
        "
        targets: all
        steps: [{id: init, run: note wiped, creates: /srv/private/db/initialised}]
    ",
    );
    stage
        .fleet
        .host("host1")
        .sh("mkdir -p /srv/private/db; touch /srv/private/db/initialised; chmod 700 /srv/private");
    assert_failure(step(&stage.run(1), "host1", "init"), "no permission to look in /srv/private");
    assert_eq!(stage.notes("host1"), "");
}

#[test]
#[ignore = "needs an SSH fleet"]
fn plain_steps_are_sent_ahead_and_dropped_after_a_failure() {
    let steps = |count: usize| {
        format!(
            "targets: all\nsteps:\n{}",
            (0..count).map(|n| format!("  - run: note {n}\n")).collect::<String>()
        )
    };
    let stage = Stage::on(Fleet::builder().relay().start(), &steps(1));
    let round_trips = || {
        let before = stage.fleet.relay().counts().round_trips;
        stage.run(0);
        stage.fleet.relay().counts().round_trips - before
    };
    let one = round_trips();
    stage.set_plan(&steps(12));
    let twelve = round_trips();
    assert!(twelve < one + 8, "{one} round trips for one step, and {twelve} for twelve");

    stage.clear_log();
    stage.edit_plan("note 2\n", "'false'\n");
    stage.run(1);
    assert_eq!(stage.notes("host1"), "0, 1");
}
