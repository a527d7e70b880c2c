//! A server under test, and curl as its client.

use std::fs;

use regex::Regex;
use rustix::process::{Pid, kill_process};
use serde_json::{Value, json};
use sortie_fleet::{require, wait_for};
use sortie_tests::{Invocation, Project, Running, Signal};

pub struct Server<'a> {
    pub process: Running<'a>,
    pub project: &'a Project,
    pub url: String,
}

/// Somebody who makes requests.
pub struct Client<'a> {
    project: &'a Project,
    url: String,
    pub flags: Vec<String>,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub head: String,
    pub body: String,
}

impl<'a> Server<'a> {
    #[track_caller]
    pub fn start(project: &'a Project, arguments: &[&str]) -> Self {
        let mut process = project.sortie(["serve"]).args(arguments).spawn();
        process.wait_for_output("plans with a schedule");
        let url = Regex::new(r"listening on (\S+)").unwrap().captures(&process.stderr()).unwrap()
            [1]
        .to_owned();
        Self { process, project, url }
    }

    pub fn address(&self) -> String {
        self.url.split_once("://").unwrap().1.to_owned()
    }

    #[track_caller]
    pub fn link(&self) -> String {
        wait_for("the link", || {
            Some(self.process.stdout().strip_prefix("Sign in at ")?.trim().to_owned())
        })
    }

    pub fn stranger(&self) -> Client<'a> {
        Client { project: self.project, url: self.url.clone(), flags: Vec::new() }
    }

    pub fn client(&self, token: &str) -> Client<'a> {
        self.stranger().header(&format!("Authorization: Bearer {token}"))
    }

    /// Whoever has the link.
    pub fn owner(&self) -> Client<'a> {
        self.client(self.link().split_once("token=").unwrap().1)
    }

    /// Signals the processes that the server has started for runs.
    pub fn signal_runs(&self, signal: Signal) {
        let threads = fs::read_dir(format!("/proc/{}/task", self.process.id()))
            .into_iter()
            .flatten()
            .flatten();
        let children =
            threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok());
        for child in children.collect::<Vec<_>>().join(" ").split_whitespace() {
            _ = kill_process(Pid::from_raw(child.parse().unwrap()).unwrap(), signal);
        }
    }

    /// Kills the server, and leaves its runs going.
    pub fn crash(mut self) {
        self.process.signal(Signal::KILL);
        sortie_fleet::wait_until("the server's end", || !self.process.is_running());
    }
}

impl Drop for Server<'_> {
    /// A run outlives its server, and must not outlive its test.
    fn drop(&mut self) {
        if self.process.is_running() {
            self.process.signal(Signal::STOP);
            self.signal_runs(Signal::KILL);
        }
    }
}

impl<'a> Client<'a> {
    pub fn header(mut self, line: &str) -> Self {
        self.flags.extend(["--header".to_owned(), line.to_owned()]);
        self
    }

    pub fn curl(&self, path: &str) -> Invocation<'a> {
        let curl = self.project.command(require("curl", "curl")).args([
            "--silent",
            "--show-error",
            "--no-buffer",
        ]);
        curl.args(&self.flags).arg(format!("{}{path}", self.url))
    }

    #[track_caller]
    pub fn send(&self, path: &str, body: Option<&str>) -> Reply {
        let flags = body.iter().flat_map(|_| ["--data-binary", "@-", "--header", "Expect:"]);
        let output =
            self.curl(path).arg("--include").args(flags).stdin(body.unwrap_or("")).run().stdout;
        let (head, body) =
            output.split_once("\r\n\r\n").unwrap_or_else(|| panic!("no reply to {path}"));
        Reply { status: head[9..12].parse().unwrap(), head: head.to_owned(), body: body.to_owned() }
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Reply {
        self.send(path, None)
    }

    #[track_caller]
    pub fn post(&self, path: &str, body: Value) -> Reply {
        self.send(path, Some(&body.to_string()))
    }

    /// Returns the run's id.
    #[track_caller]
    pub fn launch(&self, body: Value) -> String {
        self.post("/api/runs", body).is(201).json()["run"].as_str().unwrap().to_owned()
    }

    /// Returns the run's document.
    #[track_caller]
    pub fn wait_for_status(&self, run: &str, status: &str) -> Value {
        let document = || self.get(&format!("/api/runs/{run}")).is(200).json();
        wait_for(&format!("run {run} to be {status}"), || {
            Some(document()).filter(|it| it["status"] == status)
        });
        // Its lease ends a moment after its last event.
        let is_listed = |it: &Value| it["id"] == run && it["status"] == status;
        wait_for("its summary", || self.list("/api/runs").into_iter().find(is_listed));
        document()
    }

    #[track_caller]
    pub fn wait_for_question(&self, run: &str) {
        wait_for("a question", || self.list(&format!("/api/runs/{run}/questions")).pop());
    }

    #[track_caller]
    pub fn list(&self, path: &str) -> Vec<Value> {
        self.get(path).is(200).json().as_array().unwrap().clone()
    }

    /// The audit log, oldest first, as `USER ACTION [PLAN] [refused]`.
    pub fn audit(&self) -> Vec<String> {
        let line = |entry: Value| {
            let refused = if entry["refusal"].is_null() { Value::Null } else { json!("refused") };
            let words = [&entry["user"], &entry["action"], &entry["plan"], &refused];
            words.into_iter().filter_map(Value::as_str).collect::<Vec<_>>().join(" ")
        };
        self.list("/api/audit?limit=1000").into_iter().rev().map(line).collect()
    }
}

impl Reply {
    #[track_caller]
    pub fn is(self, status: u16) -> Self {
        assert_eq!(self.status, status, "{}", self.without_script());
        self
    }

    #[track_caller]
    pub fn has(self, text: &str) -> Self {
        assert!(
            self.head.contains(text) || self.body.contains(text),
            "no {text:?} in {}",
            self.without_script()
        );
        self
    }

    #[track_caller]
    pub fn lacks(self, text: &str) -> Self {
        assert!(!self.body.contains(text), "{text:?} in {}", self.without_script());
        self
    }

    fn without_script(&self) -> String {
        let inline =
            Regex::new(r#"(?s)<style>.*?</style>|<script type="module">.*?</script>"#).unwrap();
        format!("{}\n\n{}", self.head, inline.replace_all(&self.body, ""))
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
    }
}

/// The `id` and the `data` of each complete event in a stream.
pub fn events(stream: &str) -> Vec<(String, Value)> {
    let event = Regex::new(r"(?m)^id: (\d+)\ndata: (.*)\n\n").unwrap();
    event
        .captures_iter(stream)
        .map(|it| (it[1].to_owned(), serde_json::from_str(&it[2]).unwrap()))
        .collect()
}
