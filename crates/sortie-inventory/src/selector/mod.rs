//! Selectors: `web and not canary`, `db[0]`, `rack=r1`, `facts.os.family=debian`.

mod condition;
mod evaluate;
mod hosts;
mod parse;
mod scanner;

use std::fmt;
use std::sync::Arc;

use sortie_syntax::{Diagnostic, Source, Span, Value};

use self::condition::{Condition, Subject};
use self::evaluate::Resolved;
use self::hosts::HostTerm;
use crate::{HostId, Inventory};

/// A parsed selector. Cloning is cheap.
#[derive(Clone)]
pub struct Selector {
    text: Arc<str>,
    items: Arc<[(ItemRole, Term)]>,
}

/// What an item of a list does. As in Ansible, the item's position in the list does not matter.
#[derive(Clone, Copy, PartialEq, Eq)]
enum ItemRole {
    Add,
    /// `&prod`
    Intersect,
    /// `!canary`
    Exclude,
}

#[derive(Clone)]
enum Term {
    Hosts(Arc<HostTerm>),
    Condition(Arc<Condition>),
    Not(Box<Term>),
    And(Vec<Term>),
    Or(Vec<Term>),
}

impl Term {
    fn from_items(items: impl IntoIterator<Item = (ItemRole, Term)>) -> Term {
        let (mut added, mut required) = (Vec::new(), Vec::new());
        for (role, term) in items {
            match role {
                ItemRole::Add => added.push(term),
                ItemRole::Intersect => required.push(term),
                ItemRole::Exclude => required.push(Term::Not(Box::new(term))),
            }
        }
        if !added.is_empty() || required.is_empty() {
            required.insert(0, Term::Or(added));
        }
        Term::And(required)
    }

    fn without_missing(&self, inventory: &Inventory) -> Term {
        let each = |terms: &[Term]| terms.iter().map(|it| it.without_missing(inventory)).collect();
        match self {
            Term::Hosts(hosts) if hosts.resolve(inventory).is_err() => {
                Term::Or(hosts.remaining(inventory).map(Arc::new).map(Term::Hosts).collect())
            }
            Term::Hosts(_) | Term::Condition(_) => self.clone(),
            Term::Not(term) => Term::Not(Box::new(term.without_missing(inventory))),
            Term::And(terms) => Term::And(each(terms)),
            Term::Or(terms) => Term::Or(each(terms)),
        }
    }

    fn conditions<'a>(&'a self, found: &mut Vec<&'a Condition>) {
        match self {
            Term::Hosts(_) => {}
            Term::Condition(condition) => found.push(condition),
            Term::Not(term) => term.conditions(found),
            Term::And(terms) | Term::Or(terms) => {
                terms.iter().for_each(|term| term.conditions(found))
            }
        }
    }
}

/// Which facts a selector reads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct FactNeeds {
    pub system: bool,
    pub facter: bool,
    pub classes: bool,
}

