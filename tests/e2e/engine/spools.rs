//! What a killed run leaves in a host's spool.

use sortie_fleet::Fleet;

use super::Stage;

#[test]
#[ignore = "needs an SSH fleet"]
fn secret_output_leaves_the_spool_before_the_next_step() {
    let plan = r#"
        targets: all
        secrets: {token: {command: printf xyzzy-token}}
        steps:
          - {run: echo plain-$((1 + 1))}
          - {run: cat key; cat key >&2; note sensitive, sensitive: true}
          - {run: cat, stdin: "{{ secrets.token }}", changed_if: false}
          - {line: {path: key, line: more}}
          - {only_if: cat key, run: note last; await go}
    "#;
    let stage = Stage::on(Fleet::builder().own_files().start(), plan);
    let host = stage.fleet.host("host1");
    host.sh(&format!("cd {}; echo xyzzy-key >key; chown ops key", host.home().display()));
    // The machine's own spools would show through.
    host.sh("mount -t tmpfs -o mode=1777 none /var/tmp");
    let mut running = stage.spawn();
    stage.wait_for_note(&mut running, "host1 last");
    running.kill();

    let spooled = host.sh("find /var/tmp/sortie-* -name '*.[oe].*' -type f -exec cat {} +");
    assert_eq!(spooled.trim(), "plain-2");
    stage.give("go");
    stage.resume(0);
    assert_eq!(stage.notes("host1"), "sensitive, last");
}
