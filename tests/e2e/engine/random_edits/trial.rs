//! One seed: a run, and the edits and resumes that bring it to its end. The hosts are local, so that a step can kill
//! the controller at an exact point.

use std::collections::BTreeMap;
use std::fs::File;
use std::time::Duration;

use serde_json::Value;
use sortie_engine::{EventKind, Journal};
use sortie_tests::{Finished, Project, binary};

use super::edits::edit;
use super::oracle::{Fault, Line, Oracle, Session, words};
use super::plan::{Author, HOSTS, NO_ITEM, OWN_HOST, Plan};

/// Records the controller's pid. Its descendants inherit a lock on `alive`, so the test can wait for the last of them.
const LAUNCHER: &str = r#"exec 77>alive; flock -s 77; echo $$ >pid; exec "$@""#;
/// The operator undoes the edits after this many refusals in a row, and gives up after as many again.
const PATIENCE: usize = 8;

pub struct Outcome {
    pub seed: u64,
    pub fault: Option<Fault>,
    pub story: String,
    pub counts: BTreeMap<&'static str, usize>,
}

pub struct Trial {
    project: Project,
    author: Author,
    oracle: Oracle,
    plan: Plan,
    /// The plan of the last session that started.
    last_run: Plan,
    lock: String,
    events_read: usize,
    outcome: Outcome,
}

