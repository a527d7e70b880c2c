//! The groups of flags that commands share. Each fills in its part of the engine's options.

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::{Args, ColorChoice, ValueHint};
use sortie_engine::{Options, Password};
use sortie_journal::{Location, Store};
use sortie_plan::Amount;
use sortie_project::options::split_vault_id;
use sortie_syntax::Diagnostic;

use crate::console::{Console, SecretAnswer, Verbosity};
use crate::exit::{Exit, Refusal};

/// The source of a vault id whose password is asked for.
const PROMPT: &str = "prompt";

#[derive(Debug, Args)]
#[command(next_help_heading = "Output")]
pub struct OutputFlags {
    /// Stream each host's output as it comes
    #[arg(short, long, global = true, conflicts_with = "quiet", display_order = 100)]
    verbose: bool,
    /// Show only results, warnings and failures
    #[arg(short, long, global = true, display_order = 101)]
    quiet: bool,
    /// When to use colour; `auto` honours NO_COLOR
    #[arg(long, global = true, value_name = "WHEN", default_value = "auto", display_order = 102)]
    color: ColorChoice,
}

impl OutputFlags {
    pub fn verbosity(&self) -> Verbosity {
        match (self.quiet, self.verbose) {
            (true, _) => Verbosity::Quiet,
            (_, true) => Verbosity::Verbose,
            _ => Verbosity::Normal,
        }
    }
}

/// The flags for machine-readable output.
#[derive(Debug, Default, Args)]
#[command(next_help_heading = "Output")]
pub struct ReportFlags {
    /// Print one result document on stdout
    #[arg(long)]
    pub json: bool,
    /// Write each event as a line of JSON; `-` is stdout
    #[arg(long, value_name = "FILE")]
    pub events: Option<PathBuf>,
}

impl ReportFlags {
    pub fn events_on_stdout(&self) -> bool {
        self.events.as_ref().is_some_and(|path| path.as_os_str() == "-")
    }

    pub fn check(&self) -> Result<(), Diagnostic> {
        if self.json && self.events_on_stdout() {
            let message = "`--json` and `--events -` would both write to stdout";
            return Err(Diagnostic::error("usage::stdout_twice", message)
                .help("send the events to a file: `--events events.jsonl`"));
        }
        Ok(())
    }
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Journal")]
pub struct JournalFlag {
    /// A postgres:// URL, a folder or `local` [default: $SORTIE_JOURNAL, or sortie.toml's `journal`]
    #[arg(long, value_name = "URL", value_parser = journal)]
    journal: Option<Password>,
}

impl JournalFlag {
    pub fn apply(&self, options: &mut Options) {
        options.journal.clone_from(&self.journal);
    }

    /// Options with nothing else set.
    pub fn options(&self) -> Options {
        let mut options = Options::default();
        self.apply(&mut options);
        options
    }

    pub fn open(&self) -> Result<Store, Diagnostic> {
        self.open_for(None)
    }

