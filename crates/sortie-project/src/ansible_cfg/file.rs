//! Reads `ansible.cfg` as Python's parser does.

use std::path::PathBuf;
use std::sync::Arc;

use configparser::ini::{Ini, IniDefault};
use sortie_syntax::{Diagnostic, Source, Span};

use super::Setting;

#[derive(Debug)]
pub(super) struct File {
    pub path: PathBuf,
    source: Arc<Source>,
    ini: Ini,
    /// It is the user's or the machine's, and not the project's.
    pub is_global: bool,
}

impl File {
    pub fn new(source: Arc<Source>, path: PathBuf, is_global: bool) -> Result<Self, Diagnostic> {
        let mut rules = IniDefault::default();
        (rules.multiline, rules.enable_inline_comments) = (true, false);
        let mut ini = Ini::new_from_defaults(rules);
        // Unlike Python's parser, this one takes every indented line as the rest of a value.
        let mut indent = usize::MAX;
        let lines = source.text().lines().map(|line| {
            let (text, own) = (line.trim_start(), line.len() - line.trim_start().len());
            match text.chars().next() {
                None | Some('#' | ';') => return "",
                _ if own > indent => return line,
                first => indent = if first == Some('[') { usize::MAX } else { own },
            }
            text
        });
        ini.read(Vec::from_iter(lines).join("\n")).map_err(|why| {
            Diagnostic::error("config::invalid", format!("cannot read {}: {why}", source.name()))
        })?;
        Ok(Self { path, source, ini, is_global })
    }

    pub fn get(&self, section: &str, key: &str) -> Option<Setting> {
        let written = self.ini.get(section, key)?;
        // Only a `;` after white space starts a comment.
        let lines = written.lines().map(|line| {
            line.split(" ;").flat_map(|it| it.split("\t;")).next().unwrap_or_default().trim()
        });
        let text = Vec::from_iter(lines).join("\n");
        let unquoted =
            ['"', '\''].iter().find_map(|&quote| text.strip_prefix(quote)?.strip_suffix(quote));
        let mut start = 0;
        let line = self.source.text().split_inclusive('\n').find_map(|line| {
            start += line.len();
            let is_it = line.split(['=', ':']).next()?.trim().eq_ignore_ascii_case(key);
            is_it.then(|| start - line.len()..start - line.len() + line.trim_end().len())
        });
        Some(Setting {
            text: unquoted.unwrap_or(&text).to_owned(),
            span: Span::new(&self.source, line.unwrap_or_default()),
            folder: self.path.parent()?.to_owned(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::super::ssh_arguments;
    use super::*;

    fn file(text: &str) -> Result<File, Diagnostic> {
        File::new(Source::new("ansible.cfg", text), "/project/ansible.cfg".into(), false)
    }

    #[test]
    fn values_are_read_as_python_reads_them() {
        let text = "[defaults]\n  a = one ; a comment\n  # b = no\n  B: x#y;z\n  c = first\n     second\n  d = \"quoted\"\n";
        let values =
            ["a", "b", "c", "d"].map(|key| file(text).unwrap().get("defaults", key).unwrap().text);
        assert_eq!(values, ["one", "x#y;z", "first\nsecond", "quoted"]);
    }

    #[test]
    fn any_text_is_read_or_refused() {
        let pieces = [
            "[defaults]",
            "[",
            "]",
            "\n",
            "\n ",
            "=",
            ":",
            ";",
            " ;",
            "#",
            "a",
            "é",
            "\"",
            "'",
            "-o",
            "-F",
            " ",
        ];
        let mut random = fastrand::Rng::with_seed(1);
        let mut values = 0;
        for _ in 0..5000 {
            let text: String =
                (0..random.usize(..12)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            let Some(setting) =
                file(&format!("[defaults]\na{text}")).ok().and_then(|it| it.get("defaults", "a"))
            else {
                continue;
            };
            assert!(setting.span.text().trim_start().starts_with('a'), "{text:?}");
            values += usize::from(ssh_arguments(&setting).is_ok());
        }
        assert!(values > 100);
    }
}
