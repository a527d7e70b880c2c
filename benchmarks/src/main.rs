//! Times sortie beside other tools. `benchmarks/run` starts this; `docs/performance.md` has the method.

mod bench;
mod cases;
mod measure;
mod rivals;
mod settings;
mod table;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitCode;
use std::time::Instant;

use bench::Bench;
use settings::Settings;
use table::Table;

/// A benchmark that can't go on only says why.
type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

fn main() -> ExitCode {
    let settings = match Settings::parse(std::env::args().skip(1)) {
        Ok(settings) if settings.only_parse => return ExitCode::SUCCESS,
        Ok(settings) => settings,
        Err(usage) => {
            eprintln!("{usage}");
            return ExitCode::from(2);
        }
    };
    sortie_fleet::require_root("the benchmark");
    let mut table = Table::start(&settings);
    for case in &settings.cases {
        let began = Instant::now();
        table.case = case.name;
        // The fleet reports its faults by panicking, and the other cases should still run.
        let outcome =
            catch_unwind(AssertUnwindSafe(|| (case.run)(&Bench::new(&settings)?, &mut table)));
        if let Err(error) = outcome.unwrap_or_else(|_| Err("it panicked".into())) {
            table.failure("the case", &error.to_string());
        }
        eprintln!("{} took {:.0} s", case.name, began.elapsed().as_secs_f64());
    }
    if table.has_failures() { ExitCode::FAILURE } else { ExitCode::SUCCESS }
}
