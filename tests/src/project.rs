//! A user's folder, home and state, created for one test.

use std::ffi::{OsStr, OsString};
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{env, iter};

use sortie_fleet::{Fleet, Folder, require, wait_until};

use crate::finished::Finished;
use crate::invocation::Invocation;
use crate::text::unindent;

/// The commands that connect, and so take `-F`. `resume` reads that option from the journal.
const CONNECTING: [&str; 4] = ["run", "exec", "ping", "facts"];

/// The `sortie` binary, which cargo builds before it runs the tests of that package.
pub fn binary() -> PathBuf {
    let path = env::var_os("CARGO_BIN_EXE_sortie");
    path.expect("run the end-to-end tests with `cargo test --workspace --test e2e`").into()
}

/// The top folder of this repository, for `plans/`, `docs/` and `schemas/`.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("this package is in the repository")
}

/// A temporary folder to run sortie in. Its commands have their own home, state and temporary folders, no SSH agent and
/// no terminal. They inherit only `PATH` from the test's environment.
pub struct Project {
    folder: Folder,
    environment: Vec<(OsString, OsString)>,
    ssh_config: Option<PathBuf>,
    /// The words that start `setpriv`, in the fleet's network if it has its own.
    launcher: Vec<OsString>,
}

impl Default for Project {
    fn default() -> Self {
        Self::new()
    }
}

impl Project {
    /// An empty project.
    pub fn new() -> Self {
        let folder = Folder::new("sortie-test");
        for name in ["project", "home", "tmp"] {
            fs::create_dir(folder.path().join(name)).expect("cannot make a project's folders");
        }
        let launcher = vec![require("setpriv", "util-linux").into()];
        let project = Self { folder, environment: Vec::new(), ssh_config: None, launcher };
        let (home, state, tmp) = (project.home(), project.state(), project.outside("tmp"));
        project
            .env("PATH", env::var_os("PATH").unwrap_or_default())
            .env("LANG", "C.UTF-8")
            .env("HOME", home)
            .env("SORTIE_STATE_DIR", state)
            .env("TMPDIR", tmp)
    }

    /// Writes `plan.yaml`, as [`Project::file`] does.
    #[must_use]
    pub fn plan(self, text: &str) -> Self {
        self.file("plan.yaml", text)
    }

    /// Writes a text file, after [`unindent`].
    #[must_use]
    pub fn file(self, path: impl AsRef<Path>, text: &str) -> Self {
        self.write(path, unindent(text));
        self
    }

    /// Sets a variable for every command.
    #[must_use]
    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.environment.push((name.into(), value.as_ref().into()));
        self
    }

    /// Points the project at a fleet. Its hosts become `inventory.ini`, the default inventory. Its
    /// `ssh_config` becomes `~/.ssh/config`, and the `-F` of commands that connect and have none.
    #[must_use]
    pub fn fleet(mut self, fleet: &Fleet) -> Self {
        self.write("inventory.ini", fleet.inventory());
        self.write(self.home().join(".ssh/config"), self.read(fleet.ssh_config()));
        self.ssh_config = Some(fleet.ssh_config().to_owned());
        let launcher = fleet.command(require("setpriv", "util-linux"));
        let words = iter::once(launcher.get_program()).chain(launcher.get_args());
        self.launcher = words.map(OsString::from).collect();
        self.env("FLEET_SHARED", fleet.shared())
    }

    /// A path in the project, where commands start. An absolute path stays as it is, here and in
    /// every other method.
    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.outside("project").join(path).components().collect()
    }

    /// `$HOME`
    pub fn home(&self) -> PathBuf {
        self.outside("home")
    }

    /// `$SORTIE_STATE_DIR`, which doesn't exist until sortie makes it.
    pub fn state(&self) -> PathBuf {
        self.outside("state")
    }

    /// Writes exactly these bytes, making folders. A file that starts with `#!` is executable.
    #[track_caller]
    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        let (path, content) = (self.path(path), content.as_ref());
        let mode = if content.starts_with(b"#!") { 0o755 } else { 0o644 };
        let written = path
            .parent()
            .map_or(Ok(()), fs::create_dir_all)
            .and_then(|()| fs::write(&path, content))
            .and_then(|()| fs::set_permissions(&path, Permissions::from_mode(mode)));
        if let Err(error) = written {
            panic!("cannot write {}: {error}", path.display());
        }
    }

    /// The text of a file.
    #[track_caller]
    pub fn read(&self, path: impl AsRef<Path>) -> String {
        let path = self.path(path);
        match fs::read_to_string(&path) {
            Ok(text) => text,
            Err(error) => panic!("cannot read {}: {error}", path.display()),
        }
    }

    /// Whether there is a file, folder or link at `path`.
    pub fn exists(&self, path: impl AsRef<Path>) -> bool {
        self.path(path).symlink_metadata().is_ok()
    }

    /// Waits for a file. While sortie runs, prefer the waits of [`Running`](crate::Running), which show its output if
    /// they fail.
    #[track_caller]
    pub fn wait_for_file(&self, path: impl AsRef<Path>) {
        wait_until(&path.as_ref().display().to_string(), || self.exists(&path));
    }

    /// Runs sortie to its end.
    #[track_caller]
    pub fn run(&self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Finished {
        self.sortie(args).run()
    }

    /// Prepares to run sortie.
    pub fn sortie(&self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Invocation<'_> {
        let mut args: Vec<OsString> = args.into_iter().map(|arg| arg.as_ref().into()).collect();
        let connects =
            args.first().is_some_and(|first| CONNECTING.iter().any(|name| first == name));
        let has_config = args.iter().take_while(|arg| *arg != "--").any(|arg| arg == "-F");
        if let Some(config) = self.ssh_config.as_ref().filter(|_| connects && !has_config) {
            args.splice(1..1, ["-F".into(), config.into()]);
        }
        self.command(binary()).args(args)
    }

    /// Prepares to run another program, such as `git`, in the same folder and environment.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Invocation<'_> {
        Invocation::new(self, program.as_ref(), self.environment.clone())
    }

    pub(crate) fn launcher(&self) -> &[OsString] {
        &self.launcher
    }

    /// A path in the test's temporary folder, but outside the project.
    pub(crate) fn outside(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }
}
