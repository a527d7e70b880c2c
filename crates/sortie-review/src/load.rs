//! Compiles the file that a user names, which is a plan or a saved plan.

use std::path::Path;

use sortie_actions::Reviewed;
use sortie_project::paths::resolve;
use sortie_project::{Options, Recipe, Work};
use sortie_syntax::Diagnostics;

use crate::saved::{LoadedPlan, SavedPlan};

/// Compiles a plan file or a saved plan.
pub fn load(path: &Path, options: &Options) -> Result<LoadedPlan, Diagnostics> {
    if let Some(saved) = SavedPlan::read(&resolve(options.folder(), path))? {
        return saved.verify(options);
    }
    let recipe = Recipe::new(Work::Plan(path.to_owned()), options)?;
    Ok(LoadedPlan { compiled: recipe.compile()?, recipe, reviewed: Reviewed::default() })
}
