//! Params, facts, conditions and loops, and that values stay text.

mod incomplete;
mod vars;

use serde_json::json;
use sortie_fleet::{Fleet, Sh};

use super::{Stage, assert_failure, statuses, step};

#[test]
#[ignore = "needs an SSH fleet"]
fn awkward_values_arrive_intact_in_every_context_under_every_shell() {
    const PIECES: [&str; 20] = [
        "'",
        "\"",
        "$(note pwned)",
        "`note pwned`",
        "\n",
        "\nEND\n",
        "{{ 1 }}",
        "{% x %}",
        "\\",
        " ",
        "\t",
        "*",
        "$HOME",
        ";",
        "é",
        "#",
        "!",
        "~",
        "-n",
        ")",
    ];
    let mut random = fastrand::Rng::with_seed(2);
    let value = |random: &mut fastrand::Rng| {
        (0..random.usize(..5)).map(|_| PIECES[random.usize(..PIECES.len())]).collect::<String>()
    };
    for sh in Sh::ALL {
        let values: Vec<_> = (0..25).map(|_| value(&mut random)).collect();
        let stage = Stage::on(
            Fleet::builder().own_files().sh(sh).start(),
            r#"
            targets: all
            steps:
              - {id: given, run: cat $FLEET_SHARED/values, parse: json}
              - id: echo
                foreach: steps.given.value
                env: {VALUE: "{{ item }}"}
                run: |
                  printf '<%s>' {{ item }} '{{ item }}' "{{ item }}" "$(printf '%s.' {{ item }})" "$VALUE"
                  cat <<END
                  <{{ item }}>
                  END
                  cat <<'END'
                  <{{ item }}>
                  END
        "#,
        );
        stage.project.write(stage.shared("values"), json!(values).to_string());
        let report = stage.run(0);
        for (index, v) in values.iter().enumerate() {
            assert_eq!(
                step(&report, "host1", "echo")["items"][index]["stdout"],
                format!("<{v}><{v}><{v}><{v}.><{v}><{v}>\n<{v}>\n"),
                "{sh:?}"
            );
        }
        assert_eq!(stage.notes("host1"), "");
    }
}

#[test]
fn params_are_typed_and_conditions_read_them() {
    let stage = Stage::new(
        1,
        "
        params: {wipe: {type: bool, default: true}, count: {type: int}, version: {type: string}}
        vars: {twice: '{{ params.count * 2 }}'}
        targets: all
        steps:
          - {id: wipe, if: params.wipe, run: note wiped}
          - {if: steps.wipe.skipped, run: 'note {{ vars.twice }} {{ params.version }}'}
          - {id: check, assert: {that: vars.twice < 5, message: '{{ vars.twice }} is too many'}}
    ",
    );
    let report = stage.command(&["wipe=false", "count=4", "version=1.10"]).run().code(1).json();
    assert_eq!(stage.notes("host1"), "8 1.10");
    assert_failure(step(&report, "host1", "check"), "8 is too many");
}

