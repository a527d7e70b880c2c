//! `wait`: for a time, or until a port, a URL, a path, a command or SSH answers.

use std::time::Duration;

use sortie_journal::event::Failure;
use sortie_plan::{Action, Optional, WaitFor, required_script};
use sortie_remote::{Exit, Request, Stage, path_word};
use sortie_syntax::shell::{Purpose, quote};
use sortie_system::http;

use crate::connections::{LaneError, last_error_line, lost_failure};
use crate::executor::{Halt, Task, check_pipelines};

const SCRIPT: &str = include_str!("wait.sh");
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// A poll of a port that drops packets would otherwise hang for minutes.
const POLL_TIMEOUT: Duration = Duration::from_secs(15);

pub(super) async fn perform(task: &mut Task, condition: &WaitFor) -> Result<(), Halt> {
    if task.is_dry_run() {
        return Err(Halt::Skipped("a dry run does not wait".into()));
    }
    tracing::debug!("waiting for the time or condition of `wait`");
    match prepare(task, condition).await? {
        Awaited::Time(duration) => {
            task.host.bounded("the wait is longer than that", tokio::time::sleep(duration)).await
        }
        Awaited::Poll { request, unmet, statuses } => {
            poll_until(task, *request, &unmet, statuses.as_deref()).await
        }
        Awaited::Login => until_logged_in(task, "SSH did not answer", None).await,
    }
}

/// A condition whose templates have been rendered.
pub(super) enum Awaited {
    Time(Duration),
    Poll { request: Box<Request>, unmet: String, statuses: Option<Vec<u16>> },
    Login,
}

pub(super) async fn prepare(task: &mut Task, condition: &WaitFor) -> Result<Awaited, Halt> {
    let poll =
        |request, unmet, statuses| Awaited::Poll { request: Box::new(request), unmet, statuses };
    Ok(match condition {
        WaitFor::Time(duration) => {
            Awaited::Time(task.templates.eval(|context| duration.get(context)).await?)
        }
        WaitFor::Port { port, host } => {
            let port = task.templates.eval(|context| port.get(context)).await?;
            let host = task.templates.eval(|context| host.if_set(context)).await?;
            // A port needs no privilege, and sudo would hide `$SSH_CONNECTION`.
            task.host.settings = Default::default();
            // A server may listen only on loopback, or only on the address that SSH reached.
            let script = match &host {
                Some(host) => format!("{SCRIPT}port {} {port}", quote(host)),
                None => format!(
                    "{SCRIPT}(port localhost {port}) && exit; own=${{SSH_CONNECTION#* * }}; own=${{own%% *}}; port \"${{own:-127.0.0.1}}\" {port}"
                ),
            };
            poll(task.host.script(script), format!("port {port} was not open"), None)
        }
        WaitFor::Url { url, status } => {
            let url = task.templates.eval(|context| url.render(context)).await?;
            let wanted = task.templates.eval(|context| status.if_set(context)).await?;
            let wanted = wanted.unwrap_or_else(|| vec![200]);
            let public = if task.run().masker.mask(&url) == url { "public" } else { "secret" };
            let route = if http::names_loopback(&url) { "direct" } else { "proxied" };
            let request = Request {
                stdin: Some(format!("{url}\n").into_bytes()),
                ..task.host.script(format!("{SCRIPT}url {public} {route}"))
            };
            poll(request, format!("{url} did not answer as wanted"), Some(wanted))
        }
        WaitFor::Path(path) => {
            let path = task.templates.eval(|context| path.render(context)).await?;
            let script =
                format!("[ -e {} ] || {{ echo 'it is not there' >&2; exit 1; }}", path_word(&path));
            poll(task.host.script(script), format!("{path} did not appear"), None)
        }
        WaitFor::Command(script) => {
            let text = task.templates.eval(|context| required_script(script, context)).await?;
            let request = check_pipelines(task.host.user_script(text.clone()), Purpose::Guard)?;
            task.result.command = Some(text.into());
            poll(request, "the command had not succeeded".to_owned(), None)
        }
        WaitFor::Ssh => Awaited::Login,
    })
}

/// Repeats `poll` until it exits 0. With `statuses`, it must also print one of those HTTP statuses.
async fn poll_until(
    task: &Task,
    poll: Request,
    unmet: &str,
    statuses: Option<&[u16]>,
) -> Result<(), Halt> {
    // A user's command may take as long as the step has.
    let is_own =
        !matches!(&task.step().action, Action::Wait(it) if matches!(**it, WaitFor::Command(_)));
    let poll = Request { timeout: is_own.then_some(POLL_TIMEOUT).or(poll.timeout), ..poll };
    let mut polling = Polling::new(unmet);
    loop {
        let control = task.host.control.clone();
        let polled = task.host.probe_with(&poll, &control);
        let outcome = task.host.bounded(&polling.state, polled).await??;
        let reason = match outcome.exit {
            Exit::Code(0) => {
                let Some(wanted) = statuses else { return Ok(()) };
                match outcome.stdout.text().trim() {
                    status if status.parse().is_ok_and(|it| wanted.contains(&it)) => return Ok(()),
                    status => format!("its status is {status}"),
                }
            }
            Exit::Code(126 | 127) => return Err(Failure::action(last_error_line(&outcome)).into()),
            _ => last_error_line(&outcome),
        };
        polling.pause(task, &reason).await?;
    }
}

/// Tries to log in until it works. With `old_boot`, the host must also have another boot id than that.
pub(super) async fn until_logged_in(
    task: &Task,
    unmet: &str,
    old_boot: Option<&str>,
) -> Result<(), Halt> {
    let hosts = &task.execution.connections;
    let mut polling = Polling::new(unmet);
    loop {
        let poll = async {
            let mut handle = hosts.lane(task.host.on, None).await?;
            // A lane that was open already proves nothing until it answers.
            let answer = handle.lane.run(&Request::script(":"), Default::default()).await;
            answer.map_err(lost_failure)?;
            Ok::<_, LaneError>(handle.lane.boot_id().map(str::to_owned))
        };
        let poll = tokio::time::timeout(POLL_TIMEOUT * 2, poll);
        let reason = match task.host.bounded(&polling.state, poll).await? {
            Ok(Ok(Some(boot))) if old_boot == Some(&boot) => "it has not gone down".to_owned(),
            Ok(Ok(_)) => return Ok(()),
            // Waiting fixes neither problem, and a wrong host key must never be ignored.
            Ok(Err(LaneError { failure, stage: Some(Stage::Config | Stage::HostKey), .. })) => {
                return Err(failure.into());
            }
            Ok(Err(error)) => error.failure.message,
            Err(_) => {
                hosts.session_handle(task.host.on).await?.session.disconnect().await;
                "it did not answer".to_owned()
            }
        };
        polling.pause(task, &reason).await?;
    }
}

struct Polling<'a> {
    unmet: &'a str,
    /// The text for a timeout's message.
    state: String,
    pause: Duration,
}

impl<'a> Polling<'a> {
    fn new(unmet: &'a str) -> Self {
        Self { unmet, state: unmet.to_owned(), pause: FIRST_PAUSE }
    }

    async fn pause(&mut self, task: &Task, reason: &str) -> Result<(), Halt> {
        self.state = format!("{} ({reason})", self.unmet);
        task.host.bounded(&self.state, tokio::time::sleep(self.pause)).await?;
        self.pause = (self.pause * 2).min(LONGEST_PAUSE);
        Ok(())
    }
}
