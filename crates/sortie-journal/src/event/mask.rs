//! Hides secrets in events.

use std::sync::Arc;

use serde_json::Value as Json;
use sortie_syntax::mask::{MASK, Masker};

use super::{EventKind, Failure, RunInfo, StepInfo, TaskResult};

fn mask_failure(masker: &Masker, failure: &mut Failure) {
    masker.mask_text(&mut failure.message);
    for text in [&mut failure.help, &mut failure.address].into_iter().flatten() {
        masker.mask_text(text);
    }
    if let Some(diagnostic) = &mut failure.diagnostic {
        **diagnostic = diagnostic.clone().map_text(|text| masker.mask(text).into_owned());
    }
}

fn mask_result(masker: &Masker, result: &mut TaskResult) {
    if result.sensitive {
        // The whole value is masked, because a number or short field in it is too short to search for.
        result.masked |= result.value.as_mut().map(|value| **value = MASK.into()).is_some();
        result.diff = None;
    }
    for (text, exact) in [
        (&mut result.stdout, &mut result.stdout_base64),
        (&mut result.stderr, &mut result.stderr_base64),
    ] {
        if result.sensitive && !text.trim().is_empty() {
            let end = if text.ends_with('\n') { "\n" } else { "" };
            (*text, *exact, result.masked) = (format!("{MASK}{end}"), None, true);
        } else if masker.mask_text(text) {
            *exact = None;
            result.masked = true;
        }
    }
    for value in [&mut result.value, &mut result.outputs, &mut result.item].into_iter().flatten() {
        result.masked |= masker.mask_json(value);
    }
    for text in [&mut result.command, &mut result.message, &mut result.diff].into_iter().flatten() {
        masker.mask_text(text);
    }
    for text in result.title_values.iter_mut().flat_map(|values| values.values_mut()) {
        masker.mask_text(text);
    }
    if let Some(failure) = &mut result.failure {
        mask_failure(masker, failure);
    }
}

fn mask_steps(masker: &Masker, steps: &mut [StepInfo]) {
    for step in steps {
        masker.mask_text(&mut step.title);
        masker.mask_text(&mut step.source);
    }
}

impl RunInfo {
    #[doc(hidden)]
    pub fn mask(&mut self, masker: &Masker) {
        self.params.values_mut().for_each(|value| _ = masker.mask_json(value));
        self.description.iter_mut().for_each(|text| _ = masker.mask_text(text));
        mask_steps(masker, &mut self.steps);
    }
}

impl EventKind {
    /// Masks every free text in an event. Host names and step keys stay, as the journal is keyed by them.
    #[doc(hidden)]
    pub fn mask(&mut self, masker: &Masker) {
        let sensitive = matches!(self, Self::TaskRetrying { result, .. } | Self::TaskFinished { result, .. } if result.sensitive);
        if masker.is_empty() && !sensitive {
            return;
        }
        match self {
            Self::RunStarted(info) => Arc::make_mut(info).mask(masker),
            Self::StepsAdded { steps, .. } => mask_steps(masker, steps),
            Self::TaskRetrying { result, .. } | Self::TaskFinished { result, .. } => {
                mask_result(masker, Arc::make_mut(result));
            }
            Self::GroupEntered { item, .. } | Self::TaskStarted { item, .. } => {
                item.iter_mut().for_each(|item| _ = masker.mask_json(item));
            }
            Self::HostFinished { outputs, failure, .. } => {
                masker.mask_fields(outputs);
                failure.iter_mut().for_each(|failure| mask_failure(masker, failure));
            }
            Self::TaskWaiting { message: text, .. }
            | Self::LockTaken { name: text, .. }
            | Self::ChangeStarted { summary: text, .. }
            | Self::TaskPrinted { text, .. }
            | Self::ApprovalRequested { question: text, .. }
            | Self::WarningRaised { message: text, .. }
            | Self::RunStopping { message: text, .. } => _ = masker.mask_text(text),
            Self::RunFinished { error, .. } => {
                error.iter_mut().for_each(|text| _ = masker.mask_text(text))
            }
            Self::InputPinned { value, .. } => {
                // A masked value must not be used as input, so the fact is dropped and a resume gathers it again.
                if let Json::Object(facts) = value {
                    facts.retain(|_, fact| !masker.mask_json(fact));
                }
            }
            Self::SourceRead { source, .. } => {
                source.path = masker.mask(&source.path.to_string_lossy()).into_owned().into();
                source.exclude.iter_mut().for_each(|text| _ = masker.mask_text(text));
            }
            Self::SourceRewritten { .. }
            | Self::MachineReached { .. }
            | Self::SlotsChosen { .. }
            | Self::BatchStarted { .. }
            | Self::BatchPaused { .. }
            | Self::HandlersStarted { .. }
            | Self::LockReleased { .. }
            | Self::CommandSent { .. }
            | Self::CommandDropped { .. }
            | Self::SpoolsRemoved { .. }
            | Self::ApprovalAnswered { .. } => {}
        }
    }
}
