//! File modes, as `chmod` takes them.

use sortie_syntax::{Diagnostic, Value};

use crate::arg::parsed;
use crate::{FromValue, Shape, ValueType};

const ALL: u32 = 0o7777;
const SET_ID: u32 = 0o6000;
/// A clause that names nobody, such as `+w`, acts as under this umask.
const UMASK: u32 = 0o022;

/// Permission bits, or changes to them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Mode {
    /// It is read as octal however it is written.
    Octal(u32),
    Symbolic(Vec<Operation>),
}

/// One `+`, `-` or `=`, with what follows it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Operation {
    /// The bits of the users that the clause names. It is 0 if it names none.
    who: u32,
    operator: char,
    letters: String,
}

impl Mode {
    pub fn parse(text: &str) -> Option<Self> {
        if text.starts_with(|c: char| c.is_ascii_digit()) {
            let digits = text.strip_prefix("0o").unwrap_or(text);
            return u32::from_str_radix(digits, 8).ok().filter(|&it| it <= ALL).map(Self::Octal);
        }
        let mut operations = Vec::new();
        for clause in text.split(',') {
            let (users, mut rest) = clause.split_at(clause.find(['+', '-', '='])?);
            let who = users.chars().try_fold(0, |who, user| Some(who | bits_of(user)?))?;
            while let Some(operator) = rest.chars().next() {
                let length = rest[1..].find(['+', '-', '=']).unwrap_or(rest.len() - 1);
                let (letters, after) = rest[1..].split_at(length);
                if !matches!(letters, "u" | "g" | "o")
                    && letters.contains(|c| !"rwxXst".contains(c))
                {
                    return None;
                }
                operations.push(Operation { who, operator, letters: letters.to_owned() });
                rest = after;
            }
        }
        Some(Self::Symbolic(operations))
    }

    /// The bits that a file or folder gets if it has `old` now.
    pub fn apply(&self, old: u32, is_folder: bool) -> u32 {
        match self {
            Self::Octal(bits) => *bits,
            Self::Symbolic(all) => all.iter().fold(old, |mode, it| it.apply(mode, is_folder)),
        }
    }
}

fn bits_of(user: char) -> Option<u32> {
    Some([0o4700, 0o2070, 0o1007, ALL]["ugoa".find(user)?])
}

impl Operation {
    fn apply(&self, mode: u32, is_folder: bool) -> u32 {
        let bits_for = |letter| match letter {
            'r' => 0o444,
            'w' => 0o222,
            'X' if !is_folder && mode & 0o111 == 0 => 0,
            'x' | 'X' => 0o111,
            's' => SET_ID,
            't' => 0o1000,
            'u' => (mode >> 6 & 7) * 0o111,
            'g' => (mode >> 3 & 7) * 0o111,
            _ => (mode & 7) * 0o111,
        };
        let (set, cleared) = if self.who == 0 { (ALL & !UMASK, ALL) } else { (self.who, self.who) };
        let bits = self.letters.chars().map(bits_for).fold(0, |all, bits| all | bits) & set;
        match self.operator {
            '+' => mode | bits,
            '-' => mode & !bits,
            // A folder's set-id bits go only if `-s` asks for that.
            _ if is_folder => mode & !(cleared & !SET_ID) | bits,
            _ => mode & !cleared | bits,
        }
    }
}

impl ValueType for Mode {
    const SHAPE: Shape = Shape::Text;
}

impl FromValue for Mode {
    fn from_value(value: &Value) -> Result<Self, Diagnostic> {
        parsed(value, "a mode, such as 0644 or u=rwX,go=rX", Self::parse)
    }
}

#[cfg(test)]
mod tests {
    use std::fs::{self, Permissions};
    use std::os::unix::fs::PermissionsExt;
    use std::process::Command;

    use super::*;

    #[test]
    fn a_symbolic_mode_does_what_chmod_does() {
        let (top, mut rng) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(1));
        let (mut script, mut cases) = ("umask 022\n".to_owned(), Vec::new());
        for number in 0..300 {
            let mut pick = |choices: &[&'static str]| *rng.choice(choices).unwrap();
            let clauses = [(); 2].map(|()| {
                let who = pick(&["", "u", "g", "o", "a", "go", "ug"]);
                let letters =
                    ["", "r", "rw", "rwx", "rX", "x", "w", "s", "t", "u", "g", "o", "r-w"];
                [who, pick(&["+", "-", "="]), pick(&letters)].concat()
            });
            let (path, text) = (top.path().join(number.to_string()), clauses.join(","));
            let (old, is_folder) = (rng.u32(..=ALL), rng.bool());
            if is_folder { fs::create_dir(&path) } else { fs::write(&path, "") }.unwrap();
            fs::set_permissions(&path, Permissions::from_mode(old)).unwrap();
            script += &format!("chmod -- {text} {number} 2>/dev/null\n");
            cases.push((path, text, old, is_folder));
        }
        Command::new("sh").args(["-c", &script]).current_dir(&top).status().unwrap();
        for (path, text, old, is_folder) in cases {
            let theirs = path.metadata().unwrap().permissions().mode() & ALL;
            fs::set_permissions(&path, Permissions::from_mode(0o700)).unwrap();
            let ours = Mode::parse(&text).unwrap().apply(old, is_folder);
            assert_eq!(ours, theirs, "{text} on {old:o}, a folder: {is_folder}");
        }
    }

    #[test]
    fn what_chmod_refuses_is_refused() {
        for text in ["", "u", "u+q", "+644", "u+x,", "0888", "17777", "u=gw", "é+x", "u+é"] {
            assert_eq!(Mode::parse(text), None, "{text}");
        }
    }
}
