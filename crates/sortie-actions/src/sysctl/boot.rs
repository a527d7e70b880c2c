//! The files that set kernel parameters at boot.

use std::collections::BTreeMap;

use crate::edit::{Edit, Lines};
use crate::error::ActionError;
use crate::files::PathState;
use crate::probe::Answer;

/// A parameter, and the value that it should have in a file.
#[derive(Clone)]
pub(super) struct Setting {
    pub name: String,
    pub value: Option<String>,
}

/// The parameter's path under /proc/sys. In a name with dots, a slash stands for a dot, as in `eth0/100`.
pub(super) fn path_of(name: &str) -> String {
    let has_dots = name.chars().find(|c| "./".contains(*c)) == Some('.');
    let swap = |c| match c {
        '.' if has_dots => '/',
        '/' if has_dots => '.',
        _ => c,
    };
    name.chars().map(swap).collect()
}

/// Reads a number or a list of ranges, which the kernel prints in its own way: `0x10` as `16`, and `1,2,3` as `1-3`.
fn numbers(text: &str) -> Option<Vec<(u64, u64)>> {
    let number = |text: &str| match text.trim().strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => text.trim().parse().ok(),
    };
    let range = |text: &str| {
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        number(first).zip(number(last))
    };
    let mut ranges: Vec<_> = text.split(',').map(range).collect::<Option<_>>()?;
    ranges.sort_unstable();
    ranges.dedup_by(|next, kept| {
        let joins = next.0 <= kept.1.saturating_add(1);
        kept.1 = if joins { kept.1.max(next.1) } else { kept.1 };
        joins
    });
    Some(ranges)
}

impl Setting {
    pub fn is_value(&self, text: &str) -> bool {
        self.value.as_ref().is_some_and(|value| {
            value.split_whitespace().eq(text.split_whitespace())
                || numbers(value).is_some_and(|own| Some(own) == numbers(text))
        })
    }

    fn value_in<'a>(&self, line: &'a str) -> Option<&'a str> {
        let (name, value) = line.split_once('=')?;
        (path_of(name.trim().trim_start_matches('-')) == path_of(&self.name)).then(|| value.trim())
    }

    /// Each file that sets it, with the value, in the order in which they are read. The last one wins.
    pub fn at_boot(&self, answer: &Answer) -> Vec<(String, String)> {
        let mut files = BTreeMap::new();
        for record in answer.texts("file") {
            let (path, text) = record.split_once('\n').unwrap_or((&record, ""));
            let value = text.lines().rev().find_map(|line| self.value_in(line));
            // Of the files with one name, only the first is read.
            files.entry(order_of(path)).or_insert(value.map(|it| (path.to_owned(), it.to_owned())));
        }
        files.into_values().flatten().collect()
    }
}

/// Files are read in the order of their names, whatever their folders, and /etc/sysctl.conf last.
pub(super) fn order_of(path: &str) -> (bool, String) {
    (path == "/etc/sysctl.conf", path.rsplit('/').next().unwrap_or(path).to_owned())
}

impl Edit for Setting {
    fn apply(&self, _: &PathState, lines: &mut Lines) -> Result<(), ActionError> {
        let found = lines.find(|line| self.value_in(line).is_some());
        let last = found.last().copied();
        let old = last.and_then(|index| self.value_in(lines.get(index)?));
        match &self.value {
            None => lines.remove(&found),
            Some(_) if old.is_some_and(|old| self.is_value(old)) => {}
            Some(value) => lines.put(last, &format!("{} = {value}", self.name)),
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::answer;

    #[test]
    fn files_are_read_by_name_and_one_in_etc_hides_its_namesake() {
        let host = answer(&[
            "file /etc/sysctl.d/50-a.conf\n# a.b = 0",
            "file /etc/sysctl.d/90-z.conf\na.b = 1\n-a/b=2\r\n",
            "file /usr/lib/sysctl.d/50-a.conf\na.b = 3",
            "file /usr/lib/sysctl.d/60-b.conf\na.b = 4\na.bc = 5",
        ]);
        let found = Setting { name: "a.b".to_owned(), value: None }.at_boot(&host);
        assert_eq!(found.iter().map(|(_, value)| &**value).collect::<Vec<_>>(), ["4", "2"]);
        assert_eq!(
            path_of("net.ipv4.conf.eth0/100.forwarding"),
            "net/ipv4/conf/eth0.100/forwarding"
        );
    }
}
