//! The journal's file: private, newer than us, or damaged.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use sortie_tests::Project;

use super::Stage;

const USER_VERSION: std::ops::Range<usize> = 60..64;

/// A project with one failed run, and its journal.
fn with_a_run() -> (Project, Vec<u8>) {
    let project =
        Project::new().plan("targets: localhost\nsteps: [{id: g, steps: [{id: a, run: 'false'}]}]");
    project.run(["run", "plan.yaml"]).code(1);
    let journal = fs::read(project.state().join("journal.db")).unwrap();
    (project, journal)
}

fn replace(bytes: &[u8], from: &str, to: &str) -> Vec<u8> {
    let replaced = regex::bytes::Regex::new(from).unwrap().replace_all(bytes, to.as_bytes());
    assert!(replaced != bytes && replaced.len() == bytes.len());
    replaced.into_owned()
}

#[test]
fn nothing_in_an_open_state_folder_can_be_read_by_others() {
    let project = Project::new()
        .plan("targets: localhost\nsteps: [{run: 'stat -c %a,%n $SORTIE_STATE_DIR/*'}]");
    let set_mode =
        |path: &Path, mode| fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
    fs::create_dir_all(project.state()).unwrap();
    set_mode(&project.state(), 0o755);
    for _ in ["a new journal", "one that was copied here"] {
        let state = project.state().display().to_string();
        project.run(["run", "plan.yaml", "--json"]).success().stdout_has(&format!(
            r"600,{state}/journal.db\n600,{state}/journal.db-shm\n600,{state}/journal.db-wal\n700,{state}/locks\n"
        ));
        set_mode(&project.state().join("journal.db"), 0o644);
    }
}

#[test]
fn a_newer_journal_is_refused_and_left_as_it_is() {
    let (project, mut journal) = with_a_run();
    assert_eq!(journal[USER_VERSION], 2_u32.to_be_bytes());
    journal[USER_VERSION].copy_from_slice(&99_u32.to_be_bytes());
    project.write(project.state().join("journal.db"), &journal);
    for command in [&["run", "plan.yaml"][..], &["resume"], &["show"], &["runs", "--prune"]] {
        project.run(command).code(2).stderr_has("format 99").stderr_has("upgrade");
    }
    assert!(fs::read(project.state().join("journal.db")).unwrap() == journal);
}

#[test]
fn a_damaged_journal_is_called_so() {
    let (project, journal) = with_a_run();
    let mut negative_format = journal.clone();
    negative_format[USER_VERSION].fill(0xff);
    for damaged in [
        b"not a database".repeat(100),
        journal[..journal.len() / 2].to_vec(),
        negative_format,
        replace(&journal, "task_finished", "task_vanished"),
        replace(&journal, r#""parent":"g""#, r#""parent":"a""#),
    ] {
        project.write(project.state().join("journal.db"), damaged);
        for command in ["show", "resume", "report"] {
            project.run([command]).code(2).stderr_has("journal::damaged");
        }
    }
}

#[test]
fn a_value_that_the_journal_could_not_read_back_fails_its_step() {
    let nested = |depth| {
        let json = "[".repeat(depth) + &"]".repeat(depth);
        Project::new()
            .plan(&format!("targets: localhost\nsteps: [{{run: \"echo '{json}'\", parse: json}}]"))
    };
    nested(64).run(["run", "plan.yaml"]).success();
    let project = nested(127);
    project.run(["run", "plan.yaml"]).code(1);
    project.run(["show"]).stdout_has("nested more than 64 deep");
}

#[test]
fn a_run_writes_nothing_more_once_a_newer_release_has_migrated_the_journal() {
    let stage = Stage::new(
        1,
        "
        targets: all
        steps:
          - {id: first, run: note first; await go}
          - {if: steps.first.ok, run: note second}
    ",
    );
    let mut running = stage.spawn();
    stage.wait_for_note(&mut running, "host1 first");
    let journal = rusqlite::Connection::open(stage.project.state().join("journal.db")).unwrap();
    let events =
        || journal.query_row("SELECT count(*) FROM events", [], |row| row.get::<_, i64>(0));
    journal.pragma_update(None, "user_version", 99).unwrap();
    let before = events();
    stage.give("go");
    running.wait().code(1).stdout_has("format 99");
    assert_eq!((events(), stage.notes("host1")), (before, "first".to_owned()));

    journal.pragma_update(None, "user_version", 2).unwrap();
    stage.resume(0);
    assert_eq!(stage.notes("host1"), "first, second");
}
