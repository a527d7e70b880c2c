//! A PostgreSQL server and a PgBouncer on loopback, set up for a team as the manual says.

use std::fs;
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::folder::{Folder, write_file};
use crate::network::Port;
use crate::process::{ScopedChild, clean_command, lock, run, run_for_text};
use crate::tools::{is_root, require};
use crate::wait::wait_until;

/// `alice` and `bob` are members of the team, and `eve` is not.
const ROLES: [(&str, &str); 3] = [("alice", "IN ROLE team"), ("bob", "IN ROLE team"), ("eve", "")];

/// It ends when it is dropped, or when this process dies.
pub struct Postgres {
    server: Mutex<Option<ScopedChild>>,
    pooler: Mutex<Option<(ScopedChild, Port)>>,
    port: Port,
    databases: AtomicUsize,
    folder: Folder,
}

impl Postgres {
    pub fn start() -> Self {
        let (server, pooler, databases) = Default::default();
        let this = Self {
            server,
            pooler,
            databases,
            port: Port::reserve(),
            folder: Folder::new("sortie-postgres"),
        };
        this.hand_over(this.folder.path());
        let options = [
            "--no-sync",
            "--encoding=UTF8",
            "--locale=C",
            "--username=admin",
            "--auth-local=trust",
        ];
        run(
            as_owner(program("initdb"))
                .args(options)
                .arg("--auth-host=scram-sha-256")
                .arg(this.path("data")),
            b"",
        );
        let (port, sockets) = (this.port.number(), this.folder.path().display());
        this.configure(&format!("port = {port}\nlisten_addresses = '127.0.0.1'\nunix_socket_directories = '{sockets}'\nfsync = off"));
        let roles = ROLES.map(|(name, team)| {
            format!("CREATE ROLE {name} LOGIN PASSWORD '{}' {team};", Self::password(name))
        });
        this.sql("postgres", &format!("CREATE ROLE team; {}", roles.concat()));
        this
    }

    pub fn password(role: &str) -> String {
        format!("{role}-s3cret")
    }

    /// The URL of a database for a role, at the port of the server or of something in front of it.
    pub fn url(role: &str, port: u16, database: &str) -> String {
        format!("postgres://{role}:{}@127.0.0.1:{port}/{database}", Self::password(role))
    }

    pub fn address(&self) -> SocketAddr {
        (Ipv4Addr::LOCALHOST, self.port.number()).into()
    }

    /// Makes an empty database that the team owns, and returns its name.
    pub fn create_database(&self) -> String {
        let name = format!("journal{}", self.databases.fetch_add(1, Ordering::Relaxed));
        self.sql("postgres", &format!("CREATE DATABASE {name} OWNER team"));
        name
    }

    /// Runs statements as the superuser, and returns the rows as lines.
    #[track_caller]
    pub fn sql(&self, database: &str, statements: &str) -> String {
        run_for_text(self.client("psql").args([
            "-XAtq",
            "-v",
            "ON_ERROR_STOP=1",
            "-d",
            database,
            "-c",
            statements,
        ]))
    }

    /// Adds lines to `postgresql.conf`, and restarts the server.
    pub fn configure(&self, lines: &str) {
        let path = self.path("data/postgresql.conf");
        write_file(
            &path,
            &format!("{}\n{lines}\n", fs::read_to_string(&path).expect("initdb wrote it")),
        );
        self.crash();
        self.recover();
    }

    /// Gives the server a file that only it can read, and returns its path.
    pub fn add_file(&self, name: &str, text: &str) -> PathBuf {
        let path = self.path(name);
        write_file(&path, text);
        self.hand_over(&path);
        path
    }

    /// Stops the server at once, with no checkpoint.
    pub fn crash(&self) {
        *lock(&self.server) = None;
    }

    pub fn recover(&self) {
        let mut server = as_owner(program("postgres"));
        *lock(&self.server) =
            Some(self.keep_running("QUIT", server.arg("-D").arg(self.path("data"))));
        wait_until("PostgreSQL", || {
            self.client("pg_isready").arg("-q").status().is_ok_and(|it| it.success())
        });
    }

    /// Starts PgBouncer with transaction pooling and few connections, and returns its port.
    pub fn pooler(&self) -> u16 {
        let (port, server) = (Port::reserve(), self.port.number());
        let users = ROLES.map(|(name, _)| format!("\"{name}\" \"{}\"\n", Self::password(name)));
        let (number, users) = (port.number(), self.add_file("users.txt", &users.concat()));
        let settings = format!(
            "[databases]\n* = host=127.0.0.1 port={server}\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {number}\n\
             unix_socket_dir =\nauth_type = scram-sha-256\nauth_file = {}\npool_mode = transaction\n\
             default_pool_size = 5\nserver_round_robin = 1\nserver_login_retry = 1\n",
            users.display()
        );
        let mut pooler = as_owner(require("pgbouncer", "pgbouncer"));
        *lock(&self.pooler) = Some((
            self.keep_running("TERM", pooler.arg(self.add_file("pgbouncer.ini", &settings))),
            port,
        ));
        wait_until("PgBouncer", || TcpStream::connect((Ipv4Addr::LOCALHOST, number)).is_ok());
        number
    }

    fn keep_running(&self, signal: &str, server: &Command) -> ScopedChild {
        let mut keeper = clean_command("sh");
        keeper
            .args(["-c", include_str!("scripts/daemon.sh"), "daemon", signal])
            .arg(self.path("log"));
        ScopedChild::spawn(
            keeper.arg(server.get_program()).args(server.get_args()).stderr(Stdio::null()),
        )
        .0
    }

    fn client(&self, name: &str) -> Command {
        let mut command = clean_command(program(name));
        command.arg("-h").arg(self.folder.path()).args([
            "-U",
            "admin",
            "-p",
            &self.port.number().to_string(),
        ]);
        command
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn hand_over(&self, path: &Path) {
        run(clean_command("chmod").arg("go=").arg(path), b"");
        if is_root() {
            run(clean_command("chown").arg("nobody").arg(path), b"");
        }
    }
}

/// Debian keeps the server's programs off `PATH`, in a folder for each version.
fn program(name: &str) -> PathBuf {
    let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let newest = versions
        .map(|version| version.path().join("bin"))
        .filter(|bin| bin.join("initdb").exists())
        .max();
    newest.map_or_else(|| require(name, "postgresql"), |bin| bin.join(name))
}

/// Neither server runs as root.
fn as_owner(program: PathBuf) -> Command {
    if !is_root() {
        return clean_command(program);
    }
    let mut command = clean_command(require("setpriv", "util-linux"));
    command.args(["--reuid=nobody", "--regid=65534", "--clear-groups"]).arg(program);
    command
}
