//! Runs a program on the controller, with limits on its time and its output.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver, TryRecvError};
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Resource, Rlimit, Signal, getrlimit, kill_process_group, setrlimit};

const POLL: Duration = Duration::from_millis(2);
/// How long to wait for the end of a failed program's stderr. A filter may still be passing the message on, but an
/// agent may keep the pipe open forever.
const STDERR_GRACE: Duration = Duration::from_secs(5);

/// How a program is connected to sortie and to the terminal.
#[derive(Clone, Copy)]
pub enum Mode<'a> {
    /// The program stays in our process group, so it can prompt on the terminal and Ctrl-C reaches it. Its output goes
    /// through pipes and never to a file, so it may hold a secret.
    Foreground,
    /// The program has its own process group, so a limit kills its children too. Its output goes to unnamed files, so
    /// a process that it leaves running neither delays us nor dies of a closed pipe.
    Background { input: &'a [u8] },
}

#[derive(Clone, Copy)]
pub struct Limits {
    pub timeout: Duration,
    /// The most bytes that stdout, and also stderr, may hold.
    pub output: u64,
}

#[derive(Debug, thiserror::Error)]
pub enum ProcessError {
    #[error("can't run it: {0}")]
    Io(#[from] io::Error),
    #[error("it did not end within {:#}", jiff::SignedDuration::try_from(*.0).unwrap_or_default())]
    Timeout(Duration),
    #[error("it printed more than {} MiB", .0 >> 20)]
    TooLarge(u64),
    #[error("{status}{}{}", if stderr.is_empty() { "" } else { ": " }, stderr)]
    Failed { status: ExitStatus, stdout: Vec<u8>, stderr: String },
}

/// Raises this process's limit on open files, and returns the new limit.
pub fn raise_open_file_limit() -> u64 {
    // Local steps inherit the limit, and some programs start slowly under a much higher one.
    const ENOUGH: u64 = 1 << 16;
    let limit = getrlimit(Resource::Nofile);
    let (current, wanted) =
        (limit.current.unwrap_or(u64::MAX), limit.maximum.map_or(ENOUGH, |most| most.min(ENOUGH)));
    let raised = current < wanted
        && setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), ..limit }).is_ok();
    if raised { wanted } else { current.min(ENOUGH) }
}