#[test]
fn loops_bind_items_and_keep_a_result_for_each() {
    let stage = Stage::new(1, "
        targets: all
        steps:
          - {id: odd, foreach: [1, 2, 3], if: item is odd, run: 'echo {{ item }}'}
          - run: note {{ steps.odd.items | map(attribute='status') | list }} {{ steps.odd.items[2].stdout }}
          - foreach: {a: [x, y], b: [z]}
            as: pair
            steps:
              - {id: key, run: 'echo {{ pair.key }}'}
              - {id: inner, foreach: pair.value, run: 'note {{ steps.key.stdout }}{{ item }}'}
          - {foreach: [left, right], parallel: 2, run: 'give {{ item }}; await left; await right'}
    ");
    let report = stage.run(0);
    assert_eq!(stage.notes("host1"), "ok skipped ok 3, ax, ay, bz");
    assert_eq!(step(&report, "host1", "inner")["items"][0]["items"][1]["item"], "y");
}

#[test]
fn a_templates_fault_at_run_time_points_at_its_line() {
    let stage = Stage::new(
        1,
        "
        targets: all
        steps:
          - {id: data, run: 'echo {}', parse: json}
          - id: use
            run: |
              true
              echo {{ steps.data.value.port }}
    ",
    );
    let report = stage.run(1);
    let failure = &step(&report, "host1", "use")["failure"];
    assert_eq!(
        (&failure["kind"], &failure["diagnostic"]["labels"][0]["line"]),
        (&json!("template"), &json!(7))
    );
}

#[test]
#[ignore = "needs an SSH fleet"]
fn facts_are_gathered_only_if_read() {
    let fleet = Fleet::builder().own_files().relay().start();
    let stage = Stage::on(fleet, "targets: all\nsteps: [{id: show, print: '{{ host.name }}'}]");
    stage.run(0);
    assert_eq!(stage.fleet.relay().counts().total, 0);

    stage.edit_plan("print: '{{ host.name }}'", "if: facts.cpus > 0, print: '{{ facts }}'");
    let report = stage.run(0);
    let (facts, host) = (&step(&report, "host1", "show")["value"], stage.fleet.host("host1"));
    assert_eq!((&facts["hostname"], &facts["os"]["family"]), (&json!("host1"), &json!("debian")));
    assert_eq!(facts["kernel"], host.sh("uname -r").trim());
    assert!(
        facts["memory_mb"].as_u64().unwrap() > 0
            && facts["uptime_s"].is_u64()
            && facts["ip"].is_string(),
        "{facts}"
    );
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_candidate_that_cannot_be_asked_for_facts_is_unreachable_and_a_resume_asks_again() {
    let stage = Stage::on(
        Fleet::builder().hosts(3).own_files().start(),
        "
        targets: facts.hostname!=host3 and facts.os.family=debian
        max_failures: 2
        steps: [{run: note ran}]
    ",
    );
    let down = &stage.fleet.hosts()[1..];
    down.iter().for_each(|host| host.crash());
    assert_eq!(statuses(&stage.run(1)), "ok unreachable unreachable");
    down.iter().for_each(|host| host.boot());
    assert_eq!(statuses(&stage.resume(0)), "ok ok");
    assert_eq!(stage.log(), ["host1 ran", "host2 ran"]);
}

#[test]
#[ignore = "needs an SSH fleet"]
fn unreachable_hosts_fail_the_run_unless_the_plan_skips_them() {
    let stage =
        Stage::over_ssh(1, "targets: all\nmax_failures: 1\nsteps: [{id: work, run: note ran}]");
    stage.project.write(
        "inventory.ini",
        stage.project.read("inventory.ini")
            + "\n[gone]\ndown ansible_host=127.0.0.1 ansible_port=1\n",
    );
    let report = stage.run(1);
    assert_eq!(statuses(&report), "ok unreachable");
    assert_eq!(step(&report, "down", "work")["failure"]["stage"], "TCP");
    stage.edit_plan("max_failures: 1", "unreachable: skip");
    assert_eq!(statuses(&stage.run(0)), "ok skipped");
}

#[test]
fn yaml_output_is_read_as_an_inventory_is() {
    let stage = Stage::new(
        1,
        r#"
        targets: all
        steps:
          - {id: parsed, run: "echo 'listen: [::1]'", parse: yaml}
          - {id: filtered, print: "{{ steps.parsed.stdout | from_yaml }}"}
    "#,
    );
    let report = stage.run(0);
    for id in ["parsed", "filtered"] {
        assert_eq!(step(&report, "host1", id)["value"], json!({"listen": ["::1"]}));
    }
}

#[test]
fn a_step_that_reads_the_clock_is_not_sent_before_its_turn() {
    let stage = Stage::new(
        1,
        r#"
        targets: all
        steps:
          - {id: first, run: date +%s%N}
          - {id: second, run: "echo {{ now(fmt='%s%N') }}"}
    "#,
    );
    let report = stage.run(0);
    let [first, second] = ["first", "second"].map(|id| {
        step(&report, "host1", id)["stdout"].as_str().unwrap().trim().parse::<u128>().unwrap()
    });
    assert!(first < second, "{first} {second}");
}

#[test]
fn a_template_file_that_is_found_late_reads_only_steps_that_have_ended() {
    let stage = Stage::new(
        1,
        r#"
        targets: all
        steps:
          - {id: early, run: echo early}
          - {run: "true"}
          - {id: write, template: {src: "{{ host.name }}.j2", dest: DEST}}
          - {id: late, run: echo late}
    "#,
    );
    stage.edit_plan("DEST", stage.shared("written").to_str().unwrap());
    stage.project.write("host1.j2", "{{ steps.early.stdout }}");
    stage.run(0);
    assert_eq!(stage.project.read(stage.shared("written")), "early");

    let filtered = stage.command(&["--skip-steps", "early"]).run().code(1).json();
    assert_failure(step(&filtered, "host1", "write"), "left out by the step filters");
    stage.project.write("host1.j2", "{{ steps.late.changed }}");
    assert_failure(step(&stage.run(1), "host1", "write"), "`late` can't be read here");
    assert_eq!(stage.project.read(stage.shared("written")), "early");
}

#[test]
fn the_results_of_all_hosts_can_be_mapped_by_a_path() {
    let stage = Stage::new(
        2,
        r#"
        targets: all
        steps:
          - {id: a, run: "printf '1: x\\ntrue: y'", parse: yaml}
          - id: p
            print: "{{ steps.a.hosts | dict2items | map(attribute='value.value') | list }}"
        "#,
    );
    let both = json!({"1": "x", "true": "y"});
    assert_eq!(step(&stage.run(0), "host1", "p")["value"], json!([both, both]));
}
