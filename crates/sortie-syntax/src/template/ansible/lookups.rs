//! The lookups that only read: variables, the environment, and files on the controller.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use minijinja::value::{Kwargs, Object, Rest, ValueKind, ValueOrKwargs, from_args, merge_maps};
use minijinja::{Error, State, Value};
use parking_lot::Mutex;

use super::context::{CONTEXT, tolerant};
use super::mutable;
use crate::template::environment::{Library, without_collection};
use crate::template::filters::{expand_home, invalid, items_of, text_of};
use crate::template::gaps::with_marks;
use crate::template::{Dialect, FileOptions, Text, read_template, template_on_disk};
use crate::vault::{Vault, is_encrypted};
use crate::{Diagnostic, DiagnosticKind, Source, value};

/// The name under which a context gives its [`SearchPath`].
pub const SEARCH_PATH: &str = "__search_path";
/// Each level takes much of the stack.
const MAX_TEMPLATE_DEPTH: usize = 8;

thread_local!(static READ_NOW: RefCell<Option<BTreeMap<PathBuf, Arc<Source>>>> = const { RefCell::new(None) });

/// Reads files for lookups, and remembers them.
#[derive(Debug, Default)]
pub struct LocalFiles {
    pub vault: Arc<Vault>,
    read: Mutex<BTreeMap<PathBuf, ReadFile>>,
    /// The files whose names a lookup has given.
    named: Mutex<BTreeSet<PathBuf>>,
}

/// A file as it was last read, with its template if it has been rendered.
type ReadFile = (Arc<Source>, Option<Text>);

/// Where lookups look for files.
#[derive(Debug)]
pub struct SearchPath {
    pub folders: Vec<PathBuf>,
    pub files: Arc<LocalFiles>,
    /// The lookup is made for a `template` step.
    pub is_for_template: bool,
}

impl Object for SearchPath {}

impl LocalFiles {
    pub fn new(vault: Arc<Vault>) -> Self {
        Self { vault, ..Self::default() }
    }

    /// Every file that has been looked up so far, as it is on disk, and the files that those include.
    pub fn sources(&self) -> Vec<(PathBuf, Arc<Source>)> {
        let read = self.read.lock();
        let included = read.values().flat_map(|(_, template)| template).flat_map(Text::included);
        read.iter()
            .map(|(path, (source, _))| (path.clone(), source.clone()))
            .chain(included)
            .collect()
    }

    /// The files that `fileglob` and `first_found` have given so far.
    pub fn named(&self) -> Vec<PathBuf> {
        self.named.lock().iter().cloned().collect()
    }

    /// Returns the files that lookups read during `work`, as they are on disk.
    pub fn read_during<T>(work: impl FnOnce() -> T) -> (T, BTreeMap<PathBuf, Arc<Source>>) {
        let outer = READ_NOW.replace(Some(BTreeMap::new()));
        (work(), READ_NOW.replace(outer).unwrap_or_default())
    }

    /// The file is read each time, since a step may have written it.
    fn text(&self, path: &Path) -> Result<Arc<Source>, Diagnostic> {
        let source = read_template(path)?;
        let mut read = self.read.lock();
        if read.get(path).is_none_or(|(known, _)| known.text() != source.text()) {
            read.insert(path.to_owned(), (source.clone(), None));
        }
        drop(read);
        READ_NOW.with_borrow_mut(|now| {
            now.as_mut().map(|now| now.insert(path.to_owned(), source.clone()))
        });
        if is_encrypted(source.text().as_bytes()) {
            self.vault.open_source(&source)
        } else {
            Ok(source)
        }
    }

    fn template(&self, path: &Path, bases: &[PathBuf]) -> Result<Text, Diagnostic> {
        let source = self.text(path)?;
        if let Some(known) = self.read.lock().get(path).and_then(|(_, template)| template.clone()) {
            return Ok(known);
        }
        let others = bases.iter().flat_map(|base| [base.join("templates"), base.clone()]);
        let folders = path.parent().map(Path::to_owned).into_iter().chain(others).collect();
        let options = FileOptions {
            dialect: Dialect::Ansible,
            file: Some(path.to_owned()),
            folders,
            read: &template_on_disk,
        };
        let template = Text::file(source, &options).map_err(|problems| problems.into_first())?;
        self.read.lock().entry(path.to_owned()).and_modify(|(_, it)| *it = Some(template.clone()));
        Ok(template)
    }
}

impl SearchPath {
    /// The places where `name` may be, in order. `kind` is the folder in which a role keeps such files.
    fn candidates(&self, kind: &str, name: &str) -> impl Iterator<Item = PathBuf> {
        let name = expand_home(name);
        let paths = self
            .folders
            .iter()
            .flat_map(move |base| [base.join(kind).join(&name), base.join(&name)]);
        paths.map(|path| path.components().collect())
    }

