//! Hosts to run steps on, and helpers that run them.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use sortie_fleet::{Builder, DEADLINE, Fleet, Sh, Sudo};
use sortie_remote::{
    Attached, CommandResult, ConnectOptions, Connector, Control, Exit, HostSession, Lane, Password,
    Reply, Request, SessionOptions, Spool, Stream, Target,
};
use tempfile::TempDir;
use tokio::sync::watch;

/// A host, and a folder that both the host and the test see.
pub struct TestHost<'a> {
    pub fleet: Option<&'a Fleet>,
    /// The user that [`TestHost::lane`] and [`TestHost::run`] become.
    pub sudo: Option<&'a str>,
    pub options: SessionOptions,
    folder: TempDir,
}

/// Fleets that tests share, and so must not change.
fn shared(builder: Builder) -> Fleet {
    builder.sudo(Sudo::NoPassword).start()
}

pub fn local() -> TestHost<'static> {
    TestHost::new(None)
}

pub fn dash() -> TestHost<'static> {
    static FLEET: LazyLock<Fleet> = LazyLock::new(|| shared(Fleet::builder().sh(Sh::Dash)));
    TestHost::on(&FLEET)
}

pub fn bash() -> TestHost<'static> {
    static FLEET: LazyLock<Fleet> = LazyLock::new(|| shared(Fleet::builder().sh(Sh::Bash)));
    TestHost::on(&FLEET)
}

pub fn busybox() -> TestHost<'static> {
    static FLEET: LazyLock<Fleet> = LazyLock::new(|| shared(Fleet::builder().sh(Sh::BusyBox)));
    TestHost::on(&FLEET)
}

pub fn dropbear() -> TestHost<'static> {
    static FLEET: LazyLock<Fleet> = LazyLock::new(|| shared(Fleet::builder().dropbear()));
    TestHost::on(&FLEET)
}

impl<'a> TestHost<'a> {
    pub fn on(fleet: &'a Fleet) -> Self {
        Self::new(Some(fleet))
    }

    /// Spools and locks go in the test host's own folder, where the test can see them.
    fn new(fleet: Option<&'a Fleet>) -> Self {
        let folder = fleet.map_or_else(TempDir::new, |it| TempDir::new_in(it.shared())).unwrap();
        let spools = folder.path().join("spools");
        fs::create_dir(&spools).unwrap();
        fs::set_permissions(folder.path(), fs::Permissions::from_mode(0o777)).unwrap();
        fs::set_permissions(&spools, fs::Permissions::from_mode(0o1777)).unwrap();
        let options = SessionOptions {
            run: "run1".to_owned(),
            folders: vec![spools.to_str().unwrap().to_owned()],
            spool_in_home: false,
            ..SessionOptions::default()
        };
        Self { fleet, sudo: None, options, folder }
    }

    /// The same host and user, with a new folder.
    pub fn again(&self) -> Self {
        let mut host = Self { sudo: self.sudo, ..Self::new(self.fleet) };
        host.options.sudo_password.clone_from(&self.options.sudo_password);
        host
    }

    /// Puts spools and locks in the default folders.
    pub fn with_usual_folders(mut self) -> Self {
        self.options = SessionOptions { run: self.options.run, ..SessionOptions::default() };
        self
    }

    pub fn with_nowhere_to_write(mut self) -> Self {
        self.options.folders.clear();
        self
    }

    pub fn with_password(mut self, password: &str) -> Self {
        self.options.sudo_password = Some(Password::new(password.to_owned()));
        self
    }

    /// Runs steps as `user`, if the host has sudo.
    pub fn with_sudo(mut self, user: &'a str) -> Self {
        self.sudo = self.fleet.map(|_| user);
        self
    }

    /// A session that shares nothing with earlier ones, as a new controller's would.
    pub fn session(&self) -> HostSession {
        self.session_of(&self.options.run, None)
    }

    pub fn session_of(&self, run: &str, login: Option<&str>) -> HostSession {
        let (home, mut target) = match self.fleet {
            Some(fleet) => (fleet.client_home(), Target::named("host1")),
            None => (self.folder.path(), Target::local("host1")),
        };
        target.user = login.map(str::to_owned);
        let connector = Connector::new(ConnectOptions::isolated(home)).unwrap();
        let options = SessionOptions { run: run.to_owned(), ..self.options.clone() };
        HostSession::new(connector, target, options)
    }

