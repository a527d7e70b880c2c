//! All that this crate knows about a state action: its declaration, and a step's use of it.

use std::any::Any;
use std::fmt::Debug;
use std::sync::Arc;

use sortie_syntax::template::Dialect;
use sortie_syntax::{Data, Diagnostic, Reference, Script, Source, Span, Text, Value};

use crate::keys;
use crate::reader::{Fields, Reader};
use crate::shape::{Key, Shape, Table};
use crate::uses::Template;
use crate::{Arg, FromValue, Optional};

/// Describes a state action. No field has a default, so each action must state them all.
#[derive(Debug)]
pub struct Declaration {
    /// The key that a step writes the action with.
    pub name: &'static str,
    pub help: &'static str,
    /// The action's names in other tools. A plan that uses one of them is told to write `name`.
    pub known_as: &'static [&'static str],
    /// Comes from [`Arguments::declare`](crate::Arguments::declare).
    pub arguments: Vec<Argument>,
    /// Checks the arguments against each other when the plan is read.
    pub check: fn(&mut Checks),
    pub effect: fn(&ActionCall) -> Effect,
    /// Whether the action shows how a file changes, and so takes the step's `diff` key.
    pub shows_diff: bool,
}

/// What a state action may do to its host.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    ReadOnly,
    /// It is safe to start again when its outcome is unknown.
    Idempotent,
    NotIdempotent,
}

/// One declared argument. Its methods are the options of `#[argument(…)]` in [`arguments!`](crate::arguments).
#[derive(Clone, Copy, Debug)]
pub struct Argument {
    pub(crate) key: Key,
    pub(crate) kind: ArgumentKind,
    pub(crate) not_empty: bool,
    pub(crate) is_shorthand: bool,
    pub(crate) is_alternative: bool,
    pub(crate) effect: Option<SourceEffect>,
    pub(crate) preview: PreviewOrder,
}

/// How an argument is read, and what the checks before a run do with it.
#[derive(Clone, Copy, Debug)]
pub enum ArgumentKind {
    /// Text that can't be empty.
    Name,
    /// Any text.
    Content,
    /// A path that the action only passes on, such as the target of a link.
    Path,
    /// A path on the host, which the [`PathGuard`](crate::PathGuard) checks.
    GuardedPath,
    /// A local file or folder that is sent to the host. It must exist, and a saved plan holds its hash.
    LocalSource,
    /// A local file that is rendered first. The file is parsed and checked along with the plan.
    LocalTemplate,
    /// A local path that the action writes to.
    LocalOutput,
    Script,
    /// Made by [`ArgumentKind::value`].
    Value(Shape, fn(Data) -> Result<Arc<dyn AnyArg>, Diagnostic>),
}

impl ArgumentKind {
    /// A value that converts to `T`.
    pub const fn value<T: FromValue>(shape: Shape) -> Self {
        Self::Value(shape, |data| Ok(Arc::new(Arg::<T>::new(data)?)))
    }

    pub(crate) fn is_local_source(self) -> bool {
        matches!(self, Self::LocalSource | Self::LocalTemplate)
    }
}

/// How an argument changes the way that the action's local files are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SourceEffect {
    Exclusions,
    Dialect,
    Decryption,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum PreviewOrder {
    AsDeclared,
    Last,
    FileContent,
}

impl Argument {
    pub(crate) fn new(
        name: &'static str,
        help: &'static str,
        kind: ArgumentKind,
        required: bool,
    ) -> Self {
        let shape = if let ArgumentKind::Value(shape, _) = kind { shape } else { Shape::Text };
        Self {
            key: Key { name, shape, about: help, required, known_as: &[] },
            kind,
            not_empty: false,
            is_shorthand: false,
            is_alternative: false,
            effect: None,
            preview: PreviewOrder::AsDeclared,
        }
    }

