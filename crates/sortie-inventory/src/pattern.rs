//! Host patterns: `ops@web[01:20]:2222`.

use std::sync::Arc;

use sortie_syntax::{Diagnostic, Span};

use crate::vars::Var;

const LETTERS: &str = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
const MAX_LENGTH: usize = 1024;

#[derive(Debug, thiserror::Error)]
pub(crate) enum PatternError {
    #[error("the host's name is empty")]
    Empty,
    #[error("the user before `@` is empty")]
    EmptyUser,
    #[error("a host's name cannot be longer than {MAX_LENGTH} bytes")]
    TooLong,
    #[error("a host's name cannot contain {0:?}")]
    Character(char),
    #[error("a host's name cannot start with `-`")]
    LeadingDash,
    #[error("`{0}` is not a port from 1 to 65535")]
    Port(String),
    #[error("the brackets do not match")]
    Brackets,
    #[error("`[{0}]` is not a range such as [1:20], [01:20], [a:f] or [0:20:5]")]
    Range(String),
    #[error("the range `[{0}]` ends before it starts")]
    Backwards(String),
    #[error("the range `[{0}]` starts with a zero, so both ends need the same number of digits")]
    Padding(String),
    #[error("it has several colons but is not an IPv6 address")]
    Colons,
}

impl PatternError {
    pub(crate) fn at(&self, span: &Span) -> Diagnostic {
        Diagnostic::error("inventory::bad_host", format!("invalid host: {self}")).at(span, "here")
    }
}

#[derive(Clone)]
enum PatternPart {
    Text(String),
    /// `width` is the width to pad to with zeros. It is `None` for a range of letters.
    Range {
        first: u64,
        count: u64,
        step: u64,
        width: Option<usize>,
    },
}

/// A pattern for one or more hosts, not yet expanded.
#[derive(Clone)]
pub(crate) struct Pattern {
    parts: Vec<PatternPart>,
    pub user: Option<String>,
    pub port: Option<u16>,
}

impl Pattern {
    /// A name that is used unchanged, such as a name from a program.
    pub(crate) fn literal(name: &str) -> Result<Pattern, PatternError> {
        check_name(name)?;
        Ok(Pattern { parts: vec![PatternPart::Text(name.to_owned())], user: None, port: None })
    }

    /// A name with ranges and a port, as in Ansible's files.
    pub(crate) fn parse(text: &str) -> Result<Pattern, PatternError> {
        check_name(text)?;
        let (name, port) = split_port(text)?;
        check_name(name)?;
        Ok(Pattern { parts: parts(name)?, user: None, port })
    }

    /// Parses an entry of a plain list. The entry may have a user, and must be an address that `ssh` would accept.
    pub(crate) fn parse_address(text: &str) -> Result<Pattern, PatternError> {
        let (user, host) = match text.rsplit_once('@') {
            Some(("", _)) => return Err(PatternError::EmptyUser),
            Some((user, host)) => (Some(user.to_owned()), host),
            None => (None, text),
        };
        check_name(text)?;
        let is_odd = |c: &char| !c.is_alphanumeric() && !"._-:[]%+~".contains(*c);
        if let Some(odd) = host.chars().find(is_odd).or(text.chars().find(|c| c.is_whitespace())) {
            return Err(PatternError::Character(odd));
        }
        let pattern = Pattern { user, ..Pattern::parse(host)? };
        let first = pattern.names().next();
        match first {
            Some(name) if name.contains(':') && !is_ipv6(&name) => Err(PatternError::Colons),
            _ => Ok(pattern),
        }
    }

    /// The user and the port, as variables.
    pub(crate) fn address_vars(&self, span: &Span) -> Vec<Var> {
        let user = self.user.as_ref().map(|user| Var::text("ansible_user", user, span));
        let port = self.port.map(|port| Var::number("ansible_port", port, span));
        user.into_iter().chain(port).collect()
    }

    pub(crate) fn count(&self) -> u64 {
        self.parts.iter().fold(1, |total, part| match part {
            PatternPart::Text(_) => total,
            PatternPart::Range { count, .. } => total.saturating_mul(*count),
        })
    }

    /// About how many bytes the names take together.
    pub(crate) fn bytes(&self) -> u64 {
        let length = |part: &PatternPart| match part {
            PatternPart::Text(text) => text.len(),
            PatternPart::Range { width, .. } => width.unwrap_or(0).max(1),
        };
        self.count().saturating_mul(self.parts.iter().map(length).sum::<usize>() as u64)
    }

