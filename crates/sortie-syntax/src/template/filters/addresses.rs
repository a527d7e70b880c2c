//! `ipaddr` and the filters and tests that are built on it. They give false for what is not an address.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;
use minijinja::{Error, Value};

use super::{Given, invalid, items_of};
use crate::template::environment::Library;
use crate::value;

/// IANA's special-purpose blocks that are not globally reachable, and the exceptions within them.
const NOT_GLOBAL: &str = "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 \
    192.0.0.0/24 192.0.2.0/24 192.168.0.0/16 198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 240.0.0.0/4 \
    ::/127 ::ffff:0:0/96 64:ff9b:1::/48 100::/64 2001::/23 2001:db8::/32 2002::/16 fc00::/7 fe80::/10";
const GLOBAL: &str = "192.0.0.9/32 192.0.0.10/32 2001:1::1/128 2001:1::2/128 2001:3::/32 2001:4:112::/48 \
    2001:20::/28 2001:30::/28";

pub(super) fn register(library: &mut Library) {
    for (name, version) in [("ipaddr", None), ("ipv4", Some(4)), ("ipv6", Some(6))] {
        library.filter_with(name, ["query"], move |_, input, [query]| {
            ask(input, &query.map(|it| it.to_string()).unwrap_or_default(), version)
        });
    }
    library.filter_with("ipwrap", ["query"], |_, input, [query]| {
        let query = query.text()?.unwrap_or_default();
        let wrap = |item: Value| match ask(&item, query, None)? {
            found if !found.is_true() => Ok(item),
            found => ask(if value::is_list(input) { &item } else { &found }, "wrap", None),
        };
        if value::is_list(input) {
            items_of(input)?.into_iter().map(wrap).collect()
        } else {
            wrap(input.clone())
        }
    });
    for (name, version, may_be_network) in [
        ("ip", None, true),
        ("ipv4", Some(4), true),
        ("ipv6", Some(6), true),
        ("ip_address", None, false),
        ("ipv4_address", Some(4), false),
        ("ipv6_address", Some(6), false),
    ] {
        library.test(name, move |input: &Value| {
            let address = input.as_str().and_then(|text| Address::parse(text, None));
            address.is_some_and(|it| {
                version.is_none_or(|version| version == it.version())
                    && (!it.has_prefix || may_be_network && it.net.addr() == it.net.network())
            })
        });
    }
}

fn ask(input: &Value, query: &str, version: Option<u8>) -> Result<Value, Error> {
    if value::is_list(input) {
        let items = items_of(&value::force(input, value::Forcing::PlainData)?)?;
        let answers = items.iter().map(|item| ask(item, query, version));
        return answers.filter(|answer| answer.as_ref().map_or(true, Value::is_true)).collect();
    }
    let text = if input.is_true() { input.to_string() } else { String::new() };
    match Address::parse(&text, version).filter(|it| version.is_none_or(|v| v == it.version())) {
        Some(address) => address.answer(query),
        None => Ok(Value::from(false)),
    }
}

/// An address, with the network that it is in.
pub(super) struct Address {
    pub net: IpNet,
    has_prefix: bool,
    /// The queries that only select give this back.
    text: String,
}

pub(super) fn number(address: IpAddr) -> u128 {
    match address {
        IpAddr::V4(address) => address.to_bits().into(),
        IpAddr::V6(address) => address.to_bits(),
    }
}

/// The address with this number, in the family of `like`.
pub(super) fn numbered(like: IpAddr, number: u128) -> Option<IpAddr> {
    Some(match like {
        IpAddr::V4(_) => Ipv4Addr::from_bits(number.try_into().ok()?).into(),
        IpAddr::V6(_) => Ipv6Addr::from_bits(number).into(),
    })
}

