//! The Markdown table. Rows are printed as they come, so an interrupted run keeps them.

use crate::measure::Sample;
use crate::rivals;
use crate::settings::Settings;

#[derive(Clone, Copy)]
pub enum Target {
    None,
    AtMost(f64),
    AtLeast(f64),
    Under(f64),
}

pub struct Table {
    pub case: &'static str,
    /// Targets are for the full sizes.
    judges: bool,
    failed: bool,
}

impl Table {
    pub fn start(settings: &Settings) -> Self {
        let cores = std::thread::available_parallelism().map_or(0, usize::from);
        let smoke = if settings.smoke { " A smoke run: the figures mean nothing." } else { "" };
        println!("{cores} cores; {}.{smoke}\n", rivals::versions(settings).join(", "));
        println!("| Case | Measure | Figure | Target | Met |\n|---|---|---|---|---|");
        Self { case: "", judges: !settings.smoke, failed: false }
    }

    pub fn timing(&self, name: &str, runs: usize, sample: &Sample) {
        let Sample { seconds, cpu, machine_cpu, megabytes } = sample;
        let figure =
            format!("{seconds:.3} s; CPU {cpu:.2} s of {machine_cpu:.2} s; {megabytes:.0} MB");
        let runs = if runs == 1 { "one run".to_owned() } else { format!("median of {runs}") };
        self.row(&format!("{name}, {runs}"), &figure, "", "");
    }

    /// A figure that is missing has a row only if it has a target.
    pub fn figure(&self, measure: &str, figure: Option<f64>, unit: &str, target: Target) {
        let (wanted, met) = match target {
            Target::None => (String::new(), None),
            Target::AtMost(most) => (format!("≤ {most}{unit}"), figure.map(|it| it <= most)),
            Target::AtLeast(least) => (format!("≥ {least}{unit}"), figure.map(|it| it >= least)),
            Target::Under(limit) => (format!("< {limit}{unit}"), figure.map(|it| it < limit)),
        };
        let verdict = match met.filter(|_| self.judges) {
            Some(true) => "yes",
            Some(false) => "**no**",
            None => "",
        };
        let decimals = if unit == "×" { 2 } else { 1 };
        match figure {
            Some(figure) => {
                self.row(measure, &format!("{figure:.decimals$}{unit}"), &wanted, verdict)
            }
            None if wanted.is_empty() => {}
            None => self.row(measure, "not measured", &wanted, ""),
        }
    }

    pub fn memory(&self, sample: Option<Sample>, under: f64) {
        let megabytes = sample.map(|sample| sample.megabytes);
        self.figure("The controller's peak memory", megabytes, " MB", Target::Under(under));
    }

    pub fn failure(&mut self, what: &str, why: &str) {
        eprintln!("{}, {what}: {why}", self.case);
        self.row(what, "**failed**", "", "");
        self.failed = true;
    }

    pub fn has_failures(&self) -> bool {
        self.failed
    }

    fn row(&self, measure: &str, figure: &str, target: &str, verdict: &str) {
        println!("| `{}` | {measure} | {figure} | {target} | {verdict} |", self.case);
    }
}
