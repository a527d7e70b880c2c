//! Executables that speak Ansible's `--list` and `--host`.

use std::io::Read;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{io, thread};

use serde::de::IgnoredAny;
use sortie_syntax::yaml::{Node, Style};
use sortie_syntax::{Diagnostic, Source};

use super::tree;
use crate::MAX_BYTES;
use crate::builder::Builder;
use crate::vars::Dialect;

const STDERR_KEPT: usize = 2000;
const POLL: Duration = Duration::from_millis(2);
/// How long a failed program's stderr is waited for, in case a child of it holds it open.
const STDERR_GRACE: Duration = Duration::from_secs(1);

#[derive(Debug, thiserror::Error)]
enum ProgramError {
    #[error("could not be run: {0}")]
    Io(#[from] io::Error),
    #[error("did not finish within {0:?}")]
    TimedOut(Duration),
    #[error("printed more than the limit of {} MiB", MAX_BYTES >> 20)]
    TooLarge,
    #[error("failed with {0}{1}")]
    Failed(ExitStatus, String),
    #[error("did not print a JSON object")]
    NotObject,
    #[error("printed nothing")]
    Silent,
    #[error("did not print valid JSON: {0}")]
    NotJson(#[from] serde_json::Error),
}

pub(super) fn read(
    builder: &mut Builder,
    program: &Path,
    timeout: Duration,
) -> Result<(), Diagnostic> {
    let Some(root) = ask(builder, program, &["--list"], timeout)? else { return Ok(()) };
    if tree::hostvars(&root).is_some() {
        tree::read(builder, &root, Dialect::DATA);
        return Ok(());
    }
    for (name, span) in tree::read_groups(builder, &root, Dialect::DATA) {
        if let Some(vars) = ask(builder, program, &["--host", &name], timeout)? {
            tree::add_host_vars(
                builder,
                &Node::scalar(name, Style::Double, span),
                &vars,
                Dialect::DATA,
            );
        }
    }
    Ok(())
}

fn ask(
    builder: &mut Builder,
    program: &Path,
    arguments: &[&str],
    timeout: Duration,
) -> Result<Option<Node>, Diagnostic> {
    let command = format!("{} {}", program.display(), arguments.join(" "));
    let failed = |error: ProgramError| {
        Diagnostic::error(
            "inventory::program",
            format!("the inventory program `{command}` {error}"),
        )
        .help("run it by hand; it must print JSON as `ansible-inventory` does, and exit 0")
    };
    let source = Source::decode(&command, run(program, arguments, timeout).map_err(failed)?)?;
    if source.text().trim().is_empty() {
        return if arguments == ["--list"] { Err(failed(ProgramError::Silent)) } else { Ok(None) };
    }
    serde_json::from_str::<IgnoredAny>(source.text()).map_err(|error| failed(error.into()))?;
    if !source.text().trim_start().starts_with('{') {
        return Err(failed(ProgramError::NotObject));
    }
    Ok(builder.parse_yaml(&source))
}

/// A child that does not outlive its run.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        // Both fail only if it is already gone.
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn run(program: &Path, arguments: &[&str], timeout: Duration) -> Result<Vec<u8>, ProgramError> {
    let started = Instant::now();
    // A bare name would be looked up in PATH.
    let mut command = Command::new(Path::new(".").join(program));
    command.args(arguments).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = Running(command.spawn()?);
    let stdout = in_background(child.0.stdout.take(), |stdout| {
        let mut bytes = Vec::new();
        stdout.take(MAX_BYTES + 1).read_to_end(&mut bytes).map(|_| bytes)
    });
    let stderr = in_background(child.0.stderr.take(), tail);

    let output = stdout.recv_timeout(timeout).map_err(|_| ProgramError::TimedOut(timeout))??;
    if output.len() as u64 > MAX_BYTES {
        return Err(ProgramError::TooLarge);
    }
    let status = loop {
        match child.0.try_wait()? {
            Some(status) => break status,
            None if started.elapsed() > timeout => return Err(ProgramError::TimedOut(timeout)),
            None => thread::sleep(POLL),
        }
    };
    if status.success() {
        return Ok(output);
    }
    let said = stderr.recv_timeout(STDERR_GRACE).unwrap_or_default();
    Err(ProgramError::Failed(status, if said.is_empty() { said } else { format!(":\n{said}") }))
}

fn in_background<R: Send + 'static, T: Send + 'static>(
    pipe: Option<R>,
    read: fn(R) -> T,
) -> mpsc::Receiver<T> {
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || pipe.map(|pipe| sender.send(read(pipe)).is_ok()));
    receiver
}

/// Drains a stream and keeps its end.
fn tail(mut stream: impl Read) -> String {
    let mut kept = Vec::new();
    let mut buffer = [0; 8192];
    while let Ok(length @ 1..) = stream.read(&mut buffer) {
        kept.extend_from_slice(&buffer[..length]);
        kept.drain(..kept.len().saturating_sub(STDERR_KEPT));
    }
    String::from_utf8_lossy(&kept).trim().to_owned()
}