impl Address {
    /// Reads an address or its number, and then any prefix or mask.
    pub fn parse(text: &str, version: Option<u8>) -> Option<Self> {
        let (host, prefix) = text.split_once('/').map_or((text, None), |(a, b)| (a, Some(b)));
        let from_number = host.parse::<u128>().ok().map(|number| {
            let small = u32::try_from(number).ok().filter(|_| version != Some(6));
            small.map_or(Ipv6Addr::from_bits(number).into(), |it| Ipv4Addr::from_bits(it).into())
        });
        let address: IpAddr = from_number.or_else(|| host.parse().ok())?;
        let net = match prefix.map(|prefix| (prefix.parse::<u8>(), prefix.parse::<IpAddr>())) {
            None => IpNet::from(address),
            Some((Ok(length), _)) => IpNet::new(address, length).ok()?,
            Some((_, mask)) => IpNet::with_netmask(address, mask.ok()?).ok()?,
        };
        let text = if from_number.is_some() { net.to_string() } else { text.to_owned() };
        Some(Self { net, has_prefix: prefix.is_some(), text })
    }

    fn version(&self) -> u8 {
        if self.net.addr().is_ipv4() { 4 } else { 6 }
    }

    /// One less than the size of the network, which always fits.
    pub fn span(&self) -> u128 {
        number(self.net.hostmask())
    }

    /// Whether this names a whole network, and not a host in one.
    pub fn is_network(&self) -> bool {
        self.span() > 0 && self.net.addr() == self.net.network()
    }

    /// The network's address at `index`, counted from the end if that is negative.
    pub fn nth(&self, index: i128) -> Option<IpAddr> {
        let offset = if index < 0 {
            self.span().checked_sub(index.unsigned_abs() - 1)?
        } else {
            index as u128
        };
        (offset <= self.span())
            .then(|| numbered(self.net.addr(), number(self.net.network()) + offset))?
    }

    fn is_in(&self, blocks: &str) -> bool {
        let mut blocks = blocks.split_whitespace().filter_map(|it| it.parse::<IpNet>().ok());
        blocks.any(|block| block.contains(&self.net.addr()))
    }

    fn answer(&self, query: &str) -> Result<Value, Error> {
        let (net, address, span) = (self.net, self.net.addr(), self.span());
        let text = |it: &dyn ToString| Value::from(it.to_string());
        let only_if = |holds: bool, answer: Value| if holds { answer } else { Value::from(()) };
        let selected = |holds| only_if(holds, text(&self.text));
        let is_global = || !self.is_in(NOT_GLOBAL) || self.is_in(GLOBAL);
        // A network of two addresses has neither a network address nor a broadcast address.
        let is_host = span <= 1 || address != net.network();
        Ok(match query {
            "" if self.has_prefix => text(&net),
            "" => text(&address),
            "bool" => Value::from(true),
            "cidr" => text(&net),
            "address" | "ip" => only_if(is_host || address.is_ipv6(), text(&address)),
            "host" => only_if(is_host, text(&net)),
            "ip/prefix" => only_if(span > 0 && is_host, text(&net)),
            "ip_netmask" => {
                only_if(span > 0 && is_host, format!("{address} {}", net.netmask()).into())
            }
            "host/prefix" | "address/prefix" | "hostnet" | "gateway" | "gw" | "router" => {
                let is_end = span > 1 && [net.network(), net.broadcast()].contains(&address);
                if is_end { Value::from(false) } else { text(&net) }
            }
            "net" => only_if(self.is_network(), text(&net)),
            "network" | "network_id" => text(&net.network()),
            "subnet" | "network/prefix" => text(&net.trunc()),
            "netmask" => text(&net.netmask()),
            "hostmask" | "wildcard" => text(&net.hostmask()),
            "network_netmask" => format!("{} {}", net.network(), net.netmask()).into(),
            "network_wildcard" => format!("{} {}", net.network(), net.hostmask()).into(),
            "broadcast" => only_if(span > 1, text(&net.broadcast())),
            "prefix" => Value::from(net.prefix_len()),
            "size" => span.checked_add(1).ok_or_else(|| invalid("the size is too large"))?.into(),
            "size_usable" => Value::from(if span <= 1 { span * 2 } else { span - 1 }),
            "version" => Value::from(self.version()),
            "type" => Value::from(if self.is_network() { "network" } else { "address" }),
            "int" if self.has_prefix => format!("{}/{}", number(address), net.prefix_len()).into(),
            "int" => Value::from(number(address)),
            "revdns" => reverse_name(address).into(),
            "wrap" if address.is_ipv4() => selected(true),
            "wrap" if self.has_prefix => format!("[{address}]/{}", net.prefix_len()).into(),
            "wrap" => format!("[{address}]").into(),
            "ipv4" | "v4" => self.converted(4),
            "ipv6" | "v6" => self.converted(6),
            "private" => selected(!is_global()),
            "public" => selected(is_global() && !address.is_multicast() && !is_mask(address)),
            "loopback" | "lo" => selected(address.is_loopback()),
            "link-local" => selected(self.is_in("169.254.0.0/16 fe80::/10")),
            "multicast" => selected(address.is_multicast()),
            "unicast" => selected(!address.is_multicast()),
            "first_usable" | "last_usable" | "range_usable" | "next_usable" | "previous_usable"
            | "peer" => self.usable(query)?.into(),
            _ => self.find(query)?,
        })
    }

