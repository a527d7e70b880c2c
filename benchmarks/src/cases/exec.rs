//! `sortie exec`: how soon it is done, and how much output it can take.

use std::path::Path;
use std::process::Command;

use sortie_fleet::Fleet;

use super::expect;
use crate::Result;
use crate::bench::{Bench, ROUND_TRIP};
use crate::measure::{Contestant, Sample, race, ratio};
use crate::table::{Table, Target};

/// So short a run is noisy, and cheap to repeat.
const MORE_RUNS: usize = 3;
/// The default of `max_output`.
const KEPT_BYTES: usize = 1 << 20;

pub fn one_host(bench: &Bench, table: &mut Table) -> Result<()> {
    let runs = bench.settings.runs * MORE_RUNS;
    for delayed in [false, true] {
        let fleet = bench.fleet(1, delayed)?;
        let host = fleet.hosts()[0].name();
        let place = if delayed {
            format!("at {} ms", ROUND_TRIP.as_millis())
        } else {
            "on loopback".into()
        };
        let sortie = || {
            log_in(
                bench,
                &fleet,
                &mut bench.sortie(&format!("exec all -H {host} -F ssh_config -- true")),
            )
        };
        let ssh = |config: &Path| {
            log_in(bench, &fleet, bench.command("ssh").arg("-F").arg(config).args([host, "true"]))
        };
        // Unmeasured: this fills the caches and makes the journal.
        sortie()?;
        let [ours, plain, tuned] = race(
            table,
            [
                Contestant::new(&format!("sortie {place}"), runs, sortie),
                Contestant::new(&format!("ssh {place}"), runs, || ssh(fleet.ssh_config())),
                Contestant::new(&format!("ssh with curve25519 {place}"), runs, || {
                    ssh(&bench.path("ssh_config"))
                }),
            ],
        );
        for (name, ssh, target) in
            [("ssh", plain, Target::AtMost(1.0)), ("ssh with curve25519", tuned, Target::None)]
        {
            table.figure(&format!("sortie ÷ {name} {place}"), ratio(ours, ssh), "×", target);
        }
    }
    Ok(())
}

/// `true` leaves no trace but its exit status and the server's note of a login.
fn log_in(bench: &Bench, fleet: &Fleet, command: &mut Command) -> Result<Sample> {
    let logins = || fleet.hosts()[0].log().matches("Accepted publickey").count();
    let before = logins();
    let sample = bench.measure_on(fleet, command)?;
    expect("logins", logins() - before, 1)?;
    Ok(sample)
}

pub fn much_output(bench: &Bench, table: &mut Table) -> Result<()> {
    let settings = bench.settings;
    let (hosts, bytes) = (settings.size(100, 2), settings.size(100_000_000, 3_000_000));
    let fleet = bench.fleet(hosts, false)?;
    let run = || {
        let mut exec = bench.sortie("exec all -i hosts.ini -F ssh_config --");
        // No two hosts print the same, so nothing can be folded.
        exec.arg(format!(r#"yes "$SSH_CONNECTION" | head -c {bytes}"#));
        let sample = bench.measure_on(&fleet, &mut exec)?;
        let cut = format!("[… {} bytes cut …]", bytes - KEPT_BYTES);
        expect("hosts printed it all", bench.stdout()?.matches(&cut).count(), hosts)?;
        Ok(sample)
    };
    let [sortie] = race(table, [Contestant::new("sortie", settings.slow_runs, run)]);
    table.memory(sortie, 250.0);
    Ok(())
}
