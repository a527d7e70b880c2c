//! What a run remembers about files from one task to the next.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use sortie_actions::{
    LocalWork, PendingModes, Reviewed, SourceReader, SourceVersion, Sources, StepContext,
};
use sortie_journal::event::{Failure, LocalSource, new};
use sortie_plan::{Action, SecretSource};

use crate::executor::actions::works_on_the_host;
use crate::executor::look_ahead::Answers;
use crate::executor::{Halt, Settings, Task, Templates};
use crate::resume::short_hash;

pub(crate) struct Files {
    pub sources: Arc<Sources>,
    /// The keys are names, since an included plan may reach the same host through its own inventory.
    hosts: Mutex<HashMap<Arc<str>, Arc<HostFiles>>>,
}

#[derive(Default)]
pub(crate) struct HostFiles {
    /// A task holds this while it edits a file.
    pub editing: Arc<tokio::sync::Mutex<()>>,
    /// In a dry run, these are the modes that a real run would have set by now.
    pub pending_modes: PendingModes,
    pub answers: Arc<Answers>,
}

impl Files {
    pub fn new(reviewed: Reviewed) -> Self {
        Self { sources: Arc::new(Sources::new(reviewed)), hosts: Mutex::default() }
    }

    pub fn of_host(&self, name: Arc<str>) -> Arc<HostFiles> {
        self.hosts.lock().entry(name).or_default().clone()
    }
}

fn source_reader(Templates { execution, id, .. }: &Templates) -> SourceReader {
    SourceReader {
        sources: execution.run.files.sources.clone(),
        step: (execution.key(id.step), id.items.clone()),
        host: execution.connections.name(id.host),
        is_early: false,
    }
}

pub(crate) fn step_context(templates: &Templates, settings: &Settings) -> StepContext {
    StepContext {
        sources: source_reader(templates),
        guard: templates.path_guard(templates.id.step),
        is_simulated: templates.execution.run.access.simulation().is_some(),
        cwd: settings.cwd_template.clone(),
    }
}

/// Reads a local file that a step sends, with the check that every host gets the same bytes.
pub(in crate::executor::actions) async fn read_source(
    task: &Task,
    path: PathBuf,
) -> Result<Vec<u8>, Halt> {
    let sources = source_reader(&task.templates);
    let bytes = blocking(move || sources.bytes(&path)).await??;
    record_source(task).await?;
    Ok(bytes)
}

/// Journals a hash of each local file that the task has read, so that a resume notices a change.
pub(super) async fn record_source(task: &Task) -> Result<(), Failure> {
    for version in source_reader(&task.templates).take_versions() {
        record_version(task, version).await?;
    }
    Ok(())
}

async fn record_version(task: &Task, version: SourceVersion) -> Result<(), Failure> {
    let mut secrets = task.execution.program.scopes.iter().flat_map(|scope| scope.secrets.values());
    // A weak secret could be guessed from its hash.
    if task.is_dry_run()
        || secrets.any(|it| matches!(&it.from, SecretSource::File(path) if *path == version.path))
    {
        return Ok(());
    }
    let sources = task.run().files.sources.clone();
    let (hash, SourceVersion { path, exclude, is_template, .. }) =
        blocking(move || (sources.hash_of(&version), version)).await?;
    if let Some(hash) = hash.as_deref().map(short_hash) {
        let (task_ref, source) =
            (task.execution.task_ref(&task.id), LocalSource { path, exclude, is_template });
        task.execution.emit(new::SourceRead { task: task_ref, source, hash });
    }
    Ok(())
}

/// Keeps work on local files from holding up other hosts.
pub(super) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Failure> {
    tokio::task::spawn_blocking(work)
        .await
        .map_err(|error| Failure::action(format!("work on local files broke off: {error}")))
}

/// Notes that `task` works on the controller, if it does, so that the run accepts its changes to local files.
pub(in crate::executor::actions) fn begin_local_work(task: &Task) -> Option<LocalWork> {
    let action = &task.step().action;
    let is_local = works_on_the_host(action) && task.execution.connections.is_local(task.host.on);
    let writes_locally = matches!(action, Action::State(call) if call.local_output().is_some());
    let may_write = !matches!(action, Action::Command(command) if command.read_only);
    (is_local || writes_locally)
        .then(|| task.run().files.sources.begin_local_work(may_write, task.recovered.is_some()))
}
