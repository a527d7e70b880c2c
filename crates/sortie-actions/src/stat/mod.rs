//! `stat`: tells what is at a path.

pub mod arguments;

use serde_json::Value as Json;

use crate::action::{Change, Prepared, StateAction};
use crate::arguments::Attributes;
use crate::context::CompareContext;
use crate::error::ActionError;
use crate::files::{ENTRY_FORMAT, Entry, TREE_FUNCTIONS, listed, locate, probe_path};
use crate::probe::{Answer, Probe};
use crate::step::StepContext;
use arguments::Arguments;

struct Stat {
    /// The shell code of the probe.
    calls: String,
}

pub(crate) fn prepare(
    Arguments { path, follow, checksum }: Arguments,
    _: &StepContext,
) -> Prepared {
    let mut calls = format!("{TREE_FUNCTIONS}format='{ENTRY_FORMAT}'\n{}", locate(&path.text)?);
    calls += if follow { "follow\n" } else { "" };
    calls += "describe\nlist \"$path\"\n";
    if checksum {
        calls += "[ -L \"$path\" ] || inspect \"${size-}\" '' -1";
    }
    Ok(Box::new(Stat { calls }))
}

impl StateAction for Stat {
    fn probe(&self) -> Option<Probe> {
        Some(probe_path(&Attributes::default(), &self.calls))
    }

    fn compare(&self, _: &Answer, _: &CompareContext) -> Result<Option<Change>, ActionError> {
        Ok(None)
    }

    fn value(&self, answer: &Answer) -> Result<Option<Json>, ActionError> {
        let entry = listed(answer).find_map(Entry::parse);
        let mut value = Entry::to_json(entry.as_ref(), &answer.text("path"));
        value["exists"] = entry.is_some().into();
        value["target"] = answer.texts("target").next().into();
        value["checksum"] = answer.texts("digest").next().into();
        Ok(Some(value))
    }
}
