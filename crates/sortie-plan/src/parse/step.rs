//! Steps and groups, and the keys that any of them takes.

use sortie_syntax::yaml::{MAX_DEPTH, Node};
use sortie_syntax::{Data, Diagnostic, Span};

use super::{Parser, title};
use crate::arg::{Size, Tag, quoted_list};
use crate::context::NAMES;
use crate::keys::step::{COMMAND, GUARDS, HANDLERS, INCLUDE, SETTINGS};
use crate::model::step::Over;
use crate::model::written::Written;
use crate::reader::{Entry, Fields, Reader, entries, first_line, several};
use crate::resolve::too_deep;
use crate::shape::Key;
use crate::uses::Role;
use crate::{Action, Body, Env, Foreach, Guards, Implied, Section, Settings, Step, WaitFor};

/// Jinja reads these as values, and never as names.
const CONSTANTS: [&str; 6] = ["true", "false", "none", "True", "False", "None"];

impl Parser<'_, '_> {
    /// Adds a step whose own keys have been read, and then the steps inside it.
    pub(super) fn add(&mut self, written: Box<Written>, fields: &Fields, steps: Option<&Node>) {
        let index = self.push(written);
        self.reader.not_empty(steps);
        self.section(index, Section::Steps, steps);
        if self.plan.steps[index].step.implied == Some(Implied::Choice) {
            self.add_candidates(index, fields);
        }
        self.on_change(index, fields);
        self.section(index, Section::OnFailure, fields.get("on_failure"));
        self.section(index, Section::Always, fields.get("always"));
    }

    pub(super) fn push(&mut self, mut written: Box<Written>) -> usize {
        let index = self.plan.steps.len();
        written.uses = std::mem::take(&mut self.reader.uses);
        if let Some(parent) = written.parent {
            self.plan.steps[parent].children.push(index);
        }
        self.plan.steps.push(*written);
        index
    }

    pub(super) fn section(&mut self, parent: usize, section: Section, list: Option<&Node>) {
        let Some(list) = list else { return };
        if self.loader.depth >= MAX_DEPTH {
            return self.reader.report(too_deep(&first_line(&list.span)));
        }
        self.loader.depth += 1;
        for node in several(Some(list)) {
            self.step(parent, section, node);
        }
        self.loader.depth -= 1;
    }

    pub(super) fn step(&mut self, parent: usize, section: Section, node: &Node) {
        if let Some(text) = node.as_str().filter(|_| !node.is_null()) {
            let command = text.lines().next().unwrap_or_default();
            return self.reader.report(
                Diagnostic::error("plan::wrong_type", "a step must be a map, but this is text")
                    .at(&node.span, "")
                    .help(format!("to run it as a command, write `- run: {command}`")),
            );
        }
        let outer = self.plan.steps[parent].step.vars;
        if let Some(wrapper) = self.wrap(node, Some(outer)) {
            let index = self.plan.steps.len();
            self.step(parent, section, &wrapper);
            return self.mark_wrapper(index);
        }
        let Some(fields) = self.reader.fields(node, self.loader.actions.step) else { return };
        let mut written = Written::new(node, node.span.clone(), &self.plan.folder);
        (written.parent, written.section) = (Some(parent), section);
        written.step.vars = self.vars(fields.get("vars"), outer);
        self.common_keys(&mut written, &fields);
        written.named_needs = fields.get("needs").map(|needs| self.reader.needs(needs));
        written.barrier = self.reader.literal(fields.get("barrier")).unwrap_or(false);
        written.once = self.reader.literal(fields.get("once")).unwrap_or(false);
        for key in ["batches", "concurrency"].into_iter().filter(|_| written.once) {
            self.reader.refuse(&fields, key, "with `once`", "put it on a group around this step");
        }

        let chosen = self.reader.action_key(&fields, self.loader.actions.keys);
        let action = chosen.as_ref().and_then(|entry| match entry.name {
            "steps" => Some(Action::Group),
            "plan" if Self::templated_path(&fields).is_some() => {
                Some(self.begin_choice(&mut written, &fields))
            }
            "plan" => self.include(&mut written, &fields),
            name => self.action(name, &fields),
        });
        written.broken = action.is_none();
        if let (Some(action), Some(entry)) = (action, &chosen) {
            self.reader.refuse_useless_keys(&fields, entry.name, &action);
            written.step.action = action;
        }
        if written.step.action.is_group() {
            written.step.span = first_line(&node.span);
        }
        self.identify(&mut written.step, &fields, chosen);
        self.add(written, &fields, fields.get("steps"));
    }

