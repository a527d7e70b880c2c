//! `package`: apt and dnf for real, and apk by a stand-in that answers as its source does.

use sortie_fleet::require;

use super::{Site, text};

const APT_FOLDERS: &str = "/var/lib/dpkg /var/lib/apt /var/cache/apt /var/log/apt";
/// Leaves the host with an empty package database, and a repository in /opt/repo as its only source.
pub const EMPTY_APT: &str = "
    rm -rf /etc/apt/sources.list.d/* /etc/apt/apt.conf.d/*
    mkdir -p /opt/repo /var/lib/dpkg/info /var/lib/dpkg/updates /var/lib/apt/lists/partial /var/cache/apt/archives/partial
    printf '%s\\n' 'Package: base' 'Status: install ok installed' 'Version: 1' 'Architecture: all' \
        'Maintainer: tests' 'Description: base' >/var/lib/dpkg/status
    : >/var/lib/dpkg/info/base.list
    echo 'deb [trusted=yes] file:/opt/repo ./' >/etc/apt/sources.list";

pub(super) fn publish(site: &Site, name: &str, version: &str, fields: &str) {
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

fn apt_site() -> Site {
    let site = Site { also_watched: APT_FOLDERS, ..Site::new() };
    site.sh(&format!("rm -rf {APT_FOLDERS}; mkdir {APT_FOLDERS}\n{EMPTY_APT}"));
    site
}

#[test]
#[ignore = "needs an SSH fleet"]
fn apt_installs_upgrades_and_removes() {
    let site = apt_site();
    publish(&site, "lib", "1.0", "Provides: virtual\n");
    publish(&site, "app", "1.9", "Depends: lib\n");
    publish(&site, "app", "1.10", "Depends: lib\n");
    let unseen = site.dry_run("- {id: app, package: {name: app, update: true}}");
    assert_eq!(unseen["app"]["preview"], "decided_at_run_time");
    assert_eq!(site.run("- {id: lists, package: {update: true}}")["lists"]["changed"], false);

    let done = site.converge("- {id: app, package: {name: app, version: 1.9}}");
    assert_eq!(done["app"]["diff"], "--- packages\n+++ packages\n+lib 1.0\n+app 1.9\n");
    site.is_settled("- package: [app, virtual]");
    let done = site.converge("- {id: app, package: {name: app, state: latest, update: false}}");
    assert_eq!(done["app"]["diff"], "--- packages\n+++ packages\n-app 1.9\n+app 1.10\n");
    site.converge("- package: {name: app, version: 1.9}");
    assert_eq!(site.host().read("/srv/app"), "1.9");

    publish(&site, "lib", "2.0", "");
    publish(&site, "needy", "1", "Depends: nothing\n");
    site.run("- package: {name: '*', state: latest}");
    assert_eq!(site.sh("cat /srv/app /srv/lib"), "1.102.0");
    site.is_settled("- package: {name: '*', state: latest, update: false}");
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

/// Checks that the step fails with that text, in a dry run and in a real one.
#[track_caller]
fn is_foreseen_to_fail(site: &Site, step: &str, reason: &str) {
    site.plan(&format!("- {{{step}}}"));
    site.project.run(["run", "plan.yaml", "--dry-run"]).code(1).stderr_has(reason);
    site.refuses(&[(step, reason)]);
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_dry_run_foresees_what_apt_refuses() {
    let site = apt_site();
    publish(&site, "app", "1", "");
    publish(&site, "app", "2", "");
    publish(&site, "core", "1", "Essential: yes\n");
    publish(&site, "plugin", "1", "Depends: app (>= 2)\n");
    site.run("- package: {name: app, version: 1, update: true}\n- package: core");
    site.sh("apt-mark hold app");
    for step in ["state: latest, update: false", "version: 2", "state: absent"] {
        is_foreseen_to_fail(&site, &format!("package: {{name: app, {step}}}"), "are held: app;");
    }
    is_foreseen_to_fail(&site, "package: plugin", "Depends: app (>= 2)");
    is_foreseen_to_fail(&site, "package: {name: core, state: absent}", "ssential");
    site.is_settled("- package: app\n- package: {name: '*', state: latest, update: false}");
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_virtual_package_is_met_by_the_provider_that_is_installed() {
    let site = apt_site();
    publish(&site, "one", "1", "Provides: other, mail.c+x (= 1), real\n");
    publish(&site, "two", "1", "Provides: mail.c+x\n");
    publish(&site, "real", "1", "");
    site.run("- package: {update: true}");
    is_foreseen_to_fail(&site, "package: mail.c+x", "has no installation candidate");
    site.run("- package: one");
    site.is_settled(
        "- package: mail.c+x\n- package: {name: mail.c+x, state: latest, update: false}",
    );
    site.converge("- package: [mail.c+x, real]");

    publish(&site, "one", "2", "Provides: mail.c+x\n");
    site.run("- package: {update: true}");
    let done = site
        .converge("- {id: mail, package: {name: [mail.c+x, real], state: latest, update: false}}");
    assert_eq!(done["mail"]["diff"], "--- packages\n+++ packages\n-one 1\n+one 2\n");
    assert_eq!(site.sh("echo $(ls /srv)"), "one real");
}

#[test]
#[ignore = "needs an SSH fleet"]
fn apt_is_not_taken_at_its_word() {
    let site = apt_site();
    publish(&site, "app", "1", "");
    site.run("- package: {update: true}");
    site.sh(r#"echo 'DPkg::Post-Invoke { "dpkg --purge app"; };' >/etc/apt/apt.conf.d/undo"#);
    site.refuses(&[("package: app", "still to do: install app")]);
    site.sh("echo damage >>/var/lib/dpkg/status");
    site.refuses(&[("package: {name: base, state: absent}", "damage")]);
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_dry_run_guesses_nothing_from_lists_that_a_real_run_would_refresh() {
    let site = apt_site();
    // The lists of a `file:` source are links to it, and never stale.
    site.sh("sed -i s/file:/copy:/ /etc/apt/sources.list");
    publish(&site, "app", "1", "");
    publish(&site, "tool", "1", "");
    site.refuses(&[
        ("package: {name: '*', state: latest, update: false}", "the host has no package lists"),
        ("package: app", "Unable to locate package app"),
    ]);
    let steps = "
        - {id: lists, if: 'true', package: {update: true}}
        - {id: all, package: {name: '*', state: latest, update: false}}
        - {id: app, package: app}
        - {id: base, package: base}
        - {id: gone, package: {name: never-there, state: absent}}";
    let previews = || {
        let results = site.dry_run(steps);
        assert!(results.as_object().unwrap().values().all(|it| it["drift"] != true), "{results}");
        ["lists", "all", "app", "base", "gone"].map(|id| text(&results[id]["preview"]).to_owned())
    };
    const UNDECIDED: &str = "decided_at_run_time";
    assert_eq!(previews(), ["", UNDECIDED, UNDECIDED, "", ""]);
    site.run(steps);
    publish(&site, "app", "2", "");
    assert_eq!(previews(), ["", UNDECIDED, "", "", ""]);

    site.run("- package: {name: app, state: latest}");
    assert_eq!(site.host().read("/srv/app"), "2");

    let tool = &site.dry_run("- {id: tool, package: {name: tool, update: true}}")["tool"];
    assert_eq!(tool["message"], "install tool; a real run refreshes the package lists first");
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_dry_run_of_a_step_with_no_names_mentions_only_its_own_refresh() {
    let results = apt_site().dry_run(
        "
        - {id: before, package: {update: false}}
        - {id: lists, package: {update: true}}
        - {id: after, package: {update: false}}",
    );
    let messages = ["before", "lists", "after"].map(|id| text(&results[id]["message"]));
    assert_eq!(messages, ["", "a real run refreshes the package lists first", ""], "{results}");
}

#[test]
#[ignore = "needs an SSH fleet"]
fn latest_refreshes_once_for_all_the_items_of_its_step() {
    let site = apt_site();
    site.sh(r#"echo 'APT::Update::Pre-Invoke { "echo >>/run/refreshes"; };' >/etc/apt/apt.conf.d/count"#);
    publish(&site, "app", "1", "");
    publish(&site, "tool", "1", "");
    let refreshes = |steps: &str| {
        site.run(steps);
        site.sh("wc -l </run/refreshes; rm /run/refreshes")
    };
    let step = "{foreach: [app, tool], package: {name: '{{ item }}', state: latest}}";
    assert_eq!(refreshes(&format!("- {step}")), "1");
    assert_eq!(site.sh("echo $(ls /srv)"), "app tool");
    assert_eq!(refreshes(&format!("- {{foreach: [1, 2], as: turn, steps: [{step}]}}")), "2");
    assert_eq!(refreshes(&format!("- {}", step.replace("latest", "latest, update: true"))), "2");
}

#[test]
#[ignore = "needs an SSH fleet"]
fn lists_are_refreshed_only_if_they_are_older_than_max_age_or_than_their_sources() {
    let site = apt_site();
    publish(&site, "app", "1", "");
    site.stand_in("apt-get", "exec /usr/bin/apt-get \"$@\"");
    let refreshes = |before: &str| {
        site.sh(before);
        site.run("- package: {name: app, state: latest, max_age: 1h}");
        site.calls().iter().filter(|call| call.ends_with(" update")).count()
    };
    assert_eq!(refreshes(":"), 1);
    assert_eq!(refreshes(":"), 0);
    let foreseen = site.dry_run("- {id: it, package: {name: app, state: latest, max_age: 1h}}");
    assert_eq!(foreseen["it"]["status"], "ok");
    assert_eq!(refreshes("touch /etc/apt/sources.list"), 1);
    assert_eq!(
        refreshes(
            "cd /etc/apt; touch -d '-3 hours' sources.list*; touch -d '-2 hours' /var/lib/apt/lists"
        ),
        1
    );
}

pub(super) fn publish_rpms(site: &Site, packages: &[(&str, &str, &str)]) {
    for (name, version, fields) in packages {
        let spec = format!(
            "Name: {name}\nVersion: {version}\nRelease: 1\nSummary: a test\nLicense: none\n\
             BuildArch: noarch\n{fields}\n%description\n%files\n"
        );
        site.host().write("/run/test.spec", spec);
        site.sh("rpmbuild --quiet -bb -D '_topdir /run/rpm' -D '_rpmdir /opt/repo' /run/test.spec");
    }
    site.sh("createrepo_c --quiet /opt/repo");
}

#[test]
#[ignore = "needs an SSH fleet"]
fn dnf_installs_upgrades_and_removes() {
    for (program, package) in
        [("dnf", "dnf"), ("rpmbuild", "rpm"), ("createrepo_c", "createrepo-c")]
    {
        require(program, package);
    }
    let site = Site::new();
    site.sh("rm -rf /usr/bin/apt-get /etc/yum.repos.d /var/cache/dnf");
    site.host()
        .write("/etc/yum.repos.d/test.repo", "[test]\nbaseurl=file:///opt/repo\ngpgcheck=0\n");
    let installed = || site.sh("echo $(rpm -qa --queryformat '%{name}-%{version}\\n' | sort)");
    let (provides, requires) = ("Provides: virtual", "Requires: lib");
    publish_rpms(
        &site,
        &[("lib", "1", provides), ("app", "1.9", requires), ("app", "1.10", requires)],
    );
    let diff = |package: &str| {
        let done = site.converge(&format!("- {{id: it, package: {package}}}"));
        text(&done["it"]["diff"]).replace("--- packages\n+++ packages\n", "")
    };

    assert_eq!(diff("{name: app, state: latest, update: false}"), "+app 1.10-1\n+lib 1-1\n");
    assert_eq!(installed(), "app-1.10 lib-1");
    assert_eq!(diff("{name: app, version: 1.9}"), "-app 1.10-1\n+app 1.9-1\n");
    site.is_settled("- package: [app, virtual]\n- package: {name: app, version: 1.9}");
    assert_eq!(installed(), "app-1.9 lib-1");

    publish_rpms(&site, &[("lib", "2", provides), ("app", "3", "Requires: nothing")]);
    site.run("- package: {name: virtual, state: latest, update: true}");
    assert_eq!(installed(), "app-1.9 lib-2");
    // The update that can't be installed is no change.
    site.converge("- package: {name: '*', state: latest, update: false}");
    assert_eq!(installed(), "app-1.10 lib-2");
    site.refuses(&[
        ("package: {name: app, version: 3}", "nothing provides nothing"),
        ("package: other, sudo: false", "superuser"),
    ]);
    site.plan("- package: other");
    site.project
        .run(["run", "plan.yaml", "--dry-run"])
        .code(1)
        .stderr_has("Unable to find a match");
    assert_eq!(diff("{name: [lib, never-there], state: absent}"), "-lib 2-1\n-app 1.10-1\n");
    assert_eq!(installed(), "");

    let long = "long".repeat(25);
    publish_rpms(&site, &[(&long, "1", "Obsoletes: lib")]);
    site.sh("rpm -i /opt/repo/noarch/lib-2-*; printf '[main]\\nstrict=0\\n' >/etc/dnf/dnf.conf");
    site.run("- package: {update: true}");
    assert_eq!(diff(&long), format!("+{long} 1-1\n-lib 2-1\n"));
    is_foreseen_to_fail(&site, "package: other", "Unable to find a match");

    // dnf wraps a row whose name, version and repository are just too wide for 80 columns.
    let (wide, version) = ("w".repeat(42), "1.234567.89.0.1");
    publish_rpms(&site, &[("base", "1", ""), (&wide, version, "Requires: base")]);
    site.run("- package: {update: true}");
    let rows = |sign| format!("{sign}base 1-1\n{sign}{wide} {version}-1\n");
    assert_eq!(diff(&format!("[base, {wide}]")), rows('+'));
    let table = site.sh("dnf --assumeno remove base 2>&1 || true");
    assert!(table.contains(&format!("{wide}\n")), "{table}");
    assert_eq!(diff("{name: base, state: absent}"), rows('-'));
}

/// The stand-in keeps a file in /run/db for each package, which holds its version. The newest is 2.
#[test]
#[ignore = "needs an SSH fleet"]
fn apk_gets_the_commands_of_its_manual() {
    let site = Site::new();
    site.sh("rm -f /usr/bin/apt-get /usr/bin/dnf; mkdir /run/db");
    site.stand_in(
        "apk",
        r#"cd /run/db; case $* in
        --wait*) shift 2; : >/run/index ;;
        *--simulate) [ -e /run/index ] || { echo 'ERROR: unable to select packages:' >&2; exit 1; } ;;
        esac
        case $* in
        'info -e virtual') echo lib ;;
        'info -e '*=*) grep -qx ${3#*=} ${3%=*} && echo ${3%=*} ;;
        'info -e '*) [ -e $3 ] && echo $3 ;;
        'add other '*) printf '%s\n' 'ERROR: unable to select packages:' '  other (no such package):' >&2; exit 1 ;;
        'del lib --simulate') echo 'World updated, but the following packages are not removed due to:' ;;
        'del '*--simulate) echo "(1/1) Purging $2 (2)" ;;
        *upgrade*--simulate) for name in $(grep -lx 1 *); do echo "( 1/12) Upgrading $name (1 -> 2)"; done ;;
        *--simulate*) echo "(1/1) Installing ${2%=*} (2)" ;;
        *upgrade*) for name in *; do echo 2 >$name; done ;;
        'add '*=*) echo ${2#*=} >${2%=*} ;;
        'add '*) echo 2 >$2 ;;
        'del '*) rm $2 ;;
        esac"#,
    );
    site.converge("- package: {name: app, version: 1}");
    site.converge("- package: [app, lib]");
    let done = site.converge("- {id: app, package: {name: app, state: latest, update: false}}");
    assert_eq!(done["app"]["diff"], "--- packages\n+++ packages\n-app 1\n+app 2\n");
    site.sh("echo 1 >/run/db/lib");
    site.converge("- package: {name: '*', state: latest, update: false}");
    site.converge("- package: {name: [app, other, virtual], state: absent}");
    site.run("- package: {update: true}");
    site.refuses(&[
        ("package: {name: lib, state: absent}", "other packages need it"),
        ("package: other", "other (no such package)"),
    ]);
    let mut calls = site.calls();
    calls.retain(|call| !call.starts_with("apk info -e ") && !call.contains("--simulate"));
    let expected = ["add app=1", "add lib", "add --upgrade app", "upgrade", "del app", "update"];
    assert_eq!(calls, expected.map(|call| format!("apk --wait 300 {call}")));
}
