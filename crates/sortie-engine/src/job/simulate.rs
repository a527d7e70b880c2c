//! Runs a job on simulated hosts, in virtual time and without a journal.

use std::sync::{Arc, mpsc};

use jiff::Timestamp;
use sortie_journal::Writer;
use sortie_journal::event::{Event, EventKind, RunStatus, TaskRef};
use sortie_journal::state::{Part, RunState};
use sortie_plan::StepId;
use sortie_scheduler::TaskId;
use sortie_syntax::Expr;
use sortie_syntax::mask::Masker;

use super::Job;
use super::admission::Identity;
use crate::connections::ConnectionSettings;
use crate::error::Error;
use crate::executor::{Execution, Files};
use crate::prepare::Prepared;
use crate::recorder::Recorder;
use crate::simulation::{Scenario, Simulation};

/// A simulated run that has ended.
pub struct Simulated {
    /// How it ended.
    pub status: RunStatus,
    /// Its events, in order.
    pub events: Vec<Event>,
    /// The command or the file of each attempt, not masked.
    pub rendered: Vec<(TaskRef, String)>,
    execution: Arc<Execution>,
}

impl Simulated {
    /// The hosts of the plan, once their facts have selected them.
    pub fn hosts(&self) -> impl Iterator<Item = &str> {
        let program = &self.execution.program;
        program.hosts.iter().map(|&host| program.inventory.name(host))
    }

    /// Hides the inventory's passwords and what `sensitive` steps have printed.
    pub fn mask(&self, text: &str) -> String {
        self.execution.run.masker.mask(text).into_owned()
    }

    /// Evaluates a condition inside a group, which may be the plan itself. The error is a message.
    pub async fn holds(
        &self,
        condition: &Expr,
        step: StepId,
        host: &str,
        items: &[u32],
    ) -> Result<bool, String> {
        let host = self.execution.program.inventory.find(host).ok_or("there is no such host")?;
        self.execution.holds_inside(condition, TaskId { host, step, items: items.to_vec() }).await
    }
}

impl Job {
    /// The runtime's clock should be paused, or every wait takes its real time.
    #[doc(hidden)]
    pub async fn simulate(mut self, scenario: Arc<dyn Scenario>) -> Result<Simulated, Error> {
        let simulation = Arc::new(Simulation::new(scenario));
        let access = ConnectionSettings::simulated(simulation.clone(), &self.compiled.options);
        let (masker, files) = (Masker::for_run(), Files::new(Default::default()));
        let (Prepared { mut program, connections, secrets, unreachable, mut decision }, _) =
            self.prepare(&access, &masker, &files, false).await?;
        // The test may ask about any step.
        Arc::make_mut(&mut program).steps.iter_mut().for_each(|step| step.result_is_read = true);
        let info = self.describe(&Identity::default(), &program, &mut decision, &unreachable);

        let (sender, events) = mpsc::channel();
        let observer = Box::new(move |event: &Event| _ = sender.send(event.clone()));
        let state = RunState::new(Part::Summary);
        let recorder = Recorder::new(masker.clone(), Writer::discarding(), state, Some(observer));
        recorder.announce(Event::new(Timestamp::now(), EventKind::RunStarted(Arc::new(info))));
        let run = self.take_run(recorder, masker, access, files, Timestamp::now(), false);
        let execution = Execution::new(run.clone(), program, connections, secrets, None);
        let status = execution.run_to_end(decision.state, unreachable).await;
        execution.set_run_result(status, run.recorder.close().await.as_ref());
        let rendered = std::mem::take(&mut *simulation.rendered.lock());
        Ok(Simulated { status, events: events.into_iter().collect(), rendered, execution })
    }
}
