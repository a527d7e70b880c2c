//! `sortie serve`, while a run goes and people watch it.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use sortie_fleet::wait_for;

use super::expect;
use super::simulated::Simulation;
use crate::Result;
use crate::bench::Bench;
use crate::measure::{Contestant, Sample, race, ratio};
use crate::table::{Table, Target};

const ADDRESS: &str = "127.0.0.1:8420";
const RUN: &str = "run plan.yaml -i hosts.ini -F ssh_config";
/// How often an open page asks again.
const REFRESH: Duration = Duration::from_secs(1);

/// Its methods must be called in the fleet's network.
struct Site {
    process: Child,
    token: String,
}

impl Site {
    fn start(bench: &Bench) -> Result<Self> {
        let mut command = bench.isolated(Command::new(&bench.settings.sortie));
        command.args(["serve", "plan.yaml", "--quiet"]).stdout(File::create(bench.path("link"))?);
        let process = command.spawn()?;
        let token = || {
            Some(
                fs::read_to_string(bench.path("link"))
                    .ok()?
                    .split_once("token=")?
                    .1
                    .trim()
                    .to_owned(),
            )
        };
        Ok(Self { process, token: wait_for("the link", token) })
    }

    /// Returns the connection, at the start of the body.
    fn open(&self, path: &str, header: &str) -> Result<BufReader<TcpStream>> {
        let (mut stream, token) = (TcpStream::connect(ADDRESS)?, &self.token);
        let request = format!(
            "GET {path} HTTP/1.0\r\nHost: {ADDRESS}\r\nAuthorization: Bearer {token}\r\n{header}\r\n"
        );
        stream.write_all(request.as_bytes())?;
        let mut reply = BufReader::new(stream);
        let head: Vec<_> = reply
            .by_ref()
            .lines()
            .map_while(|line| line.ok().filter(|it| !it.is_empty()))
            .collect();
        head.first()
            .filter(|it| it.contains(" 200 "))
            .ok_or_else(|| format!("{path} gave {head:?}"))?;
        Ok(reply)
    }

    fn get(&self, path: &str, header: &str) -> Result<String> {
        Ok(std::io::read_to_string(self.open(path, header)?)?)
    }

    /// Measures a run at a terminal, and calls `watch` with its id and a flag that is set when it has ended.
    fn during_run(
        &self,
        bench: &Bench,
        watch: impl FnOnce(&str, &AtomicBool) -> Result<()>,
    ) -> Result<Sample> {
        let newest = || Some(self.get("/api/runs?limit=1", "").ok()?.split('"').nth(3)?.to_owned());
        let (earlier, has_ended) = (newest(), AtomicBool::new(false));
        thread::scope(|scope| {
            let run = scope.spawn(|| {
                let sample = bench.measure(&mut bench.sortie(RUN));
                has_ended.store(true, Ordering::Relaxed);
                sample
            });
            watch(
                &wait_for("the run", || newest().filter(|id| Some(id) != earlier.as_ref())),
                &has_ended,
            )?;
            run.join().map_err(|_| "the run's thread panicked")?
        })
    }

    fn follow_events(&self, run: &str) -> Result<()> {
        let (mut stream, mut buffer, mut tail) =
            (self.open(&format!("/api/runs/{run}/events"), "")?, vec![0; 1 << 16], Vec::new());
        while let size @ 1.. = stream.read(&mut buffer)? {
            tail.extend_from_slice(&buffer[size.saturating_sub(200)..size]);
            tail.drain(..tail.len().saturating_sub(200));
        }
        expect(
            "streams reached the end",
            String::from_utf8_lossy(&tail).matches("run_finished").count(),
            1,
        )
    }

    /// Returns the size and the time of each page.
    fn follow_page(
        &self,
        run: &str,
        has_ended: &AtomicBool,
        refresh: &str,
    ) -> Result<Vec<(usize, f64)>> {
        let mut pages = Vec::new();
        loop {
            let (is_last, began) = (has_ended.load(Ordering::Relaxed), Instant::now());
            let page =
                self.get(&format!("/runs/{run}"), if pages.is_empty() { "" } else { refresh })?;
            pages.push((page.len(), began.elapsed().as_secs_f64()));
            if is_last {
                return expect("last pages show the end", page.matches("<title>Ok:").count(), 1)
                    .map(|()| pages);
            }
            thread::sleep(REFRESH);
        }
    }

