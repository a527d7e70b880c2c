//! Starts a fleet to try sortie on, until Ctrl-C.

use std::process::ExitCode;
use std::{env, fs, iter, thread};

use sortie_fleet::{Fleet, Sudo, is_root};

const USAGE: &str = "Usage: cargo run -p sortie-fleet --example fleet -- [--hosts N] [--systemd]

Starts N real SSH servers on loopback (5 by default, 250 at most) to try sortie on.
With --systemd, which takes root, they boot systemd in a private network.";
const RACKS: usize = 3;

fn main() -> ExitCode {
    let mut args: Vec<_> =
        env::args_os().skip(1).map(|arg| arg.to_string_lossy().into_owned()).collect();
    let with_systemd = args.extract_if(.., |arg| arg == "--systemd").count() > 0;
    let count = match args.iter().flat_map(|arg| arg.splitn(2, '=')).collect::<Vec<_>>()[..] {
        [] => Some(5),
        ["--hosts", count] => count.parse().ok().filter(|count| (1..=250).contains(count)),
        ["-h" | "--help"] => {
            println!("{USAGE}");
            return ExitCode::SUCCESS;
        }
        _ => None,
    };
    let Some(count) = count else {
        eprintln!("Cannot understand `{}`.\n\n{USAGE}", args.join(" "));
        return ExitCode::from(2);
    };

    let groups = groups(count);
    let mut builder = Fleet::builder().names(groups.iter().flat_map(|group| &group.hosts));
    if is_root() {
        builder = builder.own_files().sudo(Sudo::NoPassword);
    }
    if with_systemd {
        builder = builder.systemd();
    }
    let fleet = builder.start();
    let in_network = |program| {
        let command = fleet.command(program);
        let words = iter::once(command.get_program()).chain(command.get_args());
        words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ")
    };
    let (sortie, ssh) = (in_network("sortie"), in_network("ssh"));
    let inventory = fleet.folder().join("inventory.ini");
    fs::write(&inventory, inventory_text(&groups)).expect("cannot write the inventory");

    let kind = if is_root() {
        "Each has its own files and sudo. Nothing done there changes this machine's files."
    } else {
        "Commands run as you, on this machine's real files. As root, each host gets its own, and sudo."
    };
    let (inventory, config) = (inventory.display(), fleet.ssh_config().display());
    println!(
        "Hosts are up: {count}. {kind}

Inventory:  {inventory}
ssh_config: {config}

In another terminal, as the same user:

  {sortie} exec web -i {inventory} -F {config} -- uptime
  {ssh} -F {config} web1

Ctrl-C stops the hosts and removes their files."
    );
    // No signal handler is needed: the fleet ends with this process, however the process ends.
    loop {
        thread::park();
    }
}

struct Group {
    name: &'static str,
    hosts: Vec<String>,
}

/// Two hosts in five are databases.
fn groups(count: usize) -> [Group; 2] {
    let databases = count * 2 / 5;
    [("web", count - databases), ("db", databases)].map(|(name, size)| Group {
        name,
        hosts: (1..=size).map(|number| format!("{name}{number}")).collect(),
    })
}

fn inventory_text(groups: &[Group]) -> String {
    let mut text = String::new();
    for group in groups {
        text += &format!("[{}]\n", group.name);
        for (index, host) in group.hosts.iter().enumerate() {
            text += &format!("{host} rack=r{}\n", index % RACKS + 1);
        }
        text += "\n";
    }
    text
}
