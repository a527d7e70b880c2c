//! Names held on a host against other runs. `sh/lock.sh` has the method.

use std::time::Duration;

use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use super::outcome::{Lost, SessionError};
use super::script::{call, digest, nonce};
use super::shell::Shell;
use crate::Session;
use crate::heard::printable;

/// How often to try again at once when others are trying at the same moment.
const CONTENDED_TRIES: u64 = 8;
const LONGEST_DESCRIPTION: usize = 200;

/// On whose behalf a lock is held.
#[derive(Clone, Debug)]
pub struct LockHolder {
    /// Tells holders of one run apart: the name of the host whose steps need the lock.
    pub id: String,
    /// Shown to those who wait. Any user of the host can read it.
    pub description: String,
}

pub enum Locking {
    Held(Lock),
    /// Another holds it, or a step of theirs that still runs does.
    Taken {
        holder: String,
    },
}

/// Who held a lock last, before it was taken.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Previous {
    /// The host has no record of a holder.
    Nobody,
    /// The same run and holder, so nobody else has had it since.
    Same,
    Other {
        holder: String,
    },
}

/// Lets a step hold a lock while it runs: see [`Request::locks`](crate::Request::locks).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LockClaim {
    key: String,
    holder: String,
}

impl LockClaim {
    pub(super) fn word(&self) -> String {
        format!("{}.{}", self.key, self.holder)
    }
}

/// A held lock. Dropping it frees the name once the host notices, and the holder's steps end.
pub struct Lock {
    session: Session,
    name: String,
    holder: LockHolder,
    claim: LockClaim,
    previous: Previous,
    recall: oneshot::Sender<()>,
    /// Owns the shell whose life holds the lock, and ends with it.
    keeper: JoinHandle<Option<Shell>>,
}

impl Session {
    /// Tries to take the lock `name` on this host, without waiting for it.
    ///
    /// The same run and holder may always take it again, whatever of theirs still holds it.
    pub async fn lock(&self, name: &str, holder: &LockHolder) -> Result<Locking, SessionError> {
        let claim = LockClaim { key: digest(&[name]), holder: digest(&[self.run(), &holder.id]) };
        let description: String =
            printable(&holder.description).chars().take(LONGEST_DESCRIPTION).collect();
        let description = Some(description.trim()).filter(|text| !text.is_empty());
        let mut shell = self.helper(None).await?;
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
            self.keep(shell);
            return Ok(Locking::Taken { holder });
        };
        let (recall, recalled) = oneshot::channel();
        let keeper = tokio::spawn(async move {
            tokio::select! {
                _ = shell.channel.wire.next() => None,
                recall = recalled => recall.ok().map(|()| shell),
            }
        });
        let (session, name, holder) = (self.clone(), name.to_owned(), holder.clone());
        Ok(Locking::Held(Lock { session, name, holder, claim, previous, recall, keeper }))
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

    /// False once its connection is known to be lost. Asks nothing of the host.
    pub fn is_held(&self) -> bool {
        !self.keeper.is_finished()
    }

    /// Takes the lock again after a cut or a reboot. The new lock replaces this one.
    pub async fn retake(&self) -> Result<Locking, SessionError> {
        self.session.lock(&self.name, &self.holder).await
    }

    /// Frees the name at once, but for the holder's steps that still run.
    pub async fn release(self) -> Result<(), SessionError> {
        let _ = self.recall.send(());
        let mut shell = match self.keeper.await {
            Ok(Some(shell)) => shell,
            _ => self.session.helper(None).await?,
        };
        shell.ask(call("_unlock", &[&self.claim.key, &self.claim.holder])).await?;
        self.session.keep(shell);
        Ok(())
    }
}