    fn peak_megabytes(&self) -> Option<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.process.id())).ok()?;
        Some(
            status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse::<f64>().ok()? * 1024.0
                / 1e6,
        )
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}

pub fn large_run(bench: &Bench, table: &mut Table) -> Result<()> {
    let (simulation, hosts) = (Simulation::start(bench)?, bench.settings.size(10_000, 5));
    Simulation::list_hosts(bench, hosts)?;
    simulation.fleet.enter(|| {
        let (site, mut pages, mut id) = (Site::start(bench)?, Vec::new(), String::new());
        let sample = site.during_run(bench, |run, has_ended| {
            id = run.to_owned();
            site.follow_page(run, has_ended, "").map(|loaded| pages = loaded)
        })?;
        simulation.expect_one_run(hosts)?;
        table.timing("the run", 1, &sample);
        let largest = pages.iter().map(|(bytes, _)| *bytes as f64 / 1e3).reduce(f64::max);
        table.figure("largest first load", largest, " kB", Target::AtMost(1000.0));
        pages.sort_by(|a, b| a.1.total_cmp(&b.1));
        table.figure(
            "median first load",
            Some(pages[pages.len() / 2].1),
            " s",
            Target::AtMost(1.0),
        );
        table.figure(
            "slowest first load",
            pages.last().map(|(_, time)| *time),
            " s",
            Target::AtMost(3.0),
        );
        let page = site.get(&format!("/runs/{id}"), "")?;
        let step = page.split(r#""key":""#).nth(1).and_then(|rest| rest.split('"').next());
        let (step, began) =
            (step.ok_or("the page has no step")?.replace('#', "%23"), Instant::now());
        let output = site.get(&format!("/runs/{id}/output?host=127.8.0.3&step={step}"), "")?;
        expect("outputs were shown", output.matches("is done").count(), 1)?;
        table.figure(
            "a cell's output",
            Some(began.elapsed().as_secs_f64()),
            " s",
            Target::AtMost(3.0),
        );
        table.figure("the server's memory", site.peak_megabytes(), " MB", Target::AtMost(500.0));
        Ok(())
    })
}

pub fn watchers(bench: &Bench, table: &mut Table) -> Result<()> {
    let settings = bench.settings;
    let fleet = bench.fleet(settings.size(100, 2), true)?;
    // The events must not fit in the buffers of a stalled connection.
    let steps = "  - run: seq 1000\n".repeat(settings.size(20, 2));
    bench.write("plan.yaml", &format!("targets: all\nsteps:\n{steps}"))?;
    fleet.enter(|| {
        let site = &Site::start(bench)?;
        let watched = |pages: usize, streams: usize, stalled: usize| {
            site.during_run(bench, |run, has_ended| {
                let path = format!("/api/runs/{run}/events");
                let _stalled =
                    (0..stalled).map(|_| site.open(&path, "")).collect::<Result<Vec<_>>>()?;
                thread::scope(|scope| {
                    let page = || site.follow_page(run, has_ended, "X-Refresh: 1\r\n").map(drop);
                    let mut threads = Vec::from_iter((0..pages).map(|_| scope.spawn(page)));
                    threads.extend((0..streams).map(|_| scope.spawn(|| site.follow_events(run))));
                    threads
                        .into_iter()
                        .try_for_each(|it| it.join().map_err(|_| "a watcher panicked")?)
                })
            })
        };
        let many = settings.size(100, 2);
        let cases = [
            ("no watcher", 0, 0, 0),
            ("open pages", many, 0, 0),
            ("event streams", 0, many, 0),
            ("a stalled stream and a live one", 0, 1, 1),
        ];
        let contestants = cases.map(|(name, pages, streams, stalled)| {
            Contestant::new(name, settings.runs, move || watched(pages, streams, stalled))
        });
        let [alone, others @ ..] = race(table, contestants);
        for (sample, (name, ..)) in others.into_iter().zip(&cases[1..]) {
            table.figure(
                &format!("{name} ÷ no watcher"),
                ratio(sample, alone),
                "×",
                Target::AtMost(1.1),
            );
        }
        Ok(())
    })
}
