//! `sortie test`

use std::path::{Path, PathBuf};

use serde_json::json;
use sortie_syntax::{Diagnostic, Diagnostics};
use sortie_test::{Suite, Verdict};
use sortie_text::{Style, count, indent, one_line, wording};

use crate::console::{Console, Verbosity};
use crate::exit::{Exit, ExitResult};

const EXAMPLES: &str = "\
Examples:
  sortie test                           Every *.test.yaml here and below
  sortie test plans/deploy.test.yaml
  sortie test --junit report.xml        For CI";

/// Run the cases in *.test.yaml files on simulated hosts
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// Files and folders [default: here]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Also write the results as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Print the results as a JSON document
    #[arg(long)]
    json: bool,
}

type Results<'a> = [(&'a Path, Vec<Verdict>)];

impl Arguments {
    pub fn run(self, console: &Console) -> ExitResult {
        // An earlier report must not pass for this one's if a file has a mistake.
        self.write_junit(&[])?;
        let suites = load(&self.paths)?;
        let mut results = Vec::new();
        for Suite { path, cases } in &suites {
            let verdicts = cases.iter().map(|case| case.run()).collect::<Result<Vec<_>, _>>()?;
            if !self.json {
                show(path, &verdicts, console);
            }
            results.push((path.as_path(), verdicts));
        }
        self.write_junit(&results)?;
        let all = || results.iter().flat_map(|(_, verdicts)| verdicts);
        let (cases, failed) = (all().count(), all().filter(|it| !it.failures.is_empty()).count());
        if self.json {
            console.document(&document(&results, failed == 0));
        }
        if failed == 0 {
            console.remark(&format!("{} {} passed", Style::Green.paint("✓"), count(cases, "case")));
            return Ok(Exit::Ok);
        }
        console.note(&format!(
            "{} {failed} of {} failed",
            Style::Red.paint("✗"),
            count(cases, "case")
        ));
        Ok(Exit::Failed)
    }

    fn write_junit(&self, results: &Results) -> Result<(), Diagnostic> {
        let Some(path) = &self.junit else { return Ok(()) };
        let unwritable = |why: String| {
            Diagnostic::error("test::junit", format!("can't write {}: {why}", path.display()))
        };
        // `--junit a.test.yaml` is a slip that must not cost the file.
        if path.extension().is_some_and(|it| it == "yaml" || it == "yml") {
            return Err(
                unwritable("the report is XML".to_owned()).help("write `--junit report.xml`")
            );
        }
        let xml = sortie_test::junit(results).map_err(|error| unwritable(error.to_string()))?;
        std::fs::write(path, xml).map_err(|error| unwritable(error.to_string()))
    }
}

fn load(paths: &[PathBuf]) -> Result<Vec<Suite>, Diagnostics> {
    let (mut suites, mut errors) = (Vec::new(), Diagnostics::new());
    for path in sortie_review::find_tests(paths)? {
        match Suite::load(&path) {
            Ok(suite) => suites.push(suite),
            Err(found) => errors.extend(found),
        }
    }
    if errors.is_empty() { Ok(suites) } else { Err(errors) }
}

fn show(path: &Path, verdicts: &[Verdict], console: &Console) {
    let is_shown = |it: &&Verdict| console.verbosity > Verbosity::Quiet || !it.failures.is_empty();
    let mut lines = Vec::new();
    for Verdict { name, runs, failures, notes, .. } in verdicts.iter().filter(is_shown) {
        let mark =
            if failures.is_empty() { Style::Green.paint("✓") } else { Style::Red.paint("✗") };
        let runs = (*runs > 1).then(|| Style::Dim.paint(format!(" · {runs} runs")));
        lines.push(format!("  {mark} {}{}", one_line(name), runs.unwrap_or_default()));
        lines.extend(
            notes.iter().map(|note| Style::Yellow.paint(format!("    ! {}", one_line(note)))),
        );
        lines.extend(failures.iter().map(|it| indent("    ", &wording::diagnostic(it)) + "\n"));
    }
    if !lines.is_empty() {
        let name = Style::Bold.paint(one_line(&path.display().to_string()));
        console.result(&format!("{name}\n{}", lines.join("\n")));
    }
}

fn document(results: &Results, passed: bool) -> serde_json::Value {
    let status = |passed| if passed { "ok" } else { "failed" };
    let cases = results.iter().flat_map(|(path, verdicts)| {
        verdicts.iter().map(move |Verdict { name, runs, failures, notes, .. }| {
            let (file, status) = (path.display().to_string(), status(failures.is_empty()));
            json!({"file": file, "name": name, "status": status, "runs": runs, "notes": notes, "diagnostics": failures})
        })
    });
    json!({"format": 1, "status": status(passed), "cases": Vec::from_iter(cases)})
}
