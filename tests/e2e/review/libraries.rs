//! Plans from another repository, at a pinned commit.

use std::fs;

use sortie_fleet::Fleet;
use sortie_tests::{Project, Signal};

use super::{commit, edit, git};

const PLAN: &str = "{targets: all, steps: [{id: use, plan: 'common:roles/say.yaml'}]}";
const SAY: &str = "
    steps:
      - {id: send, copy: {src: word, dest: '{{ host.vars.folder }}/{{ host.name }}.said'}}
      - {id: check, run: 'test ! -e {{ host.vars.folder }}/broken'}
    ";

struct Team {
    library: Project,
    project: Project,
}

impl Team {
    /// The project has pinned the library at a commit that says `one`.
    fn new() -> Self {
        let library = Project::new().file("roles/say.yaml", SAY);
        let project = Project::new().plan(PLAN);
        let url = format!("file://{}", library.path("").display());
        project.write(
            "sortie.toml",
            format!("[libraries]\ncommon = {{git = '{url}', ref = 'main'}}\n"),
        );
        let folder = project.home();
        project.write(
            "inventory.ini",
            format!("a ansible_connection=local folder={}", folder.display()),
        );
        let team = Self { library, project };
        team.publish("one");
        team.project.run(["run", "plan.yaml"]).code(2).stderr_has("sortie library update common");
        team.update();
        team
    }

    fn publish(&self, word: &str) {
        self.library.write("roles/word", word);
        commit(&self.library);
    }

    fn update(&self) {
        let head = git(&self.library, &["rev-parse", "HEAD"]).stdout;
        self.project.run(["library", "update"]).success().stdout_has(&head[..12]);
    }

    fn said(&self) -> String {
        fs::read_to_string(self.project.home().join("a.said")).unwrap_or_default()
    }

    fn run(&self) -> String {
        self.project.run(["run", "plan.yaml"]).success();
        self.said()
    }

    fn forget_checkouts(&self) {
        fs::remove_dir_all(self.project.state().join("libraries")).unwrap();
    }
}

#[test]
#[ignore = "needs git"]
fn only_an_update_moves_the_pin_and_a_fetched_library_works_offline() {
    let team = Team::new();
    let lock = team.project.read("sortie.lock");
    team.publish("two");
    team.forget_checkouts();
    assert_eq!((team.run(), team.project.read("sortie.lock")), ("one".into(), lock));
    team.update();
    assert_eq!(team.run(), "two");
    team.project
        .run(["library"])
        .success()
        .stdout_matches(r"common:  file://\S+ at \w{12} \(main\)");
    team.project.run(["library", "common:roles/say.yaml"]).success().stdout_has("id: send");

    let lock = team.project.read("sortie.lock");
    fs::remove_dir_all(team.library.path(".git")).unwrap();
    assert_eq!(team.run(), "two");
    team.project.run(["library", "update"]).code(2).stderr_has("library::unreachable");
    assert_eq!(team.project.read("sortie.lock"), lock);
    team.forget_checkouts();
    team.project.run(["check"]).code(2).stderr_has("library::unreachable").stderr_has("repository");
}

#[test]
#[ignore = "needs root and git"]
fn a_file_of_the_pinned_commit_is_sent_over_ssh() {
    let (team, fleet) = (Team::new(), Fleet::builder().own_files().private_network().start());
    team.publish("two");
    let project = team.project.fleet(&fleet).file("group_vars/all.yaml", "folder: /tmp");
    project.run(["run", "plan.yaml"]).success();
    assert_eq!(fleet.host("host1").read("/tmp/host1.said"), "one");
}

#[test]
#[ignore = "needs git"]
fn a_lock_that_does_not_fit_is_refused_and_holds_no_token() {
    let Team { project, .. } = &Team::new();
    edit(project, "sortie.toml", "'main'", "'other'");
    project.run(["check"]).code(2).stderr_has("another `git` or `ref`");
    project.run(["library", "update"]).code(2).stderr_has("can't get `other`");
    edit(project, "sortie.toml", "'other'", "'main'");
    edit(project, "sortie.lock", "commit = \"", "commit = \"--upload-pack=");
    project.run(["check"]).code(2).stderr_has("library::lock");
    project.write("sortie.lock", "<<<<<<< HEAD\n");
    project.run(["library", "update", "comon"]).code(2).stderr_has("did you mean `common`?");
    project.run(["library", "update"]).success();

    edit(project, "sortie.toml", "file://", "http://me:the-token@127.0.0.1:1");
    project.run(["library", "update"]).code(2).lacks("the-token");
}

