//! The machine that a server runs on. As root, it is a set of namespaces over an overlay of `/`, and can crash and
//! boot.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::thread;

use crate::folder::{make_folder, write_file};
use crate::process::{ScopedChild, StatusLines, clean_command, lock};
use crate::server::{Layout, StartScript};
use crate::tools::{is_root, require, require_root};
use crate::wait::wait_until;

/// Root on a test machine may not restart the real machine, set its clock or change its kernel.
const DROP_CAPABILITIES: &str = "--bounding-set=-sys_boot,-sys_time,-sys_module,-sys_rawio";

/// What all the machines of a fleet have in common.
pub(crate) struct MachineSettings<'a> {
    pub(crate) layout: &'a Layout,
    /// The test user's home.
    pub(crate) home: &'a Path,
    /// Lines for `/etc/hosts`.
    pub(crate) known_names: &'a str,
    pub(crate) private_network: bool,
    pub(crate) systemd: bool,
}

pub(crate) struct Machine {
    name: String,
    folder: PathBuf,
    layout: Layout,
    private_network: bool,
    systemd: bool,
    /// Files that appear once the servers listen.
    pid_files: Vec<PathBuf>,
    boot: Mutex<Option<Boot>>,
    /// Holds the machine's files between boots. Without root there are only the real files.
    disk: Option<ScopedChild>,
}

struct Boot {
    init: ScopedChild,
    /// The pid of the machine's process 1, as seen from outside.
    pid: String,
}

impl Machine {
    /// Makes a machine and boots it. `launch` prepares its servers in the folder that it is given.
    pub(crate) fn start(
        name: &str,
        machine_settings: &MachineSettings,
        launch: impl FnOnce(&Path) -> StartScript,
    ) -> Arc<Self> {
        let &MachineSettings { layout, home, known_names, private_network, systemd } =
            machine_settings;
        let folder = layout.server.join(name);
        make_folder(&folder, 0o755);
        let StartScript { script, pid_files } = launch(&folder);
        write_file(&folder.join("serve"), &script);
        let mut install = format!("home={}\nknown_names='{known_names}'\n", home.display());
        install += include_str!("scripts/install.sh");
        if systemd {
            install += &format!("folder={}\n", folder.display());
            install += include_str!("scripts/install-systemd.sh");
        }
        write_file(&folder.join("install"), &install);

        let disk = is_root().then(|| make_disk(&folder, layout));
        let (name, layout, boot) = (name.to_owned(), layout.clone(), Mutex::default());
        let machine = Arc::new(Self {
            name,
            folder,
            layout,
            private_network,
            systemd,
            pid_files,
            boot,
            disk,
        });
        machine.boot();
        machine
    }

    /// Boots, unless it is up, and returns once the servers listen.
    pub(crate) fn boot(self: &Arc<Self>) {
        lock(&self.boot).get_or_insert_with(|| self.start_init());
    }

    /// Kills every process, and returns once they are gone.
    pub(crate) fn crash(&self) {
        *lock(&self.boot) = None;
    }

    pub(crate) fn is_up(&self) -> bool {
        lock(&self.boot).is_some()
    }

    pub(crate) fn log(&self) -> String {
        read_log(&self.folder)
    }

    /// A command that runs `program` inside, as root.
    #[track_caller]
    pub(crate) fn command(&self, program: &str) -> Command {
        require_root("running a command inside a host");
        let pid = lock(&self.boot).as_ref().map(|boot| boot.pid.clone());
        let Some(pid) = pid else { panic!("{} is down", self.name) };
        let mut command = self.enter(&pid);
        command.args(["--uts", "--ipc", "--pid", "--", program]);
        command.env("HOME", "/root").env("FLEET_SHARED", &self.layout.shared);
        command
    }

    fn start_init(self: &Arc<Self>) -> Boot {
        let failed = self.folder.join("failed");
        for stale in self.pid_files.iter().chain([&failed]) {
            let _ = fs::remove_file(stale);
        }
        let (init, mut status) =
            ScopedChild::spawn(self.init_command().stderr(open_log(&self.folder)));
        let pid =
            status.next().unwrap_or_else(|| panic!("{} did not boot:\n{}", self.name, self.log()));
        wait_until("the SSH server to listen", || {
            assert!(!failed.exists(), "the SSH server did not start:\n{}", self.log());
            self.pid_files.iter().all(|file| file.exists())
        });
        self.watch(init.id(), status);
        Boot { init, pid }
    }

