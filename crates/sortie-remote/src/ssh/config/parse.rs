//! Reads ssh_config files, and those that they include, into blocks.

use std::fs::File;
use std::io::{self, Read};
use std::net::ToSocketAddrs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use tracing::debug;

use super::Line;
use super::tokens::Tokens;
use crate::ssh::account::Account;
use crate::text::decode;
use crate::{ConnectError, Stage};

const MAX_INCLUDE_DEPTH: usize = 16;
const MAX_FILE_BYTES: u64 = 64 << 20;

#[derive(Debug)]
pub(in crate::ssh) struct Config {
    pub(super) blocks: Vec<Block>,
    /// Some `Match final` asks for a second pass.
    pub(super) wants_final_pass: bool,
    /// Whether a name is in the DNS.
    pub(super) resolves: fn(&str) -> bool,
}

#[derive(Debug)]
pub(super) struct Block {
    pub condition: Condition,
    pub items: Vec<Item>,
}

#[derive(Debug)]
pub(super) enum Condition {
    /// The lines before a file's first `Host` or `Match`.
    Always,
    Host(Vec<String>),
    Match(Box<Line>, Vec<Criterion>),
}

#[derive(Debug)]
pub(super) struct Criterion {
    pub negated: bool,
    pub name: String,
    pub argument: String,
    /// The cached answer, for a criterion that is slow to test and the same for every host.
    pub answer: OnceLock<bool>,
}

#[derive(Debug)]
pub(super) enum Item {
    Set(Line),
    Include(Vec<Block>),
}

impl Config {
    /// Reads `only` if it is given, else the user's file and then the system's.
    pub fn load(account: &Account, only: Option<&Path>) -> Result<Self, ConnectError> {
        let mut reader =
            Reader { account, base: account.home.join(".ssh"), wants_final_pass: false };
        let blocks = match only {
            Some(path) if path == Path::new("none") => Vec::new(),
            Some(path) => reader.file(path, true, 0)?,
            None => {
                let mut blocks = reader.file(&account.home.join(".ssh/config"), false, 0)?;
                reader.base.clone_from(&account.system_dir);
                blocks.extend(reader.file(&account.system_dir.join("ssh_config"), false, 0)?);
                blocks
            }
        };
        let resolves = |name: &str| (name, 0).to_socket_addrs().is_ok();
        Ok(Self { blocks, wants_final_pass: reader.wants_final_pass, resolves })
    }

    /// Parses `text`, unless it includes a file or would run a command. Only `.test` names resolve.
    pub fn without_side_effects(
        account: &Account,
        text: &str,
    ) -> Option<Result<Self, ConnectError>> {
        if text.to_ascii_lowercase().contains("include") {
            return None;
        }
        let mut reader = Reader { account, base: PathBuf::new(), wants_final_pass: false };
        let blocks = match reader.text(text, &"config".into(), 0) {
            Ok(blocks) => blocks,
            Err(error) => return Some(Err(error)),
        };
        let runs_a_command = blocks.iter().any(|block| {
            matches!(&block.condition, Condition::Match(_, criteria) if criteria.iter()
                .any(|it| ["exec", "localnetwork", "version"].contains(&it.name.as_str())))
        });
        let resolves = |name: &str| name.ends_with(".test.");
        let config = Self { blocks, wants_final_pass: reader.wants_final_pass, resolves };
        (!runs_a_command).then_some(Ok(config))
    }
}

struct Reader<'a> {
    account: &'a Account,
    /// What a relative `Include` starts from.
    base: PathBuf,
    wants_final_pass: bool,
}

