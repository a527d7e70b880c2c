//! Records the start of a session in the journal, unless it would overlap another run.

use std::sync::Arc;

use jiff::Timestamp;
use sortie_journal::event::{
    Event, EventKind, GitState, NewRunInfo, Operator, Project, RunInfo, new,
};
use sortie_journal::state::RunState;
use sortie_journal::{JournalError, RunLease, RunSummary, Session, Store};
use sortie_plan::Program;
use sortie_project::journal::{plan_names, project_of};
use sortie_project::paths::canonical;
use sortie_project::{OverlapInfo, PlanName, Work};
use sortie_syntax::mask::Masker;
use sortie_syntax::value;

use super::Job;
use super::overlap::{self, OverlapCheck};
use crate::error::Error;
use crate::prepare::{Prepared, UnreachableHosts};
use crate::resume::Decision;

/// A session that the journal has recorded.
pub(super) struct Admitted {
    pub lease: RunLease,
    pub summary: RunSummary,
    pub name: PlanName,
    /// The events that were recorded with it.
    pub start: Vec<Event>,
    /// The fold of the earlier sessions' events.
    pub state: RunState,
}

/// Whose run it is, and of which plan.
#[derive(Default)]
pub(super) struct Identity {
    operator: Operator,
    project: Option<Project>,
    git: Option<GitState>,
    /// The names by which the journal knows the plan.
    plan_names: Vec<String>,
}

impl Job {
    pub(super) fn identify(&self, journal: &Store) -> Result<Identity, Error> {
        let (plan, folder) = (self.recipe.plan_path(), canonical(self.compiled.options.folder()));
        let project = project_of(plan.as_ref().unwrap_or(&folder), Some(&folder))?;
        let git = plan.as_deref().and_then(|plan| sortie_system::git::head(plan.parent()?));
        let git = git.map(|(commit, dirty)| GitState::new(commit, dirty));
        let names =
            plan.map(|path| plan_names(&path, project.as_ref(), journal.location())).transpose()?;
        let scheduled_as = self.recipe.scheduled_as.as_ref().map(|name| name.id.clone());
        let plan_names = names.into_iter().flatten().chain(scheduled_as).collect();
        Ok(Identity { operator: journal.operator(), project, git, plan_names })
    }

    /// Checks for overlap and records the session. Only the warnings that were not recorded with it are left in `prepared`.
    pub(super) async fn admit(
        &mut self,
        journal: &Store,
        identity: Identity,
        masker: &Masker,
        prepared: &mut Prepared,
    ) -> Result<Admitted, Error> {
        let Prepared { program, connections, unreachable, decision, .. } = prepared;
        let mut info = self.describe(&identity, program, decision, unreachable);
        self.check_previewed_hosts(&info)?;
        let warnings = &mut decision.warnings;
        info.mask(masker);
        let (name, info) = (self.plan_name(&info), Arc::new(info));
        let overlap_check = self.must_run_alone(program).then(|| OverlapCheck {
            plan_names: &identity.plan_names,
            info: &info,
            program,
            journal,
        });
        if let Some(check) = &overlap_check {
            warnings.extend(check.check_abandoned(connections).await?);
        }

        // The run may have been cancelled while it was being reopened.
        if self.choices.unattended && journal.find(&self.id)?.cancelled {
            return Err(JournalError::Over(self.id.clone()).into());
        }
        let mut lease = self.lease.take().map_or_else(|| journal.acquire(&self.id), Ok)?;
        let events = std::mem::take(&mut self.earlier.events);
        let now = Timestamp::now();
        let mut summary = RunSummary::running(&info, events.first().map_or(now, |event| event.at));
        if let Some(EventKind::RunStarted(first)) = events.first().map(|event| &event.kind)
            && !first.operator().is_same_person(&identity.operator)
        {
            summary.first_user = Some(first.operator().name().to_owned());
        }
        let said = warnings.drain(..).chain(decision.reruns.drain(..));
        let said = said
            .map(|it| new::WarningRaised { host: None, message: masker.mask(&it).into() }.into());
        let start = std::iter::once(EventKind::RunStarted(info.clone())).chain(said);
        let start: Vec<_> = start.map(|kind| Event::new(now, kind)).collect();
        self.recipe.overlap_info = OverlapInfo::of(program);
        self.recipe.departed = program.departed_hosts().map(str::to_owned).collect();
        let recipe = serde_json::to_value(self.recipe.for_journal(&self.compiled, masker))
            .map_err(|error| JournalError::Storage(error.to_string()))?;
        let session = Session {
            summary: &summary,
            plan_names: &identity.plan_names,
            is_resume: info.resumed,
            server: self.server.as_deref(),
            audit: self.audit.as_ref(),
            recipe,
            start: &start[0],
            warnings: &start[1..],
        };
        warnings.extend(overlap::begin(&mut lease, &session, overlap_check.as_ref())?);
        Ok(Admitted { lease, summary, name, start, state: RunState::new(self.kept).after(&events) })
    }

    fn plan_name(&self, info: &RunInfo) -> PlanName {
        let of_file = || PlanName::of_file(&self.compiled.plan.path, &info.folder);
        self.recipe.scheduled_as.clone().unwrap_or_else(of_file)
    }

    /// A plan with a `lock` decides for itself what may overlap.
    fn must_run_alone(&self, program: &Program) -> bool {
        let options = &self.compiled.options;
        self.recipe.plan_path().is_some()
            && !(options.allow_overlap || options.dry_run)
            && !(program.is_read_only() || program.takes_a_lock())
    }

    pub(super) fn describe(
        &self,
        identity: &Identity,
        program: &Program,
        decision: &mut Decision,
        unreachable: &UnreachableHosts,
    ) -> RunInfo {
        let plan = self.recipe.plan_path();
        let name = |&host| Arc::from(program.inventory.name(host));
        RunInfo::from(NewRunInfo {
            run: self.id.clone(),
            kind: self.recipe.work.kind(),
            resumed: self.lease.is_some(),
            description: match &self.recipe.work {
                Work::Exec { exec, .. } => Some(exec.command.clone()),
                _ => self.compiled.plan.description.clone(),
            },
            params: self
                .compiled
                .params
                .iter()
                .map(|(name, param)| (name.clone(), value::to_json(param)))
                .collect(),
            dry_run: self.compiled.options.dry_run,
            user: identity.operator.user.clone(),
            role: identity.operator.role.clone(),
            project: identity.project.clone(),
            folder: canonical(self.compiled.options.folder()),
            git: identity.git.clone(),
            plan,
            scheduled_at: self.scheduled_at,
            steps: std::mem::take(&mut decision.steps),
            baseline: Some(Arc::new(std::mem::take(&mut decision.baseline))),
            hosts: program.hosts.iter().map(name).collect(),
            undecided: program
                .hosts
                .iter()
                .filter(|host| unreachable.contains_key(host))
                .map(name)
                .collect(),
        })
    }
}
