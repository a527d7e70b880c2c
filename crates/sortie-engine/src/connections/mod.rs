//! Keeps the connections to an inventory's hosts. They open on demand, and close so that few are open at once.

mod exit;
mod facts;
pub(crate) mod fences;
mod machines;
mod reconnect;

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::StreamExt;
use parking_lot::Mutex;
use sortie_inventory::Inventory;
use sortie_plan::HostId;
use sortie_remote::{
    ConnectError, ConnectOptions, Connector, Fences, HostSession, Lane, Password, Prompter,
    SessionOptions, Spool, Stage, Target,
};
use sortie_syntax::Diagnostic;
use sortie_system::process::raise_open_file_limit;
use tokio::sync::{OwnedRwLockReadGuard, RwLock};

pub(crate) use exit::{describe_exit, killed, last_error_line};
pub(crate) use facts::FactParts;
pub(crate) use reconnect::{Tries, lost_failure};

use crate::items_label::items_label;
use crate::simulation::Simulation;
use facts::{Facts, FleetFacts};
use machines::KnownMachine;
use sortie_journal::event::{Failure, FailureKind, TaskRef};
use sortie_project::Options;

const DEFAULT_RECONNECT_TIMEOUT: Duration = Duration::from_secs(60);
/// This is practically forever, and small enough to add to the clock.
const LONGEST_RECONNECT_TIMEOUT: Duration = Duration::from_secs(10 * 365 * 24 * 3600);
/// At most this many idle hosts stay connected, since each costs memory at both ends.
const MAX_IDLE: usize = 1000;
/// A local host or a ProxyCommand takes three pipes and a handle on its process.
const DESCRIPTORS_PER_HOST: u64 = 4;
const DESCRIPTORS_RESERVED: u64 = 48;
/// Cleaning up one host may delay the end of a run by this much.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(20);

/// The settings with which a run connects. All of the run's inventories share them.
pub(crate) struct ConnectionSettings {
    run: String,
    fences: Fences,
    transport: Transport,
    sudo_password: Option<Password>,
    concurrency: Option<usize>,
    reconnect_timeout: Duration,
    /// How many hosts the limit on open files leaves room for.
    pub room: usize,
}

enum Transport {
    Ssh(Arc<Connector>),
    Simulated(Arc<Simulation>),
}

impl ConnectionSettings {
    pub(crate) fn simulated(simulation: Arc<Simulation>, options: &Options) -> Arc<Self> {
        Arc::new(Self {
            run: String::new(),
            fences: Fences::default(),
            transport: Transport::Simulated(simulation),
            sudo_password: None,
            concurrency: options.concurrency,
            reconnect_timeout: DEFAULT_RECONNECT_TIMEOUT,
            room: u32::MAX as usize,
        })
    }

    pub(crate) fn simulation(&self) -> Option<&Arc<Simulation>> {
        if let Transport::Simulated(simulation) = &self.transport { Some(simulation) } else { None }
    }

    pub(crate) fn new(
        run: &str,
        fences: Fences,
        options: &Options,
        prompter: Option<Arc<dyn Prompter>>,
    ) -> Result<Arc<Self>, Diagnostic> {
        let secret = |password: &Option<crate::Password>| {
            password.clone().map(|password| Password::new(password.0))
        };
        let connector = Connector::new(ConnectOptions {
            user: options.user.clone(),
            key: options.key.clone(),
            ssh_config: options.ssh_config.clone(),
            accept_new: options.accept_new,
            connect_timeout: options.connect_timeout,
            password: secret(&options.password),
            prompter,
            ..ConnectOptions::default()
        });
        let connector = connector.map_err(|error| {
            let mut diagnostic = Diagnostic::error("ssh::settings", error.message);
            diagnostic.help = error.help;
            diagnostic
        })?;
        Ok(Arc::new(Self {
            run: run.to_owned(),
            fences,
            transport: Transport::Ssh(connector),
            sudo_password: secret(&options.sudo_password),
            concurrency: options.concurrency,
            reconnect_timeout: options.reconnect_timeout.unwrap_or(DEFAULT_RECONNECT_TIMEOUT),
            room: (raise_open_file_limit().saturating_sub(DESCRIPTORS_RESERVED)
                / DESCRIPTORS_PER_HOST)
                .max(1) as usize,
        }))
    }
}

