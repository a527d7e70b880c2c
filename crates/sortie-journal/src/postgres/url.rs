//! Splits a URL into libpq's parameters. The driver's own parser refuses libpq's TLS options, and hides what is unset.

use std::collections::BTreeMap;

use percent_encoding::percent_decode_str;

/// What is wrong with a journal's URL. It never quotes the URL, any part of which may be a mistyped password.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum UrlError {
    #[error(
        "it must begin with postgres://, or be `local` or a path that begins with `/`, `.` or `~`"
    )]
    Scheme,
    #[error(
        "it has an `@` out of place; in a user or a password, write `@` as %40, `/` as %2F and `?` as %3F"
    )]
    Unescaped,
    #[error("a `%` in it stands for something that is not text")]
    Encoding,
    #[error("its port must be a number, up to 65535")]
    Port,
    #[error("each option after its `?` must be written NAME=VALUE")]
    Option,
    #[error("it has an option that sortie does not know; it knows {0}")]
    UnknownOption(String),
    #[error("`{0}` has a value that it does not take")]
    Value(String),
    #[error("sortie reads no service file, so PGSERVICE must not be set")]
    Service,
}

pub(super) type Parameters = BTreeMap<String, String>;

pub(super) fn parse(url: &str) -> Result<Parameters, UrlError> {
    let decode = |(name, value): (String, String)| {
        let value = percent_decode_str(&value).decode_utf8().ok().filter(|it| !it.contains('\0'));
        Ok((name, value.ok_or(UrlError::Encoding)?.into_owned()))
    };
    split(url)?.into_iter().map(decode).collect()
}

/// Returns the values as they are written.
pub(super) fn split(url: &str) -> Result<Parameters, UrlError> {
    let rest = ["postgres://", "postgresql://"].iter().find_map(|scheme| url.strip_prefix(scheme));
    let rest = rest.ok_or(UrlError::Scheme)?;
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (authority, database) = rest.split_once('/').unwrap_or((rest, ""));
    let (login, servers) = authority.rsplit_once('@').unwrap_or(("", authority));
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let options =
        query.split('&').filter(|it| !it.is_empty()).map(|it| it.split_once('=').ok_or(it));
    let names = options.clone().map(|option| option.map_or_else(|whole| whole, |(name, _)| name));
    if names.chain([database]).any(|text| text.contains('@')) {
        return Err(UrlError::Unescaped);
    }

    let (hosts, ports): (Vec<_>, Vec<_>) = servers.split(',').map(host_and_port).unzip();
    let (hosts, ports) = (hosts.join(","), ports.join(","));
    let own = [
        ("user", user),
        ("password", password),
        ("host", &hosts),
        ("port", &ports),
        ("dbname", database),
    ];
    let mut parameters = Parameters::new();
    for pair in own.into_iter().map(Ok).chain(options) {
        let (name, value) = pair.map_err(|_| UrlError::Option)?;
        if !value.is_empty() && (name != "port" || value.contains(|it| it != ',')) {
            parameters.insert(name.to_owned(), value.to_owned());
        }
    }
    Ok(parameters)
}

/// An IPv6 address is in brackets.
fn host_and_port(server: &str) -> (&str, &str) {
    match server.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        Some((address, rest)) => (address, rest.strip_prefix(':').unwrap_or(rest)),
        None => server.split_once(':').unwrap_or((server, "")),
    }
}

/// Reverses [`parse`].
pub(super) fn write(parameters: &Parameters) -> String {
    use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
    const ESCAPED: &AsciiSet =
        &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b',');
    let mut rest = parameters.clone();
    let has_one_server = ["host", "port"]
        .iter()
        .all(|&name| rest.get(name).is_none_or(|it| !it.contains([',', ':'])));
    let mut part = |name, before, after| {
        let value = rest.remove(name);
        value
            .map(|it| format!("{before}{}{after}", utf8_percent_encode(&it, ESCAPED)))
            .unwrap_or_default()
    };
    let server =
        if has_one_server { part("host", "", "") + &part("port", ":", "") } else { String::new() };
    let url = format!("postgres://{}{server}{}", part("user", "", "@"), part("dbname", "/", ""));
    let options =
        rest.iter().map(|(name, value)| format!("{name}={}", utf8_percent_encode(value, ESCAPED)));
    options
        .enumerate()
        .fold(url, |url, (index, option)| url + if index == 0 { "?" } else { "&" } + &option)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_gives_only_the_parameters_that_it_has() {
        for (url, expected) in [
            ("postgres://", ""),
            ("postgresql:///ops", "dbname=ops"),
            (
                "postgres://ann:p%40ss:w@rd@db:6432/ops",
                "dbname=ops host=db password=p@ss:w@rd port=6432 user=ann",
            ),
            ("postgres://[::1]:5433,b/ops", "dbname=ops host=::1,b port=5433,"),
            ("postgres://a,b", "host=a,b"),
            (
                "postgres://%2Frun%2Fpg?sslmode=disable&user=a@b",
                "host=/run/pg sslmode=disable user=a@b",
            ),
        ] {
            let parameters = parse(url).unwrap();
            let pairs: Vec<_> =
                parameters.iter().map(|(name, value)| format!("{name}={value}")).collect();
            assert_eq!(pairs.join(" "), expected);
            assert_eq!(parse(&write(&parameters)).unwrap(), parameters);
        }
    }

    #[test]
    fn a_password_that_was_not_escaped_is_not_taken_for_a_name() {
        for url in ["postgres://ann:12/34@db/ops", "postgres://ann:12?34@db/ops"] {
            assert_eq!(parse(url), Err(UrlError::Unescaped));
        }
    }
}
