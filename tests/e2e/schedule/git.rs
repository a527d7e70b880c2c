//! `schedule run --git`, against a real repository.

use std::net::TcpListener;
use std::path::PathBuf;

use sortie_fleet::{Fleet, require};
use sortie_tests::{Project, Running};

use super::receiver::Receiver;
use super::{history, lines, start_daemon};

const SOURCE: [&str; 5] = ["--git", "origin.git", "--ref", "live", "plans"];

/// It reads `word` from its commit only after it has been let go.
const PLAN: &str = r#"
targets: all
schedule: {every: 1s}
secrets: {hook: {env: HOOK}}
notify: {webhook: "{{ secrets.hook }}"}
steps:
  - run: cd "$FLEET_SHARED"; touch began; while [ -e hold ]; do sleep 0.1; done
  - {id: say, script: say.sh}
"#;

struct Team {
    project: Project,
    fleet: Fleet,
    receiver: Receiver,
}

impl Team {
    fn new() -> Self {
        let (fleet, receiver) = (Fleet::start(1), Receiver::start(&[]));
        let team = Self {
            project: Project::new().fleet(&fleet).env("HOOK", &receiver.url),
            fleet,
            receiver,
        };
        team.git("init --quiet --bare origin.git");
        team.git("init --quiet work");
        std::fs::rename(
            team.project.path("inventory.ini"),
            team.project.path("work/inventory.ini"),
        )
        .unwrap();
        team
    }

    fn git(&self, arguments: &str) -> String {
        let git = self.project.command(require("git", "git")).args([
            "-c",
            "user.name=Test",
            "-c",
            "user.email=test@example.com",
        ]);
        git.args(arguments.split(' ')).run().success().stdout.trim().to_owned()
    }

    /// Pushes a plan that logs `word`, and fails if that is `bad`. Returns the commit.
    fn push(&self, plan: &str, word: &str) -> String {
        self.project.write("work/plans/job.yaml", plan);
        self.project.write(
            "work/plans/say.sh",
            format!("#!/bin/sh\necho {word} >>\"$FLEET_SHARED/log\"\n[ {word} != bad ]\n"),
        );
        self.git("-C work add .");
        self.git("-C work commit --quiet -m Change");
        self.git("-C work push --quiet ../origin.git HEAD:refs/heads/live");
        self.git("-C work rev-parse HEAD")
    }

    fn daemon(&self) -> Running<'_> {
        start_daemon(&self.project, &[&SOURCE[..], &["--poll", "300ms"]].concat())
    }

    /// Where the daemon keeps its copy.
    fn repository(&self) -> PathBuf {
        std::fs::read_dir(self.project.state().join("git")).unwrap().next().unwrap().unwrap().path()
    }

    fn said(&self) -> Vec<String> {
        lines(&self.project, self.fleet.shared().join("log"))
    }

    fn wait_for_word(&self, daemon: &mut Running, word: &str) {
        let known = self.said().len();
        daemon.wait_until(word, || self.said().iter().skip(known).any(|line| line == word));
    }
}

#[test]
fn a_pushed_commit_takes_effect_and_a_broken_one_or_a_failed_fetch_does_not() {
    let team = Team::new();
    team.push(PLAN, "bad");
    let mut daemon = team.daemon();
    daemon.wait_until("the failure", || team.receiver.body("failed").is_some());
    let repository = team.repository();
    team.project.write(repository.join("repository/refs/sortie/fetched.lock"), "left by a crash");
    let good = team.push(PLAN, "good");
    daemon.wait_until("the recovery", || team.receiver.body("ok").is_some());
    let recovery = team.receiver.body("ok").unwrap();
    assert_eq!(
        [&recovery["when"][0], &recovery["plan"], &recovery["commit"]],
        ["recovery", "plans/job.yaml", &good]
    );

    team.project.write("work/plans/twin.yaml", PLAN.replace("1s", "1h"));
    let broken = team.push(&PLAN.replace("targets: all", "targets: nobody"), "broken");
    daemon.wait_for_output(&format!(
        "commit {good} stays in force, since commit {broken} fails `sortie check`: plans/job.yaml:2"
    ));
    daemon.wait_until("the alert", || team.receiver.body("rejected").is_some());
    team.wait_for_word(&mut daemon, "good");
    team.wait_for_word(&mut daemon, "good");
    daemon.kill();
    let mut alerts = team.receiver.bodies();
    alerts.retain(|body| body["status"] == "rejected");
    assert_eq!((alerts.len(), alerts[0]["commit"].as_str()), (1, Some(&*broken)), "{alerts:?}");

    std::fs::remove_file(team.project.path("origin.git/HEAD")).unwrap();
    let mut daemon = team.daemon();
    daemon.wait_for_output(&format!("commit {good} stays in force, since git fetch failed"));
    daemon.wait_for_output("started for the firing");
    team.wait_for_word(&mut daemon, "good");
    assert!(!team.said().contains(&"broken".to_owned()));
}

#[test]
fn a_run_keeps_its_commit_through_pushes_and_a_restart_and_other_checkouts_are_pruned() {
    let team = Team::new();
    let hold = team.fleet.shared().join("hold");
    team.project.write(&hold, "");
    let first = team.push(PLAN, "first");
    let mut daemon = team.daemon();
    daemon.wait_for_file(team.fleet.shared().join("began"));
    let later = ["second", "third", "fourth", "fifth"].map(|word| {
        let commit = team.push(PLAN, word);
        daemon.wait_for_output(&format!("commit {commit} of"));
        commit
    });
    let repository = team.repository();
    assert!(
        repository.join("commits").join(&first).exists()
            && !repository.join("commits").join(&later[0]).exists()
    );
    daemon.kill();

    let mut daemon = team.daemon();
    daemon.wait_for_output("is still going");
    std::fs::remove_file(hold).unwrap();
    daemon.wait_until("two runs", || team.said().len() >= 2);
    assert_eq!(team.said()[..2], ["first", "fifth"]);
    let firing = history(&team.project, &SOURCE)
        .into_iter()
        .find(|firing| firing["status"] == "ok")
        .unwrap();
    assert_eq!(firing["commit"], first);
    let runs = team.project.run(["runs", "--json", "--all"]).json();
    assert_eq!(runs.as_array().unwrap().last().unwrap()["git"]["commit"], first);
}

#[test]
fn a_token_in_the_url_reaches_no_log() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://deploy:s3cr3t-token@{}/fleet.git", server.local_addr().unwrap());
    std::thread::spawn(move || server.incoming().for_each(drop));
    let project = Project::new();
    let mut daemon = project.sortie(["schedule", "run", "--git", &url]).spawn();
    daemon.wait_for_output("nothing is scheduled, since git fetch failed");
    daemon.kill().lacks("s3cr3t");
    project
        .run(["schedule", "list", "--git", &url])
        .code(2)
        .stderr_has("no commit of")
        .lacks("s3cr3t");
}
