//! The child process that carries out an order. It outlives its server, so that a restart disturbs no run.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use sortie_engine::{Error, Job, RunStatus};
use sortie_journal::{JournalError, Location, RunSummary, Store};
use sortie_project::{Launch, Recipe};
use sortie_syntax::Diagnostic;
use sortie_text::wording::host_counts;

use crate::child::{Stops, attach, resume_options};
use crate::log::{Level, Log, LogLine};
use crate::order::{Input, Order, Work, given};
use crate::spec::{Completion, OrderSpec, Reply};
use crate::takeover;
use sortie_system::git::{Checkout, mask_credentials};

pub(crate) async fn run(spec: OrderSpec, stops: Stops, log: Log) -> Completion {
    let has_replied = Arc::new(AtomicBool::new(false));
    let reply = move |reply: Reply| {
        if !has_replied.swap(true, Ordering::Relaxed) {
            // The server may have gone, and the run then continues.
            _ = writeln!(std::io::stdout(), "{}", serde_json::json!(reply));
        }
    };
    carry_out(&spec, &stops, log, reply.clone()).await.unwrap_or_else(|error| {
        reply(Reply::Refused(error.into_diagnostics().into_iter().collect()));
        Completion::Finished
    })
}

async fn carry_out(
    spec: &OrderSpec,
    stops: &Stops,
    log: Log,
    reply: impl Fn(Reply) + Send + 'static,
) -> Result<Completion, Error> {
    let Order { run: id, by, plan, work, audit } = &spec.order;
    let journal = Location::parse(&spec.journal, Path::new("."), "the daemon")?;
    let store = Store::open(&journal)?.on_behalf_of(by.clone());
    let checkout = check_out(spec, store.run(id)?)?;
    let folder = checkout.as_ref().map_or(spec.options.folder(), |it| &it.folder);
    let job = make_job(spec, &store, folder)?.for_server(&spec.server, plan, audit.clone());
    if matches!(work, Work::Resume(request) if request.dry_run) {
        reply(Reply::Decision(serde_json::json!(job.preview_resume().await?)));
        return Ok(Completion::Finished);
    }
    let plan = plan.clone();
    let log = move |line: LogLine| log(line.with_plan(&plan));
    let report =
        attach(job, &store, stops, log.clone(), move || reply(Reply::Started)).run().await?;
    let (level, completion) = match report.status {
        RunStatus::Ok => (Level::Info, Completion::Finished),
        RunStatus::Interrupted => (Level::Warning, Completion::Interrupted),
        _ => (Level::Error, Completion::Finished),
    };
    let details = report.error.clone().unwrap_or_else(|| host_counts(&report.counts()));
    let message = format!("run {id}: {} ({})", report.status, sortie_text::clean(&details));
    log(LogLine::new(level, "run_finished", message));
    Ok(completion)
}

/// A person's resume follows the commit in force, which may hold a fix. Only a project's run can move to another checkout.
fn check_out(spec: &OrderSpec, run: Option<RunSummary>) -> Result<Option<Checkout>, Diagnostic> {
    let Some((repository, in_force)) = &spec.git else { return Ok(None) };
    let commit = match (&spec.order.work, &run) {
        (Work::Launch { .. }, _) | (_, None) => Some(in_force),
        (Work::Resume(_), Some(run)) if run.project.is_some() => Some(in_force),
        (_, Some(run)) => (run.git.as_ref().map(|git| &git.commit))
            .filter(|_| run.project.is_some() || run.folder.starts_with(&repository.folder)),
    };
    commit.map(|commit| repository.provide(commit)).transpose().map_err(|error| {
        let cause = mask_credentials(&repository.url, &error.to_string());
        Diagnostic::error("schedule::source", format!("its commit can't be checked out: {cause}"))
    })
}

fn make_job(spec: &OrderSpec, store: &Store, folder: &Path) -> Result<Job, Error> {
    let Order { run: id, plan, work, .. } = &spec.order;
    let plan_folder = folder.join(&plan.shown).parent().unwrap_or(folder).to_owned();
    let mut resume = resume_options(&spec.options, store, plan_folder);
    resume.options.guards_secrets = true;
    match work {
        Work::Launch { request, input } => {
            let mut options = spec.options.in_folder(folder);
            options.guards_secrets = true;
            options.dry_run = matches!(input, Input::Params { dry_run: true, .. });
            let work = sortie_project::Work::Plan(PathBuf::from(&plan.shown));
            let launch = Some(Launch { request: request.clone(), seal: None });
            let recipe = Recipe { launch, ..Recipe::new(work, &options)? };
            match input {
                Input::Preview(preview) => Job::previewed(store, id, recipe, preview),
                Input::Params { params, .. } => Job::launched(store, id, recipe, &given(params)),
            }
        }
        Work::Resume(request) => {
            let request = request.clone();
            (resume.options.dry_run, resume.accept_edits) = (request.dry_run, request.accept_edits);
            resume.rerun_unknown = request.rerun_unknown;
            resume.even_if_superseded = request.even_if_superseded;
            (resume.redo, resume.keep, resume.restart) =
                (request.redo, request.keep, request.restart);
            Job::reopen(store, id, &resume, false)
        }
        Work::TakeOver => {
            // The job holds the lease, so the answer can't change any more.
            let job = Job::reopen(store, id, &resume, true)?;
            let is_kept = takeover::is_kept(store, &spec.server, id)?;
            is_kept.then_some(job).ok_or_else(|| JournalError::Over(id.clone()).into())
        }
    }
}
