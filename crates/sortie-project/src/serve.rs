//! `[serve]` in `sortie.toml`: how a team signs in, and what each group may do.

use std::path::PathBuf;

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use serde::Deserialize;
use sortie_journal::Role;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Team {
    pub oidc: Oidc,
    #[serde(rename = "grant")]
    pub grants: Vec<Grant>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Oidc {
    pub issuer: Issuer,
    pub client_id: String,
    pub client_secret_file: Option<PathBuf>,
    /// The scopes to ask for, besides `openid`.
    #[serde(default = "default_scopes")]
    pub scopes: Vec<String>,
    #[serde(default = "default_name_claim")]
    pub name_claim: String,
    #[serde(default = "default_groups_claim")]
    pub groups_claim: String,
}

fn default_scopes() -> Vec<String> {
    vec!["email".to_owned(), "profile".to_owned()]
}

fn default_name_claim() -> String {
    "email".to_owned()
}

fn default_groups_claim() -> String {
    "groups".to_owned()
}

/// A provider's URL. Its answers decide who gets in, so they must come over TLS or from this machine.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Issuer(pub String);

impl TryFrom<String> for Issuer {
    type Error = &'static str;

    fn try_from(url: String) -> Result<Self, Self::Error> {
        let is_safe = url.parse().is_ok_and(|url| sortie_system::http::is_protected(&url));
        is_safe.then_some(Self(url)).ok_or("this must be an https:// URL, or http:// on loopback")
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Grant {
    pub group: String,
    pub role: Role,
    /// None means all plans.
    pub plans: Option<PlanGlobs>,
}

/// Globs of plans' names. `*` stays within a folder, and a folder's name stands for all below it.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Vec<String>")]
pub struct PlanGlobs(GlobSet);

impl TryFrom<Vec<String>> for PlanGlobs {
    type Error = globset::Error;

    fn try_from(globs: Vec<String>) -> Result<Self, Self::Error> {
        let mut set = GlobSetBuilder::new();
        for glob in &globs {
            let glob = glob.trim_start_matches("./").trim_end_matches('/');
            set.add(GlobBuilder::new(glob).literal_separator(true).build()?);
            set.add(GlobBuilder::new(&globset::escape(glob)).build()?);
            if !glob.contains(['*', '?', '[', '{']) && !glob.is_empty() {
                set.add(GlobBuilder::new(&format!("{glob}/**")).build()?);
            }
        }
        set.build().map(Self)
    }
}

impl PlanGlobs {
    pub fn matches(&self, plan: &str) -> bool {
        self.0.is_match(plan)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_glob_stays_in_its_folder_and_a_folder_stands_for_all_below_it() {
        for (glob, plan, expected) in [
            ("plans/*", "plans/a.yaml", true),
            ("plans/*", "plans/db/a.yaml", false),
            ("plans/**", "plans/db/a.yaml", true),
            ("./plans/", "plans/db/a.yaml", true),
            ("plans/web", "plans/web-db/a.yaml", false),
            ("plans/x[1].yaml", "plans/x[1].yaml", true),
            ("a.yaml", "plans/a.yaml", false),
            ("", "/plans/a.yaml", false),
        ] {
            let globs = PlanGlobs::try_from(vec![glob.to_owned()]).unwrap();
            assert_eq!(globs.matches(plan), expected, "{glob} on {plan}");
        }
    }
}