impl Reader<'_> {
    /// A file that the user has not `named` may be missing, but must not be writable by everyone.
    fn file(&mut self, path: &Path, named: bool, depth: usize) -> Result<Vec<Block>, ConnectError> {
        let mut bytes = Vec::new();
        let read = File::open(path).and_then(|file| {
            let metadata = file.metadata()?;
            file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
            Ok(metadata)
        });
        let name = path.display().to_string();
        let refuse = |problem| ConnectError::new(Stage::Config, format!("{name} {problem}"));
        match read {
            Ok(metadata) if !named && metadata.is_file() && metadata.mode() & 0o002 != 0 => {
                Err(refuse("can be edited by anyone").with_help(format!("run `chmod o-w {name}`")))
            }
            Ok(_) if bytes.len() as u64 > MAX_FILE_BYTES => Err(refuse("is larger than 64 MiB")),
            Ok(_) if bytes.contains(&0) => {
                Err(refuse("is not UTF-8 text").with_help("save it as UTF-8"))
            }
            Ok(_) => {
                debug!(file = name, "read an ssh_config");
                self.text(&decode(&bytes), &name.as_str().into(), depth)
            }
            Err(error) if !named && is_absent(&error) => Ok(Vec::new()),
            Err(error) => {
                Err(ConnectError::from_io(Stage::Config, format_args!("can't read {name}"), &error))
            }
        }
    }

    fn text(
        &mut self,
        text: &str,
        file: &Arc<str>,
        depth: usize,
    ) -> Result<Vec<Block>, ConnectError> {
        let mut blocks = Vec::new();
        let mut block = Block { condition: Condition::Always, items: Vec::new() };
        for (index, text) in text.lines().enumerate() {
            let Some(line) = Line::parse(text, file, index + 1)? else { continue };
            let condition = match line.keyword.as_str() {
                "host" => Condition::Host(line.arguments),
                "match" => {
                    let criteria = criteria(&line)?;
                    self.wants_final_pass |=
                        criteria.iter().any(|criterion| criterion.name == "final");
                    Condition::Match(Box::new(line), criteria)
                }
                "include" => {
                    block.items.push(Item::Include(self.include(&line, depth)?));
                    continue;
                }
                _ => {
                    block.items.push(Item::Set(line));
                    continue;
                }
            };
            blocks.push(std::mem::replace(&mut block, Block { condition, items: Vec::new() }));
        }
        blocks.push(block);
        Ok(blocks)
    }

    fn include(&mut self, line: &Line, depth: usize) -> Result<Vec<Block>, ConnectError> {
        if depth >= MAX_INCLUDE_DEPTH {
            return Err(line.error(format_args!(
                "is nested over {MAX_INCLUDE_DEPTH} deep; does a file include itself?"
            )));
        }
        let mut blocks = Vec::new();
        for argument in &line.arguments {
            let pattern = self.base.join(Tokens::local(self.account).path(line, argument)?);
            let options = glob::MatchOptions {
                require_literal_leading_dot: true,
                ..glob::MatchOptions::new()
            };
            let paths = glob::glob_with(&pattern.to_string_lossy(), options)
                .map_err(|error| line.error(format_args!("has a bad pattern: {}", error.msg)))?;
            for path in paths {
                let path = path.map_err(|error| {
                    ConnectError::from_io(
                        Stage::Config,
                        format_args!("can't list {}", error.path().display()),
                        error.error(),
                    )
                })?;
                blocks.extend(self.file(&path, false, depth + 1)?);
            }
        }
        Ok(blocks)
    }
}

fn is_absent(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        io::ErrorKind::NotFound | io::ErrorKind::NotADirectory | io::ErrorKind::IsADirectory
    )
}

fn criteria(line: &Line) -> Result<Vec<Criterion>, ConnectError> {
    let mut criteria = Vec::new();
    let mut words = line.arguments.iter().map(String::as_str);
    while let Some(word) = words.next() {
        let (negated, word) = word.strip_prefix('!').map_or((false, word), |word| (true, word));
        let (name, joined) =
            word.split_once('=').map_or((word, None), |(name, argument)| (name, Some(argument)));
        let name = name.to_ascii_lowercase();
        let argument = match name.as_str() {
            "all" | "canonical" | "final" => "",
            _ => joined
                .or_else(|| words.next())
                .ok_or_else(|| line.error(format_args!("needs a value after {name:?}")))?,
        };
        criteria.push(Criterion {
            negated,
            name,
            argument: argument.to_owned(),
            answer: OnceLock::new(),
        });
    }
    Ok(criteria)
}
