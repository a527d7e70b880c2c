//! Makes a job out of an earlier run.

use std::sync::Arc;

use sortie_journal::event::{Event, EventKind, RunInfo, RunStatus, TaskResult};
use sortie_journal::{JournalError, Store};
use sortie_plan::{Given, Program};
use sortie_project::options::overridden;
use sortie_project::{Options, ResumeOptions};
use sortie_syntax::{Diagnostic, value};

use super::{Job, OtherCommit, Recipe, checkout, superseded};
use crate::error::Error;
use crate::resume::{Choices, compile_resumed};

impl Job {
    /// Continues a failed or interrupted run, named by its id or a prefix of it. Its params, hosts and flags come from
    /// the journal. Its plan and secrets are read again.
    pub fn resume(run: &str, options: &ResumeOptions) -> Result<Self, Error> {
        Self::reopen(&sortie_project::journal::open(&options.options, None)?, run, options, false)
    }

    /// [`Job::resume`] in a journal that is already open.
    #[doc(hidden)]
    pub fn reopen(
        journal: &Store,
        run: &str,
        options: &ResumeOptions,
        unattended: bool,
    ) -> Result<Self, Error> {
        let id = journal.find(run)?.id;
        // Taking the lease ends a controller that has only lost touch, and a preview changes nothing.
        let lease = (!options.options.dry_run).then(|| journal.acquire(&id)).transpose()?;
        let summary = journal.find(&id)?;
        if lease.is_none() && summary.status == RunStatus::Running {
            return Err(JournalError::Alive(id).into());
        }
        let refuse = |code, why: &str, help: &str| {
            Diagnostic::error(code, format!("run {id} {why}")).help(help)
        };
        if summary.dry_run {
            return Err(refuse(
                "resume::dry_run",
                "was a dry run",
                "a dry run is never resumed: start it again",
            )
            .into());
        }
        if summary.status == RunStatus::Ok {
            return Err(
                refuse("resume::finished", "succeeded", "there is nothing left to do").into()
            );
        }
        let mut recipe: Recipe = journal.recipe(&id)?;
        if recipe.masked {
            let why = "was started with a secret in its command or its inventory, which the journal does not hold";
            return Err(refuse(
                "resume::masked",
                why,
                "start it again, on the hosts that are left",
            )
            .into());
        }
        let journal_flag = sortie_project::journal::flag_for(journal.location());
        let choices = Choices { run: id.clone(), journal_flag, flags: options.clone(), unattended };
        if !options.even_if_superseded
            && let Some(later) = superseded::later_run(journal, &summary, unattended)?
        {
            return Err(superseded::refusal(&later, &choices).into());
        }
        let mut events = journal.events(&id)?;
        checkout::relocate(&summary, options.options.folder(), &mut recipe, &mut events)?;
        recipe.options = overridden(recipe.options, &options.options);
        if unattended {
            recipe.find_libraries_here()?;
        }
        let other_commit = OtherCommit::find(&summary, &recipe).filter(|_| !unattended);
        let explain = |errors| OtherCommit::explain(other_commit.as_ref(), errors);
        let info = latest_start(&id, &events)?;
        let plan = if unattended { recipe.load_recorded_plan() } else { recipe.load_plan() }
            .map_err(explain)?;
        sortie_project::follow_libraries(&plan, &mut events);
        let mut given = recorded_params(&info, &recipe, &options.options)?;
        // An edit may have removed a param along with the step that read it.
        given.retain(|(name, _)| plan.params.contains_key(name));
        let (compiled, mut earlier) = recipe
            .inputs(plan, &given)
            .and_then(|inputs| compile_resumed(inputs, events, &choices))
            .map_err(explain)?;
        (earlier.undecided, earlier.removed_hosts) =
            (info.undecided.clone(), recipe.departed.clone());
        let (store, scheduled_at) = (Some(journal.clone()), info.scheduled_at);
        Ok(Self {
            store,
            lease,
            scheduled_at,
            earlier,
            choices,
            other_commit,
            ..Self::assemble(id, recipe, compiled)
        })
    }
}

pub(super) fn latest_start(run: &str, events: &[Event]) -> Result<Arc<RunInfo>, JournalError> {
    let start = events.iter().rev().find_map(|event| match &event.kind {
        EventKind::RunStarted(info) => Some(info.clone()),
        _ => None,
    });
    start.ok_or_else(|| JournalError::no_start(run))
}

/// Whether a `sensitive` step has printed something. The journal does not hold it, so no later session can mask it.
pub(super) fn has_unknown_secret(events: &[Event], program: &Program) -> bool {
    // Format 1 does not say which results were sensitive.
    let is_older =
        events.first().and_then(|it| it.kind.plan_start()).is_some_and(|it| it.baseline.is_none());
    let any_may_be = is_older && has_sensitive_step(program);
    let is_secret = |result: &TaskResult| {
        let has_output =
            [&result.stdout, &result.stderr].iter().any(|text| !text.trim().is_empty());
        result.masked && has_output && (result.sensitive || any_may_be)
    };
    events.iter().filter_map(|event| event.kind.result()).any(|result| is_secret(result))
}

fn has_sensitive_step(program: &Program) -> bool {
    program.steps.iter().any(|step| step.sensitive)
        || program.later.values().any(|it| has_sensitive_step(it))
}

pub(super) fn recorded_params(
    info: &RunInfo,
    recipe: &Recipe,
    options: &Options,
) -> Result<Vec<(String, Given)>, Diagnostic> {
    let is_masked = |name: &String| recipe.masked_params.contains(name);
    if let Some((name, _)) =
        options.params.iter().find(|(name, _)| info.params.contains_key(name) && !is_masked(name))
    {
        return Err(Diagnostic::error(
            "resume::param",
            format!("a resume can't change the param `{name}`"),
        )
        .help("finished steps ran with its old value; start a new run"));
    }
    let mut given: Vec<_> = options
        .params
        .iter()
        .map(|(name, text)| (name.clone(), Given::Text(text.clone())))
        .collect();
    for (name, recorded) in &info.params {
        if !is_masked(name) {
            given.push((name.clone(), Given::Stored(value::from_json(recorded))));
        } else if !options.params.iter().any(|(given, _)| given == name) {
            return Err(Diagnostic::error(
                "resume::masked",
                format!("the param `{name}` was masked, as it held a secret"),
            )
            .help(format!(
                "give it again, with any flags: `sortie resume {} {name}=…`",
                info.run
            )));
        }
    }
    Ok(given)
}