    /// The names, with the last range varying fastest.
    pub(crate) fn names(&self) -> impl Iterator<Item = Arc<str>> {
        let total = self.count();
        (0..total).map(move |index| {
            let mut period = total;
            let mut name = String::new();
            for part in &self.parts {
                match *part {
                    PatternPart::Text(ref text) => name.push_str(text),
                    PatternPart::Range { first, count, step, width } => {
                        period = (period / count).max(1);
                        let value = first + index / period % count * step;
                        match width {
                            Some(width) => name.push_str(&format!("{value:0width$}")),
                            None => name.extend(LETTERS.chars().nth(value as usize)),
                        }
                    }
                }
            }
            name.into()
        })
    }
}

/// Whether this is an IPv6 address, perhaps with a zone.
pub(crate) fn is_ipv6(text: &str) -> bool {
    text.split('%').next().is_some_and(|address| address.parse::<std::net::Ipv6Addr>().is_ok())
}

pub(crate) fn parse_port(text: &str) -> Result<u16, PatternError> {
    let port = text.parse().ok().filter(|&port| port != 0 && !text.starts_with('+'));
    port.ok_or_else(|| PatternError::Port(text.to_owned()))
}

fn check_name(name: &str) -> Result<(), PatternError> {
    if name.trim().is_empty() {
        Err(PatternError::Empty)
    } else if name.len() > MAX_LENGTH {
        Err(PatternError::TooLong)
    } else if name.starts_with('-') {
        Err(PatternError::LeadingDash)
    } else {
        name.chars().find(|c| c.is_control()).map_or(Ok(()), |c| Err(PatternError::Character(c)))
    }
}

/// The offsets at which `separator` occurs outside square brackets.
pub(crate) fn outside_brackets(text: &str, separator: char) -> impl Iterator<Item = usize> {
    let mut depth = 0_usize;
    text.char_indices().filter_map(move |(at, character)| {
        match character {
            '[' => depth += 1,
            ']' => depth = depth.saturating_sub(1),
            _ => {}
        }
        (depth == 0 && character == separator).then_some(at)
    })
}

fn split_port(text: &str) -> Result<(&str, Option<u16>), PatternError> {
    let colons: Vec<usize> = outside_brackets(text, ':').take(2).collect();
    let (name, port) = match colons[..] {
        [colon] => (&text[..colon], Some(parse_port(&text[colon + 1..])?)),
        _ => (text, None),
    };
    // Brackets around a whole address are not a range.
    let inner = name.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
    let address = inner.filter(|inner| {
        let is_range = inner.contains(':') && range(inner).is_ok() && !is_ipv6(inner);
        !is_range
            && (port.is_some() || inner.contains("::") || is_ipv6(inner))
            && parts(inner).is_ok()
    });
    Ok((address.unwrap_or(name), port))
}

fn parts(mut name: &str) -> Result<Vec<PatternPart>, PatternError> {
    let text = |text: &str| match text.contains(']') {
        true => Err(PatternError::Brackets),
        false => Ok(PatternPart::Text(text.to_owned())),
    };
    let mut parts = Vec::new();
    while let Some((before, rest)) = name.split_once('[') {
        let (inside, after) = rest.split_once(']').ok_or(PatternError::Brackets)?;
        parts.extend([text(before)?, range(inside)?]);
        name = after;
    }
    parts.push(text(name)?);
    Ok(parts)
}

fn range(inside: &str) -> Result<PatternPart, PatternError> {
    let malformed = || PatternError::Range(inside.to_owned());
    let number = |text: &str| text.parse::<u64>().ok().filter(|_| !text.starts_with('+'));
    let letter = |text: &str| LETTERS.find(text).filter(|_| text.len() == 1).map(|at| at as u64);
    let (from, to, step) = match inside.split(':').collect::<Vec<_>>()[..] {
        [from, to] => (from, to, 1),
        [from, to, step] => (from, to, number(step).filter(|&n| n > 0).ok_or_else(malformed)?),
        _ => return Err(malformed()),
    };
    let from = if from.is_empty() { "0" } else { from };
    let padded = from.len() > 1 && from.starts_with('0');
    let (first, last, width) = match (letter(from).zip(letter(to)), number(from).zip(number(to))) {
        (Some((first, last)), _) => (first, last, None),
        (_, Some(_)) if padded && from.len() != to.len() => {
            return Err(PatternError::Padding(inside.to_owned()));
        }
        (_, Some((first, last))) => (first, last, Some(if padded { from.len() } else { 0 })),
        _ => return Err(malformed()),
    };
    let length =
        last.checked_sub(first).ok_or_else(|| PatternError::Backwards(inside.to_owned()))?;
    Ok(PatternPart::Range { first, count: (length / step).saturating_add(1), step, width })
}
