//! The host's Python, packages and services.

use serde_json::{Map, Value as Json, json};

use super::{AnsibleFacts, Lines};

pub(super) fn read_python(lines: &Lines, facts: &mut AnsibleFacts) {
    let words: Vec<_> = lines.text("python").splitn(7, ' ').collect();
    let [major, minor, micro, level, serial, kind, executable] = words[..] else {
        return ["python", "python_version"]
            .into_iter()
            .for_each(|name| facts.refuse(name, "on a host without Python 3"));
    };
    facts.set("python_version", format!("{major}.{minor}.{micro}"));
    let [major, minor, micro, serial] =
        [major, minor, micro, serial].map(|text| text.parse::<u64>().ok());
    facts.set("python", json!({
        "version": {"major": major, "minor": minor, "micro": micro, "releaselevel": level, "serial": serial},
        "version_info": [major, minor, micro, level, serial],
        "executable": executable,
        "type": kind,
    }));
}

pub(super) fn read_packages(lines: &Lines, facts: &mut AnsibleFacts) {
    let Some(source) = lines.get("packages") else {
        return facts.refuse("packages", "without dpkg or rpm");
    };
    let mut packages: std::collections::BTreeMap<_, Vec<Json>> = Default::default();
    for row in lines.rows("package") {
        let package = match row[..] {
            [name, version, arch, release, epoch] => json!({
                "name": name, "version": version, "release": release, "epoch": epoch.parse::<u64>().ok(),
                "arch": Some(arch).filter(|&arch| arch != "(none)"), "source": source,
            }),
            [name, version, arch, ref section @ ..] => {
                json!({"name": name, "version": version, "arch": arch, "category": section.concat(), "source": source})
            }
            _ => continue,
        };
        packages.entry(row[0]).or_default().push(package);
    }
    facts.set("packages", Json::from_iter(packages));
}

pub(super) fn read_services(lines: &Lines, facts: &mut AnsibleFacts) {
    if lines.get("services").is_none() {
        return facts.refuse("services", "without systemd or `service`");
    }
    let mut services = Map::new();
    let state = |is_running| if is_running { "running" } else { "stopped" };
    for row in lines.rows("script") {
        if let ["[", sign, "]", name] = row[..] {
            services.insert(
                name.to_owned(),
                json!({"name": name, "state": state(sign == "+"), "source": "sysv"}),
            );
        }
    }
    let is_bad = |status: &str| matches!(status, "not-found" | "masked" | "failed");
    let unit = |name, state, status| json!({"name": name, "state": state, "status": status, "source": "systemd"});
    for row in lines.rows("unit") {
        if let [name, load, active, sub, ..] = row[..] {
            let status = [load, active].into_iter().find(|it| is_bad(it)).unwrap_or(active);
            services.insert(name.to_owned(), unit(name, state(sub == "running"), status));
        }
    }
    for row in lines.rows("unit_file") {
        let [name, status, ..] = row[..] else { continue };
        let unloaded = if name.ends_with("@.service") { "unknown" } else { "inactive" };
        let service = services.entry(name).or_insert_with(|| unit(name, unloaded, status));
        if !service["status"].as_str().is_some_and(is_bad) {
            service["status"] = status.into();
        }
    }
    facts.set("services", services);
}
