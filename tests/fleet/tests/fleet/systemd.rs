use std::fs;
use std::path::PathBuf;

use sortie_fleet::{Fleet, wait_until};

use crate::{ssh, stdout};

/// The cgroup of the host's current boot.
fn cgroup(fleet: &Fleet) -> PathBuf {
    let path = fs::read_to_string(fleet.folder().join("server/host1/cgroup")).unwrap();
    let path = PathBuf::from(path.trim_end());
    assert!(path.join("init.scope").exists());
    path
}

#[test]
#[ignore = "needs an SSH fleet"]
fn systemd_boots_with_none_of_this_machines_services() {
    let fleet = Fleet::builder().systemd().start();
    assert_eq!(ssh(&fleet, "host1", "systemctl is-system-running --wait"), "running");
    let list = "systemctl list-units --type=service,timer --plain --no-legend | cut -d. -f1";
    assert_eq!(
        ssh(&fleet, "host1", &format!("echo $({list})")),
        "dbus fleet-ssh systemd-journald systemd-tmpfiles-setup systemd-user-sessions"
    );
    let cgroup = cgroup(&fleet);
    drop(fleet);
    assert!(!cgroup.exists());
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_systemd_host_reboots_into_its_enabled_units_and_powers_off() {
    let fleet = Fleet::builder().systemd().start();
    let host = fleet.host("host1");
    let unit = "[Service]\nExecStart=/bin/sleep 600\n[Install]\nWantedBy=multi-user.target\n";
    host.write("/etc/systemd/system/app.service", unit);
    host.sh("systemctl enable app");
    let (first_boot, first_cgroup) = (host.boot_id(), cgroup(&fleet));

    // The shutdown may end the command before it exits.
    host.command("reboot").output().unwrap();
    wait_until("the first boot to end", || !first_cgroup.exists());
    wait_until("the second boot", || {
        fleet.ssh("host1").arg(":").output().unwrap().status.success()
    });
    assert_ne!(host.boot_id(), first_boot);
    assert_eq!(stdout(host.command("systemctl").args(["is-active", "app"])), "active");

    let second_cgroup = cgroup(&fleet);
    host.command("poweroff").output().unwrap();
    wait_until("the host to go down", || !host.is_up());
    assert!(!second_cgroup.exists());
}
