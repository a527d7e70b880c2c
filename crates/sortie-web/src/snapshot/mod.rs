//! What is served at one moment: the plans, the names that the site gives them, and the team's settings.

mod redact;
mod served;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use sortie_daemon::{Handle, InForce};
use sortie_journal::RunSummary;
use sortie_journal::event::Project;
use sortie_project::config::Config;
use sortie_project::journal::{plan_names, project_of};
use sortie_project::paths::{canonical, resolve};
use sortie_project::serve::Team;
use sortie_syntax::Diagnostic;

pub(crate) use served::Served;

use crate::problem::Problem;

#[derive(Default)]
pub(crate) struct Snapshot {
    /// None until a commit has been fetched.
    in_force: Option<InForce>,
    /// The folder that names start from.
    root: PathBuf,
    projects: Vec<Project>,
    /// The journal may hold other teams' runs.
    is_shared: bool,
    pub plans: BTreeMap<String, Served>,
    pub team: Option<Arc<Team>>,
}

impl Snapshot {
    /// If a `sortie.toml` does not load, it fails, and so lets nobody in by settings that were meant to change.
    pub fn read(daemon: &Handle) -> Result<Self, Diagnostic> {
        let (in_force, here) = (daemon.in_force(), daemon.working_folder());
        let paths = in_force.as_ref().map(InForce::paths).unwrap_or_default();
        let top = canonical(in_force.as_ref().map_or(here, InForce::folder));
        let folders = paths.iter().filter_map(|path| path.ancestors().find(|it| it.is_dir()));
        let configs = [here].into_iter().chain(folders).map(|it| Config::nearest([Some(it), None]));
        let configs = configs.collect::<Result<Vec<_>, _>>()?;

        let is_git = in_force.as_ref().is_some_and(|it| it.commit().is_some());
        let holds_all = |config: &&Config| {
            config.path().is_some()
                && paths.iter().all(|it| canonical(it).starts_with(&config.folder))
        };
        let root = configs.iter().rev().find(holds_all).filter(|_| !is_git);
        let mut snapshot = Self {
            root: root.map_or(top.clone(), |config| config.folder.clone()),
            projects: configs
                .iter()
                .skip(usize::from(is_git))
                .filter_map(Config::project)
                .collect(),
            is_shared: daemon.store().location().is_shared(),
            plans: BTreeMap::new(),
            team: configs.into_iter().find_map(team_of).map(Arc::new),
            in_force,
        };
        for path in if paths.is_empty() { Vec::new() } else { sortie_review::find_plans(&paths) } {
            let Some(served) = Served::load(snapshot.name_of_file(&path), path) else { continue };
            let project = project_of(&served.path, Some(&top)).ok().flatten();
            snapshot.projects.extend(project.filter(|it| !snapshot.projects.contains(it)));
            snapshot.plans.insert(served.name.clone(), served);
        }
        Ok(snapshot)
    }

    pub fn in_force(&self) -> Result<&InForce, Problem> {
        self.in_force.as_ref().ok_or_else(|| {
            let help = "the server's log says whether the fetch or the check of the commit fails";
            Problem::new("serve::no_plans", "no commit is in force yet", help)
        })
    }

    pub fn name_of_file(&self, path: &Path) -> String {
        let path = canonical(path);
        path.strip_prefix(&self.root).unwrap_or(&path).to_string_lossy().into_owned()
    }

    /// The name that a run's plan has here, whichever checkout it ran in.
    pub fn name_of_run(&self, run: &RunSummary) -> Option<String> {
        let plan = run.plan.as_ref()?;
        let in_project = run.project.as_ref().and_then(|then| {
            let now = self.projects.iter().find(|now| now.name == then.name)?;
            Some(now.folder.join(plan.strip_prefix(&then.folder).ok()?))
        });
        let in_other_commit = || {
            self.in_force
                .as_ref()?
                .commit()
                .filter(|_| run.folder.parent() == self.root.parent())?;
            Some(self.root.join(plan.strip_prefix(&run.folder).ok()?))
        };
        Some(
            self.name_of_file(&in_project.or_else(in_other_commit).unwrap_or_else(|| plan.clone())),
        )
    }

    /// The names by which the journal knows a plan, even one that has been removed.
    pub fn journal_names(&self, name: &str, daemon: &Handle) -> Vec<String> {
        let path = self.plans.get(name).map_or_else(|| self.root.join(name), |it| it.path.clone());
        let real = canonical(&path);
        let project = project_of(&real, Some(&self.root)).ok().flatten();
        let names =
            plan_names(&real, project.as_ref(), daemon.store().location()).unwrap_or_default();
        let own = self.in_force.as_ref().map_or(name.to_owned(), |it| it.plan_name(&path).id);
        names.into_iter().filter(|name| *name != own).chain([own.clone()]).collect()
    }

    pub fn has_project(&self, name: &str) -> bool {
        self.projects.iter().any(|project| project.name == name)
    }

    /// The projects whose runs the site shows. None means every run.
    pub fn shown_projects(&self) -> Option<Vec<String>> {
        self.is_shared.then(|| self.projects.iter().map(|it| it.name.clone()).collect())
    }

    pub fn shows_project(&self, name: Option<&str>) -> bool {
        !self.is_shared || name.is_some_and(|name| self.has_project(name))
    }

    pub fn project(&self) -> Option<&str> {
        self.projects.first().map(|project| &*project.name)
    }
}

fn team_of(config: Config) -> Option<Team> {
    let mut team = config.serve?;
    let file = &mut team.oidc.client_secret_file;
    *file = file.take().map(|path| resolve(&config.folder, &path));
    Some(team)
}
