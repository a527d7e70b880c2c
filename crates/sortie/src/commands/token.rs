//! `sortie token`

use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use jiff::Timestamp;
use sortie_journal::{Role, Token};
use sortie_project::journal::project_of;
use sortie_project::paths::canonical;
use sortie_project::serve::PlanGlobs;
use sortie_text::{Style, local_time, one_line, table};
use sortie_web::Secret;

use crate::console::Console;
use crate::exit::{Exit, ExitResult};
use crate::flags::{self, JournalFlag};

const EXAMPLES: &str = "\
Examples:
  sortie token create ci --role operator --plan plans/deploy.yaml --expires 30d
  sortie token list
  sortie token revoke ci";

/// Manage the bearer tokens that `sortie serve` accepts
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// Make a token and print it; only its hash is stored
    #[command(after_help = EXAMPLES)]
    Create(Create),
    /// List the tokens, without their secrets
    #[command(after_help = EXAMPLES)]
    List {
        /// Print a JSON document
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        journal: JournalFlag,
    },
    /// End a token at once
    #[command(after_help = EXAMPLES)]
    Revoke {
        /// The token's name
        name: String,
        #[command(flatten)]
        journal: JournalFlag,
    },
}

#[derive(Debug, clap::Args)]
struct Create {
    /// Its runs and approvals are recorded as NAME@token
    #[arg(value_parser = name)]
    name: String,
    /// What it may do; give several for several roles
    #[arg(long, required = true, value_delimiter = ',', value_parser = role())]
    role: Vec<Role>,
    /// Only for these plans: a name, a folder or a glob [default: all]
    #[arg(long, value_name = "GLOB", value_parser = glob)]
    plan: Vec<String>,
    /// How long it lasts, or `never`
    #[arg(long, value_name = "DURATION", default_value = "90d", value_parser = lifetime)]
    expires: std::option::Option<Duration>,
    #[command(flatten)]
    journal: JournalFlag,
}

fn name(text: &str) -> Result<String, &'static str> {
    let is_plain = text.chars().all(|it| it.is_ascii_alphanumeric() || "-_.".contains(it));
    let is_valid = is_plain && (1..=64).contains(&text.len());
    is_valid.then(|| text.to_owned()).ok_or("it must have 1 to 64 letters, digits and `-_.`")
}

fn role() -> impl TypedValueParser<Value = Role> {
    PossibleValuesParser::new(["viewer", "operator", "approver"])
        .try_map(|word| serde_json::from_value(word.into()))
}

fn glob(text: &str) -> Result<String, String> {
    let glob = flags::name(text)?;
    PlanGlobs::try_from(vec![glob.clone()]).map(|_| glob).map_err(|error| error.to_string())
}

fn lifetime(text: &str) -> Result<Option<Duration>, String> {
    (text != "never").then(|| flags::duration(text)).transpose()
}

impl Arguments {
    pub fn run(self, console: &Console) -> ExitResult {
        match self.command {
            Command::Create(arguments) => return arguments.run(console),
            Command::List { json, journal } => match journal.open()?.credentials().tokens()? {
                tokens if json => console.document(&tokens),
                tokens if tokens.is_empty() => console.remark("No tokens yet."),
                tokens => console.result(&describe(&tokens)),
            },
            Command::Revoke { name, journal } => {
                journal.open()?.credentials().revoke_token(&name)?;
                console.remark(&format!("Revoked {}.", one_line(&name)));
            }
        }
        Ok(Exit::Ok)
    }
}

impl Create {
    fn run(self, console: &Console) -> ExitResult {
        let journal = sortie_project::journal::open(&self.journal.options(), None)?;
        let (secret, now) = (Secret::generate()?, Timestamp::now());
        // The journal counts whole seconds.
        let end =
            |lifetime| Timestamp::from_second(now.checked_add(lifetime).ok()?.as_second() + 1).ok();
        let token = Token {
            name: self.name,
            roles: self.role,
            plans: Some(self.plan).filter(|globs| !globs.is_empty()),
            project: project_of(&canonical(".".as_ref()), None)?.map(|project| project.name),
            created_by: journal.operator().to_string(),
            created_at: now,
            expires_at: self.expires.and_then(end),
        };
        journal.credentials().add_token(&secret.hash(), &token)?;
        console.result(&secret.0);
        console.remark(&format!(
            "This is the only time that the token is shown. It expires: {}.",
            expiry(&token)
        ));
        Ok(Exit::Ok)
    }
}

fn expiry(token: &Token) -> String {
    match token.expires_at {
        None => "never".to_owned(),
        Some(at) if at <= Timestamp::now() => Style::Red.paint("expired"),
        Some(at) => local_time(at),
    }
}

fn describe(tokens: &[Token]) -> String {
    let heading = ["NAME", "ROLES", "PROJECT", "PLANS", "EXPIRES", "CREATED BY"]
        .map(|it| Style::Dim.paint(it));
    let row = |token: &Token| {
        vec![
            one_line(&token.name),
            token.roles.iter().map(Role::to_string).collect::<Vec<_>>().join(", "),
            token.project.as_deref().map_or("any".to_owned(), one_line),
            token.plans.as_ref().map_or("all".to_owned(), |globs| one_line(&globs.join(", "))),
            expiry(token),
            one_line(&token.created_by),
        ]
    };
    table(&[heading.to_vec()].into_iter().chain(tokens.iter().map(row)).collect::<Vec<_>>())
}
