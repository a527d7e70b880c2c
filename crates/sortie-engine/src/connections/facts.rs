//! Gathers a host's facts in one round trip, when a template first reads them.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Map, Value as Json, json};
use sortie_journal::event::{Failure, FailureKind};
use sortie_plan::HostId;
use sortie_remote::Request;
use sortie_syntax::minijinja::value::{Enumerator, Object};
use sortie_syntax::{Diagnostic, DiagnosticKind, Value, value};

use super::Connections;

const SCRIPT: &str = include_str!("facts.sh");
const TIMEOUT: Duration = Duration::from_secs(120);
const MAX_OUTPUT: usize = 16 << 20;
const SYSTEM_FACTS: &[&str] =
    &["hostname", "fqdn", "ip", "os", "kernel", "arch", "cpus", "memory_mb", "uptime_s"];

/// The slow parts of the facts, which are gathered only if they are read. The system facts always come too.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct FactParts {
    pub facter: bool,
    pub classes: bool,
}

impl FactParts {
    /// Returns the parts to gather before evaluating again, if `error` is about missing facts.
    pub(crate) fn wanted_by(error: &Diagnostic) -> Option<Self> {
        let DiagnosticKind::NeedsFacts { facter, classes } = error.kind else { return None };
        Some(Self { facter, classes })
    }
}

/// The facts of one host.
#[derive(Default)]
pub(crate) struct Facts {
    known: Mutex<Option<Arc<Known>>>,
    /// A task holds this while it gathers, so that parallel steps gather only once.
    asking: tokio::sync::Mutex<()>,
}

#[derive(Clone, Debug, Default)]
struct Known {
    parts: FactParts,
    facts: Map<String, Json>,
}

/// `facts` in a template. Reading a part that is not known yet fails with [`DiagnosticKind::NeedsFacts`].
#[derive(Debug)]
struct LazyFacts(Option<Arc<Known>>);

impl Object for LazyFacts {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let name = key.as_str()?;
        let parts = self.0.as_ref().map(|known| known.parts).unwrap_or_default();
        let (facter, classes) =
            (name == "facter" && !parts.facter, name == "classes" && !parts.classes);
        if let Some(known) = self.0.as_ref().filter(|_| !facter && !classes) {
            return known.facts.get(name).map(value::from_json);
        }
        let missing = Diagnostic::error("run::needs_facts", "the facts have not been gathered");
        Some(value::failed(missing.of_kind(DiagnosticKind::NeedsFacts { facter, classes })))
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        match &self.0 {
            Some(known) => {
                Enumerator::Values(known.facts.keys().map(|name| name.as_str().into()).collect())
            }
            None => Enumerator::Str(SYSTEM_FACTS),
        }
    }
}

impl Connections {
    pub(crate) fn lazy_facts(&self, host: HostId) -> Value {
        Value::from_object(LazyFacts(self.get(host).facts.known.lock().clone()))
    }

    /// Returns the facts that have been gathered, for selectors.
    pub(crate) fn gathered_facts(&self, host: HostId) -> Value {
        let known = self.get(host).facts.known.lock().clone();
        value::from_json(&Json::Object(known.map(|known| known.facts.clone()).unwrap_or_default()))
    }

    pub(crate) fn forget_facts(&self, host: HostId) {
        *self.get(host).facts.known.lock() = None;
    }

