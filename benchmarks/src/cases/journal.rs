//! The journal in PostgreSQL: runs beside the same on SQLite, many at once, and a long history.

use std::time::Duration;

use sortie_fleet::{Postgres, Relay};

use super::expect;
use super::steps::Work;
use crate::Result;
use crate::bench::Bench;
use crate::measure::{Contestant, Sample, race, ratio};
use crate::table::{Table, Target};

const ROUND_TRIP: Duration = Duration::from_millis(10);

fn durable_server(bench: &Bench) -> Result<Postgres> {
    bench.write("sortie.toml", "project = \"benchmark\"\n")?;
    let server = Postgres::start();
    server.configure("fsync = on");
    Ok(server)
}

/// Times `run` with each journal, of which it is given the URL or path.
pub(super) fn compare(
    bench: &Bench,
    table: &mut Table,
    fleet: &sortie_fleet::Fleet,
    run: impl Fn(&str) -> Result<Sample>,
) -> Result<()> {
    let (server, relay) = fleet.enter(|| {
        let server = durable_server(bench).map_err(|error| error.to_string())?;
        let relay = Relay::start(server.address());
        Ok::<_, String>((server, relay))
    })?;
    relay.set_delay(ROUND_TRIP);
    let database = server.create_database();
    let [near, far] =
        [server.address().port(), relay.port()].map(|port| Postgres::url("alice", port, &database));
    let journals =
        [("SQLite", "local"), ("PostgreSQL, local", &near), ("PostgreSQL, 10 ms away", &far)];
    // Unmeasured: this fills the caches and makes the journals.
    journals.iter().try_for_each(|(_, journal)| run(journal).map(drop))?;
    let contestants =
        journals.map(|(name, journal)| Contestant::new(name, bench.settings.runs, || run(journal)));
    let [sqlite, near, far] = race(table, contestants);
    table.figure("Local ÷ SQLite", ratio(near, sqlite), "×", Target::AtMost(1.2));
    table.figure("10 ms away ÷ SQLite", ratio(far, sqlite), "×", Target::AtMost(1.5));
    Ok(())
}

pub fn commands(bench: &Bench, table: &mut Table) -> Result<()> {
    let hosts = bench.settings.size(20, 2);
    let work = Work::new(bench, bench.fleet(hosts, true)?, bench.settings.size(20, 2))?;
    compare(bench, table, &work.fleet, |journal| work.sortie(hosts, journal))
}

/// Each run has a host of its own, and waits there until all have begun.
pub fn at_once(bench: &Bench, table: &mut Table) -> Result<()> {
    let runs = bench.settings.size(50, 2);
    let fleet = bench.fleet(runs, false)?;
    let server = fleet.enter(|| durable_server(bench).map_err(|error| error.to_string()))?;
    let url = Postgres::url("alice", server.address().port(), &server.create_database());
    let gate = fleet.shared().join("gate");
    let wait = format!(
        "echo >>{0}; until [ $(wc -l <{0}) -eq {runs} ]; do sleep 0.2; done",
        gate.display()
    );
    let steps = "  - {run: 'true', changed_if: 'false'}\n".repeat(20);
    bench.write(
        "plan.yaml",
        &format!("targets: all\nsteps:\n  - {{run: {wait:?}, timeout: 1m}}\n{steps}"),
    )?;
    let all = |journal: &str| {
        _ = std::fs::remove_file(&gate);
        let script = r#"cut -d ' ' -f 1 hosts.ini | xargs -P 0 -I HOST "$0" run plan.yaml -i hosts.ini -F ssh_config -l HOST"#;
        let mut command = bench.command("sh");
        bench.measure_on(
            &fleet,
            command.args(["-c", script]).arg(&bench.settings.sortie).env("SORTIE_JOURNAL", journal),
        )
    };
    let contestants = [("SQLite", "local"), ("PostgreSQL", &url)].map(|(name, journal)| {
        Contestant::new(&format!("{runs} runs at once on {name}"), bench.settings.runs, move || {
            all(journal)
        })
    });
    let [sqlite, postgres] = race(table, contestants);
    table.figure("PostgreSQL ÷ SQLite", ratio(postgres, sqlite), "×", Target::None);
    Ok(())
}

/// Copies the one real run, `RUNS` times in all. Each copy has five of 1,000 hosts.
const MULTIPLY: &str = "
    WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < RUNS - 1)
    INSERT INTO sortie.runs (id, summary, recipe, project, status, dry_run, has_spools, started_at, active_at, sort_key, session_at)
    SELECT id || n, replace(summary, id, id || n), recipe, project, status, 0, 0, started_at, active_at, sort_key + n, session_at + n
    FROM sortie.runs, numbers;
    INSERT INTO sortie.run_terms SELECT key, 'host web' || ((key * 5 + n) % 1000), sort_key
    FROM sortie.runs, (SELECT 0 AS n UNION SELECT 1 UNION SELECT 2 UNION SELECT 3 UNION SELECT 4) AS five WHERE key > 1;";

/// `web7` is in one run of 200, and `localhost` only in the oldest.
pub fn history(bench: &Bench, table: &mut Table) -> Result<()> {
    let (server, settings) = (durable_server(bench)?, bench.settings);
    let sizes = [settings.size(10_000, 4000), settings.size(100_000, 5000)];
    let fill = |is_shared: bool, runs: usize| -> Result<String> {
        let (database, multiply) =
            (server.create_database(), MULTIPLY.replace("RUNS", &runs.to_string()));
        let journal = if is_shared {
            Postgres::url("alice", server.address().port(), &database)
        } else {
            format!("./{database}")
        };
        bench.measure(bench.sortie("exec localhost -- true").env("SORTIE_JOURNAL", &journal))?;
        if is_shared {
            server.sql(&database, &(multiply + "ANALYZE"));
        } else {
            rusqlite::Connection::open(bench.path(&database).join("journal.db"))?
                .execute_batch(&multiply.replace("sortie.", ""))?;
        }
        Ok(journal)
    };
    for (store, is_shared) in [("SQLite", false), ("PostgreSQL", true)] {
        let journals = [fill(is_shared, sizes[0])?, fill(is_shared, sizes[1])?];
        for (host, found) in [("web7", 20), ("localhost", 1)] {
            let list = |journal: &str| {
                let sample = bench.measure(
                    bench.sortie(&format!("runs --host {host}")).env("SORTIE_JOURNAL", journal),
                )?;
                expect("runs were listed", bench.stdout()?.lines().count() - 1, found)
                    .map(|()| sample)
            };
            let contestants = [0, 1].map(|index| {
                let (name, journal) =
                    (format!("{store}, `--host {host}` among {}", sizes[index]), &journals[index]);
                Contestant::new(&name, settings.runs * 3, move || list(journal))
            });
            let [few, many] = race(table, contestants);
            table.figure(
                &format!("{store}, `--host {host}`: {} ÷ {}", sizes[1], sizes[0]),
                ratio(many, few),
                "×",
                Target::AtMost(2.0),
            );
        }
    }
    Ok(())
}
