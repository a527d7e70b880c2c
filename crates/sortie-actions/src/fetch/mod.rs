//! `fetch`: brings a file to `dest/HOST/`.

pub mod arguments;
#[cfg(test)]
mod tests;

use std::path::{Component, Path, PathBuf};

use serde_json::json;

use crate::action::{Change, Prepared, StateAction};
use crate::arguments::Attributes;
use crate::context::CompareContext;
use crate::error::ActionError;
use crate::files::{Download, Kind, PathState, locate, probe_path};
use crate::probe::{Answer, Probe};
use crate::sources::FileContent;
use crate::step::StepContext;
use arguments::Arguments;

struct Fetch {
    src: String,
    /// Shell code that sets `path`.
    locate: String,
    /// The file on the controller, and what it holds now.
    dest: PathBuf,
    old: Option<FileContent>,
}

pub(crate) fn prepare(Arguments { src, dest }: Arguments, step: &StepContext) -> Prepared {
    let (src, folder) = (src.text, dest.0);
    let inner = inner_path(&step.sources.host, &src);
    let parts = inner.ancestors().filter(|part| part.file_name().is_some());
    if let Some(link) = parts.map(|part| folder.join(part)).find(|part| part.is_symlink()) {
        let message = format!("{} is a link, which could lead out of `dest`", link.display());
        return Err(ActionError::new(message));
    }
    let dest = folder.join(inner);
    Ok(Box::new(Fetch { locate: locate(&src)?, old: step.sources.output(&dest), src, dest }))
}

impl StateAction for Fetch {
    fn probe(&self) -> Option<Probe> {
        let size = self.old.as_ref().map(|old| old.size().to_string()).unwrap_or_default();
        let calls = format!("{}follow\ndescribe\ninspect '{size}' '' -1", self.locate);
        Some(probe_path(&Attributes::default(), &calls))
    }

    fn compare(&self, answer: &Answer, _: &CompareContext) -> Result<Option<Change>, ActionError> {
        let host = PathState::new(answer, &Attributes::default());
        let stat = host.existing()?;
        host.expect(Kind::File)?;
        if let Some(old) = self.old.as_ref().filter(|_| answer.has("digest"))
            && old.digest()? == answer.text("digest")
        {
            return Ok(None);
        }
        Ok(Some(Change::Download(Download {
            summary: format!("fetch {} to {}", self.src, self.dest.display()),
            mode: if host.is_private() { 0o600 } else { 0o644 },
            source: host.path,
            size: stat.size,
            dest: self.dest.clone(),
        })))
    }

    fn value(&self, _: &Answer) -> Result<Option<serde_json::Value>, ActionError> {
        Ok(Some(json!({"path": self.dest.to_string_lossy()})))
    }
}

/// Returns `HOST/etc/hosts` for `/etc/hosts`. No host name and no path can lead out of `HOST`.
fn inner_path(host: &str, src: &str) -> PathBuf {
    let mut host = host.replace('%', "%25").replace('/', "%2F");
    if matches!(host.as_str(), "." | "..") {
        host = host.replace('.', "%2E");
    }
    let mut path = PathBuf::new();
    for component in Path::new(src.strip_prefix("~/").unwrap_or(src)).components() {
        match component {
            Component::Normal(name) => path.push(name),
            Component::ParentDir => _ = path.pop(),
            Component::RootDir | Component::CurDir | Component::Prefix(_) => {}
        }
    }
    Path::new(&host).join(path)
}
