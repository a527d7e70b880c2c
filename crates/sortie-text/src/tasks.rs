//! Walks a run's report step by step.

use std::path::Path;
use std::sync::{Arc, LazyLock};

use sortie_journal::event::{HostStatus, StepInfo};
use sortie_journal::report::{RunReport, StepReport};

use crate::format::one_line;
use crate::wording;

/// One step, or one iteration of it, on one host.
pub struct TaskView<'a> {
    pub host: &'a Arc<str>,
    pub host_status: HostStatus,
    pub items: Vec<u32>,
    pub report: &'a StepReport,
}

pub struct StepView<'a> {
    pub info: &'a StepInfo,
    pub label: String,
    pub allows_failure: bool,
    run: &'a RunReport,
}

/// Lists every step, in the plan's order.
pub fn steps(run: &RunReport) -> impl Iterator<Item = StepView<'_>> {
    run.steps.values().map(move |info| {
        let lineage: Vec<&StepInfo> =
            std::iter::successors(Some(info), |step| run.steps.get(step.outer_key()?)).collect();
        let labelled =
            lineage.iter().rev().fold(None, |parent: Option<(&StepInfo, String)>, step| {
                Some((
                    *step,
                    wording::label(
                        step,
                        parent.as_ref().map(|(group, label)| (*group, label.as_str())),
                    ),
                ))
            });
        let label = labelled.map(|(_, label)| label).unwrap_or_default();
        StepView { info, label, allows_failure: lineage.iter().any(|step| step.allow_failure), run }
    })
}

impl<'a> StepView<'a> {
    /// Returns `FILE:LINE`, relative to the run's folder. A resume records its plan by the absolute path.
    pub fn location(&self) -> String {
        let file = Path::new(&self.info.file);
        let file = file.strip_prefix(&self.run.info.folder).unwrap_or(file);
        one_line(&format!("{}:{}", file.display(), self.info.line))
    }

    /// Lists the step's tasks in inventory order. A loop is listed as its iterations. The loop itself is listed only if
    /// it has none, or failed for its own reason.
    pub fn tasks(&self) -> Vec<TaskView<'a>> {
        static CONTROLLER: LazyLock<Arc<str>> = LazyLock::new(|| "localhost".into());
        let mut tasks = Vec::new();
        if let Some(report) = self.run.finally.get(&self.info.key) {
            collect(
                &mut tasks,
                TaskView {
                    host: &CONTROLLER,
                    host_status: HostStatus::Failed,
                    items: Vec::new(),
                    report,
                },
            );
        }
        for (host, entry) in &self.run.hosts {
            if let Some(report) = entry.steps.get(&self.info.key) {
                collect(
                    &mut tasks,
                    TaskView { host, host_status: entry.status, items: Vec::new(), report },
                );
            }
        }
        tasks
    }
}

fn collect<'a>(tasks: &mut Vec<TaskView<'a>>, task: TaskView<'a>) {
    for (index, report) in (0..).zip(&task.report.items) {
        let items = [task.items.as_slice(), &[index]].concat();
        collect(tasks, TaskView { items, report, ..task });
    }
    let own_failure = task
        .report
        .result
        .failure
        .as_ref()
        .is_some_and(|failure| failure.kind != sortie_journal::event::FailureKind::Inner);
    if task.report.items.is_empty() || own_failure {
        tasks.push(task);
    }
}