    /// Gives the argument's names in other tools.
    pub fn known_as(self, known_as: &'static [&'static str]) -> Self {
        Self { key: Key { known_as, ..self.key }, ..self }
    }

    /// Refuses empty text, an empty list and an empty item.
    pub fn not_empty(self) -> Self {
        Self { not_empty: true, ..self }
    }

    /// Makes a `String` an [`ArgumentKind::Path`].
    pub fn path(self) -> Self {
        Self { kind: ArgumentKind::Path, ..self }
    }

    /// Lets the argument stand alone in place of the map, as in `package: nginx`.
    /// [`Declaration::check`] is not called for that form.
    pub fn shorthand(self) -> Self {
        Self { is_shorthand: true, ..self }
    }

    /// A step must have exactly one of the action's alternatives.
    pub fn alternative(self) -> Self {
        Self { is_alternative: true, ..self }
    }

    /// The argument lists globs for the files that the local folder is sent without.
    pub fn exclusions(self) -> Self {
        Self { effect: Some(SourceEffect::Exclusions), ..self }
    }

    /// The argument is the [`Dialect`] of the action's template.
    pub fn dialect(self) -> Self {
        Self { effect: Some(SourceEffect::Dialect), ..self }
    }

    /// The argument says whether a local file that is encrypted with Ansible Vault is sent decrypted.
    pub fn decryption(self) -> Self {
        Self { effect: Some(SourceEffect::Decryption), ..self }
    }

    /// A preview shows this argument after the others.
    pub fn previewed_last(self) -> Self {
        Self { preview: PreviewOrder::Last, ..self }
    }

    /// The argument is the whole text of a file, which a preview hides if the file is private.
    pub fn file_content(self) -> Self {
        Self { preview: PreviewOrder::FileContent, ..self }
    }
}

pub(crate) const BUILT_IN_PREFIX: &str = "std:";

/// The state actions and the built-in plans that plans may use.
#[derive(Debug)]
pub struct Actions {
    declared: Vec<(&'static Declaration, &'static Table)>,
    /// Each plan's `std:NAME`, and its text.
    pub library: &'static [(&'static str, &'static str)],
    /// The key of every action, built-in or declared.
    pub(crate) keys: &'static [Key],
    pub(crate) step: &'static Table,
}

impl Actions {
    /// Keep the result in a static: like the built-in tables of keys, its tables are never freed.
    ///
    /// # Panics
    /// If an action has the name of another key of a step, or sends more than one local path.
    pub fn new(declarations: impl IntoIterator<Item = Declaration>) -> Self {
        let (mut declared, mut keys) = (Vec::new(), keys::actions::COMMANDS.to_vec());
        for declaration in declarations {
            let table: &Table = Box::leak(Box::new(declaration.table()));
            keys.push(declaration.key(table));
            declared.push((&*Box::leak(Box::new(declaration)), table));
        }
        keys.extend(keys::actions::OTHERS);
        let keys = keys.leak();
        let step: &Table = Box::leak(Box::new(keys::step::with_actions(keys)));
        for (Declaration { name, arguments, .. }, _) in &declared {
            let sources = arguments.iter().filter(|argument| argument.kind.is_local_source());
            assert!(sources.count() <= 1, "`{name}` sends more than one local path");
            assert!(step.keys().filter(|key| key.name == *name).count() == 1, "`{name}` is taken");
        }
        Self { declared, library: &[], keys, step }
    }

    pub fn with_library(self, library: &'static [(&'static str, &'static str)]) -> Self {
        Self { library, ..self }
    }

    pub(crate) fn built_in_plan(&self, name: &str) -> Result<Arc<Source>, Diagnostic> {
        let found = self.library.iter().find(|(known, _)| *known == name);
        found.map(|&(name, text)| Source::new(name, text)).ok_or_else(|| {
            Diagnostic::error("plan::no_such_plan", format!("sortie has no plan `{name}`"))
                .help("`sortie library` lists them")
                .suggesting(name, self.library.iter().map(|(known, _)| *known))
        })
    }

    pub(crate) fn find(&self, name: &str) -> Option<(&'static Declaration, &'static Table)> {
        self.declared.iter().find(|(declaration, _)| declaration.name == name).copied()
    }
}

impl Declaration {
    fn table(&self) -> Table {
        let keys: Vec<_> = self.arguments.iter().map(|argument| argument.key).collect();
        let alternatives = self.arguments.iter().filter(|argument| argument.is_alternative);
        Table {
            noun: format!("`{}`", self.name).leak(),
            sections: vec![&*keys.leak()].leak(),
            one_of: alternatives.map(|argument| argument.key.name).collect::<Vec<_>>().leak(),
        }
    }

