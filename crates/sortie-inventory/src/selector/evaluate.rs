//! Decides, host by host, in three values: yes, no, and "facts will tell".

use std::sync::Arc;

use sortie_syntax::{Diagnostic, Value};

use super::condition::{Condition, Subject};
use super::{Selection, Term};
use crate::{HostId, Inventory};

type Facts<'a> = Option<&'a dyn Fn(HostId) -> Option<Value>>;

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
enum Test {
    /// Sorted.
    Among(Vec<HostId>),
    Condition(Arc<Condition>),
    Not(Box<Test>),
    And(Vec<Test>),
    Or(Vec<Test>),
}

impl Test {
    fn new(term: &Term, inventory: &Inventory) -> Result<Test, Diagnostic> {
        let each = |terms: &[Term]| {
            terms.iter().map(|term| Test::new(term, inventory)).collect::<Result<Vec<_>, _>>()
        };
        Ok(match term {
            Term::Hosts(hosts) => Test::among(hosts.resolve(inventory)?),
            Term::Condition(condition) => Test::Condition(Arc::clone(condition)),
            Term::Not(term) => Test::Not(Box::new(Test::new(term, inventory)?)),
            Term::And(terms) => Test::join(each(terms)?, Test::And),
            Term::Or(terms) => {
                // One set for all the names, or a long list of them would cost its square.
                let (mut named, mut others) = (Vec::new(), Vec::new());
                for test in each(terms)? {
                    match test {
                        Test::Among(hosts) => named.extend(hosts),
                        other => others.push(other),
                    }
                }
                if !named.is_empty() || others.is_empty() {
                    others.push(Test::among(named));
                }
                Test::join(others, Test::Or)
            }
        })
    }

    fn among(mut hosts: Vec<HostId>) -> Test {
        hosts.sort_unstable();
        hosts.dedup();
        Test::Among(hosts)
    }

    /// Names go first, so that a variable is read only on hosts where it matters.
    fn join(mut tests: Vec<Test>, join: fn(Vec<Test>) -> Test) -> Test {
        tests.sort_by_cached_key(Test::has_condition);
        if tests.len() == 1 { tests.remove(0) } else { join(tests) }
    }

    fn has_condition(&self) -> bool {
        match self {
            Test::Among(_) => false,
            Test::Condition(_) => true,
            Test::Not(test) => test.has_condition(),
            Test::And(tests) | Test::Or(tests) => tests.iter().any(Test::has_condition),
        }
    }

    /// Whether `host` can be selected for being named, and not just for not being ruled out.
    fn names(&self, host: HostId) -> bool {
        match self {
            Test::Among(hosts) => hosts.binary_search(&host).is_ok(),
            Test::Condition(_) | Test::Not(_) => false,
            Test::And(tests) | Test::Or(tests) => tests.iter().any(|test| test.names(host)),
        }
    }
}

pub(super) struct Resolved<'a> {
    test: Test,
    inventory: &'a Arc<Inventory>,
}

impl<'a> Resolved<'a> {
    pub(super) fn new(term: &Term, inventory: &'a Arc<Inventory>) -> Result<Self, Diagnostic> {
        Ok(Resolved { test: Test::new(term, inventory)?, inventory })
    }

    /// The hosts worth testing. The implicit `localhost` is one only if it is named.
    pub(super) fn candidates(&self) -> Vec<HostId> {
        let first = match &self.test {
            Test::And(tests) => tests.first(),
            test => Some(test),
        };
        if let Some(Test::Among(hosts)) = first {
            return hosts.clone();
        }
        let controller = self.inventory.localhost();
        let named = !self.inventory.is_listed(controller) && self.test.names(controller);
        self.inventory.all().iter().copied().chain(named.then_some(controller)).collect()
    }

    pub(super) fn sift(&self, hosts: &[HostId], facts: Facts<'_>) -> Result<Selection, Diagnostic> {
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

    fn truth(&self, test: &Test, host: HostId, facts: Option<&Value>) -> Result<Truth, Diagnostic> {
        // Stops at the first operand that settles the matter.
        let combine = |tests: &[Test], settles: Truth, otherwise: Truth| {
            let mut result = otherwise;
            for test in tests {
                match self.truth(test, host, facts)? {
                    truth if truth == settles => return Ok(settles),
                    Truth::Maybe => result = Truth::Maybe,
                    _ => {}
                }
            }
            Ok(result)
        };
        match test {
            Test::Among(hosts) => Ok(hosts.binary_search(&host).is_ok().into()),
            Test::Condition(condition) => match condition.subject {
                Subject::Variable => {
                    condition.holds_for_variable(self.inventory, host).map(Truth::from)
                }
                Subject::Fact => match facts {
                    Some(facts) => condition.holds_for_facts(facts).map(Truth::from),
                    None => Ok(Truth::Maybe),
                },
            },
            Test::Not(test) => Ok(match self.truth(test, host, facts)? {
                Truth::Maybe => Truth::Maybe,
                truth => (truth == Truth::No).into(),
            }),
            Test::And(tests) => combine(tests, Truth::No, Truth::Yes),
            Test::Or(tests) => combine(tests, Truth::Yes, Truth::No),
        }
    }
}
