//! What the operator has decided with the flags of `resume`.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use sortie_inventory::Selector;
use sortie_journal::event::{PendingFlags, StepInfo};
use sortie_plan::{HostId, Program, StepId};
use sortie_project::{Options, ResumeOptions};
use sortie_syntax::Diagnostic;
use sortie_syntax::shell::quote_all;

use super::versions::{Number, Versions};

#[derive(Clone, Default)]
pub(crate) struct Choices {
    /// This is empty for a new run.
    pub run: String,
    /// What a command needs to find the run's journal.
    pub journal_flag: String,
    pub flags: ResumeOptions,
    /// Nobody is there to decide, so the recorded plan is used, and earlier failures still count.
    pub unattended: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum StepChoice {
    Redo,
    Keep,
}

impl Choices {
    pub fn is_resume(&self) -> bool {
        !self.run.is_empty()
    }

    /// Adds what an earlier resume asked of an included plan, and did not get to.
    pub fn and_pending(&self, pending: PendingFlags) -> Self {
        let mut choices = self.clone();
        choices
            .flags
            .redo
            .extend(pending.redo.into_iter().filter(|it| !self.flags.keep.contains(it)));
        choices.flags.restart.extend(pending.restart);
        choices
    }

    /// A refusal's commands can't repeat a secret param, and leave out the flags that decide nothing.
    pub fn reminder(&self) -> &'static str {
        let Options { params, concurrency, max_failures, .. } = &self.flags.options;
        match params.is_empty() && concurrency.is_none() && max_failures.is_none() {
            true => "",
            false => "\ngive your params and limits again with any of these commands",
        }
    }

    /// The command that resumes the run with the choices so far, and with `more`.
    pub fn command(&self, more: &[&str]) -> String {
        let flags = &self.flags;
        let switches = [
            ("--even-if-superseded", flags.even_if_superseded),
            ("--rerun-unknown", flags.rerun_unknown),
            ("--accept-edits", flags.accept_edits && !more.contains(&"--accept-edits")),
        ];
        let same: Vec<_> = flags.same.iter().map(|(old, new)| format!("{old}={new}")).collect();
        // A step can't be both kept and redone, so the later choice replaces the earlier.
        let chosen = more.windows(2).filter(|pair| ["--redo", "--keep"].contains(&pair[0]));
        let chosen: Vec<_> = chosen.flat_map(|pair| pair[1].split(',')).collect();
        let [redo, keep] = [&flags.redo, &flags.keep].map(|steps| {
            steps.iter().filter(|it| !chosen.contains(&it.as_str())).cloned().collect::<Vec<_>>()
        });
        let lists = [
            ("--same", &same),
            ("--redo", &redo),
            ("--keep", &keep),
            ("--restart", &flags.restart),
        ];
        let mut words = vec!["sortie", "resume", &self.run];
        words.extend(switches.into_iter().filter(|(_, is_set)| *is_set).map(|(flag, _)| flag));
        words.extend(lists.iter().flat_map(|(flag, list)| list.iter().flat_map(|it| [*flag, it])));
        quote_all(words.into_iter().chain(more.iter().copied())) + &self.journal_flag
    }

    /// The pairs of `--same` that are about this plan. `program` is today's, and `today` describes it.
    pub(super) fn same_steps(
        &self,
        versions: &Versions,
        program: &Program,
        today: &[StepInfo],
    ) -> Result<Vec<(Number, usize)>, Diagnostic> {
        let (prefix, mut pairs) = (&*today[0].key, Vec::<(Number, usize)>::new());
        for (old, new) in &self.flags.same {
            let flag = format!("--same {old}={new}");
            let wrong = |why: &str| unusable(&flag, why);
            let new = match find_steps(program, today, new, &flag)?[..] {
                [] => continue,
                [step] => step.index(),
                _ => return Err(wrong("several steps have that name now; give its key")),
            };
            let named = versions.in_order().filter(|&number| {
                let step = &versions.steps[number];
                old.strip_prefix(prefix) == Some(&step.key) || step.info.title == *old
            });
            let old = match named.collect::<Vec<_>>()[..] {
                [] => return Err(wrong(&format!("the run has no step `{old}`"))),
                [number] => number,
                _ => return Err(wrong("several steps had that name; give its key")),
            };
            if !can_be_same(versions.steps[old].info, &today[new]) {
                return Err(wrong("only one of them holds other steps"));
            }
            if pairs.iter().any(|pair| (pair.0 == old) != (pair.1 == new)) {
                return Err(wrong("another `--same` names one of them"));
            }
            pairs.push((old, new));
        }
        Ok(pairs)
    }

