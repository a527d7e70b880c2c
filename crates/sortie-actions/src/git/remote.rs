//! The repository that a checkout comes from: its URL, and its refs.

use std::collections::BTreeMap;

use percent_encoding::percent_decode_str;
use sortie_plan::Content;

use crate::error::ActionError;

/// A URL without its credentials, which must reach no argv and no `.git/config`.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Remote {
    pub url: String,
    /// The scheme and the host that the credentials are for.
    pub origin: String,
    pub user: String,
    pub password: String,
}

impl Remote {
    pub fn new(repo: &Content) -> Self {
        let url = repo.text.trim();
        let split = || {
            let (scheme, rest) = url.split_once("://").filter(|(it, _)| it.starts_with("http"))?;
            let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
            // A user's name alone is a token if it is secret, and otherwise tells git whose password to look up.
            let (account, host) =
                authority.rsplit_once('@').filter(|(it, _)| it.contains(':') || repo.is_secret)?;
            let (user, password) = account.split_once(':').unwrap_or((account, ""));
            let [user, password] =
                [user, password].map(|it| percent_decode_str(it).decode_utf8_lossy().into_owned());
            Some(Self {
                url: format!("{scheme}://{host}{path}"),
                origin: format!("{scheme}://{host}"),
                user,
                password,
            })
        };
        split().unwrap_or_else(|| Self { url: url.to_owned(), ..Self::default() })
    }
}

/// What a step's `ref` stands for.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Target {
    /// The full name, unless the step names a commit.
    pub name: Option<String>,
    /// It is abbreviated if the step abbreviates it.
    pub commit: String,
}

/// Reads what `git ls-remote` or `git show-ref` prints. The keys are the names.
pub(super) fn refs(listing: &str) -> BTreeMap<&str, &str> {
    let pairs = listing.lines().filter(|line| !line.starts_with("ref: "));
    pairs
        .filter_map(|line| line.split_once(['\t', ' ']))
        .map(|(commit, name)| (name, commit))
        .collect()
}

pub(super) fn default_branch(listing: &str) -> Option<&str> {
    listing.lines().find_map(|line| line.strip_prefix("ref: ")?.strip_suffix("\tHEAD"))
}

pub(super) fn is_commit(text: &str, shortest: usize) -> bool {
    (shortest..=40).contains(&text.len()) && text.chars().all(|c| c.is_ascii_hexdigit())
}

impl Target {
    pub fn find(listing: &str, wanted: &str) -> Result<Self, ActionError> {
        let refs = refs(listing);
        let wanted = default_branch(listing).filter(|_| wanted == "HEAD").unwrap_or(wanted);
        let names = ["", "refs/heads/", "refs/tags/"].map(|prefix| format!("{prefix}{wanted}"));
        match names.iter().filter(|name| refs.contains_key(name.as_str())).collect::<Vec<_>>()[..] {
            [name] => {
                // An annotated tag is listed again with its commit.
                let commit =
                    refs.get(format!("{name}^{{}}").as_str()).unwrap_or(&refs[name.as_str()]);
                Ok(Self { name: Some(name.clone()), commit: (*commit).to_owned() })
            }
            [] if is_commit(wanted, 7) => {
                Ok(Self { name: None, commit: wanted.to_ascii_lowercase() })
            }
            [] => Err(ActionError::new(format!("the repository has no branch or tag `{wanted}`"))),
            _ => Err(ActionError::new(format!("`{wanted}` is both a branch and a tag"))
                .help(format!("write `refs/heads/{wanted}` or `refs/tags/{wanted}`"))),
        }
    }

    pub fn branch(&self) -> Option<&str> {
        self.name.as_deref()?.strip_prefix("refs/heads/")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_leave_the_url() {
        let remote =
            |text: &str, is_secret| Remote::new(&Content { text: text.to_owned(), is_secret });
        let Remote { url, origin, user, password } = remote("https://a:p%40s@h:1/x@y.git", false);
        assert_eq!(
            [url, origin, user, password],
            ["https://h:1/x@y.git", "https://h:1", "a", "p@s"]
        );
        assert_eq!(remote("https://token@h/x", true).url, "https://h/x");
        for url in ["https://alice@h/x", "git@h:x.git", "ssh://git@h/x", "/srv/a@b"] {
            assert_eq!(remote(url, false).url, url);
        }
    }

    #[test]
    fn a_ref_is_a_branch_a_tag_or_a_commit_and_never_two_of_them() {
        let listing = "ref: refs/heads/main\tHEAD\n1\tHEAD\n1\trefs/heads/main\n2\trefs/tags/v1\n3\trefs/tags/v1^{}\n\
                       4\trefs/heads/x\n5\trefs/tags/x\n6\trefs/heads/old/v2\n";
        let commit =
            |wanted| Target::find(listing, wanted).map(|it| it.commit).map_err(|it| it.to_string());
        assert_eq!(Target::find(listing, "HEAD").unwrap().branch(), Some("main"));
        assert_eq!(
            ["v1", "refs/tags/x", "ABCDEF1"].map(|it| commit(it).unwrap()),
            ["3", "5", "abcdef1"]
        );
        assert_eq!(commit("x").unwrap_err(), "`x` is both a branch and a tag");
        assert_eq!(commit("v2").unwrap_err(), "the repository has no branch or tag `v2`");
    }
}
