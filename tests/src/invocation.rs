//! One command, before it starts.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};

use sortie_fleet::require;

use crate::finished::Finished;
use crate::project::Project;
use crate::running::Running;

/// A command that is ready to run in a [`Project`].
#[must_use = "nothing runs until .run() or .spawn()"]
pub struct Invocation<'a> {
    project: &'a Project,
    words: Vec<OsString>,
    environment: Vec<(OsString, OsString)>,
    folder: PathBuf,
    stdin: Vec<u8>,
    terminal: Option<(u16, u16)>,
}

impl<'a> Invocation<'a> {
    pub(crate) fn new(
        project: &'a Project,
        program: &OsStr,
        environment: Vec<(OsString, OsString)>,
    ) -> Self {
        let (words, folder) = (vec![program.into()], project.path(""));
        Self { project, words, environment, folder, stdin: Vec::new(), terminal: None }
    }

    /// Adds an argument.
    pub fn arg(self, arg: impl AsRef<OsStr>) -> Self {
        self.args([arg])
    }

    /// Adds arguments.
    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.words.extend(args.into_iter().map(|arg| arg.as_ref().into()));
        self
    }

    /// Runs the command through another program, such as `["prlimit", "--nofile=256"]`.
    pub fn under(mut self, words: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.words.splice(0..0, words.into_iter().map(|word| word.as_ref().into()));
        self
    }

    /// Sets a variable.
    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.environment.push((name.into(), value.as_ref().into()));
        self
    }

    /// Unsets a variable, such as `SORTIE_STATE_DIR`.
    pub fn env_remove(mut self, name: &str) -> Self {
        self.environment.retain(|(set, _)| set != name);
        self
    }

    /// Starts the command in a folder other than the project's.
    pub fn current_dir(mut self, folder: impl AsRef<Path>) -> Self {
        self.folder = self.project.path(folder);
        self
    }

    /// Sets the command's input, which is otherwise empty. On a terminal, use [`Running::type_text`].
    pub fn stdin(mut self, input: impl AsRef<[u8]>) -> Self {
        self.stdin = input.as_ref().to_vec();
        self
    }

    /// Runs the command on a terminal of this size. Everything that the terminal shows counts as stdout, with `\r\n`
    /// and escape sequences as they were sent.
    pub fn terminal(mut self, columns: u16, rows: u16) -> Self {
        self.terminal = Some((columns, rows));
        self.env("TERM", "xterm")
    }

    /// Runs the command and waits for it to end.
    #[track_caller]
    pub fn run(self) -> Finished {
        self.spawn().wait()
    }

    /// Starts the command in the background. It is killed when the result is dropped, or when this thread ends.
    #[track_caller]
    pub fn spawn(self) -> Running<'a> {
        static STARTED: AtomicUsize = AtomicUsize::new(0);
        let number = STARTED.fetch_add(1, Ordering::Relaxed);
        // The streams are files rather than pipes, so they never fill up, and a daemon that keeps one open is harmless.
        let [stdin, stdout, stderr] = ["stdin", "stdout", "stderr"]
            .map(|name| self.project.outside(&format!("{name}.{number}")));
        let command_line = self.words.iter().map(|word| quote(word)).collect::<Vec<_>>().join(" ");

        let spawn = || {
            let launcher = self.project.launcher();
            let mut command = Command::new(&launcher[0]);
            // A new session keeps the command off the terminal that the tests were started from.
            command.args(&launcher[1..]).args(["--pdeathsig=KILL", "setsid"]);
            if let Some((columns, rows)) = self.terminal {
                assert!(self.stdin.is_empty(), "on a terminal, give input with type_text");
                let script = format!("stty cols {columns} rows {rows}; exec {command_line}");
                command.arg(require("script", "bsdutils")).args(["-qefc", &script, "/dev/null"]);
                command.stdin(Stdio::piped());
            } else {
                fs::write(&stdin, &self.stdin)?;
                command.args(&self.words).stdin(File::open(&stdin)?);
            }
            command.env_clear().envs(self.environment.clone()).current_dir(&self.folder);
            command.stdout(File::create(&stdout)?).stderr(File::create(&stderr)?).spawn()
        };
        match spawn() {
            Ok(child) => Running { project: self.project, child, command_line, stdout, stderr },
            Err(error) => panic!("cannot start {command_line}: {error}"),
        }
    }
}

fn quote(word: &OsStr) -> String {
    let word = word.to_string_lossy();
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_./=:,@".contains(c);
    if !word.is_empty() && word.chars().all(is_plain) {
        word.into_owned()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}
