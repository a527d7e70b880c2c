//! The tokens and sign-ins that a server accepts. Only the hash of each secret is stored.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::audit::{self, Action, AuditEntry};
use crate::database::{Database, values};
use crate::encoding::encode;
use crate::error::JournalError;
use crate::event::Operator;

/// What somebody may do on a server. Every role may also view.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Viewer,
    Operator,
    Approver,
}

impl Role {
    pub const ALL: [Self; 3] = [Self::Viewer, Self::Operator, Self::Approver];
}

impl std::fmt::Display for Role {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Token {
    pub name: String,
    pub roles: Vec<Role>,
    /// Globs of the plans that it is for. None means all.
    pub plans: Option<Vec<String>>,
    /// Only this project's servers accept it. None means every server of the journal.
    pub project: Option<String>,
    pub created_by: String,
    pub created_at: Timestamp,
    pub expires_at: Option<Timestamp>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SignIn {
    pub operator: Operator,
    /// What the server watches. A server of other plans does not accept the sign-in.
    pub server: String,
    /// The OpenID provider that vouched for the user. None means that they had the server's own link.
    pub issuer: Option<String>,
    pub groups: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Credential {
    Token(Token),
    SignIn(SignIn),
}

pub struct Credentials<'a> {
    pub(crate) database: &'a dyn Database,
    /// Who makes the changes.
    pub(crate) user: String,
}

const INSERT: &str = "INSERT INTO sortie.credentials VALUES ($1, $2, $3, $4)";

impl Credentials<'_> {
    /// The credential with this hash, unless it has expired.
    pub fn find(&self, hash: &str) -> Result<Option<Credential>, JournalError> {
        let sql = "SELECT record FROM sortie.credentials WHERE hash = $1 AND expires_at > $2";
        let row = self.database.read()?.row(sql, values![hash, Timestamp::now().as_second()])?;
        row.map(|row| row.json(0)).transpose()
    }

    /// Every token by name, expired ones too.
    pub fn tokens(&self) -> Result<Vec<Token>, JournalError> {
        let sql = "SELECT record FROM sortie.credentials WHERE token != '' ORDER BY token";
        let mut tokens = Vec::new();
        for row in self.database.read()?.rows(sql, values![])? {
            if let Credential::Token(token) = row.json(0)? {
                tokens.push(token);
            }
        }
        Ok(tokens)
    }

    pub fn add_token(&self, hash: &str, token: &Token) -> Result<(), JournalError> {
        let db = self.database.write(&["tokens"])?;
        let taken = "SELECT hash FROM sortie.credentials WHERE token = $1";
        if db.row(taken, values![&*token.name])?.is_some() {
            return Err(JournalError::TokenExists(token.name.clone()));
        }
        let expires_at = token.expires_at.map_or(i64::MAX, Timestamp::as_second);
        let record = encode(&Credential::Token(token.clone()))?;
        db.execute(INSERT, values![hash, &*token.name, expires_at, record])?;
        audit::add(&*db, &self.entry(Action::CreateToken, token))?;
        db.commit(None)
    }

    pub fn revoke_token(&self, name: &str) -> Result<(), JournalError> {
        let db = self.database.write(&["tokens"])?;
        let sql =
            "DELETE FROM sortie.credentials WHERE token = $1 AND token != '' RETURNING record";
        let deleted = db.row(sql, values![name])?.map(|row| row.json(0)).transpose()?;
        let Some(Credential::Token(token)) = deleted else {
            return Err(JournalError::NoSuchToken(name.to_owned()));
        };
        audit::add(&*db, &self.entry(Action::RevokeToken, &token))?;
        db.commit(None)
    }

    fn entry(&self, action: Action, token: &Token) -> AuditEntry {
        let (detail, project) = (Some(token.name.clone()), token.project.clone());
        AuditEntry { detail, project, ..AuditEntry::new(&self.user, action) }
    }

    /// Also forgets the sign-ins that have expired.
    pub fn sign_in(&self, hash: &str, who: &SignIn, until: Timestamp) -> Result<(), JournalError> {
        let db = self.database.write(&[])?;
        let expired = "DELETE FROM sortie.credentials WHERE token = '' AND expires_at <= $1";
        db.execute(expired, values![Timestamp::now().as_second()])?;
        let record = encode(&Credential::SignIn(who.clone()))?;
        db.execute(INSERT, values![hash, "", until.as_second(), record])?;
        db.commit(None)
    }

    pub fn sign_out(&self, hash: &str) -> Result<(), JournalError> {
        let db = self.database.write(&[])?;
        db.execute("DELETE FROM sortie.credentials WHERE hash = $1 AND token = ''", values![hash])?;
        db.commit(None)
    }
}
