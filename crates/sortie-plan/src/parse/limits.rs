//! The keys that limit where, when and how often a step runs.

use sortie_inventory::Selector;
use sortie_syntax::yaml::Node;

use crate::keys::step::{BATCHES, LOCK, RETRY, WINDOW};
use crate::model::written::{Written, WrittenRetry, WrittenWindow};
use crate::reader::{Fields, Reader, several};
use crate::uses::Role;
use crate::{Arg, FromValue, Lock};

impl Reader {
    fn constant<T: FromValue>(&mut self, node: Option<&Node>) -> Option<Arg<T>> {
        self.optional(Self::arg, node, Role::Constant)
    }

    pub(super) fn limits(&mut self, written: &mut Written, fields: &Fields) {
        written.targets = self.targets(fields.get("targets"));
        written.timeout = self.constant(fields.get("timeout"));
        self.concurrency(written, fields.get("concurrency"));
        self.retry(written, fields.get("retry"));
        written.step.busy = self.optional(Self::script, fields.get("busy"), Role::Slot);
        written.step.lock = fields.get("lock").and_then(|node| self.lock(node));

        let limits = &mut written.limits;
        match fields.get("batches") {
            Some(node) if node.as_map().is_some() => {
                let per = self.fields(node, &BATCHES).and_then(|fields| fields.get("per"));
                written.step.batch_per = self.expression(per, Role::Slot);
            }
            sizes => {
                self.not_empty(sizes);
                limits.batches = self.constant(sizes);
            }
        }
        limits.pause = self.constant(fields.get("pause"));
        limits.patience = self.constant(fields.get("patience"));
        limits.splay = self.constant(fields.get("splay"));
        limits.max_failures = self.constant(fields.get("max_failures"));
        limits.allow_failure = self.constant(fields.get("allow_failure"));

        self.only_with(fields, "pause", &["batches"]);
        self.only_with(fields, "busy", &["concurrency"]);
        self.only_with(fields, "patience", &["busy", "lock"]);
    }

    fn targets(&mut self, node: Option<&Node>) -> Option<Arg<Vec<String>>> {
        self.not_empty(node);
        let targets = self.arg::<Vec<String>>(node, Role::Constant)?;
        for (text, node) in targets.fixed().into_iter().flatten().zip(several(node)) {
            self.ok(Selector::parse_leniently(text, Some(&node.span_of(0..text.len()))));
        }
        Some(targets)
    }

    fn concurrency(&mut self, written: &mut Written, list: Option<&Node>) {
        self.not_empty(list);
        for node in several(list) {
            let (max, per) = match node.as_map().and_then(|_| self.fields(node, &WINDOW)) {
                Some(fields) => (fields.get("max"), self.expression(fields.get("per"), Role::Slot)),
                None => (Some(node), None),
            };
            if let Some(max) = self.constant(max) {
                let max = if node.as_map().is_some() { max.required() } else { max };
                written.limits.concurrency.push(WrittenWindow { max, per: per.is_some() });
                written.step.per.extend(per);
            }
        }
    }

    fn lock(&mut self, node: &Node) -> Option<Lock> {
        let Some(fields) = node.as_map().and_then(|_| self.fields(node, &LOCK)) else {
            let name = self.optional(Self::text, Some(node), Role::Slot)?;
            return Some(Lock { name, host: None, is_short: true });
        };
        let host = self.optional(Self::text, fields.get("host"), Role::Slot);
        Some(Lock { name: self.text(fields.get("name"), Role::Slot)?, host, is_short: false })
    }

    fn retry(&mut self, written: &mut Written, node: Option<&Node>) {
        let Some(node) = node else { return };
        let Some(fields) = node.as_map().and_then(|_| self.fields(node, &RETRY)) else {
            let attempts = self.constant(Some(node));
            written.retry =
                Some(WrittenRetry { attempts, is_short: true, ..WrittenRetry::default() });
            return;
        };
        written.step.retry_if = self.test(fields.get("if"), Role::Retry);
        written.step.until = self.test(fields.get("until"), Role::Retry);
        written.retry = Some(WrittenRetry {
            is_short: false,
            attempts: self.constant(fields.get("attempts")),
            delay: self.constant(fields.get("delay")),
            backoff: self.constant(fields.get("backoff")),
            max_delay: self.constant(fields.get("max_delay")),
            jitter: self.constant(fields.get("jitter")),
        });
    }
}
