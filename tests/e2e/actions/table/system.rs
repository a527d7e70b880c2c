//! The actions on the system.

use sortie_fleet::Fleet;

use super::{Case, Site, check};
use crate::actions::package::{EMPTY_APT, publish};
use crate::actions::repositories::{KEYS, publish_signed};

pub(super) const CASES: &[Case] = &[
    Case {
        step: "package: {name: app, recommends: false}",
        reset: "dpkg -P app extra",
        holds: "[ -e app ] && [ ! -e extra ]",
        drift: "dpkg -r app",
        ansible: "{apt: {name: app, install_recommends: false}}",
    },
    Case {
        step: "package: {name: old, state: absent, purge: true, autoremove: true}",
        reset: "apt-get install -qy old",
        holds: "! dpkg -s old && [ ! -e lib ]",
        drift: "apt-get install -qy lib; apt-mark auto lib",
        ansible: "{apt: {name: old, state: absent, purge: true, autoremove: true}}",
    },
    Case {
        step: "package: {file: /opt/repo/loose_2.deb}",
        reset: "dpkg -P loose",
        holds: "grep -q 2 loose",
        drift: "dpkg -i /opt/repo/loose_3.deb",
        ansible: "{apt: {deb: /opt/repo/loose_2.deb}}",
    },
    Case {
        step: "repository: {name: vendor, url: 'http://127.0.0.1:8080/debian', suite: stable, components: nginx, key: 'http://127.0.0.1:8080/vendor.asc'}",
        reset: "rm -f /etc/apt/sources.list.d/vendor.list /etc/apt/keyrings/vendor.asc",
        holds: "apt-cache show vendor-tool",
        drift: "sed -i 's/^/#/' /etc/apt/sources.list.d/vendor.list",
        ansible: "{get_url: {url: 'http://127.0.0.1:8080/vendor.asc', dest: /etc/apt/keyrings/vendor.asc}}, {apt_repository: {filename: vendor, repo: 'deb [signed-by=/etc/apt/keyrings/vendor.asc] http://127.0.0.1:8080/debian stable nginx'}}",
    },
    Case {
        step: "service: {name: nginx, masked: true}",
        reset: "systemctl unmask nginx",
        holds: "[ $(systemctl is-enabled nginx) = masked ]",
        drift: "systemctl unmask nginx",
        ansible: "{systemd_service: {name: nginx, masked: true}}",
    },
    Case {
        step: "service: {name: job, masked: false, state: started}",
        reset: "systemctl stop job; systemctl mask job",
        holds: "systemctl is-active job",
        drift: "systemctl stop job",
        ansible: "{systemd_service: {name: job, masked: false, state: started}}",
    },
    Case {
        step: "group: {name: team, gid: 4000}",
        reset: "groupdel team || :",
        holds: "getent group team | grep -q :4000:",
        drift: "groupmod -g 4001 team",
        ansible: "{group: {name: team, gid: 4000}}",
    },
    Case {
        step: "user: {name: ann, uid: 4100, group: adm, groups: [mail], comment: Ann B, password: '$6$salt$hash'}",
        reset: "userdel -r ann || :",
        holds: "getent passwd ann | grep -q ':4100:4:Ann B:' && grep -qF 'ann:$6$salt$hash:' /etc/shadow",
        drift: "usermod -p x -c '' -g mail ann",
        ansible: "{user: {name: ann, uid: 4100, group: adm, groups: [mail], comment: Ann B, password: '$6$salt$hash'}}",
    },
    Case {
        step: "user: {name: gone, state: absent, remove_home: true}",
        reset: "useradd -m gone || :",
        holds: "! id gone && [ ! -e /home/gone ]",
        drift: "useradd -m gone",
        ansible: "{user: {name: gone, state: absent, remove: true}}",
    },
    Case {
        step: "authorized_key: {user: guest, key: ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA, exclusive: true}",
        reset: "rm -rf /home/guest/.ssh",
        holds: "[ $(wc -l </home/guest/.ssh/authorized_keys) -eq 1 ]",
        drift: "echo ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAB >>/home/guest/.ssh/authorized_keys",
        ansible: "{authorized_key: {user: guest, key: ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA, exclusive: true}}",
    },
    Case {
        step: "cron: {name: a report, schedule: 5 4 * * mon, command: date +%F, user: guest}",
        reset: "echo '@daily other' | crontab -u guest -",
        holds: r"crontab -u guest -l | grep -qxF '5 4 * * mon date +\%F' && crontab -u guest -l | grep -q other",
        drift: "crontab -u guest -l | sed 's/^5/#5/' | crontab -u guest -",
        ansible: r"{cron: {name: a report, minute: '5', hour: '4', weekday: mon, job: 'date +\%F', user: guest}}",
    },
    Case {
        step: "cron: {name: b, schedule: '@daily', command: clean, file: app}",
        reset: "rm -f /etc/cron.d/app",
        holds: "grep -qx '@daily root clean' /etc/cron.d/app",
        drift: "sed -i s/daily/hourly/ /etc/cron.d/app",
        ansible: "{cron: {name: b, special_time: daily, job: clean, user: root, cron_file: app}}",
    },
    Case {
        step: "sysctl: {name: net.ipv4.ip_default_ttl, value: 77}",
        reset: "echo 64 >/proc/sys/net/ipv4/ip_default_ttl; rm -f /etc/sysctl.d/99-sortie.conf",
        holds: "grep -qx 77 /proc/sys/net/ipv4/ip_default_ttl && grep -q 77 /etc/sysctl.d/*.conf",
        drift: "echo 64 >/proc/sys/net/ipv4/ip_default_ttl",
        ansible: "{sysctl: {name: net.ipv4.ip_default_ttl, value: '77', sysctl_set: true, reload: false}}",
    },
    Case {
        step: "mount: {path: /mnt/a b, src: tmpfs, type: tmpfs, options: 'size=1m,noexec'}",
        reset: "umount '/mnt/a b' || :; : >/etc/fstab",
        holds: r"findmnt -O +noexec '/mnt/a b' && grep -qF '/mnt/a\040b' /etc/fstab",
        drift: "mount -o remount,exec '/mnt/a b'",
        ansible: "{mount: {path: /mnt/a b, src: tmpfs, fstype: tmpfs, opts: 'size=1m,noexec', state: mounted}}",
    },
];

#[test]
#[ignore = "needs an SSH fleet"]
fn system() {
    let also_watched =
        "/etc/apt /etc/fstab /etc/sysctl.d /etc/cron.d /var/spool/cron /var/lib/dpkg/status";
    let site = Site { also_watched, ..Site::isolated(Fleet::builder().systemd()) };
    site.sh(&format!("rm -rf /var/lib/dpkg /var/lib/apt; {EMPTY_APT}\n{KEYS}\nuseradd -m guest"));
    site.sh(r"rm -f /etc/sysctl.d/*; : >/etc/sysctl.conf; ln -s ../sysctl.conf /etc/sysctl.d/99-sysctl.conf
        printf '[Service]\nType=oneshot\nRemainAfterExit=yes\nExecStart=true\n' >/lib/systemd/system/job.service
        systemctl daemon-reload");
    for (name, version, fields) in [
        ("app", "1", "Recommends: extra\n"),
        ("extra", "1", ""),
        ("old", "1", "Depends: lib\n"),
        ("lib", "1", ""),
        ("loose", "2", ""),
        ("loose", "3", ""),
    ] {
        publish(&site, name, version, fields);
    }
    publish_signed(&site, "stable");
    site.sh("apt-get -q update");
    check(&site, CASES);
}
