//! Lets a run be resumed from another checkout of its project.

use std::path::Path;

use sortie_journal::RunSummary;
use sortie_journal::event::{Event, GitState};
use sortie_project::Recipe;
use sortie_project::journal::project_of;
use sortie_project::paths::canonical;
use sortie_syntax::{Diagnostic, Diagnostics};

/// Moves a run's paths to the checkout that holds `folder`. Outside a checkout of its project they stay.
pub(super) fn relocate(
    run: &RunSummary,
    folder: &Path,
    recipe: &mut Recipe,
    events: &mut [Event],
) -> Result<(), Diagnostic> {
    let Some(then) = &run.project else { return Ok(()) };
    let checkout_at = |folder: &Path| {
        Ok::<_, Diagnostic>(project_of(&canonical(folder), None)?.filter(|it| it.name == then.name))
    };
    let now = match checkout_at(folder)? {
        Some(now) => now,
        // The project may have been renamed, but on another machine the same folder may hold anything.
        None if then.folder.exists()
            && run.user.ends_with(&format!("@{}", sortie_system::identity::machine_name())) =>
        {
            then.clone()
        }
        None => checkout_at(&then.folder)?.ok_or_else(|| {
            let message = format!(
                "run {} belongs to the project `{}`, and this folder does not",
                run.id, then.name
            );
            Diagnostic::error("resume::other_project", message)
                .help("run this in a checkout of that project")
        })?,
    };
    let relocation = recipe.relocate(&then.folder, &now.folder);
    if !recipe.checkouts.is_empty() {
        events.iter_mut().for_each(|event| relocation.apply_to_event(event));
    }
    Ok(())
}

/// The commit that a run was last at, where the plan's checkout is not at it.
pub(super) struct OtherCommit {
    then: GitState,
    /// The run was last in another folder, so whoever resumes it may not know of the difference.
    pub is_elsewhere: bool,
}

impl OtherCommit {
    pub(super) fn find(run: &RunSummary, recipe: &Recipe) -> Option<Self> {
        let (then, plan) = (run.git.clone()?, recipe.plan_path()?);
        let is_elsewhere =
            run.plan.as_ref() != Some(&plan) || run.user != sortie_system::identity::operator();
        let differs = match sortie_system::git::head(plan.parent()?) {
            Some((commit, dirty)) => {
                commit != then.commit || (is_elsewhere && (dirty || then.dirty))
            }
            None => true,
        };
        differs.then_some(Self { then, is_elsewhere })
    }

    pub(super) fn describe(&self) -> String {
        let changes = if self.then.dirty { ", with uncommitted changes" } else { "" };
        format!(
            "the run was at commit {}{changes}, and this checkout differs from that",
            self.then.commit
        )
    }

    /// Adds the commit to each error's help.
    pub(super) fn explain(commit: Option<&Self>, errors: Diagnostics) -> Diagnostics {
        let explain = |mut error: Diagnostic| {
            if let Some(commit) = commit.filter(|_| error.is_error()) {
                error.help = Some(
                    error
                        .help
                        .into_iter()
                        .chain([commit.describe()])
                        .collect::<Vec<_>>()
                        .join("\n"),
                );
            }
            error
        };
        errors.into_iter().map(explain).collect()
    }
}
