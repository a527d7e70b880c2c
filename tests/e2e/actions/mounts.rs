//! `mount` and `sysctl`: what the kernel refuses is not stored for the next boot.

use sortie_fleet::Fleet;

use super::Site;

#[test]
#[ignore = "needs an SSH fleet"]
fn a_mount_follows_its_options_and_never_covers_another() {
    let site = Site::isolated(Fleet::builder());
    let others = "# disks\nUUID=1  /  ext4  defaults  0  1\n";
    site.host().write("/etc/fstab", format!("{others}/swapfile none swap sw 0 0"));
    site.converge("- mount: {path: /mnt/a/, src: tmpfs, type: tmpfs, options: size=1m}");
    site.converge("- mount: {path: /mnt/a, src: tmpfs, type: tmpfs, options: size=2m}");
    assert_eq!(site.sh("findmnt -no SIZE /mnt/a").trim(), "2M");
    site.converge("- mount: {path: /mnt/b, src: /mnt/a, type: none, options: 'bind,ro'}");
    let fstab = site.host().read("/etc/fstab");
    site.refuses(&[
        (
            "mount: {path: /mnt/a, src: /opt, type: none, options: bind}",
            "tmpfs is mounted on /mnt/a, and not /opt",
        ),
        ("mount: {path: /mnt/c, src: /dev/none, type: ext4}", "could not mount"),
        ("mount: {path: /mnt/c, src: //a/b, type: cifs, options: password=x}", "holds a secret"),
    ]);
    assert_eq!(site.host().read("/etc/fstab"), fstab);
    site.converge(
        "- mount: {path: /mnt/b, state: absent}\n- mount: {path: none, type: swap, state: absent}\n\
                   - mount: {path: /mnt/a, state: unmounted}",
    );
    assert_eq!(site.host().read("/etc/fstab"), format!("{others}tmpfs /mnt/a tmpfs size=2m 0 0\n"));
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_kernel_parameter_is_set_in_the_file_that_wins_at_boot() {
    let site = Site::isolated(Fleet::builder());
    site.sh("cd /etc; rm -f sysctl.d/*; echo net.ipv4.ip_local_port_range=1024 2048 >sysctl.conf");
    let step = "sysctl: {name: net.ipv4.ip_local_port_range, value: 20000 30000}";
    site.converge(&format!(
        "- {step}\n- sysctl: {{name: net.ipv4.none, value: 1, optional: true}}"
    ));
    site.refuses(&[
        ("sysctl: {name: net.ipv4.ip_default_ttl, value: 999}", "Invalid argument"),
        ("sysctl: {name: net.ipv4.nothing, value: 1}", "has no parameter"),
        (&step.replace("30000", "40000, file: /etc/sysctl.d/a.conf"), "/etc/sysctl.conf sets"),
    ]);
    site.refuses(&[(
        "sysctl: {name: a.b, value: 1, file: /etc/sysctl.d/a}",
        "is not read at boot",
    )]);
    let files = "net.ipv4.ip_local_port_range = 20000 30000\nnet.ipv4.none = 1";
    assert_eq!(site.sh("cat /etc/sysctl.conf /etc/sysctl.d/*"), files);
    site.converge("- sysctl: {name: net.ipv4.ip_local_reserved_ports, value: '82,80,81,90'}");
    site.converge("- sysctl: {name: net/ipv4/ip_local_port_range, state: absent}");
    assert_eq!(
        site.sh("cat /etc/sysctl.conf /proc/sys/net/ipv4/ip_local_port_range"),
        "20000\t30000"
    );
}
