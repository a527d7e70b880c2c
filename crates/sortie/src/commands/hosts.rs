//! `sortie hosts`

use std::path::PathBuf;
use std::sync::Arc;

use serde_json::{Map, Value, json};
use sortie_engine::{Job, Options};
use sortie_inventory::{HostId, Inventory, VarOrigin};
use sortie_plan::{Given, Params, Plan};
use sortie_project::{HostQuery, Recipe, inputs};
use sortie_syntax::{Diagnostic, Diagnostics};
use sortie_text::{Style, one_line, table, wording};

use crate::console::Console;
use crate::exit::{Exit, ExitResult, Refusal};
use crate::flags::{self, ConnectionFlags, HostFlags, VaultFlags};
use crate::report::diagnostics;
use crate::runner;

const EXAMPLES: &str = "\
Examples:
  sortie hosts 'web and not canary'
  sortie hosts web01 --json
  sortie hosts web --explain ansible_user      Which file and line set it
  sortie hosts web --plan plans/deploy.yaml    As that plan sees them
  sortie hosts facts.os.family=debian          Connects, to ask";

/// List the hosts that a selector selects
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// The hosts
    #[arg(default_value = "all")]
    selector: String,
    /// Say where each host gets this variable from
    #[arg(long, value_name = "VAR", value_parser = flags::name)]
    explain: Option<String>,
    /// Use the inventory and the variables that a run of this plan would
    #[arg(long, value_name = "FILE")]
    plan: Option<PathBuf>,
    /// A param that the plan's inventory depends on
    #[arg(long, value_name = "NAME=VALUE", requires = "plan", value_parser = flags::param)]
    param: Vec<(String, String)>,
    /// Print each host's groups and variables, with templates as written
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    hosts: HostFlags,
    #[command(flatten)]
    connection: ConnectionFlags,
    #[command(flatten)]
    vault: VaultFlags,
}

impl Arguments {
    pub fn run(self, console: &Console) -> ExitResult {
        let mut options = Options::default();
        self.hosts.apply(&mut options);
        self.connection.apply(&mut options, console)?;
        self.vault.apply(&mut options, console)?;
        options.runs_no_step = true;
        // Each `@FILE` is read once, because it may be a pipe.
        (options.only, options.skip) = inputs::host_filters(&options)?;
        let plan = self.plan.as_deref().map(sortie_project::load_plan).transpose()?;
        let params = plan.as_ref().map(|plan| inventory_params(plan, &self.param)).transpose()?;
        let query = HostQuery::parse(&self.selector, &options)?;
        let inventory = load(&query, &options, plan.as_deref().zip(params.as_ref()))?;
        let hosts = select(&query, &inventory, &options, plan.as_deref(), console)?;
        let by_name = |entry: &dyn Fn(HostId) -> Value| -> Map<String, Value> {
            hosts.iter().map(|&host| (inventory.name(host).to_owned(), entry(host))).collect()
        };
        match (&self.explain, self.json) {
            (Some(variable), json) => {
                require_variable(&inventory, &hosts, variable)?;
                if json {
                    console.document(&by_name(&|host| json!(inventory.explain(host, variable))));
                } else {
                    console.result(&explanation(&inventory, &hosts, variable));
                }
            }
            (None, true) => console.document(&by_name(&|host| {
                json!({"groups": inventory.groups_of(host), "vars": inventory.vars_as_written(host)})
            })),
            (None, false) if hosts.is_empty() => {}
            (None, false) => {
                let names: Vec<String> = hosts.iter().map(|&host| one_line(inventory.name(host))).collect();
                console.result(&names.join("\n"));
            }
        }
        Ok(Exit::Ok)
    }
}

fn inventory_params(plan: &Plan, given: &[(String, String)]) -> Result<Params, Diagnostics> {
    let given: Vec<_> =
        given.iter().map(|(name, text)| (name.clone(), Given::Text(text.clone()))).collect();
    inputs::bind_for_inventory(plan, &given).map_err(super::params::with_flag_help)
}

fn load(
    query: &HostQuery,
    options: &Options,
    plan: Option<(&Plan, &Params)>,
) -> Result<Arc<Inventory>, Refusal> {
    let inventory = inputs::load_inventory(options, plan)?;
    let inventory = inventory.or_else(|| query.needs_facts().then(|| Arc::new(Inventory::empty())));
    Ok(inventory.ok_or_else(|| {
        Diagnostic::error("inventory::missing", "there is no inventory here")
            .help("name one with `-i FILE`, or hosts with `-H LIST`; inventory.yaml and inventory.ini are found without a flag")
    })?)
}

pub fn select(
    query: &HostQuery,
    inventory: &Arc<Inventory>,
    options: &Options,
    plan: Option<&Plan>,
    console: &Console,
) -> Result<Vec<HostId>, Refusal> {
    if query.needs_facts() {
        let (recipe, compiled) = Recipe::ping_in(inventory, query.text(), options, plan)?;
        let job = runner::with_prompts(Job::from_compiled(recipe, compiled), console);
        let names = runner::runtime()?.block_on(job.hosts())?;
        return Ok(names.iter().filter_map(|name| inventory.find(name)).collect());
    }
    diagnostics::show(console, inventory.warnings());
    let hosts = query.select(inventory)?;
    let problems = inventory.vault_errors(&hosts, std::iter::empty());
    if problems.has_errors() {
        return Err(problems.into());
    }
    Ok(hosts)
}

fn require_variable(
    inventory: &Inventory,
    hosts: &[HostId],
    variable: &str,
) -> Result<(), Diagnostic> {
    if hosts.iter().any(|&host| inventory.has_var(host, variable)) {
        return Ok(());
    }
    let known: std::collections::BTreeSet<&str> =
        hosts.iter().flat_map(|&host| inventory.var_names(host)).collect();
    let message = format!("`{variable}` is not set on any selected host");
    Err(Diagnostic::error("inventory::unknown_variable", message).suggesting(variable, known))
}

/// Lists, for each host, the definition that wins and the definitions that it overrides.
fn explanation(inventory: &Inventory, hosts: &[HostId], variable: &str) -> String {
    let cells = |origin: &VarOrigin| {
        let place = format!("{}:{}", origin.file.trim_start_matches("./"), origin.line);
        let owner = origin
            .group
            .as_ref()
            .map_or("on the host".to_owned(), |group| format!("on group {group}"));
        [wording::compact(&origin.value), place, owner].map(|cell| one_line(&cell))
    };
    let mut rows = Vec::new();
    for &host in hosts {
        let name = Style::Bold.paint(one_line(inventory.name(host)));
        let origins = inventory.explain(host, variable);
        let Some((winner, overridden)) = origins.split_first() else {
            rows.push(vec![name, Style::Dim.paint("(not set)")]);
            continue;
        };
        rows.push([name].into_iter().chain(cells(winner)).collect());
        for origin in overridden {
            let row = ["  overrides".to_owned()].into_iter().chain(cells(origin));
            rows.push(row.map(|cell| Style::Dim.paint(cell)).collect());
        }
    }
    table(&rows)
}
