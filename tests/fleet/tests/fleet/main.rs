//! The fleet's own tests, with the real `ssh` as the client.
#![allow(clippy::unwrap_used)]

mod binary;
mod own_files;
mod plain;
mod relay;
mod systemd;

use std::process::Command;

use sortie_fleet::Fleet;

/// The stdout of a command that must succeed, without trailing newlines.
#[track_caller]
fn stdout(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {output:?}");
    String::from_utf8(output.stdout).unwrap().trim_end().to_owned()
}

/// The stderr of a command that must fail.
#[track_caller]
fn failure(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(!output.status.success(), "{command:?}: {output:?}");
    String::from_utf8(output.stderr).unwrap()
}

#[track_caller]
fn ssh(fleet: &Fleet, host: &str, script: &str) -> String {
    stdout(fleet.ssh(host).arg(script))
}
