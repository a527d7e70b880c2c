//! `sortie schedule export`

mod calendar;
mod crontab;
mod kubernetes;
mod systemd;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use clap::ValueEnum;
use sortie_engine::Options;
use sortie_engine::internal::{self, Listed};
use sortie_plan::{Given, Occasion, Schedule};
use sortie_syntax::{Diagnostic, Diagnostics, value};
use sortie_text::{Style, one_line};

use super::or_here;
use crate::console::Console;
use crate::exit::{Exit, ExitResult};
use crate::flags::{self, InventoryFlags};
use crate::report::diagnostics;

const EXAMPLES: &str = "\
Examples:
  sortie schedule export plans/ --format systemd --out /etc/systemd/system
  sortie schedule export backup.yaml --format cron
  sortie schedule export plans/ --format kubernetes --image registry.example.com/fleet:1.4";

/// The longest name that Kubernetes gives a CronJob is 52, and a number may follow.
const LONGEST_NAME: usize = 46;

/// Write schedules for systemd, cron or Kubernetes
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// Plans, and folders of them [default: here]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The scheduler to write for
    #[arg(long)]
    format: Format,
    /// Write files into this folder, rather than print them
    #[arg(short, long, value_name = "FOLDER")]
    out: Option<PathBuf>,
    /// For kubernetes: an image that holds sortie, and this folder as /plans [default: sortie]
    #[arg(long, value_parser = flags::name)]
    image: Option<String>,
    #[command(flatten)]
    inventory: InventoryFlags,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Format {
    Systemd,
    Cron,
    Kubernetes,
}

/// One entry of one plan.
struct Task<'a> {
    /// Unique, and fit for a file, a unit or a Kubernetes object.
    name: String,
    plan: &'a str,
    entry: &'a Schedule,
    /// What follows `sortie`.
    arguments: Vec<String>,
    program: &'a str,
    folder: &'a str,
}

