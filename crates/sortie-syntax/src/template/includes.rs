//! The files that a template includes, imports or extends.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::IndexMap;
use minijinja::Error;
use parking_lot::Mutex;

use super::analysis::{Analysis, IncludeSite, Mode};
use super::origin::TemplateSource;
use super::rules::{Kind, Rules};
use super::unit::Unit;
use super::{Dialect, Reference, Unnamed, ansible};
use crate::{Diagnostic, DiagnosticKind, Diagnostics, Source, value};

const MAX_BYTES: u64 = 16 << 20;
/// minijinja's limit on recursion allows about this many.
const MAX_DEPTH: usize = 14;
/// The start of the name under which a file is loaded without context.
pub(super) const ISOLATED: char = '\0';

/// Gives the text of the template file at an absolute path, or None if there is no such file yet.
pub type ReadTemplate<'a> = &'a dyn Fn(&Path) -> Option<Result<Arc<Source>, Diagnostic>>;

/// The usual [`ReadTemplate`].
pub fn template_on_disk(path: &Path) -> Option<Result<Arc<Source>, Diagnostic>> {
    path.is_file().then(|| read_template(path))
}

/// Unlike a plan, a template keeps its line endings.
pub fn read_template(path: &Path) -> Result<Arc<Source>, Diagnostic> {
    let here = std::env::current_dir().unwrap_or_default();
    let name = path.strip_prefix(&here).unwrap_or(path).display().to_string();
    if path.metadata().is_ok_and(|found| found.len() > MAX_BYTES) {
        let message =
            format!("the template {name} is larger than the limit of {} MiB", MAX_BYTES >> 20);
        return Err(Diagnostic::error("source::too_large", message)
            .help("`copy` sends a file of any size as it is"));
    }
    match std::fs::read_to_string(path) {
        Ok(text) => Ok(Source::new(name, text)),
        Err(error) => {
            let message = format!("cannot read the template {name}: {error}");
            Err(Diagnostic::error("plan::unreadable_file", message)
                .help("a template is UTF-8 text; `copy` sends any file as it is"))
        }
    }
}

/// The folder of the role that a file belongs to, judged by the folders that it is in.
pub fn role_of(file: &Path) -> Option<&Path> {
    let is_of_role =
        |folder: &&Path| ["templates", "defaults", "vars"].iter().any(|it| folder.ends_with(it));
    file.ancestors().skip(1).find(is_of_role)?.parent()
}

/// The folders that stand for Ansible's search path: the role of `file`, the plan's folder, and the folder that holds
/// `roles/`.
pub fn search_bases(file: Option<&Path>, plan_folder: &Path) -> Vec<PathBuf> {
    let role = file.and_then(role_of);
    let project = role.and_then(|role| role.ancestors().find(|it| it.ends_with("roles"))?.parent());
    [role, Some(plan_folder), project].into_iter().flatten().map(Path::to_owned).collect()
}

/// How a template that may include files is compiled.
pub struct FileOptions<'a> {
    pub dialect: Dialect,
    /// The template's absolute path, unless it is written in the plan.
    pub file: Option<PathBuf>,
    /// The folders in which included files are looked for, in order.
    pub folders: Vec<PathBuf>,
    pub read: ReadTemplate<'a>,
}

impl FileOptions<'_> {
    /// The options for the template at `file`, or for one that is written in the plan.
    pub fn new(dialect: Dialect, file: Option<&Path>, plan_folder: &Path) -> Self {
        let own = file.and_then(Path::parent).map(Path::to_owned);
        let folders = match dialect {
            Dialect::Sortie => own.into_iter().chain([plan_folder.to_owned()]).collect(),
            Dialect::Ansible => {
                let bases = search_bases(file, plan_folder).into_iter().chain(own);
                bases.flat_map(|base| [base.join("templates"), base]).collect()
            }
        };
        Self { dialect, file: file.map(Path::to_owned), folders, read: &template_on_disk }
    }
}

/// Each file is read once, so that all hosts get the same text.
pub(super) struct Includes {
    rules: Rules,
    folders: Vec<PathBuf>,
    files: Mutex<IndexMap<String, Arc<Included>>>,
}

pub(super) struct Included {
    path: PathBuf,
    /// The text as it is on disk.
    source: Arc<Source>,
    pub unit: Unit,
}

/// What a template reads, with all that its included files read.
#[derive(Clone, Default)]
struct Reads {
    references: Vec<Reference>,
    defined: HashSet<String>,
    unnamed: Unnamed,
}

/// The walk through the files whose names are constant.
struct Walk<'a> {
    includes: &'a Includes,
    read: ReadTemplate<'a>,
    /// The files being read, outermost first, each with whether it is included only under a condition.
    open: Vec<(Arc<Source>, bool)>,
    done: IndexMap<String, Reads>,
}

impl Includes {
    /// Reads the files that `found` names, and adds what they read to it.
    pub fn read(
        found: &mut Analysis,
        rules: &Rules,
        options: &FileOptions,
    ) -> Result<Arc<Self>, Diagnostics> {
        let rules = Rules { header: 0, ..rules.clone() };
        let includes = Self { rules, folders: options.folders.clone(), files: Mutex::default() };
        let open = Vec::from_iter(found.includes.first().map(|it| (it.span.source.clone(), false)));
        let reads = Walk { includes: &includes, read: options.read, open, done: IndexMap::new() }
            .file(found)?;
        (found.references, found.unnamed) = (reads.references, reads.unnamed);
        Ok(Arc::new(includes))
    }

