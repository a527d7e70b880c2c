//! Transfers that are cut or damaged.

use sortie_fleet::{Fleet, wait_until};

use super::{Site, noise};

const LARGE: usize = 24 << 20;
const COPY: &str = "- {id: copy, copy: {src: large, dest: /srv/large, backup: true}}";

/// The first transfer stops at the gate, with part of the file written.
fn stalling() -> Site {
    let site = Site::with(Fleet::builder().relay());
    site.project.write("large", noise(LARGE));
    site.sh("echo old >/srv/large");
    let once =
        format!("if mkdir /run/first 2>/dev/null; then head -c 1000000; {}; fi", site.gate());
    site.before_receiving(&once);
    site
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_cut_leaves_the_old_file_and_no_litter_and_the_run_goes_on() {
    let site = stalling();
    let mut running = site.start(COPY);
    site.wait_at_gate(&mut running);
    assert_ne!(site.litter(), "");
    site.fleet.relay().refuse();
    site.fleet.relay().cut();
    site.open_gate();
    running.wait_until("the stage to go", || site.litter().is_empty());
    assert_eq!(site.sh("ls -A /srv; cat /srv/large"), "large\nold");

    site.fleet.relay().heal();
    assert_eq!(site.results(&running.wait().success())["copy"]["changed"], true);
    assert!(site.host().read_bytes("/srv/large") == noise(LARGE));
    assert_eq!(site.sh("cat /srv/large.*~"), "old");
}

#[test]
#[ignore = "needs an SSH fleet"]
fn the_next_try_clears_up_after_one_that_the_host_thinks_alive() {
    let site = stalling();
    let mut running = site.start(COPY);
    site.wait_at_gate(&mut running);
    site.fleet.relay().cut();
    running.wait().success();
    assert_eq!(site.litter(), "");
    assert!(site.host().read_bytes("/srv/large") == noise(LARGE));
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_killed_controller_leaves_the_old_file_and_resume_finishes() {
    let site = stalling();
    let mut running = site.start(COPY);
    site.wait_at_gate(&mut running);
    running.kill();
    site.fleet.relay().cut();
    site.open_gate();
    wait_until("the stage to go", || site.litter().is_empty());
    assert_eq!(site.host().read("/srv/large"), "old\n");
    site.project.run(["resume"]).success();
    assert!(site.host().read_bytes("/srv/large") == noise(LARGE));
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_timeout_leaves_the_old_file() {
    let site = stalling();
    site.refuses(&[("copy: {src: large, dest: /srv/large}, timeout: 3s", "timed out")]);
    assert_eq!(site.host().read("/srv/large"), "old\n");
}

#[test]
#[ignore = "needs an SSH fleet"]
fn damaged_data_is_never_put_in_place() {
    let site = Site::new();
    site.project.write("large", noise(5 << 20));
    site.sh("echo old >/srv/file");
    site.project.write("medium", noise(50 << 10));
    site.before_receiving("/usr/bin/dd \"$@\" | tr e x; exit");
    site.refuses(&[
        ("copy: {content: new, dest: /srv/file, validate: 'test -s %s'}", "not what was sent"),
        ("copy: {src: medium, dest: /srv/file}", "not what was sent"),
        ("copy: {src: large, dest: /srv/file}", "not what was sent"),
    ]);
    assert_eq!(site.host().read("/srv/file"), "old\n");
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_cut_fetch_starts_again() {
    let site = Site::with(Fleet::builder().relay());
    site.host().write("/srv/large", noise(5 << 20));
    let once = format!(
        "if mkdir /run/first 2>/dev/null; then head -c 1000000 >/dev/fd/3; {}; fi",
        site.gate()
    );
    site.stand_in("tee", &format!("{once}; exec /usr/bin/tee \"$@\""));
    let mut running = site.start("- fetch: {src: /srv/large, dest: out}");
    site.wait_at_gate(&mut running);
    site.fleet.relay().cut();
    running.wait().success();
    let folder = site.project.path("out/host1/srv");
    assert!(std::fs::read(folder.join("large")).unwrap() == noise(5 << 20));
    assert_eq!(folder.read_dir().unwrap().count(), 1);
}

#[test]
#[ignore = "needs an SSH fleet"]
fn bytes_survive_a_sudo_that_needs_a_terminal() {
    let site = Site::new();
    site.host().sudoers("Defaults requiretty, use_pty");
    site.project.write("large", noise(9 << 20));
    site.run("- copy: {src: large, dest: /srv/large}\n- fetch: {src: /srv/large, dest: out}");
    assert!(std::fs::read(site.project.path("out/host1/srv/large")).unwrap() == noise(9 << 20));
}
