use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process_group};
use sortie_fleet::{Fleet, require, wait_until};

use crate::{failure, ssh, stdout};

/// The fleet's program is an example, so that `sortie` is the only program that `cargo install --git` finds.
fn binary() -> PathBuf {
    let path = std::env::current_exe().unwrap().with_file_name("../examples/fleet");
    assert!(path.exists(), "`cargo test` builds the example only when no `--test` is given");
    path
}

/// Starts the binary, and gives the paths of its inventory and `ssh_config`.
fn start(command: &mut Command) -> (Child, [PathBuf; 2]) {
    let mut child = command.stdout(Stdio::piped()).process_group(0).spawn().unwrap();
    let lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
    let lines: Vec<_> = lines.take_while(|line| !line.starts_with("Ctrl-C")).collect();
    let after =
        |label| lines.iter().find_map(|line| line.strip_prefix(label)).unwrap().trim().into();
    (child, ["Inventory:", "ssh_config:"].map(after))
}

fn is_any_process_given(text: &str) -> bool {
    fs::read_dir("/proc").unwrap().flatten().any(|process| {
        let words = fs::read(process.path().join("cmdline")).unwrap_or_default();
        String::from_utf8_lossy(&words).contains(text)
    })
}

#[test]
#[ignore = "needs an SSH fleet"]
fn nothing_is_left_however_it_ends() {
    for signal in [Signal::INT, Signal::KILL] {
        // SIGINT is ignored in whatever a script starts in the background.
        let mut command = Command::new("setpriv");
        command.args(["--pdeathsig=KILL", "env", "--default-signal"]);
        command.arg(binary()).args(["--hosts", "3"]);
        let (mut child, [inventory, config]) = start(&mut command);
        let text = fs::read_to_string(&inventory).unwrap();
        assert_eq!(text, "[web]\nweb1 rack=r1\nweb2 rack=r2\n\n[db]\ndb1 rack=r1\n\n");

        let folder = inventory.parent().unwrap().to_str().unwrap();
        let script =
            format!("sudo setsid -f sh -c 'sleep 600; : {folder}' >/dev/null 2>&1; hostname");
        let mut login = Command::new(require("ssh", "openssh-client"));
        assert_eq!(stdout(login.arg("-nF").arg(config).args(["db1", &script])), "db1");
        assert!(is_any_process_given(folder));
        assert!(!fs::read_to_string("/proc/mounts").unwrap().contains(folder));

        kill_process_group(Pid::from_child(&child), signal).unwrap();
        child.wait().unwrap();
        wait_until("the processes to end", || !is_any_process_given(folder));
        wait_until("the folder to go", || !Path::new(folder).exists());
    }
}

/// A host stands in for the machine of a user who isn't root.
#[test]
#[ignore = "needs an SSH fleet"]
fn it_works_without_root() {
    let outer = Fleet::builder().own_files().start();
    let host = outer.host("host1");
    host.write("/usr/local/bin/sortie-fleet", fs::read(binary()).unwrap());
    host.sh("chmod +x /usr/local/bin/sortie-fleet");
    let (mut child, [_, config]) = start(outer.ssh("host1").arg("echo $$ >pid; exec sortie-fleet"));

    let script = "echo $FLEET_HOST $(id -un) $PWD; setsid -f sleep 600 >/dev/null 2>&1";
    let seen = ssh(&outer, "host1", &format!("ssh -F {} db2 '{script}'", config.display()));
    let folder = config.ancestors().nth(3).unwrap();
    assert_eq!(seen, format!("db2 ops {}/home", folder.display()));
    wait_until("the daemon", || host.sh("ps -u ops").contains("sleep"));

    ssh(&outer, "host1", "kill -KILL $(cat pid)");
    child.wait().unwrap();
    wait_until("the processes to end", || host.sh("ps -u ops -o pid= || true").is_empty());
    assert!(!host.exists(folder));
}

#[test]
fn a_bad_count_is_refused() {
    for count in ["0", "many", "251"] {
        assert!(failure(Command::new(binary()).args(["--hosts", count])).contains("Usage:"));
    }
}
