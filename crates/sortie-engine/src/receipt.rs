//! What the journal keeps of a command, so that its fate can be asked after a cut or a crash.

use serde::{Deserialize, Serialize};
use sortie_remote::Spool;

/// Says where a command's result is kept on its host. Its fields are not part of the API.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Receipt {
    pub(crate) id: String,
    /// None where the host had nowhere to write.
    pub(crate) spool: Option<Spool>,
    /// Only for a reboot, which is over when this changes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) boot_id: Option<String>,
}
