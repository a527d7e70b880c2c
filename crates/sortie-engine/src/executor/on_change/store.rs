//! Reads and writes the records on a host, and remembers them for the session.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use sortie_journal::event::Failure;
use sortie_plan::{HostId, Program, StepId, Sudo};
use sortie_remote::Request;
use sortie_scheduler::TaskId;
use sortie_syntax::shell::quote_all;
use tokio::sync::OnceCell;

use super::record::{Handlers, Record, Target, hash};
use crate::connections::last_error_line;
use crate::executor::{Execution, Halt, Task};

const FUNCTIONS: &str = include_str!("records.sh");
const LONGEST_LISTING: usize = 16 << 20;

/// What a session knows of the records of one program.
pub(crate) struct Ledger {
    handlers: Handlers,
    hosts: Mutex<HashMap<HostId, HostLedger>>,
}

#[derive(Default)]
pub(super) struct HostLedger {
    /// Each place is listed once, with a prefix. What another run adds later is that run's to make up for.
    listed: BTreeMap<(Place, String), Arc<OnceCell<()>>>,
    /// The records that were there before this session, by their names.
    pub found: BTreeMap<String, Found>,
    /// The names of the records that this session has begun to write.
    own_names: BTreeSet<String>,
    /// This session's records of changes that were made. A list that has one needs no other.
    pub recorded: BTreeMap<TaskId, Vec<RecordFile>>,
    pub handled: BTreeSet<TaskId>,
}

/// A host, and the user to become there.
type Place = (HostId, Option<String>);

#[derive(Clone)]
pub(crate) struct RecordFile {
    place: Place,
    pub path: String,
}

pub(super) struct Found {
    pub file: RecordFile,
    record: Record,
    pub owners: Vec<StepId>,
    /// It is this plan's, and nothing in this session has seen to it.
    pub is_left: bool,
}

impl Ledger {
    pub fn new(program: &Program) -> Self {
        Self { handlers: Handlers::of(program), hosts: Mutex::default() }
    }

    pub(super) fn of(&self, host: HostId) -> MappedMutexGuard<'_, HostLedger> {
        MutexGuard::map(self.hosts.lock(), |hosts| hosts.entry(host).or_default())
    }

    pub(super) fn take(&self, host: HostId) -> Option<HostLedger> {
        self.hosts.lock().remove(&host)
    }
}

/// Neither a step's settings nor a kill apply, since they must not move a record or leave it half made.
async fn run(execution: &Execution, (on, user): &Place, words: &[&str]) -> Result<String, Halt> {
    let script = Request::script(format!("{FUNCTIONS}{}", quote_all(words)));
    let request = Request { max_output: LONGEST_LISTING, ..script };
    let outcome =
        execution.connections.probe(*on, user.as_deref(), &request, &Default::default()).await?;
    if outcome.exit.code() == Some(0) {
        return Ok(outcome.stdout.text().into_owned());
    }
    let cause = last_error_line(&outcome);
    Err(Failure::action(format!("the host can't keep track of `on_change`: {cause}")).into())
}

impl RecordFile {
    pub(super) async fn remove(&self, execution: &Execution) -> Result<(), Halt> {
        run(execution, &self.place, &["rm", "-f", "--", &self.path]).await.map(drop)
    }

    pub(super) fn name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }

    /// Whether another run wrote it, so that this run's journal does not say what has changed.
    pub(super) fn is_of_another_run(&self, execution: &Execution) -> bool {
        !self.name().contains(&hash(execution.run.id.as_str()))
    }
}

fn prefix_of(execution: &Execution, host: HostId) -> String {
    format!("{}-", hash(&execution.connections.name(host)))
}

/// Finds the records of `host` at `place` whose names start with `prefix`, unless that has been done.
async fn list(
    execution: &Execution,
    host: HostId,
    place: Place,
    prefix: String,
) -> Result<(), Halt> {
    let ledger = &execution.on_change;
    let listed = ledger.of(host).listed.entry((place.clone(), prefix.clone())).or_default().clone();
    let list = async || {
        let listing = run(execution, &place, &["list", &prefix]).await?;
        let (handlers, mut ledger) = (&ledger.handlers, ledger.of(host));
        for &[path, text] in Vec::from_iter(listing.lines()).as_chunks().0 {
            let file = RecordFile { place: place.clone(), path: path.to_owned() };
            let Ok(record) = serde_json::from_str::<Record>(text) else { continue };
            if !ledger.own_names.contains(file.name()) {
                let owners = handlers.owners(&record);
                let is_filtered = owners.iter().any(|&list| execution.graph[list].excluded);
                let is_left = handlers.has_file_of(&record) && !is_filtered;
                let name = file.name().to_owned();
                ledger.found.entry(name).or_insert(Found { file, record, owners, is_left });
            }
        }
        Ok(())
    };
    listed.get_or_try_init(list).await.copied()
}

