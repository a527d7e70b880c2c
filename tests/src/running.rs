//! A command in the background.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, ExitStatus};
use std::time::Instant;

use rustix::process::{Pid, Signal, kill_process};
use sortie_fleet::{DEADLINE, wait_until};

use crate::finished::{Finished, transcript};
use crate::project::Project;

/// A command that has started. If the command ends during a wait, the wait fails and shows its output.
#[must_use = "the command is killed when this is dropped"]
pub struct Running<'a> {
    pub(crate) project: &'a Project,
    pub(crate) child: Child,
    pub(crate) command_line: String,
    pub(crate) stdout: PathBuf,
    pub(crate) stderr: PathBuf,
}

impl Running<'_> {
    /// The process id. On a terminal, this is the id of the program that provides the terminal.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn is_running(&mut self) -> bool {
        self.status().is_none()
    }

    /// What the command has written to stdout so far.
    pub fn stdout(&self) -> String {
        String::from_utf8_lossy(&read(&self.stdout)).into_owned()
    }

    /// What the command has written to stderr so far.
    pub fn stderr(&self) -> String {
        String::from_utf8_lossy(&read(&self.stderr)).into_owned()
    }

    /// Sends the command a signal. On a terminal, type `"\x03"` for Ctrl-C instead.
    #[track_caller]
    pub fn signal(&mut self, signal: Signal) {
        if !self.is_running() {
            self.fail(&format!("ended before it could be sent {signal:?}"));
        }
        kill_process(Pid::from_child(&self.child), signal).expect("cannot signal a child");
    }

    /// The same, unless the command has ended.
    pub fn signal_if_running(&mut self, signal: Signal) {
        if self.is_running() {
            kill_process(Pid::from_child(&self.child), signal).expect("cannot signal a child");
        }
    }

    /// Types at the command's terminal.
    #[track_caller]
    pub fn type_text(&mut self, text: &str) {
        let keyboard = self.child.stdin.as_mut().expect("typing needs .terminal()");
        if keyboard.write_all(text.as_bytes()).is_err() {
            self.fail(&format!("ended before {text:?} could be typed"));
        }
    }

    /// Waits until `condition` holds.
    #[track_caller]
    pub fn wait_until(&mut self, what: &str, mut condition: impl FnMut() -> bool) {
        self.wait_while_running(what, |_| condition());
    }

    /// Waits for a file: one in the project, or an absolute path.
    #[track_caller]
    pub fn wait_for_file(&mut self, path: impl AsRef<Path>) {
        let path = path.as_ref();
        self.wait_while_running(&path.display().to_string(), |this| this.project.exists(path));
    }

    /// Waits until stdout or stderr holds `text`.
    #[track_caller]
    pub fn wait_for_output(&mut self, text: &str) {
        self.wait_while_running(&format!("the output {text:?}"), |this| {
            this.stdout().contains(text) || this.stderr().contains(text)
        });
    }

    /// Waits for the command to end.
    #[track_caller]
    pub fn wait(mut self) -> Finished {
        self.wait_while_running("its end", |this| !this.is_running());
        let status = self.status().expect("it has ended");
        Finished::new(self.command_line.clone(), status, read(&self.stdout), self.stderr())
    }

    /// Ends the command with SIGKILL.
    #[track_caller]
    pub fn kill(mut self) -> Finished {
        self.signal(Signal::KILL);
        self.wait()
    }

    /// Ends the command with SIGKILL, unless it has already ended.
    #[track_caller]
    pub fn kill_if_running(mut self) -> Finished {
        self.child.kill().expect("cannot signal a child");
        self.wait()
    }

    #[track_caller]
    fn wait_while_running(&mut self, what: &str, mut condition: impl FnMut(&mut Self) -> bool) {
        let started = Instant::now();
        let (mut ended, mut holds) = (None, false);
        wait_until(what, || {
            // The status is read first, so that what the command did just before it ended still counts.
            ended = self.status();
            holds = condition(self);
            // Gives up a little early, to fail with the command's output.
            holds || ended.is_some() || started.elapsed() > DEADLINE.mul_f32(0.9)
        });
        match ended {
            _ if holds => {}
            Some(status) => {
                self.fail(&format!("ended ({status}) while the test waited for {what}"))
            }
            None => self.fail(&format!("the test waited {:.0?} for {what}", started.elapsed())),
        }
    }

    fn status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().expect("a child can be waited for")
    }

    #[track_caller]
    fn fail(&self, problem: &str) -> ! {
        panic!("{problem}\n{}", transcript(&self.command_line, &self.stdout(), &self.stderr()));
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn read(path: &Path) -> Vec<u8> {
    fs::read(path).expect("cannot read a command's output")
}