    /// A folder that the flag names must hold a journal, since these commands begin no run.
    pub fn open_for(&self, plan: Option<&Path>) -> Result<Store, Diagnostic> {
        let location = sortie_project::journal::location(&self.options(), plan)?;
        let names_folder = self.journal.as_ref().is_some_and(|it| Location::is_path(&it.0));
        Ok(if names_folder { Store::open_existing(&location) } else { Store::open(&location) }?)
    }
}

/// Where the hosts come from.
#[derive(Debug, Args)]
#[command(next_help_heading = "Hosts")]
pub struct InventoryFlags {
    /// An inventory: a file, a folder, a program, `-` or consul://HOST:PORT; repeatable
    #[arg(short, long, value_name = "SOURCE", value_hint = ValueHint::AnyPath)]
    inventory: Vec<String>,
    /// Hosts with no inventory, such as ops@web[01:20]:2222,db1
    #[arg(short = 'H', long, value_name = "LIST", value_hint = ValueHint::Hostname)]
    hosts: Vec<String>,
}

impl InventoryFlags {
    pub fn apply(self, options: &mut Options) {
        options.inventories = self.inventory;
        options.hosts = self.hosts;
    }
}

/// Where the hosts come from, and which of them to keep.
#[derive(Debug, Args)]
#[command(next_help_heading = "Hosts")]
pub struct HostFlags {
    #[command(flatten)]
    inventory: InventoryFlags,
    /// Keep only these hosts; @FILE reads names
    #[arg(short = 'l', long, visible_alias = "limit", value_name = "SELECTOR")]
    only: Vec<String>,
    /// Leave out these hosts; @FILE reads names
    #[arg(long, value_name = "SELECTOR")]
    skip: Vec<String>,
}

impl HostFlags {
    pub fn apply(self, options: &mut Options) {
        self.inventory.apply(options);
        options.only = self.only;
        options.skip = self.skip;
    }
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Steps")]
pub struct StepFlags {
    /// Run only the steps with these ids
    #[arg(long, value_name = "ID,…", value_delimiter = ',', value_parser = name)]
    steps: Vec<String>,
    /// Leave out the steps with these ids
    #[arg(long, value_name = "ID,…", value_delimiter = ',', value_parser = name)]
    skip_steps: Vec<String>,
    /// Run only the steps with these tags
    #[arg(long, value_name = "TAG,…", value_delimiter = ',', value_parser = name)]
    tags: Vec<String>,
}

impl StepFlags {
    pub fn apply(self, options: &mut Options) {
        options.steps = self.steps;
        options.skip_steps = self.skip_steps;
        options.tags = self.tags;
    }
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Limits")]
pub struct LimitFlags {
    /// How many hosts may have a task running [default: 64]
    #[arg(short, long, value_name = "N", value_parser = at_least_one)]
    concurrency: Option<u32>,
    /// How many hosts may fail before the run winds down: 2 or 5%
    #[arg(long, value_name = "N", value_parser = amount)]
    max_failures: Option<String>,
}

impl LimitFlags {
    pub fn apply(self, options: &mut Options) {
        options.concurrency = self.concurrency.map(|hosts| hosts as usize);
        options.max_failures = self.max_failures;
    }
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Connection")]
pub struct ConnectionFlags {
    /// The user to log in as
    #[arg(short, long, value_hint = ValueHint::Username, value_parser = name)]
    user: Option<String>,
    /// The private key to log in with
    #[arg(long, value_name = "FILE", alias = "private-key")]
    key: Option<PathBuf>,
    /// Read this in place of ~/.ssh/config
    #[arg(short = 'F', long, value_name = "FILE")]
    ssh_config: Option<PathBuf>,
    /// Trust and record the key of a host that has none on record
    #[arg(long)]
    accept_new: bool,
    /// How long connecting and logging in may take
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    connect_timeout: Option<Duration>,
    /// How long to try to get back to a host that was lost [default: 60s]
    #[arg(long, value_name = "DURATION", value_parser = duration_or_zero)]
    reconnect_timeout: Option<Duration>,
    /// Ask for the password to log in with
    #[arg(short = 'k', long)]
    pub ask_pass: bool,
}

impl ConnectionFlags {
    /// Also asks for the password, if the flags call for it.
    pub fn apply(self, options: &mut Options, console: &Console) -> Result<(), Refusal> {
        options.user = self.user;
        options.key = self.key;
        options.ssh_config = self.ssh_config;
        options.accept_new = self.accept_new;
        options.connect_timeout = self.connect_timeout;
        options.reconnect_timeout = self.reconnect_timeout;
        if self.ask_pass {
            let instead = "use a key or an agent, or set `sortie_password` in the inventory";
            options.password = Some(ask(console, "SSH password: ", "--ask-pass", instead)?.into());
        }
        Ok(())
    }
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Connection")]
pub struct SudoFlags {
    /// Ask for sudo's password; else it is $SORTIE_SUDO_PASSWORD
    #[arg(short = 'K', long, alias = "ask-become-pass")]
    pub ask_sudo_pass: bool,
}

impl SudoFlags {
    pub fn apply(self, options: &mut Options, console: &Console) -> Result<(), Refusal> {
        if self.ask_sudo_pass {
            let instead = "put the password in SORTIE_SUDO_PASSWORD instead";
            let password = ask(console, "sudo password: ", "--ask-sudo-pass", instead)?;
            options.sudo_password = Some(password.into());
        }
        Ok(())
    }
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Ansible Vault")]
pub struct VaultFlags {
    /// A file that holds a password, or a program that prints it; repeatable
    #[arg(long, value_name = "FILE", alias = "vault-pass-file")]
    vault_password_file: Vec<PathBuf>,
    /// The same with a label, as in prod@FILE or prod@prompt; repeatable
    #[arg(long, value_name = "LABEL@FILE", value_parser = name)]
    vault_id: Vec<String>,
    /// Ask for the password
    #[arg(short = 'J', long, alias = "ask-vault-password")]
    ask_vault_pass: bool,
}

impl VaultFlags {
    pub fn asks(&self) -> bool {
        self.ask_vault_pass || self.vault_id.iter().any(|id| split_vault_id(id).1 == PROMPT)
    }

