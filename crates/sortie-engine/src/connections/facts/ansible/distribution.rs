//! The host's distribution, and its package and service managers.

use serde_json::Value as Json;

use super::{AnsibleFacts, Lines};

/// Ansible's name, family and package manager for an `ID` of os-release.
fn names_of(id: &str) -> Option<[&'static str; 3]> {
    Some(match id {
        "debian" | "raspbian" => ["Debian", "Debian", "apt"],
        "ubuntu" => ["Ubuntu", "Debian", "apt"],
        "linuxmint" => ["Linux Mint", "Debian", "apt"],
        "rhel" => ["RedHat", "RedHat", "dnf"],
        "centos" => ["CentOS", "RedHat", "dnf"],
        "fedora" => ["Fedora", "RedHat", "dnf"],
        "rocky" => ["Rocky", "RedHat", "dnf"],
        "almalinux" => ["AlmaLinux", "RedHat", "dnf"],
        "ol" => ["OracleLinux", "RedHat", "dnf"],
        "amzn" => ["Amazon", "RedHat", "dnf"],
        "opensuse-leap" => ["openSUSE Leap", "Suse", "zypper"],
        "sles" => ["SLES", "Suse", "zypper"],
        "alpine" => ["Alpine", "Alpine", "apk"],
        "arch" => ["Archlinux", "Archlinux", "pacman"],
        _ => return None,
    })
}

pub(super) fn read(lines: &Lines, facts: &mut AnsibleFacts) {
    facts.set("service_mgr", service_manager(lines));
    let id = lines.text("os_id");
    let Some([name, family, manager]) = names_of(id) else {
        let names = "distribution distribution_version distribution_major_version distribution_release os_family pkg_mgr";
        names.split(' ').for_each(|name| facts.refuse(name, &format!("on the system `{id}`")));
        return;
    };
    let version = version(id, lines);
    facts.set("distribution", name);
    facts.set("os_family", family);
    facts.set("distribution_major_version", version.split('.').next());
    facts.set("distribution_release", release(id, &version, lines));
    facts.set("distribution_version", version);
    facts.set(
        "pkg_mgr",
        match manager {
            "dnf" if lines.text("dnf_link").ends_with("/dnf5") => "dnf5",
            "dnf" if !lines.all("exists").contains(&"/usr/bin/dnf") => "yum",
            manager => manager,
        },
    );
}

/// Debian and CentOS leave the minor version out of os-release.
fn version(id: &str, lines: &Lines) -> String {
    let is_version = |word: &&str| word.starts_with(|first: char| first.is_ascii_digit());
    let precise = match id {
        "debian" => lines.get("debian_version").filter(is_version),
        "centos" => lines.text("centos_release").split(' ').find(is_version),
        _ => None,
    };
    match precise {
        Some(version) => version.split('.').take(2).collect::<Vec<_>>().join("."),
        None => lines.get("os_version").unwrap_or("NA").to_owned(),
    }
}

fn release<'a>(id: &str, version: &'a str, lines: &Lines<'a>) -> &'a str {
    let in_brackets = || lines.text("os_long_version").split_once('(')?.1.split(')').next();
    match id {
        "centos" if lines.text("centos_release").contains("Stream") => "Stream",
        "opensuse-leap" | "sles" => version.split('.').nth(1).unwrap_or("0"),
        "fedora" => lines.text("os_codename"),
        _ => lines.get("os_codename").or_else(in_brackets).unwrap_or("NA"),
    }
}

fn service_manager<'a>(lines: &Lines<'a>) -> &'a str {
    let exists = |path| lines.all("exists").contains(&path);
    match lines.text("init") {
        "openrc-init" => "openrc",
        "runit-init" => "runit",
        // A shell or `init` as the first process says nothing.
        first if !matches!(first, "" | "init") && !first.ends_with("sh") => first,
        _ if exists("/run/systemd/system") => "systemd",
        _ if exists("/sbin/openrc") => "openrc",
        _ if lines.text("init_link").ends_with("/systemd") => "systemd",
        _ if exists("/etc/init.d") => "sysvinit",
        _ => "service",
    }
}

pub(super) fn read_lsb(lines: &Lines, facts: &mut AnsibleFacts) {
    let keys = [
        ("id", ["Distributor ID", "DISTRIB_ID"]),
        ("description", ["Description", "DISTRIB_DESCRIPTION"]),
        ("release", ["Release", "DISTRIB_RELEASE"]),
        ("codename", ["Codename", "DISTRIB_CODENAME"]),
    ];
    let find = |keys: [&str; 2]| keys.into_iter().find_map(|key| lines.settings("lsb", key).next());
    let major =
        find(keys[2].1).and_then(|release| Some(("major_release", release.split('.').next()?)));
    facts.set(
        "lsb",
        keys.into_iter()
            .filter_map(|(name, keys)| Some((name, find(keys)?)))
            .chain(major)
            .collect::<Json>(),
    );
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_release_has_the_names_that_ansible_gives_it() {
        for (output, expected) in [
            (
                "os_id=ubuntu\nos_version=24.04\nos_codename=noble\ndebian_version=trixie/sid",
                "Ubuntu 24.04 24 noble apt",
            ),
            (
                "os_id=rocky\nos_version=9.3\nos_long_version=9.3 (Blue Onyx)\nexists=/usr/bin/dnf",
                "Rocky 9.3 9 Blue Onyx dnf",
            ),
            (
                "os_id=centos\nos_long_version=7 (Core)\ncentos_release=CentOS Linux release 7.9.2009 (Core)",
                "CentOS 7.9 7 Core yum",
            ),
            ("os_id=alpine\nos_version=3.20.1", "Alpine 3.20.1 3 NA apk"),
        ] {
            let mut facts = AnsibleFacts::default();
            read(&Lines::new(output), &mut facts);
            let names = [
                "distribution",
                "distribution_version",
                "distribution_major_version",
                "distribution_release",
                "pkg_mgr",
            ];
            assert_eq!(names.map(|name| facts.get(name).unwrap().to_string()).join(" "), expected);
        }
    }

    #[test]
    fn the_name_of_an_unknown_system_is_not_guessed() {
        let mut facts = AnsibleFacts::default();
        read(&Lines::new("os_id=nixos"), &mut facts);
        assert!(sortie_syntax::value::failure(&facts.get("os_family").unwrap()).is_some());
    }
}
