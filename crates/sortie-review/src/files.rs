//! The local files that steps send, and what they hold.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use sha2::{Digest, Sha256};
use sortie_actions::{Exclusions, Reviewed, is_private_mode};
use sortie_plan::{Program, SecretSource, local_path};
use sortie_syntax::Diagnostic;

/// What a `copy`, a `template` or a `script` reads on the controller.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Upload {
    Known {
        path: PathBuf,
        exclude: Vec<String>,
    },
    /// Only a run knows the path, but it is in this folder and begins with this prefix.
    Within {
        folder: PathBuf,
        prefix: String,
    },
    Unknown,
}

impl Upload {
    /// Uses the text before the first template in `written`, if that names a folder of the project.
    pub fn undecided(folder: &Path, written: &str) -> Self {
        let constant = written.split('{').next().unwrap_or_default();
        let Some((inner, prefix)) = constant.rsplit_once('/') else { return Self::Unknown };
        let goes_down =
            matches!(Path::new(inner).components().next_back(), Some(Component::Normal(_)));
        if !goes_down || inner.starts_with(['/', '~']) {
            return Self::Unknown;
        }
        Self::Within { folder: local_path(folder, inner), prefix: prefix.to_owned() }
    }

    pub fn path(&self) -> Option<&Path> {
        match self {
            Self::Known { path, .. } | Self::Within { folder: path, .. } => Some(path),
            Self::Unknown => None,
        }
    }
}

#[derive(Debug)]
pub(super) struct File {
    pub path: PathBuf,
    pub content: Content,
}

/// A file's content. It has only what git records, so that it is the same in every checkout.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Content {
    Bytes {
        sha256: String,
        size: u64,
        executable: bool,
    },
    Link(PathBuf),
    /// The file of one of the plan's secrets, which is not read.
    Secret,
}

impl Content {
    /// Saved plans hold a hash of this.
    pub fn identity(&self) -> String {
        match self {
            Self::Bytes { sha256, executable: true, .. } => format!("program {sha256}"),
            Self::Bytes { sha256, .. } => format!("file {sha256}"),
            Self::Link(target) => format!("link {}", target.display()),
            Self::Secret => "secret".to_owned(),
        }
    }
}

impl fmt::Display for Content {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bytes { size, executable: true, .. } => write!(f, "{size} bytes, executable"),
            Self::Bytes { size, .. } => write!(f, "{size} bytes"),
            Self::Link(target) => write!(f, "a link to {}", target.display()),
            Self::Secret => f.write_str("a secret"),
        }
    }
}

/// Files by their path inside the folder that is sent. A single file has the empty path.
pub(super) type Files = Arc<BTreeMap<PathBuf, File>>;

/// Reads each upload once, however many hosts it goes to.
pub(super) struct Uploads {
    secrets: HashSet<PathBuf>,
    known: HashMap<Upload, Files>,
}

impl Uploads {
    pub fn new(program: &Program) -> Self {
        let (mut secrets, mut programs) = (HashSet::new(), vec![program]);
        while let Some(program) = programs.pop() {
            for secret in program.scopes.iter().flat_map(|scope| scope.secrets.values()) {
                if let SecretSource::File(path) = &secret.from {
                    secrets.extend(path.canonicalize());
                }
            }
            programs.extend(program.later.values().map(|later| &**later));
        }
        Self { secrets, known: HashMap::new() }
    }

    /// A path that does not exist has no files, because an earlier step may create it.
    pub fn files(&mut self, upload: &Upload) -> Result<Files, Diagnostic> {
        if let Some(files) = self.known.get(upload) {
            return Ok(files.clone());
        }
        let files = Arc::new(self.read(upload)?);
        Ok(self.known.entry(upload.clone()).or_insert(files).clone())
    }

    /// Hands over the hashes of the files that were read, so that a run can check what it sends against them.
    pub fn into_reviewed(self) -> Reviewed {
        let mut reviewed = Reviewed::default();
        for (upload, files) in &self.known {
            match upload {
                Upload::Known { path, exclude } if path.exists() => {
                    reviewed.cover(path, "", exclude)
                }
                Upload::Within { folder, prefix } => reviewed.cover(folder, prefix, &[]),
                _ => {}
            }
            for File { path, content } in files.values() {
                match content {
                    Content::Bytes { sha256, executable, .. } => {
                        reviewed.add_file(path, sha256, *executable);
                    }
                    Content::Secret => reviewed.add_unread(path),
                    Content::Link(_) => {}
                }
                if let Ok(target) = path.read_link() {
                    reviewed.add_link(path, target);
                }
            }
        }
        reviewed
    }

