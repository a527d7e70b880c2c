//! `include`, `import`, `extends` and `block`.

use std::collections::HashSet;
use std::ops::Range;

use minijinja::machinery::ast::{self, Expr, Spanned};

use super::Walker;
use super::expressions::constant_text;
use crate::Span;
use crate::template::includes::ISOLATED;
use crate::template::rules::Kind;
use crate::template::tags::{Tag, range_of};
use crate::template::{Unnamed, hooks};

/// A tag that names another file.
pub(in crate::template) struct IncludeSite {
    /// The first of these that exists is meant. There is none if only a render can tell.
    pub names: Vec<String>,
    pub span: Span,
    /// The template's own names that the other file sees.
    pub visible: HashSet<String>,
    pub guarded: bool,
    pub may_be_missing: bool,
    pub extends: bool,
}

impl Walker<'_> {
    pub(super) fn include(&mut self, include: &Spanned<ast::Include>) {
        let Some(tag) = self.file_tag("include", range_of(include.span())) else { return };
        let (start, end) = self.rules.syntax.block_delimiters();
        // minijinja would let what the file sets leak out of it.
        self.found.rewrite.insert(tag.inner.start, format!("with {end}{start} "));
        let is_isolated = self.ends_with(&tag, "without");
        self.name_file(&include.name, &tag, is_isolated).may_be_missing = include.ignore_missing;
        self.found.rewrite.insert(tag.inner.end, format!(" {end}{start} endwith"));
    }

    /// `names` are what the import defines.
    pub(super) fn import(&mut self, file: &Expr, names: Vec<&Expr>, range: Range<usize>) {
        if let Some(tag) = self.file_tag("import", range) {
            // Only in Ansible is an import without context unless it says otherwise.
            let is_isolated = self.rules.is_ansible() && !self.ends_with(&tag, "with");
            self.name_file(file, &tag, is_isolated || self.ends_with(&tag, "without"));
        }
        for name in names {
            if let Expr::Var(name) = name {
                self.bind(name.id, true, &[]);
            }
        }
    }

    pub(super) fn extends(&mut self, extends: &Spanned<ast::Extends>) {
        if let Some(tag) = self.file_tag("extends", range_of(extends.span())) {
            self.name_file(&extends.name, &tag, false).extends = true;
        }
    }

    pub(super) fn block(&mut self, block: &Spanned<ast::Block>) {
        if self.file_tag("block", range_of(block.span())).is_some() {
            // Another file may replace the block.
            self.branch(|walker| {
                walker.scoped(|walker| {
                    walker.bind("super", true, &[]);
                    walker.statement_list(&block.body)
                })
            });
        }
    }

    /// Whether another file may define a macro that this one calls.
    pub(super) fn sees_other_files(&self) -> bool {
        self.rules.kind == Kind::Included || self.found.includes.iter().any(|site| site.extends)
    }

    /// Returns the tag at `range`, unless this template may not have such a tag.
    fn file_tag(&mut self, keyword: &str, range: Range<usize>) -> Option<Tag> {
        let help = match self.rules.kind {
            _ if self.rules.may_include() => return self.tags.around(range.start).cloned(),
            Kind::Variable => "put this in a file, and read that with `lookup('template', …)`",
            _ => "only the `template` action can; elsewhere, share text through `vars`",
        };
        self.unsupported(keyword, range, help);
        None
    }

    fn ends_with(&self, tag: &Tag, word: &str) -> bool {
        let text =
            self.origin.text()[tag.inner.clone()].strip_suffix("context").unwrap_or_default();
        text.trim_end().ends_with(word)
    }

    fn name_file(&mut self, name: &Expr, tag: &Tag, is_isolated: bool) -> &mut IncludeSite {
        let is_isolated = is_isolated || self.rules.kind == Kind::Isolated;
        if is_isolated {
            self.through(hooks::ISOLATE, name, |walker| walker.required(name));
        } else {
            self.required(name);
        }
        let choices = match name {
            Expr::List(list) => &list.items[..],
            name => std::slice::from_ref(name),
        };
        let prefix = String::from_iter(is_isolated.then_some(ISOLATED));
        let names = choices.iter().map(|it| Some(prefix.clone() + constant_text(it)?));
        let names: Vec<_> = names.collect::<Option<_>>().unwrap_or_default();
        self.found.unnamed |= Unnamed { names: names.is_empty(), files: names.is_empty() };
        self.found.includes.push_mut(IncludeSite {
            names,
            span: self.origin.span(tag.outer.clone()),
            visible: self.bindings.iter().map(|binding| binding.name.clone()).collect(),
            guarded: self.guarded,
            may_be_missing: false,
            extends: false,
        })
    }
}