    pub fn get(&self, name: &str) -> Option<Arc<Included>> {
        self.files.lock().get(name).cloned()
    }

    /// Every file that has been read so far.
    pub fn sources(&self) -> Vec<(PathBuf, Arc<Source>)> {
        self.files.lock().values().map(|file| (file.path.clone(), file.source.clone())).collect()
    }

    /// Gives minijinja a file's source.
    pub fn load(&self, name: &str) -> Result<Option<String>, Error> {
        match self.find(name, &template_on_disk) {
            Ok(file) => Ok(file.map(|file| file.unit.source.clone())),
            Err(problems) => Err(value::error(problems.into_first())),
        }
    }

    fn find(&self, name: &str, read: ReadTemplate) -> Result<Option<Arc<Included>>, Diagnostics> {
        if let Some(file) = self.get(name) {
            return Ok(Some(file));
        }
        let (written, kind) =
            name.strip_prefix(ISOLATED).map_or((name, Kind::Included), |it| (it, Kind::Isolated));
        let mut paths =
            self.folders.iter().map(|folder| folder.join(written).components().collect());
        let Some((source, path)) = paths.find_map(|path: PathBuf| Some((read(&path)?, path)))
        else {
            return Ok(None);
        };
        let source = source?;
        if crate::vault::is_encrypted(source.text().as_bytes()) {
            let message = format!(
                "{} is encrypted with Ansible Vault, so it can't be included",
                source.name()
            );
            return Err(Diagnostic::error("template::unsupported", message)
                .help("read it with `lookup('template', …)`")
                .into());
        }
        let rules = Rules { kind, ..self.rules.clone() };
        let text = if rules.is_ansible() { ansible::normalised(&source) } else { source.clone() };
        let unit = Unit::new(TemplateSource::File(text), Mode::Text, &rules)?;
        let mut files = self.files.lock();
        Ok(Some(
            files
                .entry(name.to_owned())
                .or_insert(Arc::new(Included { path, source, unit }))
                .clone(),
        ))
    }
}

impl Walk<'_> {
    fn file(&mut self, found: &Analysis) -> Result<Reads, Diagnostics> {
        let (references, defined) = (found.references.clone(), found.defined.clone());
        let mut reads = Reads { references, defined, unnamed: found.unnamed };
        for site in &found.includes {
            let Some(inner) = self.site(site)? else { continue };
            let is_free = |it: &Reference| !site.visible.contains(&it.path[0]);
            let guarded = |it: Reference| Reference { guarded: it.guarded || site.guarded, ..it };
            reads.references.extend(inner.references.into_iter().filter(is_free).map(guarded));
            reads.unnamed |= inner.unnamed;
            if site.extends {
                // A parent and its child see each other's names.
                reads.defined.extend(inner.defined);
                reads.references.retain(|it| !reads.defined.contains(&it.path[0]));
            }
        }
        // A file that is included many times would otherwise be counted as often.
        let mut seen = HashSet::new();
        let place =
            |it: &Reference| (Arc::as_ptr(&it.span.source), it.span.range.clone(), it.guarded);
        reads.references.retain(|it| seen.insert(place(it)));
        Ok(reads)
    }

    /// Returns `None` if only a render can tell which file it is.
    fn site(&mut self, site: &IncludeSite) -> Result<Option<Reads>, Diagnostics> {
        for name in &site.names {
            let Some(file) = self.includes.find(name, self.read)? else { continue };
            if let Some(start) =
                self.open.iter().position(|(it, _)| it.name() == file.source.name())
            {
                // A condition may end the recursion.
                let may_end =
                    site.guarded || self.open[start + 1..].iter().any(|(_, guarded)| *guarded);
                return if may_end { Ok(None) } else { Err(self.cycle(start, site).into()) };
            }
            if self.open.len() > MAX_DEPTH {
                let message = format!("templates include each other more than {MAX_DEPTH} deep");
                return Err(Diagnostic::error("template::too_costly", message)
                    .at(&site.span, "here")
                    .into());
            }
            if !self.done.contains_key(name) {
                self.open.push((file.source.clone(), site.guarded));
                let reads = self.file(&file.unit.found)?;
                self.open.pop();
                self.done.insert(name.clone(), reads);
            }
            return Ok(self.done.get(name).cloned());
        }
        match site.names.first().filter(|_| !site.guarded && !site.may_be_missing) {
            Some(name) => Err(self.missing(name, site).into()),
            None => Ok(None),
        }
    }

    fn cycle(&self, start: usize, site: &IncludeSite) -> Diagnostic {
        let names: Vec<_> = self.open[start..].iter().map(|(source, _)| source.name()).collect();
        let message = format!("{0} includes itself: {1} → {0}", names[0], names.join(" → "));
        Diagnostic::error("template::include_cycle", message)
            .at(&site.span, "this closes the cycle")
    }

    fn missing(&self, name: &str, site: &IncludeSite) -> Diagnostic {
        let folders = self.includes.folders.iter().filter(|folder| folder.is_dir());
        let folders: indexmap::IndexSet<_> =
            folders.map(|folder| folder.display().to_string()).collect();
        let message = format!("cannot find the template `{}`", name.trim_start_matches(ISOLATED));
        Diagnostic::error("plan::missing_file", message)
            .of_kind(DiagnosticKind::MissingFile)
            .at(&site.span, "")
            .help(format!("it was looked for in {}", Vec::from_iter(folders).join(", ")))
    }
}
