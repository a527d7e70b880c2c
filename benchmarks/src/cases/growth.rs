//! Runs that connect to nothing, so that only the controller's own work grows.

use super::expect;
use crate::Result;
use crate::bench::Bench;
use crate::measure::{Contestant, Sample, race, ratio};
use crate::table::{Table, Target};

const ITEMS: &str = r#"
params: {count: {type: int}}
targets: localhost
steps:
  - {id: a, foreach: range(params.count), print: "{{ item }}"}
  - {foreach: range(params.count), print: "read <{{ steps.a.items[item].stdout }}>"}
"#;

const SENSITIVE: &str = r#"
targets: all
steps:
  - {id: a, sensitive: true, print: "{{ host.name | sha256 }}"}
  - print: "read <{{ steps.a.hosts[host.name].stdout | upper }}>"
"#;

const PATHS: &str = r#"
params: {count: {type: int}}
vars: {old: "{{ range(params.count) | map('string') | list }}"}
targets: localhost
steps:
  - {foreach: vars.old, file: {path: "old/{{ item }}", state: absent}}
"#;

pub fn items(bench: &Bench, table: &mut Table) -> Result<()> {
    bench.write("plan.yaml", ITEMS)?;
    compare(bench, table, Clock::Cpu, "items", bench.settings.size(20_000, 100), |count| {
        let sample =
            bench.measure(&mut bench.sortie(&format!("run plan.yaml --json count={count}")))?;
        let last = format!("read <{}>", count - 1);
        expect("reads of the last item", usize::from(bench.stdout()?.contains(&last)), 1)?;
        Ok(sample)
    });
    Ok(())
}

pub fn sensitive(bench: &Bench, table: &mut Table) -> Result<()> {
    bench.write("plan.yaml", SENSITIVE)?;
    compare(bench, table, Clock::Cpu, "hosts", bench.settings.size(10_000, 100), |hosts| {
        bench.write("hosts.ini", &format!("node[1:{hosts}]\n"))?;
        let sample = bench.measure(&mut bench.sortie("run plan.yaml --json -i hosts.ini"))?;
        // Each result has it twice, as `stdout` and as `value`.
        expect("values were masked", bench.stdout()?.matches("read <***>").count() / 2, hosts)?;
        Ok(sample)
    });
    Ok(())
}

pub fn paths(bench: &Bench, table: &mut Table) -> Result<()> {
    bench.write("plan.yaml", PATHS)?;
    compare(bench, table, Clock::Elapsed, "paths", bench.settings.size(20_000, 100), |count| {
        bench.measure(&mut bench.sortie(&format!("check plan.yaml count={count}")))
    });
    Ok(())
}

enum Clock {
    /// For a run, whose elapsed time is partly the disk's.
    Cpu,
    /// For work so quick that CPU time, which is counted in hundredths of a second, is too coarse.
    Elapsed,
}

/// Compares the time of `many` and of a tenth as many.
fn compare(
    bench: &Bench,
    table: &mut Table,
    clock: Clock,
    things: &str,
    many: usize,
    run: impl Fn(usize) -> Result<Sample>,
) {
    let (few, run) = (many / 10, &run);
    let contestant =
        |size| Contestant::new(&format!("{size} {things}"), bench.settings.runs, move || run(size));
    let [small, large] = race(table, [few, many].map(contestant));
    let (name, growth) = match clock {
        Clock::Cpu => ("CPU", large.zip(small).map(|(large, small)| large.cpu / small.cpu)),
        Clock::Elapsed => ("Time", ratio(large, small)),
    };
    table.figure(&format!("{name}, {many} ÷ {few} {things}"), growth, "×", Target::AtMost(13.0));
}
