use std::fs;
use std::path::Path;

use sortie_fleet::{Fleet, Mount, Sh, Sudo, require, wait_until};

use crate::{failure, ssh, stdout};

const BOOT_ID: &str = "/proc/sys/kernel/random/boot_id";

fn with_sudo(hosts: usize) -> Fleet {
    Fleet::builder().hosts(hosts).own_files().sudo(Sudo::NoPassword).start()
}

#[test]
#[ignore = "needs an SSH fleet"]
fn each_host_has_its_own_name_and_files() {
    let passwd = fs::read("/etc/passwd").unwrap();
    let fleet = with_sudo(2);
    let (one, two) = (fleet.host("host1"), fleet.host("host2"));
    assert_eq!(
        ssh(&fleet, "host2", "hostname; pwd; ls -A; sudo id -u 2>&1"),
        "host2\n/home/ops\n0"
    );

    one.write("/etc/sortie-fleet-test/a file", b"\xff\0");
    one.add_user("deploy");
    assert_eq!(one.read_bytes("/etc/sortie-fleet-test/a file"), b"\xff\0");
    assert_eq!(ssh(&fleet, "deploy@host1", "pwd"), "/home/deploy");
    assert!(one.exists("/etc/sortie-fleet-test") && !two.exists("/etc/sortie-fleet-test"));
    assert!(!Path::new("/etc/sortie-fleet-test").exists());
    assert_eq!(fs::read("/etc/passwd").unwrap(), passwd);

    ssh(&fleet, "host1", "echo hello >$FLEET_SHARED/note");
    assert_eq!(two.read(fleet.shared().join("note")), "hello\n");
}

#[test]
#[ignore = "needs an SSH fleet"]
fn sudo_can_want_a_password_and_a_terminal() {
    let fleet = Fleet::builder().own_files().password("s3 cret").sudo(Sudo::Password).start();
    let script = "echo 's3 cret' | sudo -S -p '' id -u";
    assert_eq!(ssh(&fleet, "host1", script), "0");
    assert!(failure(fleet.ssh("host1").arg("sudo -n true")).contains("password is required"));

    fleet.host("host1").sudoers("Defaults requiretty, use_pty, lecture=always");
    assert!(failure(fleet.ssh("host1").arg(script)).contains("must have a tty"));
    let seen = stdout(fleet.ssh("host1").args(["-tt", script]));
    assert!(seen.ends_with('0'), "{seen}");
}

#[test]
#[ignore = "needs an SSH fleet"]
fn shells_can_be_swapped_and_survive_a_reboot() {
    let fleet = with_sudo(1);
    let host = fleet.host("host1");
    for (sh, name) in Sh::ALL.into_iter().zip(["dash", "bash", "busybox"]) {
        host.set_sh(sh);
        host.reboot();
        assert!(ssh(&fleet, "host1", "readlink /proc/$$/exe; true").ends_with(name));
    }
    assert!(ssh(&fleet, "host1", "sudo sed --help 2>&1 || true").contains("BusyBox"));
    for shell in ["tcsh", "fish"] {
        host.set_login_shell("ops", shell);
        assert!(ssh(&fleet, "host1", "echo $version $SHELL").ends_with(shell));
    }
}

