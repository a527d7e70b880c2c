//! What all the plans of one run share.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use jiff::Timestamp;
use sortie_project::Options;
use sortie_syntax::mask::Masker;

use super::{Files, LiveOutput};
use crate::connections::ConnectionSettings;
use crate::controls::Controls;
use crate::recorder::Recorder;
use crate::resume::Choices;

pub(crate) struct Run {
    pub id: String,
    /// The run is of the command after `exec --`.
    pub is_bare_command: bool,
    pub options: Options,
    pub recorder: Recorder,
    pub masker: Masker,
    pub access: Arc<ConnectionSettings>,
    pub controls: Controls,
    pub live_output: LiveOutput,
    pub started_at: Timestamp,
    pub scheduled_at: Option<Timestamp>,
    pub choices: Choices,
    /// An earlier session saw a secret that this one does not know, and that any host may print again.
    pub hides_all_output: bool,
    pub files: Files,
    pub left_spools: AtomicBool,
}
