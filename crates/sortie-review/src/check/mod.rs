//! Finds the mistakes in plans and inventories.

mod discover;

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use sortie_inventory::{Inventory, InventorySource, LoadOptions, LoadedSources};
use sortie_plan::{Given, Plan};
use sortie_project::Options;
use sortie_project::inputs::{
    bind_for_inventory, config_of, finish_inventory, load_inventory, read_inventory,
};
use sortie_project::paths::canonical;
use sortie_syntax::{Diagnostic, DiagnosticKind, Diagnostics, Severity};

use discover::Found;
pub use discover::SKIPPED_FOLDERS;

/// The files that were checked, and what is wrong with them.
pub struct Checked {
    pub plans: Vec<PathBuf>,
    pub inventories: Vec<PathBuf>,
    pub tests: Vec<PathBuf>,
    pub diagnostics: Diagnostics,
}

/// Checks the given files, and the plans and inventories in the given folders.
///
/// Paths are relative to the options' folder, which is searched if there are none. This may run inventory programs.
/// `check_test` returns the mistakes of a test file.
pub fn check(
    paths: &[PathBuf],
    params: &[(String, String)],
    options: &Options,
    check_test: impl Fn(&Path) -> Diagnostics,
) -> Checked {
    let mut findings = Findings::default();
    let found = discover::find(paths, options.folder(), &mut |problem| findings.add([problem]));
    let mut options = options.clone();
    options.runs_no_step = true;
    findings.check(&found, params, &options);
    found.tests.iter().for_each(|path| findings.add(check_test(path)));
    Checked {
        tests: found.tests,
        plans: found.plans,
        inventories: found.inventories,
        diagnostics: findings.diagnostics,
    }
}

/// The plans that [`check`] would find in `paths`, which are absolute.
pub fn find_plans(paths: &[PathBuf]) -> Vec<PathBuf> {
    discover::find(paths, Path::new("/"), &mut drop).plans
}

/// The test files in these folders, or else in the working folder. A file that is named is taken for one, unless it
/// is a plan with a test file beside it.
pub fn find_tests(paths: &[PathBuf]) -> Result<Vec<PathBuf>, Diagnostics> {
    let (files, folders): (Vec<_>, Vec<_>) = paths.iter().cloned().partition(|path| path.is_file());
    let beside = |path: PathBuf| {
        Some(path.with_extension("test.yaml")).filter(|it| it.is_file()).unwrap_or(path)
    };
    let (mut tests, mut errors) =
        (Vec::from_iter(files.into_iter().map(beside)), Diagnostics::new());
    if !folders.is_empty() || tests.is_empty() {
        tests.extend(
            discover::find(&folders, Path::new("."), &mut |error| errors.push(error)).tests,
        );
    }
    let mut seen = HashSet::new();
    tests.retain(|path| seen.insert(canonical(path)));
    if errors.is_empty() && tests.is_empty() {
        let problem = Diagnostic::error("test::nothing_found", "found no test file");
        errors.push(
            problem.help("a test file is called NAME.test.yaml; `sortie init` writes an example"),
        );
    }
    if errors.is_empty() { Ok(tests) } else { Err(errors) }
}

/// A file, a line and a column.
type Location = (PathBuf, usize, usize);

#[derive(Default)]
struct Findings {
    diagnostics: Diagnostics,
    /// An error in a file that several plans use is found several times, under different spellings of its path.
    seen: HashSet<(String, String, Option<Location>)>,
}

impl Findings {
    fn add(&mut self, diagnostics: impl IntoIterator<Item = Diagnostic>) {
        for mut diagnostic in diagnostics {
            // An encrypted inventory can't be checked without its password.
            if diagnostic.kind == DiagnosticKind::DecidedAtRunTime {
                diagnostic.severity = Severity::Warning;
            }
            let label = diagnostic.labels.first();
            let location = label.map(|it| (canonical(Path::new(&it.file)), it.line, it.column));
            if self.seen.insert((diagnostic.code.clone(), diagnostic.message.clone(), location)) {
                self.diagnostics.push(diagnostic);
            }
        }
    }