    pub fn apply(self, options: &mut Options, console: &Console) -> Result<(), Refusal> {
        options.vault_password_files = self.vault_password_file;
        for id in self.vault_id.into_iter().chain(self.ask_vault_pass.then(|| PROMPT.to_owned())) {
            let (label, PROMPT) = split_vault_id(&id) else {
                options.vault_ids.push(id);
                continue;
            };
            let prompt = label.map_or("Vault password: ".to_owned(), |label| {
                format!("Vault password ({label}): ")
            });
            let flag = if self.ask_vault_pass { "--ask-vault-pass" } else { "--vault-id" };
            let password = ask(console, &prompt, flag, "use --vault-password-file instead")?;
            options.vault_passwords.push((label.map(str::to_owned), password.trim().into()));
        }
        Ok(())
    }
}

fn ask(console: &Console, prompt: &str, flag: &str, instead: &str) -> Result<String, Refusal> {
    match console.ask_secret(prompt) {
        SecretAnswer::Given(password) => Ok(password),
        SecretAnswer::Interrupted => console.exit(Exit::Interrupted),
        SecretAnswer::Declined => {
            let message = format!("`{flag}` was given no password");
            Err(Diagnostic::error("usage::no_password", message).help(instead).into())
        }
        SecretAnswer::NoTerminal => {
            let message = format!("`{flag}` needs a terminal to ask at");
            Err(Diagnostic::error("usage::no_terminal", message).help(instead).into())
        }
    }
}

/// It is checked later, since an error here would quote a URL's password.
pub fn journal(text: &str) -> Result<Password, String> {
    Ok(text.into())
}

/// Parses `name=value`.
pub fn param(word: &str) -> Result<(String, String), String> {
    match word.split_once('=') {
        Some((name, value)) if !name.is_empty() => Ok((name.to_owned(), value.to_owned())),
        _ => Err("a param is written name=value".to_owned()),
    }
}

/// Whether a word that could also be a path or an id is meant as `name=value`.
pub fn is_param(word: &str) -> bool {
    word.split_once('=').is_some_and(|(name, _)| !name.is_empty() && !name.contains(['/', '.']))
}

/// Parses a duration above zero. A bare number is seconds, as in OpenSSH.
pub fn duration(text: &str) -> Result<Duration, String> {
    match duration_or_zero(text)? {
        Duration::ZERO => Err("it must be more than zero".to_owned()),
        duration => Ok(duration),
    }
}

pub fn duration_or_zero(text: &str) -> Result<Duration, String> {
    sortie_plan::parse_duration(text).map_err(|error| error.to_string())
}

pub fn at_least_one(text: &str) -> Result<u32, String> {
    let number = text.parse().ok().filter(|&number| number > 0);
    number.ok_or_else(|| "it must be a whole number, 1 or more".to_owned())
}

fn amount(text: &str) -> Result<String, String> {
    text.parse::<Amount>().map(|_| text.to_owned()).map_err(|error| error.to_string())
}

/// Rejects an empty name, so that an unset shell variable is not taken to mean "no filter".
pub fn name(text: &str) -> Result<String, String> {
    match text.trim() {
        "" => Err("it is empty".to_owned()),
        name => Ok(name.to_owned()),
    }
}
