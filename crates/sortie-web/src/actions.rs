//! What a page or the API can have done: launch, answer, cancel and resume.

use std::time::Duration;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use sortie_daemon::{Input, Order, ResumeRequest, Work, given};
use sortie_journal::event::RunStatus;
use sortie_journal::state::Question;
use sortie_journal::{Action, AuditEntry, JournalError};
use sortie_project::Recipe;

use crate::call::{Call, Run};
use crate::problem::Problem;
use crate::snapshot::Served;

const POLL: Duration = Duration::from_millis(100);
/// How often a request looks for the run that its twin is starting.
const TWIN_POLLS: usize = 600;
/// How often an answer looks whether the run has taken it.
const ANSWER_POLLS: usize = 20;

pub(crate) fn hash(value: &Value) -> String {
    let mut value = value.clone();
    value.sort_all_objects();
    hex::encode(Sha256::digest(value.to_string()))
}

/// A request that may be repeated names its run, so the journal lets only one of them begin it.
fn run_id(of: &Value) -> String {
    hash(of)[..12].to_owned()
}

/// The id of the run that follows a preview.
pub(crate) fn run_after(preview: &str) -> String {
    run_id(&json!(["after", preview]))
}

/// Returns the run's id, and whether this request started it. Requests with the same `key` start one run.
pub(crate) fn launch(
    call: &Call,
    served: &Served,
    mut input: Input,
    key: Option<&str>,
) -> Result<(String, bool), Problem> {
    let id = match &mut input {
        Input::Params { dry_run, .. } => {
            call.entry.borrow_mut().action =
                if *dry_run { Action::Preview } else { Action::Launch };
            let of_key = |key| run_id(&json!([call.site.access.server, call.person.operator, key]));
            key.map_or_else(sortie_journal::new_run_id, of_key)
        }
        Input::Preview(preview) => {
            let Run { summary, plan } = call.run_named(preview)?;
            if plan.as_ref() != Some(&served.name) {
                return Err(Problem::bad_request(format!("run {preview} is of another plan")));
            }
            *preview = summary.id;
            call.entry.borrow_mut().detail = Some(format!("as previewed in {preview}"));
            run_after(preview)
        }
    };
    let request = hash(&json!([id, served.name, input]));
    if has_begun(call, &id, &request)? {
        return Ok((id, false));
    }
    if let Input::Params { params, .. } = &input {
        served.compiled()?.bind(&given(params))?;
    }
    for polls in 1.. {
        match submit(
            call,
            served,
            &id,
            Work::Launch { request: request.clone(), input: input.clone() },
        ) {
            Ok(_) => break,
            Err(_) if has_begun(call, &id, &request)? => return Ok((id, false)),
            Err(problem) if problem.code() != "resume::alive" || polls == TWIN_POLLS => {
                return Err(problem);
            }
            Err(_) => std::thread::sleep(POLL),
        }
        if has_begun(call, &id, &request)? {
            return Ok((id, false));
        }
    }
    call.run_named(&id)?;
    call.site.log_audit(&call.entry.borrow());
    Ok((id, true))
}

fn has_begun(call: &Call, id: &str, request: &str) -> Result<bool, Problem> {
    match call.site.store().recipe::<Recipe>(id) {
        Err(JournalError::NoSuchRun(_)) => Ok(false),
        Ok(Recipe { launch: Some(launch), .. }) if launch.request == request => Ok(true),
        found => Err(found.map_or_else(Problem::from, |_| {
            let message =
                format!("this `Idempotency-Key` has started run {id}, for another request");
            Problem::new("serve::conflict", message, "give each request its own key")
        })),
    }
}

fn submit(call: &Call, served: &Served, run: &str, work: Work) -> Result<Option<Value>, Problem> {
    let in_force = call.snapshot.in_force()?;
    let (by, plan) = (call.person.operator.clone(), in_force.plan_name(&served.path));
    let audit = Some(AuditEntry { run: Some(run.to_owned()), ..call.entry.borrow().clone() });
    Ok(in_force.submit(Order { run: run.to_owned(), by, plan, work, audit })?)
}