#[test]
#[ignore = "needs git"]
fn a_saved_plan_and_a_comparison_follow_the_pin() {
    let team = Team::new();
    let project = &team.project;
    commit(project);
    project
        .run(["plan", "plan.yaml", "--out", "saved"])
        .success()
        .stdout_has("common:roles/say.yaml");
    assert!(!project.read("saved").contains("commits"), "it names this machine's checkout");
    team.publish("two");
    project
        .sortie(["run", "saved"])
        .env("SORTIE_STATE_DIR", project.home().join("other"))
        .run()
        .success();
    assert_eq!(team.said(), "one");
    let changes = || {
        project.run(["plan", "plan.yaml", "--against", "HEAD", "--json"]).success().json()["changes"].clone()
    };
    assert_eq!(changes(), serde_json::json!([]));

    team.update();
    project.run(["run", "saved"]).code(2).stderr_has("common:roles/word");
    assert_eq!(changes().as_array().unwrap().len(), 1, "{:#}", changes());
}

#[test]
#[ignore = "needs git"]
fn a_resume_keeps_the_pin_and_takes_a_moved_one_for_an_edit() {
    let team = Team::new();
    let (project, broken) = (&team.project, team.project.home().join("broken"));
    project.write(&broken, "");
    project.run(["run", "plan.yaml"]).code(1);
    team.publish("two");
    project.run(["resume"]).code(1);
    team.update();
    fs::remove_file(broken).unwrap();
    project.run(["resume"]).code(2).stderr_has("word");
    project.run(["resume", "--redo", "use/send"]).success();
    assert_eq!(team.said(), "two");
}

#[test]
#[ignore = "needs git"]
fn the_daemon_follows_the_pin() {
    let team = Team::new();
    edit(&team.project, "plan.yaml", "{targets", "{schedule: {every: 1s}, targets");
    team.publish("two");
    let mut daemon = team.project.sortie(["schedule", "run", "plan.yaml"]).spawn();
    daemon.wait_until("a run", || !team.said().is_empty());
    assert_eq!(team.said(), "one");
    team.update();
    daemon.wait_until("a run at the new pin", || team.said() == "two");
    daemon.signal(Signal::TERM);
    daemon.wait();
}

#[test]
#[ignore = "needs git"]
fn a_run_that_the_daemon_resumes_keeps_its_commit_even_without_its_checkout() {
    let team = Team::new();
    let (project, go) = (&team.project, team.project.home().join("go"));
    let hold =
        format!("{{run: 'touch {0}.soon; until test -e {0}; do sleep 0.05; done'}}", go.display());
    let plan = PLAN.replace("[{id", &format!("[{hold}, {{id"));
    project.write("plan.yaml", plan.replace("{targets", "{schedule: {every: 1s}, targets"));
    let mut daemon = project.sortie(["schedule", "run", "plan.yaml"]).spawn();
    daemon.wait_for_file(go.with_extension("soon"));
    daemon.kill();
    team.publish("two");
    team.update();
    team.forget_checkouts();
    project
        .write("plan.yaml", plan.replace("{targets", "{schedule: {cron: '0 0 29 2 *'}, targets"));
    project.write(go, "");
    let mut daemon = project.sortie(["schedule", "run", "plan.yaml"]).spawn();
    daemon.wait_until("the resume", || !team.said().is_empty());
    assert_eq!(team.said(), "one");
}

#[test]
fn a_path_can_not_lead_out_of_its_library() {
    let project = Project::new()
        .file("sortie.toml", "[libraries]\nlocal = {path = 'lib'}\ngone = {path = 'gone'}")
        .file("outside.yaml", "steps: [{print: outside}]")
        .file("c:d.yaml", "steps: [{print: a file of its own}]")
        .file("lib/up.yaml", "steps: [{plan: ../outside.yaml}]")
        .file("lib/a/b.yaml", "steps: [{plan: ../c.yaml}, {plan: 'local:c.yaml'}]")
        .file("lib/src.yaml", "steps: [{script: ../outside.yaml}]")
        .file("lib/dest.yaml", "steps: [{fetch: {src: /a, dest: out}}]")
        .file("lib/c.yaml", "steps: [{print: inside}]");
    std::os::unix::fs::symlink("../outside.yaml", project.path("lib/link.yaml")).unwrap();
    let include = |path: &str| {
        project.write("plan.yaml", format!("{{targets: localhost, steps: [{{plan: '{path}'}}]}}"));
        project.run(["run", "plan.yaml"])
    };
    include("local:a/b.yaml").success().stdout_has("inside");
    include("c:d.yaml").success().stdout_has("a file of its own");
    let whole = format!("local:{}", project.path("outside.yaml").display());
    for path in
        ["local:../outside.yaml", "local:up.yaml", "local:link.yaml", "local:src.yaml", &whole]
    {
        include(path).code(2).stderr_has("library::outside");
    }
    include("local:dest.yaml").code(1).stderr_has("write into the library");
    include("gone:a.yaml").code(2).stderr_has("library::missing");
    include("other:a.yaml").code(2).stderr_has("there is no library `other`");
    include("local:{{ host.name }}.yaml").code(2).stderr_has("can't be a template");
}
