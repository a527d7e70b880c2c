//! The host's interfaces and addresses.

use std::collections::HashMap;

use ipnet::IpNet;
use serde_json::{Map, Value as Json, json};

use super::{AnsibleFacts, Lines};

struct Address<'a> {
    network: IpNet,
    /// The words that `ip address` prints after the address.
    rest: Vec<&'a str>,
}

fn after<'a>(words: &[&'a str], key: &str) -> Option<&'a str> {
    words.windows(2).find(|pair| pair[0] == key).map(|pair| pair[1])
}

impl Address<'_> {
    fn describe(&self) -> Json {
        let Self { network, rest } = self;
        let (address, prefix) = (network.addr().to_string(), network.prefix_len().to_string());
        match network {
            IpNet::V4(_) => json!({
                "address": address, "broadcast": after(rest, "brd").unwrap_or_default(),
                "netmask": network.netmask().to_string(), "network": network.network().to_string(), "prefix": prefix,
            }),
            IpNet::V6(_) => {
                json!({"address": address, "prefix": prefix, "scope": after(rest, "scope")})
            }
        }
    }
}

fn addresses_by_device<'a>(lines: &Lines<'a>) -> HashMap<&'a str, Vec<Address<'a>>> {
    let mut addresses: HashMap<_, Vec<_>> = HashMap::new();
    for row in lines.rows("address") {
        let [_, device, _, written, ref rest @ ..] = row[..] else { continue };
        // The address of a point-to-point link has no prefix.
        if let Some(network) = written
            .parse()
            .ok()
            .or_else(|| written.parse::<std::net::IpAddr>().ok().map(IpNet::from))
        {
            addresses.entry(device).or_default().push(Address { network, rest: rest.to_vec() });
        }
    }
    addresses
}

/// What the host's route to the internet says. The interface that has its address adds the rest.
fn default_route(lines: &Lines, name: &str) -> Map<String, Json> {
    let words = lines.rows(name).next().unwrap_or_default();
    let keys = [("gateway", "via"), ("interface", "dev"), ("address", "src")];
    keys.into_iter()
        .filter_map(|(name, key)| Some((name.to_owned(), after(&words, key)?.into())))
        .collect()
}

fn describe_link(row: &[&str]) -> Option<Json> {
    let [device, kind, mtu, state, flags, ref mac @ ..] = row[..] else { return None };
    let mut link = json!({"device": device});
    if let Some(&mac) = mac.first().filter(|&&mac| mac != "00:00:00:00:00:00") {
        link["macaddress"] = mac.into();
    }
    link["mtu"] = mtu.parse::<u64>().ok().into();
    link["active"] = (state != "down").into();
    link["type"] = Json::from(match kind {
        "1" => "ether",
        "32" => "infiniband",
        "512" => "ppp",
        "772" => "loopback",
        "65534" => "tunnel",
        "bridge" | "bonding" => kind,
        _ => "unknown",
    });
    link["promisc"] = u64::from_str_radix(flags.trim_start_matches("0x"), 16)
        .is_ok_and(|flags| flags & 0x100 != 0)
        .into();
    Some(link)
}

pub(super) fn read(lines: &Lines, facts: &mut AnsibleFacts) {
    const LISTS: [&str; 2] = ["all_ipv4_addresses", "all_ipv6_addresses"];
    const DEFAULTS: [&str; 2] = ["default_ipv4", "default_ipv6"];
    if lines.get("has_ip").is_none() {
        let names = LISTS.into_iter().chain(DEFAULTS).chain(["interfaces"]);
        return names.for_each(|name| facts.refuse(name, "on a host without the program `ip`"));
    }
    let mut addresses = addresses_by_device(lines);
    let mut defaults = ["route4", "route6"].map(|name| default_route(lines, name));
    let (mut lists, mut devices) = ([Vec::new(), Vec::new()], Vec::new());
    for row in lines.rows("link") {
        let Some(mut link) = describe_link(&row) else { continue };
        let device = row[0];
        let mut own: [Vec<Json>; 2] = Default::default();
        for address in addresses.remove(device).unwrap_or_default() {
            let (family, described) =
                (usize::from(address.network.addr().is_ipv6()), address.describe());
            let default = &mut defaults[family];
            if default.get("address") == described.get("address") {
                default.extend(described.as_object().cloned().unwrap_or_default());
                default.insert(
                    "macaddress".to_owned(),
                    row.get(5).copied().unwrap_or_default().into(),
                );
                default.extend(["mtu", "type"].map(|key| (key.to_owned(), link[key].clone())));
                default.extend((family == 0).then(|| ("alias".to_owned(), device.into())));
            }
            if !address.network.addr().is_loopback() {
                lists[family].push(described["address"].clone());
            }
            own[family].push(described);
        }
        let [ipv4, ipv6] = own;
        if let [first, others @ ..] = &ipv4[..] {
            link["ipv4"] = first.clone();
            if !others.is_empty() {
                link["ipv4_secondaries"] = others.into();
            }
        }
        if !ipv6.is_empty() {
            link["ipv6"] = ipv6.into();
        }
        facts.set(&device.replace('-', "_"), link);
        devices.push(device);
    }
    facts.set("interfaces", devices);
    LISTS.into_iter().zip(lists).for_each(|(name, list)| facts.set(name, list));
    DEFAULTS.into_iter().zip(defaults).for_each(|(name, default)| facts.set(name, default));
}
