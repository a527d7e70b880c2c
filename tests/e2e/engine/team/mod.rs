//! A journal in PostgreSQL, which two people use from machines that share no folder.

mod connecting;
mod copying;
mod daemons;
mod faults;
mod history;
mod outages;
mod runs;
mod takeover;

use serde_json::Value;
use sortie_fleet::{Fleet, Postgres, wait_for, wait_until};
use sortie_tests::{Project, Running};

use super::Stage;

/// Alice works in the stage's project.
struct Team {
    stage: Stage,
    bob: Project,
    server: Postgres,
    database: String,
}

impl Team {
    fn new(hosts: usize, plan: &str) -> Self {
        Self::on(Fleet::start(hosts), plan)
    }

    fn on(fleet: Fleet, plan: &str) -> Self {
        let server = Postgres::start();
        let port = server.address().port();
        Self::through(server, [port, port], fleet, plan)
    }

    /// Alice and Bob each reach the server at a port of their own.
    fn through(server: Postgres, ports: [u16; 2], fleet: Fleet, plan: &str) -> Self {
        let (mut stage, database) = (Stage::on(fleet, plan), server.create_database());
        let member = |project: Project, role, port| {
            let project = project.env("SORTIE_JOURNAL", Postgres::url(role, port, &database));
            project.env("SORTIE_LEASE_SECONDS", "2").file("sortie.toml", "project = \"fleet\"\n")
        };
        stage.project = member(stage.project, "alice", ports[0]);
        let bob = member(Project::new().fleet(&stage.fleet), "bob", ports[1]);
        bob.write("plan.yaml", stage.project.read("plan.yaml"));
        Self { stage, bob, server, database }
    }

    fn alice(&self) -> &Project {
        &self.stage.project
    }

    /// Bob's `sortie runs`.
    #[track_caller]
    fn runs(&self, flags: &[&str]) -> Vec<Value> {
        let runs = self.bob.sortie(["runs", "--json"]).args(flags).run().success().json();
        runs.as_array().unwrap().clone()
    }

    /// Starts Alice's run, and returns it with its id once it has noted `line`.
    #[track_caller]
    fn start_until(&self, line: &str) -> (Running<'_>, String) {
        let mut running = self.alice().sortie(["run", "plan.yaml"]).spawn();
        self.stage.wait_for_note(&mut running, line);
        (running, self.newest())
    }

    fn newest(&self) -> String {
        wait_for("a run", || Some(self.runs(&[]).first()?["id"].as_str()?.to_owned()))
    }

    #[track_caller]
    fn wait_until_interrupted(&self, id: &str) {
        wait_until("the end of the lease", || {
            self.runs(&["--status", "interrupted"]).iter().any(|run| run["id"] == id)
        });
    }

    fn sql(&self, statements: &str) -> String {
        self.server.sql(&self.database, statements)
    }
}

/// Commits everything in the project, and returns the commit.
fn commit(project: &Project) -> String {
    let script = "git init -q -b main && git add -A && git -c user.name=a -c user.email=a@example.com commit -qm a && git rev-parse HEAD";
    project.command("sh").args(["-c", script]).run().success().stdout.trim().to_owned()
}
