//! `package`: apt for real, and dnf and apk by stand-ins that answer as their manuals say.

use super::Site;

const APT_FOLDERS: &str = "/var/lib/dpkg /var/lib/apt /var/cache/apt /var/log/apt";
/// Leaves the host with an empty package database, and a repository in /opt/repo as its only source.
pub const EMPTY_APT: &str = "
    rm -rf /etc/apt/sources.list.d/* /etc/apt/apt.conf.d/*
    mkdir -p /opt/repo /var/lib/dpkg/info /var/lib/dpkg/updates /var/lib/apt/lists/partial /var/cache/apt/archives/partial
    printf '%s\\n' 'Package: base' 'Status: install ok installed' 'Version: 1' 'Architecture: all' \
        'Maintainer: tests' 'Description: base' >/var/lib/dpkg/status
    : >/var/lib/dpkg/info/base.list
    echo 'deb [trusted=yes] file:/opt/repo ./' >/etc/apt/sources.list";

fn publish(site: &Site, name: &str, version: &str, fields: &str) {
    let control = format!(
        "Package: {name}\nVersion: {version}\nArchitecture: all\nMaintainer: tests\n{fields}Description: a test\n"
    );
    site.host().write("/run/deb/DEBIAN/control", control);
    site.host().write(format!("/run/deb/srv/{name}"), version);
    site.sh(&format!(
        "cd /opt/repo; deb={name}_{version}.deb; dpkg-deb -Znone --build /run/deb $deb
        {{ cat /run/deb/DEBIAN/control; echo Filename: ./$deb; echo Size: $(stat -c %s $deb)
           echo SHA256: $(sha256sum <$deb | cut -c 1-64); echo; }} >>Packages; rm -r /run/deb"
    ));
}

#[test]
fn apt_installs_upgrades_and_removes() {
    let site = Site { also_watched: APT_FOLDERS, ..Site::new() };
    site.sh(&format!("rm -rf {APT_FOLDERS}; mkdir {APT_FOLDERS}\n{EMPTY_APT}"));
    publish(&site, "lib", "1.0", "Provides: virtual\n");
    publish(&site, "app", "1.9", "Depends: lib\n");
    publish(&site, "app", "1.10", "Depends: lib\n");
    let unseen = site.dry_run("- {id: app, package: {name: app, update: true}}");
    assert_eq!(unseen["app"]["preview"], "decided_at_run_time");
    assert_eq!(site.run("- {id: lists, package: {update: true}}")["lists"]["changed"], false);

    let done = site.converge("- {id: app, package: {name: app, version: 1.9}}");
    assert_eq!(done["app"]["diff"], "--- packages\n+++ packages\n+lib 1.0\n+app 1.9\n");
    site.is_settled("- package: [app, virtual]");
    let done = site.converge("- {id: app, package: {name: app, state: latest}}");
    assert_eq!(done["app"]["diff"], "--- packages\n+++ packages\n-app 1.9\n+app 1.10\n");
    site.converge("- package: {name: app, version: 1.9}");
    assert_eq!(site.host().read("/srv/app"), "1.9");

    publish(&site, "lib", "2.0", "");
    publish(&site, "needy", "1", "Depends: nothing\n");
    site.run("- package: {name: '*', state: latest, update: true}");
    assert_eq!(site.sh("cat /srv/app /srv/lib"), "1.102.0");
    site.is_settled("- package: {name: '*', state: latest}");
    site.converge("- package: {name: [app, never-there], state: absent}");
    assert_eq!(site.sh("ls /srv"), "lib");

    site.refuses(&[
        ("package: a.p", "Unable to locate package a.p"),
        ("package: {name: app, version: 3}", "was not found"),
        ("package: needy", "Depends: nothing but it is not installable"),
        ("package: lib-", "not the name of a package"),
        ("package: app, sudo: false", "could not install app"),
    ]);
}

/// The stand-ins keep a file in /run/db for each package, which holds its version. The newest is 2.
fn without_apt() -> Site {
    let site = Site::new();
    site.sh("rm /usr/bin/apt-get; mkdir /run/db");
    site
}

fn exercise(site: &Site) {
    site.converge("- package: {name: app, version: 1}");
    site.converge("- package: [app, lib]");
    site.converge("- package: {name: app, state: latest}");
    site.sh("echo 1 >/run/db/lib");
    site.converge("- package: {name: '*', state: latest}");
    site.converge("- package: {name: [app, other], state: absent}");
    site.run("- package: {update: true}");
}

#[test]
fn dnf_gets_the_commands_of_its_manual() {
    let site = without_apt();
    site.stand_in(
        "rpm",
        r#"cd /run/db; case $2 in --whatprovides) [ -e $3 ] ;; *-*) grep -qx ${2#*-} ${2%-*} ;; *) [ -e $2 ] ;; esac"#,
    );
    site.stand_in(
        "dnf",
        r#"cd /run/db; case $2:$3 in
        check-update:*) ! grep -qx 1 ${3:-*} || exit 100 ;;
        install:*-*) echo ${3#*-} >${3%-*} ;;
        install:* | upgrade:*) for name in ${3:-*}; do echo 2 >$name; done ;;
        remove:*) rm $3 ;;
        esac"#,
    );
    exercise(&site);
    let mut calls = site.calls();
    calls.retain(|call| !call.starts_with("rpm -q ") && !call.starts_with("dnf -q check-update"));
    let expected = [
        "install app-1",
        "install lib",
        "upgrade app",
        "upgrade",
        "remove app",
        "--refresh makecache",
    ];
    assert_eq!(calls, expected.map(|call| format!("dnf -y {call}")));
}

#[test]
fn apk_gets_the_commands_of_its_manual() {
    let site = without_apt();
    site.stand_in(
        "apk",
        r#"cd /run/db; case $* in
        'info -e '*=*) grep -qx ${3#*=} ${3%=*} ;;
        'info -e '*) [ -e $3 ] ;;
        'del lib --simulate') echo 'World updated, but the following packages are not removed due to:' ;;
        'del '*--simulate) echo "(1/1) Purging $2 (2)" ;;
        *upgrade*--simulate) for name in $(grep -lx 1 *); do echo "(1/1) Upgrading $name (1 -> 2)"; done ;;
        *--simulate) echo "(1/1) Installing ${2%=*} (2)" ;;
        *upgrade*) for name in *; do echo 2 >$name; done ;;
        'add '*=*) echo ${2#*=} >${2%=*} ;;
        'add '*) echo 2 >$2 ;;
        'del '*) rm $2 ;;
        esac && echo 'OK: 8 MiB in 15 packages'"#,
    );
    exercise(&site);
    site.refuses(&[("package: {name: lib, state: absent}", "other packages need it")]);
    let mut calls = site.calls();
    calls.retain(|call| !call.starts_with("apk info -e ") && !call.ends_with("--simulate"));
    let expected = ["add app=1", "add lib", "add --upgrade app", "upgrade", "del app", "update"];
    assert_eq!(calls, expected.map(|call| format!("apk {call}")));
}
