//! Runs tools in turn, and takes medians.

use crate::Result;
use crate::table::Table;

/// The kernel counts in hundredths of a second.
const TICKS_PER_SECOND: f64 = 100.0;

#[derive(Clone, Copy)]
pub struct Sample {
    pub seconds: f64,
    /// Seconds of CPU that the command and its children used.
    pub cpu: f64,
    /// Seconds of CPU that the whole machine used meanwhile, hosts included.
    pub machine_cpu: f64,
    /// The most memory that one of its processes held.
    pub megabytes: f64,
}

/// One way to do a case's work.
pub struct Contestant<'a> {
    name: String,
    runs: usize,
    /// Does the work once, and checks it.
    run: Box<dyn Fn() -> Result<Sample> + 'a>,
}

impl<'a> Contestant<'a> {
    pub fn new(name: &str, runs: usize, run: impl Fn() -> Result<Sample> + 'a) -> Self {
        Self { name: name.to_owned(), runs, run: Box::new(run) }
    }
}

/// Gives each contestant's medians, but its highest memory; or nothing if it failed or had no run.
/// They take turns, so that a drift in the machine's speed touches all alike.
pub fn race<const N: usize>(
    table: &mut Table,
    contestants: [Contestant; N],
) -> [Option<Sample>; N] {
    let mut samples: [_; N] = std::array::from_fn(|_| Some(Vec::new()));
    for round in 0..contestants.iter().map(|it| it.runs).max().unwrap_or(0) {
        for (contestant, samples) in contestants.iter().zip(&mut samples) {
            let Some(so_far) = samples.as_mut().filter(|_| round < contestant.runs) else {
                continue;
            };
            match (contestant.run)() {
                Ok(sample) => {
                    eprintln!("  {}, {}: {:.3} s", table.case, contestant.name, sample.seconds);
                    so_far.push(sample);
                }
                Err(error) => {
                    table.failure(&contestant.name, &error.to_string());
                    *samples = None;
                }
            }
        }
    }
    let summaries = samples.map(|samples| summarise(&samples?));
    for (contestant, summary) in contestants.iter().zip(&summaries) {
        summary.inspect(|summary| table.timing(&contestant.name, contestant.runs, summary));
    }
    summaries
}

fn summarise(samples: &[Sample]) -> Option<Sample> {
    let of = |figure: fn(&Sample) -> f64| median(samples.iter().map(figure).collect());
    Some(Sample {
        seconds: of(|it| it.seconds)?,
        cpu: of(|it| it.cpu)?,
        machine_cpu: of(|it| it.machine_cpu)?,
        megabytes: samples.iter().map(|it| it.megabytes).reduce(f64::max)?,
    })
}

fn median(mut values: Vec<f64>) -> Option<f64> {
    values.sort_by(f64::total_cmp);
    let upper = values.get(values.len() / 2)?;
    Some((values[(values.len() - 1) / 2] + upper) / 2.0)
}

/// How many times as long `one` took as `other`.
pub fn ratio(one: Option<Sample>, other: Option<Sample>) -> Option<f64> {
    Some(one?.seconds / other?.seconds)
}

/// The CPU time that the machine has used since it booted.
pub fn machine_cpu_seconds() -> Result<f64> {
    let stat = std::fs::read_to_string("/proc/stat")?;
    let ticks: Vec<f64> = stat.split_whitespace().skip(1).map_while(|it| it.parse().ok()).collect();
    let [user, nice, system, _idle, _waiting, interrupts, soft_interrupts, ..] = ticks[..] else {
        return Err("/proc/stat has no CPU times".into());
    };
    Ok((user + nice + system + interrupts + soft_interrupts) / TICKS_PER_SECOND)
}

#[cfg(test)]
mod tests {
    use super::median;

    #[test]
    fn a_median_is_the_middle() {
        assert_eq!(median(vec![9.0, 1.0, 2.0]), Some(2.0));
        assert_eq!(median(vec![9.0, 1.0, 2.0, 4.0]), Some(3.0));
        assert_eq!(median(Vec::new()), None);
    }
}