    fn read(&self, upload: &Upload) -> Result<BTreeMap<PathBuf, File>, Diagnostic> {
        let Some(top) = upload.path().filter(|path| path.exists()) else {
            return Ok(BTreeMap::new());
        };
        let (exclude, prefix) = match upload {
            Upload::Known { exclude, .. } => (&exclude[..], ""),
            Upload::Within { prefix, .. } => (&[][..], prefix.as_str()),
            Upload::Unknown => (&[][..], ""),
        };
        let unreadable = |path: &Path, error: &dyn fmt::Display| {
            Diagnostic::error(
                "source::unreadable",
                format!("cannot read {}: {error}", path.display()),
            )
        };
        let names = if top.is_dir() {
            list(top, exclude).map_err(|error| unreadable(top, &error))?
        } else {
            vec![PathBuf::new()]
        };
        let wanted = names.into_iter().filter(|name| name.to_string_lossy().starts_with(prefix));
        // `copy` sends a link inside a folder as a link.
        let keeps_links = top.is_dir() && matches!(upload, Upload::Known { .. });
        let read = |name: PathBuf| {
            let path: PathBuf = top.join(&name).components().collect();
            let content = match path.read_link() {
                Ok(target) if !path.is_file() || (keeps_links && !links_to_real_file(&path)) => {
                    Ok(Content::Link(target))
                }
                _ => self.content(&path),
            };
            let content = content.map_err(|error| unreadable(&path, &error))?;
            Ok((name, File { path, content }))
        };
        wanted.map(read).collect()
    }

    fn content(&self, path: &Path) -> std::io::Result<Content> {
        if !path.is_file() {
            return Err(std::io::Error::other("it is not a file, a folder or a link"));
        }
        if !self.secrets.is_empty() && self.secrets.contains(&path.canonicalize()?) {
            return Ok(Content::Secret);
        }
        let mut file = std::fs::File::open(path)?;
        let (mut hasher, mut buffer) = (Sha256::new(), vec![0; 64 << 10]);
        while let length @ 1.. = file.read(&mut buffer)? {
            hasher.update(&buffer[..length]);
        }
        let metadata = file.metadata()?;
        let executable = metadata.permissions().mode() & 0o100 != 0;
        Ok(Content::Bytes {
            sha256: hex::encode(hasher.finalize()),
            size: metadata.len(),
            executable,
        })
    }
}

/// Whether other users can't read a file of `top`. Its copy on a host gets the same mode.
pub(super) fn is_private(file: &Path, top: &Path) -> bool {
    file.ancestors().take_while(|path| path.starts_with(top)).any(|path| {
        path.metadata().is_ok_and(|it| is_private_mode(it.permissions().mode(), it.is_dir()))
    })
}

/// Lists the files and symlinks below `top`. Folders are left out, because git does not record them.
fn list(top: &Path, exclude: &[String]) -> std::io::Result<Vec<PathBuf>> {
    let exclusions = Exclusions::new(exclude).map_err(std::io::Error::other)?;
    let (mut names, mut pending) = (Vec::new(), vec![PathBuf::new()]);
    while let Some(folder) = pending.pop() {
        for entry in top.join(&folder).read_dir()? {
            let entry = entry?;
            let (name, path) = (folder.join(entry.file_name()), entry.path());
            let is_folder =
                entry.file_type()?.is_dir() || (links_to_real_file(&path) && path.is_dir());
            match is_folder {
                _ if exclusions.cover(&name, is_folder) => {}
                true => pending.push(name),
                false => names.push(name),
            }
        }
    }
    Ok(names)
}

/// Whether this is a symlink from an export to the real file of the same path.
fn links_to_real_file(path: &Path) -> bool {
    path.read_link().is_ok_and(|target| {
        target != path && target.strip_prefix("/").is_ok_and(|rest| path.ends_with(rest))
    })
}