pub(crate) struct Connections {
    access: Arc<ConnectionSettings>,
    inventory: Arc<Inventory>,
    /// This id names the spools and the holder of locks. Each included plan has its own.
    run: String,
    hosts: Vec<OnceLock<Host>>,
    open: Mutex<Open>,
    fleet_facts: tokio::sync::Mutex<FleetFacts>,
}

pub(crate) struct Host {
    name: Arc<str>,
    session: OnceLock<Result<HostSession, Failure>>,
    /// Each user of the session holds a read lock. Closing it takes the write lock.
    in_use: Arc<RwLock<()>>,
    contacted: AtomicBool,
    /// The host did not come back in time, so cleanup would only wait for it again.
    given_up: AtomicBool,
    without_spool: AtomicBool,
    delegate: AtomicBool,
    spools: Mutex<Vec<Spool>>,
    machine: Mutex<KnownMachine>,
    pub facts: Facts,
}

/// The hosts that may be connected, ordered by their last use.
#[derive(Default)]
struct Open {
    clock: u64,
    by_use: BTreeMap<u64, HostId>,
    last_use: HashMap<HostId, u64>,
}

impl Open {
    fn forget(&mut self, host: HostId) -> bool {
        self.last_use.remove(&host).is_some_and(|used| self.by_use.remove(&used).is_some())
    }
}

/// A host's session, which stays open while this handle exists.
pub(crate) struct SessionHandle {
    pub session: HostSession,
    _in_use: OwnedRwLockReadGuard<()>,
}

/// A lane, whose session stays open while this handle exists.
pub(crate) struct LaneHandle {
    pub lane: Lane,
    _session: SessionHandle,
}

pub(crate) fn connect_failure(error: ConnectError) -> Failure {
    let mut failure = Failure::new(FailureKind::Connection, error.message);
    (failure.stage, failure.help) = (Some(error.stage.to_string()), error.help);
    failure
}

/// Why one try at a lane failed.
pub(crate) struct LaneError {
    pub failure: Failure,
    /// How far the connection got, if it was tried.
    pub stage: Option<Stage>,
    /// Another try might work.
    pub is_transient: bool,
}

impl From<Failure> for LaneError {
    fn from(failure: Failure) -> Self {
        Self { failure, stage: None, is_transient: false }
    }
}

impl Connections {
    pub(crate) fn new(
        access: Arc<ConnectionSettings>,
        inventory: Arc<Inventory>,
        caller: Option<&TaskRef>,
    ) -> Self {
        let callers = std::iter::successors(caller, |task| task.caller.as_deref());
        let path: String = callers
            .map(|task| format!(" {}@{}{}", task.step, task.host, items_label(&task.items)))
            .collect();
        let hosts = (0..inventory.len()).map(|_| OnceLock::new()).collect();
        Self {
            run: format!("{}{path}", access.run),
            access,
            inventory,
            hosts,
            open: Mutex::default(),
            fleet_facts: Default::default(),
        }
    }

    /// How many hosts to contact at once for work that the scheduler does not control.
    pub(crate) fn parallelism(&self) -> usize {
        self.access.concurrency.unwrap_or(64).min(self.access.room)
    }

    pub(crate) fn get(&self, host: HostId) -> &Host {
        self.hosts[host.index()].get_or_init(|| Host {
            name: self.inventory.name(host).into(),
            session: OnceLock::new(),
            in_use: Arc::default(),
            contacted: AtomicBool::new(false),
            given_up: AtomicBool::new(false),
            without_spool: AtomicBool::new(false),
            delegate: AtomicBool::new(false),
            spools: Mutex::default(),
            machine: Mutex::default(),
            facts: Facts::default(),
        })
    }

    pub(crate) fn name(&self, host: HostId) -> Arc<str> {
        self.get(host).name.clone()
    }

