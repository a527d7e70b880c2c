//! Starts a process for each order, and counts those that are going.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Write};
use std::process::{Child, Stdio};
use std::sync::Arc;

use parking_lot::Mutex;
use sortie_journal::{JournalError, Store};
use sortie_syntax::{Diagnostic, Diagnostics};

use crate::catalog::Catalog;
use crate::order::Order;
use crate::settings::{Origin, Settings};
use crate::spec::{INTERRUPTED, OrderSpec, Reply, Spec};
use crate::system::cannot;

/// The limit on runs at once, without `--max-runs`.
const MAX_RUNS: usize = 100;

pub(crate) struct Launcher {
    pub settings: Arc<Settings>,
    pub store: Store,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The process of each run, or None until it has replied.
    children: HashMap<String, Option<Child>>,
    firings: usize,
    is_stopping: bool,
}

impl Launcher {
    pub fn new(settings: Arc<Settings>, store: Store) -> Self {
        Self { settings, store, state: Mutex::default() }
    }

    /// Returns once the journal has the run, or with the decision of a resume's dry run.
    pub fn submit(
        &self,
        order: Order,
        catalog: &Catalog,
    ) -> Result<Option<serde_json::Value>, Diagnostics> {
        let run = order.run.clone();
        self.reserve(&run)?;
        let answer = self.ask(order, catalog).map_err(cannot("start a process for the run"));
        let (mut child, reply) = answer.inspect_err(|_| self.forget(&run))?;
        let result = match reply {
            Some(Reply::Started) => {
                self.state.lock().children.insert(run, Some(child));
                return Ok(None);
            }
            Some(Reply::Decision(decision)) => Ok(Some(decision)),
            Some(Reply::Refused(diagnostics)) => Err(diagnostics.into_iter().collect()),
            None => {
                let message = "the run's process ended without an answer";
                Err(Diagnostic::error("schedule::system", message).into())
            }
        };
        _ = child.wait();
        self.forget(&run);
        result
    }

    fn reserve(&self, run: &str) -> Result<(), Diagnostic> {
        let (mut state, most) = (self.state.lock(), self.settings.max_runs.unwrap_or(MAX_RUNS));
        let firings = if self.settings.max_runs.is_some() { state.firings } else { 0 };
        let busy = |message: String| {
            Err(Diagnostic::error("serve::busy", message).help("try again in a while"))
        };
        if state.children.contains_key(run) {
            return Err(JournalError::Alive(run.to_owned()).into());
        } else if state.is_stopping {
            return busy("the server is stopping".to_owned());
        } else if state.children.len() + firings >= most {
            return busy(format!("the server has reached its limit of {most} runs at once"));
        }
        state.children.insert(run.to_owned(), None);
        Ok(())
    }

    fn forget(&self, run: &str) {
        self.state.lock().children.remove(run);
    }

    fn ask(&self, order: Order, catalog: &Catalog) -> io::Result<(Child, Option<Reply>)> {
        let repository = match &self.settings.origin {
            Origin::Git { remote, .. } => Some(remote.repository(&self.settings.state_dir)),
            Origin::Files => None,
        };
        let spec = serde_json::to_vec(&Spec::Order(Box::new(OrderSpec {
            order,
            options: self.settings.options.in_folder(&catalog.folder),
            journal: self.store.location().text(true),
            server: self.settings.owner(),
            git: repository.zip(catalog.commit()),
        })))?;
        let mut command = self.settings.child_command(&catalog.folder);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        // A process that dies early shows as a missing reply.
        _ = child.stdin.take().map(|mut stdin| stdin.write_all(&spec));
        let line = child.stdout.take().and_then(|stdout| BufReader::new(stdout).lines().next());
        Ok((child, line.and_then(|line| serde_json::from_str(&line.ok()?).ok())))
    }

    pub fn has(&self, run: &str) -> bool {
        self.state.lock().children.contains_key(run)
    }

    /// Collects the processes that have ended, and returns how many are left.
    pub fn reap(&self, firings: usize, is_stopping: bool) -> usize {
        let mut state = self.state.lock();
        (state.firings, state.is_stopping) = (firings, is_stopping);
        state.children.retain(|run, child| {
            let Some(Ok(Some(status))) = child.as_mut().map(Child::try_wait) else { return true };
            // Somebody has signalled this one process, and does not want the run back.
            let was_stopped = status.code() == Some(INTERRUPTED) && !is_stopping;
            was_stopped && self.store.release(run).is_err()
        });
        state.children.len()
    }
}
