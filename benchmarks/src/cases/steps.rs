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

struct Work<'a> {
    bench: &'a Bench<'a>,
    fleet: Fleet,
    steps: Vec<String>,
    log: PathBuf,
}

impl<'a> Work<'a> {
    fn new(bench: &'a Bench, fleet: Fleet, count: usize) -> Result<Self> {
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
    fn sortie(&self, hosts: usize) -> Result<Sample> {
        let inventory: String = self.fleet.inventory().split_inclusive('\n').take(hosts).collect();
        self.bench.write("some.ini", &inventory)?;
        let mut run = self.bench.sortie("run plan.yaml -i some.ini -F ssh_config");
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
    compare(bench, table, bench.fleet(bench.settings.size(20, 2), true)?, 1.3)
}

pub fn loopback(bench: &Bench, table: &mut Table) -> Result<()> {
    compare(bench, table, bench.fleet(bench.settings.size(50, 2), false)?, 1.2)
}

fn compare(bench: &Bench, table: &mut Table, fleet: Fleet, most: f64) -> Result<()> {
    let settings = bench.settings;
    let work = Work::new(bench, fleet, settings.size(20, 2))?;
    let (fleet, steps, hosts) = (&work.fleet, &work.steps, work.fleet.hosts().len());
    let script = || work.checked(hosts, rivals::script(bench, fleet, steps));
    let pyinfra = || work.checked(hosts, rivals::pyinfra(bench, fleet, steps));
    let ansible = |strategy| work.checked(hosts, rivals::ansible(bench, fleet, steps, strategy));
    // Unmeasured: this fills the caches and makes the journal.
    work.sortie(hosts)?;
    let [sortie, script, pyinfra, mitogen, ansible] = race(
        table,
        [
            Contestant::new("sortie", settings.runs, || work.sortie(hosts)),
            Contestant::new("The script", settings.runs, script),
            Contestant::new("pyinfra", settings.rival_runs(), pyinfra),
            Contestant::new("Mitogen", settings.rival_runs(), || ansible("mitogen_linear")),
            Contestant::new("Ansible", settings.rival_runs(), || ansible("free")),
        ],
    );
    table.figure("sortie ÷ the script", ratio(sortie, script), "×", Target::AtMost(most));
    for (name, rival) in [("pyinfra", pyinfra), ("Mitogen", mitogen), ("Ansible", ansible)] {
        table.figure(&format!("{name} ÷ sortie"), ratio(rival, sortie), "×", Target::None);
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
                work.sortie(hosts)
            })
        }),
    );
    table.figure(&format!("{many} ÷ {few} hosts"), ratio(large, small), "×", Target::AtMost(11.0));
    table.memory(large, 250.0);
    let share = large.map(|large| 100.0 * large.cpu / large.machine_cpu);
    table.figure("The controller's share of all CPU", share, "%", Target::Under(10.0));
    Ok(())
}
