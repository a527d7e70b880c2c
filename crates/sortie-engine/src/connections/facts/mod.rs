//! Gathers a host's facts in one round trip, when a template first reads them.

mod ansible;
mod lines;
mod parts;
mod system;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use parking_lot::Mutex;
use serde_json::{Map, Value as Json};
use sortie_journal::event::Failure;
use sortie_plan::HostId;
use sortie_remote::Request;
use sortie_syntax::minijinja::value::{Enumerator, Object};
use sortie_syntax::shell::quote;
use sortie_syntax::{Value, value};

use self::ansible::AnsibleFacts;
use self::lines::Lines;
pub(crate) use self::parts::FactParts;
use super::Connections;

const TIMEOUT: Duration = Duration::from_secs(120);
const FAILURE_LASTS: Duration = Duration::from_secs(5);
const MAX_OUTPUT: usize = 16 << 20;

/// A value that a run keeps, such as a loop's item, must see the facts that are gathered later.
type SharedFacts = Arc<Mutex<Option<Arc<Known>>>>;

/// The facts of one host.
#[derive(Default)]
pub(crate) struct Facts {
    known: SharedFacts,
    /// A task holds this while it gathers, so that parallel steps gather only once.
    asking: tokio::sync::Mutex<()>,
}

/// What has come of reading the facts of other hosts.
#[derive(Default)]
pub(crate) struct FleetFacts {
    /// All of the run's hosts have been asked for these.
    asked: FactParts,
    /// The hosts that read a failed host's facts at about the same time share one try.
    failures: HashMap<HostId, (Instant, Failure)>,
}

#[derive(Clone, Debug, Default)]
struct Known {
    parts: FactParts,
    facts: Map<String, Json>,
    ansible: AnsibleFacts,
}

/// `facts` in a template, or `facts.ansible`. Reading a part that is not known yet asks for it by failing.
#[derive(Clone, Debug)]
struct LazyFacts {
    host: HostId,
    known: SharedFacts,
    is_ansible: bool,
}

impl Object for LazyFacts {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let name = key.as_str()?;
        let part = match name {
            _ if self.is_ansible => FactParts::of_ansible_fact(name),
            "ansible" => {
                return Some(Value::from_object(Self { is_ansible: true, ..Self::clone(self) }));
            }
            "facter" => FactParts::FACTER,
            "classes" => FactParts::CLASSES,
            _ => FactParts::empty(),
        };
        let known = self.known.lock().clone();
        match known.filter(|known| known.parts.contains(part)) {
            Some(known) if self.is_ansible => known.ansible.get(name),
            Some(known) => known.facts.get(name).map(value::from_json),
            None if self.is_ansible => Some(value::noted(part.missing_on(self.host))),
            None => Some(part.missing_on(self.host)),
        }
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        let known = self.known.lock().clone();
        match known {
            _ if self.is_ansible => Enumerator::NonEnumerable,
            Some(known) => {
                Enumerator::Values(known.facts.keys().map(|name| name.as_str().into()).collect())
            }
            None => Enumerator::Str(system::NAMES),
        }
    }
}

impl Connections {
    pub(crate) fn lazy_facts(&self, host: HostId) -> Value {
        Value::from_object(LazyFacts {
            host,
            known: self.get(host).facts.known.clone(),
            is_ansible: false,
        })
    }

    /// Returns the facts that have been gathered, for selectors.
    pub(crate) fn gathered_facts(&self, host: HostId) -> Value {
        let known = self.get(host).facts.known.lock().clone();
        value::from_json(&Json::Object(known.map(|known| known.facts.clone()).unwrap_or_default()))
    }

    pub(crate) fn forget_facts(&self, host: HostId) {
        *self.get(host).facts.known.lock() = None;
    }

    /// `sudo` is not used for the system facts alone, which are the same for every user.
    pub(crate) async fn gather_facts(
        &self,
        host: HostId,
        wanted: FactParts,
        sudo: Option<&str>,
    ) -> Result<(), Failure> {
        let facts = &self.get(host).facts;
        let _asking = facts.asking.lock().await;
        let known = facts.known.lock().clone();
        let parts = wanted - known.as_ref().map(|known| known.parts).unwrap_or_default();
        if known.is_some() && parts.is_empty() {
            return Ok(());
        }
        if let Some(simulation) = self.access.simulation() {
            self.reach_simulated(simulation, host)?;
            let mut given = simulation.scenario.facts(self.inventory.name(host));
            let ansible = AnsibleFacts::given(given.shift_remove("ansible"));
            let known = Known { parts: FactParts::all(), facts: given, ansible };
            *facts.known.lock() = Some(Arc::new(known));
            return Ok(());
        }
        let for_ansible = if FactParts::PUPPET.contains(parts) { "" } else { ansible::SCRIPT };
        let python =
            parts.contains(FactParts::PYTHON).then(|| self.inventory.python_interpreter(host));
        let python = python.transpose()?.flatten().unwrap_or_default();
        let script = format!(
            "{}interpreter={}\n{for_ansible}{}",
            parts.assignment(),
            quote(&python),
            system::SCRIPT
        );
        let request =
            Request { timeout: Some(TIMEOUT), max_output: MAX_OUTPUT, ..Request::script(script) };
        let outcome = self
            .probe(host, sudo.filter(|_| !parts.is_empty()), &request, &Default::default())
            .await?;
        if outcome.exit.code() != Some(0) {
            return Err(Failure::action(format!(
                "could not gather facts: {}",
                super::last_error_line(&outcome)
            )));
        }
        let output = outcome.stdout.text();
        let (lines, facter) = output
            .split_once("\nfacter=\n")
            .map_or((&*output, None), |(lines, json)| (lines, Some(json)));
        let (lines, mut known) =
            (Lines::new(lines), known.map(Arc::unwrap_or_clone).unwrap_or_default());
        known.facts.extend(system::parse(&lines, facter, parts)?);
        known.ansible.read(&lines, parts);
        known.parts |= parts;
        *facts.known.lock() = Some(Arc::new(known));
        Ok(())
    }

    /// Gathers facts of `host` for another host's template. Such a template mostly goes on to read those of the rest of
    /// the `fleet`, so they are all asked at once.
    pub(crate) async fn gather_facts_of_other(
        &self,
        host: HostId,
        fleet: &[HostId],
        wanted: FactParts,
        sudo: impl Fn(HostId) -> Option<String>,
    ) -> Result<(), Failure> {
        let mut state = self.fleet_facts.lock().await;
        state.failures.retain(|_, (at, _)| at.elapsed() < FAILURE_LASTS);
        let is_first = !state.asked.contains(wanted) && fleet.contains(&host);
        let hosts = if is_first { fleet } else { &[host] };
        let hosts: Vec<_> = hosts
            .iter()
            .filter(|it| !state.failures.contains_key(it))
            .map(|&it| (it, sudo(it)))
            .collect();
        let asked = futures_util::stream::iter(hosts).map(async |(host, sudo)| {
            Some((host, self.gather_facts(host, wanted, sudo.as_deref()).await.err()?))
        });
        let failures: Vec<_> = asked.buffer_unordered(self.parallelism()).collect().await;
        state
            .failures
            .extend(failures.into_iter().flatten().map(|(host, it)| (host, (Instant::now(), it))));
        if is_first {
            state.asked |= wanted;
        }
        state.failures.get(&host).map_or(Ok(()), |(_, failure)| {
            Err(Failure::action(format!(
                "can't read the facts of {}: {}",
                self.name(host),
                failure.message
            )))
        })
    }
}
