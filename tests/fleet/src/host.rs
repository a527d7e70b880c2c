//! One host of a fleet, which a test can inspect, change and crash.

use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use crate::machine::Machine;
use crate::process::{run, run_for_text};
use crate::tools::require;

/// How a user may use sudo, to become anyone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sudo {
    /// Without a password.
    NoPassword,
    /// With the user's password, every time.
    Password,
}

/// A choice of `/bin/sh`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sh {
    /// Debian's default.
    Dash,
    /// As on Red Hat.
    Bash,
    /// As on Alpine. The usual utilities are replaced by BusyBox's too, and this can't be undone.
    BusyBox,
}

impl Sh {
    /// Every choice, for a test to loop over.
    pub const ALL: [Self; 3] = [Self::Dash, Self::Bash, Self::BusyBox];
}

/// A kind of mount that makes writing or running files fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mount {
    /// No file in the folder can be executed.
    NoExec,
    /// Nothing in the folder can be changed.
    ReadOnly,
    /// A small disk, filled by the file `filler`. Files can be created, but no byte can be written. The folder's old
    /// content is hidden.
    Full,
}

/// A host of a [`Fleet`](crate::Fleet).
///
/// Every method that runs or changes something inside the host needs root. Without
/// [`own_files`](crate::Builder::own_files), a change or a crash affects all of the fleet's hosts.
pub struct Host {
    pub(crate) name: String,
    pub(crate) address: SocketAddr,
    pub(crate) home: PathBuf,
    /// A local host has no machine.
    pub(crate) machine: Option<Arc<Machine>>,
}

impl Host {
    /// The host's name in the fleet's `ssh_config` and in every host's `/etc/hosts`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The host's loopback address. Hosts share one network, so a service on a host should bind to this address.
    pub fn address(&self) -> IpAddr {
        self.address.ip()
    }

    /// The same as [`Fleet::port`](crate::Fleet::port).
    pub fn port(&self) -> u16 {
        self.address.port()
    }

    /// The test user's home. If hosts share their files, the test sees it under this path too.
    pub fn home(&self) -> &Path {
        &self.home
    }

    /// Everything that the host's SSH server has logged.
    pub fn log(&self) -> String {
        self.machine().log()
    }

    /// A command that runs `program` inside the host as root, without SSH.
    #[track_caller]
    pub fn command(&self, program: &str) -> Command {
        let mut command = self.machine().command(program);
        command.env("FLEET_HOST", &self.name);
        command
    }

