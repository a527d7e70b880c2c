//! Puts a conflict in words: what differs, and the command for each way on.

use std::collections::BTreeSet;

use sortie_inventory::fold;
use sortie_journal::event::{Machine, StepInfo};
use sortie_plan::{Graph, INCLUDED_STEPS, StepId};
use sortie_syntax::Diagnostic;

use super::{Affected, Edit, Problem};
use crate::resume::choices::{Choices, can_be_same};
use crate::resume::decision::comparison::Comparison;

/// A message names this many steps, and a doubt offers this many successors.
const NAMED: usize = 4;

pub(super) struct Conflict<'a> {
    plan: &'a Comparison<'a>,
    problem: &'a Problem,
    in_flight: bool,
    affected: &'a Affected,
}

/// The flags of a way on, and what it does.
type Way = (Vec<String>, String);

impl<'a> Conflict<'a> {
    pub fn new(
        plan: &'a Comparison<'a>,
        ((problem, in_flight), affected): (&'a (Problem, bool), &'a Affected),
    ) -> Self {
        Self { plan, problem, in_flight: *in_flight, affected }
    }

    pub fn warning(&self) -> String {
        let (steps, hosts) = (self.steps(), self.hosts());
        let [it, does] = [self.pick("it", "they"), self.pick("does", "do")];
        match self.problem {
            Problem::AddedLate => {
                format!("the new {steps} {does} not run on {hosts}, where {}", self.ended())
            }
            Problem::ReadBeforeChange(failed) => format!(
                "{} reads the {steps}, whose result on {hosts} is kept as a record of how things were \
                 before a change; `--redo {}` reads again",
                self.title(*failed),
                self.keys(&self.affected.steps)
            ),
            Problem::OtherMachine { .. } => {
                format!("{hosts} is now another machine, and gets only the steps that are left")
            }
            Problem::EditedAfterEntry(_) => {
                format!("{}, and goes on there whatever its `if` says", self.message())
            }
            _ if self.in_flight => {
                format!("the {steps} {}; what was sent to {hosts} is collected", self.what())
            }
            _ => format!("the {steps} {}; what {it} did on {hosts} is kept", self.what()),
        }
    }

    pub fn refusal(&self, choices: &Choices) -> Diagnostic {
        let mut error = Diagnostic::error(self.code(), self.message());
        let successors =
            if let Problem::Doubtful(steps) = self.problem { steps } else { &BTreeSet::new() };
        let own = self
            .affected
            .steps
            .iter()
            .filter(|&&step| self.plan.now.has(step) && step != Graph::ROOT);
        for (&step, label) in own
            .map(|it| (it, ""))
            .chain(successors.iter().map(|it| (it, "this may be it")))
            .take(NAMED)
        {
            error = error.at(&self.plan.today.program[step].span, label);
        }
        let mut help = self.difference();
        for (flags, effect) in self.ways() {
            let command = choices.command(&flags.iter().map(String::as_str).collect::<Vec<_>>());
            help += &format!("{effect}:\n  {command}\n");
        }
        error.help(help + self.other_way() + choices.reminder())
    }

