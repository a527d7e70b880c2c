//! A client whose files all lie in a fleet's folder.

use std::collections::VecDeque;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use sortie_fleet::{DEADLINE, Fleet, Key, KeyType, require, wait_until};
use sortie_remote::{
    ConnectError, ConnectOptions, Connection, Connector, Pipe, Prompter, Stage, Target,
};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

pub fn options(fleet: &Fleet) -> ConnectOptions {
    ConnectOptions {
        connect_timeout: Some(DEADLINE),
        ..ConnectOptions::isolated(fleet.client_home())
    }
}

pub fn connector(fleet: &Fleet) -> Arc<Connector> {
    Connector::new(options(fleet)).unwrap()
}

/// A host with some `ssh -o` options, each as `KEYWORD VALUE`.
pub fn host(name: &str, options: &[&str]) -> Target {
    let split = |option: &&str| {
        option.split_once(' ').map(|(keyword, value)| (keyword.into(), value.into())).unwrap()
    };
    Target { options: options.iter().map(split).collect(), ..Target::named(name) }
}

/// Puts lines above the fleet's own ssh_config.
pub fn configure(fleet: &Fleet, lines: &str) {
    let rest = fs::read_to_string(fleet.ssh_config()).unwrap();
    fs::write(fleet.ssh_config(), format!("{lines}\n{rest}")).unwrap();
}

/// Takes the fleet's key away from the client.
pub fn remove_identity(fleet: &Fleet) {
    let config = fs::read_to_string(fleet.ssh_config()).unwrap();
    let kept: Vec<&str> = config.lines().filter(|line| !line.contains("Identit")).collect();
    fs::write(fleet.ssh_config(), kept.join("\n")).unwrap();
    fs::remove_file(&fleet.client_key().path).unwrap();
}

pub fn new_key(folder: &Path, name: &str, kind: KeyType) -> Key {
    Key::generate(&folder.join(name), kind, "")
}

/// Signs `key` with `ssh-keygen`, and gives the certificate's path.
pub fn certify(authority: &Key, key: &Key, arguments: &[&str]) -> PathBuf {
    let mut keygen = Command::new(require("ssh-keygen", "openssh-client"));
    keygen
        .args(["-q", "-I", "test", "-s"])
        .arg(&authority.path)
        .args(arguments)
        .arg(key.path.with_extension("pub"));
    assert!(keygen.status().unwrap().success());
    format!("{}-cert.pub", key.path.display()).into()
}

/// Sends `input` and end of file, and gives stdout and stderr.
pub async fn exchange(pipe: Pipe, input: &[u8]) -> (Vec<u8>, Vec<u8>) {
    let Pipe { mut stdin, mut stdout, mut stderr } = pipe;
    let (mut output, mut errors) = (Vec::new(), Vec::new());
    let send = async {
        stdin.write_all(input).await?;
        stdin.shutdown().await
    };
    tokio::try_join!(send, stdout.read_to_end(&mut output), stderr.read_to_end(&mut errors))
        .unwrap();
    (output, errors)
}

pub async fn run(connection: &Connection, command: &str) -> String {
    let (output, _) = exchange(connection.open(command, false).await.unwrap(), b"").await;
    String::from_utf8(output).unwrap().trim_end().to_owned()
}

/// Connects, runs a command and leaves.
pub async fn visit(connector: &Connector, target: &Target) -> Result<(), ConnectError> {
    let connection = connector.connect(target).await?;
    assert_eq!(run(&connection, "echo here").await, "here");
    connection.close().await;
    Ok(())
}

/// Checks that connecting fails at `stage` with `words` in the message.
pub async fn refused(
    connector: &Connector,
    target: &Target,
    stage: Stage,
    words: &str,
) -> ConnectError {
    let error = visit(connector, target).await.unwrap_err();
    assert!(
        error.stage == stage && error.message.contains(words),
        "expected {words:?}, got {error:?}"
    );
    error
}

pub async fn eventually(what: &str, condition: impl Fn() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < DEADLINE, "gave up waiting until {what}");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

/// Gives prepared answers, and keeps the questions.
#[derive(Default)]
pub struct ScriptedPrompter {
    answers: Mutex<VecDeque<&'static str>>,
    questions: Mutex<Vec<String>>,
}

impl ScriptedPrompter {
    pub fn new(answers: &[&'static str]) -> Arc<Self> {
        Arc::new(Self { answers: Mutex::new(answers.iter().copied().collect()), ..Self::default() })
    }

    pub fn connector(self: &Arc<Self>, options: ConnectOptions) -> Arc<Connector> {
        Connector::new(ConnectOptions { prompter: Some(self.clone()), ..options }).unwrap()
    }

    pub fn questions(&self) -> Vec<String> {
        self.questions.lock().unwrap().clone()
    }
}

impl Prompter for ScriptedPrompter {
    fn ask_secret(&self, prompt: &str) -> Option<String> {
        self.questions.lock().unwrap().push(prompt.to_owned());
        self.answers.lock().unwrap().pop_front().map(str::to_owned)
    }
}

/// A real ssh-agent of the test's own.
pub struct Agent {
    process: Child,
    pub socket: PathBuf,
}

impl Agent {
    pub fn holding(fleet: &Fleet, keys: &[Key]) -> Self {
        let socket = fleet.folder().join("agent");
        let mut agent = Command::new(require("ssh-agent", "openssh-client"));
        let agent = Self {
            process: agent.args(["-D", "-a"]).arg(&socket).stdout(Stdio::null()).spawn().unwrap(),
            socket,
        };
        wait_until("the agent listens", || {
            std::os::unix::net::UnixStream::connect(&agent.socket).is_ok()
        });
        let mut add = Command::new(require("ssh-add", "openssh-client"));
        add.env("SSH_AUTH_SOCK", &agent.socket).arg("-q").args(keys.iter().map(|key| &key.path));
        assert!(add.status().unwrap().success());
        agent
    }

    pub fn connector(&self, fleet: &Fleet) -> Arc<Connector> {
        Connector::new(ConnectOptions { agent_socket: Some(self.socket.clone()), ..options(fleet) })
            .unwrap()
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