    fn find(&self, kind: &str, name: &str) -> Result<PathBuf, Error> {
        self.candidates(kind, name)
            .find(|path| path.exists())
            .ok_or_else(|| missing(&format!("`{name}`")))
    }
}

fn missing(what: &str) -> Error {
    value::error(
        Diagnostic::error("plan::missing_file", format!("the lookup cannot find {what}"))
            .of_kind(DiagnosticKind::MissingFile)
            .help("docs/ansible.md says where lookups look for files"),
    )
}

pub(in crate::template) fn refused_lookup(name: &str) -> Diagnostic {
    Diagnostic::error("template::unsupported", format!("the lookup `{name}` is not supported")).help(
        "only env, file, fileglob, first_found, template and vars are; pass the value in through \
         `params`, or through `vars` from `secrets` or a step's output",
    )
}

pub(super) fn register(library: &mut Library) {
    for (name, wants_list) in [("lookup", false), ("query", true), ("q", true)] {
        library.function(name, move |state: &State, plugin: &str, rest: Rest<ValueOrKwargs>| {
            lookup(state, without_collection(plugin), &rest.into_values(), wants_list)
        });
    }
}

fn lookup(
    state: &State,
    plugin: &str,
    arguments: &[Value],
    wants_list: bool,
) -> Result<Value, Error> {
    let (terms, options): (&[Value], Kwargs) = from_args(arguments)?;
    if let Some(undefined) = terms.iter().find(|term| term.is_undefined()) {
        return Ok(undefined.clone());
    }
    let wants_list = options.get::<Option<bool>>("wantlist")?.unwrap_or(wants_list);
    let is_strict = options.get::<Option<&str>>("errors")?.is_none_or(|errors| errors == "strict");
    let context = state.lookup(CONTEXT).unwrap_or_default();
    let search = context.get_attr(SEARCH_PATH)?.downcast_object::<SearchPath>();
    let search = search.ok_or_else(|| invalid("there are no lookups here"))?;
    let call = Lookup { context, search, options: &options };
    let found = match call.run(plugin, terms) {
        Ok(found) => options.assert_all_used().map(|()| found)?,
        // Only a missing file is ignored: with any other error, Ansible may have had a value.
        Err(error)
            if !is_strict
                && value::carried(&error)
                    .is_some_and(|it| it.kind == DiagnosticKind::MissingFile) =>
        {
            return Ok(if wants_list { Vec::<Value>::new().into() } else { ().into() });
        }
        Err(error) => return Err(error),
    };
    if matches!(plugin, "fileglob" | "first_found") {
        call.search
            .files
            .named
            .lock()
            .extend(found.iter().filter_map(Value::as_str).map(PathBuf::from));
    }
    let texts: Option<Vec<&str>> = found.iter().map(Value::as_str).collect();
    Ok(match (&found[..], texts) {
        ([only], _) if !wants_list => only.clone(),
        ([_, ..], Some(texts)) if !wants_list => texts.join(",").into(),
        _ => found.into(),
    })
}

struct Lookup<'a> {
    context: Value,
    search: Arc<SearchPath>,
    options: &'a Kwargs,
}

