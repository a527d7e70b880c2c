//! `wait`, `reconnect`, `reboot` and `approve`.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use sortie_fleet::{Fleet, Port, Sh, Sudo};

use super::{Stage, assert_failure, statuses, step};

/// Answers 503 to the first request, and 200 to the rest.
fn serve(listener: TcpListener) {
    std::thread::spawn(move || {
        let mut statuses = [503].into_iter();
        for mut stream in listener.incoming().flatten() {
            let request = BufReader::new(&stream)
                .lines()
                .map_while(Result::ok)
                .take_while(|line| !line.is_empty());
            if request.count() > 0 {
                _ = write!(
                    stream,
                    "HTTP/1.0 {} x\r\nContent-Length: 0\r\n\r\n",
                    statuses.next().unwrap_or(200)
                );
            }
        }
    });
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_wait_ends_when_its_port_url_or_path_is_there() {
    for sh in [Sh::Dash, Sh::BusyBox] {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (port, closed) = (listener.local_addr().unwrap().port(), Port::reserve());
        serve(listener);
        let stage = Stage::on(Fleet::builder().own_files().sh(sh).start(), &format!("
            targets: all
            steps:
              - wait: 10ms
              - wait: {{port: {port}}}
              - wait: {{url: 'http://127.0.0.1:{port}/?a=\"b\"'}}
              - {{id: status, wait: {{url: 'http://127.0.0.1:{port}/', status: 204}}, timeout: 3s, allow_failure: true}}
              - {{id: closed, wait: {{port: {}}}, timeout: 1s, allow_failure: true}}
              - wait: {{ssh: true}}
              - run: (sleep 0.3; note made; touch ~/late) >/dev/null 2>&1 &
              - wait: {{path: ~/late}}
              - run: note seen
        ", closed.number()));
        let report = stage.run(0);
        assert_failure(step(&report, "host1", "status"), "its status is 200");
        assert_failure(step(&report, "host1", "closed"), "was not open");
        assert_eq!(stage.notes("host1"), "made, seen");
    }
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_wait_for_ssh_outlasts_a_host_that_is_not_up_yet() {
    let stage = Stage::on(
        Fleet::builder().own_files().start(),
        "targets: all\nsteps: [{wait: {ssh: true}}, {run: note up}]",
    );
    stage.fleet.host("host1").crash();
    let mut running = stage.project.sortie(["run", "plan.yaml", "--events", "-"]).spawn();
    running.wait_for_output("task_started");
    stage.fleet.host("host1").boot();
    running.wait().success();
    assert_eq!(stage.notes("host1"), "up");
}

#[test]
#[ignore = "needs an SSH fleet"]
fn reconnecting_picks_up_a_new_group() {
    let stage = Stage::on(
        Fleet::builder().own_files().sudo(Sudo::NoPassword).start(),
        "
        targets: all
        steps:
          - {run: usermod -aG adm ops, sudo: true}
          - run: note $(id -Gn)
          - reconnect: true
          - run: note $(id -Gn)
    ",
    );
    stage.run(0);
    assert_eq!(stage.notes("host1"), "ops, ops adm");
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_reboot_waits_for_a_new_boot_then_retakes_the_lock_and_gathers_facts_again() {
    let stage = Stage::on(
        Fleet::builder().own_files().sudo(Sudo::NoPassword).start(),
        r#"
        targets: all
        lock: patching
        steps:
          - {id: refused, reboot: {command: echo no >&2; exit 1}, allow_failure: true}
          - run: note {{ facts.os.id }}
          - {sudo: true, run: 'echo ID=patched >/etc/os-release'}
          - {reboot: true, sudo: true}
          - run: note {{ facts.os.id }}
    "#,
    );
    let before = stage.fleet.host("host1").boot_id();
    assert_failure(step(&stage.run(0), "host1", "refused"), "refused to reboot: no");
    assert_ne!(stage.fleet.host("host1").boot_id(), before);
    assert_eq!(stage.notes("host1"), "debian, patched");
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_resume_does_not_reboot_a_host_twice() {
    let stage = Stage::on(
        Fleet::builder().own_files().start(),
        "targets: all\nsteps: [{reboot: {command: note asked}}, {run: note back}]",
    );
    let mut running = stage.spawn();
    stage.wait_for_note(&mut running, "host1 asked");
    running.kill();
    stage.fleet.host("host1").reboot();
    stage.resume(0);
    assert_eq!(stage.notes("host1"), "asked, back");
}

#[test]
fn a_question_is_asked_once_and_a_refusal_is_asked_again_by_a_resume() {
    let stage = Stage::new(
        2,
        "targets: all\nsteps: [{id: ask, approve: 'Go on?'}, {run: note ran; test -e $FLEET_SHARED/mended}]",
    );
    let answer = |flags: &[&str]| {
        stage
            .project
            .sortie(["approve", &stage.wait_for_question("Go on?")])
            .args(flags)
            .run()
            .success();
    };
    let running = stage.spawn();
    answer(&["--deny"]);
    assert_failure(step(&running.wait().code(1).json(), "host1", "ask"), "refused by");
    assert_eq!(stage.log(), [""; 0]);

    let resuming = stage.project.sortie(["resume", "--events", "-"]).spawn();
    answer(&[]);
    assert_eq!(resuming.wait().code(1).stdout.matches("approval_requested").count(), 1);
    stage.give("mended");
    assert_eq!(statuses(&stage.resume(0)), "ok ok");
}