pub(crate) fn open_questions(call: &Call, run: &Run) -> Result<Vec<Question>, JournalError> {
    let Run { summary, .. } = run;
    if summary.status != RunStatus::Running {
        return Ok(Vec::new());
    }
    call.site.followers.get(&summary.id).questions(call.site.store(), &summary.id)
}

/// Answers the questions with these numbers. Without any, it answers the only question that can be meant.
/// Returns the run's id, and the questions that it answered.
pub(crate) fn answer(
    call: &Call,
    numbers: &[u32],
    approved: bool,
) -> Result<(String, Vec<Question>), Problem> {
    call.entry.borrow_mut().action = if approved { Action::Approve } else { Action::Deny };
    let run = call.run()?;
    let (id, mut questions) = (&run.summary.id, open_questions(call, &run)?);
    let refuse = |why: String| {
        let help = "the run's page and `GET /api/runs/ID/questions` have the open questions";
        Err(Problem::new("serve::conflict", format!("run {id} {why}"), help))
    };
    if let Some(number) =
        numbers.iter().find(|&&it| !questions.iter().any(|open| open.number == it))
    {
        return refuse(format!("is not waiting for an answer to question {number}"));
    }
    match &questions[..] {
        [] => return refuse("is not waiting for an approval".to_owned()),
        _ if !numbers.is_empty() => questions.retain(|it| numbers.contains(&it.number)),
        [question] if question.is_only => {}
        _ => return refuse("has asked several questions, so name those to answer".to_owned()),
    }
    call.store().answer(id, &questions, approved)?;
    call.site.log_audit(&call.entry.borrow());
    // Whoever looks next should not be asked again.
    let is_open = |open: Vec<Question>| open.iter().any(|it| it.number == questions[0].number);
    for _ in (0..ANSWER_POLLS).take_while(|_| open_questions(call, &run).is_ok_and(is_open)) {
        std::thread::sleep(POLL);
    }
    Ok((run.summary.id, questions))
}

pub(crate) fn cancel(call: &Call, kill: bool) -> Result<String, Problem> {
    call.entry.borrow_mut().action = if kill { Action::Kill } else { Action::Cancel };
    let (Run { summary, .. }, store) = (call.run()?, call.store());
    store.cancel(&summary, kill)?;
    call.site.log_audit(&call.entry.borrow());
    if kill && summary.status != RunStatus::Running {
        let killing =
            sortie_engine::kill_abandoned(&store, &summary.id, call.snapshot.in_force()?.folder());
        tokio::runtime::Handle::current().block_on(killing).map_err(|it| it.into_diagnostics())?;
    }
    Ok(summary.id)
}

/// For a dry run, it returns the decision.
pub(crate) fn resume(
    call: &Call,
    run: &Run,
    request: ResumeRequest,
) -> Result<Option<Value>, Problem> {
    let id = &run.summary.id;
    let served =
        run.plan.as_ref().and_then(|name| call.snapshot.plans.get(name)).ok_or_else(|| {
            let help = format!("`sortie resume {id}` resumes it at a terminal");
            Problem::new(
                "serve::conflict",
                format!("run {id} is not of a plan that is served here"),
                help,
            )
        })?;
    let decision = submit(call, served, id, Work::Resume(request))?;
    let Some(mut decision) = decision else {
        call.site.log_audit(&call.entry.borrow());
        return Ok(None);
    };
    let diagnostics =
        serde_json::from_value::<Vec<_>>(decision["diagnostics"].take()).unwrap_or_default();
    decision["diagnostics"] =
        json!(Vec::from_iter(call.snapshot.redact(&diagnostics.into_iter().collect())));
    Ok(Some(decision))
}
