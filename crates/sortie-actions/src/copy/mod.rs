//! `copy`: puts a local file, a local folder or some text on a host.

pub mod arguments;
mod destination;
mod file;
mod folder;
mod remote_tree;
#[cfg(test)]
mod tests;

use std::os::unix::fs::MetadataExt;

pub(crate) use destination::Destination;
pub(crate) use file::{CopyFile, SourceFile, inline_source, source_name};

use crate::action::Prepared;
use crate::error::ActionError;
use crate::files::locate;
use crate::sources::{Exclusions, FileContent, LocalEntry, unreadable};
use crate::step::StepContext;
use arguments::Arguments;
use folder::CopyFolder;

pub(crate) fn prepare(arguments: Arguments, step: &StepContext) -> Prepared {
    let Arguments { src, upload, exclude, delete, decrypt } = arguments;
    let decrypt = |content: &mut FileContent| match decrypt {
        true => step.sources.decrypt(content, step.program().inventory.vault()),
        false => Ok(()),
    };
    let dest = Destination::new(&upload)?;
    let Some(src) = src else {
        return Ok(Box::new(CopyFile::new(inline_source(upload.content)?, dest)?));
    };
    let (name, path) = (source_name(&src)?, &src.path);
    let meta = path.metadata().map_err(unreadable(path))?;
    if meta.is_dir() {
        step.check_source_path(&src.written, delete)?;
        step.check_host_path(&upload.dest, delete)?;
        let written = &src.written.text;
        let goes_inside =
            dest.path.ends_with('/') && !written.ends_with('/') && !written.ends_with("/.");
        let name = name.filter(|_| goes_inside).unwrap_or_default();
        let exclusions = Exclusions::new(&exclude)?;
        let mut tree = step.sources.folder(path, &exclusions)?;
        for entry in tree.values_mut() {
            if let LocalEntry::File { content, .. } = entry {
                decrypt(content)?;
            }
        }
        let locate = locate(&format!("{}{name}", dest.path))?;
        return Ok(Box::new(CopyFolder {
            tree,
            mode: meta.mode(),
            dest,
            locate,
            exclusions,
            delete,
        }));
    }
    if meta.is_file() && (delete || !exclude.is_empty()) {
        let path = path.display();
        return Err(ActionError::new(format!(
            "`exclude` and `delete` are for a folder, and {path} is a file"
        )));
    }
    let (mut content, mode) = step.sources.file(path)?;
    decrypt(&mut content)?;
    Ok(Box::new(CopyFile::new(SourceFile { content, name, mode }, dest)?))
}
