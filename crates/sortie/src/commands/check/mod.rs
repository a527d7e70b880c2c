//! `sortie check`

mod discover;

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use sortie_engine::{Options, internal};
use sortie_inventory::{Draft, Inventory, InventorySource, LoadOptions};
use sortie_plan::{Given, Plan};
use sortie_syntax::{Diagnostic, Diagnostics};

use crate::console::Console;
use crate::console::text::{Style, count};
use crate::exit::{Exit, ExitResult};
use crate::flags::{self, InventoryFlags};
use crate::report::diagnostics;
use discover::Found;

const EXAMPLES: &str = "\
Examples:
  sortie check                                        Every plan and inventory here and below
  sortie check deploy.yaml version=1.4 -i prod.ini    Also against these params and hosts
  sortie check --deny-warnings --json                 For CI";

/// Report every mistake in plans and inventories, without connecting
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// Files and folders [default: here], and params for the plans
    #[arg(value_name = "PATH|NAME=VALUE")]
    words: Vec<PathBuf>,
    /// Exit 2 for warnings too
    #[arg(long)]
    deny_warnings: bool,
    /// Print the diagnostics as a JSON document
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    inventory: InventoryFlags,
}

impl Arguments {
    pub fn run(self, console: &Console) -> ExitResult {
        let (mut paths, mut params) = (Vec::new(), Vec::new());
        for word in self.words {
            match word
                .to_str()
                .filter(|text| flags::is_param(text) && !word.exists())
                .map(flags::param)
            {
                Some(Ok((name, value))) => params.push((name, Given::Text(value))),
                _ => paths.push(word),
            }
        }
        let mut options = Options::default();
        self.inventory.apply(&mut options);
        let mut findings = Findings::default();
        let found = discover::find(&paths, &mut |problem| findings.add([problem]));
        findings.check(&found, &params, &options);

        let problems = findings.diagnostics;
        let errors = problems.iter().filter(|problem| problem.is_error()).count();
        let warnings = problems.len() - errors;
        let passed = errors == 0 && (warnings == 0 || !self.deny_warnings);
        diagnostics::show(console, &problems);
        if self.json {
            let names = |paths: &[PathBuf]| {
                paths.iter().map(|path| path.display().to_string()).collect::<Vec<_>>()
            };
            console.document(&serde_json::json!({
                "format": 1,
                "status": if passed { "ok" } else { "invalid" },
                "plans": names(&found.plans),
                "inventories": names(&found.inventories),
                "diagnostics": problems,
            }));
        }
        console.remark(&last_line(&found, errors, warnings, passed));
        Ok(if passed { Exit::Ok } else { Exit::Invalid })
    }
}

fn last_line(found: &Found, errors: usize, warnings: usize, passed: bool) -> String {
    let mark = if passed { Style::Green.paint("✓") } else { Style::Red.paint("✗") };
    let inventories = match found.inventories.len() {
        0 => String::new(),
        1 => " and 1 inventory".to_owned(),
        number => format!(" and {number} inventories"),
    };
    let verdict = match errors + warnings {
        0 => "no problems".to_owned(),
        _ => format!("{}, {}", count(errors, "error"), count(warnings, "warning")),
    };
    format!("{mark} Checked {}{inventories}: {verdict}", count(found.plans.len(), "plan"))
}

/// A file, a line and a column.
type Place = (PathBuf, usize, usize);

#[derive(Default)]
struct Findings {
    diagnostics: Diagnostics,
    /// An error in a file that several plans use is found several times, under different spellings of its path.
    seen: HashSet<(String, String, Option<Place>)>,
}

impl Findings {
    fn add(&mut self, diagnostics: impl IntoIterator<Item = Diagnostic>) {
        for diagnostic in diagnostics {
            let place = diagnostic.labels.first().map(|label| {
                let file = Path::new(&label.file);
                (file.canonicalize().unwrap_or_else(|_| file.to_owned()), label.line, label.column)
            });
            if self.seen.insert((diagnostic.code.clone(), diagnostic.message.clone(), place)) {
                self.diagnostics.push(diagnostic);
            }
        }
    }

    fn check(&mut self, found: &Found, params: &[(String, Given)], options: &Options) {
        // The inventory is read once, because it may be a slow program or stdin.
        let is_named = !options.inventories.is_empty() || !options.hosts.is_empty();
        let read = || internal::read_inventory(options, None).map_err(|error| self.add(error));
        let named = is_named.then(read).map(|draft| draft.ok().flatten());
        let finish = |draft: Option<Draft>, plan: Option<&Plan>| {
            draft.map(|draft| internal::finish_inventory(draft, options, plan)).transpose()
        };
        let settings = internal::retention(options).map_err(|error| self.add([error]));
        if found.plans.is_empty()
            && found.inventories.is_empty()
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
            let draft =
                Draft::read(&[InventorySource::Path(path.clone())], &LoadOptions::default());
            // An invalid sortie.toml must not hide an inventory's own errors.
            self.loaded(match settings {
                Ok(_) => finish(Some(draft), None),
                Err(()) => draft.finish(&[]).map(|it| Some(Arc::new(it))).map_err(Into::into),
            });
        }
        let plans: Vec<Arc<Plan>> = found
            .plans
            .iter()
            .filter_map(|path| Plan::load(path).map_err(|problems| self.add(problems)).ok())
            .collect();
        if plans.is_empty() {
            self.loaded(finish(named.clone().flatten(), None));
        }
        let mut by_folder = HashMap::new();
        for plan in &plans {
            // With several plans, each gets only the params that it declares.
            let is_for_it =
                |name: &String| found.plans.len() == 1 || plan.params.contains_key(name);
            let given: Vec<_> =
                params.iter().filter(|(name, _)| is_for_it(name)).cloned().collect();
            let inventory = match &named {
                Some(draft) => by_folder
                    .entry(&plan.folder)
                    .or_insert_with(|| self.loaded(finish(draft.clone(), Some(plan))))
                    .clone(),
                None => self.own_inventory(plan, &given, options),
            };
            self.add(sortie_plan::check(plan, &given, inventory.as_ref()));
        }
        if found.plans.len() != 1 && plans.len() == found.plans.len() {
            let declared = || plans.iter().flat_map(|plan| plan.params.keys().map(String::as_str));
            let strangers =
                params.iter().filter(|(name, _)| !declared().any(|known| known == name));
            self.add(strangers.map(|(name, _)| {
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
        let params = match plan.bind(given) {
            Ok(params) => params,
            Err(_) => plan.bind_partly(given).ok().filter(|it| plan.inventory(it).is_ok())?,
        };
        self.loaded(internal::load_inventory(options, Some((plan, &params))))
    }

    fn loaded(
        &mut self,
        result: Result<Option<Arc<Inventory>>, Diagnostics>,
    ) -> Option<Arc<Inventory>> {
        let inventory = result.map_err(|error| self.add(error)).ok()??;
        self.add(inventory.warnings().clone());
        Some(inventory)
    }
}