    /// Runs a script as root under `sh -e`, and returns its stdout without trailing newlines. Panics if the script
    /// fails. If it starts a daemon, it must redirect the daemon's output.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        run_for_text(&mut self.script(script))
    }

    /// The text of a file.
    #[track_caller]
    pub fn read(&self, path: impl AsRef<Path>) -> String {
        String::from_utf8(self.read_bytes(path)).expect("the file is not UTF-8")
    }

    /// The content of a file.
    #[track_caller]
    pub fn read_bytes(&self, path: impl AsRef<Path>) -> Vec<u8> {
        run(self.command("cat").arg(path.as_ref()), b"")
    }

    /// Writes a file as root, and creates its folders. A new file has mode 0644, or 0755 if it starts with `#!`. An
    /// executable `/etc/rc.local` runs at each boot.
    #[track_caller]
    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        let mut script = String::from(r#"mkdir -p "$(dirname "$1")"; cat >"$1""#);
        if content.as_ref().starts_with(b"#!") {
            script += r#"; chmod +x "$1""#;
        }
        run(self.script(&script).arg(path.as_ref()), content.as_ref());
    }

    /// Whether there is a file, folder or link at `path`.
    #[track_caller]
    pub fn exists(&self, path: impl AsRef<Path>) -> bool {
        let script = r#"if [ -e "$1" ] || [ -L "$1" ]; then echo yes; fi"#;
        run_for_text(self.script(script).arg(path.as_ref())) == "yes"
    }

    /// Adds a user with an empty home in `/home`. On OpenSSH the fleet's key logs in as that user.
    #[track_caller]
    pub fn add_user(&self, user: &str) {
        let script = r#"useradd -l -p '*' -s /bin/sh -d "/home/$1" "$1"
            mkdir "/home/$1"; chown "$1:" "/home/$1""#;
        run(self.script(script).arg(user), b"");
    }

    /// Sets a user's password.
    #[track_caller]
    pub fn set_password(&self, user: &str, password: &str) {
        // Naming a method avoids PAM, and its slow default hash.
        let mut chpasswd = self.command("/usr/sbin/chpasswd");
        run(chpasswd.args(["-c", "SHA512"]), format!("{user}:{password}\n").as_bytes());
    }

    /// Sets a user's login shell, such as `tcsh`, `fish` or `bash`. The shell's package must have the same name.
    #[track_caller]
    pub fn set_login_shell(&self, user: &str, shell: &str) {
        // usermod would refuse to change a user who has processes. Dropbear reads /etc/shells.
        let script = r#"sed -i "/^$1:/s|[^:]*\$|$2|" /etc/passwd; echo "$2" >>/etc/shells"#;
        run(self.script(script).arg(user).arg(require(shell, shell)), b"");
    }

    /// Chooses `/bin/sh`.
    #[track_caller]
    pub fn set_sh(&self, sh: Sh) {
        let link = |shell| format!("ln -sf {} /bin/sh", require(shell, shell).display());
        self.sh(&match sh {
            Sh::Dash => link("dash"),
            Sh::Bash => link("bash"),
            Sh::BusyBox => {
                require("busybox", "busybox");
                include_str!("scripts/busybox.sh").into()
            }
        });
    }

    /// Lets a user use sudo. A later rule wins over an earlier one.
    #[track_caller]
    pub fn allow_sudo(&self, user: &str, sudo: Sudo) {
        self.sudoers(&match sudo {
            Sudo::NoPassword => format!("{user} ALL=(ALL:ALL) NOPASSWD: ALL"),
            Sudo::Password => {
                format!("Defaults:{user} timestamp_timeout=0\n{user} ALL=(ALL:ALL) ALL")
            }
        });
    }

    /// Adds lines to sudoers, such as `Defaults requiretty`, `Defaults use_pty` or
    /// `Defaults lecture=always`. Panics if they are not valid.
    #[track_caller]
    pub fn sudoers(&self, lines: &str) {
        require("sudo", "sudo");
        let script = "cat >>/etc/sudoers.d/fleet; chmod 440 /etc/sudoers.d/fleet; visudo -c";
        run(&mut self.script(script), format!("{lines}\n").as_bytes());
    }

    /// Mounts over a folder, such as `/tmp` or [`Host::home`], until the next boot.
    /// [`Fleet::shared`](crate::Fleet::shared) keeps working.
    #[track_caller]
    pub fn mount(&self, folder: impl AsRef<Path>, mount: Mount) {
        let script = match mount {
            Mount::NoExec => r#"mount --rbind "$1" "$1"; mount -o remount,bind,noexec "$1""#,
            Mount::ReadOnly => r#"mount --rbind "$1" "$1"; mount -o remount,bind,ro "$1""#,
            Mount::Full => include_str!("scripts/full.sh"),
        };
        // The script uses the fleet's own utilities, in case the host's are BusyBox.
        run(self.script(&format!("PATH=/run/fleet/bin\n{script}")).arg(folder.as_ref()), b"");
    }

    /// The content of `/proc/sys/kernel/random/boot_id`, which is new at each boot.
    #[track_caller]
    pub fn boot_id(&self) -> String {
        self.sh("cat /proc/sys/kernel/random/boot_id")
    }

    /// Whether the host is running. It is not after [`Host::crash`], or after `poweroff` inside it.
    pub fn is_up(&self) -> bool {
        self.machine().is_up()
    }

    /// Kills all of the host's processes at once. Its port refuses connections until [`Host::boot`]. Its files are
    /// kept, except for `/run` and `/dev/shm`.
    pub fn crash(&self) {
        self.machine().crash();
    }

    /// Starts the host again if it is down, and returns once it accepts connections.
    pub fn boot(&self) {
        self.machine().boot();
    }

    /// Crashes and boots the host, as `reboot` or `shutdown -r` inside it does.
    pub fn reboot(&self) {
        self.crash();
        self.boot();
    }

    #[track_caller]
    fn machine(&self) -> &Arc<Machine> {
        self.machine.as_ref().expect("a local host is this machine: use Fleet::start")
    }

    #[track_caller]
    fn script(&self, script: &str) -> Command {
        let mut command = self.command("/bin/sh");
        command.args(["-ec", &format!("umask 022\n{script}"), "sh"]);
        command
    }
}
