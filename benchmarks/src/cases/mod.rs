//! What is measured, and the targets.

mod exec;
mod files;
mod growth;
mod journal;
mod offline;
mod simulated;
mod site;
mod state;
mod steps;

use crate::Result;
use crate::bench::Bench;
use crate::table::Table;

pub struct Case {
    pub name: &'static str,
    pub about: &'static str,
    pub run: fn(&Bench, &mut Table) -> Result<()>,
}

/// The quickest come first.
pub static CASES: [Case; 24] = [
    Case { name: "exec", about: "`true` on one host, against ssh", run: exec::one_host },
    Case {
        name: "check",
        about: "50 steps with barriers, on 10,000 hosts and on 1,000",
        run: offline::check,
    },
    Case { name: "test", about: "A test case of 10 steps on 1,000 hosts", run: offline::test },
    Case {
        name: "items",
        about: "A loop that reads another's results, with 20,000 items and 2,000",
        run: growth::items,
    },
    Case {
        name: "sensitive",
        about: "A sensitive value for each of 10,000 hosts and of 1,000",
        run: growth::sensitive,
    },
    Case {
        name: "paths",
        about: "Checking a loop that deletes 20,000 paths and 2,000",
        run: growth::paths,
    },
    Case {
        name: "printed",
        about: "10 hosts and 20 steps that print 1 MB each, and ten times the steps",
        run: steps::printed,
    },
    Case { name: "output", about: "100 hosts that each print 100 MB", run: exec::much_output },
    Case {
        name: "unchanged",
        about: "2,000 unchanged files at 40 ms, against rsync",
        run: files::unchanged,
    },
    Case {
        name: "inventory",
        about: "100,000 hosts and 10,000, against ansible-inventory",
        run: offline::inventory,
    },
    Case { name: "upload", about: "A file of 1 GiB, against scp", run: files::upload },
    Case {
        name: "converged",
        about: "40 state actions with nothing to change, on 2 hosts at 40 ms",
        run: state::converged,
    },
    Case { name: "converged-10", about: "The same on 10 hosts", run: state::converged_on_ten },
    Case { name: "bare", about: "The same on 2 hosts where all must change", run: state::bare },
    Case {
        name: "shared",
        about: "`latency` with the journal in PostgreSQL",
        run: journal::commands,
    },
    Case {
        name: "shared-state",
        about: "`converged` with the journal in PostgreSQL",
        run: state::shared,
    },
    Case { name: "at-once", about: "50 runs at once on one journal", run: journal::at_once },
    Case {
        name: "history",
        about: "`runs --host` among 100,000 runs and 10,000",
        run: journal::history,
    },
    Case { name: "latency", about: "20 hosts and 20 steps at 40 ms", run: steps::latency },
    Case { name: "loopback", about: "50 hosts and 20 steps", run: steps::loopback },
    Case {
        name: "site",
        about: "The page of a live run on 10,000 simulated hosts",
        run: site::large_run,
    },
    Case {
        name: "watchers",
        about: "A run on 100 hosts with 100 watchers, a stalled one, and none",
        run: site::watchers,
    },
    Case {
        name: "simulated",
        about: "10 steps on 100,000 simulated hosts and on 10,000",
        run: simulated::scale,
    },
    Case { name: "scale", about: "10 steps on 10,000 hosts and on 1,000", run: steps::scale },
];

/// Fails unless a tool did as much as it should have.
fn expect(what: &str, found: usize, wanted: usize) -> Result<()> {
    if found == wanted { Ok(()) } else { Err(format!("{found} {what}, not {wanted}").into()) }
}