    fn key(&self, table: &'static Table) -> Key {
        let shape = match self.arguments.iter().find(|argument| argument.is_shorthand) {
            Some(short) => Shape::Either(vec![Shape::Map(table), short.key.shape].leak()),
            None => Shape::Map(table),
        };
        Key { name: self.name, shape, about: self.help, required: false, known_as: self.known_as }
    }
}

/// A state action with the arguments that one step gives it, not yet evaluated.
#[derive(Clone, Debug)]
pub struct ActionCall {
    pub declaration: &'static Declaration,
    pub(crate) arguments: Vec<WrittenArgument>,
    /// The parsed file of an [`ArgumentKind::LocalTemplate`] whose path is constant.
    pub template: Option<Text>,
    pub(crate) dialect: Dialect,
    /// Set by [`Checks::deletes`].
    pub(crate) deletes: bool,
}

impl ActionCall {
    pub fn effect(&self) -> Effect {
        (self.declaration.effect)(self)
    }

    pub fn argument(&self, name: &str) -> Option<&WrittenArgument> {
        self.arguments.iter().find(|written| written.name() == name)
    }

    /// Every argument but the [`file_content`](Self::file_content), in the order that a preview shows them.
    pub fn previewed(&self) -> impl Iterator<Item = &WrittenArgument> {
        let shown = |order| self.arguments.iter().filter(move |it| it.declared.preview == order);
        shown(PreviewOrder::AsDeclared).chain(shown(PreviewOrder::Last))
    }

    /// The argument's name, after the action's if the step has a setting of the same name, as in `user.shell`.
    pub fn preview_name(&self, argument: &WrittenArgument) -> String {
        match argument.name() {
            name if keys::step::SETTINGS.iter().any(|key| key.name == name) => {
                format!("{}.{name}", self.declaration.name)
            }
            name => name.to_owned(),
        }
    }

    pub fn file_content(&self) -> Option<&Text> {
        self.find(|argument| argument.preview == PreviewOrder::FileContent)?.text()
    }

    /// The template for the whole file, if it was read along with the plan.
    pub fn seen_template(&self) -> Option<&Text> {
        self.template.as_ref().or(self.file_content())
    }

    pub fn exclusions(&self) -> Option<&Arg<Vec<String>>> {
        self.find(|argument| argument.effect == Some(SourceEffect::Exclusions))?.typed()
    }

    pub(crate) fn decryption(&self) -> Option<&Arg<bool>> {
        self.find(|argument| argument.effect == Some(SourceEffect::Decryption))?.typed()
    }

    /// The first argument that has the type `T`.
    pub fn typed<T: FromValue>(&self) -> Option<&Arg<T>> {
        self.arguments.iter().find_map(WrittenArgument::typed)
    }

    /// The local path that the action writes to.
    pub fn local_output(&self) -> Option<&Text> {
        self.find(|argument| matches!(argument.kind, ArgumentKind::LocalOutput))?.text()
    }

    pub(crate) fn find(&self, wanted: impl Fn(&Argument) -> bool) -> Option<&WrittenArgument> {
        self.arguments.iter().find(|written| wanted(written.declared))
    }
}

/// One argument as a step writes it.
#[derive(Clone, Debug)]
pub struct WrittenArgument {
    pub(crate) declared: &'static Argument,
    pub value: WrittenValue,
    /// The template must not give none.
    pub(crate) needs_value: bool,
}

#[derive(Clone, Debug)]
pub enum WrittenValue {
    Text(Text),
    Script(Script),
    Typed(Arc<dyn AnyArg>),
}

/// An [`Arg`] of any type.
pub trait AnyArg: Any + Debug + Send + Sync {
    fn data(&self) -> &Data;
    fn is_set(&self, context: &Value) -> Result<bool, Diagnostic>;
}

impl<T: FromValue> AnyArg for Arg<T> {
    fn data(&self) -> &Data {
        &self.data
    }

    fn is_set(&self, context: &Value) -> Result<bool, Diagnostic> {
        Ok(self.if_set(context)?.is_some())
    }
}

