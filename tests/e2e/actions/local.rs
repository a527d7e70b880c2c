//! The file actions without sudo or a server. The other modules need both, to test owners and shells.

use std::os::unix::fs::MetadataExt;

use serde_json::Value;
use sortie_tests::{Project, unindent};

use super::{noise, text};

/// A project whose steps run on this machine, in its folder `host`.
fn project(steps: &str) -> Project {
    let project = Project::new().file("host/old", "a\nb\n");
    let folder = project.path("host");
    project.plan(&format!(
        "targets: localhost\ncwd: {}\nsteps:\n{}",
        folder.display(),
        unindent(steps)
    ))
}

#[track_caller]
fn run(project: &Project, flags: &[&str]) -> Value {
    let finished = project.sortie(["run", "plan.yaml", "--json"]).args(flags).run();
    finished.success().json()["hosts"]["localhost"]["steps"].clone()
}

/// Any write to a file, or to its attributes, moves its change time.
fn tree(project: &Project) -> String {
    let list = ["host", "-type", "d", "-printf", r"%p %m\n", "-o", "-printf", r"%p %m %i %C@\n"];
    project.command("find").args(list).run().success().stdout
}

/// Checks that a dry run predicts the run, that every step changes something, and that a second
/// run changes nothing. Returns the results of the first run.
#[track_caller]
fn converge(project: &Project) -> Value {
    let before = tree(project);
    let predicted = run(project, &["--dry-run"]);
    assert_eq!(tree(project), before, "the dry run changed a file");
    let done = run(project, &[]);
    let after = tree(project);
    let again = run(project, &[]);
    assert_eq!(tree(project), after, "the second run changed a file");
    for (step, result) in done.as_object().unwrap() {
        assert_eq!([&result["changed"], &again[step]["changed"]], [true, false], "{step}");
        for key in ["changed", "message", "diff"] {
            assert_eq!(predicted[step][key], result[key], "the {key} of {step}");
        }
    }
    done
}

fn mode(project: &Project, path: &str) -> u32 {
    project.path(path).metadata().unwrap().mode() & 0o7777
}

#[test]
fn files_and_folders_are_copied_and_templates_rendered() {
    let project = project(
        r#"
        - {id: old, copy: {content: "a\nc\n", dest: old}, diff: true}
        - copy: {src: large, dest: new/large, mode: 0640}
        - copy: {src: tree, dest: mirror, delete: true, exclude: ['*.log']}
        - template: {src: name.j2, dest: name, validate: grep localhost %s}
        "#,
    );
    project.write("large", noise(300_000));
    project.write("name.j2", "{{ host.name }}\n");
    for path in ["tree/deep/a b", "host/mirror/stray", "host/mirror/kept.log"] {
        project.write(path, "text");
    }
    let done = converge(&project);
    assert!(text(&done["old"]["diff"]).ends_with("@@ -1,2 +1,2 @@\n a\n-b\n+c\n"), "{done}");
    assert!(std::fs::read(project.path("host/new/large")).unwrap() == noise(300_000));
    assert_eq!(mode(&project, "host/new/large"), 0o640);
    assert_eq!(
        ["old", "name", "mirror/deep/a b", "mirror/kept.log"]
            .map(|path| project.read(format!("host/{path}"))),
        ["a\nc\n", "localhost\n", "text", "text"]
    );
    assert!(!project.exists("host/mirror/stray"));
}

#[test]
fn files_are_made_edited_fetched_and_removed() {
    let project = project(
        "
        - file: {path: a/b, state: directory, mode: 0750}
        - file: {path: link, target: old}
        - file: {path: gone, state: absent}
        - line: {path: old, match: ^b, line: c}
        - {id: fetch, fetch: {src: wanted, dest: fetched}}
        ",
    );
    let project = project.file("host/gone/file", "").file("host/wanted", "text");
    let done = converge(&project);
    assert_eq!(mode(&project, "host/a/b"), 0o750);
    assert_eq!(project.read("host/link"), "a\nc\n");
    assert!(!project.exists("host/gone"));
    assert_eq!(project.read(text(&done["fetch"]["value"]["path"])), "text");
}

#[test]
fn a_change_that_is_refused_leaves_the_old_file() {
    let project = project(
        "
        - {id: copy, copy: {content: bad, dest: old, validate: grep good %s}, allow_failure: true}
        - {id: file, file: {path: old, state: directory}, allow_failure: true}
        ",
    );
    let before = tree(&project);
    let results = run(&project, &[]);
    for (step, reason) in [("copy", "`validate` rejected"), ("file", "is a file, not a folder")] {
        assert!(text(&results[step]["failure"]["message"]).contains(reason), "{results}");
    }
    assert_eq!(tree(&project), before);
}
