//! Evaluates a selector for each host. The result is yes, no, or maybe if it depends on facts.

use std::sync::Arc;

use sortie_syntax::{Diagnostic, Value};

use super::condition::{Condition, Subject};
use super::{Selection, Term};
use crate::{HostId, Inventory};

type FactLookup<'a> = Option<&'a dyn Fn(HostId) -> Option<Value>>;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Truth {
    No,
    Maybe,
    Yes,
}

impl From<bool> for Truth {
    fn from(holds: bool) -> Truth {
        if holds { Truth::Yes } else { Truth::No }
    }
}

/// A term with its names looked up.
enum Predicate {
    /// The hosts are sorted.
    Among(Vec<HostId>),
    Condition(Arc<Condition>),
    Not(Box<Predicate>),
    And(Vec<Predicate>),
    Or(Vec<Predicate>),
}

impl Predicate {
    fn new(term: &Term, inventory: &Inventory) -> Result<Predicate, Diagnostic> {
        let each = |terms: &[Term]| {
            terms.iter().map(|term| Predicate::new(term, inventory)).collect::<Result<Vec<_>, _>>()
        };
        Ok(match term {
            Term::Hosts(hosts) => Predicate::among(hosts.resolve(inventory)?),
            Term::Condition(condition) => Predicate::Condition(Arc::clone(condition)),
            Term::Not(term) => Predicate::Not(Box::new(Predicate::new(term, inventory)?)),
            Term::And(terms) => Predicate::join(each(terms)?, Predicate::And),
            Term::Or(terms) => {
                // All the names go into one set, because a long list would otherwise take quadratic time.
                let (mut named, mut others) = (Vec::new(), Vec::new());
                for test in each(terms)? {
                    match test {
                        Predicate::Among(hosts) => named.extend(hosts),
                        other => others.push(other),
                    }
                }
                if !named.is_empty() || others.is_empty() {
                    others.push(Predicate::among(named));
                }
                Predicate::join(others, Predicate::Or)
            }
        })
    }

    fn among(mut hosts: Vec<HostId>) -> Predicate {
        hosts.sort_unstable();
        hosts.dedup();
        Predicate::Among(hosts)
    }

    /// Names go first, so that a variable is read only on hosts where it matters.
    fn join(mut tests: Vec<Predicate>, join: fn(Vec<Predicate>) -> Predicate) -> Predicate {
        tests.sort_by_cached_key(Predicate::has_condition);
        if tests.len() == 1 { tests.remove(0) } else { join(tests) }
    }

    fn has_condition(&self) -> bool {
        match self {
            Predicate::Among(_) => false,
            Predicate::Condition(_) => true,
            Predicate::Not(test) => test.has_condition(),
            Predicate::And(tests) | Predicate::Or(tests) => {
                tests.iter().any(Predicate::has_condition)
            }
        }
    }

    /// Whether the selector names `host`, rather than merely not excluding it.
    fn names(&self, host: HostId) -> bool {
        match self {
            Predicate::Among(hosts) => hosts.binary_search(&host).is_ok(),
            Predicate::Condition(_) | Predicate::Not(_) => false,
            Predicate::And(tests) | Predicate::Or(tests) => {
                tests.iter().any(|test| test.names(host))
            }
        }
    }
}

pub(super) struct Resolved<'a> {
    test: Predicate,
    inventory: &'a Arc<Inventory>,
}

impl<'a> Resolved<'a> {
    pub(super) fn new(term: &Term, inventory: &'a Arc<Inventory>) -> Result<Self, Diagnostic> {
        Ok(Resolved { test: Predicate::new(term, inventory)?, inventory })
    }

    /// The hosts that could match. The implicit `localhost` is included only if it is named.
    pub(super) fn candidates(&self) -> Vec<HostId> {
        let first = match &self.test {
            Predicate::And(tests) => tests.first(),
            test => Some(test),
        };
        if let Some(Predicate::Among(hosts)) = first {
            return hosts.clone();
        }
        let controller = self.inventory.localhost();
        let named = !self.inventory.is_listed(controller) && self.test.names(controller);
        self.inventory.all().iter().copied().chain(named.then_some(controller)).collect()
    }

    pub(super) fn filter_hosts(
        &self,
        hosts: &[HostId],
        facts: FactLookup<'_>,
    ) -> Result<Selection, Diagnostic> {
        let mut selection = Selection::default();
        for &host in hosts {
            let mut truth = self.truth(&self.test, host, None)?;
            if truth == Truth::Maybe
                && let Some(facts) = facts.and_then(|facts| facts(host))
            {
                truth = self.truth(&self.test, host, Some(&facts))?;
            }
            selection.hosts.extend((truth != Truth::No).then_some(host));
            selection.undecided.extend((truth == Truth::Maybe).then_some(host));
        }
        Ok(selection)
    }

    fn truth(
        &self,
        test: &Predicate,
        host: HostId,
        facts: Option<&Value>,
    ) -> Result<Truth, Diagnostic> {
        // Stops at the first operand that decides the result.
        let combine = |tests: &[Predicate], decisive: Truth, otherwise: Truth| {
            let mut result = otherwise;
            for test in tests {
                match self.truth(test, host, facts)? {
                    truth if truth == decisive => return Ok(decisive),
                    Truth::Maybe => result = Truth::Maybe,
                    _ => {}
                }
            }
            Ok(result)
        };
        match test {
            Predicate::Among(hosts) => Ok(hosts.binary_search(&host).is_ok().into()),
            Predicate::Condition(condition) => match condition.subject {
                Subject::Variable => {
                    condition.holds_for_variable(self.inventory, host).map(Truth::from)
                }
                Subject::Fact => match facts {
                    Some(facts) => condition.holds_for_facts(facts).map(Truth::from),
                    None => Ok(Truth::Maybe),
                },
            },
            Predicate::Not(test) => Ok(match self.truth(test, host, facts)? {
                Truth::Maybe => Truth::Maybe,
                truth => (truth == Truth::No).into(),
            }),
            Predicate::And(tests) => combine(tests, Truth::No, Truth::Yes),
            Predicate::Or(tests) => combine(tests, Truth::Yes, Truth::No),
        }
    }
}
