//! Dependent steps on many hosts. Each step adds a line to a file that says where it ran, and
//! prints a line.

use std::collections::HashMap;
use std::fs;
use std::path::PathBuf;

use sortie_fleet::Fleet;

use super::expect;
use crate::bench::Bench;
use crate::measure::{Contestant, Sample, race, ratio};
use crate::table::{Table, Target};
use crate::{Result, rivals};

pub(super) struct Work<'a> {
    bench: &'a Bench<'a>,
    pub fleet: Fleet,
    steps: Vec<String>,
    log: PathBuf,
}

impl<'a> Work<'a> {
    pub fn new(bench: &'a Bench, fleet: Fleet, count: usize) -> Result<Self> {
        let log = fleet.shared().join("log");
        let step = |number| {
            let append = format!(r#"/bin/echo {number} "$SSH_CONNECTION" >> {}"#, log.display());
            format!("{append}; echo step {number} is done")
        };
        let steps: Vec<_> = (0..count).map(step).collect();
        let lines: String = steps.iter().map(|step| format!("  - run: {step:?}\n")).collect();
        bench.write("plan.yaml", &format!("targets: all\nsteps:\n{lines}"))?;
        Ok(Self { bench, fleet, steps, log })
    }

    /// Runs sortie on the first `hosts` of the fleet.
    pub fn sortie(&self, hosts: usize, journal: &str) -> Result<Sample> {
        let inventory: String = self.fleet.inventory().split_inclusive('\n').take(hosts).collect();
        self.bench.write("some.ini", &inventory)?;
        let mut run = self.bench.sortie("run plan.yaml -i some.ini -F ssh_config");
        run.env("SORTIE_JOURNAL", journal);
        self.checked(hosts, self.bench.measure_on(&self.fleet, &mut run))
    }

    /// Passes `sample` on if each host ran each step once, and in order.
    fn checked(&self, hosts: usize, sample: Result<Sample>) -> Result<Sample> {
        let log = fs::read_to_string(&self.log).unwrap_or_default();
        let _ = fs::remove_file(&self.log);
        let sample = sample?;
        let mut done: HashMap<&str, usize> = HashMap::new();
        for line in log.lines() {
            let [step, _, _, host, _] = line.split(' ').collect::<Vec<_>>()[..] else {
                return Err(format!("a step wrote {line:?}").into());
            };
            let next = done.entry(host).or_default();
            expect(&format!("came as the next step of {host}"), step.parse()?, *next)?;
            *next += 1;
        }
        expect("hosts ran steps", done.len(), hosts)?;
        let finished = done.values().filter(|&&steps| steps == self.steps.len()).count();
        expect("hosts ran every step", finished, hosts)?;
        Ok(sample)
    }
}

pub fn latency(bench: &Bench, table: &mut Table) -> Result<()> {
    compare(bench, table, bench.fleet(bench.settings.size(20, 2), true)?)
}

pub fn loopback(bench: &Bench, table: &mut Table) -> Result<()> {
    compare(bench, table, bench.fleet(bench.settings.size(50, 2), false)?)
}

fn compare(bench: &Bench, table: &mut Table, fleet: Fleet) -> Result<()> {
    let settings = bench.settings;
    let work = Work::new(bench, fleet, settings.size(20, 2))?;
    let (fleet, steps, hosts) = (&work.fleet, &work.steps, work.fleet.hosts().len());
    let script = || work.checked(hosts, rivals::script(bench, fleet, steps));
    let operations: String = steps.iter().map(|step| format!("server.shell({step:?})\n")).collect();
    let tasks: String = steps.iter().map(|step| format!("    - shell: {step:?}\n")).collect();
    let pyinfra = || work.checked(hosts, rivals::pyinfra(bench, fleet, &operations));
    let ansible = |strategy| work.checked(hosts, rivals::ansible(bench, fleet, &tasks, strategy));
    // Unmeasured: this fills the caches and makes the journal.
    work.sortie(hosts, "local")?;
    let [sortie, script, pyinfra, mitogen, ansible] = race(
        table,
        [
            Contestant::new("sortie", settings.runs, || work.sortie(hosts, "local")),
            Contestant::new("The script", settings.runs, script),
            Contestant::new("pyinfra", settings.rival_runs(), pyinfra),
            Contestant::new("Mitogen", settings.rival_runs(), || ansible("mitogen_linear")),
            Contestant::new("Ansible", settings.rival_runs(), || ansible("free")),
        ],
    );
    table.figure("sortie ÷ the script", ratio(sortie, script), "×", Target::AtMost(1.6));
    rivals::compare(table, sortie, [pyinfra, mitogen, ansible]);
    Ok(())
}

/// The memory of a run whose output nothing reads, and of its summary afterwards.
pub fn printed(bench: &Bench, table: &mut Table) -> Result<()> {
    let settings = bench.settings;
    let (hosts, bytes) = (settings.size(10, 2), 1_000_000);
    let fleet = bench.fleet(hosts, false)?;
    for steps in [settings.size(20, 1), settings.size(200, 2)] {
        let step = format!("  - run: yes \"$SSH_CONNECTION $$\" | head -c {bytes}\n");
        bench.write("plan.yaml", &format!("targets: all\nsteps:\n{}", step.repeat(steps)))?;
        let run = || {
            bench.measure_on(&fleet, &mut bench.sortie("run plan.yaml -i hosts.ini -F ssh_config"))
        };
        let show = || {
            let sample = bench.measure(&mut bench.sortie("show -q"))?;
            let stored: usize = bench.shell("du -sb state | cut -f 1")?.trim().parse()?;
            bench.shell("rm -r state")?;
            expect("steps were stored", steps.min(stored / bytes / hosts), steps)?;
            Ok(sample)
        };
        let names = ["`run`", "`show -q`"].map(|name| format!("{name} of {steps} steps"));
        let contestants = [Contestant::new(&names[0], 1, run), Contestant::new(&names[1], 1, show)];
        for (name, sample) in names.iter().zip(race(table, contestants)) {
            let megabytes = sample.map(|sample| sample.megabytes);
            table.figure(&format!("Peak memory, {name}"), megabytes, " MB", Target::Under(100.0));
        }
    }
    Ok(())
}

pub fn scale(bench: &Bench, table: &mut Table) -> Result<()> {
    let settings = bench.settings;
    let (many, few) = (settings.size(10_000, 20), settings.size(1000, 2));
    let work = Work::new(bench, bench.fleet(many, false)?, 10)?;
    let work = &work;
    let [small, large] = race(
        table,
        [few, many].map(|hosts| {
            Contestant::new(&format!("{hosts} hosts"), settings.slow_runs, move || {
                work.sortie(hosts, "local")
            })
        }),
    );
    table.figure(&format!("{many} ÷ {few} hosts"), ratio(large, small), "×", Target::AtMost(11.0));
    table.memory(large, 250.0);
    let share = large.map(|large| 100.0 * large.cpu / large.machine_cpu);
    table.figure("The controller's share of all CPU", share, "%", Target::Under(10.0));
    Ok(())
}
