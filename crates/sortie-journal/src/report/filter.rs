//! Narrows a report to some of its hosts or steps.

use std::collections::HashSet;

use sortie_syntax::Diagnostic;

use super::RunReport;
use crate::event::StepInfo;

/// `finally` runs on the controller, so it is kept only with `localhost`.
pub fn keep_hosts(run: &mut RunReport, names: &HashSet<String>) {
    run.hosts.0.retain(|name, _| names.contains(&**name));
    if !names.contains("localhost") {
        run.finally = Default::default();
    }
}

/// Keeps the steps that `wanted` names by key or title, and the steps inside them. An empty list keeps all.
pub fn keep_steps(run: &mut RunReport, wanted: &[String]) -> Result<(), Diagnostic> {
    if wanted.is_empty() {
        return Ok(());
    }
    let names = |step: &StepInfo, name: &String| *step.key == **name || step.title == *name;
    if let Some(unknown) =
        wanted.iter().find(|name| !run.steps.values().any(|step| names(step, name)))
    {
        let known: Vec<&str> =
            run.steps.keys().map(|key| &**key).filter(|key| !key.is_empty()).collect();
        return Err(Diagnostic::error(
            "usage::unknown_step",
            format!("run {} has no step `{unknown}`", run.run),
        )
        .help(format!("its steps are {}", known.join(", ")))
        .suggesting(unknown, known));
    }
    let is_wanted =
        |key: &str| run.steps.lineage(key).any(|step| wanted.iter().any(|name| names(step, name)));
    run.hosts.0.values_mut().for_each(|host| host.steps.0.retain(|key, _| is_wanted(key)));
    run.finally.0.retain(|key, _| is_wanted(key));
    Ok(())
}
