//! Loads plans with the state actions, and with the libraries of their project.

use std::path::Path;
use std::sync::Arc;

use sortie_plan::{MAX_PLAN_BYTES, Plan, PlanFiles, absolute};
use sortie_syntax::yaml::{self, Node};
use sortie_syntax::{Diagnostic, Diagnostics, Source};

use crate::libraries::{InCheckout, Libraries};

pub fn load_plan(path: &Path) -> Result<Arc<Plan>, Diagnostics> {
    // Diagnostics name files the way that the user did.
    let here = std::env::current_dir().ok().filter(|_| path.is_relative());
    let (whole, libraries) = (absolute(path), Libraries::of_plan(path));
    let read = |file: &Path| {
        let relative = here.as_ref().and_then(|here| file.strip_prefix(here).ok());
        read_as(file, if file == whole { path } else { relative.unwrap_or(file) })
    };
    let files =
        PlanFiles { read: &read, library: &|name| libraries.folder(name), ..PlanFiles::ON_DISK };
    Plan::load_with(path, &sortie_actions::ALL, files)
}

/// Parses the text of a plan, or of a step, that is in no file.
pub(crate) fn parse_tree(source: &Arc<Source>) -> Result<Node, Diagnostics> {
    let mut problems = Diagnostics::new();
    yaml::parse(source, &mut problems).filter(|_| !problems.has_errors()).ok_or(problems)
}

/// Loads a plan that is in no file. Its local paths are relative to `folder`.
pub(crate) fn load_tree(root: &Node, folder: &Path) -> Result<Arc<Plan>, Diagnostics> {
    let libraries = Libraries::of(folder);
    let files = PlanFiles {
        read: &|file| read_as(file, file),
        library: &|name| libraries.folder(name),
        ..PlanFiles::ON_DISK
    };
    Plan::from_tree(root, folder, &sortie_actions::ALL, files)
}

fn read_as(file: &Path, name: &Path) -> Result<Arc<Source>, Diagnostic> {
    let source = Source::read(name, MAX_PLAN_BYTES)?;
    Ok(InCheckout::of(file).map_or(source.clone(), |it| Source::new(it.to_string(), source.text())))
}
