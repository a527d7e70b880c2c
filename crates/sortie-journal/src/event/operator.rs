//! Who starts a run or answers it.

use std::fmt;

/// It prints as `role (account@machine)`, or without a role as `account@machine`.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Operator {
    /// `account@machine`, or the name by which a server knows a person or a token.
    pub user: String,
    /// The role in a shared journal.
    pub role: Option<String>,
}

impl Operator {
    pub fn account(&self) -> &str {
        self.user.rsplit_once('@').map_or(&self.user, |(account, _)| account)
    }

    /// The role, or else `account@machine`.
    pub fn name(&self) -> &str {
        self.role.as_ref().unwrap_or(&self.user)
    }

    /// A person is the same on every machine.
    pub fn is_same_person(&self, other: &Self) -> bool {
        match (&self.role, &other.role) {
            (Some(own), Some(other)) => own == other,
            (Some(role), None) => [role, self.account()].contains(&other.account()),
            (None, Some(_)) => other.is_same_person(self),
            (None, None) => self.account() == other.account(),
        }
    }
}

impl fmt::Display for Operator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.role {
            Some(role) => write!(f, "{role} ({})", self.user),
            None => f.write_str(&self.user),
        }
    }
}
