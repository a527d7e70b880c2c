//! A job is a run before it starts: a plan or a command, compiled for its hosts.

pub(crate) mod abandoned;
mod admission;
mod checkout;
mod evaluate;
mod launch;
mod launched;
mod notify;
mod outage;
mod overlap;
mod resume;
mod scheduled;
pub(crate) mod simulate;
pub(crate) mod superseded;

use std::path::Path;
use std::sync::Arc;

use jiff::Timestamp;
use sortie_actions::Reviewed;
use sortie_journal::event::Event;
use sortie_journal::state::Part;
use sortie_journal::{AuditEntry, RunLease, Store};
use sortie_project::{Compiled, Recipe, Work};
use sortie_project::{Exec, Options};
use sortie_remote::Prompter;
use sortie_review::LoadedPlan;

use checkout::OtherCommit;

use crate::controls::Controls;
use crate::error::{Diagnostic, Error};
use crate::executor::LiveOutput;
use crate::recorder::Observer;
use crate::resume::{Choices, Earlier};

/// A plan or a command that has been compiled and checked, and has not yet connected to anything.
#[must_use = "a job does nothing until it is run"]
pub struct Job {
    id: String,
    recipe: Recipe,
    compiled: Compiled,
    warnings: Vec<Diagnostic>,
    /// A resume holds the lease on its run from the start.
    lease: Option<RunLease>,
    earlier: Earlier,
    choices: Choices,
    /// Says which commit the run was last at, if a resume is at another.
    other_commit: Option<OtherCommit>,
    /// The journal, if it is already open.
    store: Option<Store>,
    /// The local files of a saved plan.
    pub(crate) reviewed: Reviewed,
    scheduled_at: Option<Timestamp>,
    /// What the server that starts this session watches.
    server: Option<String>,
    /// Who asked that server for the session.
    audit: Option<AuditEntry>,
    /// The hosts of the preview that the run must match.
    previewed_hosts: Option<Vec<Arc<str>>>,
    controls: Controls,
    observer: Option<Observer>,
    live_output: LiveOutput,
    /// How much of its results the run keeps in memory.
    kept: Part,
    prompter: Option<Arc<dyn Prompter>>,
}

impl Job {
    /// Compiles a plan file, or a file that `sortie plan --out` saved.
    ///
    /// A saved plan brings its own params and filters. It is an error if `options` would change
    /// them, or if the plan, its files or its inventory have changed since it was saved.
    pub fn plan(path: impl AsRef<Path>, options: &Options) -> Result<Self, Error> {
        let LoadedPlan { recipe, compiled, reviewed } =
            sortie_review::load(path.as_ref(), options)?;
        Ok(Self { reviewed, ..Self::from_compiled(recipe, compiled) })
    }

    /// Runs one command on the selected hosts, as the step `exec`. Any number of hosts may fail.
    pub fn exec(
        selector: &str,
        command: impl Into<Exec>,
        options: &Options,
    ) -> Result<Self, Error> {
        Self::new(Work::Exec { selector: selector.to_owned(), exec: command.into() }, options)
    }

    /// Tests the connection to the selected hosts, as the step `ping`. Its value has `connect_s` and `round_trip_s`.
    pub fn ping(selector: &str, options: &Options) -> Result<Self, Error> {
        Self::new(Work::Ping(selector.to_owned()), options)
    }

    /// Gathers the facts of the selected hosts, as the value of the step `facts`.
    pub fn facts(selector: &str, options: &Options) -> Result<Self, Error> {
        Self::new(Work::Facts(selector.to_owned()), options)
    }

    pub(crate) fn new(work: Work, options: &Options) -> Result<Self, Error> {
        let recipe = Recipe::new(work, options)?;
        let compiled = recipe.compile()?;
        Ok(Self::from_compiled(recipe, compiled))
    }

    #[doc(hidden)]
    pub fn from_compiled(recipe: Recipe, compiled: Compiled) -> Self {
        Self::assemble(sortie_journal::new_run_id(), recipe, compiled)
    }

    fn assemble(id: String, recipe: Recipe, compiled: Compiled) -> Self {
        Self {
            warnings: compiled.warnings().into_iter().map(Diagnostic).collect(),
            id,
            recipe,
            compiled,
            lease: None,
            earlier: Earlier::default(),
            choices: Choices::default(),
            other_commit: None,
            store: None,
            reviewed: Reviewed::default(),
            scheduled_at: None,
            server: None,
            audit: None,
            previewed_hosts: None,
            controls: Controls::default(),
            observer: None,
            live_output: LiveOutput::Never,
            kept: Part::Report,
            prompter: None,
        }
    }

    /// The id that the run will have.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Warnings about things that compile but may not do what the author meant.
    pub fn warnings(&self) -> &[Diagnostic] {
        &self.warnings
    }

    /// A handle that stops the run or answers its questions.
    pub fn controls(&self) -> Controls {
        self.controls.clone()
    }

    /// Calls `observer` with every event, in order, on a separate thread. When the run returns, the observer has seen
    /// every event.
    pub fn on_event(mut self, observer: impl FnMut(&Event) + Send + 'static) -> Self {
        self.observer = Some(Box::new(observer));
        self
    }

    /// Asks for the tasks' output as they print it.
    pub fn live_output(mut self, when: LiveOutput) -> Self {
        self.live_output = when;
        self
    }

    /// Keeps the memory of a plan's run from growing with its output. In the report, a successful task then has only its
    /// `status`, `changed` and `attempts`, or in a dry run all but its output. Events and the journal have everything.
    pub fn summary_only(mut self) -> Self {
        self.kept = Part::Summary;
        self
    }

    /// Lets the run ask for a key's passphrase or a one-time code. `ask` may block, and None declines.
    pub fn prompt_with(
        mut self,
        ask: impl Fn(&str) -> Option<String> + Send + Sync + 'static,
    ) -> Self {
        struct Ask<F>(F);
        impl<F: Fn(&str) -> Option<String> + Send + Sync> Prompter for Ask<F> {
            fn ask_secret(&self, prompt: &str) -> Option<String> {
                self.0(prompt)
            }
        }
        self.prompter = Some(Arc::new(Ask(ask)));
        self
    }
}

impl std::fmt::Debug for Job {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Job").field("id", &self.id).finish_non_exhaustive()
    }
}