/// A task in another scheduler's terms.
struct Export {
    /// Each file's extension and text.
    files: Vec<(&'static str, String)>,
    /// What the format can't express.
    notes: Vec<String>,
}

impl Arguments {
    pub fn run(self, console: &Console) -> ExitResult {
        if self.image.is_some() && self.format != Format::Kubernetes {
            return Err(Diagnostic::error(
                "usage::image",
                "`--image` is only for `--format kubernetes`",
            )
            .into());
        }
        let (plans, problems) = internal::list(&or_here(self.paths), None)?;
        if problems.has_errors() {
            return Err(problems.into());
        }
        if plans.is_empty() {
            return Err(Diagnostic::error(
                "schedule::nothing_found",
                "no plan there has a `schedule`",
            )
            .into());
        }
        let mut options = Options::default();
        self.inventory.apply(&mut options);
        let (program, folder) =
            (text_of(std::env::current_exe())?, text_of(std::env::current_dir())?);

        let (mut files, mut refusals, mut names) = (Vec::new(), Diagnostics::new(), HashSet::new());
        for (listed, entry) in plans
            .iter()
            .flat_map(|listed| listed.plan.schedule.iter().map(move |entry| (listed, entry)))
        {
            let (name, arguments) =
                (unique_name(&listed.name, &mut names), arguments(listed, entry, &options));
            let task = Task {
                name,
                plan: &listed.name,
                entry,
                arguments,
                program: &program,
                folder: &folder,
            };
            let export = match self.format {
                Format::Systemd => systemd::export(&task),
                Format::Cron => crontab::export(&task),
                Format::Kubernetes => {
                    kubernetes::export(&task, self.image.as_deref().unwrap_or("sortie"))
                }
            };
            match export {
                Ok(export) => files.extend(annotate(export, &task, listed, console)),
                Err(why) => refusals.push(
                    Diagnostic::error("schedule::inexpressible", why)
                        .at(&entry.span, "this entry is left out")
                        .help("`sortie schedule run` can run it"),
                ),
            }
        }
        match &self.out {
            Some(folder) => write(folder, &files, console)?,
            None => {
                let parts: Vec<_> =
                    files.iter().map(|(name, text)| format!("# {name}\n{text}")).collect();
                console.verbatim(&parts.join("\n"));
            }
        }
        diagnostics::show(console, &refusals);
        Ok(if refusals.is_empty() { Exit::Ok } else { Exit::Invalid })
    }
}

/// Names an export's files, and puts its notes at the top of the last, and on stderr.
fn annotate(
    mut export: Export,
    task: &Task,
    listed: &Listed,
    console: &Console,
) -> Vec<(String, String)> {
    if listed.plan.notifies(Occasion::Skipped) {
        export.notes.push("`notify` is not told of skipped firings".to_owned());
    }
    if listed.plan.notifies(Occasion::Failure) {
        export
            .notes
            .push("`notify` is not told of a failure before the first step (exit 2)".to_owned());
    }
    if task.entry.dry_run {
        export
            .notes
            .push("`dry_run`: drift makes the job exit 3, and `notify` is not told".to_owned());
    }
    export.notes.push("a run that a crash cuts short is not resumed".to_owned());
    for note in &export.notes {
        console.note(&format!("{} {}: {note}", Style::Yellow.paint("!"), task.name));
    }
    if let Some((_, text)) = export.files.last_mut() {
        text.insert_str(
            0,
            &export.notes.iter().map(|note| format!("# Note: {note}\n")).collect::<String>(),
        );
    }
    export
        .files
        .into_iter()
        .map(|(extension, text)| (format!("{}.{extension}", task.name), text))
        .collect()
}

fn write(folder: &Path, files: &[(String, String)], console: &Console) -> Result<(), Diagnostic> {
    for (name, text) in files {
        let path = folder.join(name);
        std::fs::create_dir_all(folder).and_then(|()| std::fs::write(&path, text)).map_err(
            |error| {
                Diagnostic::error(
                    "schedule::unwritable",
                    format!("cannot write {}: {error}", path.display()),
                )
            },
        )?;
        console.remark(&format!("Wrote {}", one_line(&path.display().to_string())));
    }
    Ok(())
}

fn text_of(path: std::io::Result<PathBuf>) -> Result<String, Diagnostic> {
    let text = path.ok().and_then(|path| path.into_os_string().into_string().ok());
    text.filter(|text| !text.contains(char::is_control)).ok_or_else(|| {
        Diagnostic::error(
            "schedule::path",
            "the path of this folder, or of sortie, is not plain text",
        )
    })
}

fn arguments(listed: &Listed, entry: &Schedule, options: &Options) -> Vec<String> {
    let plan = if listed.name.starts_with('-') {
        format!("./{}", listed.name)
    } else {
        listed.name.clone()
    };
    let params = entry.params.iter().filter_map(|(name, given)| match given {
        Given::Text(text) => Some(format!("{name}={text}")),
        // Only a param whose default is null can be given as null.
        Given::Typed(typed) if typed.is_none() => None,
        Given::Typed(typed) | Given::Stored(typed) => Some(format!(
            "{name}={}",
            typed.as_str().map_or_else(|| value::to_json(typed).to_string(), str::to_owned)
        )),
    });
    let mut arguments: Vec<_> = ["run".to_owned(), plan].into_iter().chain(params).collect();
    arguments.extend(options.inventories.iter().map(|source| format!("--inventory={source}")));
    arguments.extend(options.hosts.iter().map(|list| format!("--hosts={list}")));
    arguments.extend(
        ["--dry-run", "--fail-on-change"].into_iter().filter(|_| entry.dry_run).map(str::to_owned),
    );
    arguments
}

/// `sortie-backup` for `plans/backup.yaml`, and then `sortie-backup-2`.
fn unique_name(plan: &str, taken: &mut HashSet<String>) -> String {
    let stem =
        Path::new(plan).file_stem().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    let words = stem
        .split(|character: char| !character.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty());
    let mut base = std::iter::once("sortie").chain(words).collect::<Vec<_>>().join("-");
    base.truncate(LONGEST_NAME);
    let base = base.trim_end_matches('-');
    let numbered = (2..).map(|number: u32| format!("{base}-{number}"));
    std::iter::once(base.to_owned())
        .chain(numbered)
        .find(|name| taken.insert(name.clone()))
        .unwrap_or_default()
}

/// Whether a word needs no quoting in any format.
fn is_plain(word: &str) -> bool {
    !word.is_empty()
        && word
            .chars()
            .all(|character| character.is_ascii_alphanumeric() || "-_./=:,".contains(character))
}
