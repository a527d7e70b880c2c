//! Joins many probes in one script, and splits what it prints into their answers.

use indexmap::IndexMap;
use memchr::memmem;

use crate::probe::{Answer, Probe};

/// The probes of one request. They run in any order, and those that are not reached in time get no answer.
pub struct Batch {
    pub script: String,
    /// Follows each probe's output. It is random, so that no file on the host can hold it.
    pub mark: String,
}

impl Batch {
    /// The probes must be sortie's own.
    pub fn new<'a>(probes: impl IntoIterator<Item = &'a Probe>) -> Self {
        let mark = format!("answered-{:032x}", fastrand::u128(..));
        let mut batch = Self { script: include_str!("batch.sh").to_owned(), mark };
        batch.add(probes.into_iter().enumerate().collect(), 0);
        batch
    }

    /// Adds probes whose first `shared` parts have already been added.
    fn add(&mut self, probes: Vec<(usize, &Probe)>, shared: usize) {
        let (whole, rest): (Vec<_>, Vec<_>) =
            probes.into_iter().partition(|(_, probe)| probe.parts.len() == shared + 1);
        let paths: Vec<_> = whole.iter().filter_map(|(_, probe)| probe.path.as_deref()).collect();
        let mut numbers = 1..;
        if !paths.is_empty() {
            self.script += &format!("foresee {}\n", paths.join(" "));
        }
        for (index, probe) in &whole {
            let number = probe.path.as_ref().and_then(|_| numbers.next());
            let foreseen =
                number.map(|it| format!(" foreseen=$foreseen_{it};")).unwrap_or_default();
            // A shell ignores `set -e` inside a condition, so the subshell stands alone.
            self.script += &format!(
                "has_time || exit 0; (set -e;{foreseen}\n{}\n); printf '%s {index} %s\\n' {} $?\n",
                probe.parts[shared], self.mark
            );
        }
        let mut by_setup = IndexMap::<&str, Vec<_>>::new();
        for (index, probe) in rest {
            by_setup.entry(&probe.parts[shared]).or_default().push((index, probe));
        }
        let last = by_setup.len().saturating_sub(1);
        for (position, (setup, probes)) in by_setup.into_iter().enumerate() {
            // Nothing follows the last group, so it needs no subshell of its own.
            let (open, close) = if position == last { ("", "") } else { ("(", ")\n") };
            self.script += &format!("{open}set -e\n{setup}\nset +e\n");
            self.add(probes, shared + 1);
            self.script += close;
        }
    }

    /// Returns the index of each probe that ran, with its answer unless it failed. The end of `printed` may be missing.
    pub fn answers(&self, mut printed: &[u8]) -> Vec<(usize, Option<Answer>)> {
        let mut answers = Vec::new();
        while let Some(at) = memmem::find(printed, self.mark.as_bytes())
            && let (output, rest) = (&printed[..at], &printed[at + self.mark.len()..])
            && let Some(end) = memchr::memchr(b'\n', rest)
        {
            let words = String::from_utf8_lossy(&rest[..end]);
            if let Some((index, status)) = words.trim().split_once(' ')
                && let Ok(index) = index.parse()
            {
                answers.push((index, (status == "0").then(|| Answer::new(output.to_vec()))));
            }
            printed = &rest[end + 1..];
        }
        answers
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    fn printed(batch: &Batch) -> Vec<u8> {
        Command::new("sh").args(["-ec", &batch.script]).output().unwrap().stdout
    }

    fn texts(batch: &Batch, printed: &[u8]) -> Vec<(usize, String)> {
        let answers = batch.answers(printed).into_iter();
        let mut texts: Vec<_> = answers
            .map(|(index, it)| (index, it.map_or("failed".into(), |it| it.text("x").into())))
            .collect();
        texts.sort();
        texts
    }

    #[test]
    fn probes_share_their_setup_and_nothing_else() {
        let after = |setup: &'static str, code| Probe::after([setup.into()], code);
        let batch = Batch::new(&[
            after("x=1\n", "report x $x; x=2; cd /; exit 0"),
            after("x=1\n", "report x half; false; report x late"),
            after("false\n", "report x never"),
            Probe::new("report x \"${x-unset}\""),
            after("x=1\n", "report x $x"),
        ]);
        assert_eq!(batch.script.matches("x=1").count(), 1);
        let wanted = [(0, "1"), (1, "failed"), (3, "unset"), (4, "1")]
            .map(|(index, it)| (index, it.to_owned()));
        assert_eq!(texts(&batch, &printed(&batch)), wanted);
    }

    #[test]
    fn output_that_is_cut_anywhere_gives_only_whole_answers() {
        let probes = ["a", "b"].map(|it| Probe::new(format!("report x {it}")));
        let batch = Batch::new(&probes);
        let (printed, whole) = (printed(&batch), [(0, "a".to_owned()), (1, "b".to_owned())]);
        assert_eq!(texts(&batch, &printed), whole);
        for end in 0..printed.len() {
            let found = texts(&batch, &printed[..end]);
            assert!(found.len() < 2 && whole.starts_with(&found), "{found:?}");
        }
    }
}
