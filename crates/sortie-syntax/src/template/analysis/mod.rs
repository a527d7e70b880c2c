//! One walk over a template's syntax tree. It finds the references and the mistakes, plans the
//! hooks to insert, and outlines a script.

mod calls;
mod expressions;
mod includes;
mod statements;
mod treatment;

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use minijinja::machinery::ast;

pub(super) use self::includes::IncludeSite;
use super::origin::TemplateSource;
use super::outline::OutlinePart;
use super::rewrite::Rewrite;
use super::rules::Rules;
use super::tags::Tags;
use super::{Reference, Treatment, Unnamed};
use crate::Diagnostic;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Mode {
    Text,
    Script,
    /// An expression with no `{{ }}` around it.
    Bare,
}

/// A tag in which a script prints a value.
pub(super) struct PrintSite {
    pub range: Range<usize>,
    /// The references that the value comes from, directly or through `set` and `for`.
    pub reads: Vec<usize>,
    pub requoted: bool,
}

#[derive(Default)]
pub(super) struct Analysis {
    pub references: Vec<Reference>,
    /// The range of each reference in the template's text.
    pub reference_ranges: Vec<Range<usize>>,
    pub unnamed: Unnamed,
    pub includes: Vec<IncludeSite>,
    /// Every name that the template defines anywhere.
    pub defined: HashSet<String>,
    pub errors: Vec<Diagnostic>,
    pub rewrite: Rewrite,
    pub sites: Vec<PrintSite>,
    /// The outline of the script, followed by the outline of each of its macros.
    pub outlines: Vec<Vec<OutlinePart>>,
}

pub(super) fn template(
    tree: &ast::Stmt,
    origin: &TemplateSource,
    tags: &Tags,
    mode: Mode,
    rules: &Rules,
) -> Analysis {
    let mut walker = Walker::new(origin, tags, mode, rules);
    let outline = walker.statement_list(std::slice::from_ref(tree));
    walker.found.outlines.insert(0, outline);
    walker.found
}

/// `tree` was parsed from the origin's text, with everything outside the expression blanked.
pub(super) fn expression(
    tree: &ast::Expr,
    origin: &TemplateSource,
    tags: &Tags,
    mode: Mode,
    rules: &Rules,
) -> Analysis {
    let mut walker = Walker::new(origin, tags, mode, rules);
    if mode != Mode::Bare {
        walker.treat(tree, Treatment::Printed);
    }
    walker.expression(tree);
    walker.found
}

/// A name that the template itself defines.
struct LocalName {
    name: String,
    is_macro: bool,
    reads: Vec<usize>,
}

struct Walker<'a> {
    origin: &'a TemplateSource,
    tags: &'a Tags,
    mode: Mode,
    rules: &'a Rules,
    /// The innermost binding comes last.
    bindings: Vec<LocalName>,
    guarded: bool,
    /// A render may not get here.
    in_branch: bool,
    /// What is done with each name, by the offset at which the name ends.
    treatments: HashMap<usize, Treatment>,
    /// Every reference read so far. Reading a binding adds its references again.
    reads: Vec<usize>,
    found: Analysis,
}

impl<'a> Walker<'a> {
    fn new(origin: &'a TemplateSource, tags: &'a Tags, mode: Mode, rules: &'a Rules) -> Self {
        Self {
            origin,
            tags,
            mode,
            rules,
            bindings: Vec::new(),
            guarded: false,
            in_branch: false,
            treatments: HashMap::new(),
            reads: Vec::new(),
            found: Analysis::default(),
        }
    }

    fn binding(&self, name: &str) -> Option<&LocalName> {
        self.bindings.iter().rev().find(|binding| binding.name == name)
    }

    fn bind(&mut self, name: &str, is_macro: bool, reads: &[usize]) {
        self.found.defined.insert(name.to_owned());
        self.bindings.push(LocalName { name: name.to_owned(), is_macro, reads: reads.to_vec() });
    }

    fn scoped<T>(&mut self, walk: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.bindings.len();
        let result = walk(self);
        self.bindings.truncate(outer);
        result
    }

    fn guarding<T>(&mut self, walk: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.guarded, true);
        let result = walk(self);
        self.guarded = outer;
        result
    }

    fn branch<T>(&mut self, walk: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.in_branch, true);
        let result = self.guarding(walk);
        self.in_branch = outer;
        result
    }

    /// The references that `walk` reads.
    fn reading(&mut self, walk: impl FnOnce(&mut Self)) -> Vec<usize> {
        let before = self.reads.len();
        walk(self);
        let mut reads = self.reads[before..].to_vec();
        reads.sort_unstable();
        reads.dedup();
        reads
    }

    fn refer(&mut self, path: Vec<String>, range: Range<usize>) {
        self.reads.push(self.found.references.len());
        let treatment = self.treatments.get(&range.end).copied().unwrap_or(Treatment::Unknown);
        // Ansible lets an undefined value be passed on, until something needs it.
        let guarded = self.guarded || self.rules.is_ansible() && treatment == Treatment::Unknown;
        let span = self.origin.span(range.clone());
        self.found.references.push(Reference { path, span, guarded, treatment });
        self.found.reference_ranges.push(range);
    }

    fn error(&mut self, code: &str, message: String, range: Range<usize>, help: impl Into<String>) {
        self.found.errors.push(
            Diagnostic::error(code, message).at(&self.origin.span(range), "here").help(help.into()),
        );
    }
}
