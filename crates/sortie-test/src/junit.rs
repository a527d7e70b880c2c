//! The report that CI servers read.

use std::path::Path;

use quick_junit::{NonSuccessKind, Report, SerializeError, TestCase, TestCaseStatus, TestSuite};
use sortie_text::{for_terminal, wording};

use crate::Verdict;

/// Returns JUnit XML, with a suite for each file.
pub fn junit(files: &[(&Path, Vec<Verdict>)]) -> Result<String, SerializeError> {
    let mut report = Report::new("sortie");
    for (path, verdicts) in files {
        let name = path.display().to_string();
        let mut suite = TestSuite::new(&name);
        suite.set_time(verdicts.iter().map(|verdict| verdict.duration).sum());
        for verdict in verdicts {
            let mut case = TestCase::new(&verdict.name, status(verdict));
            case.set_classname(&name).set_time(verdict.duration);
            suite.add_test_case(case);
        }
        report.add_test_suite(suite);
    }
    report.to_string()
}

fn status(verdict: &Verdict) -> TestCaseStatus {
    let Some(first) = verdict.failures.iter().next() else { return TestCaseStatus::success() };
    let details = Vec::from_iter(verdict.failures.iter().map(wording::diagnostic));
    let mut status = TestCaseStatus::non_success(NonSuccessKind::Failure);
    status.set_message(&first.message).set_description(for_terminal(&details.join("\n\n"), false));
    status
}