    /// Whether the run has ever logged in to the host.
    pub(crate) fn was_contacted(&self, host: HostId) -> bool {
        self.get(host).contacted.load(Ordering::Relaxed)
    }

    pub(crate) fn mark_contacted(&self, host: HostId) {
        self.get(host).contacted.store(true, Ordering::Relaxed);
        self.get(host).given_up.store(false, Ordering::Relaxed);
    }

    pub(crate) fn reach_simulated(&self, hosts: &Simulation, host: HostId) -> Result<(), Failure> {
        hosts.reach(self.inventory.name(host)).map(|()| self.mark_contacted(host))
    }

    pub(crate) fn give_up(&self, host: HostId) {
        self.get(host).given_up.store(true, Ordering::Relaxed);
    }

    pub(crate) fn is_given_up(&self, host: HostId) -> bool {
        self.get(host).given_up.load(Ordering::Relaxed)
    }

    /// Returns true only the first time that it is called for a host.
    pub(crate) fn first_without_spool(&self, host: HostId) -> bool {
        !self.get(host).without_spool.swap(true, Ordering::Relaxed)
    }

    pub(crate) fn reconnect_timeout(&self) -> Duration {
        self.access.reconnect_timeout.min(LONGEST_RECONNECT_TIMEOUT)
    }

    pub(crate) fn mark_delegate(&self, host: HostId) {
        self.get(host).delegate.store(true, Ordering::Relaxed);
    }

    pub(crate) fn is_delegate(&self, host: HostId) -> bool {
        self.get(host).delegate.load(Ordering::Relaxed)
    }

    pub(crate) fn add_spool(&self, host: HostId, spool: &Spool) {
        let mut spools = self.get(host).spools.lock();
        if !spools.contains(spool) {
            spools.push(spool.clone());
        }
    }

    pub(crate) fn is_local(&self, host: HostId) -> bool {
        self.inventory.connection(host).is_ok_and(|settings| settings.local)
    }

    fn session(&self, host: HostId) -> Result<HostSession, Failure> {
        // Every connection and every command begins here, also on the controller.
        let Transport::Ssh(connector) = &self.access.transport else {
            return Err(Failure::action("a test connects to nothing"));
        };
        let session = self.get(host).session.get_or_init(|| {
            let password = self.inventory.connection(host)?.become_password.map(Password::new);
            let options = SessionOptions {
                run: self.run.clone(),
                fences: self.access.fences.clone(),
                sudo_password: password.or(self.access.sudo_password.clone()),
                ..SessionOptions::default()
            };
            Ok(HostSession::new(connector.clone(), self.target(host)?, options))
        });
        session.clone()
    }

    fn target(&self, host: HostId) -> Result<Target, Diagnostic> {
        let settings = self.inventory.connection(host)?;
        let via = settings.via.map(|via| self.target(via)).transpose()?;
        let option = |name: &str, value: Option<String>| Some((name.to_owned(), value?));
        let proxies = [
            option("ProxyJump", settings.proxy_jump),
            option("ProxyCommand", settings.proxy_command),
        ];
        Ok(Target {
            name: self.inventory.name(host).to_owned(),
            address: settings.address,
            port: settings.port,
            user: settings.user,
            key: settings.key,
            password: settings.password.map(Password::new),
            local: settings.local,
            options: proxies.into_iter().flatten().chain(settings.options).collect(),
            // The controller is where every connection starts anyway.
            via: via.filter(|via| !via.local).map(Box::new),
            accept_new: settings.accept_new,
        })
    }

