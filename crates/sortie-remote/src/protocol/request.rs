//! A request to run a program, and its encoding as shell code.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;

use super::result::Stream;
use super::script::{path_word, push_escaped, quote, quote_all};

/// Longer scripts go through a pipe, because Linux allows only 128 KiB in one variable.
const LONGEST_IN_ENVIRONMENT: usize = 64 << 10;
/// Longer programs go through a file, since shells read a pipe a byte at a time.
const LONGEST_IN_PIPE: usize = 64 << 10;
const POSIX_SHELLS: [&str; 9] =
    ["sh", "ash", "dash", "bash", "ksh", "mksh", "pdksh", "yash", "zsh"];

/// A program to run on a host.
#[derive(Clone)]
pub struct Request {
    /// The attempt's id, for [`HostSession::attach`](crate::HostSession::attach). A probe has no id.
    pub id: Option<String>,
    pub program: Executable,
    pub env: Vec<(String, String)>,
    /// The working directory. It may start with `~/`.
    pub cwd: Option<String>,
    pub stdin: Option<Vec<u8>>,
    pub timeout: Option<Duration>,
    /// How much of each stream to keep: half from its start, and half from its end.
    pub max_output: usize,
    /// Any other exit code drops the requests that are queued behind this request.
    pub ok_codes: Vec<i32>,
    /// The locks on this host that the step holds while it runs, even with no controller.
    pub locks: Vec<LockClaim>,
}

#[derive(Clone)]
pub enum Executable {
    /// `shell` is a program, perhaps with options.
    Script {
        shell: String,
        text: String,
    },
    /// A script for `sh -e` that runs in a subshell of the lane, which takes a fraction of the time. It must leave no
    /// daemon and print little on stderr. It gets no record, so it can't be reattached to. A lane with a
    /// spool drops it once that spool is gone, or once the run has opened a lane in place of a lost one.
    Subshell(String),
    Argv(Vec<String>),
    /// A file that runs under the interpreter of its `#!` line. A text file without that line runs under `sh`.
    File {
        content: Arc<[u8]>,
        args: Vec<String>,
    },
}

/// Lets a step hold a lock while it runs: see [`Request::locks`](crate::Request::locks).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LockClaim {
    pub(crate) key: String,
    pub(crate) holder: String,
}

impl LockClaim {
    fn word(&self) -> String {
        format!("{}.{}", self.key, self.holder)
    }
}

/// Receives output while a step runs.
pub type OutputSink = Arc<dyn Fn(Stream, &[u8]) + Send + Sync>;

/// Lets the caller follow and stop a step while waiting for it.
#[derive(Clone, Default)]
pub struct Control {
    /// Once true, the step is killed and the requests behind it are dropped.
    pub kill: Option<watch::Receiver<bool>>,
    /// Once true, the queued requests that have not started are dropped. The step goes on.
    pub drop_queued: Option<watch::Receiver<bool>>,
    /// Receives each stream in order and no byte twice, but may miss the middle of a long stream.
    pub output: Option<OutputSink>,
}

impl Request {
    /// A probe that runs `program`.
    pub fn new(program: Executable) -> Self {
        Self {
            id: None,
            program,
            env: Vec::new(),
            cwd: None,
            stdin: None,
            timeout: None,
            max_output: 1 << 20,
            ok_codes: vec![0],
            locks: Vec::new(),
        }
    }

    /// A probe that runs `text` under `sh`.
    pub fn script(text: impl Into<String>) -> Self {
        Self::new(Executable::Script { shell: "sh".to_owned(), text: text.into() })
    }

    /// The request as shell code that ends by running `call`.
    pub(crate) fn encode(&self, name: &str, tag: &str, chain: u64, call: &str) -> Vec<u8> {
        let start = self.start().unwrap_or_else(|reason| Start {
            via: Via::Environment,
            text: &[],
            body: format!("_fail 126 {}", quote(&reason)),
        });
        let ok: String = self.ok_codes.iter().map(|code| format!("{code} ")).collect();
        let timeout = self.timeout.map(seconds).unwrap_or_default();
        let locks: Vec<_> = self.locks.iter().map(LockClaim::word).collect();
        let mut out = format!(
            "{{ _id={name} _tag={tag} _chain={chain} _ok=' {ok}' _max={max} _timeout={timeout} \
             _via={via} _locks='{locks}' _probe={probe} _text=",
            max = self.max_output.min(1 << 50),
            via = start.via.word(),
            probe = u8::from(self.id.is_none()),
            locks = locks.join(" "),
        )
        .into_bytes();
        match start.via {
            Via::Environment | Via::Subshell => {
                out.extend(quote(&String::from_utf8_lossy(start.text)).bytes())
            }
            Via::Pipe | Via::File => push_escaped(&mut out, start.text),
        }
        out.extend_from_slice(b" _input=");
        push_escaped(&mut out, self.stdin.as_deref().unwrap_or_default());
        out.extend(format!("; _start() {{ {}; }}; _check_fence; {call}; }}\n", start.body).bytes());
        out
    }

    /// How the step starts, or why it can't.
    fn start(&self) -> Result<Start<'_>, String> {
        let Command { via, text, prepare, program, arguments } = self.program.command()?;
        // The arguments are expanded first, because the step's variables could overwrite the lane's.
        let (mut body, last) = match via {
            Via::Subshell => ("set -e -- \"$_text\"; ".to_owned(), "eval \"shift;$1\"".to_owned()),
            _ => (
                format!("{prepare}set -- ${{_setsid:+\"$_setsid\"}} {program}{arguments}; "),
                format!("_need {program}; exec \"$@\""),
            ),
        };
        if let Some(cwd) = &self.cwd {
            body += &format!("_enter {}; ", path_word(cwd));
        }
        for (name, value) in &self.env {
            if !is_identifier(name) {
                return Err(format!("{name:?} is not a valid name for an environment variable"));
            }
            body += &format!("export {name}={}; ", quote(value));
        }
        body += &last;
        if body.contains('\0') {
            return Err("an argument, a variable or the directory holds a NUL byte".to_owned());
        }
        Ok(Start { via, text, body })
    }
}

