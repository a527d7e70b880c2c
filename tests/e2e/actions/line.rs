//! `line`.

use sortie_fleet::Fleet;

use super::Site;

#[test]
#[ignore = "needs an SSH fleet"]
fn only_the_line_changes() {
    Site::on_every_shell(|site| {
        let cases: [(&str, &[u8], &[u8]); 7] = [
            ("line: b", b"a\n", b"a\nb\n"),
            ("line: b", b"\xff\0\r\na", b"\xff\0\r\na\r\nb\r\n"),
            (
                "line: port 2, match: '^#?port \\d$'",
                b"#port 0\r\nport 1\r\nend",
                b"#port 0\r\nport 2\r\nend",
            ),
            ("line: new, match: ^old", b"old 1\nold 2", b"old 1\nnew"),
            ("line: 'a\\1 & $0', match: x", b"x\n", b"a\\1 & $0\n"),
            ("line: a., state: absent", b"a.\nab\na.\n", b"ab\n"),
            ("match: ^a, state: absent", b"ab\nba\nac", b"ba\n"),
        ];
        let mut steps = "- line: {path: /srv/new/file, line: first}\n".to_owned();
        for (n, (arguments, before, _)) in cases.iter().enumerate() {
            site.host().write(format!("/srv/{n}"), before);
            steps += &format!("- {{id: s{n}, line: {{path: /srv/{n}, {arguments}}}}}\n");
        }
        site.sh("chown nobody /srv/0; chmod 604 /srv/0");
        let done = site.converge(&steps);
        for (n, (arguments, _, after)) in cases.iter().enumerate() {
            assert_eq!(site.host().read_bytes(format!("/srv/{n}")), *after, "{arguments}");
        }
        assert_eq!(done["s0"]["diff"], "--- /srv/0\n+++ /srv/0\n@@ -1,0 +2 @@\n+b\n");
        assert_eq!(site.stat("/srv/0"), "604 nobody:root");
        assert_eq!(site.host().read("/srv/new/file"), "first\n");
        site.is_settled("- line: {path: /srv/missing, line: a, state: absent}");
    });
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_change_between_the_look_and_the_write_is_not_lost() {
    let site = Site::new();
    site.sh("echo first >/srv/file");
    site.stand_in("sync", &format!("{}; exec /usr/bin/sync \"$@\"", site.gate()));
    let mut running = site.start("- line: {path: /srv/file, line: ours}");
    site.wait_at_gate(&mut running);
    site.sh("echo theirs >>/srv/file");
    site.open_gate();
    running.wait().success();
    assert_eq!(site.host().read("/srv/file"), "first\ntheirs\nours\n");
}

#[test]
#[ignore = "needs an SSH fleet"]
fn an_edit_waits_for_one_that_is_being_put_in_place_with_or_without_flock() {
    // The last of these calls shows that the second edit has been held back once.
    for (setup, call, times) in [(":", "sleep 0.05\n", 1), ("rm /usr/bin/flock", "-mmin", 3)] {
        let site = Site::new();
        site.sh(&format!("echo old >/srv/file; {setup}"));
        let hold_once = format!("if mkdir /run/held 2>/dev/null; then {}; fi", site.gate());
        site.stand_in("mv", &format!("PATH=/usr/bin; {hold_once}; exec mv \"$@\""));
        for program in ["find", "sleep"] {
            site.stand_in(program, &format!("exec /usr/bin/{program} \"$@\""));
        }
        let mut first = site.start("- line: {path: /srv/file, line: first}");
        site.wait_at_gate(&mut first);
        site.plan("- line: {path: /srv/file, line: second}");
        let mut second = site.project.sortie(["run", "plan.yaml", "--allow-overlap"]).spawn();
        second.wait_until("the second edit to wait", || {
            site.host().read("/run/calls").matches(call).count() >= times
        });
        site.open_gate();
        first.wait().success();
        second.wait().success();
        assert_eq!(site.host().read("/srv/file"), "old\nfirst\nsecond\n", "{setup}");
        assert_eq!(site.litter(), "", "{setup}");
    }
}

#[test]
#[ignore = "needs an SSH fleet"]
fn markers_that_a_crash_left_expire_and_are_removed_after_a_day() {
    let site = Site::new();
    let [recent, old] = [1, 2].map(|id| format!("/srv/.sortie-stage-edit{id:012}"));
    site.sh(&format!("rm /usr/bin/flock; touch -d '-3 min' {recent}; touch -d '-2 days' {old}"));
    site.run("- line: {path: /srv/file, line: ours}");
    assert_eq!(site.host().read("/srv/file"), "ours\n");
    assert_eq!(site.litter(), recent);
}

#[test]
fn parallel_steps_and_hosts_that_share_a_file_lose_no_line() {
    let fleet = Fleet::any(3);
    let path = fleet.shared().join("folder/file");
    let project = sortie_tests::Project::new().fleet(&fleet).plan(&format!(
        "
        targets: all
        steps:
          - line: {{path: {}, line: '{{{{ host.name }}}} {{{{ item }}}}'}}
            foreach: [1, 2, 3, 4]
            parallel: 4
        ",
        path.display()
    ));
    project.run(["run", "plan.yaml"]).success();
    assert_eq!(project.read(&path).lines().count(), 12);
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_block_scalar_gives_the_same_line_or_is_refused() {
    let site = Site::new();
    site.sh("echo 'port 1' >/srv/file");
    let step = |path: &str, pattern: &str, line: &str| {
        format!("- line:\n    path: {path}\n    match: {pattern}\n    line: {line}")
    };
    for (step, reason) in [
        (step("/srv/file", ">\n      ^port .*", "port 2"), "the pattern ends in a newline"),
        (step("/srv/file", "^port $PORT", "port 2"), "no line can match"),
        (step("/srv/file", "^port", "|\n      port 2\n      port 3"), "holds several lines"),
        (step(">\n      /srv/file", "^port", "port 2"), "this path ends in a newline"),
    ] {
        site.start(&step).wait().code(2).stdout_has(reason);
    }
    site.refuses(&[(
        r#"line: {path: /srv/file, match: "^port{{ run.id[:0] }}\n", line: port 2}"#,
        "the pattern ends in a newline",
    )]);
    site.converge(&step("/srv/file", ">-\n      ^port .*", ">\n      port\n      2"));
    assert_eq!(site.host().read("/srv/file"), "port 2\n");
}

#[test]
fn a_backspace_or_a_last_carriage_return_in_a_pattern_is_refused() {
    for (pattern, reason) in [(r#""^Port\b""#, "a backspace"), (r"'^a\r$'", "a carriage return")] {
        let plan =
            format!("targets: all\nsteps: [{{line: {{path: a, line: a, match: {pattern}}}}}]");
        sortie_tests::Project::new()
            .plan(&plan)
            .run(["plan", "plan.yaml"])
            .code(2)
            .stderr_has(reason);
    }
}
