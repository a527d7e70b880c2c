//! Finds the recipients of a message, and sends it to all of them in parallel.

use std::collections::HashSet;

use serde_json::Value as Json;
use sortie_journal::{JournalError, Store};
use sortie_plan::{ChatFormat, Contexts, Graph, Occasion, Recipient, ScopeId, Site};
use sortie_syntax::mask::Masker;

use crate::chat;
use crate::message::Message;
use crate::send::Destination;

/// How much of a delivery's error a warning includes.
const MAX_ERROR_CHARACTERS: usize = 500;

/// The recipients that have been sent a message, so that each gets it once however many plans name them.
#[derive(Default)]
pub struct Notified(HashSet<Destination>);

/// A message, rendered for the recipients that want it.
pub struct Delivery {
    body: Json,
    /// For each `notify` entry: its line in the plan, its format, and its destination or the error from rendering that.
    recipients: Vec<(usize, Option<ChatFormat>, Result<Destination, String>)>,
    warnings: Vec<String>,
}

impl Delivery {
    pub fn new(
        contexts: &Contexts,
        masker: &Masker,
        journal: Result<&Store, JournalError>,
        message: &Message,
        notified: &mut Notified,
    ) -> Self {
        let mut warnings = Vec::new();
        let had_failed = previous_failed(journal, message).unwrap_or_else(|error| {
            warnings.push(format!("can't tell whether the plan's previous run failed: {error}"));
            false
        });
        let occasions = message.occasions(had_failed);
        let program = contexts.program();
        let context = contexts.at(Site::new(Graph::ROOT, program.inventory.localhost()));
        let destination = |recipient: &Recipient| match recipient {
            Recipient::Webhook(url) => {
                url.render(&context).inspect(|url| masker.add(url)).map(Destination::Webhook)
            }
            Recipient::Run(script) => script.render(&context).map(|script| Destination::Script {
                script,
                folder: program[ScopeId::ROOT].plan.folder.clone(),
            }),
        };
        let recipients = program
            .notify
            .iter()
            .filter(|notify| notify.when.iter().any(|when| occasions.contains(when)))
            .map(|notify| {
                (
                    notify.span.line(),
                    notify.format,
                    destination(&notify.to).map_err(|error| error.message),
                )
            })
            .filter(|(_, _, destination)| {
                destination.clone().ok().is_none_or(|new| notified.0.insert(new))
            })
            .collect();
        // The body is built last, because the masker now knows the webhooks' URLs.
        Self { body: message.body(&occasions, masker), recipients, warnings }
    }

    /// Blocks until each recipient has the message, or all attempts have failed. Returns the warnings.
    pub fn send(self, masker: &Masker) -> Vec<String> {
        let Self { body, recipients, mut warnings } = self;
        let body_in = |format: Option<ChatFormat>| match format {
            Some(format) => {
                chat::body(format, body["text"].as_str().unwrap_or_default()).to_string()
            }
            None => body.to_string(),
        };
        std::thread::scope(|scope| {
            let start = |destination: Destination, body: String| {
                let send = move || destination.send(&body).map_err(|error| error.to_string());
                std::thread::Builder::new().spawn_scoped(scope, send).map_err(|it| it.to_string())
            };
            let started: Vec<_> = recipients
                .into_iter()
                .map(|(line, format, to)| (line, to.and_then(|to| start(to, body_in(format)))))
                .collect();
            for (line, thread) in started {
                let sent =
                    thread.and_then(|it| it.join().unwrap_or(Err("its thread panicked".into())));
                let Err(error) = sent else { continue };
                let error: String =
                    masker.mask(&error).chars().take(MAX_ERROR_CHARACTERS).collect();
                warnings
                    .push(format!("the notification on line {line} was not delivered: {error}"));
            }
        });
        warnings
    }
}

/// Returns whether the plan's previous run failed, and replaces that record with the result of this run.
fn previous_failed(
    journal: Result<&Store, JournalError>,
    message: &Message,
) -> Result<bool, JournalError> {
    if !message.verdict.is_run_result() {
        return Ok(false);
    }
    let failed = message.occasions(false).contains(&Occasion::Failure);
    journal?.schedules().swap_verdict(&message.plan.id, message.dry_run, failed)
}