    pub(crate) async fn session_handle(&self, host: HostId) -> Result<SessionHandle, Failure> {
        let session = self.session(host)?;
        let in_use = self.get(host).in_use.clone().read_owned().await;
        let evicted = {
            let mut open = self.open.lock();
            let was_open = open.forget(host);
            open.clock += 1;
            let now = open.clock;
            open.by_use.insert(now, host);
            open.last_use.insert(host, now);
            let full = !was_open
                && open.by_use.len() > self.access.room.min(MAX_IDLE + self.parallelism());
            let mut candidates = open.by_use.values().take_while(|_| full);
            let idle = candidates.find_map(|&idle| {
                Some((idle, self.get(idle).in_use.clone().try_write_owned().ok()?))
            });
            idle.inspect(|(idle, _)| _ = open.forget(*idle))
        };
        if let Some((idle, _alone)) = evicted {
            self.session(idle)?.disconnect().await;
        }
        Ok(SessionHandle { session, _in_use: in_use })
    }

    /// Tries once to open a lane.
    pub(crate) async fn lane(
        &self,
        host: HostId,
        sudo: Option<&str>,
    ) -> Result<LaneHandle, LaneError> {
        let handle = self.session_handle(host).await?;
        let lane = handle.session.lane(sudo).await.map_err(|error| {
            if error.stage == Stage::Sudo {
                self.mark_contacted(host);
                // If the password could not be read from a vault, that is the real cause.
                if let Err(unreadable) = self.inventory.become_password(host) {
                    return Failure::from(unreadable).into();
                }
            }
            let mut error = error;
            if let (Stage::HostKey, Some(source)) =
                (error.stage, &self.inventory.settings().unchecked_host_keys)
            {
                let note =
                    format!("{source} turns off `host_key_checking`, which sortie does not obey");
                error.help =
                    Some(error.help.into_iter().chain([note]).collect::<Vec<_>>().join("; "));
            }
            let (stage, is_transient) = (Some(error.stage), is_transient(&error));
            LaneError { failure: connect_failure(error), stage, is_transient }
        })?;
        self.mark_contacted(host);
        lane.spool().inspect(|spool| self.add_spool(host, spool));
        self.check_machine(host, &handle.session)?;
        Ok(LaneHandle { lane, _session: handle })
    }

    /// Closes a host's session if nothing is using it. Unless `keep_spools`, it first removes the spools. Returns
    /// whether it removed any.
    pub(crate) async fn close(&self, host: HostId, keep_spools: bool) -> bool {
        let entry = self.get(host);
        let Ok(_alone) = entry.in_use.try_write() else { return false };
        let spools = entry.spools.lock().clone();
        let removing =
            !keep_spools && !spools.is_empty() && !entry.given_up.load(Ordering::Relaxed);
        if !self.open.lock().forget(host) && !removing {
            return false;
        }
        let Ok(session) = self.session(host) else { return false };
        let removed = removing
            && matches!(
                tokio::time::timeout(CLOSE_TIMEOUT, session.remove_spools(&spools)).await,
                Ok(Ok(()))
            );
        if removed {
            *entry.spools.lock() = Vec::new();
        } else if removing {
            entry.given_up.store(true, Ordering::Relaxed);
        }
        _ = tokio::time::timeout(CLOSE_TIMEOUT, session.disconnect()).await;
        removed
    }

    /// Returns the hosts whose spools it removed, and whether any spool is left.
    pub(crate) async fn close_all(
        &self,
        keep_spools: impl Fn(HostId) -> bool,
    ) -> (Vec<HostId>, bool) {
        let used: Vec<_> = (0..)
            .map(HostId)
            .zip(&self.hosts)
            .filter(|(_, host)| host.get().is_some())
            .map(|(id, _)| (id, keep_spools(id)))
            .collect();
        let closing = futures_util::stream::iter(used)
            .map(|(host, keep)| async move { self.close(host, keep).await.then_some(host) });
        let removed: Vec<_> = closing.buffer_unordered(self.parallelism()).collect().await;
        let left =
            self.hosts.iter().filter_map(OnceLock::get).any(|host| !host.spools.lock().is_empty());
        (removed.into_iter().flatten().collect(), left)
    }
}

/// Whether a host that was reached before may answer again later. A lost connection or a restart can fail at any of
/// these stages.
pub(crate) fn is_transient(error: &ConnectError) -> bool {
    error.transient || matches!(error.stage, Stage::Name | Stage::Tcp | Stage::Jump)
}
