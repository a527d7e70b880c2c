//! The host's names, hardware, user and time.

use std::collections::HashSet;

use serde_json::{Value as Json, json};

use super::{AnsibleFacts, Lines};

pub(super) fn read(lines: &Lines, facts: &mut AnsibleFacts) {
    for name in ["nodename", "hostname", "system", "kernel", "kernel_version", "machine_id"] {
        facts.set(name, lines.get(name));
    }
    // This is the rule of Python's `getfqdn`.
    let names: Vec<_> = lines.text("names").split_whitespace().skip(1).collect();
    let fqdn = names
        .iter()
        .find(|name| name.contains('.'))
        .or(names.first())
        .copied()
        .unwrap_or(lines.text("nodename"));
    facts.set("fqdn", fqdn);
    facts.set("domain", fqdn.split_once('.').map_or("", |(_, domain)| domain));

    let machine = lines.text("arch");
    facts.set("machine", machine);
    facts.set(
        "architecture",
        if matches!(machine, "i486" | "i586" | "i686") { "i386" } else { machine },
    );
    facts.set("userspace_bits", lines.get("bits"));
    facts.set("memtotal_mb", lines.number("memory_mb"));
    let swap = lines.rows("swap").next().and_then(|row| row.get(1)?.parse::<u64>().ok());
    facts.set("swaptotal_mb", swap.map(|kib| kib / 1024));
    facts.set("uptime_seconds", lines.number("uptime_s"));
    facts.set("date_time", date_time(lines.text("date")));
    facts.set("selinux", selinux(lines));
    match lines.all("exists").iter().any(|path| path.ends_with(".fact")) {
        true => facts.refuse("local", "from /etc/ansible/facts.d"),
        false => facts.set("local", json!({})),
    }
    facts.set("fips", lines.get("fips") == Some("1"));
    let has_apparmor = lines.all("exists").contains(&"/sys/kernel/security/apparmor");
    facts.set("apparmor", json!({"status": if has_apparmor { "enabled" } else { "disabled" }}));
    facts.set("dns", resolver(lines));
    read_capabilities(lines, facts);
    read_processors(lines, facts);
    read_user(lines, facts);
}

fn resolver(lines: &Lines) -> Json {
    let mut dns = json!({});
    let mut servers = Vec::new();
    for row in lines.rows("resolver") {
        match row[..] {
            ["nameserver", ref addresses @ ..] => {
                servers.extend_from_slice(addresses);
                dns["nameservers"] = servers.clone().into();
            }
            ["domain", domain, ..] => dns["domain"] = domain.into(),
            [key @ ("search" | "sortlist"), ref items @ ..] => dns[key] = items.into(),
            ["options", ref options @ ..] => {
                let option = |text: &&str| {
                    text.split_once(':').map_or((text.to_string(), json!(true)), |(name, it)| {
                        (name.to_owned(), it.into())
                    })
                };
                dns["options"] = options.iter().map(option).collect();
            }
            _ => {}
        }
    }
    dns
}

fn read_capabilities(lines: &Lines, facts: &mut AnsibleFacts) {
    let (enforced, list) = match lines.get("capabilities") {
        None => ("N/A", json!("N/A")),
        Some("=ep") => ("False", json!([])),
        Some(text) => {
            ("True", text.split('=').nth(1).unwrap_or_default().split(',').map(str::trim).collect())
        }
    };
    facts.set("system_capabilities_enforced", enforced);
    facts.set("system_capabilities", list);
}

fn read_processors(lines: &Lines, facts: &mut AnsibleFacts) {
    let processors = lines.settings("cpu", "processor").count() as u64;
    let sockets = lines.settings("cpu", "physical id").collect::<HashSet<_>>().len() as u64;
    let first = |key| {
        lines.settings("cpu", key).find_map(|text| text.parse::<u64>().ok()).unwrap_or(1).max(1)
    };
    let (count, cores) = (if sockets > 0 { sockets } else { processors }, first("cpu cores"));
    let threads = first("siblings") / cores;
    facts.set("processor_count", count);
    facts.set("processor_cores", cores);
    facts.set("processor_threads_per_core", threads);
    facts.set("processor_vcpus", processors);
}

fn read_user(lines: &Lines, facts: &mut AnsibleFacts) {
    let number = |text: &str| text.parse::<u64>().ok();
    if let [name, _, uid, gid, gecos, home, shell] =
        lines.text("user").split(':').collect::<Vec<_>>()[..]
    {
        for (fact, text) in
            [("user_id", name), ("user_gecos", gecos), ("user_dir", home), ("user_shell", shell)]
        {
            facts.set(fact, text);
        }
        facts.set("user_uid", number(uid));
        facts.set("user_gid", number(gid));
    }
    let names = ["real_user_id", "effective_user_id", "real_group_id", "effective_group_id"];
    names
        .into_iter()
        .zip(lines.text("ids").split(' '))
        .for_each(|(name, id)| facts.set(name, number(id)));
}

fn date_time(line: &str) -> Option<Json> {
    let words: Vec<_> = line.split(' ').collect();
    let [
        year,
        month,
        day,
        hour,
        minute,
        second,
        epoch,
        weekday,
        weekday_number,
        week,
        zone,
        offset,
        nanos,
    ] = words[..]
    else {
        return None;
    };
    // Not every `date` knows fractions of a second.
    let micros = nanos.get(..6).filter(|it| it.parse::<u32>().is_ok()).unwrap_or("000000");
    let utc = jiff::Timestamp::from_second(epoch.parse().ok()?)
        .ok()?
        .strftime("%Y-%m-%dT%H:%M:%S")
        .to_string();
    let basic = format!("{year}{month}{day}T{hour}{minute}{second}");
    Some(json!({
        "year": year, "month": month, "weekday": weekday, "weekday_number": weekday_number, "weeknumber": week,
        "day": day, "hour": hour, "minute": minute, "second": second, "epoch": epoch, "epoch_int": epoch,
        "date": format!("{year}-{month}-{day}"), "time": format!("{hour}:{minute}:{second}"),
        "iso8601_micro": format!("{utc}.{micros}Z"), "iso8601": format!("{utc}Z"),
        "iso8601_basic": format!("{basic}{micros}"), "iso8601_basic_short": basic,
        "tz": zone, "tz_offset": offset,
    }))
}

fn selinux(lines: &Lines) -> Json {
    let Some(enforce) = lines.get("enforce") else { return json!({"status": "disabled"}) };
    let setting = |key| lines.settings("selinux", key).next().unwrap_or("unknown");
    json!({
        "status": "enabled",
        "policyvers": lines.number("policyvers"),
        "config_mode": setting("SELINUX"),
        "mode": if enforce == "1" { "enforcing" } else { "permissive" },
        "type": setting("SELINUXTYPE"),
    })
}
