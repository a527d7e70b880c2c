//! `cron`: keeps a named job in a user's crontab, or in a file of /etc/cron.d.

pub mod arguments;
mod job;
mod schedule;

use std::path::Path;

use sortie_plan::Mode;
use sortie_syntax::shell::quote;

use crate::action::{Change, Prepared, StateAction};
use crate::arguments::Writing;
use crate::commands::Commands;
use crate::context::CompareContext;
use crate::edit::{EditFile, Lines};
use crate::error::ActionError;
use crate::files::{Diff, DiffInput, diff, path_of};
use crate::probe::{Answer, Probe};
use crate::shell::{assign, quote_path};
use crate::step::StepContext;
use crate::user::check_name;
use arguments::Arguments;
use job::Job;

const FUNCTIONS: &str = include_str!("crontab.sh");
const FOLDER: &str = "/etc/cron.d/";
/// Debian's cron refuses a longer command, and other crons cut it.
const LONGEST_COMMAND: usize = 990;

struct Crontab {
    job: Job,
    /// Shell code that defines the functions of crontab.sh.
    functions: String,
    is_secret: bool,
}

pub(crate) fn prepare(arguments: Arguments, _: &StepContext) -> Prepared {
    let Arguments { name, schedule, command, user, file, state } = arguments;
    user.iter().try_for_each(|user| check_name("user", user))?;
    let is_secret = command.as_ref().is_some_and(|command| command.is_secret);
    let wanted = state.wanted("schedule", schedule)?.zip(state.wanted("command", command)?);
    let wanted = wanted.map(|(schedule, command)| (schedule.0, command.text.trim().to_owned()));
    let mut job = Job { name: name.trim().to_owned(), wanted };
    let command = job.wanted.as_ref().map(|(_, command)| command);
    if [Some(&job.name), command]
        .into_iter()
        .flatten()
        .any(|it| it.is_empty() || it.contains(['\n', '\r']))
    {
        return Err(ActionError::new("`name` and `command` must each be one line")
            .help("put a longer script in a file"));
    }
    if command.is_some_and(|command| command.len() + command.matches('%').count() > LONGEST_COMMAND)
    {
        return Err(ActionError::new(format!("`command` has over {LONGEST_COMMAND} bytes"))
            .help("put it in a script"));
    }
    let Some(file) = file else {
        let functions = assign([("user", user.as_deref().unwrap_or_default())]) + FUNCTIONS;
        return Ok(Box::new(Crontab { job, functions, is_secret }));
    };
    let file = file.strip_prefix(FOLDER).unwrap_or(&file);
    if file.is_empty() || !file.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c)) {
        return Err(ActionError::new(format!("cron would not read a file named `{file}`"))
            .help("use only letters, digits, `-` and `_`"));
    }
    let (user, mut writing) = (user.as_deref().unwrap_or("root"), Writing::default());
    writing.attributes.mode = is_secret.then_some(Mode::Octal(0o600));
    // One line for an unknown user makes cron ignore the whole file.
    let lookup = job.wanted.as_mut().map(|(times, _)| {
        *times += &format!(" {user}");
        format!("number_of passwd user {}\n", quote(user))
    });
    let mut edit = EditFile::new(job, &format!("{FOLDER}{file}"), writing, is_secret)?;
    edit.locate.extend(lookup);
    Ok(Box::new(edit))
}

impl StateAction for Crontab {
    fn edits_file(&self) -> bool {
        true
    }

    fn probe(&self) -> Option<Probe> {
        Some(Probe::after([self.functions.clone().into()], "probe"))
    }

    fn compare(
        &self,
        answer: &Answer,
        context: &CompareContext,
    ) -> Result<Option<Change>, ActionError> {
        let (user, old) = (answer.text("user"), answer.content.as_deref().unwrap_or_default());
        let mut lines = Lines::new(old);
        self.job.put(&mut lines, !answer.has("busybox"));
        let new = lines.to_bytes();
        if new == old {
            return Ok(None);
        }
        if answer.has("no_user") {
            return Err(ActionError::new(format!("the host has no user named {user}")));
        }
        let (path, is_secret) = (format!("the crontab of {user}"), self.is_secret);
        let input = DiffInput {
            path: Path::new(&path),
            old: Some(old),
            new: &new,
            is_private: false,
            is_secret,
        };
        let mut commands = Commands::default();
        // No other line is shown, since other jobs may hold secrets that the plan does not know.
        if let Diff::Shown(text) = diff(context, input, 0) {
            commands.diff = Some(text);
        }
        let [old, new] = [old, &new].map(|table| quote_path(path_of(table)));
        commands.setup = format!("{}old={old}\nnew={new}\nexpect_old\n", self.functions);
        let verb = if self.job.wanted.is_some() { "set" } else { "remove" };
        let option =
            if answer.has("other_user") { format!(" -u {}", quote(&user)) } else { String::new() };
        let line = format!("printf %s \"$new\" | crontab{option} -");
        commands.add(format!("{verb} the job `{}` in {path}", self.job.name), [line]);
        Ok(Change::of_commands(commands))
    }
}
