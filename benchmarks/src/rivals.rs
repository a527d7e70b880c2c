//! The other ways to run steps on hosts, each tuned as its documentation advises.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use sortie_fleet::{Fleet, Folder};

use crate::Result;
use crate::bench::Bench;
use crate::measure::{Sample, ratio};
use crate::settings::Settings;
use crate::table::{Table, Target};

/// `ssh HOST sh <all-steps.sh` for every host at once, with each step under its own `sh -c`.
pub fn script(bench: &Bench, fleet: &Fleet, steps: &[String]) -> Result<Sample> {
    const DRIVER: &str = r#"for host; do ssh -F ssh_config "$host" sh <all-steps.sh & done; wait"#;
    let lines: String = steps.iter().map(|step| format!("sh -c '{step}' || exit\n")).collect();
    bench.write("all-steps.sh", &lines)?;
    let hosts = fleet.hosts().iter().map(|host| host.name());
    bench.measure_on(fleet, bench.command("sh").args(["-c", DRIVER, "sh"]).args(hosts))
}

/// All hosts at once, and none waits for another between `operations`, which are Python.
pub fn pyinfra(bench: &Bench, fleet: &Fleet, operations: &str) -> Result<Sample> {
    let (port, user, key) = (fleet.port(), fleet.user(), &fleet.client_key().path);
    let known_hosts = bench.path("known_hosts");
    let data = format!(
        "{{'ssh_port': {port}, 'ssh_user': {user:?}, 'ssh_key': {key:?}, 'ssh_allow_agent': False, \
         'ssh_known_hosts_file': {known_hosts:?}, 'ssh_strict_host_key_checking': 'yes'}}"
    );
    let names: Vec<_> = fleet.hosts().iter().map(|host| host.address().to_string()).collect();
    // Paramiko knows no wildcards.
    let host_key = &fleet.host_keys()[0].public;
    let known: String = names.iter().map(|name| format!("[{name}]:{port} {host_key}\n")).collect();
    bench.write("known_hosts", &known)?;
    bench.write("inventory.py", &format!("hosts = ({names:?}, {data})\n"))?;
    let imports = "from pyinfra.operations import files, server";
    bench.write("deploy.py", &format!("{imports}\n{operations}"))?;
    let mut pyinfra = program(bench, "pyinfra");
    pyinfra.args(["--yes", "--no-wait", "--parallel", &names.len().to_string()]);
    bench.measure_on(fleet, pyinfra.args(["inventory.py", "deploy.py"]))
}

/// Pipelining, persistent connections, a fork for each host, no facts and no search for Python.
pub fn ansible(bench: &Bench, fleet: &Fleet, tasks: &str, strategy: &str) -> Result<Sample> {
    // New each time, so that no run finds the last one's connections. Those end with the fleet.
    let sockets = Folder::new("sortie-sockets");
    let plugins = site_packages(bench.settings)?.join("ansible_mitogen/plugins/strategy");
    let config = format!(
        "[defaults]
forks = {}
gathering = explicit
timeout = 120
interpreter_python = /usr/bin/python3
strategy = {strategy}
strategy_plugins = {}
[ssh_connection]
pipelining = true
ssh_args = -F {} -o ControlMaster=auto -o ControlPersist=60s
control_path_dir = {}
",
        fleet.hosts().len(),
        plugins.display(),
        bench.path("ssh_config").display(),
        sockets.path().display(),
    );
    bench.write("ansible.cfg", &config)?;
    bench.write("playbook.yaml", &format!("- hosts: all\n  tasks:\n{tasks}"))?;
    let mut playbook = program(bench, "ansible-playbook");
    playbook.env("ANSIBLE_CONFIG", bench.path("ansible.cfg"));
    bench.measure_on(fleet, playbook.args(["-i", "hosts.ini", "playbook.yaml"]))
}

/// Adds each rival's time as a multiple of sortie's.
pub fn compare(table: &Table, sortie: Option<Sample>, rivals: [Option<Sample>; 3]) {
    for (name, rival) in ["pyinfra", "Mitogen", "Ansible"].into_iter().zip(rivals) {
        table.figure(&format!("{name} ÷ sortie"), ratio(rival, sortie), "×", Target::None);
    }
}

/// A program of the rivals' Python environment.
pub fn program(bench: &Bench, name: &str) -> Command {
    bench.command(bench.settings.rivals.join("venv/bin").join(name))
}

fn site_packages(settings: &Settings) -> Result<PathBuf> {
    let mut pythons = fs::read_dir(settings.rivals.join("venv/lib"))?;
    Ok(pythons.next().ok_or("the rivals are not installed")??.path().join("site-packages"))
}

/// The names and versions of what is measured.
pub fn versions(settings: &Settings) -> Vec<String> {
    let mut versions = Vec::new();
    for (program, flag) in [(settings.sortie.as_path(), "--version"), ("ssh".as_ref(), "-V")] {
        let Ok(output) = Command::new(program).arg(flag).output() else { continue };
        let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        versions.extend(said.split([',', '\n']).next().map(str::to_owned));
    }
    let packages = site_packages(settings).into_iter().flat_map(fs::read_dir).flatten().flatten();
    for package in packages {
        let name = package.file_name().to_string_lossy().into_owned();
        if let Some((name @ ("pyinfra" | "ansible_core" | "mitogen"), version)) =
            name.strip_suffix(".dist-info").and_then(|name| name.split_once('-'))
        {
            versions.push(format!("{} {version}", name.replace('_', "-")));
        }
    }
    versions
}