    fn identify(&mut self, step: &mut Step, fields: &Fields, action: Option<Entry>) {
        if let Some(node) = fields.get("id") {
            step.key = node.as_str().unwrap_or_default().to_owned();
            step.title = step.key.clone();
            self.declare_id(&step.key, &node.span);
        } else if let Some(Entry { name, value, .. }) = action {
            step.key = self.keys.id(name, fields.node);
            match name {
                "steps" => step.title = step.key.replace('-', " "),
                _ => title::from_action(step, name, value),
            }
        }
        if let Some(name) = fields.get("name") {
            title::from_name(step, name);
        }
    }

    fn declare_id(&mut self, id: &str, span: &Span) {
        self.reader.identifier(id, span, "a step's id");
        if id == "finally" {
            self.reader.report(
                Diagnostic::error("plan::invalid_name", "`finally` can't be a step's id")
                    .at(span, "")
                    .help("results use that id for the plan's `finally`; choose another"),
            );
        }
        let Some(&first) = self.plan.ids.get(id) else {
            self.plan.ids.insert(id.to_owned(), self.plan.steps.len());
            return;
        };
        let first = &self.plan.steps[first].node;
        self.reader.report(
            Diagnostic::error("plan::duplicate_id", format!("two steps have the id `{id}`"))
                .at(span, "used again here")
                .at(&first.get("id").unwrap_or(first).span, "first used here")
                .help("an id is unique in its file, also across groups"),
        );
    }

    /// Reads the keys that steps share with the plan itself.
    pub(super) fn common_keys(&mut self, written: &mut Written, fields: &Fields) {
        let reader = &mut self.reader;
        reader.limits(written, fields);
        written.idempotent = reader.literal(fields.get("idempotent"));
        written.parallel = reader.optional(Reader::arg, fields.get("parallel"), Role::Constant);
        reader.only_with(fields, "parallel", &["foreach"]);
        reader.only_with(fields, "as", &["foreach"]);

        let step = &mut written.step;
        let name = reader.not_blank(fields.get("name")).and_then(Node::as_str);
        step.name = name.map(|name| name.trim().to_owned());
        let tags = several(fields.get("tags")).iter().filter_map(|tag| reader.literal(Some(tag)));
        step.tags = tags.map(|Tag(word)| word).collect();
        step.sensitive = reader.literal(fields.get("sensitive")).unwrap_or(false);
        step.condition = reader.test(fields.get("if"), Role::Condition);
        step.foreach = reader.foreach(fields);
        step.guards = Guards {
            creates: reader.optional(Reader::path, fields.get("creates"), Role::Body),
            unless: reader.optional(Reader::script, fields.get("unless"), Role::Body),
            only_if: reader.optional(Reader::script, fields.get("only_if"), Role::Body),
            marker: reader.optional(Reader::path, fields.get("marker"), Role::Body),
        };
        // A map of literal values is checked as a whole below. Checking the names here gives each its own span.
        let bad_names: Vec<_> = entries(fields.get("env"))
            .filter_map(|entry| Some(Env::check_name(entry.name).err()?.at(entry.span, "")))
            .collect();
        let env = fields.get("env").filter(|env| bad_names.is_empty() && !env.is_null());
        reader.problems.extend(bad_names);
        step.settings = Settings {
            sudo: reader.optional(Reader::arg, fields.get("sudo"), Role::Body),
            env: reader.optional(Reader::arg, env, Role::Body),
            cwd: reader.optional(Reader::path, fields.get("cwd"), Role::Body),
            shell: reader.optional(Reader::text, fields.get("shell"), Role::Body),
            max_output: reader.literal(fields.get("max_output")).map(|Size(bytes)| bytes),
            delegate: reader.optional(Reader::text, fields.get("delegate"), Role::Body),
            diff: reader.literal(fields.get("diff")),
        };
    }
}

impl Reader {
    fn foreach(&mut self, fields: &Fields) -> Option<Foreach> {
        let node = fields.get("foreach")?;
        let over = match node.as_str() {
            Some(text) if !text.contains("{{") => {
                self.expression(Some(node), Role::Items).map(Over::Expr)
            }
            _ => self.data(Some(node), Role::Items).map(Over::Data),
        };
        let name = fields.get("as").and_then(Node::as_str).unwrap_or("item");
        if let Some(node) = fields.get("as")
            && self.identifier(name, &node.span, "an item's name")
            && (NAMES.contains(&name) || CONSTANTS.contains(&name))
        {
            self.report(
                Diagnostic::error(
                    "plan::invalid_name",
                    format!("`{name}` can't be an item's name"),
                )
                .at(&node.span, "")
                .help(format!(
                    "templates already have {}",
                    quoted_list(NAMES.into_iter().chain(CONSTANTS))
                )),
            );
        }
        // After an error the loop still binds its item, so that reading it is not reported too.
        let nothing = || Over::Data(Data::literal(().into(), node.span.clone()));
        Some(Foreach { over: over.unwrap_or_else(nothing), name: name.to_owned() })
    }