    fn check(&mut self, found: &Found, params: &[(String, String)], options: &Options) {
        // The inventory is read once, because it may be a slow program or stdin.
        let is_named = !options.inventories.is_empty() || !options.hosts.is_empty();
        let read = || read_inventory(options, None).map_err(|error| self.add(error));
        let named = is_named.then(read).map(|sources| sources.ok().flatten());
        let finish = |sources: Option<LoadedSources>, plan: Option<&Plan>| {
            sources.map(|sources| finish_inventory(sources, options, plan)).transpose()
        };
        let settings = config_of(options, None).and_then(|config| config.load_options(options));
        let settings = settings.map_err(|error| self.add([error]));
        if found.plans.is_empty()
            && found.inventories.is_empty()
            && found.tests.is_empty()
            && !is_named
            && self.diagnostics.is_empty()
        {
            self.add([Diagnostic::error(
                "check::nothing_found",
                "found no plan and no inventory to check",
            )
            .help("name a file, which is then checked whatever it holds")]);
        }
        for path in &found.inventories {
            let load = settings.clone().unwrap_or_else(|()| LoadOptions {
                folder: options.folder.clone(),
                ..LoadOptions::default()
            });
            let sources = LoadedSources::read(&[InventorySource::Path(path.clone())], &load);
            // An invalid sortie.toml must not hide an inventory's own errors.
            self.loaded(match settings {
                Ok(_) => finish(Some(sources), None),
                Err(()) => sources.finish(&[]).map(|it| Some(Arc::new(it))),
            });
        }
        let plans: Vec<Arc<Plan>> = found
            .plans
            .iter()
            .filter_map(|path| {
                sortie_project::load_plan(path).map_err(|problems| self.add(problems)).ok()
            })
            .collect();
        if plans.is_empty() {
            self.loaded(finish(named.clone().flatten(), None));
        }
        let mut by_folder = HashMap::new();
        for plan in &plans {
            // With several plans, each gets only the params that it declares.
            let applies = |name: &String| found.plans.len() == 1 || plan.params.contains_key(name);
            let given: Vec<_> = params
                .iter()
                .filter(|(name, _)| applies(name))
                .map(|(name, text)| (name.clone(), Given::Text(text.clone())))
                .collect();
            let inventory = match &named {
                Some(sources) => by_folder
                    .entry(&plan.folder)
                    .or_insert_with(|| self.loaded(finish(sources.clone(), Some(plan))))
                    .clone(),
                None => self.own_inventory(plan, &given, options),
            };
            self.add(sortie_plan::check(plan, &given, inventory.as_ref()));
        }
        if found.plans.len() != 1 && plans.len() == found.plans.len() {
            let declared = || plans.iter().flat_map(|plan| plan.params.keys().map(String::as_str));
            let unknown = params.iter().filter(|(name, _)| !declared().any(|known| known == name));
            self.add(unknown.map(|(name, _)| {
                Diagnostic::error("plan::unknown_param", format!("no plan has a param `{name}`"))
                    .suggesting(name, declared())
            }));
        }
    }

    /// Loads the inventory that a run of the plan would use, unless that depends on a missing param.
    fn own_inventory(
        &mut self,
        plan: &Plan,
        given: &[(String, Given)],
        options: &Options,
    ) -> Option<Arc<Inventory>> {
        let params = bind_for_inventory(plan, given).ok()?;
        self.loaded(load_inventory(options, Some((plan, &params))))
    }

    fn loaded(
        &mut self,
        result: Result<Option<Arc<Inventory>>, Diagnostics>,
    ) -> Option<Arc<Inventory>> {
        let inventory = result.map_err(|error| self.add(error)).ok()??;
        self.add(inventory.warnings().clone());
        self.add(inventory.vault_errors(inventory.all(), std::iter::empty()));
        Some(inventory)
    }
}
