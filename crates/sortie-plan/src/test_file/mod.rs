//! A `*.test.yaml` file as it is written. Its steps and hosts are only names until it meets its plan.

mod keys;
mod parse;

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::{Map, Value as Json};
use sortie_inventory::InventorySource;
use sortie_syntax::{Expr, Span, Value};

pub(crate) use keys::FILE;

use crate::words;

pub fn is_test_file(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.ends_with(".test.yaml") || name.ends_with(".test.yml")
}

#[derive(Clone, Debug)]
pub struct Spanned<T> {
    pub value: T,
    pub span: Span,
}

pub type Name = Spanned<String>;
/// Selectors. With none, it stands for no host.
pub type Hosts = Spanned<Vec<Name>>;

#[derive(Debug)]
pub struct TestFile {
    pub plan: Spanned<PathBuf>,
    pub inventory: Vec<InventorySource>,
    pub cases: Vec<Case>,
}

/// A case, with the file's `params` and `given` before its own.
#[derive(Debug)]
pub struct Case {
    pub name: Name,
    pub params: Vec<(Name, Spanned<Value>)>,
    pub given: Vec<Given>,
    pub for_every_failure: bool,
    pub expect: Vec<Spanned<Expectation>>,
}

#[derive(Clone, Debug)]
pub struct Given {
    pub step: Option<Name>,
    pub hosts: Option<Hosts>,
    /// A position in the innermost loop.
    pub item: Option<u32>,
    /// There is at least one, and the last one repeats.
    pub attempts: Vec<Attempt>,
    pub facts: Option<Map<String, Json>>,
    pub secrets: Vec<(Name, String)>,
}

/// What one attempt at a step comes to, as far as the file says.
#[derive(Clone, Debug, Default)]
pub struct Attempt {
    pub exit_code: Option<u8>,
    pub failed: Option<bool>,
    pub stdout: Option<String>,
    pub stderr: Option<String>,
    pub value: Option<Json>,
    pub changed: Option<bool>,
    pub duration: Option<Duration>,
    pub approved: Option<bool>,
    pub skipped: Option<bool>,
    pub unreachable: Option<bool>,
}

impl Attempt {
    /// Takes from `earlier` what this one leaves open.
    pub fn or(self, earlier: Self) -> Self {
        // These two say the same thing, so the later one must win over both.
        let (exit_code, failed) = match (self.exit_code, self.failed) {
            (None, None) => (earlier.exit_code, earlier.failed),
            own => own,
        };
        Self {
            exit_code,
            failed,
            stdout: self.stdout.or(earlier.stdout),
            stderr: self.stderr.or(earlier.stderr),
            value: self.value.or(earlier.value),
            changed: self.changed.or(earlier.changed),
            duration: self.duration.or(earlier.duration),
            approved: self.approved.or(earlier.approved),
            skipped: self.skipped.or(earlier.skipped),
            unreachable: self.unreachable.or(earlier.unreachable),
        }
    }
}

words!(pub RunEnd { Ok = "ok", Failed = "failed" });
words!(pub HostEnd {
    Ok = "ok",
    Failed = "failed",
    Unreachable = "unreachable",
    Stopped = "stopped",
    Skipped = "skipped",
});
words!(pub Verb { Ran = "ran", Failed = "failed", Changed = "changed" });
words!(pub Rendered { Command = "command", File = "file" });
words!(pub Match { Is = "is", Contains = "contains", Lacks = "lacks" });

/// `S` is a step and `H` some hosts, first as they are written and then as they are found.
#[derive(Clone, Debug)]
pub enum Expectation<S = Name, H = Hosts> {
    Status(RunEnd),
    HostsEnd(H, HostEnd),
    Step(S, Verb, H),
    That {
        condition: Expr,
        hosts: Option<H>,
        inside: Option<S>,
    },
    Text {
        of: Rendered,
        step: S,
        hosts: Option<H>,
        how: Match,
        text: String,
    },
    /// The first ends before the second begins.
    Before([(S, Option<H>); 2]),
    MostAtOnce(S, u32),
}