    fn init_command(&self) -> Command {
        let Some(disk) = &self.disk else {
            require("pgrep", "procps");
            let mut command = clean_command("sh");
            command.args(["-c", include_str!("scripts/unprivileged.sh"), "init"]).arg(&self.folder);
            command.arg(format!("FLEET_SHARED={}", self.layout.shared.display()));
            return command;
        };
        let mut command = self.enter(&disk.id().to_string());
        if self.systemd {
            command.args(["sh", "-c", include_str!("scripts/systemd.sh"), "systemd"]);
            command.arg(&self.folder);
        }
        command.args(["unshare", "--mount", "--uts", "--ipc", "--pid", "--kill-child"]);
        command.args(self.systemd.then_some("--cgroup"));
        command.arg("sh").arg(self.folder.join("init")).arg(&self.folder).arg(&self.name);
        command.args(self.systemd.then_some("systemd"));
        command
    }

    /// The start of a command that joins the mounts and network of process `pid`.
    fn enter(&self, pid: &str) -> Command {
        // A machine may change its network only if the network is private.
        let network = if self.private_network { "" } else { ",-net_admin" };
        let mut command = clean_command(require("setpriv", "util-linux"));
        command.arg(format!("{DROP_CAPABILITIES}{network}"));
        command.args(["nsenter", "--target", pid, "--mount", "--net"]);
        command
    }

    /// Reboots or halts the machine when a process inside it asks for that.
    fn watch(self: &Arc<Self>, init_id: u32, mut status: StatusLines) {
        let machine = Arc::downgrade(self);
        thread::spawn(move || {
            let wants_reboot = status.next().is_some();
            let Some(machine) = machine.upgrade() else { return };
            let mut boot = lock(&machine.boot);
            if boot.as_ref().is_some_and(|boot| boot.init.id() == init_id) {
                *boot = None;
                *boot = wants_reboot.then(|| machine.start_init());
            }
        });
    }
}

fn make_disk(folder: &Path, layout: &Layout) -> ScopedChild {
    let disk = folder.join("disk");
    make_folder(&disk, 0o755);
    write_file(&folder.join("init"), include_str!("scripts/init.sh"));
    write_file(&folder.join("fstab"), &fstab(&disk, layout));
    let (holder, mut status) = ScopedChild::spawn(
        clean_command(require("unshare", "util-linux"))
            .args(["--mount", "sh", "-c", include_str!("scripts/disk.sh"), "disk"])
            .arg(&disk)
            .stderr(open_log(folder)),
    );
    assert!(
        status.next().is_some(),
        "cannot mount an overlay of / in a namespace (a container must be privileged):\n{}",
        read_log(folder)
    );
    holder
}

/// What is mounted at each boot. The kernel's settings are read-only.
fn fstab(disk: &Path, layout: &Layout) -> String {
    let disk = disk.display();
    let root = format!("{disk}/root");
    let mut table = format!(
        "proc {root}/proc proc defaults
{root}/proc/sys {root}/proc/sys none bind,ro
{disk}/boot_id {root}/proc/sys/kernel/random/boot_id none bind,ro
/sys {root}/sys none bind,ro
{disk}/dev {root}/dev none bind
devpts {root}/dev/pts devpts newinstance,ptmxmode=666,mode=620,gid=5
shm {root}/dev/shm tmpfs mode=1777
run {root}/run tmpfs mode=755
/usr/bin {root}/run/fleet/bin none bind,ro,X-mount.mkdir
{disk}/tmp {root}/tmp none bind
{disk}/home {root}/home none bind
{disk}/root-home {root}/root none bind
"
    );
    if Path::new("/proc/sysrq-trigger").exists() {
        table += &format!("/dev/null {root}/proc/sysrq-trigger none bind\n");
    }
    for folder in [&layout.server, &layout.shared, &layout.home] {
        table += &format!("{0} {root}{0} none bind,X-mount.mkdir\n", folder.display());
    }
    table
}

fn open_log(folder: &Path) -> File {
    File::options().create(true).append(true).open(folder.join("log")).expect("cannot open a log")
}

fn read_log(folder: &Path) -> String {
    String::from_utf8_lossy(&fs::read(folder.join("log")).unwrap_or_default()).into_owned()
}