    pub async fn lane(&self) -> Lane {
        self.session().lane(self.sudo).await.unwrap()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// A script that runs in the shared folder. It may call `until_exists FILE` to wait for a file there.
    pub fn script(&self, text: &str) -> Request {
        let waiting =
            r#"until_exists() { until [ -e "$1" ] || [ ! -d spools ]; do sleep 0.02; done; }"#;
        let cwd = Some(self.folder.path().to_str().unwrap().to_owned());
        Request { cwd, ..Request::script(format!("{waiting}; {text}")) }
    }

    pub fn step(&self, id: &str, text: &str) -> Request {
        Request { id: Some(id.to_owned()), ..self.script(text) }
    }

    pub fn touch(&self, name: &str) {
        fs::write(self.path(name), "").unwrap();
    }

    /// A file's text, which is empty if there is no file.
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    pub async fn until_exists(&self, name: &str) {
        until(|| self.path(name).exists()).await;
    }

    /// Starts a step and, once it has made the file `signal_file`, closes the connection.
    pub async fn start_and_disconnect(&self, request: &Request, signal_file: &str) -> Spool {
        let session = self.session();
        let mut lane = session.lane(self.sudo).await.unwrap();
        let spool = lane.spool().unwrap().clone();
        lane.send(request).await;
        self.until_exists(signal_file).await;
        drop(lane);
        session.disconnect().await;
        spool
    }

    pub async fn attach_past_the_relay(&self, spool: &Spool, id: &str) -> Attached {
        let fleet = self.fleet.unwrap();
        let mut target = Target::named("host1");
        target.port = Some(fleet.server_port());
        target.accept_new = true;
        let connector = Connector::new(ConnectOptions::isolated(fleet.client_home())).unwrap();
        let session = HostSession::new(connector, target, self.options.clone());
        session.attach(spool, id, Control::default()).await.unwrap()
    }

    pub async fn attach(&self, spool: &Spool, id: &str) -> Attached {
        self.session().attach(spool, id, Control::default()).await.unwrap()
    }

    /// Whether the process is alive whose pid a step wrote to `file`.
    pub async fn is_running(&self, file: &str) -> bool {
        let pid: u32 = self.read(file).trim().parse().unwrap();
        let script = format!("grep -q '^State:.[^Z]' /proc/{pid}/status");
        run(&mut self.lane().await, &Request::script(script)).await.exit == Exit::Code(0)
    }
}

pub async fn in_time<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(DEADLINE * 2, work).await.expect("the test hangs")
}

pub async fn until(condition: impl Fn() -> bool) {
    let polling = async {
        while !condition() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(DEADLINE, polling).await.expect("the condition never held");
}

pub async fn run(lane: &mut Lane, request: &Request) -> CommandResult {
    in_time(lane.run(request, Control::default())).await.unwrap()
}

/// The stdout of a request that must succeed.
pub async fn stdout(lane: &mut Lane, request: &Request) -> String {
    let outcome = run(lane, request).await;
    assert_eq!(outcome.exit, Exit::Code(0), "{}", outcome.stderr.text());
    outcome.stdout.text().into_owned()
}

/// How the next request ended, if it was not dropped.
pub async fn next_exit(lane: &mut Lane, control: Control) -> Option<Exit> {
    match in_time(lane.receive(control)).await.unwrap() {
        Reply::Finished(outcome) => Some(outcome.exit),
        Reply::Dropped => None,
    }
}

pub fn finished(attached: Attached) -> CommandResult {
    match attached {
        Attached::Finished(outcome) => outcome,
        other => panic!("not finished: {other:?}"),
    }
}

/// A control, and the switch that makes it kill.
pub fn killer() -> (Control, watch::Sender<bool>) {
    let (switch, kill) = watch::channel(false);
    (Control { kill: Some(kill), ..Control::default() }, switch)
}

/// A control, and the stdout that it has been shown.
pub fn viewer() -> (Control, Arc<Mutex<Vec<u8>>>) {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let sink = Arc::clone(&seen);
    let output = move |stream, bytes: &[u8]| {
        if stream == Stream::Stdout {
            sink.lock().unwrap().extend_from_slice(bytes);
        }
    };
    (Control { output: Some(Arc::new(output)), ..Control::default() }, seen)
}

pub fn random_bytes(length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(length as u64).fill(&mut bytes);
    bytes
}

/// The regular files of a folder, which may be changing.
pub fn files_in(folder: impl AsRef<Path>) -> Vec<Vec<u8>> {
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    entries.filter(|path| path.is_file()).filter_map(|path| fs::read(path).ok()).collect()
}
