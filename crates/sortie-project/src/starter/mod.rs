//! The files of a new project.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use sortie_syntax::Diagnostic;

/// Each starter file has a name, its text, and the existing files that it would take precedence over or might not fit.
const STARTER: [(&str, &str, &[&str]); 4] = [
    ("sortie.toml", include_str!("sortie.toml"), &[]),
    (
        "inventory.yaml",
        include_str!("inventory.yaml"),
        &["inventory.yml", "inventory.ini", "inventory", "hosts.ini"],
    ),
    ("plans/hello.yaml", include_str!("hello.yaml"), &[]),
    ("plans/hello.test.yaml", include_str!("hello.test.yaml"), &["plans/hello.yaml"]),
];

/// Creates the starter files that `folder` lacks. `report` is told each file's path, and whether the file is new.
pub fn create(folder: &Path, mut report: impl FnMut(&Path, bool)) -> Result<(), Diagnostic> {
    let existing = STARTER.map(|(name, _, alternatives)| {
        let mut paths = [&name].into_iter().chain(alternatives).map(|name| folder.join(name));
        paths.find(|path| path.symlink_metadata().is_ok())
    });
    for (index, (name, text, _)) in STARTER.into_iter().enumerate() {
        if let Some(path) = &existing[index] {
            if !existing[..index].contains(&existing[index]) {
                report(path, false);
            }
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