    fn code(&self) -> &'static str {
        match self.problem {
            Problem::Edited(_)
            | Problem::EditedAfterEntry(_)
            | Problem::OtherAction
            | Problem::ReadBeforeChange(_)
            | Problem::ReadsRedone(_) => "resume::edited",
            Problem::Removed | Problem::Doubtful(_) | Problem::Returned => "resume::removed",
            Problem::Moved { .. }
            | Problem::Reshaped
            | Problem::Unreachable
            | Problem::AddedLate => "resume::moved",
            Problem::InRestartingGroup(_) => "resume::restart",
            Problem::Masked => "resume::masked",
            Problem::StillRunning => "resume::running",
            Problem::OtherMachine { .. } => "resume::host_changed",
        }
    }

    fn message(&self) -> String {
        let (steps, hosts, has) = (self.steps(), self.hosts(), self.pick("has", "have"));
        match self.problem {
            Problem::EditedAfterEntry(_) => {
                format!("the {steps} was edited after it began on {hosts}")
            }
            Problem::Masked => format!(
                "the output of the {steps} on {hosts} is still needed, but the journal holds it masked"
            ),
            Problem::StillRunning => format!("the {steps} may still be running on {hosts}"),
            Problem::Unreachable => {
                format!("the {steps} would never run on {hosts}, where {}", self.ended())
            }
            Problem::OtherMachine { .. } => {
                format!("{hosts} is not the machine that the finished steps ran on")
            }
            _ if self.in_flight => {
                format!("the {steps} {has} a command in flight on {hosts}, and {}", self.what())
            }
            _ => format!("the {steps} {has} already run on {hosts}, and {}", self.what()),
        }
    }

    /// What has become of the steps since.
    fn what(&self) -> String {
        let (was, is) = (self.pick("was", "were"), self.pick("is", "are"));
        match self.problem {
            Problem::Edited(edits) => describe_edits(edits, was, self.pick("depends", "depend")),
            Problem::ReadsRedone(step) => {
                format!("read the result of {}, which now runs again", self.title(*step))
            }
            Problem::Removed => format!("{was} edited or removed since"),
            Problem::Doubtful(_) => "may have become one of the new steps".to_owned(),
            Problem::Returned => format!("{was} removed for an earlier resume, but may be back"),
            Problem::Moved { to_other_hosts: true, .. } => {
                format!("gained or lost {} `targets` since", self.pick("its", "their"))
            }
            Problem::Moved { .. } => format!("{was} moved since"),
            Problem::Reshaped => format!("{was} moved into or out of a `foreach` since"),
            Problem::InRestartingGroup(Graph::ROOT) => {
                "the plan's handlers may have undone that".to_owned()
            }
            Problem::InRestartingGroup(group) => {
                format!("the handlers of {} may have undone that", self.title(*group))
            }
            _ => format!("{is} now another action"),
        }
    }

    fn difference(&self) -> String {
        let machine = |it: &Machine| {
            it.key.iter().fold(it.address.clone(), |text, key| format!("{text}, {key}"))
        };
        match self.problem {
            Problem::Edited(edits) | Problem::EditedAfterEntry(edits) => match edits.first() {
                Some(Edit::Text(lines)) if !lines.is_empty() => {
                    format!("this has changed:\n{lines}")
                }
                _ => String::new(),
            },
            Problem::OtherMachine { then, now } => {
                format!("this has changed:\n- {}\n+ {}\n", machine(then), machine(now))
            }
            Problem::Removed | Problem::Doubtful(_) => {
                let removed =
                    self.affected.steps.iter().take(NAMED).map(|&step| self.plan.info(step));
                let lines = |source: &str| {
                    source.lines().map(|line| format!("- {line}\n")).collect::<String>()
                };
                removed
                    .map(|it| {
                        format!("this was at {}:{}:\n{}", it.file, it.line, lines(&it.source))
                    })
                    .collect()
            }
            _ => String::new(),
        }
    }

    fn ways(&self) -> Vec<Way> {
        let way = |flags: &[&str], effect: &str| {
            (flags.iter().map(|&it| it.to_owned()).collect(), effect.to_owned())
        };
        let (own, it) = (self.keys(&self.affected.steps), self.pick("it", "them"));
        let keep = way(
            &["--keep", &own],
            &format!("to keep what has run, and go on without running {it} there again"),
        );
        let redo = way(&["--redo", &own], &format!("to run {it} again"));
        let accept =
            way(&["--accept-edits"], "to keep what has run, here and for every other edit");
        match self.problem {
            Problem::EditedAfterEntry(_) => {
                vec![way(&["--accept-edits"], "to go on there, whatever its `if` says")]
            }
            Problem::Edited(_) | Problem::ReadsRedone(_) => vec![keep, redo, accept],
            Problem::Removed if !self.in_flight => {
                vec![way(&["--accept-edits"], "to go on, and leave what has run as it is")]
            }
            Problem::Doubtful(successors) => {
                let old = self.affected.steps.first().copied().unwrap_or(Graph::ROOT);
                let (old_key, old) = (self.plan.old_key(old), self.plan.info(old));
                let mut alike: Vec<_> = successors.iter().map(|&new| self.plan.info(new)).collect();
                alike.retain(|new| can_be_same(old, new));
                alike.sort_by_key(|new| new.fingerprint != old.fingerprint);
                let same = alike.into_iter().take(NAMED).map(|new| {
                    let StepInfo { key, title, line, .. } = new;
                    let effect = format!("if `{}` has become `{title}`, at line {line}", old.title);
                    way(&["--same", &format!("{old_key}={key}")], &effect)
                });
                let new = way(
                    &["--accept-edits", "--redo", &self.keys(successors)],
                    "if what is new should run",
                );
                same.chain((!self.in_flight).then_some(new)).collect()
            }
            Problem::OtherMachine { .. } => {
                let names: Vec<_> =
                    self.affected.hosts.iter().map(|&host| self.plan.host_name(host)).collect();
                let restart = way(&["--restart", &names.join(",")], "to start it from the top");
                vec![restart, way(&["--accept-edits"], "to give it only the steps that are left")]
            }
            Problem::Unreachable => {
                vec![way(&["--redo", &own], &format!("to run {it} there all the same"))]
            }
            Problem::Removed | Problem::StillRunning => Vec::new(),
            problem if problem.yields_to_keep() => vec![keep, redo],
            _ => vec![redo],
        }
    }

    fn other_way(&self) -> &'static str {
        match self.problem {
            Problem::StillRunning => {
                "resume without that flag, which waits for its result, or stop it with `sortie cancel --kill`"
            }
            Problem::Masked => {
                "or mark it `idempotent: true`, if it is always safe to run again\n\
                 or give its value to the steps that read it in some other way"
            }
            Problem::Doubtful(_) if !self.in_flight => {
                "or give an `id` to each step that is really new"
            }
            Problem::InRestartingGroup(_)
            | Problem::OtherMachine { .. }
            | Problem::ReadsRedone(_) => "or start a new run",
            Problem::Removed if self.in_flight => {
                "undo that change and resume, so that the host is asked what became of the command"
            }
            _ if self.in_flight => {
                "or undo that change and resume, so that the host is asked what became of the command"
            }
            _ => "or undo that change, or start a new run",
        }
    }

    fn ended(&self) -> String {
        let is_looped = |&step: &StepId| self.plan.now.loops(step).next().is_some();
        let items = if self.affected.steps.iter().any(is_looped) { " for some items" } else { "" };
        format!("{} list of steps has ended{items}", self.pick("its", "their"))
    }

    fn keys(&self, steps: &BTreeSet<StepId>) -> String {
        steps.iter().map(|&it| &*self.plan.info(it).key).collect::<Vec<_>>().join(",")
    }

    fn title(&self, step: StepId) -> String {
        format!("`{}`", self.plan.info(step).title)
    }

    fn steps(&self) -> String {
        let steps = &self.affected.steps;
        let mut titles: Vec<_> = steps.iter().take(NAMED).map(|&step| self.title(step)).collect();
        titles.extend((steps.len() > NAMED).then(|| format!("{} more", steps.len() - NAMED)));
        format!("{} {}", self.pick("step", "steps"), and_list(titles))
    }

    fn hosts(&self) -> String {
        fold(self.affected.hosts.iter().map(|&host| self.plan.host_name(host)))
    }

    fn pick(&self, singular: &'static str, plural: &'static str) -> &'static str {
        if self.affected.steps.len() == 1 { singular } else { plural }
    }
}

fn describe_edits(edits: &[Edit], was: &str, depends: &str) -> String {
    let names = edits.iter().filter_map(|edit| match edit {
        Edit::Text(_) => None,
        Edit::File(path) => Some(format!("the file {}", path.display())),
        Edit::Input(name) if name == INCLUDED_STEPS => Some("the included plan".to_owned()),
        Edit::Input(name) if name == "hosts" => Some("the inventory".to_owned()),
        Edit::Input(name) => Some(format!("`{name}`")),
    });
    let names: Vec<_> = names.collect();
    let has = if names.len() == 1 { "has" } else { "have" };
    let own = matches!(edits.first(), Some(Edit::Text(_))).then(|| format!("{was} edited since"));
    let others = (!names.is_empty())
        .then(|| format!("{depends} on {}, which {has} changed", and_list(names)));
    own.into_iter().chain(others).collect::<Vec<_>>().join(", and ")
}

fn and_list(mut words: Vec<String>) -> String {
    let last = words.pop().unwrap_or_default();
    if words.is_empty() { last } else { format!("{} and {last}", words.join(", ")) }
}