impl WrittenArgument {
    pub fn name(&self) -> &'static str {
        self.declared.key.name
    }

    pub fn text(&self) -> Option<&Text> {
        if let WrittenValue::Text(text) = &self.value { Some(text) } else { None }
    }

    pub fn script(&self) -> Option<&Script> {
        if let WrittenValue::Script(script) = &self.value { Some(script) } else { None }
    }

    pub fn typed<T: FromValue>(&self) -> Option<&Arg<T>> {
        let WrittenValue::Typed(arg) = &self.value else { return None };
        (&**arg as &dyn Any).downcast_ref()
    }

    pub fn span(&self) -> &Span {
        match &self.value {
            WrittenValue::Text(text) => text.span(),
            WrittenValue::Script(script) => script.span(),
            WrittenValue::Typed(arg) => arg.data().span(),
        }
    }
}

impl Optional for WrittenArgument {
    type Output = ();

    fn if_set(&self, context: &Value) -> Result<Option<()>, Diagnostic> {
        let is_set = match &self.value {
            WrittenValue::Text(text) => text.if_set(context)?.is_some(),
            WrittenValue::Script(script) => script.if_set(context)?.is_some(),
            WrittenValue::Typed(arg) => arg.is_set(context)?,
        };
        if self.needs_value && !is_set {
            return Err(Text::none_error(self.span()));
        }
        Ok(is_set.then_some(()))
    }
}

impl Template for WrittenArgument {
    fn reads(&self) -> Vec<Reference> {
        match &self.value {
            WrittenValue::Text(text) => text.reads(),
            WrittenValue::Script(script) => script.reads(),
            WrittenValue::Typed(arg) => arg.data().reads(),
        }
    }

    fn try_out(&self, context: &Value) -> Result<(), Diagnostic> {
        self.if_set(context).map(drop)
    }

    fn has_bare_names(&self) -> bool {
        self.text().is_some_and(Text::has_bare_names)
    }

    fn takes_any_text(&self) -> bool {
        !matches!(self.value, WrittenValue::Typed(_))
    }
}

/// What [`Declaration::check`] sees of a step, and how it reports a problem.
pub struct Checks<'a> {
    pub(crate) reader: &'a mut Reader,
    pub(crate) fields: &'a Fields<'a>,
    pub(crate) call: &'a mut ActionCall,
}

impl Checks<'_> {
    /// Whether the step writes the argument, even with an error.
    pub fn has(&self, name: &str) -> bool {
        self.fields.has(name)
    }

    /// The argument's text as it is written, templates included.
    pub fn written(&self, name: &str) -> Option<&str> {
        self.fields.get(name)?.as_str()
    }

    /// The argument's text, unless a template decides it.
    pub fn literal(&self, name: &str) -> Option<&str> {
        self.argument(name)?.text()?.as_literal()
    }

    /// The argument's typed value, unless a template decides it.
    pub fn fixed<T: FromValue>(&self, name: &str) -> Option<T> {
        self.argument(name)?.typed()?.fixed().cloned()
    }

    /// Asks `fields` first, so that a misspelled name fails its assertion in tests.
    fn argument(&self, name: &str) -> Option<&WrittenArgument> {
        self.fields.get(name).and(self.call.argument(name))
    }

    /// Reports a step that has none of these arguments.
    pub fn require_any(&mut self, names: &[&str]) {
        self.reader.require(self.fields, names);
    }

    /// Reports each of `names` that is written, as an argument that does nothing `here`.
    pub fn refuse(&mut self, names: &[&str], here: &str, help: &str) {
        names.iter().for_each(|name| self.reader.refuse(self.fields, name, here, help));
    }

    /// Reports each of `names` that is written without `companion`.
    pub fn only_with(&mut self, names: &[&str], companion: &str) {
        names.iter().for_each(|name| self.reader.only_with(self.fields, name, &[companion]));
    }

    /// Reports a problem at the argument's value.
    pub fn report(&mut self, name: &str, problem: Diagnostic) {
        self.reader.report(problem.at(&self.fields.get(name).unwrap_or(self.fields.node).span, ""));
    }

    /// Says that on this step the template of an optional argument must not give none.
    pub fn needs_value(&mut self, name: &str) {
        let named = self.call.arguments.iter_mut().filter(|written| written.name() == name);
        named.for_each(|written| written.needs_value = true);
    }

    /// Says that this step is sure to delete, so its guarded paths are checked before the run.
    pub fn deletes(&mut self) {
        self.call.deletes = true;
    }
}
