//! A host that misbehaves fails alone.

use sortie_fleet::Fleet;
use sortie_tests::Project;

#[test]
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