/// A command for `sh -e`. The script goes in the environment, since it may hold a secret and an argv is public.
pub fn shell(script: &str) -> Command {
    let mut sh = Command::new("sh");
    sh.args(["-ec", r#"eval "unset SORTIE_SCRIPT; $SORTIE_SCRIPT""#]).env("SORTIE_SCRIPT", script);
    sh
}

/// Blocks until the program ends, and returns its stdout. A program that exceeds a limit is killed.
pub fn run(command: &mut Command, mode: Mode, limits: Limits) -> Result<Vec<u8>, ProcessError> {
    let (mut child, [mut stdout, mut stderr]) = spawn(command, mode, limits.output)?;
    let status = wait(&mut child, &mut stdout, &mut stderr, limits).inspect_err(|_| {
        // These calls fail only if the program has already ended.
        match mode {
            Mode::Foreground => _ = child.kill(),
            Mode::Background { .. } => {
                _ = kill_process_group(Pid::from_child(&child), Signal::KILL)
            }
        }
        _ = child.wait();
    })?;
    // The arguments may hold a secret, so they are not logged.
    tracing::debug!(program = ?command.get_program(), %status, "a program on the controller ended");
    let stdout = stdout.into_bytes(limits.output)?;
    if status.success() {
        return Ok(stdout);
    }
    let stderr = String::from_utf8_lossy(&stderr.into_bytes(limits.output)?).trim().to_owned();
    Err(ProcessError::Failed { status, stdout, stderr })
}

/// Returns the child with its stdout and its stderr.
fn spawn(command: &mut Command, mode: Mode, limit: u64) -> io::Result<(Child, [Capture; 2])> {
    let Mode::Background { input } = mode else {
        let ((stdout, stdout_writer), (stderr, stderr_writer)) =
            (Capture::pipe(limit)?, Capture::pipe(limit)?);
        let child =
            command.stdin(Stdio::null()).stdout(stdout_writer).stderr(stderr_writer).spawn();
        // The command holds our copies of the writers, which would keep the pipes open.
        command.stdout(Stdio::null()).stderr(Stdio::null());
        return Ok((child?, [stdout, stderr]));
    };
    let (mut stdin, stdout, stderr) =
        (tempfile::tempfile()?, tempfile::tempfile()?, tempfile::tempfile()?);
    stdin.write_all(input)?;
    stdin.rewind()?;
    command.stdin(stdin).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?).process_group(0);
    Ok((command.spawn()?, [stdout, stderr].map(Capture::File)))
}

fn wait(
    child: &mut Child,
    stdout: &mut Capture,
    stderr: &mut Capture,
    limits: Limits,
) -> Result<ExitStatus, ProcessError> {
    let started = Instant::now();
    let status = loop {
        let status = child.try_wait()?;
        let is_complete = stdout.poll(limits.output)?;
        stderr.poll(limits.output)?;
        match status {
            Some(status) if is_complete => break status,
            _ if started.elapsed() > limits.timeout => {
                return Err(ProcessError::Timeout(limits.timeout));
            }
            _ => thread::sleep(POLL),
        }
    };
    let ended = Instant::now();
    while !status.success() && !stderr.poll(limits.output)? && ended.elapsed() < STDERR_GRACE {
        thread::sleep(POLL);
    }
    Ok(status)
}

/// Collects one output stream of a program.
enum Capture {
    File(File),
    /// The chunks that arrive from a pipe, and the bytes collected so far.
    Pipe(Receiver<Vec<u8>>, Vec<u8>),
}

impl Capture {
    /// A thread reads the pipe, and goes on reading after the result is returned. An agent that the program leaves
    /// running would otherwise die at its next write.
    fn pipe(limit: u64) -> io::Result<(Self, io::PipeWriter)> {
        let (reader, writer) = io::pipe()?;
        let (sender, chunks) = mpsc::channel();
        thread::Builder::new().spawn(move || {
            let (mut reader, mut buffer) = (reader.take(limit + 1), vec![0; 64 << 10]);
            loop {
                match reader.read(&mut buffer) {
                    Ok(length @ 1..) => _ = sender.send(buffer[..length].to_vec()),
                    Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                    _ => return,
                }
            }
        })?;
        Ok((Self::Pipe(chunks, Vec::new()), writer))
    }

    /// Collects what has arrived, and checks the limit. Returns false while a pipe is still open.
    fn poll(&mut self, limit: u64) -> Result<bool, ProcessError> {
        let (length, is_complete) = match self {
            Self::File(file) => (file.metadata()?.len(), true),
            Self::Pipe(chunks, bytes) => loop {
                match chunks.try_recv() {
                    Ok(chunk) => bytes.extend(chunk),
                    Err(end) => break (bytes.len() as u64, end == TryRecvError::Disconnected),
                }
            },
        };
        if length > limit { Err(ProcessError::TooLarge(limit)) } else { Ok(is_complete) }
    }

    fn into_bytes(self, limit: u64) -> io::Result<Vec<u8>> {
        match self {
            Self::Pipe(_, bytes) => Ok(bytes),
            Self::File(mut file) => {
                let mut bytes = Vec::new();
                file.rewind()?;
                file.take(limit).read_to_end(&mut bytes).map(|_| bytes)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LONG: Duration = Duration::from_secs(120);
    const BACKGROUND: Mode = Mode::Background { input: b"given" };

    fn sh(script: &str, mode: Mode, timeout: Duration) -> Result<String, ProcessError> {
        run(&mut shell(script), mode, Limits { timeout, output: 16 << 20 })
            .map(|bytes| String::from_utf8(bytes).unwrap())
    }

    #[test]
    fn a_program_is_held_to_its_limits() {
        assert_eq!(sh("cat", BACKGROUND, LONG).unwrap(), "given");
        let sparse = sh("truncate -s 17M /dev/stdout", BACKGROUND, LONG);
        assert!(matches!(sparse, Err(ProcessError::TooLarge(_))));
        for mode in [Mode::Foreground, BACKGROUND] {
            let failed = sh("echo no >&2; exit 3", mode, LONG).unwrap_err();
            assert_eq!(failed.to_string(), "exit status: 3: no");
            for flood in ["exec yes", "exec yes >&2"] {
                assert!(matches!(sh(flood, mode, LONG), Err(ProcessError::TooLarge(_))), "{flood}");
            }
            for silent in ["exec sleep 600", "exec sleep 600 >&-"] {
                let error = sh(silent, mode, Duration::from_millis(20)).unwrap_err();
                assert_eq!(error.to_string(), "it did not end within 20ms", "{silent}");
            }
        }
    }

    #[test]
    fn a_program_in_the_foreground_prints_to_pipes_and_stays_in_our_process_group() {
        let script = "test -p /dev/stdout; test -p /dev/stderr; cut -d' ' -f5 /proc/$$/stat";
        let group = sh(script, Mode::Foreground, LONG).unwrap();
        assert_eq!(group.trim(), rustix::process::getpgrp().as_raw_nonzero().to_string());
    }

    #[test]
    fn in_the_foreground_stdout_is_read_to_its_end() {
        let script = "(while kill -0 $$ 2>&-; do :; done; echo late) &";
        assert_eq!(sh(script, Mode::Foreground, LONG).unwrap(), "late\n");
    }

    #[test]
    fn a_failure_includes_stderr_that_arrives_after_the_exit() {
        let script = "(while kill -0 $$ 2>&-; do :; done; echo late) >&2 & exit 3";
        let failed = sh(script, Mode::Foreground, LONG).unwrap_err();
        assert_eq!(failed.to_string(), "exit status: 3: late");
    }

    #[test]
    fn a_process_that_is_left_running_can_still_write_to_stderr() {
        let folder = tempfile::tempdir().unwrap();
        let script = "mkfifo go report; (exec 3>report; cat go; echo more; echo alive >&3) >&2 &";
        let limits = Limits { timeout: LONG, output: 1024 };
        run(shell(script).current_dir(&folder), Mode::Foreground, limits).unwrap();
        let report = File::open(folder.path().join("report")).unwrap();
        std::fs::write(folder.path().join("go"), "").unwrap();
        assert_eq!(io::read_to_string(report).unwrap(), "alive\n");
    }

    #[test]
    fn a_process_that_is_left_running_does_not_delay_the_result() {
        for (mode, redirect) in [(Mode::Foreground, ">/dev/null"), (BACKGROUND, "")] {
            let id = sh(&format!("sleep 600 {redirect} & echo $!"), mode, LONG).unwrap();
            let sleeper = Pid::from_raw(id.trim().parse().unwrap()).unwrap();
            rustix::process::kill_process(sleeper, Signal::KILL).unwrap();
        }
    }
}