impl Trial {
    pub fn run(seed: u64, worker: usize) -> Outcome {
        let (project, mut author) = (Project::new(), Author::new(seed));
        let hosts = HOSTS.join("\n");
        project.write(
            "inventory.ini",
            format!("{OWN_HOST}\n[web]\n{hosts}\n[all:vars]\nansible_connection=local\n"),
        );
        let tool = format!(
            r#"cd '{}'; read -r fault <fault
            case $fault in
                "fail $W $H ${{I:-{NO_ITEM}}}" | "fail $W $H" | "fail $W") exit 1 ;;
                "crash $W $H") read -r pid <pid && : >pid && kill -9 "$pid" ;;
            esac
            echo "$H $W ${{I:-{NO_ITEM}}} $V" >>log"#,
            project.path("").display()
        );
        project.write("tool", tool);
        let (plan, lock) = (author.plan(), format!("random-edits-{worker}"));
        let outcome = Outcome { seed, fault: None, story: String::new(), counts: BTreeMap::new() };
        let (oracle, last_run) = (Oracle::default(), plan.clone());
        let mut trial =
            Self { project, author, oracle, plan, last_run, lock, events_read: 0, outcome };
        trial.outcome.fault = trial.play().err();
        trial.outcome.counts.insert("announced reruns", trial.oracle.reruns);
        trial.outcome
    }

    fn play(&mut self) -> Result<(), Fault> {
        self.write_plan();
        self.set_fault(true);
        let mut finished = self.session(&["run".into(), "plan.yaml".into()], None)?;
        let rounds = self.author.random.usize(1..4);
        for round in 1..rounds + 3 {
            if finished.status.success() || self.has_succeeded() {
                return self.oracle.check_end(&self.last_run);
            }
            for _ in 0..if round <= rounds { self.author.random.u8(..4) } else { 0 } {
                self.plan = edit(&self.plan, &mut self.author);
                self.count("edits");
            }
            self.write_plan();
            self.set_fault(round < rounds);
            finished = self.resume(round < rounds)?;
        }
        Err(("never finishes", finished.to_string()))
    }

    fn write_plan(&mut self) {
        self.outcome.story += &self.plan.write(&self.project, &self.lock);
        self.outcome.story += &format!("versions: {:?}\n", self.plan.versions);
    }

    fn set_fault(&mut self, is_wanted: bool) {
        let random = &mut self.author.random;
        let command = random.choice(self.plan.commands()).unwrap();
        let (host, item) = random.choice(command.tasks().collect::<Vec<_>>()).unwrap();
        let fault = match random.u8(..6) {
            _ if !is_wanted => String::new(),
            0 | 1 => format!("crash w{} {host}", command.word),
            2 | 3 => format!("fail w{} {host} {item}", command.word),
            _ => format!("fail w{}", command.word),
        };
        self.outcome.story += &format!("fault: {fault}\n");
        self.project.write("fault", fault + "\n");
    }

    /// Resumes until a session starts. With an even seed the operator uses no flag that the first release lacked,
    /// unless a refusal offers it.
    fn resume(&mut self, may_kill: bool) -> Result<Finished, Fault> {
        let uses_all = self.outcome.seed % 2 == 1;
        let mut arguments = vec!["resume".to_owned()];
        match self.author.random.u8(..8) {
            0..3 => arguments.push("--accept-edits".into()),
            3 if uses_all => arguments.extend(["--restart".into(), HOSTS[0].into()]),
            4 if uses_all => {
                arguments.extend(self.any_key().into_iter().flat_map(|key| ["--redo".into(), key]))
            }
            _ => {}
        }
        for refusals in 1..=2 * PATIENCE {
            let kill_after =
                (may_kill && self.author.one_in(5)).then(|| self.author.random.u64(..200));
            let preview = uses_all
                .then(|| self.start(&[&arguments[..], &["--dry-run".into()]].concat(), None));
            let finished = self.session(&arguments, kill_after)?;
            preview.map_or(Ok(()), |preview| self.check_preview(&preview, &finished))?;
            if finished.status.code() != Some(2) {
                return Ok(finished);
            }
            self.count("refusals");
            let ways = ways_on(&finished)?;
            arguments = match self.author.random.choice(ways).filter(|_| refusals != PATIENCE) {
                Some(way) => way,
                None => {
                    self.count("edits undone");
                    self.plan = self.last_run.clone();
                    self.write_plan();
                    vec!["resume".to_owned()]
                }
            };
        }
        Err(("is always refused", String::new()))
    }

    fn any_key(&mut self) -> Option<String> {
        let preview = self.start(&["resume".into(), "--dry-run".into()], None).json();
        let steps = preview["steps"].as_array()?;
        Some(self.author.random.choice(steps)?["key"].as_str()?.to_owned())
    }

    fn start(&mut self, arguments: &[String], kill_after: Option<u64>) -> Finished {
        self.project.write("log", "");
        let binary = std::env::var_os("SORTIE_EDIT_BINARY").map_or_else(binary, Into::into);
        let command = self.project.command(binary).args(arguments).arg("--json");
        let running = command.under(["bash", "-c", LAUNCHER, "bash"]).spawn();
        let finished = match kill_after {
            Some(milliseconds) => {
                std::thread::sleep(Duration::from_millis(milliseconds));
                // A step that outlives the controller must not signal its pid.
                self.project.write("pid", "");
                running.kill_if_running()
            }
            None => running.wait(),
        };
        File::create(self.project.path("alive")).unwrap().lock().unwrap();
        finished
    }

    /// Runs sortie, and shows the oracle what it said and did.
    fn session(
        &mut self,
        arguments: &[String],
        kill_after: Option<u64>,
    ) -> Result<Finished, Fault> {
        let finished = self.start(arguments, kill_after);
        let log = self.project.read("log");
        self.outcome.story += &format!(
            "$ sortie {}\n{}{}\n{log}",
            arguments.join(" "),
            finished.stderr,
            finished.status
        );
        let (mut steps, mut warnings, mut events) = (None, Vec::new(), Vec::new());
        if let Some((journal, run)) = self.journal() {
            journal.replay(&run.id, |event| events.push(event.kind)).unwrap();
        }
        for event in events.iter().skip(self.events_read) {
            match event {
                EventKind::RunStarted(info) => steps = Some(info.steps.clone()),
                EventKind::WarningRaised { message, .. } => warnings.push(message.clone()),
                _ => {}
            }
        }
        self.events_read = events.len();
        let Some(steps) = steps else {
            let is_quiet = log.is_empty() && (arguments[0] == "resume");
            return if is_quiet { Ok(finished) } else { Err(("no session was recorded", log)) };
        };
        self.count(if finished.status.code().is_some() { "sessions" } else { "sessions killed" });
        self.last_run = self.plan.clone();
        let log = log.lines().map(Line::parse).collect();
        self.oracle.observe(Session { plan: &self.plan, arguments, steps, warnings, log })?;
        Ok(finished)
    }

    /// The dry run must refuse when the resume does, and must have listed every command that then ran.
    fn check_preview(&self, preview: &Finished, real: &Finished) -> Result<(), Fault> {
        let differs = Err(("differs from its dry run", preview.to_string()));
        if real.status.code().is_some_and(|code| (code == 2) == preview.status.success()) {
            return differs;
        }
        let document = preview.json();
        let is_listed = |line: Line| {
            let steps = document["steps"].as_array().into_iter().flatten();
            let own =
                steps.filter(|it| words(it["title"].as_str().unwrap()).any(|it| it == line.word));
            let mut verdicts = own.flat_map(|step| step["verdicts"].as_array().unwrap());
            let runs = |it: &Value| {
                ["run", "run_again", "collected"].iter().any(|&word| it["verdict"] == word)
            };
            let is_here =
                |it: &Value| it["hosts"].as_array().unwrap().contains(&Value::from(&*line.host));
            line.is_rollback || verdicts.any(|it| runs(it) && is_here(it))
        };
        if self.project.read("log").lines().map(Line::parse).all(is_listed) {
            Ok(())
        } else {
            differs
        }
    }

    fn journal(&self) -> Option<(Journal, sortie_engine::RunSummary)> {
        let journal = Journal::open(Some(&self.project.state())).ok()?;
        let run = journal.runs(1).ok()?.pop()?;
        Some((journal, run))
    }

    /// A controller may be killed after it has recorded its success.
    fn has_succeeded(&self) -> bool {
        self.journal().is_some_and(|(_, run)| run.status == sortie_engine::RunStatus::Ok)
    }

    fn count(&mut self, what: &'static str) {
        *self.outcome.counts.entry(what).or_default() += 1;
    }
}

/// The arguments of each command that a refusal offers.
fn ways_on(refusal: &Finished) -> Result<Vec<Vec<String>>, Fault> {
    let (document, mut ways) = (refusal.json(), Vec::new());
    for diagnostic in document["diagnostics"].as_array().unwrap() {
        let code = diagnostic["code"].as_str().unwrap();
        if diagnostic["severity"] == "error"
            && (!code.starts_with("resume::") || code == "resume::choice")
        {
            return Err(("is invalid", refusal.stderr.clone()));
        }
        let lines = diagnostic["help"].as_str().unwrap_or_default().lines();
        ways.extend(lines.filter_map(|line| shlex::split(line.strip_prefix("  sortie ")?)));
    }
    Ok(ways)
}
