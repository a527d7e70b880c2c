//! Lists what is written on a step, for one host and item.

use std::sync::Arc;

use sortie_actions::{holds_private_key, is_private_mode};
use sortie_plan::{
    Action, ActionCall, Arg, Body, Command, FromValue, Given, Graph, Mode, Optional, Recipient,
    Schedule, ScopeId, SecretSource, Site, SourceKind, Step, WaitFor, When, WrittenValue,
    format_duration, local_path,
};
use sortie_syntax::mask::MASK;
use sortie_syntax::{Data, Expr, Script, Text, value};

use super::Field;
use super::field::{Evaluator, Template};
use super::files::{Upload, is_private};
use super::project_paths::ProjectPaths;

/// The fields of one task, as they are collected.
pub(super) struct TaskFields<'a, 'p> {
    pub evaluator: &'a mut Evaluator<'p>,
    pub paths: &'a ProjectPaths,
    pub site: &'a Site,
    pub fields: Vec<Arc<Field>>,
    pub upload: Option<Upload>,
    pub has_unknown_lookups: bool,
    /// Whether the content of the task's files is shown. With None, only private files are hidden.
    pub diff: Option<bool>,
}

impl TaskFields<'_, '_> {
    pub fn fill(&mut self) {
        let program = self.evaluator.program;
        let step = &program[self.site.step];
        self.common_keys(step);
        self.action(step);
        if step.sensitive {
            self.plain("sensitive", true);
        }
        self.expression("retry.if", &step.retry_if);
        self.expression("retry.until", &step.until);
        if self.site.step == Graph::ROOT {
            self.header(ScopeId::ROOT);
            self.triggers();
        }
    }

    fn add(&mut self, name: &str, template: Template) {
        self.fields.push(self.evaluator.render(name, template, self.site));
    }

    fn plain(&mut self, name: &str, value: impl ToString) {
        self.fields.push(self.evaluator.plain(name, value));
    }

    fn text(&mut self, name: &str, text: &Text) {
        self.add(name, Template::Text(text));
    }

    /// Leaves out a key that is not set.
    fn add_if_set(&mut self, name: &str, key: &impl Optional, template: Option<Template>) {
        let Some(template) = template else { return };
        let field = self.evaluator.render(name, template, self.site);
        let may_be_none = field.error.is_some() || field.value.trim() == "null";
        if !may_be_none || !matches!(key.if_set(&self.evaluator.context(self.site)), Ok(None)) {
            self.fields.push(field);
        }
    }

    fn optional(&mut self, name: &str, text: &Option<Text>) {
        self.add_if_set(name, text, text.as_ref().map(Template::Text));
    }

    fn script(&mut self, name: &str, script: &Option<Script>) {
        self.add_if_set(name, script, script.as_ref().map(Template::Script));
    }

    fn arg<T: FromValue>(&mut self, name: &str, arg: &Option<Arg<T>>) {
        self.add_if_set(name, arg, arg.as_ref().map(|arg| Template::Data(arg.data())));
    }

