//! `urlsplit` and `urldecode`.

use std::sync::LazyLock;

use minijinja::{Error, State, Value};
use percent_encoding::percent_decode_str;
use regex::Regex;

use super::{Bound, Given, invalid, text_of};
use crate::template::environment::Library;

/// It matches any text. A URL parser would normalise the parts, and refuse a relative URL.
static URL: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?sx)
        ^ (?: (?<scheme> [A-Za-z][A-Za-z0-9+.-]* ) : )?
        (?: // (?<netloc>
            (?: (?<username> [^:/?\#]* ) (?: : (?<password> [^/?\#]* ) )? @ )?
            (?: \[ (?<address> [^\]/?\#]* ) \] | (?<name> [^:/?\#]* ) )
            (?: : (?<port> [^/?\#]* ) )?
        ) )?
        (?<path> [^?\#]* ) (?: \? (?<query> [^\#]* ) )? (?: \# (?<fragment> .* ) )?";
    Regex::new(pattern).expect("a valid regex")
});

pub(super) fn register(library: &mut Library) {
    library.filter_with("urlsplit", ["query"], split);
    library.filter("urldecode", |text: &str| {
        percent_decode_str(&text.replace('+', " ")).decode_utf8_lossy().into_owned()
    });
}

fn split(_: &mut State, input: &Value, [wanted]: Bound<1>) -> Result<Value, Error> {
    let found = URL.captures(text_of(input)?);
    let part = |name| found.as_ref()?.name(name).map(|part| part.as_str());
    let text = |name| Value::from(part(name).unwrap_or_default());
    let host = part("address").or(part("name")).filter(|host| !host.is_empty());
    let port = part("port").filter(|port| !port.is_empty()).map(str::parse::<u16>).transpose();
    let parts = Value::from_pairs([
        ("fragment", text("fragment")),
        ("hostname", host.map(str::to_lowercase).into()),
        ("netloc", text("netloc")),
        ("password", part("password").into()),
        ("path", text("path")),
        ("port", port.map_err(|_| invalid("the URL's port is not from 0 to 65535"))?.into()),
        ("query", text("query")),
        ("scheme", part("scheme").unwrap_or_default().to_lowercase().into()),
        ("username", part("username").into()),
    ]);
    let Some(name) = wanted.text()?.filter(|name| !name.is_empty()) else { return Ok(parts) };
    let found = Some(parts.get_attr(name)?).filter(|found| !found.is_undefined());
    found.ok_or_else(|| invalid(format!("a URL has no part `{name}`")))
}
