//! What the journal keeps of a command, so that its result can be fetched after a lost connection
//! or a crash.

use serde::{Deserialize, Serialize};

/// Says where a command's result is kept on its host. It is not part of the public API.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Receipt {
    pub id: String,
    /// None if the host had nowhere to write.
    pub spool: Option<SpoolRecord>,
    /// Set only for a reboot, which is over when the host's boot id changes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub boot_id: Option<String>,
}

/// The stored form of a spool, which is one lane's folder on a host.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SpoolRecord {
    pub sudo: Option<String>,
    pub path: String,
    pub boot_id: String,
    pub lane: ProcessRecord,
}

/// A process on a host, with its start time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ProcessRecord {
    pub pid: u32,
    pub born: u64,
}
