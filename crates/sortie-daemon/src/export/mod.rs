//! Writes schedules for systemd, cron or Kubernetes.

mod calendar;
mod crontab;
mod invocation;
mod kubernetes;
mod systemd;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use sortie_engine::Error;
use sortie_plan::{Occasion, Plan, Schedule};
use sortie_project::{Options, journal};
use sortie_syntax::{Diagnostic, Diagnostics};

use self::invocation::{Invocation, Rendered};
use crate::listing::{ScheduledPlan, list};

/// Kubernetes allows a CronJob's name 52 characters, and a number may follow this part.
const LONGEST_NAME: usize = 46;

#[derive(Clone, Copy)]
pub enum Format<'a> {
    Systemd,
    Cron,
    Kubernetes { image: &'a str },
}

#[derive(Default)]
pub struct Export {
    /// Each file's name and text.
    pub files: Vec<(String, String)>,
    /// What the format does differently from the daemon, each with the name of its entry.
    pub notes: Vec<(String, String)>,
    /// An error for each entry that the format can't express.
    pub left_out: Diagnostics,
}

/// Exports every entry of the plans in `paths`. Of the options, only `-i`, `-H` and the journal are passed on.
pub fn export(paths: &[PathBuf], format: Format, options: &Options) -> Result<Export, Error> {
    let (plans, problems) = list(paths);
    if problems.has_errors() {
        return Err(problems.into());
    }
    if plans.is_empty() {
        let message = "no plan there has a `schedule`";
        return Err(Diagnostic::error("schedule::nothing_found", message).into());
    }
    let (program, folder) =
        (&text_of(std::env::current_exe())?, &text_of(std::env::current_dir())?);
    let is_given = journal::given_location(options)?.is_some();
    let (mut export, mut names) = (Export::default(), HashSet::new());
    for ScheduledPlan { name: path, plan } in &plans {
        for entry in &plan.schedule {
            let name = &unique_name(&path.shown, &mut names);
            let mut arguments = invocation::arguments(&path.shown, entry, options);
            let journal = journal::location(options, Some(&plan.path))?;
            let has_shared_journal = journal.is_shared();
            let passed_on = match format {
                // A pod keeps a journal of its own in its volume, whatever `sortie.toml` says.
                Format::Kubernetes { .. } if !has_shared_journal => Some("local".to_owned()),
                _ => is_given.then(|| journal.text(false)),
            };
            arguments.extend(passed_on.map(|text| format!("--journal={text}")));
            let invocation = Invocation {
                name,
                plan: &path.shown,
                entry,
                arguments,
                program,
                folder,
                has_shared_journal,
            };
            let (subject, rendered) = match format {
                Format::Systemd => ("a systemd timer", systemd::render(&invocation)),
                Format::Cron => ("a crontab", crontab::render(&invocation)),
                Format::Kubernetes { image } => {
                    ("a CronJob", kubernetes::render(&invocation, image))
                }
            };
            match rendered {
                Ok(mut rendered) => {
                    rendered.notes.extend(common_notes(plan, entry, has_shared_journal));
                    export.add(name, rendered);
                }
                Err(what) => export.left_out.push(
                    Diagnostic::error(
                        "schedule::inexpressible",
                        format!("{subject} can't express {what}"),
                    )
                    .at(&entry.span, "this entry is left out")
                    .help("`sortie schedule run` can run it"),
                ),
            }
        }
    }
    Ok(export)
}

impl Export {
    /// Names an entry's files, and puts its notes at the top of the last file.
    fn add(&mut self, name: &str, Rendered { mut files, notes }: Rendered) {
        if let Some((_, text)) = files.last_mut() {
            text.insert_str(
                0,
                &notes.iter().map(|it| format!("# Note: {it}\n")).collect::<String>(),
            );
        }
        self.files
            .extend(files.into_iter().map(|(suffix, text)| (format!("{name}.{suffix}"), text)));
        self.notes.extend(notes.into_iter().map(|note| (name.to_owned(), note)));
    }
}

/// The notes that hold for every format.
fn common_notes(
    plan: &Plan,
    entry: &Schedule,
    has_shared_journal: bool,
) -> impl Iterator<Item = String> {
    let notes = [
        (
            has_shared_journal,
            "if the journal needs a password, give the job PGPASSWORD or a ~/.pgpass",
        ),
        (plan.notifies(Occasion::Skipped), "`notify` is not told of skipped firings"),
        (
            plan.notifies(Occasion::Failure),
            "`notify` is not told of a failure before the first step (exit 2)",
        ),
        (entry.dry_run, "`dry_run`: drift makes the job exit 3, and `notify` is not told"),
        (true, "a run that a crash cuts short is not resumed"),
    ];
    notes.into_iter().filter(|(applies, _)| *applies).map(|(_, note)| note.to_owned())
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

/// Returns `sortie-backup` for `plans/backup.yaml`, and then `sortie-backup-2`.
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