#[test]
#[ignore = "needs an SSH fleet"]
fn folders_can_be_noexec_read_only_or_full() {
    let fleet = with_sudo(1);
    let host = fleet.host("host1");
    for folder in ["/tmp", "/home/ops"] {
        let script = format!("/bin/echo true >{folder}/x && chmod +x {folder}/x && {folder}/x");
        for (mount, error) in [
            (Mount::NoExec, "Permission denied"),
            (Mount::ReadOnly, "Read-only file system"),
            (Mount::Full, "No space left"),
        ] {
            ssh(&fleet, "host1", &script);
            host.mount(folder, mount);
            let seen = failure(fleet.ssh("host1").arg(&script));
            assert!(seen.contains(error), "{folder}, {mount:?}: {seen}");
            ssh(&fleet, "host1", "echo x >$FLEET_SHARED/x");
            host.reboot();
        }
    }
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_crash_ends_processes_and_keeps_files() {
    let fleet = with_sudo(1);
    let host = fleet.host("host1");
    let before = host.boot_id();
    ssh(&fleet, "host1", "echo kept >file; setsid sleep 600 >/dev/null 2>&1 &");
    host.write("/etc/rc.local", "#!/bin/sh\ntouch $0.ran\n");
    wait_until("the daemon", || host.sh("ps -e").contains("sleep"));

    host.crash();
    assert!(failure(fleet.ssh("host1").arg("true")).contains("Connection refused"));
    host.boot();
    assert_eq!(ssh(&fleet, "host1", "cat file"), "kept");
    assert!(!host.sh("ps -e").contains("sleep"));
    assert_ne!(host.boot_id(), before);
    wait_until("rc.local", || host.exists("/etc/rc.local.ran"));
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_host_reboots_and_halts_only_itself() {
    let fleet = with_sudo(2);
    let (one, two) = (fleet.host("host1"), fleet.host("host2"));
    let bystander = two.boot_id();
    for command in ["sudo reboot", "sudo shutdown -r now"] {
        let before = one.boot_id();
        fleet.ssh("host1").arg(command).output().unwrap();
        wait_until("a new boot id", || {
            let output = fleet.ssh("host1").args(["cat", BOOT_ID]).output().unwrap();
            output.status.success() && output.stdout.trim_ascii() != before.as_bytes()
        });
    }
    fleet.ssh("host1").arg("sudo poweroff").output().unwrap();
    wait_until("the host to halt", || !one.is_up());
    assert_eq!(two.boot_id(), bystander);
}

#[test]
#[ignore = "needs an SSH fleet"]
fn root_on_a_host_lacks_the_means_to_restart_or_rewire_this_machine() {
    const CAP_NET_ADMIN: u64 = 1 << 12;
    const CAP_SYS_BOOT: u64 = 1 << 22;
    let fleet = with_sudo(1);
    let host = fleet.host("host1");
    let script = "sed -n s/^CapBnd:.//p /proc/self/status";
    for capabilities in [host.sh(script), ssh(&fleet, "root@host1", script)] {
        assert_eq!(
            u64::from_str_radix(&capabilities, 16).unwrap() & (CAP_SYS_BOOT | CAP_NET_ADMIN),
            0
        );
    }
    host.sh("test ! -f /proc/sysrq-trigger; test ! -w /proc/sys/kernel/panic");
    assert_eq!(host.sh("find /dev /run -xdev -type b -o -type s -o -name 'watchdog*'"), "");
}

#[test]
#[ignore = "needs an SSH fleet"]
fn hosts_in_a_private_network_keep_their_names_and_may_make_networks() {
    let fleet = Fleet::builder().names(["node"]).own_files().private_network().start();
    let node = fleet.host("node");
    node.reboot();
    assert_eq!(ssh(&fleet, "node", "echo $FLEET_HOST $(hostname)"), "node node");
    node.sh("ip netns add vm; ip link add to-vm type veth peer name eth0 netns vm");
    assert!(!Path::new("/sys/class/net/to-vm").exists());
}

#[test]
#[ignore = "needs an SSH fleet"]
fn facter_is_told_not_to_ask_for_cloud_metadata() {
    require("facter", "facter");
    let fleet = Fleet::builder().private_network().start();
    let log = fleet.hosts()[0].sh("facter --debug kernel 2>&1");
    let blocked = log.lines().find(|line| line.contains("blocking collection")).unwrap_or(&log);
    for group in ["EC2", "GCE", "az_metadata", "cloud"] {
        assert!(blocked.contains(group), "{blocked}");
    }
}

#[test]
#[ignore = "needs an SSH fleet"]
fn packages_and_services_stay_on_their_host() {
    let fleet = with_sudo(1);
    let host = fleet.host("host1");
    let control = "Package: sortie-fleet-demo\nVersion: 1\nArchitecture: all\nDescription: demo\n";
    host.write("/tmp/demo/DEBIAN/control", control);
    host.write(
        "/tmp/demo/etc/init.d/sortie-fleet-demo",
        "#!/bin/sh\nstart-stop-daemon --$1 -b -m -p /run/demo.pid -a /bin/sleep -- 600\n",
    );
    host.sh("dpkg-deb -b /tmp/demo; dpkg -i /tmp/demo.deb; service sortie-fleet-demo start");
    wait_until("the service", || host.sh("ps -e").contains("sleep"));
    assert!(!Path::new("/etc/init.d/sortie-fleet-demo").exists());
}
