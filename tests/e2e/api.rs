//! A program written for the first release's `sortie-engine` must compile and pass with every later one.

use std::env;

use sortie_tests::Project;

// The file is never edited, whatever later tools think of it.
#[rustfmt::skip]
#[allow(clippy::all, deprecated)]
#[path = "../fixtures/format-1/api.rs"]
mod format_1;

/// The test's own program is started again in a project, so that the engine has that folder and home.
#[test]
fn the_first_releases_program_passes() {
    const AS_PROGRAM: &str = "SORTIE_TEST_AS_PROGRAM";
    if env::var_os(AS_PROGRAM).is_some() {
        return format_1::main();
    }
    let project = Project::new();
    let program = project.command(env::current_exe().unwrap()).env(AS_PROGRAM, "1");
    program.args(["--exact", "api::the_first_releases_program_passes"]).run().success();
    // The binary reads what the program recorded.
    project.run(["runs"]).success().stdout_has("deploy.yaml");
}
