//! Work that connects to nothing: checking and testing a plan, and reading an inventory.

use std::process::Command;

use super::expect;
use crate::bench::Bench;
use crate::measure::{Contestant, race, ratio};
use crate::table::{Table, Target};
use crate::{Result, rivals};

/// Both tools read this. It selects the hosts for which [`is_selected`] holds.
const SELECTOR: &str = "web:&prod:!canary";

/// Whether a group holds the host of this number.
type Holds = fn(usize) -> bool;

const GROUPS: [(&str, Holds); 4] = [
    ("web", |number| number % 2 == 0),
    ("db", |number| number % 2 == 1),
    ("prod", |number| number % 5 != 0),
    ("canary", |number| number % 100 == 2),
];

fn is_selected(number: usize) -> bool {
    let [web, _, prod, canary] = GROUPS.map(|(_, holds)| holds(number));
    web && prod && !canary
}

/// Hosts with variables of their own, in groups that have some too.
fn inventory_text(hosts: usize) -> String {
    let mut text = String::from("[fleet]\n");
    for number in 0..hosts {
        let [.., a, b, c] = number.to_be_bytes();
        let rack = number % 40;
        text +=
            &format!("node{number:06} ansible_host=127.{a}.{b}.{c} rack=r{rack} slot={number}\n");
    }
    for (group, holds) in GROUPS {
        text += &format!("[{group}]\n");
        text.extend((0..hosts).filter(|&it| holds(it)).map(|number| format!("node{number:06}\n")));
        text += &format!("[{group}:vars]\n{group}_port=8080\n");
    }
    text
}

pub fn check(bench: &Bench, table: &mut Table) -> Result<()> {
    let settings = bench.settings;
    let (many, few) = (settings.size(10_000, 100), settings.size(1000, 10));
    let step = |number| {
        let command = "deploy {{ host.name }} {{ host.vars.rack }}";
        format!("  - {{barrier: true, run: \"{command} {number}\"}}\n")
    };
    let steps: String = (0..50).map(step).collect();
    bench.write("plan.yaml", &format!("targets: all\nsteps:\n{steps}"))?;
    let check =
        |name: &str| bench.measure(&mut bench.sortie(&format!("check plan.yaml -i {name}.ini")));

    bench.write("flawed.ini", &(inventory_text(many) + "[web]\nrackless\n"))?;
    if !check("flawed").is_err_and(|error| error.to_string().contains("rackless")) {
        return Err("`check` overlooked a variable that the last host lacks".into());
    }
    for hosts in [few, many] {
        bench.write(&format!("{hosts}.ini"), &inventory_text(hosts))?;
    }
    let [small, large] = race(
        table,
        [few, many].map(|hosts| {
            Contestant::new(&format!("{hosts} hosts"), settings.runs, move || {
                check(&hosts.to_string())
            })
        }),
    );
    table.figure(&format!("{many} ÷ {few} hosts"), ratio(large, small), "×", Target::AtMost(12.0));
    Ok(())
}

pub fn test(bench: &Bench, table: &mut Table) -> Result<()> {
    const PLAN: &str = "
targets: fleet
max_failures: 1
steps:
  - id: roll
    batches: [1, 10%, 100%]
    concurrency: [20, {max: 1, per: host.vars.rack}]
    steps:
      - {id: drain, run: 'drain {{ host.name }}'}
      - {package: app}
      - {template: {content: 'slot {{ host.vars.slot }}', dest: /etc/app}}
      - {run: 'migrate {{ host.vars.rack }}'}
      - {service: {name: app, state: restarted}}
      - {wait: {port: 8080}}
      - {id: health, run: check, retry: {attempts: 5, delay: 10s}}
      - {run: warm}
    on_failure: [{id: rollback, run: rollback}]
    always: [{id: enable, run: 'enable {{ host.name }}'}]
";
    const CASES: &str = "
plan: plan.yaml
inventory: hosts.ini
cases:
  - name: one host is rolled back, and none stays drained
    given: [{step: health, hosts: LAST, exit_code: 1}]
    expect: {ran: {rollback: LAST, health: all}, that: steps.enable.ok}
";
    let hosts = bench.settings.size(1000, 20);
    bench.write("hosts.ini", &inventory_text(hosts))?;
    bench.write("plan.yaml", PLAN)?;
    bench.write("plan.test.yaml", &CASES.replace("LAST", &format!("node{:06}", hosts - 1)))?;
    let test = || bench.measure(&mut bench.sortie("test plan.test.yaml"));
    let [time] =
        race(table, [Contestant::new(&format!("{hosts} hosts"), bench.settings.runs, test)]);
    table.figure("One case", time.map(|it| it.seconds), "s", Target::AtMost(1.0));
    Ok(())
}

/// Both tools print the selected hosts with their variables, as JSON.
pub fn inventory(bench: &Bench, table: &mut Table) -> Result<()> {
    let settings = bench.settings;
    let (many, few) = (settings.size(100_000, 1000), settings.size(10_000, 100));
    for hosts in [few, many] {
        bench.write(&format!("{hosts}.ini"), &inventory_text(hosts))?;
    }
    let list = |hosts: usize, command: &mut Command| {
        let sample = bench.measure(command.args(["-i", &format!("{hosts}.ini")]))?;
        let wanted = (0..hosts).filter(|&number| is_selected(number)).count();
        expect("hosts were listed", bench.stdout()?.matches("\"rack\"").count(), wanted)?;
        Ok(sample)
    };
    let sortie = |hosts| list(hosts, &mut bench.sortie(&format!("hosts {SELECTOR} --json")));
    let ansible = || {
        list(few, rivals::program(bench, "ansible-inventory").args(["--list", "--limit", SELECTOR]))
    };
    let [small, large, ansible] = race(
        table,
        [
            Contestant::new(&format!("{few} hosts"), settings.runs, || sortie(few)),
            Contestant::new(&format!("{many} hosts"), settings.runs, || sortie(many)),
            Contestant::new(
                &format!("ansible-inventory, {few} hosts"),
                settings.rival_runs(),
                ansible,
            ),
        ],
    );
    table.figure(&format!("{many} ÷ {few} hosts"), ratio(large, small), "×", Target::AtMost(12.0));
    table.figure("ansible-inventory ÷ sortie", ratio(ansible, small), "×", Target::AtLeast(10.0));
    Ok(())
}
