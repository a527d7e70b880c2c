//! `sortie plan`

mod changes;
mod graph;
mod markdown;
mod text;
mod wording;

use std::path::PathBuf;

use clap::ValueEnum;
use sortie_project::Options;
use sortie_review::LoadedPlan;
use sortie_syntax::Diagnostic;
use sortie_syntax::shell::quote;
use sortie_text::one_line;

use crate::console::Console;
use crate::exit::{Exit, ExitResult};
use crate::flags::{self, HostFlags, LimitFlags, StepFlags, VaultFlags};
use crate::report::diagnostics;

const EXAMPLES: &str = "\
Examples:
  sortie plan deploy.yaml version=1.4                       What would run where
  sortie plan deploy.yaml --against main --format markdown  What a branch changes, for its pull request
  sortie plan deploy.yaml version=1.4 --out deploy.plan     Save it for `sortie run deploy.plan`
  sortie plan deploy.yaml --format dot | dot -Tsvg >deploy.svg";

/// Show what would run where, without connecting
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// The plan's file, or a saved plan
    plan: PathBuf,
    /// The plan's params
    #[arg(value_name = "NAME=VALUE", value_parser = flags::param)]
    params: Vec<(String, String)>,
    /// How to show it
    #[arg(long, default_value = "text")]
    format: Format,
    /// The same as --format json
    #[arg(long, conflicts_with = "format")]
    json: bool,
    /// Also save it, for a run that refuses if anything has changed
    #[arg(short, long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Show only what differs from this git revision
    #[arg(long, value_name = "REV", value_parser = flags::name)]
    against: Option<String>,
    #[command(flatten)]
    hosts: HostFlags,
    #[command(flatten)]
    steps: StepFlags,
    #[command(flatten)]
    limits: LimitFlags,
    #[command(flatten)]
    vault: VaultFlags,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Format {
    Text,
    Json,
    Dot,
    Mermaid,
    Markdown,
}

impl Arguments {
    pub fn run(self, console: &Console) -> ExitResult {
        // `main` prints the refusal document for `--json`, but it does not know about `--format json`.
        let prints_document = self.format == Format::Json;
        self.show(console).inspect_err(|refusal| {
            if prints_document {
                diagnostics::refusal_document(console, &refusal.0);
            }
        })
    }

    fn show(self, console: &Console) -> ExitResult {
        let format = if self.json { Format::Json } else { self.format };
        if self.against.is_some() && matches!(format, Format::Dot | Format::Mermaid) {
            return Err(Diagnostic::error(
                "usage::format",
                "`--against` can't be drawn as a graph",
            )
            .help("use `--format text`, `markdown` or `json`")
            .into());
        }
        if self.plan == *"-" && (self.out.is_some() || self.against.is_some()) {
            let message = "`--out` and `--against` need a plan that is in a file";
            return Err(Diagnostic::error("usage::arguments", message).into());
        }
        let mut options = Options::default();
        options.params = self.params;
        self.hosts.apply(&mut options);
        self.steps.apply(&mut options);
        self.limits.apply(&mut options);
        self.vault.apply(&mut options, console)?;
        options.runs_no_step = true;
        let LoadedPlan { recipe, compiled, .. } = sortie_review::load(&self.plan, &options)?;
        diagnostics::show(console, &compiled.warnings());
        let review = sortie_review::review(&compiled);
        let comparison = self
            .against
            .map(|revision| sortie_review::compare(&recipe, &compiled, &review, &revision))
            .transpose()?;
        if let Some(path) = &self.out {
            diagnostics::show(console, &sortie_review::save(&compiled, &review, path)?);
        }
        match (format, &comparison) {
            (Format::Text, None) => console.result(&text::review(&review)),
            (Format::Text, Some(comparison)) => console.result(&changes::text(comparison)),
            (Format::Markdown, None) => console.result(&markdown::review(&review)),
            (Format::Markdown, Some(comparison)) => {
                console.result(&markdown::comparison(comparison))
            }
            (Format::Json, None) => console.document(&review),
            (Format::Json, Some(comparison)) => console.document(comparison),
            (Format::Dot, _) => console.result(&graph::dot(&review)),
            (Format::Mermaid, _) => console.result(&graph::mermaid(&review)),
        }
        if let Some(path) = &self.out {
            let path = one_line(&quote(&path.to_string_lossy()));
            console.remark(&format!("\nSaved. To run exactly this: sortie run {path}"));
        }
        Ok(Exit::Ok)
    }
}