    /// Answers a query that is an index into the network, or a network that the address may be in.
    fn find(&self, query: &str) -> Result<Value, Error> {
        if let Ok(index) = query.parse::<i128>() {
            let found = self.nth(index).map(|it| format!("{it}/{}", self.net.prefix_len()));
            return if self.span() == 0 {
                self.answer("")
            } else {
                Ok(found.map_or(false.into(), Value::from))
            };
        }
        let block = Address::parse(query, None);
        let block = block.ok_or_else(|| invalid(format!("`ipaddr` has no query `{query}`")))?;
        Ok(block.net.contains(&self.net).then(|| self.text.clone()).into())
    }

    fn converted(&self, version: u8) -> Value {
        let prefix = self.net.prefix_len();
        match self.net.addr() {
            _ if version == self.version() => self.text.clone().into(),
            IpAddr::V4(address) => format!("{}/{}", address.to_ipv6_mapped(), prefix + 96).into(),
            IpAddr::V6(address) => (address.to_ipv4().zip(prefix.checked_sub(96)))
                .map_or(false.into(), |(address, prefix)| format!("{address}/{prefix}").into()),
        }
    }

    fn usable(&self, query: &str) -> Result<Option<String>, Error> {
        if !self.has_prefix {
            return Err(invalid(format!(
                "`{query}` needs an address with a prefix, such as 192.0.2.1/24"
            )));
        }
        let (own, margin) = (number(self.net.addr()), u128::from(self.span() > 1));
        let (first, last) =
            (number(self.net.network()) + margin, number(self.net.broadcast()) - margin);
        let text = |number: u128| {
            let is_usable = self.span() > 0 && (first..=last).contains(&number);
            numbered(self.net.addr(), number).filter(|_| is_usable).map(|it| it.to_string())
        };
        Ok(match query {
            "first_usable" => text(first),
            "last_usable" => text(last),
            "range_usable" => text(first).zip(text(last)).map(|(a, b)| format!("{a}-{b}")),
            "next_usable" => own.checked_add(1).and_then(text),
            "previous_usable" => own.checked_sub(1).and_then(text),
            _ => Some(
                text(own ^ self.span())
                    .filter(|_| self.span() <= 3)
                    .ok_or_else(|| invalid("only a host of a point-to-point network has a peer"))?,
            ),
        })
    }
}

fn is_mask(address: IpAddr) -> bool {
    let bits = number(address);
    bits & bits.wrapping_add(1) == 0 || ipnet::ip_mask_to_prefix(address).is_ok()
}

fn reverse_name(address: IpAddr) -> String {
    match address {
        IpAddr::V4(address) => {
            format!("{}.in-addr.arpa.", Ipv4Addr::from_bits(address.to_bits().swap_bytes()))
        }
        IpAddr::V6(address) => {
            let digits = hex::encode(address.octets());
            digits.chars().rev().flat_map(|digit| [digit, '.']).chain("ip6.arpa.".chars()).collect()
        }
    }
}