/// The body of the shell function that becomes the step, and the text that it needs.
struct Start<'a> {
    via: Via,
    text: &'a [u8],
    body: String,
}

/// How a program's text reaches it.
#[derive(Clone, Copy)]
enum Via {
    Environment,
    Pipe,
    File,
    Subshell,
}

impl Via {
    fn word(self) -> &'static str {
        match self {
            Self::Environment => "env",
            Self::Pipe => "pipe",
            Self::File => "file",
            Self::Subshell => "subshell",
        }
    }
}

/// A command line, as shell code.
struct Command<'a> {
    via: Via,
    text: &'a [u8],
    prepare: &'static str,
    program: String,
    arguments: String,
}

impl<'a> Command<'a> {
    fn new(via: Via, text: &'a [u8], words: &[String]) -> Result<Self, String> {
        match words {
            [program, arguments @ ..] if !program.is_empty() && !program.starts_with('-') => {
                let arguments = quote_all(arguments);
                Ok(Self { via, text, prepare: "", program: quote(program), arguments })
            }
            _ => Err("the command names no program".to_owned()),
        }
    }
}

impl Executable {
    /// The name of the program that runs a script: `bash` for `/usr/bin/env bash -x`.
    pub fn shell_name(&self) -> Option<String> {
        let Self::Script { shell, .. } = self else { return None };
        Some(interpreter_name(&shlex::split(shell)?).to_owned())
    }

    fn command(&self) -> Result<Command<'_>, String> {
        match self {
            Self::Script { shell, text } => script_command(shell, text),
            Self::Subshell(text) => {
                Ok(Command { via: Via::Subshell, ..script_command("sh", text)? })
            }
            Self::Argv(words) => Command::new(Via::Environment, &[], words),
            Self::File { content, args } => {
                let mut command = file_command(content)?;
                command.arguments += &quote_all(args);
                Ok(command)
            }
        }
    }
}

fn script_command<'a>(shell: &str, text: &'a str) -> Result<Command<'a>, String> {
    if text.contains('\0') {
        return Err("the script holds a NUL byte".to_owned());
    }
    let words = match shell {
        "sh" => vec!["/bin/sh".to_owned()],
        _ => shlex::split(shell).ok_or_else(|| format!("the shell {shell:?} has an open quote"))?,
    };
    let name = interpreter_name(&words);
    let mut command = Command::new(Via::Pipe, text.as_bytes(), &words)?;
    if !POSIX_SHELLS.contains(&name) {
        command.arguments += if name.ends_with("csh") { " -f -e" } else { "" };
        command.arguments += " \"$_path\"";
        return Ok(command);
    }
    command.arguments += if name == "bash" { " -o pipefail -ec " } else { " -ec " };
    if text.len() <= LONGEST_IN_ENVIRONMENT {
        command.via = Via::Environment;
        command.prepare = "export SORTIE_SCRIPT=\"$_text\"; ";
        command.arguments += r#"'eval "unset SORTIE_SCRIPT;$SORTIE_SCRIPT"'"#;
    } else {
        command.arguments += r#"'eval "exec 5<&-;$(command -p cat <&5)"'"#;
    }
    Ok(command)
}

/// The interpreter is started by name, so the file needs no filesystem that allows execution.
fn file_command(content: &[u8]) -> Result<Command<'_>, String> {
    let first_line = content.split(|&byte| byte == b'\n').next().unwrap_or_default();
    let words = match first_line.strip_prefix(b"#!") {
        Some(line) => {
            let line = String::from_utf8_lossy(line);
            // As in Linux, all that follows the interpreter is one argument.
            let words = line.trim().splitn(2, [' ', '\t']);
            words.map(|word| word.trim().to_owned()).collect()
        }
        None if first_line.contains(&0) => {
            return Ok(Command {
                via: Via::File,
                text: content,
                prepare: "chmod 700 \"$_path\"; ",
                program: "\"$_path\"".to_owned(),
                arguments: String::new(),
            });
        }
        None => vec!["/bin/sh".to_owned()],
    };
    let name = interpreter_name(&words);
    let reads_pipes = POSIX_SHELLS.contains(&name) || name.starts_with("python");
    let via = if reads_pipes && content.len() <= LONGEST_IN_PIPE { Via::Pipe } else { Via::File };
    let mut command = Command::new(via, content, &words)?;
    command.arguments += " \"$_path\"";
    Ok(command)
}

/// Returns `bash` for `/usr/bin/env bash -x`.
fn interpreter_name(words: &[String]) -> &str {
    words
        .iter()
        .filter(|word| !word.starts_with('-') && !word.contains('='))
        .map(|word| word.rsplit('/').next().unwrap_or(word))
        .find(|name| !["env", "busybox"].contains(name))
        .unwrap_or_default()
}

fn is_identifier(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

/// Formats a duration as an argument for `sleep`.
fn seconds(duration: Duration) -> String {
    let whole = duration.as_secs().min(i32::MAX as u64 - 1);
    match duration.subsec_millis() {
        0 => whole.to_string(),
        millis => format!("{whole}.{millis:03}"),
    }
}
