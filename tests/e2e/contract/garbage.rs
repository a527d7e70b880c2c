//! A host that misbehaves fails alone.

use sortie_fleet::Fleet;
use sortie_tests::Project;

#[test]
#[ignore = "needs an SSH fleet"]
fn hosts_that_send_garbage_or_never_stop_fail_alone() {
    let login = "case $FLEET_HOST in host1) yes;; host2) cat /dev/urandom;; \
        host3) head -c 999 /dev/urandom;; *) eval \"$SSH_ORIGINAL_COMMAND\";; esac";
    let fleet = Fleet::builder().hosts(5).sshd_config(&format!("ForceCommand {login}")).start();
    let project = Project::new().fleet(&fleet).plan(
        "
        targets: all
        max_failures: 4
        steps:
          - run: 'true'
          - {if: host.name == 'host4', run: 'yes', timeout: 1s}
          - run: 'true'
          - {id: last, barrier: true, run: echo done}
        ",
    );
    let capped =
        project.sortie(["run", "plan.yaml", "--json"]).under(["prlimit", super::MEMORY_CAP]);
    let report = capped.run().code(1).json();
    let hosts = report["hosts"].as_object().unwrap();
    let statuses: Vec<_> = hosts.values().map(|host| host["status"].as_str().unwrap()).collect();
    assert_eq!(statuses, ["unreachable", "unreachable", "unreachable", "failed", "ok"]);
    assert_eq!(hosts["host5"]["steps"]["last"]["stdout"], "done\n");
}

#[test]
#[ignore = "needs an SSH fleet"]
fn hosts_whose_files_or_replies_never_end_fail_alone() {
    let fleet = Fleet::builder().hosts(3).own_files().start();
    fleet.host("host1").write("/usr/local/bin/tee", "#!/bin/sh\nexec yes >&3\n");
    fleet.host("host2").write("/usr/local/bin/cat", "#!/bin/sh\nexec yes\n");
    let project = Project::new().fleet(&fleet).plan(
        "
        targets: all
        max_failures: 2
        steps:
          - {id: reply, run: seq 1000}
          - {id: file, fetch: {src: /etc/passwd, dest: out}}
        ",
    );
    let capped =
        project.sortie(["run", "plan.yaml", "--json"]).under(["prlimit", super::MEMORY_CAP]);
    let hosts = capped.run().code(1).json()["hosts"].take();
    for (host, step, words) in [
        ("host1", "file", "far more than the file's size"),
        ("host2", "reply", "more than a reply"),
    ] {
        let failure = &hosts[host]["steps"][step]["failure"];
        assert!(failure["message"].as_str().unwrap().contains(words), "{failure}");
    }
    assert_eq!(std::fs::read_dir(project.path("out/host1/etc")).unwrap().count(), 0);
    assert_eq!(hosts["host3"]["status"], "ok");
}
