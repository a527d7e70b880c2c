//! The facts that have sortie's own names, with Facter's and Puppet's.

use serde_json::{Map, Value as Json, json};
use sortie_journal::event::{Failure, FailureKind};

use super::FactParts;
use super::lines::Lines;

pub(super) const SCRIPT: &str = include_str!("system.sh");
pub(super) const NAMES: &[&str] =
    &["hostname", "fqdn", "ip", "os", "kernel", "arch", "cpus", "memory_mb", "uptime_s"];

pub(super) fn parse(
    lines: &Lines,
    facter: Option<&str>,
    parts: FactParts,
) -> Result<Map<String, Json>, Failure> {
    let get = |name| lines.get(name);
    let mut facts = Map::new();
    for &name in NAMES {
        let fact = match name {
            "os" => {
                let id = get("os_id").or(get("system")).unwrap_or_default().to_lowercase();
                let family = family(&id, get("os_like").unwrap_or_default());
                Some(
                    json!({"id": id, "family": family, "version": lines.text("os_version"), "codename": lines.text("os_codename")}),
                )
            }
            "cpus" | "memory_mb" | "uptime_s" => lines.number(name).map(Json::from),
            _ => get(name).map(Json::from),
        };
        facts.extend(fact.map(|fact| (name.to_owned(), fact)));
    }
    if get("classes_hidden").is_some() {
        let help =
            "Puppet shows them only to root: give the plan `sudo: true`, or `exec` the flag --sudo";
        return Err(Failure::new(FailureKind::Connection, "can't read the host's Puppet classes")
            .help(help));
    }
    if parts.contains(FactParts::CLASSES) {
        facts.insert("classes".into(), lines.all("class").into());
    }
    if let Some(json) = facter {
        let unreadable = |error| {
            Failure::action(format!("facter did not print JSON: {error}"))
                .help("run `facter --json` on the host")
        };
        facts.insert("facter".into(), serde_json::from_str(json).map_err(unreadable)?);
    }
    Ok(facts)
}

fn family(id: &str, like: &str) -> String {
    let known = |name: &str| match name {
        "debian" | "ubuntu" => Some("debian"),
        "rhel" | "fedora" | "centos" => Some("redhat"),
        "suse" | "opensuse" | "sles" => Some("suse"),
        "arch" => Some("arch"),
        _ => None,
    };
    [id].into_iter().chain(like.split_whitespace()).find_map(known).unwrap_or(id).to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_derived_system_has_its_parents_family() {
        for (id, like, expected) in [
            ("rocky", "rhel centos fedora", "redhat"),
            ("ubuntu", "debian", "debian"),
            ("alpine", "", "alpine"),
        ] {
            assert_eq!(family(id, like), expected);
        }
    }

    #[test]
    fn a_fact_that_the_host_could_not_give_is_left_out() {
        let facts = parse(
            &Lines::new("hostname=a\nip=\ncpus=\nsystem=FreeBSD\nmemory_mb=12\n"),
            None,
            FactParts::default(),
        )
        .unwrap();
        let os = json!({"id": "freebsd", "family": "freebsd", "version": "", "codename": ""});
        assert_eq!(Json::Object(facts), json!({"hostname": "a", "os": os, "memory_mb": 12}));
    }
}
