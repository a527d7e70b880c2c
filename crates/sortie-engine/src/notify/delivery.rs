//! Finds who wants a message, and gets it to them all at once.

mod chat;

use std::collections::HashSet;
use std::path::Path;

use serde_json::Value as Json;
use sortie_plan::{ChatFormat, Contexts, Graph, Occasion, Recipient, ScopeId, Site};

use super::message::Message;
use super::send::Address;
use crate::mask::Masker;
use sortie_journal::Store;

/// How much of a recipient's complaint a warning repeats.
const COMPLAINT_CHARACTERS: usize = 500;

/// The recipients that have had some news, so that each gets it once however many plans name them.
#[derive(Default)]
pub(crate) struct Told(HashSet<Address>);

pub(super) struct Delivery {
    body: Json,
    /// The line of each entry in its plan, its format, and its address or why it has none.
    recipients: Vec<(usize, Option<ChatFormat>, Result<Address, String>)>,
    warnings: Vec<String>,
}

impl Delivery {
    pub fn new(
        contexts: &Contexts,
        masker: &Masker,
        state_dir: Option<&Path>,
        message: &Message,
        told: &mut Told,
    ) -> Self {
        let mut warnings = Vec::new();
        let had_failed = previous_failed(state_dir, message).unwrap_or_else(|error| {
            warnings.push(format!("can't tell whether the plan's previous run failed: {error}"));
            false
        });
        let occasions = message.occasions(had_failed);
        let program = contexts.program();
        let context = contexts.at(Site::new(Graph::ROOT, program.inventory.localhost()));
        let address = |recipient: &Recipient| match recipient {
            Recipient::Webhook(url) => {
                url.render(&context).inspect(|url| masker.add(url)).map(Address::Webhook)
            }
            Recipient::Run(script) => script.render(&context).map(|script| Address::Script {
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
                    address(&notify.to).map_err(|fault| fault.message),
                )
            })
            .filter(|(_, _, address)| address.clone().ok().is_none_or(|new| told.0.insert(new)))
            .collect();
        // Only now does the masker know the URLs.
        Self { body: message.body(&occasions, masker), recipients, warnings }
    }

    /// Blocks until each recipient has it or has been given up on. Returns the warnings.
    pub fn send(self, masker: &Masker) -> Vec<String> {
        let Self { body, recipients, mut warnings } = self;
        let body_in = |format: Option<ChatFormat>| match format {
            Some(format) => {
                chat::body(format, body["text"].as_str().unwrap_or_default()).to_string()
            }
            None => body.to_string(),
        };
        std::thread::scope(|scope| {
            let start = |address: Address, body: String| {
                let send = move || address.send(&body).map_err(|error| error.to_string());
                std::thread::Builder::new().spawn_scoped(scope, send).map_err(|it| it.to_string())
            };
            let started: Vec<_> = recipients
                .into_iter()
                .map(|(line, format, to)| (line, to.and_then(|to| start(to, body_in(format)))))
                .collect();
            for (line, thread) in started {
                let sent = thread.and_then(|it| it.join().unwrap_or(Err("it broke off".into())));
                let Err(fault) = sent else { continue };
                let fault: String =
                    masker.mask(&fault).chars().take(COMPLAINT_CHARACTERS).collect();
                warnings
                    .push(format!("the notification on line {line} was not delivered: {fault}"));
            }
        });
        warnings
    }
}

/// Whether the plan's previous run failed. This one then takes its place.
fn previous_failed(state_dir: Option<&Path>, message: &Message) -> Result<bool, crate::Error> {
    if !message.verdict.is_a_result() {
        return Ok(false);
    }
    let failed = message.occasions(false).contains(&Occasion::Failure);
    Ok(Store::open(state_dir)?.swap_verdict(&message.plan.id, message.dry_run, failed)?)
}