    fn expression<'e>(&mut self, name: &str, expressions: impl IntoIterator<Item = &'e Expr>) {
        for expression in expressions {
            self.fields.push(self.evaluator.expression(name, expression, self.site));
        }
    }

    /// Adds a selector of one host, shown as that host.
    fn host(&mut self, name: &str, selector: Option<&Text>) {
        let Some(selector) = selector else { return };
        let text = selector.render(&self.evaluator.context(self.site));
        match text.and_then(|text| self.evaluator.contexts.delegate(&text, selector.span())) {
            Ok(host) => self.plain(name, self.evaluator.program.inventory.name(host)),
            Err(_) => self.add_if_set(name, selector, Some(Template::Text(selector))),
        }
    }

    /// Adds each entry of a map as a field of its own.
    fn entries(&mut self, name: &str, data: &Data) {
        match data {
            Data::Map { entries, .. }
                if entries.iter().all(|(key, _)| key.as_literal().is_some()) =>
            {
                for (key, entry) in entries.iter() {
                    self.entry(&format!("{name}.{}", key.source()), entry);
                }
            }
            Data::Literal(map, _) => {
                for key in map.try_iter().into_iter().flatten() {
                    self.plain(
                        &format!("{name}.{key}"),
                        value::display(&map.get_item(&key).unwrap_or_default()),
                    );
                }
            }
            _ => self.entry(name, data),
        }
    }

    fn entry(&mut self, name: &str, data: &Data) {
        match data {
            Data::Text(text) => self.add_if_set(name, text, Some(Template::Data(data))),
            _ => self.add(name, Template::Data(data)),
        }
    }

    /// Adds the keys that any step may have.
    fn common_keys(&mut self, step: &Step) {
        for per in step.per.iter().chain(&step.batch_per) {
            match per.evaluate(&self.evaluator.context(self.site)) {
                Ok(key) => self.plain("per", value::display(&key)),
                Err(_) => self.expression("per", [per]),
            }
        }
        self.script("busy", &step.busy);
        if let Some(lock) = &step.lock {
            self.add_if_set("lock", &lock.name, Some(Template::Text(&lock.name)));
            self.host("lock.host", lock.host.as_ref());
        }
        let (settings, guards) = (&step.settings, &step.guards);
        self.host("delegate", settings.delegate.as_ref());
        self.arg("sudo", &settings.sudo);
        settings.env.iter().for_each(|env| self.entries("env", env.data()));
        self.optional("cwd", &settings.cwd);
        self.optional("shell", &settings.shell);
        settings.diff.iter().for_each(|diff| self.plain("diff", diff));
        self.optional("marker", &guards.marker);
        self.optional("creates", &guards.creates);
        self.script("unless", &guards.unless);
        self.script("only_if", &guards.only_if);
    }

    fn action(&mut self, step: &Step) {
        match &step.action {
            Action::Group | Action::Ping | Action::Reconnect => {}
            Action::Plan { scope } => {
                let scope_of_plan = &self.evaluator.program[*scope];
                self.plain("plan", self.paths.name(&scope_of_plan.plan.path));
                // A param that is known already shows in the steps that read it.
                for (name, data) in scope_of_plan.arguments() {
                    let field = self.evaluator.render(
                        &format!("with.{name}"),
                        Template::Data(data),
                        self.site,
                    );
                    self.fields.extend(field.decided_at_run_time.then_some(field));
                }
                self.header(*scope);
            }
            Action::PlanWithInventory { plan, with, inventory } => {
                self.plain("plan", self.paths.name(&plan.path));
                self.add("inventory", Template::Data(inventory));
                with.iter().for_each(|(name, data)| {
                    self.add(&format!("with.{name}"), Template::Data(data))
                });
            }
            Action::Command(command) => self.command(step, command),
            Action::State(call) => self.state_action(step, call),
            Action::Wait(wait) => self.wait(wait),
            Action::Reboot { command } => self.script("command", command),
            Action::Print(data) => self.add("print", Template::Data(data)),
            Action::Assert { that, message } => {
                self.expression("that", that);
                self.optional("message", message);
            }
            Action::Approve { question, by } => {
                self.text("approve", question);
                if *by == sortie_plan::Approver::Others {
                    self.plain("by", by);
                }
            }
        }
    }

    fn command(&mut self, step: &Step, command: &Command) {
        match &command.body {
            Body::Script(script) => self.add("run", Template::Script(script)),
            Body::Argv(words) => self.add("run", Template::Words(words)),
            Body::File { src, args } => {
                self.text("script", src);
                self.local_source(step, None);
                self.add_if_set("args", args, args.as_ref().map(Template::Words));
            }
        }
        self.optional("stdin", &command.stdin);
        if command.ok_codes != [0] {
            self.plain("ok_codes", format!("{:?}", command.ok_codes));
        }
        self.expression("fail_if", &command.fail_if);
        self.expression("changed_if", &command.changed_if);
        command.parse.iter().for_each(|format| self.plain("parse", format));
        match (command.read_only, step.idempotent) {
            (true, _) => self.plain("read_only", true),
            (false, true) => self.plain("idempotent", true),
            (false, false) => {}
        }
    }

    fn state_action(&mut self, step: &Step, call: &ActionCall) {
        for argument in call.previewed() {
            let template = match &argument.value {
                WrittenValue::Text(text) => Template::Text(text),
                WrittenValue::Script(script) => Template::Script(script),
                WrittenValue::Typed(arg) => Template::Data(arg.data()),
            };
            self.add_if_set(&call.preview_name(argument), argument, Some(template));
        }
        if step.action.local_source().is_some() || call.file_content().is_some() {
            self.file_content(step, call);
        }
    }

    /// Notes the local file or folder that the step sends, if it sends one.
    fn local_source(&mut self, step: &Step, exclusions: Option<&Arg<Vec<String>>>) {
        let Some((src, _)) = step.action.local_source() else { return };
        let context = self.evaluator.context(self.site);
        let exclude = exclusions.and_then(|arg| arg.get(&context).ok()).unwrap_or_default();
        self.upload = Some(match src.render(&context) {
            Ok(written) => Upload::Known { path: local_path(&step.folder, &written), exclude },
            Err(_) => Upload::undecided(&step.folder, src.source()),
        });
    }

    /// Shows the text that the step renders into a file, unless the file is private.
    fn file_content(&mut self, step: &Step, call: &ActionCall) {
        self.local_source(step, call.exclusions());
        let mode = call.typed::<Mode>().map(|mode| mode.if_set(&self.evaluator.context(self.site)));
        // A mode that only the run knows may be private.
        if !mode.unwrap_or(Ok(None)).is_ok_and(|mode| {
            mode.is_none_or(|mode| !is_private_mode(mode.apply(0o644, false), false))
        }) {
            self.diff.get_or_insert(false);
        }
        let (evaluator, site) = (&mut *self.evaluator, self.site);
        let is_template = matches!(step.action.local_source(), Some((_, SourceKind::Template)));
        let content = match (call.file_content().or(call.template.as_ref()), &self.upload) {
            (Some(text), _) => evaluator.render("content", Template::Text(text), site),
            (None, Some(Upload::Known { path, .. })) if is_template => {
                evaluator.render_file("content", path, site)
            }
            _ => return,
        };
        let (program, template) = (evaluator.program, call.seen_template());
        let reads = template.map(|text| program.reads_of(site.step, text)).unwrap_or_default();
        let variables = program.variable_reads(step.scope, &reads);
        let reads_vault = variables.is_secret;
        self.has_unknown_lookups = content.decided_at_run_time
            && (variables.unnamed.files || template.is_some_and(|it| it.unnamed().files));
        let is_private = || {
            let source = self.upload.as_ref().and_then(Upload::path);
            source.is_some_and(|source| is_private(source, source))
                || [&content.value]
                    .into_iter()
                    .chain(content.reads.values())
                    .any(|text| holds_private_key(text))
        };
        self.fields.push(match self.diff {
            _ if step.sensitive => content.hidden(),
            // The decrypted value went into the text in a form that the masker does not know.
            _ if reads_vault && !content.decided_at_run_time && !content.value.contains(MASK) => {
                content.made_private()
            }
            Some(true) => content,
            None if !is_private() => content,
            _ => content.made_private(),
        });
    }

    fn wait(&mut self, wait: &WaitFor) {
        match wait {
            WaitFor::Time(time) => self.add("wait", Template::Data(time.data())),
            WaitFor::Port { port, host } => {
                self.add("port", Template::Data(port.data()));
                self.optional("host", host);
            }
            WaitFor::Url { url, status } => {
                self.text("url", url);
                self.arg("status", status);
            }
            WaitFor::Path(path) => self.text("path", path),
            WaitFor::Command(script) => self.add("command", Template::Script(script)),
            WaitFor::Ssh => self.plain("ssh", true),
        }
    }

    /// Adds the sources of a plan file's secrets, and its outputs.
    fn header(&mut self, scope: ScopeId) {
        let scope = &self.evaluator.program[scope];
        for (name, secret) in &scope.secrets {
            let from = match &secret.from {
                SecretSource::Env(variable) => format!("env {variable}"),
                SecretSource::File(path) => format!("file {}", self.paths.name(path)),
                SecretSource::Command(command) => format!("command {command}"),
                SecretSource::Age(path) => format!("age {}", self.paths.name(path)),
            };
            self.plain(&format!("secrets.{name}"), from);
        }
        for (name, data) in &scope.outputs {
            self.plain(&format!("outputs.{name}"), value::display(&data.as_written()));
        }
    }

    /// Adds the plan's schedules and notifications. They do not depend on a host, so they are shown as written.
    fn triggers(&mut self) {
        let program = self.evaluator.program;
        for notify in &program.notify {
            let when: Vec<String> = notify.when.iter().map(ToString::to_string).collect();
            let to = match &notify.to {
                Recipient::Webhook(url) => format!("webhook {}", url.source()),
                Recipient::Run(script) => format!("run {}", script.source()),
            };
            let format = notify.format.map(|format| format!(" as {format}")).unwrap_or_default();
            self.plain("notify", format!("on {}: {to}{format}", when.join(", ")));
        }
        for entry in &program[ScopeId::ROOT].plan.schedule {
            self.plain("schedule", schedule(entry));
        }
    }
}

fn schedule(entry: &Schedule) -> String {
    let when = match &entry.when {
        When::Cron { text, .. } => {
            format!("cron {text} in {}", entry.timezone.iana_name().unwrap_or("UTC"))
        }
        When::Every(period) => format!("every {}", format_duration(*period)),
    };
    let mut parts =
        vec![when, format!("overlap {}", entry.overlap), format!("catch_up {}", entry.catch_up)];
    parts.extend(
        (!entry.jitter.is_zero()).then(|| format!("jitter {}", format_duration(entry.jitter))),
    );
    parts.extend(entry.dry_run.then(|| "dry_run".to_owned()));
    parts.extend(entry.params.iter().map(|(name, given)| match given {
        Given::Text(text) => format!("{name}={text}"),
        Given::Typed(typed) | Given::Stored(typed) => format!("{name}={}", value::display(typed)),
    }));
    parts.join(", ")
}
