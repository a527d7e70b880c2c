//! `plan` with a templated path, which becomes a group with a step for each file that the path may name.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use sortie_syntax::yaml::{self, Kind, Node, Style};
use sortie_syntax::{Diagnostic, Diagnostics, Text};

use super::{Parser, real_path};
use crate::model::step::{Candidate, no_such_plan};
use crate::model::written::Written;
use crate::reader::Fields;
use crate::uses::Role;
use crate::{Action, Implied, Section, local_path};

/// The values that `facts.os.family` is known to have. Other files beside a plan are not taken for one of them.
#[rustfmt::skip]
const FAMILIES: [&str; 14] = [
    "debian", "redhat", "suse", "arch", "alpine", "gentoo", "void", "nixos", "slackware", "openwrt", "linux", "darwin",
    "freebsd", "openbsd",
];

impl Parser<'_, '_> {
    /// The step's `plan`, if a template decides it.
    pub(super) fn templated_path(fields: &Fields) -> Option<Text> {
        Text::parse(fields.get("plan")?).ok().filter(|path| path.as_literal().is_none())
    }

    pub(super) fn begin_choice(&mut self, written: &mut Written, fields: &Fields) -> Action {
        let help = "name one file, whose steps choose with a templated `plan`";
        self.reader.refuse(fields, "inventory", "with a templated path", help);
        written.step.implied = Some(Implied::Choice);
        Action::Group
    }

    pub(super) fn add_candidates(&mut self, group: usize, fields: &Fields) {
        let Some(path) = Self::templated_path(fields) else { return };
        let Some(files) = self.reader.ok(self.candidates(&path)) else { return };
        let all: Arc<[PathBuf]> = files.into();
        for file in all.iter() {
            let name = file.strip_prefix(&self.plan.folder).unwrap_or(file).to_string_lossy();
            let scalar = |text: &str| Node::scalar(text, Style::Single, path.span().clone());
            let literal = Node { tag: Some("!raw".into()), ..scalar(&name) };
            let with = fields.get("with").map(|with| (scalar("with"), with.clone()));
            let entries = [(scalar("plan"), literal)].into_iter().chain(with).collect();
            let index = self.plan.steps.len();
            self.step(
                group,
                Section::Steps,
                &Node { kind: Kind::Map(entries), ..fields.node.clone() },
            );

            self.reader.record(path.clone(), Role::Condition);
            let key = format!("{}/{name}", self.plan.steps[group].step.key);
            let Written { step, uses, .. } = &mut self.plan.steps[index];
            uses.splice(..0, self.reader.uses.drain(..));
            (step.key, step.title) = (key, name.into_owned());
            step.candidate =
                Some(Candidate { path: path.clone(), file: file.clone(), all: all.clone() });
        }
    }

    fn candidates(&self, path: &Text) -> Result<Vec<PathBuf>, Diagnostic> {
        if let Some((name, _)) = super::split_library(path.source())
            && !matches!((self.loader.files.library)(name), Ok(None))
        {
            return Err(Diagnostic::error(
                "plan::template_not_allowed",
                "a path in a library can't be a template",
            )
            .at(path.span(), "")
            .help(
                "include one of the library's plans, whose steps choose with a templated `plan`",
            ));
        }
        let mut files = Vec::new();
        for pattern in patterns(&self.plan.folder, path)? {
            files.extend((self.loader.files.list)(&pattern));
        }
        files.sort();
        files.dedup();
        let is_open =
            |file: &Path| self.loader.open.iter().any(|(open, _)| *open == real_path(file));
        files.retain(|file| !is_open(file) && self.is_for_including(file));
        if files.is_empty() {
            return Err(no_such_plan(path.source(), path.span(), &[]));
        }
        Ok(files)
    }

    /// A plan with `targets` is run by itself. A file that does not parse counts if it has steps, so that its error is
    /// reported.
    fn is_for_including(&self, file: &Path) -> bool {
        let Ok(source) = (self.loader.files.read)(file) else { return false };
        let root = yaml::parse(&source, &mut Diagnostics::new());
        let has = |key: &str| match &root {
            Some(root) => root.get(key).is_some(),
            None => source.text().lines().any(|line| line.split(':').next() == Some(key)),
        };
        ["steps", "step", "tasks"].into_iter().any(has) && !has("targets")
    }
}

/// Globs for the files that `path` may name. A value stands for part of one name.
fn patterns(folder: &Path, path: &Text) -> Result<Vec<glob::Pattern>, Diagnostic> {
    const VALUE: &str = "\0";
    let unclear = || {
        Diagnostic::error("plan::template_not_allowed", "this path can hold only `{{ }}` values")
            .at(path.span(), "")
            .help("write `{{ 'a' if TEST else 'b' }}.yaml`")
    };
    let mut parts = path.source().split("{{");
    let mut written = vec![parts.next().unwrap_or_default().to_owned()];
    for part in parts {
        let (expression, after) = part.split_once("}}").ok_or_else(unclear)?;
        let is_first_family = expression.trim() == "facts.os.family" && written.len() == 1;
        let values = if is_first_family { &FAMILIES[..] } else { &[VALUE] };
        let each = |before: &String| {
            Vec::from_iter(values.iter().map(|it| format!("{before}{it}{after}")))
        };
        written = written.iter().flat_map(each).collect();
    }
    let pattern = |text: &String| {
        let whole = local_path(folder, text).to_string_lossy().into_owned();
        let parts = whole.split(VALUE).filter(|part| !part.is_empty());
        let mut glob = parts.map(glob::Pattern::escape).collect::<Vec<_>>().join("*");
        glob.extend(whole.ends_with(VALUE).then_some('*'));
        glob::Pattern::new(&glob).ok().filter(|_| !text.contains("{%") && !text.contains("{#"))
    };
    written.iter().map(|text| pattern(text).ok_or_else(unclear)).collect()
}
