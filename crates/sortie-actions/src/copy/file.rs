//! Compares one file with its copy on a host. `template` uses this too.

use std::path::Path;

use sortie_plan::GuardedPath;

use super::destination::Destination;
use crate::action::{Change, StateAction};
use crate::context::CompareContext;
use crate::error::ActionError;
use crate::files::{FileChanges, Kind, PathState, Permissions, probe_path};
use crate::probe::{Answer, Probe};
use crate::sources::{FileContent, LONGEST_COMPARED};

/// The file that a step sends.
pub(crate) struct SourceFile {
    pub content: FileContent,
    /// The name that it gets if `dest` is a folder.
    pub name: Option<String>,
    /// The mode on the controller. A new file gets it, except that only the owner may write.
    pub mode: u32,
}

impl From<sortie_plan::Content> for SourceFile {
    fn from(sortie_plan::Content { text, is_secret }: sortie_plan::Content) -> Self {
        let mut content = FileContent::from(text.into_bytes());
        content.is_secret = is_secret;
        Self { content, name: None, mode: 0o644 }
    }
}

/// Returns the file for a step that has no `src`. A missing `content` must never empty the file on the host.
pub(crate) fn inline_source(
    content: Option<sortie_plan::Content>,
) -> Result<SourceFile, ActionError> {
    content
        .map(SourceFile::from)
        .ok_or_else(|| ActionError::new("the step needs `src` or `content`"))
}

/// Returns the last component of a source as it is written, and refuses an empty one.
pub(crate) fn source_name(src: &GuardedPath) -> Result<Option<String>, ActionError> {
    if src.text.is_empty() {
        return Err(ActionError::new(format!("`{}` is empty", src.key)));
    }
    Ok(Path::new(&src.text).file_name().map(|name| name.to_string_lossy().into_owned()))
}

pub(crate) struct CopyFile {
    source: SourceFile,
    dest: Destination,
    /// The shell code of the probe.
    calls: String,
}

impl CopyFile {
    pub fn new(source: SourceFile, dest: Destination) -> Result<Self, ActionError> {
        let size = source.content.size();
        // With the digest, a host whose file is the same need not send it for a diff.
        let (digest, longest) = match source.content.is_comparable() {
            true => (source.content.digest()?, LONGEST_COMPARED),
            false => (String::new(), 0),
        };
        let mut calls = dest.describe_file(source.name.as_deref())?;
        if dest.overwrite {
            calls += &format!("inspect {size} '{digest}' {longest}");
        }
        Ok(Self { source, dest, calls })
    }

    fn has_same_content(&self, host: &PathState) -> Result<bool, ActionError> {
        let (content, answer) = (&self.source.content, host.answer);
        let has_digest = answer.has("digest") && content.digest()? == answer.text("digest");
        let is_setting = host.is_kernel_file() && content.is_comparable();
        Ok(has_digest || (is_setting && host.is_set_to(&content.bytes()?)))
    }
}

impl StateAction for CopyFile {
    fn file_text(&self) -> Result<Option<String>, ActionError> {
        let content = Some(&self.source.content).filter(|it| it.is_comparable());
        let bytes = content.map(FileContent::bytes).transpose()?;
        Ok(bytes.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
    }

    fn probe(&self) -> Option<Probe> {
        Some(probe_path(&self.dest.attributes, &self.calls).about(&self.dest.path))
    }

    fn compare(
        &self,
        answer: &Answer,
        context: &CompareContext,
    ) -> Result<Option<Change>, ActionError> {
        let SourceFile { content, mode, .. } = &self.source;
        let host = PathState::new(answer, &self.dest.attributes);
        let mut changes = FileChanges::at(&host, self.dest.safeguards.clone());
        match host.expect(Kind::File)? {
            Some(old) if !self.dest.overwrite || self.has_same_content(&host)? => {
                changes.set_permissions(&host.path, &old, host.wanted_of(&old));
            }
            old => {
                let wanted = host.wanted(Kind::File, old.as_ref(), mode & 0o755);
                changes.make_parents(&host, Permissions::default());
                changes.write_probed(&host, content.clone(), wanted, mode & 0o755);
                changes.show(context, &host, content, content.is_secret)?;
                if !self.dest.overwrite {
                    changes.expect(&host, None);
                }
            }
        }
        Ok(Change::of_files(changes))
    }
}
