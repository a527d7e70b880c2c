//! What is at a path on a host.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use sortie_plan::Mode;
use sortie_remote::path_word;
use sortie_syntax::shell::quote_all;

use super::DIGEST;
use super::permissions::Permissions;
use super::stat::{Kind, Stat};
use crate::arguments::Attributes;
use crate::error::ActionError;
use crate::probe::{Answer, Probe};

const FUNCTIONS: &str = include_str!("path_state.sh");

/// Returns the shell line that sets `path` for the functions of path_state.sh.
pub(crate) fn locate(path: &str) -> Result<String, ActionError> {
    if path.is_empty() {
        return Err(ActionError::new("the path on the host is empty"));
    }
    Ok(format!("locate {}\n", path_word(path)))
}

/// Refuses an `owner` or a `group` that the host's tools would take for an option.
pub(crate) fn check_attributes(attributes: &Attributes) -> Result<(), ActionError> {
    for (key, name) in [("owner", &attributes.owner), ("group", &attributes.group)] {
        if let Some(name) = name.as_ref().filter(|name| name.is_empty() || name.starts_with('-')) {
            let message = format!("`{key}` must be a name or a number, not `{name}`");
            return Err(ActionError::new(message));
        }
    }
    Ok(())
}

/// Looks up the owner and the group of `attributes`, and then runs `calls` to the functions of path_state.sh.
pub(crate) fn probe_path(attributes: &Attributes, calls: &str) -> Probe {
    let names =
        [&attributes.owner, &attributes.group].map(|name| name.as_deref().unwrap_or_default());
    let setup = [format!("{DIGEST}{FUNCTIONS}"), format!("identify {}\n", quote_all(names))];
    Probe::after(setup.map(Into::into), format!("report_owner\n{calls}"))
}

/// What `describe` reported about one path.
pub(crate) struct PathState<'a> {
    /// The absolute path, after any link that was followed.
    pub path: PathBuf,
    /// The nearest ancestor that exists.
    pub base: PathBuf,
    pub stat: Option<Stat>,
    /// The step's `owner` and `group` as ids, and its `mode` unless that depends on the old mode.
    pub requested: Permissions,
    mode: Option<Mode>,
    pub answer: &'a Answer,
}

pub(crate) fn path_of(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

impl<'a> PathState<'a> {
    /// Reads the answer to [`probe_path`].
    pub fn new(answer: &'a Answer, attributes: &Attributes) -> Self {
        let path =
            |key| answer.all(key).next().map(path_of).map(Path::to_owned).unwrap_or_default();
        let stat = answer.all("stat").next().and_then(Stat::parse).map(|(stat, _)| stat);
        let mode = attributes.mode.clone();
        let requested = Permissions {
            mode: if let Some(Mode::Octal(bits)) = mode { Some(bits) } else { None },
            uid: answer.number("owner"),
            gid: answer.number("group"),
        };
        Self { path: path("path"), base: path("base"), stat, requested, mode, answer }
    }

    /// What the step asks for a path of this `kind`. `new_mode` stands in for the old mode if it is about to be made.
    pub fn wanted(&self, kind: Kind, old: Option<&Stat>, new_mode: u32) -> Permissions {
        let old = old.filter(|old| old.kind == kind).map_or(new_mode, |old| old.mode);
        let mode = self.mode.as_ref().filter(|_| kind != Kind::Link);
        Permissions { mode: mode.map(|it| it.apply(old, kind == Kind::Folder)), ..self.requested }
    }

    /// What the step asks for a path that stays.
    pub fn wanted_of(&self, old: &Stat) -> Permissions {
        self.wanted(old.kind, None, old.mode)
    }

    /// Returns what is at the path. Fails if that is of another kind, or if nothing is there and nothing can be created
    /// there.
    pub fn expect(&self, kind: Kind) -> Result<Option<Stat>, ActionError> {
        match self.stat {
            Some(stat) if stat.kind != kind => Err(stat.kind.instead_of(kind, &self.path)),
            None if self.answer.has("blocked") => Err(ActionError::new(format!(
                "{} can't be made, since {} is not a folder",
                self.path.display(),
                self.base.display()
            ))),
            stat => Ok(stat),
        }
    }

    /// Returns what is at the path, or fails.
    pub fn existing(&self) -> Result<Stat, ActionError> {
        self.stat.ok_or_else(|| ActionError::new(format!("{} does not exist", self.path.display())))
    }

    /// Whether its mode, or that of a folder above it, keeps other users out.
    pub fn is_private(&self) -> bool {
        let is_open =
            |line: &str| Stat::parse(line.as_bytes()).is_some_and(|it| !it.0.is_private());
        self.stat.as_ref().is_some_and(Stat::is_private)
            || !self.answer.text("above").split('\n').all(is_open)
    }

    /// Whether it is a file of the kernel's, such as a sysctl.
    pub fn is_kernel_file(&self) -> bool {
        self.answer.has("kernel")
    }

    /// Whether it is a kernel setting with this value, which the kernel prints in its own layout.
    pub fn is_set_to(&self, value: &[u8]) -> bool {
        let Some(shown) = self.answer.content.as_deref().filter(|_| self.is_kernel_file()) else {
            return false;
        };
        let (shown, value) = (String::from_utf8_lossy(shown), String::from_utf8_lossy(value));
        // A choice is shown among the others, as in `always [madvise] never`.
        let chosen = format!("[{}]", value.trim());
        shown.split_whitespace().eq(value.split_whitespace())
            || shown.split_whitespace().any(|word| word == chosen)
    }

    pub fn target(&self) -> Option<&Path> {
        self.answer.all("target").next().map(path_of)
    }

    /// A temporary folder for the stage, if the step's user may not write in `base`.
    pub(super) fn temporary_folder(&self) -> Option<&Path> {
        self.answer.all("temporary_folder").next().map(path_of)
    }

    /// Whether the step's user can give a new file to this user and group.
    pub(super) fn can_chown(&self, uid: u32, gid: u32) -> bool {
        // This is what `id` prints, as in `gid=100(users) groups=100(users),27(sudo)`.
        let groups = self.answer.text("groups");
        let mut ids = groups.split([' ', '=', ',']).filter_map(|word| word.split('(').next());
        let mut is_member = || ids.any(|id| id.parse() == Ok(gid));
        self.answer.number("me").is_some_and(|me| me == 0 || (me == uid && is_member()))
    }
}
