//! The everyday plans in plans/ keep their promises, with real apt, reboots and PostgreSQL.

use std::fs;

use sortie_fleet::{Fleet, Host, Sudo, wait_until};
use sortie_tests::{Invocation, Project, Running, repository};

use crate::actions::package::EMPTY_APT;
use crate::schedule::receiver::{Receiver, TOKEN};

fn start(names: &[&str], inventory: &str) -> (Fleet, Project) {
    let fleet =
        Fleet::builder().names(names.iter().copied()).own_files().sudo(Sudo::NoPassword).start();
    let project = Project::new().fleet(&fleet).file("inventory.ini", inventory);
    (fleet, project)
}

fn run<'a>(project: &'a Project, plan: &str) -> Invocation<'a> {
    project.sortie(["run"]).arg(repository().join("plans").join(plan))
}

/// Installs version 1 of `demo`, and offers version 2, which runs `script` as it is installed.
fn offer_update(host: &Host, script: &str) {
    host.write("/opt/postinst", format!("#!/bin/sh -e\n{script}\n"));
    host.sh(&format!(
        "{EMPTY_APT}
        rm -rf /boot; mkdir /boot
        cd /opt/repo; mkdir -p demo/DEBIAN
        build() {{
            printf '%s\\n' 'Package: demo' \"Version: $1\" 'Architecture: all' 'Maintainer: tests' \
                'Description: a test' >demo/DEBIAN/control
            dpkg-deb -Znone --build demo demo.deb
        }}
        build 1; dpkg -i demo.deb
        install /opt/postinst demo/DEBIAN; build 2
        {{ cat demo/DEBIAN/control; echo Filename: ./demo.deb; echo Size: $(stat -c %s demo.deb)
           echo SHA256: $(sha256sum <demo.deb | cut -c 1-64); }} >Packages"
    ));
}

fn versions(fleet: &Fleet) -> Vec<String> {
    fleet.hosts().iter().map(|host| host.sh("dpkg-query -Wf '${Version}' demo")).collect()
}

#[test]
#[ignore = "needs an SSH fleet"]
fn patching_never_takes_a_second_host_of_a_rack() {
    let (fleet, project) = start(&["a1", "b1", "b2"], "a1 rack=a\nb1 rack=b\nb2 rack=b\n");
    offer_update(fleet.host("a1"), "true");
    offer_update(fleet.host("b1"), "touch /run/reboot-required /etc/sick");
    offer_update(fleet.host("b2"), "touch /run/reboot-required");
    let boots = || fleet.hosts().iter().map(Host::boot_id).collect::<Vec<_>>();
    let first_boots = boots();
    let rebooted = || boots().iter().zip(&first_boots).map(|(a, b)| a != b).collect::<Vec<_>>();
    let drained =
        || fleet.hosts().iter().map(|host| host.exists("/etc/drained")).collect::<Vec<_>>();
    let patch = || {
        run(&project, "patch-and-reboot.yaml")
            .args(["hosts=all", "checks=1", "health=test ! -e /etc/sick"])
            .args(["drain=touch /etc/drained", "enable=rm /etc/drained"])
    };

    patch().arg("--dry-run").run().success();
    fleet.host("b2").write("/etc/sick", "");
    patch().run().code(1).stderr_has("Check health first failed on b2");
    assert_eq!(versions(&fleet), ["1", "1", "1"]);
    fleet.host("b2").sh("rm /etc/sick");

    patch().run().code(1).stderr_has("Wait until healthy failed on b1");
    assert_eq!(versions(&fleet), ["2", "2", "1"]);
    assert_eq!(rebooted(), [false, true, false]);
    assert_eq!(drained(), [false, true, false]);

    let boot = fleet.host("b1").boot_id();
    fleet.host("b1").sh("rm /etc/sick");
    project.run(["resume"]).success();
    assert_eq!(versions(&fleet), ["2", "2", "2"]);
    assert_eq!(rebooted(), [false, true, true]);
    assert_eq!(drained(), [false; 3]);
    assert_eq!(fleet.host("b1").boot_id(), boot);
}

#[test]
#[ignore = "needs an SSH fleet"]
fn patching_reboots_for_a_kernel_that_does_not_ask() {
    let kernels = [
        ("older", "3.9.0-1-amd64", false),
        ("newer", "100.1.0-1-amd64", true),
        ("rebuilt", "$(uname -r)", true),
        ("unchosen", "$(uname -r)-cloud", false),
    ];
    let builder = Fleet::builder().names(kernels.map(|(name, ..)| name)).systemd();
    let fleet = builder.sudo(Sudo::NoPassword).start();
    let inventory = "older rack=a\nnewer rack=b\nrebuilt rack=c\nunchosen rack=d\n";
    let project = Project::new().fleet(&fleet).file("inventory.ini", inventory);
    let boots = kernels.map(|(name, version, _)| {
        offer_update(fleet.host(name), &format!("touch /boot/vmlinuz-{version}"));
        fleet.host(name).boot_id()
    });
    // Its other flavour sorts higher, and was there when it booted.
    fleet.host("unchosen").sh(
        "sed 's/^btime .*/btime 9999999999/' /proc/stat >/run/stat; mount --bind /run/stat /proc/stat",
    );

    run(&project, "patch-and-reboot.yaml").arg("hosts=all").run().success();
    for ((name, _, reboots), boot) in kernels.iter().zip(boots) {
        assert_eq!(fleet.host(name).boot_id() != boot, *reboots, "{name}");
    }
}

