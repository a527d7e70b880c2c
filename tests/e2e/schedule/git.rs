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
            "-c",
            "protocol.file.allow=always",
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
        let origin = self.project.path("origin.git");
        self.git(&format!("-C work push --quiet file://{} HEAD:refs/heads/live", origin.display()));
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
#[ignore = "needs git"]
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
    let outages = || {
        let is_one =
            |body: &serde_json::Value| body["status"] == "rejected" && body["commit"].is_null();
        team.receiver.bodies().into_iter().filter(is_one).collect::<Vec<_>>()
    };
    daemon.wait_until("the alert of the fetch", || !outages().is_empty());
    team.wait_for_word(&mut daemon, "good");
    team.wait_for_word(&mut daemon, "good");
    assert_eq!(outages().len(), 1);
    assert!(outages()[0]["reason"].as_str().unwrap().contains("git fetch failed"));
    assert!(!team.said().contains(&"broken".to_owned()));
}

#[test]
#[ignore = "needs git"]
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
#[ignore = "needs git"]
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
        .stderr_has("no plan of")
        .lacks("s3cr3t");
}

const MIRROR: &str = r#"
targets: all
schedule: {every: 1s}
secrets: {hook: {env: HOOK}}
notify: {webhook: "{{ secrets.hook }}"}
steps:
  - copy: {src: site/, dest: "~/site", delete: true}
  - {id: say, script: say.sh}
"#;

impl Team {
    /// Commits `text` as `page` in a repository beside the origin, which is made if it is new.
    fn commit_page(&self, repository: &str, text: &str) {
        self.git(&format!("init --quiet {repository}"));
        self.project.write(format!("{repository}/page"), text);
        self.git(&format!("-C {repository} add ."));
        self.git(&format!("-C {repository} commit --quiet -m Change"));
    }

    fn served(&self, path: &str) -> String {
        let host = self.fleet.host("host1");
        host.read(host.home().join("site").join(path))
    }

    fn wait_for_rejection(&self, daemon: &mut Running, commit: &str, cause: &str) {
        let alert = || self.receiver.bodies().into_iter().find(|body| body["commit"] == commit);
        daemon.wait_until("the alert", || alert().is_some());
        let alert = alert().unwrap();
        assert_eq!(alert["status"], "rejected");
        assert!(alert["reason"].as_str().unwrap().contains(cause), "{alert}");
    }
}

