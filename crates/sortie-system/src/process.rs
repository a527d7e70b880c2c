//! Runs a program on the controller that nobody watches, so that it can neither hang nor fill the disk.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process_group};

const MAX_OUTPUT: u64 = 16 << 20;
const POLL: Duration = Duration::from_millis(10);

#[derive(Debug, thiserror::Error)]
pub enum ProgramError {
    #[error("can't run it: {0}")]
    System(#[from] io::Error),
    #[error("it did not end within {:#}", jiff::SignedDuration::try_from(*.0).unwrap_or_default())]
    Timeout(Duration),
    #[error("it printed more than {} MiB", MAX_OUTPUT >> 20)]
    Flood,
    #[error("{status}{}{}", if stderr.is_empty() { "" } else { ": " }, stderr)]
    Failed { status: ExitStatus, stdout: String, stderr: String },
}

/// Returns what the program printed. Past a limit, it is killed along with its children.
pub fn run(command: &mut Command, input: &[u8], timeout: Duration) -> Result<String, ProgramError> {
    // Files, since a pipe would stay open in whatever the program leaves running.
    let (mut stdin, stdout, stderr) =
        (tempfile::tempfile()?, tempfile::tempfile()?, tempfile::tempfile()?);
    stdin.write_all(input)?;
    stdin.rewind()?;
    command.stdin(stdin).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?).process_group(0);
    let mut child = command.spawn()?;
    let started = Instant::now();
    let is_flooded = |file: &File| file.metadata().is_ok_and(|file| file.len() > MAX_OUTPUT);
    let fault = loop {
        match child.try_wait()? {
            _ if is_flooded(&stdout) || is_flooded(&stderr) => break ProgramError::Flood,
            Some(status) if status.success() => return Ok(text(stdout)?),
            Some(status) => {
                let (stdout, stderr) = (text(stdout)?, text(stderr)?.trim().to_owned());
                return Err(ProgramError::Failed { status, stdout, stderr });
            }
            None if started.elapsed() > timeout => break ProgramError::Timeout(timeout),
            None => std::thread::sleep(POLL),
        }
    };
    // It may have ended just now.
    _ = kill_process_group(Pid::from_child(&child), Signal::KILL);
    child.wait()?;
    Err(fault)
}

fn text(mut file: File) -> io::Result<String> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.take(MAX_OUTPUT).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sh(script: &str, timeout: Duration) -> Result<String, ProgramError> {
        run(Command::new("sh").args(["-c", script]), b"given", timeout)
    }

    #[test]
    fn a_program_is_held_to_its_limits() {
        let long = Duration::from_secs(120);
        assert_eq!(sh("cat", long).unwrap(), "given");
        assert_eq!(sh("echo no >&2; exit 3", long).unwrap_err().to_string(), "exit status: 3: no");
        for flood in ["yes", "truncate -s 17M /dev/stdout"] {
            assert!(matches!(sh(flood, long), Err(ProgramError::Flood)), "{flood}");
        }
        assert!(matches!(
            sh("sleep 600", Duration::from_millis(20)),
            Err(ProgramError::Timeout(_))
        ));
    }
}
