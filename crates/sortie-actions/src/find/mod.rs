//! `find`: lists what folders hold.

pub mod arguments;

use serde_json::Value as Json;
use sortie_syntax::shell::{quote, quote_all};

use crate::action::{Change, Prepared, StateAction};
use crate::arguments::Attributes;
use crate::context::CompareContext;
use crate::error::ActionError;
use crate::files::{ENTRY_FORMAT, Entry, listed, locate, probe_path};
use crate::probe::{Answer, Probe};
use crate::step::StepContext;
use arguments::{Arguments, Wanted};

const FUNCTIONS: &str = include_str!("probe.sh");
/// The journal holds the list, and each host's stays in memory.
const MOST_FOUND: usize = 100_000;

struct Find {
    arguments: Arguments,
    /// The shell code of the probe.
    calls: String,
}

pub(crate) fn prepare(arguments: Arguments, _: &StepContext) -> Prepared {
    let Arguments { path, name, kind, recurse, hidden, .. } = &arguments;
    let mut tests = vec!["-mindepth", "1"];
    tests.extend(if *recurse { &[][..] } else { &["-maxdepth", "1"] });
    // A glob that starts with a dot asks for hidden names.
    if !hidden && !name.iter().flatten().any(|glob| glob.starts_with('.')) {
        tests.extend(["-name", ".*", "-prune", "-o"]);
    }
    tests.extend(match kind {
        Wanted::File => &["-type", "f"][..],
        Wanted::Directory => &["-type", "d"],
        Wanted::Link => &["-type", "l"],
        Wanted::Any => &[],
    });
    if let Some(globs) = name {
        if let Some(glob) = globs.iter().find(|glob| glob.contains('/')) {
            return Err(ActionError::new(format!("no name matches `{glob}`, which has a slash")));
        }
        // The first test is never true, so an empty list matches nothing.
        tests.extend(["(", "-path", ""]);
        tests.extend(globs.iter().flat_map(|glob| ["-o", "-name", glob]));
        tests.push(")");
    }
    let mut calls =
        format!("{FUNCTIONS}format={}\nreport now \"$(date +%s)\"\n", quote(ENTRY_FORMAT));
    for folder in path {
        calls += &format!("{}search {}\n", locate(folder)?, quote_all(&tests));
    }
    Ok(Box::new(Find { arguments, calls }))
}

impl StateAction for Find {
    fn probe(&self) -> Option<Probe> {
        Some(probe_path(&Attributes::default(), &self.calls))
    }

    fn compare(&self, _: &Answer, _: &CompareContext) -> Result<Option<Change>, ActionError> {
        Ok(None)
    }

    fn value(&self, answer: &Answer) -> Result<Option<Json>, ActionError> {
        let Arguments { r#match, older_than, .. } = &self.arguments;
        let (now, mut found) = (answer.text("now").parse().unwrap_or(0_i64), Vec::new());
        for entry in listed(answer).filter_map(Entry::parse) {
            let age = u64::try_from(now.saturating_sub(entry.modified)).unwrap_or(0);
            let name = entry.name.rsplit('/').next().unwrap_or_default();
            if older_than.is_none_or(|least| age >= least.as_secs())
                && r#match.as_ref().map_or(Ok(true), |pattern| pattern.regex.is_match(name))?
            {
                found.push(entry);
            }
            if found.len() > MOST_FOUND {
                return Err(ActionError::new(format!("more than {MOST_FOUND} paths match")));
            }
        }
        found.sort_by(|one, other| one.name.cmp(&other.name));
        found.dedup_by(|one, other| one.name == other.name);
        Ok(Some(found.iter().map(|entry| Entry::to_json(Some(entry), &entry.name)).collect()))
    }
}
