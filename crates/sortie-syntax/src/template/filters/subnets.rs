//! Arithmetic on addresses and networks.

use ipnet::IpNet;
use minijinja::{Error, State, Value};

use super::addresses::{Address, number, numbered};
use super::{Bound, Given, invalid};
use crate::template::environment::Library;

pub(super) fn register(library: &mut Library) {
    library.filter("ipmath", |input: &str, amount: i128| {
        let address = required(input)?.net.addr();
        let sum = number(address).checked_add_signed(amount).and_then(|it| numbered(address, it));
        sum.map(|it| it.to_string()).ok_or_else(|| invalid("the result is not an address"))
    });
    library.filter("nthhost", |input: &str, index: &Value| {
        let host = || Address::parse(input, None)?.nth(index.to_string().parse().ok()?);
        or_false(host())
    });
    library.filter("network_in_network", |outer: &str, inner: &str| {
        Ok::<_, Error>(required(outer)?.net.contains(&required(inner)?.net))
    });
    library.filter_with("ipsubnet", ["query", "index"], subnet);
}

fn required(text: &str) -> Result<Address, Error> {
    Address::parse(text, None).ok_or_else(|| invalid(format!("`{text}` is not an address")))
}

fn or_false(found: Option<impl ToString>) -> Value {
    found.map_or(Value::from(false), |found| found.to_string().into())
}

fn subnet(_: &mut State, input: &Value, [query, index]: Bound<2>) -> Result<Value, Error> {
    let Some(address) = Address::parse(&input.to_string(), None) else { return Ok(false.into()) };
    let (net, query) = (address.net.trunc(), query.map(|it| it.to_string()).unwrap_or_default());
    let (own, longest) = (net.prefix_len(), net.max_prefix_len());
    let Ok(prefix) = query.parse::<u8>() else {
        return if query.is_empty() { Ok(net.to_string().into()) } else { position(net, &query) };
    };
    let index = index.integer()?;
    if prefix > longest {
        return Ok(false.into());
    }
    if own == longest {
        // The networks that hold one address are listed from the largest.
        let index = index.unwrap_or(0);
        let length = index + i64::from(if index < 0 { longest } else { prefix });
        let length = u8::try_from(length).ok().filter(|it| (prefix..longest).contains(it));
        return Ok(or_false(length.and_then(|it| Some(IpNet::new(net.addr(), it).ok()?.trunc()))));
    }
    let count = prefix.checked_sub(own).and_then(|bits| 2_i128.checked_pow(bits.into()));
    let count = count.ok_or_else(|| invalid(format!("{net} has no subnets of /{prefix}")))?;
    let Some(index) = index.map(i128::from) else { return Ok(count.to_string().into()) };
    let index =
        Some(if index < 0 { index + count } else { index }).filter(|it| (0..count).contains(it));
    let offset = index.map(|index| (index as u128).unbounded_shl((longest - prefix).into()));
    let start = offset.and_then(|offset| numbered(net.addr(), number(net.addr()) + offset));
    Ok(or_false(start.map(|start| format!("{start}/{prefix}"))))
}

/// Which of the subnets of its size `net` is in `outer`, counted from 1.
fn position(net: IpNet, outer: &str) -> Result<Value, Error> {
    let outer = required(outer)?.net.trunc();
    if !outer.contains(&net) {
        return Err(invalid(format!("{net} is not in {outer}")));
    }
    let offset = number(net.addr()) - number(outer.addr());
    let index = offset.unbounded_shr((net.max_prefix_len() - net.prefix_len()).into());
    Ok(index.saturating_add(1).to_string().into())
}
