//! Evaluates a step's templates as far as is possible before a run.

use std::cell::OnceCell;
use std::collections::{BTreeMap, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Serialize;
use sortie_plan::{
    Arg, Contexts, HostId, Live, Offline, Program, ScopeId, Site, StepId, decided_at_run_time,
};
use sortie_syntax::mask::{MASK, Masker};
use sortie_syntax::shell::quote;
use sortie_syntax::template::{Globals, read_template};
use sortie_syntax::{
    Data, Diagnostic, DiagnosticKind, Expr, Reference, Script, Source, Text, Value, value,
};

use crate::known_reads::KnownReads;

/// The suffix of a secret's second placeholder.
const SECOND_SUFFIX: &str = "-twin";

/// One key of a step, and its value.
#[derive(Debug, Default, PartialEq, Eq, Serialize)]
pub struct Field {
    #[serde(skip)]
    digest: u64,
    /// The content of a private file, which is compared and never shown.
    #[serde(skip)]
    pub(super) private: Option<String>,
    /// The key, such as `run`, `dest` or `env.PATH`.
    pub name: String,
    /// The rendered value, or the template as written if it can't be rendered.
    pub value: String,
    /// Whether the value reads something that only a run can know.
    pub decided_at_run_time: bool,
    /// For a value that is shown as written, the known values of the names that it reads.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub reads: BTreeMap<String, String>,
    /// Why a run would fail to render the value.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

/// Thousands of hosts may share one long value, so it is hashed once.
impl Hash for Field {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.digest.hash(state);
    }
}

impl Field {
    /// Masks the value. The field still compares as different when the real value differs.
    pub(super) fn hidden(&self) -> Arc<Self> {
        let (name, value) = (self.name.clone(), MASK.to_owned());
        let (reads, error) = (BTreeMap::new(), self.error.clone());
        Arc::new(Self { name, value, reads, error, private: None, ..*self })
    }

    /// Like [`Self::hidden`], but keeps the text so that a comparison can count the changed lines.
    pub(super) fn made_private(&self) -> Arc<Self> {
        let (name, value, private) = (self.name.clone(), MASK.to_owned(), Some(self.value.clone()));
        let (reads, error) = (BTreeMap::new(), self.error.clone());
        Arc::new(Self { name, value, reads, error, private, ..*self })
    }

    pub(super) fn has_same_value(&self, other: &Self) -> bool {
        self.digest == other.digest
    }
}

#[derive(Clone, Copy)]
pub(super) enum Template<'a> {
    Text(&'a Text),
    Script(&'a Script),
    Data(&'a Data),
    /// A command's words.
    Words(&'a Arg<Vec<String>>),
}

impl Template<'_> {
    fn render(self, context: &Value) -> Result<String, Diagnostic> {
        match self {
            Self::Text(text) => text.render(context),
            Self::Script(script) => script.render(context),
            Self::Data(data) => Ok(value::display(&value::resolve(&data.evaluate(context)?)?)),
            Self::Words(words) => {
                Ok(words.get(context)?.iter().map(|word| quote(word)).collect::<Vec<_>>().join(" "))
            }
        }
    }

    fn written(self) -> String {
        match self {
            Self::Text(text) => {
                let included = text.included().into_iter().map(|(path, file)| {
                    format!(
                        "\n{{# {} #}}\n{}",
                        path.file_name().unwrap_or_default().display(),
                        file.text()
                    )
                });
                included.fold(text.source().to_owned(), |all, more| all + &more)
            }
            Self::Script(script) => script.source().to_owned(),
            Self::Data(data) => value::display(&data.as_written()),
            Self::Words(words) => Self::Data(words.data()).written(),
        }
    }

    fn references(self, program: &Program, step: StepId) -> Vec<Reference> {
        match self {
            Self::Text(text) => program.reads_of(step, text),
            Self::Script(script) => script.references().to_vec(),
            Self::Data(data) => data.references().to_vec(),
            Self::Words(words) => words.data().references().to_vec(),
        }
    }

    /// Identifies the template's file, because one step may render a different file for each host.
    fn source(self) -> *const Source {
        let span = match self {
            Self::Text(text) => text.span(),
            Self::Script(script) => script.span(),
            Self::Data(data) => data.span(),
            Self::Words(words) => words.span(),
        };
        Arc::as_ptr(&span.source)
    }
}

/// Like [`Offline`], but a secret renders as a placeholder with the given suffix. With no suffix it is unknown.
struct Placeholders(Option<&'static str>, Arc<Globals>);

impl Live for Placeholders {
    fn result(&self, step: StepId, host: HostId, items: &[u32]) -> Value {
        Offline.result(step, host, items)
    }

    fn facts(&self, host: HostId) -> Value {
        Offline.facts(host)
    }

    fn secret(&self, _: ScopeId, name: &str) -> Value {
        self.0.map_or_else(undecided, |ending| format!("{MASK}{name}{ending}{MASK}").into())
    }

    fn run(&self) -> Value {
        Offline.run()
    }

    fn globals(&self) -> Option<Arc<Globals>> {
        Some(self.1.clone())
    }
}

pub(super) fn undecided() -> Value {
    value::failed(decided_at_run_time("this is decided at run time"))
}

/// Makes the fields of one program.
pub(super) struct Evaluator<'a> {
    pub program: &'a Arc<Program>,
    pub contexts: Contexts,
    masker: &'a Masker,
    with_placeholders: [Contexts; 2],
    /// Caches each template that renders alike everywhere. None marks a template that may differ by host or item.
    constants: HashMap<(StepId, String, *const Source), Option<Arc<Field>>>,
    files: HashMap<(StepId, PathBuf), Result<Text, Diagnostic>>,
    all_variables: OnceCell<String>,
    /// The `diff` key of the step that runs this plan on an inventory of its own.
    pub inherited_diff: Option<bool>,
}

impl<'a> Evaluator<'a> {
    pub fn new(program: &'a Arc<Program>, hosts_known: bool, masker: &'a Masker) -> Self {
        let contexts = |ending| {
            let live = Arc::new(Placeholders(ending, masker.globals(None)));
            Contexts::with_hosts(program.clone(), live, hosts_known)
        };
        Self {
            program,
            contexts: contexts(None),
            masker,
            with_placeholders: [Some(""), Some(SECOND_SUFFIX)].map(contexts),
            constants: HashMap::new(),
            files: HashMap::new(),
            all_variables: OnceCell::new(),
            inherited_diff: None,
        }
    }

    /// Finds the `diff` key that applies to a step.
    pub fn diff(&self, step: StepId) -> Option<bool> {
        let mut lineage = self.program.graph.lineage(step);
        lineage.find_map(|step| self.program[step].settings.diff).or(self.inherited_diff)
    }

    pub fn context(&self, site: &Site) -> Value {
        self.contexts.at(site.clone())
    }

    pub fn mask(&self, text: &str) -> String {
        self.masker.mask(text).into_owned()
    }

    /// Makes a field from a value that needs no evaluating.
    pub fn plain(&self, name: &str, value: impl ToString) -> Arc<Field> {
        self.finish(Field { name: name.to_owned(), value: value.to_string(), ..Field::default() })
    }

    pub fn render(&mut self, name: &str, template: Template, site: &Site) -> Arc<Field> {
        let key = (site.step, name.to_owned(), template.source());
        if let Some(Some(field)) = self.constants.get(&key) {
            return field.clone();
        }
        let field = match self.rendered(template, site) {
            Ok(text) => self.plain(name, text),
            Err(problem) => self.as_written(
                name,
                template.written(),
                &template.references(self.program, site.step),
                site,
                Some(problem),
            ),
        };
        if !self.constants.contains_key(&key) {
            let references = template.references(self.program, site.step);
            let constant = self.is_constant(site.step, &references);
            self.constants.insert(key, constant.then(|| field.clone()));
        }
        field
    }

    /// An expression is always shown as written, since its value alone says little.
    pub fn expression(&self, name: &str, expression: &Expr, site: &Site) -> Arc<Field> {
        let problem = expression.evaluate(&self.context(site)).err();
        self.as_written(
            name,
            expression.source().to_owned(),
            expression.references(),
            site,
            problem,
        )
    }

    /// Renders a template file whose path depends on the host.
    pub fn render_file(&mut self, name: &str, path: &Path, site: &Site) -> Arc<Field> {
        let parse = || self.program.template_file(site.step, path, read_template(path)?);
        match self.files.entry((site.step, path.to_owned())).or_insert_with(parse).clone() {
            Ok(text) if text.span().source.is_secret() => {
                self.render(name, Template::Text(&text), site).hidden()
            }
            Ok(text) => self.render(name, Template::Text(&text), site),
            Err(problem) => self.as_written(name, String::new(), &[], site, Some(problem)),
        }
    }

    /// The files that the program's templates have included or looked up so far.
    pub fn read_files(&self) -> Vec<(PathBuf, Arc<Source>)> {
        let seen = self.program.steps.iter().filter_map(|step| step.action.seen_template());
        let included = seen.chain(self.files.values().flatten()).flat_map(Text::included);
        let files = self.program.inventory.local_files();
        // Only their names count, unless they are also read.
        let named = files.named().into_iter().map(|path| (path, Source::new("", "")));
        named.chain(included).chain(files.sources()).collect()
    }

    /// Renders with two different placeholders for each secret. If the results differ only in the placeholder, the
    /// secret is merely copied into the text, and the text can be shown.
    fn rendered(&self, template: Template, site: &Site) -> Result<String, Diagnostic> {
        template.render(&self.context(site)).or_else(|problem| {
            let with = |contexts: &Contexts| template.render(&contexts.at(site.clone())).ok();
            let [contexts, others] = &self.with_placeholders;
            let is_copied = |text: &String| {
                with(others).is_some_and(|other| {
                    other != *text
                        && other.replace(&format!("{SECOND_SUFFIX}{MASK}"), MASK) == *text
                })
            };
            with(contexts).filter(is_copied).ok_or(problem)
        })
    }

    pub fn as_written(
        &self,
        name: &str,
        value: String,
        references: &[Reference],
        site: &Site,
        problem: Option<Diagnostic>,
    ) -> Arc<Field> {
        let Self { program, all_variables, .. } = self;
        let mut reads = KnownReads {
            program,
            site,
            context: self.context(site),
            all_variables,
            found: BTreeMap::new(),
        };
        reads.add(&self.program.with_var_keys(site.step, references), 0);
        let decided_at_run_time = problem
            .as_ref()
            .is_some_and(|problem| problem.kind == DiagnosticKind::DecidedAtRunTime);
        let error = problem.filter(|_| !decided_at_run_time).map(|problem| problem.message);
        self.finish(Field {
            digest: 0,
            private: None,
            name: name.to_owned(),
            value,
            decided_at_run_time,
            reads: reads.found,
            error,
        })
    }

    fn finish(&self, mut field: Field) -> Arc<Field> {
        for text in
            [&mut field.value].into_iter().chain(field.reads.values_mut()).chain(&mut field.error)
        {
            self.masker.mask_text(text);
        }
        let mut hasher = DefaultHasher::new();
        (&field.name, &field.value, &field.reads, &field.error).hash(&mut hasher);
        Arc::new(Field { digest: hasher.finish(), ..field })
    }

    fn is_constant(&self, step: StepId, references: &[Reference]) -> bool {
        let (scope, reads) =
            (self.program[step].scope, self.program.with_var_keys(step, references));
        self.program.follow(scope, &reads).iter().all(|(_, reference)| match &reference.path[..] {
            [root, _, ..] if root == "vars" => true,
            [root, ..] if root == "params" => self.program[scope].arguments().next().is_none(),
            [root, ..] => {
                ["hosts", "secrets", "facts", "result", "failure", "run"].contains(&root.as_str())
            }
            [] => true,
        })
    }
}
