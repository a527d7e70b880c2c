//! Many host names written as few: `web[001-198,200]`.

use std::collections::{HashMap, HashSet};

use indexmap::{IndexMap, IndexSet};

/// Longer numbers may not fit in 64 bits, and are not folded.
const MOST_DIGITS: usize = 18;

/// A name cut around one of its numbers: before, digits, after.
type Cut<'a> = (&'a str, &'a str, &'a str);

/// Folds names that differ in one number, and joins the rest with commas. The result can be given
/// back as a selector, unless a name would need quotes there.
pub fn fold<S: AsRef<str>>(names: impl IntoIterator<Item = S>) -> String {
    let owned: Vec<S> = names.into_iter().collect();
    let names: IndexSet<&str> = owned.iter().map(AsRef::as_ref).collect();
    let mut sharing: HashMap<(&str, &str), usize> = HashMap::new();
    for (before, _, after) in names.iter().flat_map(|name| cuts(name)) {
        *sharing.entry((before, after)).or_default() += 1;
    }
    let mut families: IndexMap<(&str, &str), Vec<&str>> = IndexMap::new();
    for name in names {
        let best = cuts(name).max_by_key(|&(before, _, after)| sharing.get(&(before, after)));
        match best {
            Some((before, digits, after)) => {
                families.entry((before, after)).or_default().push(digits)
            }
            // A newline is in no name, so this is a family of its own.
            None => families.entry((name, "\n")).or_default().push(""),
        }
    }
    let fold_family = |((before, after), digits): ((&str, &str), Vec<&str>)| match digits[..] {
        [""] => before.to_owned(),
        [only] => format!("{before}{only}{after}"),
        _ => format!("{before}[{}]{after}", runs(digits)),
    };
    families.into_iter().map(fold_family).collect::<Vec<_>>().join(",")
}

fn cuts(name: &str) -> impl Iterator<Item = Cut<'_>> {
    let mut at = 0;
    let all = std::iter::from_fn(move || {
        let start = at + name[at..].find(|c: char| c.is_ascii_digit())?;
        at = name[start..].find(|c: char| !c.is_ascii_digit()).map_or(name.len(), |n| start + n);
        Some((&name[..start], &name[start..at], &name[at..]))
    });
    all.filter(|(_, digits, _)| digits.len() <= MOST_DIGITS && !name.contains([':', '[']))
}

/// The number after `digits`, padded as wide.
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

/// The names that one folded family stands for, unless it is not one or has more than `limit`.
pub(crate) fn unfold(folded: &str, limit: usize) -> Option<HashSet<String>> {
    let (before, rest) = folded.split_once('[')?;
    let (runs, after) = rest.split_once(']')?;
    if !runs.contains([',', '-']) {
        return None;
    }
    let mut names = HashSet::new();
    for run in runs.split(',') {
        let (first, last) = run.split_once('-').unwrap_or((run, run));
        let width = Some(first.len()).filter(|&width| width <= MOST_DIGITS)?;
        let (first, last) = (first.parse::<u64>().ok()?, last.parse::<u64>().ok()?);
        if last.checked_sub(first)? >= limit.saturating_sub(names.len()) as u64 {
            return None;
        }
        names.extend((first..=last).map(|number| format!("{before}{number:0width$}{after}")));
    }
    Some(names)
}