    /// `sudo` is used only for Facter and Puppet, which show more to root.
    pub(crate) async fn gather_facts(
        &self,
        host: HostId,
        wanted: FactParts,
        sudo: Option<&str>,
    ) -> Result<(), Failure> {
        let facts = &self.get(host).facts;
        let _asking = facts.asking.lock().await;
        let known = facts.known.lock().clone();
        let have = known.as_ref().map(|known| known.parts).unwrap_or_default();
        let parts = FactParts {
            facter: wanted.facter && !have.facter,
            classes: wanted.classes && !have.classes,
        };
        let slow = parts.facter || parts.classes;
        if known.is_some() && !slow {
            return Ok(());
        }
        let flags =
            format!("facter={} classes={}\n", u8::from(parts.facter), u8::from(parts.classes));
        let request = Request {
            timeout: Some(TIMEOUT),
            max_output: MAX_OUTPUT,
            ..Request::script(flags + SCRIPT)
        };
        let outcome =
            self.probe(host, sudo.filter(|_| slow), &request, &Default::default()).await?;
        if outcome.exit.code() != Some(0) {
            return Err(Failure::action(format!(
                "could not gather facts: {}",
                super::last_error_line(&outcome)
            )));
        }
        let mut known = known.map(Arc::unwrap_or_clone).unwrap_or_default();
        known.facts.extend(parse(&outcome.stdout.text(), parts)?);
        known.parts = FactParts {
            facter: have.facter || parts.facter,
            classes: have.classes || parts.classes,
        };
        *facts.known.lock() = Some(Arc::new(known));
        Ok(())
    }
}

fn parse(output: &str, parts: FactParts) -> Result<Map<String, Json>, Failure> {
    let (system, facter) = output
        .split_once("\nfacter=\n")
        .map_or((output, None), |(system, json)| (system, Some(json)));
    let lines: Vec<_> = system
        .lines()
        .filter_map(|line| line.split_once('='))
        .filter(|(_, text)| !text.is_empty())
        .collect();
    let get = |wanted: &str| lines.iter().find(|(name, _)| *name == wanted).map(|(_, text)| *text);
    let mut facts = Map::new();
    for &name in SYSTEM_FACTS {
        let fact = match name {
            "os" => {
                let id = get("os_id").or(get("system")).unwrap_or_default().to_lowercase();
                let family = family(&id, get("os_like").unwrap_or_default());
                Some(
                    json!({"id": id, "family": family, "version": get("os_version").unwrap_or_default()}),
                )
            }
            "cpus" | "memory_mb" | "uptime_s" => {
                get(name).and_then(|text| text.parse::<u64>().ok()).map(Json::from)
            }
            _ => get(name).map(Json::from),
        };
        facts.extend(fact.map(|fact| (name.to_owned(), fact)));
    }
    if get("classes_hidden").is_some() {
        let help =
            "Puppet shows them only to root: give the plan `sudo: true`, or `exec` the flag --sudo";
        return Err(Failure::new(FailureKind::Connection, "can't read the host's Puppet classes")
            .help(help));
    }
    if parts.classes {
        facts.insert(
            "classes".into(),
            lines.iter().filter(|(name, _)| *name == "class").map(|(_, class)| *class).collect(),
        );
    }
    if let Some(json) = facter {
        let unreadable = |error| {
            Failure::action(format!("facter did not print JSON: {error}"))
                .help("run `facter --json` on the host")
        };
        facts.insert("facter".into(), serde_json::from_str(json).map_err(unreadable)?);
    }
    Ok(facts)
}

fn family(id: &str, like: &str) -> String {
    let known = |name: &str| match name {
        "debian" | "ubuntu" => Some("debian"),
        "rhel" | "fedora" | "centos" => Some("redhat"),
        "suse" | "opensuse" | "sles" => Some("suse"),
        "arch" => Some("arch"),
        _ => None,
    };
    [id].into_iter().chain(like.split_whitespace()).find_map(known).unwrap_or(id).to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_derived_system_has_its_parents_family() {
        for (id, like, expected) in [
            ("rocky", "rhel centos fedora", "redhat"),
            ("ubuntu", "debian", "debian"),
            ("alpine", "", "alpine"),
        ] {
            assert_eq!(family(id, like), expected);
        }
    }

    #[test]
    fn a_fact_that_the_host_could_not_give_is_left_out() {
        let facts =
            parse("hostname=a\nip=\ncpus=\nsystem=FreeBSD\nmemory_mb=12\n", FactParts::default())
                .unwrap();
        let os = json!({"id": "freebsd", "family": "freebsd", "version": ""});
        assert_eq!(Json::Object(facts), json!({"hostname": "a", "os": os, "memory_mb": 12}));
    }
}
