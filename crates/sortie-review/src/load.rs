//! Compiles the file that a user names, which is a plan or a saved plan.

use std::path::Path;

use sortie_actions::Reviewed;
use sortie_project::paths::resolve;
use sortie_project::{Options, Recipe, Work, inputs};
use sortie_syntax::Diagnostics;

use crate::saved::{LoadedPlan, SavedPlan};

/// Compiles a plan file, a saved plan, or with `-` the plan on standard input.
pub fn load(path: &Path, options: &Options) -> Result<LoadedPlan, Diagnostics> {
    let work = if path == Path::new(inputs::STDIN) {
        Work::Piped(inputs::read_piped_plan(options)?)
    } else if let Some(saved) = SavedPlan::read(&resolve(options.folder(), path))? {
        return saved.verify(options);
    } else {
        Work::Plan(path.to_owned())
    };
    let recipe = Recipe::new(work, options)?;
    Ok(LoadedPlan { compiled: recipe.compile()?, recipe, reviewed: Reviewed::default() })
}
