//! Converts a spool to and from the form that the journal stores.

use sortie_journal::event::{ProcessRecord, SpoolRecord};
use sortie_remote::{Process, Spool};

pub(crate) fn to_record(spool: &Spool) -> SpoolRecord {
    let Spool { sudo, path, boot_id, lane: Process { pid, born } } = spool.clone();
    SpoolRecord { sudo, path, boot_id, lane: ProcessRecord { pid, born } }
}

pub(crate) fn to_spool(record: &SpoolRecord) -> Spool {
    let SpoolRecord { sudo, path, boot_id, lane: ProcessRecord { pid, born } } = record.clone();
    Spool { sudo, path, boot_id, lane: Process { pid, born } }
}
