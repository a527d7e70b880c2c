//! `sortie eval`

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::{Map, Value as Json, json};
use sortie_engine::{Job, Options};
use sortie_plan::{Graph, Program, absolute, decided_at_run_time};
use sortie_project::{HostQuery, Recipe, Work, inputs};
use sortie_syntax::template::{Dialect, read_template};
use sortie_syntax::yaml::{Node, Style};
use sortie_syntax::{Data, Diagnostic, Diagnostics, Expr, Reference, Source, Span, Value};
use sortie_text::grouping::Grouped;
use sortie_text::{clean, wording};

use crate::console::Console;
use crate::exit::{Exit, ExitResult};
use crate::flags::{self, ConnectionFlags, HostFlags, VaultFlags};
use crate::report::heading;
use crate::runner;

const EXAMPLES: &str = "\
Examples:
  sortie eval web host.vars.port
  sortie eval all facts.os.version                                   Connects, to ask
  sortie eval web vars.url --plan deploy.yaml --param version=1.4    With that plan's vars
  sortie eval web01 --template templates/nginx.conf.j2";

/// Print a value or a template as each host would see it
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// The hosts
    selector: String,
    /// An expression, or text with {{ }} in it
    #[arg(required_unless_present = "template", conflicts_with = "template")]
    expression: Option<String>,
    /// Render this file instead
    #[arg(long, value_name = "FILE")]
    template: Option<PathBuf>,
    /// The file's dialect
    #[arg(long, requires = "template", conflicts_with = "expression", value_parser = ["sortie", "ansible"])]
    dialect: Option<String>,
    /// Use this plan's inventory, params, vars and secrets
    #[arg(long, value_name = "FILE")]
    plan: Option<PathBuf>,
    /// One of the plan's params
    #[arg(long, value_name = "NAME=VALUE", requires = "plan", value_parser = flags::param)]
    param: Vec<(String, String)>,
    /// Print each host's value or error as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    hosts: HostFlags,
    #[command(flatten)]
    connection: ConnectionFlags,
    #[command(flatten)]
    vault: VaultFlags,
}

type Template = Box<dyn Fn(&Value) -> Result<Value, Diagnostic>>;

impl Arguments {
    pub fn run(self, console: &Console) -> ExitResult {
        let mut options = Options::default();
        self.hosts.apply(&mut options);
        self.connection.apply(&mut options, console)?;
        self.vault.apply(&mut options, console)?;
        (options.only, options.skip) = inputs::host_filters(&options)?;
        let query = HostQuery::parse(&self.selector, &options)?;

        // The filters choose among the selector's hosts, which need not be the plan's.
        let mut unfiltered = options.clone();
        (unfiltered.only, unfiltered.skip, unfiltered.params) =
            (Vec::new(), Vec::new(), self.param);
        let work = self.plan.map_or_else(|| Work::Ping(self.selector.clone()), Work::Plan);
        let recipe = Recipe::new(work, &unfiltered)?;
        let compiled = recipe.compile().map_err(super::params::with_flag_help)?;
        let program = compiled.program.clone();
        let template = match (&self.template, &self.expression) {
            (Some(path), _) => file(path, self.dialect.as_deref(), &program)?,
            (None, text) => expression(text.as_deref().unwrap_or_default(), &program)?,
        };
        let plan = recipe.plan_path().map(|_| &*compiled.plan);
        let hosts = super::hosts::select(&query, &program.inventory, &options, plan, console)?;
        if hosts.is_empty() {
            return Err(query.nothing_selected(&program.inventory).into());
        }
        let job = runner::with_prompts(Job::from_compiled(recipe, compiled), console);
        let values = runner::runtime()?.block_on(job.evaluate(&hosts, template))?;
        let names = hosts.iter().map(|&host| Arc::from(program.inventory.name(host)));
        let values: Vec<_> = names.zip(values).collect();
        if self.json {
            show_json(&values, console)
        } else {
            show(&values, console)
        }
        Ok(if values.iter().all(|(_, value)| value.is_ok()) { Exit::Ok } else { Exit::Failed })
    }
}

fn expression(text: &str, program: &Program) -> Result<Template, Diagnostics> {
    let node = Node::scalar(text, Style::Plain, Span::whole(&Source::new("expression", text)));
    if text.contains("{{") || text.contains("{%") {
        let data = Data::parse(&node)?;
        check_reads(program, data.references())?;
        return Ok(Box::new(move |context| data.evaluate(context)));
    }
    let expression = Expr::parse(&node)?;
    check_reads(program, expression.references())?;
    Ok(Box::new(move |context| expression.evaluate(context)))
}

fn check_reads(program: &Program, reads: &[Reference]) -> Result<(), Diagnostic> {
    match reads.iter().find(|read| read.path.first().is_some_and(|root| root == "steps")) {
        Some(read) => {
            Err(decided_at_run_time("a step's result is decided at run time").at(&read.span, ""))
        }
        None => program.check_reads_inside(Graph::ROOT, reads),
    }
}

fn file(path: &Path, dialect: Option<&str>, program: &Program) -> Result<Template, Diagnostic> {
    let dialect = if dialect == Some("ansible") { Dialect::Ansible } else { Dialect::Sortie };
    let source = read_template(path)?;
    let text = program.template_file_in(dialect, Graph::ROOT, &absolute(path), source)?;
    let vault = program.inventory.vault().clone();
    Ok(Box::new(move |context| {
        let rendered = text.render(context)?;
        vault.hide(text.span().source.is_secret().then_some(&*rendered));
        Ok(rendered.into())
    }))
}

type Values = [(Arc<str>, Result<Json, Diagnostic>)];

fn show_json(values: &Values, console: &Console) {
    let entry = |(host, value): &(Arc<str>, Result<Json, Diagnostic>)| match value {
        Ok(value) => (host.to_string(), json!({"value": value})),
        Err(error) => (host.to_string(), json!({"error": error})),
    };
    console.document(&values.iter().map(entry).collect::<Map<_, _>>());
}

fn show(values: &Values, console: &Console) {
    let mut groups = Grouped::default();
    for (host, value) in values {
        let text =
            value.as_ref().map(|it| clean(&wording::expanded(it))).map_err(wording::diagnostic);
        // The number 1 and the text "1" print alike, and are not the same value.
        groups.add((text, value.as_ref().is_ok_and(Json::is_string)), host, ());
    }
    for ((text, _), hosts, ()) in groups.into_groups() {
        match text {
            Ok(text) if values.len() == 1 => console.result(&text),
            Ok(text) => console.result(&format!("{}\n{text}", heading(&hosts, None))),
            Err(text) => console.note(&format!("{}\n{text}", heading(&hosts, None))),
        }
    }
}