/// Reads the records of the user who logs in. Under `sudo` that takes a lane of its own, so it pays to begin early.
pub(in crate::executor) async fn list_early(execution: &Execution, host: HostId) {
    // If this fails, it is tried again when the handlers are reached.
    _ = list(execution, host, (host, None), prefix_of(execution, host)).await;
}

/// The records of one `on_change` on one host.
pub(super) struct Records {
    execution: Arc<Execution>,
    list: TaskId,
    place: Place,
    /// How their names start. Several hosts may share a machine, a home or a delegate.
    prefix: String,
    target: Target,
}

impl Records {
    /// They are kept on the group's host or delegate, for the group's user. If the group has no `sudo` and its first
    /// handler has `sudo: true`, they are root's, so that operators who log in as themselves share them.
    pub async fn open(execution: &Arc<Execution>, list: TaskId) -> Result<Self, Halt> {
        let (program, graph) = (&execution.program, &execution.graph);
        let first = graph[list.step].children().next().map(|step| &program[step]);
        let first =
            first.filter(|step| step.condition.is_none() && step.settings.delegate.is_none());
        let mut task = Task::new(execution.clone(), list.clone());
        Box::pin(task.resolve_host()).await?;
        let (on, settings) = (task.host.on, &task.host.settings);
        let user =
            match (&settings.sudo, first.and_then(|step| step.settings.sudo.as_ref()?.fixed())) {
                (None, Some(sudo @ Sudo::Yes)) => sudo.user(&program.inventory, on)?,
                (user, _) => user.clone(),
            };
        // In the next run, another host may be the first to reach a step with `once`.
        let prefix = match graph.lineage(list.step).any(|outer| graph[outer].once) {
            true => "once-".to_owned(),
            false => prefix_of(execution, list.host),
        };
        let target = Target::new(&execution.contexts.subject(&task.templates.site), settings);
        Ok(Self { execution: execution.clone(), list, place: (on, user), prefix, target })
    }

    pub async fn add(&self, by: StepId, level: usize) -> Result<RecordFile, Halt> {
        let Self { execution, list, place, prefix, target } = self;
        let by = (&*execution.program[by].fingerprint, level);
        let text = serde_json::json!(execution.on_change.handlers.record(list.step, by, target))
            .to_string();
        let name =
            format!("{prefix}{}-{:016x}", hash(execution.run.id.as_str()), fastrand::u64(..));
        // The name is noted first, since another task may list the file at any moment.
        execution.on_change.of(list.host).own_names.insert(name.clone());
        let path = run(execution, place, &["add", &name, &text]).await?.trim_end().to_owned();
        Ok(RecordFile { place: place.clone(), path })
    }

    /// Reads the records from before this session. Those of the user who logs in are read too, since a forgotten `sudo`
    /// is a usual reason for handlers to fail.
    pub async fn read(&self) -> Result<(), Halt> {
        for place in [self.place.clone(), (self.place.0, None)] {
            list(&self.execution, self.list.host, place, self.prefix.clone()).await?;
        }
        Ok(())
    }

    /// Returns the records from before this session that these handlers make up for, which are then no longer left.
    pub async fn take_up(&self) -> Result<Vec<RecordFile>, Halt> {
        self.read().await?;
        let (on_change, list) = (&self.execution.on_change, self.list.step);
        let mut ledger = on_change.of(self.list.host);
        let own = ledger.found.values_mut().filter(|Found { file, record, owners, .. }| {
            file.place.0 == self.place.0
                && owners.contains(&list)
                && on_change.handlers.settles(list, record, &self.target)
        });
        let take = |found: &mut Found| {
            found.is_left = false;
            found.file.clone()
        };
        Ok(own.map(take).collect())
    }
}
