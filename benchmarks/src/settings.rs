//! The command line.

use std::path::{PathBuf, absolute};

use crate::Result;
use crate::cases::{CASES, Case};

const USAGE: &str = "\
Usage: benchmarks/run [OPTIONS] [CASE...]

  --sortie PATH    The binary to measure. By default a release build is made.
  --runs N         Repetitions of what takes seconds (5).
  --slow-runs N    Repetitions of what takes longer: the rivals and the largest cases (1).
  --no-rivals      Leave out pyinfra, Ansible and Mitogen.
  --smoke          Run everything once and tiny, only to see that it works.
  --folder PATH    Where the journal and large files go. It must be on a real disk.

Cases, by default all:
";

#[derive(Default)]
pub struct Settings {
    pub sortie: PathBuf,
    /// Holds `venv`, with pyinfra, Ansible and Mitogen.
    pub rivals: PathBuf,
    pub folder: PathBuf,
    pub runs: usize,
    pub slow_runs: usize,
    pub no_rivals: bool,
    pub smoke: bool,
    pub only_parse: bool,
    pub cases: Vec<&'static Case>,
}

impl Settings {
    pub fn parse(mut words: impl Iterator<Item = String>) -> Result<Self> {
        let mut settings = Self { runs: 5, slow_runs: 1, ..Self::default() };
        while let Some(word) = words.next() {
            let mut value = || words.next().ok_or(format!("{word} needs a value"));
            match word.as_str() {
                "--sortie" => settings.sortie = absolute(value()?)?,
                "--rivals" => settings.rivals = absolute(value()?)?,
                "--folder" => settings.folder = absolute(value()?)?,
                "--runs" => settings.runs = count(&value()?)?,
                "--slow-runs" => settings.slow_runs = count(&value()?)?,
                "--no-rivals" => settings.no_rivals = true,
                "--smoke" => (settings.smoke, settings.runs) = (true, 1),
                "--only-parse" => settings.only_parse = true,
                name => {
                    let case = CASES.iter().find(|case| case.name == name);
                    settings.cases.push(case.ok_or_else(usage)?);
                }
            }
        }
        if settings.cases.is_empty() {
            settings.cases.extend(&CASES);
        }
        Ok(settings)
    }

    /// `full`, or `tiny` in a smoke run.
    pub fn size(&self, full: usize, tiny: usize) -> usize {
        if self.smoke { tiny } else { full }
    }

    pub fn rival_runs(&self) -> usize {
        if self.no_rivals { 0 } else { self.slow_runs }
    }
}

fn count(text: &str) -> Result<usize> {
    let count = text.parse().ok().filter(|&count| count > 0);
    Ok(count.ok_or(format!("{text:?} is not a number above 0"))?)
}

fn usage() -> String {
    let cases = CASES.iter().map(|case| format!("  {:<19}{}", case.name, case.about));
    USAGE.to_owned() + &cases.collect::<Vec<_>>().join("\n")
}
