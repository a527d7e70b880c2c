//! `copy`: puts a file, a folder or some text on a host.

pub mod arguments;
mod destination;
mod file;
mod folder;
mod host_source;
#[cfg(test)]
mod tests;

use std::os::unix::fs::MetadataExt;

pub(crate) use destination::Destination;
pub(crate) use file::{CopyFile, SourceFile, inline_source, source_name};
pub(crate) use folder::{Archive, CopyFolder};

use crate::action::Prepared;
use crate::error::ActionError;
use crate::sources::{Exclusions, FileContent, LocalEntry, unreadable};
use crate::step::StepContext;
use arguments::Arguments;
use host_source::HostSource;

pub(crate) fn prepare(arguments: Arguments, step: &StepContext) -> Prepared {
    let Arguments { src, host_src, upload, exclude, delete, decrypt } = arguments;
    let decrypt = |content: &mut FileContent| match decrypt {
        true => step.sources.decrypt(content, step.program().inventory.vault()),
        false => Ok(()),
    };
    let dest = Destination::new(&upload)?;
    if let Some(src) = host_src {
        // The checks for a folder come before the host says whether it is one.
        let incomplete = step
            .check_host_path(&src, delete)
            .and(step.check_host_path(&upload.dest, delete))
            .err();
        return Ok(Box::new(HostSource {
            name: source_name(&src)?,
            src: src.text,
            dest,
            exclude,
            delete,
            incomplete,
        }));
    }
    let Some(src) = src else {
        return Ok(Box::new(CopyFile::new(inline_source(upload.content)?, dest)?));
    };
    let (name, path) = (source_name(&src.written)?, &src.path);
    let meta = path.metadata().map_err(unreadable(path))?;
    if meta.is_dir() {
        step.check_source_path(&src.written, delete)?;
        step.check_host_path(&upload.dest, delete)?;
        let exclusions = Exclusions::new(&exclude)?;
        let mut tree = step.sources.folder(path, &exclusions)?;
        for entry in tree.values_mut() {
            if let LocalEntry::File { content, .. } = entry {
                decrypt(content)?;
            }
        }
        let locate = dest.locate_folder(&src.written.text, name.as_deref())?;
        return Ok(Box::new(CopyFolder {
            tree,
            mode: meta.mode(),
            dest,
            locate,
            exclusions,
            delete,
            archive: None,
        }));
    }
    if meta.is_file() && (delete || !exclude.is_empty()) {
        return Err(only_for_a_folder(path));
    }
    let (mut content, mode) = step.sources.file(path)?;
    decrypt(&mut content)?;
    Ok(Box::new(CopyFile::new(SourceFile { content, name, mode }, dest)?))
}

fn only_for_a_folder(file: &std::path::Path) -> ActionError {
    let file = file.display();
    ActionError::new(format!("`exclude` and `delete` are for a folder, and {file} is a file"))
}
