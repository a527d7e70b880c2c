//! Test files: one that is accepted has cases, and each of those expects something.

use std::path::Path;

use sortie_plan::test_file::TestFile;
use sortie_syntax::Source;

use crate::Target;
use crate::diagnostics::check_drawable;

#[rustfmt::skip]
pub const TEST_FILE: Target = Target {
    name: "test_file",
    check,
    samples: &[
        include_str!("../../../../plans/rolling-upgrade/upgrade.test.yaml"),
        include_str!("../../../../plans/patch-and-reboot.test.yaml"),
        "{plan: a, cases: [{name: a, given: [{secrets: {a: b}}], expect: {that: [{hosts: a, that: b}], file: {a: [b, {lacks: c}]}}}]}",
    ],
    words: &["given: ", "expect: ", "[]", "{}", "null", "attempts: ", "hosts: ", "step: ", "order: ", "{{ a }}", "-1", "&a ", "*a", "\n  - ", ", "],
};

fn check(bytes: &[u8]) -> bool {
    let source = Source::new("a.test.yaml", String::from_utf8_lossy(bytes));
    match TestFile::parse(&source, Path::new("/")) {
        Ok(TestFile { cases, .. }) => {
            assert!(!cases.is_empty() && cases.iter().all(|case| !case.expect.is_empty()));
            assert!(cases.iter().flat_map(|case| &case.given).all(|it| !it.attempts.is_empty()));
            true
        }
        Err(errors) => {
            assert!(errors.has_errors());
            errors.iter().for_each(check_drawable);
            false
        }
    }
}
