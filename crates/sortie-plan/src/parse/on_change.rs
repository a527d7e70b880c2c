//! `on_change`, which becomes a guarded group at the end of its group's steps.

use sortie_syntax::yaml::{Kind, Node, Style};
use sortie_syntax::{Data, Expr};

use super::Parser;
use crate::keys::step::{COMMAND, INCLUDE, SETTINGS};
use crate::model::vars::VarView;
use crate::model::written::Written;
use crate::reader::Fields;
use crate::{Implied, Section};

/// These can skip a step in the run that has to make up for its handlers.
const SKIPPING: [&str; 3] = ["creates", "unless", "only_if"];
/// These stay with an action, with a loop's items, and with a step that one host runs.
#[rustfmt::skip]
const OF_THE_WORK: [&str; 12] = [
    "foreach", "as", "parallel", "once", "retry", "timeout", "marker", "allow_failure", "idempotent", "sensitive",
    "on_failure", "always",
];

impl Parser<'_, '_> {
    /// Returns a group that has the step's `on_change` and limits, and the rest of the step as its only step. Returns
    /// `None` if the handlers can simply follow the step's own steps. `outer` is `None` for the plan itself.
    pub(super) fn wrap(&self, node: &Node, outer: Option<VarView>) -> Option<Node> {
        node.get("on_change")?;
        let has = |key: &str| node.get(key).is_some();
        let actions = self.loader.actions.keys.iter().map(|key| key.name);
        let action =
            actions.filter(|&key| outer.is_some() || key == "steps").find(|key| has(key))?;
        let vars = (node.get("vars").filter(|_| outer.is_some()), outer.unwrap_or_default());
        let reads = |key: &str, root: &str| {
            let Some(value) = node.get(key) else { return false };
            let reads = match key {
                "if" => Expr::parse(value).ok().map(|it| it.references().to_vec()),
                _ => Data::parse(value).ok().map(|it| it.references().to_vec()),
            };
            self.may_read(&reads.unwrap_or_default(), root, vars)
        };
        let item = has("foreach").then(|| node.get("as").and_then(Node::as_str).unwrap_or("item"));

        let is_action = !matches!(action, "steps" | "plan") || outer.is_some() && has("inventory");
        let is_apart = is_action || has("foreach") || outer.is_some() && has("once");
        // `always` must follow the handlers, and must not run if the group is skipped.
        let may_skip = (SKIPPING.into_iter().any(has) || reads("if", "steps")) && !has("always");
        if !is_apart && !may_skip {
            return None;
        }
        let is_inner = |key: &str| match key {
            "id" => outer.is_some(),
            "if" if reads(key, "steps") => true,
            _ if key == action || SKIPPING.contains(&key) => true,
            _ if key == "if" || SETTINGS.iter().any(|it| it.name == key) => {
                item.is_some_and(|item| reads(key, item))
            }
            _ if COMMAND.iter().chain(INCLUDE).any(|it| it.name == key) => outer.is_some(),
            _ => is_apart && OF_THE_WORK.contains(&key),
        };
        let entries = node.as_map()?.iter().cloned();
        let (mut inner, mut around): (Vec<_>, Vec<_>) =
            entries.partition(|(key, _)| is_inner(key.as_str().unwrap_or_default()));
        inner.extend(around.iter().filter(|(key, _)| key.as_str() == Some("name")).cloned());
        let with = |kind| Node { kind, ..node.clone() };
        let steps = with(Kind::List([with(Kind::Map(inner.into()))].into()));
        around.push((Node::scalar("steps", Style::Plain, node.span.clone()), steps));
        Some(with(Kind::Map(around.into())))
    }

    /// Notes that [`Parser::wrap`] made `group`, which is then shown as the step that it holds.
    pub(super) fn mark_wrapper(&mut self, group: usize) {
        let steps = &mut self.plan.steps;
        let Some(&inner) = steps[group].children.first() else { return };
        let (from, to) = if group == 0 { (group, inner) } else { (inner, group) };
        steps[to].step.title = steps[from].step.title.clone();
        steps[to].step.title_is_template = steps[from].step.title_is_template;
        steps[group].step.implied = Some(Implied::Wrapper);
    }

    pub(super) fn on_change(&mut self, group: usize, fields: &Fields) {
        let (Some(list), Some(span)) = (fields.get("on_change"), fields.key_span("on_change"))
        else {
            return;
        };
        if list.as_list().is_some_and(<[Node]>::is_empty) {
            return;
        }
        let owner = &self.plan.steps[group].step;
        let mut handlers = Written::new(list, span.clone(), &self.plan.folder);
        handlers.parent = Some(group);
        handlers.step.key = format!("{}-on_change", if group == 0 { "plan" } else { &owner.key });
        handlers.step.title = "on_change".to_owned();
        handlers.step.implied = Some(Implied::OnChange);
        handlers.step.vars = owner.vars;
        let index = self.push(handlers);
        self.section(index, Section::Steps, Some(list));
    }
}
