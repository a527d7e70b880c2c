//! One case's folder, and the commands that are measured in it.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use sortie_fleet::{Builder, Fleet, require};

use crate::Result;
use crate::measure::{Sample, machine_cpu_seconds};
use crate::settings::Settings;

pub const ROUND_TRIP: Duration = Duration::from_millis(40);
/// OpenSSH's default exchange costs several times as much as this one, which sortie uses.
const KEY_EXCHANGE: &str = "KexAlgorithms curve25519-sha256";

pub struct Bench<'a> {
    pub settings: &'a Settings,
    folder: PathBuf,
}

impl<'a> Bench<'a> {
    pub fn new(settings: &'a Settings) -> Result<Self> {
        let folder = settings.folder.join(std::process::id().to_string());
        fs::create_dir_all(&folder)?;
        let bench = Self { settings, folder };
        let filesystem = bench.shell("stat -f -c %T .")?;
        if ["tmpfs", "ramfs"].contains(&filesystem.trim()) {
            return Err("the journal would be in memory: give --folder a real disk".into());
        }
        Ok(bench)
    }

    /// Starts hosts that are named by their addresses, and writes `ssh_config` and `hosts.ini`.
    pub fn fleet(&self, hosts: usize, delayed: bool) -> Result<Fleet> {
        self.start(Fleet::builder().hosts(hosts), delayed)
    }

    /// The same, for a fleet with settings of its own.
    pub fn start(&self, builder: Builder, delayed: bool) -> Result<Fleet> {
        let builder = builder.private_network();
        let fleet = if delayed { builder.relay() } else { builder }.start();
        if delayed {
            fleet.relay().set_delay(ROUND_TRIP);
        }
        let config = fs::read_to_string(fleet.ssh_config())?;
        self.write("ssh_config", &format!("{KEY_EXCHANGE}\nBatchMode yes\n{config}"))?;
        self.write("hosts.ini", &fleet.inventory())?;
        Ok(fleet)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    pub fn write(&self, name: &str, text: &str) -> Result<()> {
        Ok(fs::write(self.path(name), text)?)
    }

    /// What the last measured command printed.
    pub fn stdout(&self) -> Result<String> {
        Ok(fs::read_to_string(self.path("stdout"))?)
    }

    /// Runs a script of our own in the folder, unmeasured, and gives its stdout.
    pub fn shell(&self, script: &str) -> Result<String> {
        let output = Command::new("sh").args(["-ec", script]).current_dir(&self.folder).output()?;
        if !output.status.success() {
            let said =
                String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
            return Err(format!("`{script}` failed: {}", ending(&said)).into());
        }
        Ok(String::from_utf8(output.stdout)?)
    }

    /// A command to measure. It sees nothing of the user's home, agent or environment.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(require("time", "time"));
        command.args(["-f", "%U %S %M", "-o", "usage"]).arg(program);
        self.isolated(command)
    }

    /// The same, for a command that is not measured.
    pub fn isolated(&self, mut command: Command) -> Command {
        command.current_dir(&self.folder).stdin(Stdio::null()).env_clear();
        command.env("PATH", "/usr/local/bin:/usr/bin:/bin").env("LANG", "C.UTF-8");
        command.env("HOME", &self.folder).env("SORTIE_STATE_DIR", self.path("state"));
        command
    }

    /// `words` are split at spaces.
    pub fn sortie(&self, words: &str) -> Command {
        let mut command = self.command(&self.settings.sortie);
        command.args(words.split(' '));
        command
    }

    /// Runs a [`Bench::command`], which must succeed.
    pub fn measure(&self, command: &mut Command) -> Result<Sample> {
        command.stdout(File::create(self.path("stdout"))?);
        command.stderr(File::create(self.path("stderr"))?);
        let (machine_before, began) = (machine_cpu_seconds()?, Instant::now());
        let status = command.status()?;
        let seconds = began.elapsed().as_secs_f64();
        let machine_cpu = machine_cpu_seconds()? - machine_before;
        if !status.success() {
            let said = self.stdout()? + &fs::read_to_string(self.path("stderr"))?;
            return Err(format!("{status}: {}", ending(&said)).into());
        }
        let usage = fs::read_to_string(self.path("usage"))?;
        let numbers: Vec<f64> = usage.split_whitespace().flat_map(str::parse).collect();
        let [user, system, kibibytes] = numbers[..] else {
            return Err(format!("GNU time said {usage:?}").into());
        };
        let megabytes = kibibytes * 1024.0 / 1e6;
        Ok(Sample { seconds, cpu: user + system, machine_cpu, megabytes })
    }

    /// The same, in the fleet's network.
    pub fn measure_on(&self, fleet: &Fleet, command: &mut Command) -> Result<Sample> {
        fleet.enter(|| self.measure(command))
    }
}

impl Drop for Bench<'_> {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.folder);
    }
}

fn ending(text: &str) -> String {
    let lines: Vec<_> = text.lines().collect();
    lines[lines.len().saturating_sub(15)..].join("\n")
}