impl Lookup<'_> {
    fn run(&self, plugin: &str, terms: &[Value]) -> Result<Vec<Value>, Error> {
        let one = match plugin {
            "env" => Self::environment,
            "vars" => Self::variable,
            "file" => Self::file,
            "template" => Self::template,
            "fileglob" => {
                let found: Result<Vec<_>, _> =
                    terms.iter().map(|it| self.matching(&self.term(it)?)).collect();
                return Ok(found?.concat());
            }
            "first_found" => return self.first_found(terms),
            other => return Err(value::error(refused_lookup(other))),
        };
        terms.iter().map(|term| one(self, &self.term(term)?)).collect()
    }

    /// Ansible renders a template inside a term, but only if it is written there, which can't be told from here.
    fn term(&self, term: &Value) -> Result<String, Error> {
        match text_of(term)? {
            text if text.contains("{{") => {
                Err(invalid("`{{ }}` inside a lookup is not filled in; join text with `~`"))
            }
            text => Ok(text.to_owned()),
        }
    }

    fn environment(&self, name: &str) -> Result<Value, Error> {
        let fallback = self.options.get::<Value>("default").unwrap_or("".into());
        Ok(std::env::var(name.trim()).map_or(fallback, Value::from))
    }

    fn variable(&self, name: &str) -> Result<Value, Error> {
        let fallback = self.options.get::<Option<Value>>("default")?;
        let found = tolerant(self.context.get_attr(name)?).or(fallback).unwrap_or_default();
        value::check(&found).map(|()| found)
    }

    fn file(&self, name: &str) -> Result<Value, Error> {
        let flag =
            |name, default| self.options.get::<Option<bool>>(name).map(|it| it.unwrap_or(default));
        let source =
            self.search.files.text(&self.search.find("files", name)?).map_err(value::error)?;
        let text = if flag("lstrip", false)? { source.text().trim_start() } else { source.text() };
        Ok(if flag("rstrip", true)? { text.trim_end() } else { text }.into())
    }

    fn template(&self, name: &str) -> Result<Value, Error> {
        thread_local!(static DEPTH: Cell<usize> = const { Cell::new(0) });
        // Ansible no longer does anything with this option.
        self.options.get::<Option<bool>>("convert_data")?;
        let own = self.options.get::<Option<Value>>("template_vars")?;
        let path = self.search.find("templates", name)?;
        let template =
            self.search.files.template(&path, &self.search.folders).map_err(value::error)?;
        let depth = DEPTH.get();
        if depth == MAX_TEMPLATE_DEPTH {
            let message = format!(
                "{name} looks itself up, or lookups nest more than {MAX_TEMPLATE_DEPTH} deep"
            );
            return Err(value::error(Diagnostic::error("template::include_cycle", message)));
        }
        let context = match own {
            Some(own) => merge_maps([self.context.clone(), mutable::freeze(&own)?]),
            None => self.context.clone(),
        };
        DEPTH.set(depth + 1);
        let result = with_marks(false, || template.evaluate_unless_silent(&context));
        DEPTH.set(depth);
        let result = Value::from(result.map_err(value::error)?);
        self.search
            .files
            .vault
            .hide(result.as_str().filter(|_| template.span().source.is_secret()));
        Ok(result)
    }

    fn matching(&self, pattern: &str) -> Result<Vec<Value>, Error> {
        let (folder, name) = pattern
            .rsplit_once('/')
            .map_or(("", pattern), |(it, name)| (if it.is_empty() { "/" } else { it }, name));
        let options =
            glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
        let name = glob::Pattern::new(name)
            .map_err(|error| invalid(format!("bad pattern: {}", error.msg)))?;
        for entries in self.search.candidates("files", folder).filter_map(|it| it.read_dir().ok()) {
            let matches = |path: &PathBuf| {
                path.is_file()
                    && path
                        .file_name()
                        .is_some_and(|it| name.matches_with(&it.to_string_lossy(), options))
            };
            // Ansible gives them in the order of the disk, which differs between checkouts.
            let mut found: Vec<_> =
                entries.flatten().map(|entry| entry.path()).filter(matches).collect();
            found.sort();
            if !found.is_empty() || !folder.is_empty() {
                return Ok(found.iter().map(|path| path.to_string_lossy().into()).collect());
            }
        }
        Ok(Vec::new())
    }

    fn first_found(&self, terms: &[Value]) -> Result<Vec<Value>, Error> {
        let option = |name| self.options.get::<Option<Value>>(name);
        let (files, mut paths, mut skips) = (option("files")?, option("paths")?, option("skip")?);
        let mut pending = if terms.is_empty() {
            Vec::from_iter(files)
        } else {
            terms.iter().rev().cloned().collect()
        };
        let mut tried = Vec::new();
        while let Some(mut term) = pending.pop() {
            if value::is_list(&term) {
                pending.extend(items_of(&term)?.into_iter().rev());
                continue;
            }
            if term.kind() == ValueKind::Map {
                let given = |name| term.get_attr(name).ok().filter(|it| !it.is_undefined());
                (paths, skips) = (given("paths").or(paths), given("skip").or(skips));
                term = term.get_attr("files")?;
            }
            let folders = paths
                .as_ref()
                .map(|it| self.split(it, ",:;"))
                .transpose()?
                .filter(|it| !it.is_empty());
            for folder in folders.unwrap_or(vec![String::new()]) {
                tried.extend(
                    self.split(&term, ",;")?.iter().map(|name| Path::new(&folder).join(name)),
                );
            }
        }
        let tried: Vec<_> = tried.iter().map(|path| path.to_string_lossy()).collect();
        let kind = if self.search.is_for_template { "templates" } else { "files" };
        match tried.iter().find_map(|name| self.search.find(kind, name).ok()) {
            Some(path) => Ok(vec![path.to_string_lossy().into()]),
            None if skips.is_some_and(|it| it.is_true()) => Ok(Vec::new()),
            None => Err(missing(&format!("any of {}", tried.join(", ")))),
        }
    }

    /// The names in a text, or in a list of texts.
    fn split(&self, names: &Value, separators: &str) -> Result<Vec<String>, Error> {
        let texts = if value::is_list(names) { items_of(names)? } else { vec![names.clone()] };
        let texts = texts.iter().map(|text| self.term(text)).collect::<Result<Vec<_>, _>>()?;
        Ok(texts
            .iter()
            .flat_map(|text| text.split(|c| separators.contains(c)))
            .map(str::to_owned)
            .collect())
    }
}