#[test]
#[ignore = "needs git"]
fn an_inventory_program_runs_in_the_checkout_when_a_commit_is_checked() {
    let team = Team::new();
    team.project.write("work/web.json", r#"{"web": ["w1"], "_meta": {"hostvars": {}}}"#);
    team.project.write("work/list", "#!/bin/sh\ncat web.json\n");
    let executable = std::os::unix::fs::PermissionsExt::from_mode(0o755);
    std::fs::set_permissions(team.project.path("work/list"), executable).unwrap();
    let plan = "{targets: web, schedule: {cron: '@yearly'}, steps: [{print: hello}]}";
    let commit = team.push(plan, "unused");
    let mut daemon = start_daemon(&team.project, &[&SOURCE[..], &["-i", "list"]].concat());
    daemon.wait_for_output(&format!("from commit {commit}"));
}

#[test]
#[ignore = "needs git"]
fn a_rejection_names_files_by_their_paths_in_the_repository() {
    let team = Team::new();
    team.project.write("work/plans/page.j2", "{{ 1 +");
    let step = "{template: {src: page.j2, dest: page}}";
    team.push(&format!("{{targets: all, colour: red, steps: [{step}]}}"), "unused");
    // The daemon watches the whole repository, and its working folder contains its state folder.
    let origin = team.project.path("origin.git");
    let run = team.project.sortie(["schedule", "run", "--ref", "live", "--git"]).arg(origin);
    let mut daemon = run.current_dir(team.project.state().parent().unwrap()).spawn();
    daemon.wait_for_output("nothing is scheduled");
    let log = daemon.stderr();
    assert!(log.contains(" plans/job.yaml:1") && log.contains(" plans/page.j2:1"), "{log}");
}

#[test]
#[ignore = "needs git"]
fn submodules_are_checked_out_or_the_commit_is_rejected() {
    let team = Team::new();
    team.commit_page("theme", "dark");
    team.commit_page("site", "first");
    team.git("-C site submodule --quiet add ../theme theme");
    team.commit_page("site", "pinned");
    team.git("-C work submodule --quiet add ../site plans/site");
    team.commit_page("site", "later");
    team.push(MIRROR, "whole");
    let mut daemon = team.daemon();
    team.wait_for_word(&mut daemon, "whole");
    assert_eq!([team.served("page"), team.served("theme/page")], ["pinned", "dark"]);
    let host = team.fleet.host("host1");
    assert_eq!(host.sh(&format!("find {}/site -name .git", host.home().display())), "");

    team.commit_page("work/plans/site", "never pushed");
    let unpushed = team.push(MIRROR, "unpushed");
    team.wait_for_rejection(&mut daemon, &unpushed, "the submodule plans/site: git fetch failed");
    team.wait_for_word(&mut daemon, "whole");
    assert_eq!(team.served("page"), "pinned");
    team.git("-C work/plans/site push --quiet origin HEAD:refs/heads/fix");
    team.wait_for_word(&mut daemon, "unpushed");
    assert_eq!(team.served("page"), "never pushed");

    std::fs::remove_file(team.project.path("work/.gitmodules")).unwrap();
    let nameless = team.push(MIRROR, "nameless");
    team.wait_for_rejection(&mut daemon, &nameless, "has no URL");
    team.wait_for_rejection(&mut daemon, &team.push(MIRROR, "again"), "has no URL");
    assert!(!team.repository().join("commits").join(nameless).exists());
    assert!(!team.repository().join("saved").exists());
}

#[test]
#[ignore = "needs git-lfs"]
fn lfs_files_are_fetched_or_the_commit_is_rejected() {
    require("git-lfs", "git-lfs");
    let team = Team::new();
    team.git("lfs install --skip-repo");
    team.git("-C work lfs track plans/site/*");
    team.project.write("work/plans/site/page", "large");
    team.project.write("work/.lfsconfig", "[lfs]\nfetchexclude = plans\n");
    let commit = team.push(MIRROR, "fetched");
    assert!(team.git("-C work show HEAD:plans/site/page").contains("oid sha256"));

    // The daemon's account has not run `git lfs install`, and at first the file is not on the server.
    team.git("config --global --remove-section filter.lfs");
    let (objects, away) = (team.project.path("origin.git/lfs"), team.project.path("away"));
    std::fs::rename(&objects, &away).unwrap();
    let mut daemon =
        team.project.sortie(["schedule", "run", "--poll", "300ms"]).args(SOURCE).spawn();
    team.wait_for_rejection(&mut daemon, &commit, "git lfs pull failed");
    team.project.command("cp").arg("-RT").args([away, objects]).run().success();
    team.wait_for_word(&mut daemon, "fetched");
    assert_eq!(team.served("page"), "large");
}

#[test]
#[ignore = "needs git"]
fn what_a_run_fetched_outlasts_its_checkout() {
    let team = Team::new();
    let plan = "{targets: all, schedule: {every: 1s}, steps: [{run: echo rows >dump}, \
                {fetch: {src: ~/dump, dest: backups}}, {script: say.sh}]}";
    team.project.write("work/.gitignore", "backups\n");
    let first = team.push(plan, "first");
    let mut daemon = team.daemon();
    team.wait_for_word(&mut daemon, "first");
    for word in ["second", "third"] {
        team.push(plan, word);
        team.wait_for_word(&mut daemon, word);
    }
    daemon.wait_for_output(&format!("/saved/{first}-"));
    assert!(!team.repository().join("commits").join(&first).exists());
    let saved = std::fs::read_dir(team.repository().join("saved")).unwrap().flatten();
    let saved = saved.map(|it| it.path()).find(|it| it.to_string_lossy().contains(&first)).unwrap();
    assert_eq!(team.project.read(saved.join("plans/backups/host1/dump")), "rows\n");
    assert!(!saved.join("plans/job.yaml").exists());
}

#[test]
#[ignore = "needs git"]
fn a_checkout_in_force_that_lacks_a_submodule_goes_on_and_is_completed_in_place() {
    let team = Team::new();
    team.commit_page("site", "pinned");
    team.commit_page("private", "unread");
    team.git("-C work submodule --quiet add ../site plans/site");
    team.git("-C work submodule --quiet add ../private private");
    team.git("-C work config --file .gitmodules submodule.private.update none");
    std::fs::remove_dir_all(team.project.path("private")).unwrap();
    let commit = team.push(PLAN, "word");
    let mut daemon = team.daemon();
    team.wait_for_word(&mut daemon, "word");
    daemon.kill();

    // A checkout as format 1 has it, with a file that a run fetched. The submodule is out of reach.
    let checkout = team.repository().join("commits").join(&commit);
    let site = checkout.join("plans/site");
    let bare = format!("--git-dir={}", team.repository().join("repository").display());
    std::fs::remove_dir_all(checkout.with_extension("modules")).unwrap();
    std::fs::remove_file(site.join("page")).unwrap();
    team.git(&format!("{bare} worktree prune"));
    for name in
        team.git(&format!("{bare} for-each-ref --format=%(refname) refs/sortie/modules")).lines()
    {
        team.git(&format!("{bare} update-ref -d {name}"));
    }
    team.git(&format!("{bare} gc --quiet --prune=now"));
    team.project.write(checkout.with_extension("lock"), "\0");
    team.project.write(checkout.join("plans/dump"), "rows");
    std::fs::rename(team.project.path("site"), team.project.path("away")).unwrap();

    let mut daemon = team.daemon();
    team.wait_for_rejection(&mut daemon, &commit, "the submodule plans/site");
    team.wait_for_word(&mut daemon, "word");
    team.wait_for_word(&mut daemon, "word");
    std::fs::rename(team.project.path("away"), team.project.path("site")).unwrap();
    daemon.wait_for_output(&format!("commit {commit} of"));
    assert_eq!(team.project.read(site.join("page")), "pinned");
    assert_eq!(team.project.read(checkout.join("plans/dump")), "rows");
}
