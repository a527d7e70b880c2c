//! What all requests share.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use sortie_daemon::{Handle, Level, LogLine};
use sortie_inventory::Inventory;
use sortie_journal::{AuditEntry, Store};
use sortie_syntax::{Diagnostic, Diagnostics};

use crate::access::Access;
use crate::cache::{Cache, Fresh};
use crate::limits::Limits;
use crate::live::{Feed, Follower};
use crate::problem::Problem;
use crate::snapshot::Snapshot;

const REREAD: Duration = Duration::from_secs(1);

pub(crate) struct Site {
    pub daemon: Handle,
    pub access: Access,
    pub limits: Limits,
    /// By run.
    pub followers: Cache<Follower>,
    pub feeds: Cache<Feed>,
    /// For the hosts that a form shows while somebody types.
    pub inventories: Cache<OnceLock<Result<Option<Arc<Inventory>>, Diagnostics>>>,
    snapshot: Fresh<Snapshot>,
    /// The latest reason why the settings do not load.
    logged: Mutex<String>,
}

impl Site {
    pub fn new(daemon: Handle, access: Access) -> Self {
        let (followers, feeds, inventories, snapshot, logged) = Default::default();
        Self {
            daemon,
            access,
            limits: Limits::new(),
            followers,
            feeds,
            inventories,
            snapshot,
            logged,
        }
    }

    pub fn store(&self) -> &Store {
        self.daemon.store()
    }

    pub fn read_snapshot(&self) -> Result<Arc<Snapshot>, Diagnostic> {
        let commit = self.daemon.in_force().and_then(|it| it.commit());
        let is_current =
            |snapshot: &Snapshot| snapshot.in_force().ok().and_then(|it| it.commit()) == commit;
        self.snapshot.get(REREAD, is_current, || Snapshot::read(&self.daemon))
    }

    /// Only the log gets the cause, since nobody can be told from a stranger without the settings.
    pub fn snapshot(&self) -> Result<Arc<Snapshot>, Problem> {
        self.read_snapshot().map_err(|error| {
            let cause = Diagnostics::from(error).to_string();
            if std::mem::replace(&mut *self.logged.lock(), cause.clone()) != cause {
                self.daemon.log(LogLine::new(Level::Error, "settings_rejected", cause));
            }
            Problem::new(
                "serve::no_plans",
                "sortie.toml does not load",
                "the server's log has the cause",
            )
        })
    }

    /// Logs an entry and stores it. The log still has it if the journal fails.
    pub fn audit(&self, entry: &AuditEntry) {
        self.log_audit(entry);
        if let Err(error) = self.store().audit().add(entry) {
            self.daemon.log(LogLine::new(Level::Error, "journal_failed", error.to_string()));
        }
    }

    pub fn log_audit(
        &self,
        AuditEntry { user, action, run, plan, detail, refusal, .. }: &AuditEntry,
    ) {
        let mut message = format!("{user}: {action}");
        message.extend([run, detail].into_iter().flatten().map(|text| format!(" {text}")));
        message.extend(refusal.iter().map(|reason| format!(": refused: {reason}")));
        let (level, event) = match refusal {
            Some(_) => (Level::Warning, "request_refused"),
            None => (Level::Info, "request_accepted"),
        };
        self.daemon.log(LogLine { plan: plan.clone(), ..LogLine::new(level, event, message) });
    }

    pub fn forget_idle(&self) {
        self.followers.forget_idle();
        self.feeds.forget_idle();
        self.inventories.forget_idle();
        self.limits.forget_idle_clients();
    }
}
