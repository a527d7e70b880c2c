//! The configuration of OpenSSH and Dropbear.

use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};

use crate::builder::Builder;
use crate::folder::{make_folder, write_file};
use crate::keys::Key;
use crate::process::{clean_command, run};
use crate::tools::{is_root, require};

/// The folders that hosts and the test see under the same paths.
#[derive(Clone)]
pub(crate) struct Layout {
    pub(crate) server: PathBuf,
    pub(crate) shared: PathBuf,
    /// The test user's home, unless hosts have their own files.
    pub(crate) home: PathBuf,
}

impl Layout {
    pub(crate) fn create(base: &Path) -> Self {
        let [server, shared, home] = ["server", "shared", "home"].map(|name| base.join(name));
        make_folder(&server, 0o755);
        make_folder(&shared, 0o777);
        make_folder(&home, 0o755);
        Self { server, shared, home }
    }

    pub(crate) fn authorized_keys(&self) -> PathBuf {
        self.server.join("authorized_keys")
    }
}

/// A host's name and address.
pub(crate) type Endpoint = (String, Ipv4Addr);

/// How a machine starts its servers.
pub(crate) struct StartScript {
    /// Makes the file `failed` in the machine's folder if a server can't start.
    pub(crate) script: String,
    pub(crate) pid_files: Vec<PathBuf>,
}

/// What all the servers of a fleet have in common.
pub(crate) struct Server<'a> {
    pub(crate) settings: &'a Builder,
    pub(crate) layout: &'a Layout,
    pub(crate) host_keys: &'a [Key],
    pub(crate) port: u16,
}

impl Server<'_> {
    /// Writes into a machine's `folder` what it needs to serve `hosts`.
    pub(crate) fn prepare(&self, folder: &Path, hosts: &[Endpoint]) -> StartScript {
        if self.settings.dropbear {
            self.dropbear(folder, hosts)
        } else {
            self.openssh(folder, hosts)
        }
    }

    fn openssh(&self, folder: &Path, hosts: &[Endpoint]) -> StartScript {
        let (config, pid_file) = (folder.join("sshd_config"), folder.join("sshd.pid"));
        write_file(&config, &self.sshd_config(&pid_file, hosts));
        let sshd = require("sshd", "openssh-server");
        let [sshd, config, folder] = [&sshd, &config, folder].map(Path::display);
        let script = format!("{sshd} -D -e -f {config} || : >{folder}/failed\n");
        StartScript { script, pid_files: vec![pid_file] }
    }

    fn sshd_config(&self, pid_file: &Path, hosts: &[Endpoint]) -> String {
        // The first value wins, so the test's lines come first. Its Match blocks come last, since a block has no end
        // marker.
        let mut lines = self.settings.sshd_config.clone();
        let is_match = |line: &String| line.trim_start().to_lowercase().starts_with("match ");
        let blocks = lines.split_off(lines.iter().position(is_match).unwrap_or(lines.len()));

        // For this setting, unlike the others, the last value wins.
        lines.insert(0, "MaxStartups 1000".into());
        lines.push(match hosts {
            [(_, address)] => format!("ListenAddress {address}:{}", self.port),
            // sshd takes 16 addresses at most. This binds it to the loopback device instead.
            _ => format!("ListenAddress 0.0.0.0:{} rdomain lo", self.port),
        });
        lines.extend(self.host_keys.iter().map(|key| format!("HostKey {}", key.path.display())));
        let passwords = if self.settings.password.is_some() { "yes" } else { "no" };
        lines.push(format!(
            "PidFile {}
AuthorizedKeysFile {} .ssh/authorized_keys
PasswordAuthentication {passwords}
KbdInteractiveAuthentication no
UsePAM no
StrictModes no
PermitUserRC no
PrintMotd no
PrintLastLog no",
            pid_file.display(),
            self.layout.authorized_keys().display(),
        ));
        let sftp = ["/usr/lib/openssh", "/usr/libexec/openssh", "/usr/lib/ssh"]
            .map(|folder| format!("{folder}/sftp-server"));
        let sftp = sftp.iter().find(|path| Path::new(path).exists());
        lines.extend(sftp.map(|path| format!("Subsystem sftp {path}")));

        let mut environment = format!("FLEET_SHARED={}", self.layout.shared.display());
        if !is_root() {
            // Keeps sessions out of the user's real home, and the user's own keys out of the fleet.
            environment += &format!(" HOME={}", self.layout.home.display());
            lines.insert(
                0,
                format!("AuthorizedKeysFile {}", self.layout.authorized_keys().display()),
            );
            lines.push(
                r#"ForceCommand exec /bin/sh -c 'cd && exec /bin/sh -c "${SSH_ORIGINAL_COMMAND:-exec /bin/sh}"'"#
                    .into(),
            );
        }
        lines.push(format!("SetEnv {environment}"));
        lines.extend(blocks);
        // sshd reads its configuration for each connection, so thousands of blocks would slow a benchmark.
        if !self.settings.names_hosts_by_address() {
            lines.extend(hosts.iter().map(|(name, address)| {
                format!("Match LocalAddress {address}\n  SetEnv FLEET_HOST={name} {environment}")
            }));
        }
        lines.join("\n") + "\n"
    }

    /// Starts one process for each host, since Dropbear can't vary the environment by address.
    fn dropbear(&self, folder: &Path, hosts: &[Endpoint]) -> StartScript {
        let mut command = format!("{} -E -e -m", require("dropbear", "dropbear-bin").display());
        if self.settings.password.is_none() {
            command += " -s";
        }
        for (index, key) in self.host_keys.iter().enumerate() {
            let converted = folder.join(format!("host_key_{index}"));
            let mut convert = clean_command(require("dropbearconvert", "dropbear-bin"));
            run(convert.args(["openssh", "dropbear"]).arg(&key.path).arg(&converted), b"");
            command += &format!(" -r {}", converted.display());
        }

        // Dropbear looks for keys only in the user's home.
        let mut script = format!(
            "mkdir -p ~ops/.ssh && cp {} ~ops/.ssh && chown -R ops: ~ops/.ssh\nexport FLEET_SHARED={}\n",
            self.layout.authorized_keys().display(),
            self.layout.shared.display(),
        );
        let mut pid_files = Vec::new();
        for (name, address) in hosts {
            let pid_file = folder.join(format!("{name}.pid"));
            script += &format!(
                "FLEET_HOST={name} {command} -p {address}:{} -P {} || : >{}/failed\n",
                self.port,
                pid_file.display(),
                folder.display(),
            );
            pid_files.push(pid_file);
        }
        StartScript { script, pid_files }
    }
}