    fn needs(&mut self, list: &Node) -> Vec<Node> {
        let is_id = |node: &&Node| node.as_str().is_some_and(|id| !id.is_empty());
        let (ids, others): (Vec<_>, Vec<_>) = several(Some(list)).iter().partition(is_id);
        for node in others {
            self.report(
                Diagnostic::error("plan::wrong_type", "`needs` takes steps' ids")
                    .at(&node.span, ""),
            );
        }
        ids.into_iter().cloned().collect()
    }

    /// The one key of a step that names its action.
    fn action_key<'a>(&mut self, fields: &Fields<'a>, actions: &[Key]) -> Option<Entry<'a>> {
        let is_action = |entry: &Entry| actions.iter().any(|key| key.name == entry.name);
        let mut written = entries(Some(fields.node)).filter(is_action);
        match (written.next(), written.next()) {
            (Some(only), None) => return Some(only),
            (Some(first), Some(second)) => self.report(
                Diagnostic::error(
                    "plan::two_actions",
                    format!(
                        "a step has one action, but this has `{}` and `{}`",
                        first.name, second.name
                    ),
                )
                .at(second.span, "")
                .at(first.span, "")
                .help(format!("begin a new step with `- {}:`", second.name)),
            ),
            (None, _) => self.problems.extend(no_action(fields, actions)),
        }
        None
    }

    fn refuse_useless_keys(&mut self, fields: &Fields, name: &str, action: &Action) {
        let here = format!("with `{name}`");
        let names = |keys: &'static [Key]| keys.iter().map(|key| key.name);
        if !matches!(action, Action::Command(_)) {
            for key in names(COMMAND) {
                self.refuse(fields, key, &here, "only `run` and `script` take it");
            }
        }
        if name != "plan" {
            for key in names(INCLUDE) {
                self.refuse(fields, key, &here, "only a step with `plan` takes it");
            }
        }
        if action.is_group() {
            return;
        }
        for key in names(HANDLERS) {
            let help =
                "handlers belong to a group: put this step under `steps`, and them beside it";
            self.refuse(fields, key, &here, help);
        }

        let has_commands = names(GUARDS).chain(["busy", "lock"]).any(|key| fields.has(key));
        let on_controller = match action {
            Action::Print(_) | Action::Assert { .. } | Action::Approve { .. } => true,
            Action::Wait(wait) => matches!(**wait, WaitFor::Time(_)),
            _ => false,
        };
        if !has_commands && name == "plan" {
            let help = "with `inventory`, write it at the top of the included plan";
            self.refuse(fields, "delegate", &here, help);
        } else if !has_commands && on_controller {
            for key in names(SETTINGS) {
                self.discourage(fields, key, &here, "this step runs nothing on a host");
            }
        } else if !has_commands
            && matches!(action, Action::Command(command) if !matches!(command.body, Body::Script(_)))
        {
            let help = "a list is run with no shell, and a `script` by its `#!` line";
            self.discourage(fields, "shell", "here", help);
        }
        let shows_diff =
            name == "plan" || matches!(action, Action::State(call) if call.declaration.shows_diff);
        if !shows_diff && (has_commands || !on_controller) {
            self.discourage(fields, "diff", &here, "only the actions on files take it");
        }
        if matches!(action, Action::Print(_) | Action::Assert { .. }) {
            self.discourage(fields, "timeout", &here, "this step takes no time");
        }
    }
}

fn no_action(fields: &Fields, actions: &[Key]) -> Option<Diagnostic> {
    let problem = Diagnostic::error("plan::no_action", "this step has no action");
    if let Some(span) = fields.key_span("shell") {
        return Some(
            problem
                .at(span, "this only names the shell, such as `bash`")
                .help("write `run` for a command"),
        );
    }
    let actions = quoted_list(actions.iter().map(|key| key.name));
    let problem =
        problem.at(&first_line(&fields.node.span), "").help(format!("add one of {actions}"));
    // An unknown key has been reported, and is most likely the action.
    (!fields.has_unknown_key()).then_some(problem)
}
