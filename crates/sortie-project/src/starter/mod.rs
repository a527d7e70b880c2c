//! The files of a new project.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use sortie_syntax::Diagnostic;

/// Each starter file has a name, its text, and the existing files that it would take precedence over.
const STARTER: [(&str, &str, &[&str]); 3] = [
    ("sortie.toml", include_str!("sortie.toml"), &[]),
    (
        "inventory.yaml",
        include_str!("inventory.yaml"),
        &["inventory.yml", "inventory.ini", "inventory", "hosts.ini"],
    ),
    ("plans/hello.yaml", include_str!("hello.yaml"), &[]),
];

/// Creates the starter files that `folder` lacks. `report` is told each file's path, and whether the file is new.
pub fn create(folder: &Path, mut report: impl FnMut(&Path, bool)) -> Result<(), Diagnostic> {
    for (name, text, alternatives) in STARTER {
        let mut paths = [&name].into_iter().chain(alternatives).map(|name| folder.join(name));
        if let Some(existing) = paths.find(|path| path.symlink_metadata().is_ok()) {
            report(&existing, false);
            continue;
        }
        let path = folder.join(name);
        write_new(&path, text).map_err(|error| {
            Diagnostic::error(
                "init::unwritable",
                format!("cannot write {}: {error}", path.display()),
            )
        })?;
        report(&path, true);
    }
    Ok(())
}

fn write_new(path: &Path, text: &str) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    File::create_new(path)?.write_all(text.as_bytes())
}