    /// The steps of this plan that `--redo` and `--keep` name.
    pub(super) fn steps(
        &self,
        program: &Program,
        today: &[StepInfo],
    ) -> Result<HashMap<StepId, StepChoice>, Diagnostic> {
        let mut named = HashMap::new();
        let (redo, keep) = (&self.flags.redo, &self.flags.keep);
        for (flag, words, choice) in
            [("--redo", redo, StepChoice::Redo), ("--keep", keep, StepChoice::Keep)]
        {
            for word in words {
                let flag = format!("{flag} {word}");
                for step in find_steps(program, today, word, &flag)? {
                    if named.insert(step, choice).is_some_and(|other| other != choice) {
                        return Err(unusable(&flag, "`--redo` names it too"));
                    }
                }
            }
        }
        Ok(named)
    }

    /// Whether `--redo` names a step inside the plan with its own inventory that `step` includes.
    pub(super) fn redoes_inside(&self, program: &Program, step: StepId, key: &str) -> bool {
        self.flags.redo.iter().any(|word| names_inside(program, step, key, word))
    }

    /// The hosts of this plan that `--restart` selects. `is_elsewhere` tells the names that other plans of the run have.
    pub(super) fn restarted_hosts(
        &self,
        program: &Program,
        is_elsewhere: impl Fn(&str) -> bool,
    ) -> Result<BTreeSet<HostId>, Diagnostic> {
        let (inventory, mut hosts): (&Arc<_>, _) = (&program.inventory, BTreeSet::new());
        for text in &self.flags.restart {
            let (selector, may_miss) =
                (Selector::parse(text, None)?, text.split(',').any(&is_elsewhere));
            let selector = if may_miss { selector.without_missing(inventory) } else { selector };
            let (flag, selection) = (format!("--restart {text}"), selector.select(inventory)?);
            if !selection.undecided.is_empty() {
                return Err(unusable(&flag, "it selects by facts; name the hosts"));
            }
            let own =
                selection.hosts.into_iter().filter(|it| program.hosts.binary_search(it).is_ok());
            let own: Vec<_> = own.filter(|&host| !inventory.has_departed(host)).collect();
            if own.is_empty() && !may_miss {
                return Err(unusable(&flag, "it selects no host of the run"));
            }
            hosts.extend(own);
        }
        Ok(hosts)
    }
}

/// The work of an action can't stand for that of a group or of an included plan.
pub(super) fn can_be_same(old: &StepInfo, new: &StepInfo) -> bool {
    let kind = |step: &StepInfo| (step.group, !step.group && step.includes_a_plan());
    kind(old) == kind(new)
}

pub(super) fn unusable(flag: &str, why: &str) -> Diagnostic {
    Diagnostic::error("resume::choice", format!("`{flag}`: {why}"))
        .help("`sortie resume --dry-run` lists the steps with their keys")
}

/// The steps that have `word` for a key or a title. The run's own plan refuses a word that no plan of the run knows.
fn find_steps(
    program: &Program,
    today: &[StepInfo],
    word: &str,
    flag: &str,
) -> Result<Vec<StepId>, Diagnostic> {
    let steps = || program.graph.ids().zip(today).skip(1);
    let having = |text: fn(&StepInfo) -> &str| -> Vec<_> {
        steps().filter(|(_, step)| text(step) == word).map(|(id, _)| id).collect()
    };
    let by_key = Some(having(|step| &step.key)).filter(|found| !found.is_empty());
    let found = by_key.unwrap_or_else(|| having(|step| &step.title));
    let is_elsewhere = !today[0].key.is_empty()
        || steps().any(|(id, step)| names_inside(program, id, &step.key, word));
    if found.is_empty() && !is_elsewhere {
        let error = unusable(flag, &format!("the plan has no step `{word}`"));
        return Err(error.suggesting(word, steps().flat_map(|(_, it)| [&*it.key, &*it.title])));
    }
    Ok(found)
}

fn names_inside(program: &Program, includer: StepId, key: &str, word: &str) -> bool {
    program.later.get(&includer).is_some_and(|inner| {
        inner.graph.ids().skip(1).any(|step| {
            let key = format!("{key}/{}", inner[step].key);
            key == word || inner[step].title == word || names_inside(inner, step, &key, word)
        })
    })
}
