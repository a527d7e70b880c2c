//! Folds many host names into a short form, such as `web[001-198,200]`.

use std::collections::HashMap;

use indexmap::{IndexMap, IndexSet};

use crate::pattern::is_ipv6;

/// Longer numbers may not fit in 64 bits, and are not folded.
const MAX_DIGITS: usize = 18;

/// A name split around one of its numbers: the text before, the digits, and the text after.
type Split<'a> = (&'a str, &'a str, &'a str);

/// Folds names that differ in one number, and joins the rest with commas. The result is a
/// selector of the same hosts.
pub fn fold<S: AsRef<str>>(names: impl IntoIterator<Item = S>) -> String {
    let owned: Vec<S> = names.into_iter().collect();
    let names: IndexSet<&str> = owned.iter().map(AsRef::as_ref).collect();
    let mut sharing: HashMap<(&str, &str), usize> = HashMap::new();
    for (before, _, after) in names.iter().flat_map(|name| splits(name)) {
        *sharing.entry((before, after)).or_default() += 1;
    }
    let mut families: IndexMap<(&str, &str), Vec<&str>> = IndexMap::new();
    for name in names {
        let best = splits(name).max_by_key(|&(before, _, after)| sharing.get(&(before, after)));
        match best {
            Some((before, digits, after)) => {
                families.entry((before, after)).or_default().push(digits)
            }
            // No name contains a newline, so this name gets a family of its own.
            None => families.entry((name, "\n")).or_default().push(""),
        }
    }
    let fold_family = |((before, after), digits): ((&str, &str), Vec<&str>)| match digits[..] {
        [""] => selector_of(before),
        [only] => format!("{before}{only}{after}"),
        _ => format!("{before}[{}]{after}", runs(digits)),
    };
    families.into_iter().map(fold_family).collect::<Vec<_>>().join(",")
}

/// Whether the name has no special meaning in a selector.
fn is_plain(name: &str) -> bool {
    name.chars().all(|c| c.is_alphanumeric() || "._-+%@".contains(c))
        && !name.starts_with('@')
        && !matches!(name, "and" | "or" | "not")
}

/// A selector for exactly the host with this name.
fn selector_of(name: &str) -> String {
    let is_address =
        is_ipv6(name) && name.chars().all(|c| c.is_ascii_hexdigit() || ":.".contains(c));
    if is_plain(name) || is_address {
        return name.to_owned();
    }
    match ['\'', '"'].into_iter().find(|&quote| !name.contains(quote)) {
        Some(quote) => format!("{quote}{name}{quote}"),
        None => format!("/^{}$/", regex::escape(name).replace('/', r"\/")),
    }
}

fn splits(name: &str) -> impl Iterator<Item = Split<'_>> {
    let mut at = 0;
    let all = std::iter::from_fn(move || {
        let start = at + name[at..].find(|c: char| c.is_ascii_digit())?;
        at = name[start..].find(|c: char| !c.is_ascii_digit()).map_or(name.len(), |n| start + n);
        Some((&name[..start], &name[start..at], &name[at..]))
    });
    let is_plain = is_plain(name);
    all.filter(move |(_, digits, _)| is_plain && digits.len() <= MAX_DIGITS)
}

/// The number after `digits`, padded to the same width.
fn successor(digits: &str) -> Option<String> {
    Some(format!("{:01$}", digits.parse::<u64>().ok()?.checked_add(1)?, digits.len()))
}

fn runs(mut numbers: Vec<&str>) -> String {
    numbers.sort_unstable_by_key(|digits| (digits.len(), *digits));
    let mut runs: Vec<(&str, &str)> = Vec::new();
    for digits in numbers {
        match runs.last_mut() {
            Some((_, last)) if successor(last).as_deref() == Some(digits) => *last = digits,
            _ => runs.push((digits, digits)),
        }
    }
    let write = |(first, last): (&str, &str)| match first == last {
        true => first.to_owned(),
        false => format!("{first}-{last}"),
    };
    runs.into_iter().map(write).collect::<Vec<_>>().join(",")
}

/// Whether `word` has brackets with numbers that a glob would read as single characters. `[1-3]` means the same either
/// way.
pub(crate) fn is_folded(word: &str) -> bool {
    let mut brackets = word.split('[').skip(1).filter_map(|rest| Some(rest.split_once(']')?.0));
    brackets.any(|inside| {
        let is_numeric = inside.chars().all(|c| c.is_ascii_digit() || c == '-');
        inside.contains(',') || is_numeric && inside.len() > 3 && inside.contains('-')
    })
}

/// The names that a folded word stands for, or `None` if the word is malformed or gives more than `limit` names.
pub(crate) fn unfold(folded: &str, limit: usize) -> Option<Vec<String>> {
    let mut pieces = folded.split('[');
    let mut names = vec![pieces.next()?.to_owned()];
    for piece in pieces {
        let (runs, after) = piece.split_once(']')?;
        let values = values(runs, limit / names.len())?;
        if let [only] = &values[..] {
            names.iter_mut().for_each(|name| name.extend([only, after]));
            continue;
        }
        let longer = |name| values.iter().map(move |value| format!("{name}{value}{after}"));
        names = names.iter().flat_map(longer).collect();
    }
    Some(names)
}

/// What `1-3,07` or `a-c` stands for.
fn values(runs: &str, limit: usize) -> Option<Vec<String>> {
    let mut values = IndexSet::new();
    for run in runs.split(',') {
        let (first, last) = run.split_once('-').unwrap_or((run, run));
        if let (Ok(first @ 'a'..='z'), Ok(last @ 'a'..='z'))
        | (Ok(first @ 'A'..='Z'), Ok(last @ 'A'..='Z')) = (first.parse(), last.parse())
            && first <= last
        {
            values.extend((first..=last).map(String::from));
            continue;
        }
        let width = Some(first.len()).filter(|&width| width <= MAX_DIGITS)?;
        let (first, last) = (first.parse::<u64>().ok()?, last.parse::<u64>().ok()?);
        if last.checked_sub(first)? >= limit.saturating_sub(values.len()) as u64 {
            return None;
        }
        values.extend((first..=last).map(|number| format!("{number:0width$}")));
    }
    (values.len() <= limit).then(|| values.into_iter().collect())
}
