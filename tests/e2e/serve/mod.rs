//! `sortie serve`, through curl and Chromium.

mod access;
mod api;
pub mod client;
mod git;
mod pages;
mod recovery;
mod secrets;
mod sign_in;

use std::fs;

use sortie_fleet::{Fleet, wait_until};
use sortie_tests::Project;

use self::client::Server;

/// Each step notes that it has run. `hold` waits until the test lets it go.
const HELD: &str = r#"
    description: Holds still
    params: {word: {type: string, default: hello}}
    targets: all
    steps:
      - {id: before, run: 'echo before {{ host.name }} >> "$FLEET_SHARED/notes"'}
      - id: hold
        run: |
          echo hold {{ host.name }} >> "$FLEET_SHARED/notes"
          echo still {{ params.word }}
          until [ -e "$FLEET_SHARED/go" ]; do sleep 0.05; done
      - {id: after, run: 'echo after {{ host.name }} >> "$FLEET_SHARED/notes"; echo done {{ params.word }}'}
"#;

const ASKS: &str = r#"
    targets: all
    steps:
      - {id: ask, approve: {question: Go on?, by: others}}
      - {id: then, run: 'echo approved {{ host.name }} >> "$FLEET_SHARED/notes"'}
"#;

/// It fails until there is a file `fixed`.
const FAILS: &str = r#"
    targets: all
    steps:
      - {id: first, run: 'echo first {{ host.name }} >> "$FLEET_SHARED/notes"'}
      - {id: second, run: 'test -e "$FLEET_SHARED/fixed" || { echo not fixed >&2; exit 1; }'}
"#;

/// Two real hosts in a network of their own, and a project with the plans above in `plans/`.
struct Stage {
    project: Project,
    fleet: Fleet,
}

impl Stage {
    fn new() -> Self {
        Self::on(Fleet::builder().names(["web1", "web2"]).own_files().private_network().start())
    }

    fn on(fleet: Fleet) -> Self {
        let plans =
            [("plans/held.yaml", HELD), ("plans/asks.yaml", ASKS), ("plans/fails.yaml", FAILS)];
        let project =
            plans.iter().fold(Project::new().fleet(&fleet), |it, (path, text)| it.file(path, text));
        Self { project, fleet }
    }

    fn with(self, path: &str, text: &str) -> Self {
        Self { project: self.project.file(path, text), ..self }
    }

    #[track_caller]
    fn serve(&self) -> Server<'_> {
        Server::start(&self.project, &["plans", "--listen", "127.0.0.1:0"])
    }

    #[track_caller]
    fn token(&self, name: &str, flags: &[&str]) -> String {
        self.project
            .sortie(["token", "create", name])
            .args(flags)
            .run()
            .success()
            .stdout
            .trim()
            .to_owned()
    }

    fn touch(&self, name: &str) {
        fs::write(self.fleet.shared().join(name), "").unwrap();
    }

    /// What the steps have noted, sorted.
    fn notes(&self) -> Vec<String> {
        let text = fs::read_to_string(self.fleet.shared().join("notes")).unwrap_or_default();
        let mut notes: Vec<_> = text.lines().map(str::to_owned).collect();
        notes.sort();
        notes
    }

    #[track_caller]
    fn wait_until_held(&self) {
        let held = || self.notes().iter().filter(|note| note.starts_with("hold ")).count();
        wait_until("every host to be held", || held() == self.fleet.hosts().len());
    }

    #[track_caller]
    fn assert_each_step_ran_once(&self) {
        let on_each =
            |step| self.fleet.hosts().iter().map(move |host| format!("{step} {}", host.name()));
        assert_eq!(
            self.notes(),
            Vec::from_iter(["after", "before", "hold"].into_iter().flat_map(on_each))
        );
    }
}
