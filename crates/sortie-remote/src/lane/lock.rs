//! Named locks on a host, which exclude other runs. `protocol/sh/lock.sh` explains the algorithm.

use std::time::Duration;

use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tracing::debug;

use crate::protocol::result::{Lost, SessionError};
use crate::protocol::script::{call, digest, nonce};
use crate::protocol::shell::Shell;
use crate::text::printable;
use crate::{HostSession, LockClaim};

/// How many times to try when other runs are trying at the same moment.
const CONTENDED_TRIES: u64 = 8;
const LONGEST_DESCRIPTION: usize = 200;

/// Who wants a lock.
#[derive(Clone, Debug)]
pub struct LockHolder {
    /// Distinguishes the holders within one run, for example by host and step.
    pub id: String,
    /// Waiting runs show this text. Any user of the host can read it.
    pub description: String,
}

pub enum Locking {
    Held(Lock),
    /// Another holder has the lock, or one of its steps is still running.
    Taken {
        holder: String,
    },
}

/// Who held a lock before the current holder took it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Previous {
    /// The host has no record of a holder.
    Nobody,
    /// The same run and holder, so nobody else has held the lock in between.
    Same,
    Other {
        holder: String,
    },
}

/// A held lock. If it is dropped, the lock is free once the host notices and the holder's steps have ended.
pub struct Lock {
    session: HostSession,
    claim: LockClaim,
    previous: Previous,
    release: oneshot::Sender<()>,
    /// The task that owns the shell which holds the lock. It ends when that shell does.
    holder_task: JoinHandle<Option<Shell>>,
}

impl HostSession {
    /// Tries to take the lock `name` on this host, without waiting for it.
    ///
    /// The same run and holder may always take the lock again, even while their old lanes or steps hold it.
    pub async fn lock(&self, name: &str, holder: &LockHolder) -> Result<Locking, SessionError> {
        let claim = LockClaim { key: digest(&[name]), holder: digest(&[self.run(), &holder.id]) };
        let description: String =
            printable(&holder.description).chars().take(LONGEST_DESCRIPTION).collect();
        let description = Some(description.trim()).filter(|text| !text.is_empty());
        let mut shell = self.helper_shell(None).await?;
        let mut tries = 0;
        let previous = loop {
            let arguments =
                [&claim.key, &claim.holder, &nonce(), description.unwrap_or(self.run())];
            let frame = shell.ask(call("_lock", &arguments)).await?;
            tries += 1;
            let holder = match frame.split() {
                ("held", mut words) => match words.word() {
                    "same" => break Previous::Same,
                    "nobody" => break Previous::Nobody,
                    _ => break Previous::Other { holder: printable(words.rest()) },
                },
                ("contended", _) if tries < CONTENDED_TRIES => {
                    tokio::time::sleep(Duration::from_millis(fastrand::u64(..20 << tries))).await;
                    continue;
                }
                ("contended", _) => "another run".to_owned(),
                ("taken", words) => printable(words.rest()),
                ("failed", _) => {
                    let message = format!("the host has nowhere to record the lock {name:?}");
                    return Err(SessionError::Failed(message));
                }
                _ => return Err(Lost::garbage().into()),
            };
            self.return_shell(shell);
            debug!(host = %self.host(), holder, "the lock is held by another holder");
            return Ok(Locking::Taken { holder });
        };
        debug!(host = %self.host(), "took the lock");
        let (release, released) = oneshot::channel();
        let holder_task = tokio::spawn(async move {
            tokio::select! {
                _ = shell.channel.wire.next() => None,
                release = released => release.ok().map(|()| shell),
            }
        });
        Ok(Locking::Held(Lock { session: self.clone(), claim, previous, release, holder_task }))
    }
}

impl Lock {
    /// When a lock is taken again, [`Previous::Other`] means that another run held it meanwhile.
    pub fn previous(&self) -> &Previous {
        &self.previous
    }

    pub fn claim(&self) -> LockClaim {
        self.claim.clone()
    }

    /// False once the lock's connection is known to be lost. The host is not asked.
    pub fn is_held(&self) -> bool {
        !self.holder_task.is_finished()
    }

    /// Frees the lock at once, unless steps of the holder are still running.
    pub async fn release(self) -> Result<(), SessionError> {
        debug!(host = %self.session.host(), "releasing the lock");
        let _ = self.release.send(());
        let mut shell = match self.holder_task.await {
            Ok(Some(shell)) => shell,
            _ => self.session.helper_shell(None).await?,
        };
        shell.ask(call("_unlock", &[&self.claim.key, &self.claim.holder])).await?;
        self.session.return_shell(shell);
        Ok(())
    }
}