impl FactNeeds {
    pub fn any(self) -> bool {
        self.system || self.facter || self.classes
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selection {
    /// The hosts that match or may match, in inventory order.
    pub hosts: Vec<HostId>,
    /// The members of `hosts` whose match depends on facts.
    pub undecided: Vec<HostId>,
}

impl Selector {
    /// `span` is where the text is written, if it is in a file.
    pub fn parse(text: &str, span: Option<&Span>) -> Result<Selector, Diagnostic> {
        Self::read(text, span, true)
    }

    /// Also accepts selectors that are easily misread, such as `web, not canary`, because a stored run or a saved plan
    /// may contain one.
    pub fn parse_leniently(text: &str, span: Option<&Span>) -> Result<Selector, Diagnostic> {
        Self::read(text, span, false)
    }

    /// Refuses selectors that are each valid alone, but ambiguous when joined into one list.
    pub fn check_list(texts: &[String]) -> Result<(), Diagnostic> {
        if texts.len() > 1 && texts.iter().all(|text| Self::parse(text, None).is_ok()) {
            Self::parse(&texts.join(", "), None)?;
        }
        Ok(())
    }

    fn read(text: &str, span: Option<&Span>, is_strict: bool) -> Result<Selector, Diagnostic> {
        let span = span.cloned().unwrap_or_else(|| Span::whole(&Source::new("selector", text)));
        // Exact spans are known only if the text appears unchanged in the source.
        let exact = span.text().find(text).map(|at| span.slice(at..at + text.len()));
        let span_of =
            |range| exact.as_ref().map_or_else(|| span.clone(), |exact| exact.slice(range));
        Ok(Selector { text: text.into(), items: parse::parse(text, &span_of, is_strict)?.into() })
    }

    /// Several selectors as one, as if they were joined by commas.
    pub fn union(selectors: impl IntoIterator<Item = Selector>) -> Selector {
        let selectors: Vec<Selector> = selectors.into_iter().collect();
        let texts: Vec<&str> = selectors.iter().map(|selector| &*selector.text).collect();
        let items = selectors.iter().flat_map(|selector| selector.items.iter().cloned());
        Selector { text: texts.join(", ").into(), items: items.collect() }
    }

    /// A selector for the hosts that this selector leaves out, for `--skip`.
    pub fn negated(&self) -> Selector {
        let items = [(ItemRole::Add, Term::Not(Box::new(self.term())))];
        Selector { text: format!("not ({})", self.text).into(), items: items.into() }
    }

    /// A copy in which a name or a pattern that the inventory lacks selects nothing, instead of being an error.
    pub fn without_missing(&self, inventory: &Inventory) -> Selector {
        let items = self.items.iter().map(|(role, term)| (*role, term.without_missing(inventory)));
        Selector { text: self.text.clone(), items: items.collect() }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn needs_facts(&self) -> FactNeeds {
        let mut needs = FactNeeds::default();
        for condition in
            self.conditions().into_iter().filter(|condition| condition.subject == Subject::Fact)
        {
            match condition.path.first().map(String::as_str) {
                Some("facter") => needs.facter = true,
                Some("classes") => needs.classes = true,
                _ => needs.system = true,
            }
        }
        needs
    }

    /// The hosts that match, or may match once their facts are known. A name, glob or regex that matches nothing is an
    /// error; an empty result is not (see [`Selector::nothing_selected`]).
    pub fn select(&self, inventory: &Arc<Inventory>) -> Result<Selection, Diagnostic> {
        let resolved = Resolved::new(&self.term(), inventory)?;
        resolved.filter_hosts(&resolved.candidates(), None)
    }

    /// The hosts that match, given each one's facts. An undecided host without facts is left out.
    pub fn decide(
        &self,
        inventory: &Arc<Inventory>,
        facts: &dyn Fn(HostId) -> Option<Value>,
    ) -> Result<Vec<HostId>, Diagnostic> {
        let resolved = Resolved::new(&self.term(), inventory)?;
        let Selection { mut hosts, mut undecided } =
            resolved.filter_hosts(&resolved.candidates(), Some(facts))?;
        undecided.sort_unstable();
        hosts.retain(|host| undecided.binary_search(host).is_err());
        Ok(hosts)
    }

    /// Like `select`, but chooses among the given hosts, in their order. Positions still refer to the whole inventory.
    pub fn filter(
        &self,
        inventory: &Arc<Inventory>,
        hosts: &[HostId],
    ) -> Result<Selection, Diagnostic> {
        Resolved::new(&self.term(), inventory)?.filter_hosts(hosts, None)
    }

    /// The error for an empty result where hosts are needed, with the likeliest cause.
    pub fn nothing_selected(&self, inventory: &Arc<Inventory>) -> Diagnostic {
        let diagnostic =
            Diagnostic::error("selector::no_hosts", format!("`{}` selects no host", self.text));
        let mut conditions = self.conditions().into_iter();
        match conditions
            .find_map(|condition| Some((condition, condition.why_unmatched(inventory)?)))
        {
            Some((condition, why)) => {
                diagnostic.at(&condition.span, "this matches no host").help(why)
            }
            None if inventory.is_empty() => diagnostic.help(hosts::NO_INVENTORY),
            None => diagnostic.help("`sortie hosts --json` lists each host's groups and variables"),
        }
    }

    fn term(&self) -> Term {
        Term::from_items(self.items.iter().cloned())
    }

    fn conditions(&self) -> Vec<&Condition> {
        let mut found = Vec::new();
        self.items.iter().for_each(|(_, term)| term.conditions(&mut found));
        found
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl fmt::Debug for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Selector").field(&self.text).finish()
    }
}
