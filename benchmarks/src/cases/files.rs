//! Copying one large file, and many that are already there.

use std::fs;
use std::path::Path;
use std::process::Command;

use sortie_fleet::require;

use crate::Result;
use crate::bench::Bench;
use crate::measure::{Contestant, race, ratio};
use crate::table::{Table, Target};

const FILES_PER_FOLDER: usize = 50;
/// The cipher that sortie prefers, which is faster than OpenSSH's first choice.
const CIPHER: &str = "aes128-gcm@openssh.com";

fn copy(bench: &Bench, source: &str, dest: &Path) -> Result<Command> {
    let step = format!("{{copy: {{src: {source}, dest: {dest:?}}}}}");
    bench.write("plan.yaml", &format!("targets: all\nsteps: [{step}]\n"))?;
    Ok(bench.sortie("run plan.yaml -i hosts.ini -F ssh_config"))
}

pub fn upload(bench: &Bench, table: &mut Table) -> Result<()> {
    let settings = bench.settings;
    let fleet = bench.fleet(1, false)?;
    bench.shell(&format!(
        "head -c {} /dev/urandom >large; sync large",
        settings.size(1 << 30, 4 << 20)
    ))?;
    let dest = fleet.shared().join("large");
    let send = |command: &mut Command| {
        let sample = bench.measure_on(&fleet, command)?;
        bench.shell(&format!("cmp large {0}; rm {0}", dest.display()))?;
        Ok(sample)
    };
    let scp = |options: &[&str]| {
        let to = format!("{}:{}", fleet.hosts()[0].name(), dest.display());
        send(bench.command("scp").args(options).args(["-F", "ssh_config", "large", &to]))
    };
    let runs = settings.runs.min(3);
    let [sortie, plain, tuned] = race(
        table,
        [
            Contestant::new("sortie", runs, || send(&mut copy(bench, "large", &dest)?)),
            Contestant::new("scp", runs, || scp(&[])),
            Contestant::new("scp with AES-GCM", runs, || scp(&["-c", CIPHER])),
        ],
    );
    table.figure("Speed, sortie ÷ scp", ratio(plain, sortie), "×", Target::AtLeast(0.8));
    table.figure("Speed, sortie ÷ scp with AES-GCM", ratio(tuned, sortie), "×", Target::None);
    table.memory(sortie, 100.0);
    Ok(())
}

pub fn unchanged(bench: &Bench, table: &mut Table) -> Result<()> {
    let settings = bench.settings;
    let fleet = bench.fleet(1, true)?;
    for number in 0..settings.size(2000, 60) {
        let folder = format!("tree/{}", number / FILES_PER_FOLDER);
        fs::create_dir_all(bench.path(&folder))?;
        let text = format!("This is a line of file {number}.\n").repeat(1 + number % 256);
        bench.write(&format!("{folder}/{number}.txt"), &text)?;
    }
    let [ours, theirs] = ["sortie", "rsync"].map(|name| fleet.shared().join(name));
    let sortie = || bench.measure_on(&fleet, &mut copy(bench, "tree", &ours)?);
    let rsync = || {
        let to = format!("{}:{}", fleet.hosts()[0].name(), theirs.display());
        let mut rsync = bench.command(require("rsync", "rsync"));
        bench.measure_on(&fleet, rsync.args(["-a", "-e", "ssh -F ssh_config", "tree/", &to]))
    };
    // Unmeasured: each makes its own copy, which it must then leave alone.
    sortie()?;
    rsync()?;
    let (ours, theirs) = (ours.display(), theirs.display());
    let state = || {
        bench.shell(&format!(
            "diff -r tree {ours}; diff -r tree {theirs}; find {ours} {theirs} -type f -printf '%i %T@\\n'"
        ))
    };
    let before = state()?;
    let untouched = |sample| if state()? == before { sample } else { Err("it wrote files".into()) };
    let [sortie, rsync] = race(
        table,
        [
            Contestant::new("sortie", settings.runs, || untouched(sortie())),
            Contestant::new("rsync", settings.runs, || untouched(rsync())),
        ],
    );
    table.figure("sortie ÷ rsync", ratio(sortie, rsync), "×", Target::AtMost(3.0));
    Ok(())
}
