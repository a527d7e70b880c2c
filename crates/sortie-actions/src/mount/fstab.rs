//! The lines of /etc/fstab, and of /proc/mounts, which has the same form.

use crate::edit::{Edit, Lines};
use crate::error::ActionError;
use crate::files::PathState;

const ESCAPES: [(&str, &str); 4] =
    [("\\", "\\134"), (" ", "\\040"), ("\t", "\\011"), ("\n", "\\012")];

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Entry {
    pub src: String,
    pub path: String,
    pub kind: String,
    pub options: String,
    pub dump: u32,
    pub pass: u32,
}

pub(super) fn without_last_slash(path: &str) -> &str {
    Some(path.trim_end_matches('/')).filter(|path| !path.is_empty()).unwrap_or(path)
}

impl Entry {
    pub fn parse(line: &str) -> Option<Self> {
        let unescape = |field: &str| {
            ESCAPES.iter().rfold(field.to_owned(), |it, (plain, code)| it.replace(code, plain))
        };
        let mut fields =
            line.split_whitespace().take_while(|it| !it.starts_with('#')).map(unescape);
        let (src, path, kind) = (fields.next()?, fields.next()?, fields.next()?);
        let options = fields.next().unwrap_or_else(|| "defaults".to_owned());
        let [dump, pass] =
            [(); 2].map(|()| fields.next().and_then(|it| it.parse().ok()).unwrap_or(0));
        Some(Self { src, path: without_last_slash(&path).to_owned(), kind, options, dump, pass })
    }

    fn to_line(&self) -> String {
        let escape = |field: &String| {
            ESCAPES.iter().fold(field.clone(), |it, (plain, code)| it.replace(plain, code))
        };
        let fields = [&self.src, &self.path, &self.kind, &self.options].map(escape);
        format!("{} {} {}", fields.join(" "), self.dump, self.pass)
    }

    pub fn has_option(&self, option: &str) -> bool {
        self.options.split(',').any(|own| own == option)
    }

    /// Swap has no mount point, so its lines are told apart by their sources. With none, it stands for all swap.
    pub fn is_same_mount(&self, other: &Self) -> bool {
        match self.kind.as_str() {
            "swap" => other.kind == "swap" && (self.src.is_empty() || self.src == other.src),
            _ => self.path == other.path,
        }
    }
}

#[derive(Clone)]
pub(super) struct FstabEdit {
    pub entry: Entry,
    pub is_wanted: bool,
}

impl Edit for FstabEdit {
    fn apply(&self, _: &PathState, lines: &mut Lines) -> Result<(), ActionError> {
        let mut found =
            lines.find(|line| Entry::parse(line).is_some_and(|it| self.entry.is_same_mount(&it)));
        if self.is_wanted {
            let last = found.pop();
            if last.and_then(|index| Entry::parse(lines.get(index)?)).as_ref() != Some(&self.entry)
            {
                lines.put(last, &self.entry.to_line());
            }
        }
        lines.remove(&found);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_entry_is_read_back_as_it_was_written() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let mut text = || {
                [(); 4]
                    .map(|()| rng.choice(["a", " ", "\\", "040", "134", "\t", "\n"]).unwrap())
                    .concat()
            };
            let entry = Entry {
                src: text(),
                path: text(),
                kind: text(),
                options: text(),
                dump: 1,
                pass: 2,
            };
            assert_eq!(Entry::parse(&entry.to_line()), Some(entry));
        }
        assert_eq!(Entry::parse("  # a /b c d"), None);
        assert_eq!(Entry::parse("a\t/b/  c").unwrap().to_line(), "a /b c defaults 0 0");
    }
}