/// A new cluster, or a streaming replica of `primary`.
fn start_postgres(host: &Host, primary: Option<&Host>) {
    let copy = primary.map(|primary| {
        format!(
            "rm -r $data; runuser -u postgres -- pg_basebackup -RN -c fast -h {} -D $data",
            primary.address()
        )
    });
    host.sh(&format!(
        "cd /; rm -rf /etc/postgresql/* /var/lib/postgresql/*
        version=$(ls /usr/lib/postgresql | sort -n | tail -n 1); data=/var/lib/postgresql/$version/main
        pg_createcluster -p 5432 --locale C -o ssl=off $version main -- -A trust -N
        echo \"listen_addresses = '{}'\" >/etc/postgresql/$version/main/conf.d/test.conf
        echo 'host replication postgres 127.0.0.0/8 trust' >>/etc/postgresql/$version/main/pg_hba.conf
        {}
        service postgresql start",
        host.address(),
        copy.unwrap_or_default()
    ));
}

fn query(host: &Host, sql: &str) -> String {
    host.sh(&format!("cd /; runuser -u postgres -- psql -XAtc '{sql}'")).trim().to_owned()
}

#[test]
#[ignore = "needs an SSH fleet"]
fn the_primary_is_upgraded_last_and_only_once_approved() {
    let (fleet, project) = start(&["db1", "db2"], "[db]\ndb1\ndb2\n");
    let (primary, replica) = (fleet.host("db1"), fleet.host("db2"));
    assert!(primary.exists("/usr/bin/pg_ctlcluster"), "install the package postgresql");
    start_postgres(primary, None);
    start_postgres(replica, Some(primary));
    for host in fleet.hosts() {
        let replace =
            "for f in /usr/lib/postgresql/*/bin/postgres; do cp $f $f.new; mv $f.new $f; done";
        offer_update(host, replace);
    }
    let started =
        || [primary, replica].map(|host| query(host, "select pg_postmaster_start_time()"));
    let streams = || query(replica, "select status from pg_stat_wal_receiver") == "streaming";
    wait_until("the replica streams", streams);
    let before = started();
    let upgrade = |param| run(&project, "upgrade-database.yaml").args(["package=demo", param]);
    let answered = |mut running: Running, flags: &[&str]| {
        running.wait_for_output("Upgrade the primary, db1?");
        running.wait_until("the question in the journal", || {
            project.run(["show"]).stdout.contains("Answer with")
        });
        let id = project.run(["runs", "--json"]).json()[0]["id"].as_str().unwrap().to_owned();
        project.sortie(["approve", &id]).args(flags).run().success();
        running.wait()
    };

    upgrade("version=2").arg("cluster=db2").run().code(1).stderr_has("Expected one primary");
    upgrade("version=3").run().code(1).stderr_has("Install failed on db2").lacks("exit code 0");
    assert_eq!(started(), before);

    answered(upgrade("version=2").spawn(), &["--deny"]).code(1);
    assert_eq!(versions(&fleet), ["1", "2"]);
    let between = started();
    assert!(between[0] == before[0] && between[1] != before[1]);

    answered(upgrade("version=2").spawn(), &[]).success();
    assert_eq!(versions(&fleet), ["2", "2"]);
    let after = started();
    assert!(after[0] != before[0] && after[1] == between[1]);
    assert!(streams());
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_failed_backup_alerts_and_costs_no_archive() {
    let (fleet, project) = start(&["good", "bad"], "bad\ngood\n");
    let receiver = Receiver::start(&[]);
    let project = project.env("BACKUP_WEBHOOK", &receiver.url);
    let fill =
        |name| fleet.host(name).sh("mkdir -m 700 /srv/data; echo $(hostname) >/srv/data/file");
    let shell = |script: &str| project.command("sh").args(["-ec", script]).run().success();
    fill("good");
    shell(
        "for h in good bad; do mkdir -p store/$h; touch -d '20 days ago' store/$h/nightly-old.tar.gz; done",
    );

    run(&project, "nightly-backup.yaml")
        .args(["source=/srv/data", &format!("store={}", project.path("store").display())])
        .run()
        .code(1)
        .stdout_matches(r"^bad: failed, .*\ngood: ok, \d")
        .lacks(TOKEN);
    assert_eq!(receiver.body("failed").unwrap()["failures"][0]["host"], "bad");
    shell("tar -xzOf store/good/var/backups/nightly-*.tar.gz ./file").stdout_is("good\n");
    assert!(!project.exists("store/good/nightly-old.tar.gz"));
    assert!(project.exists("store/bad/nightly-old.tar.gz"));

    fill("bad");
    project.run(["resume"]).success();
    assert_eq!(receiver.body("ok").unwrap()["when"][0], "recovery");
    shell("tar -xzOf store/bad/var/backups/nightly-*.tar.gz ./file").stdout_is("bad\n");
    for host in fleet.hosts() {
        assert_eq!(host.sh("find /var/backups -name 'nightly-*'"), "");
    }

    let plan = repository().join("plans/nightly-backup.yaml");
    let list = project.sortie(["schedule", "list", "--from", "2030-01-01T12:00:00Z", "--json"]);
    list.arg(plan).run().success().stdout_has("2030-01-02T02:30:00");
}

#[test]
fn the_index_names_all_that_is_in_plans() {
    let plans = repository().join("plans");
    let index = fs::read_to_string(plans.join("README.md")).unwrap();
    for entry in fs::read_dir(plans).unwrap() {
        let name = entry.unwrap().file_name().into_string().unwrap();
        let name = name.replace(".test.", ".");
        assert!(name == "README.md" || index.contains(&format!("]({name})")), "{name} is missing");
    }
}
