//! The patterns of `exclude`.

use std::path::Path;

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use sortie_syntax::shell::quote;

use crate::error::ActionError;

/// A glob is compiled by recursion, as deep as its braces go.
const LONGEST_PATTERN: usize = 1024;

/// The paths that `exclude` leaves alone, on the controller and on the host.
#[derive(Clone)]
pub struct Exclusions {
    pub(super) patterns: Vec<String>,
    any: GlobSet,
    folders: GlobSet,
    /// Alternatives for a test of find's, which keep it out of excluded folders. Only patterns without wildcards are
    /// here.
    pub(crate) pruned: String,
}

impl Exclusions {
    pub fn new(patterns: &[String]) -> Result<Self, ActionError> {
        let (mut any, mut folders) = (GlobSetBuilder::new(), GlobSetBuilder::new());
        let mut pruned = String::new();
        let invalid = |error| ActionError::new(format!("`exclude` has a bad pattern: {error}"));
        for pattern in patterns {
            if pattern.len() > LONGEST_PATTERN {
                let message = format!("`exclude` has a pattern of over {LONGEST_PATTERN} bytes");
                return Err(ActionError::new(message));
            }
            if pattern.ends_with('\n') {
                let message = "`exclude` has a pattern that ends in a newline";
                return Err(ActionError::new(message).help("write a YAML block as `>-`"));
            }
            let name = pattern.trim_end_matches('/');
            let anchored =
                name.contains('/').then(|| name.trim_start_matches("./").trim_start_matches('/'));
            let glob = anchored.map_or_else(|| format!("**/{name}"), str::to_owned);
            let glob = GlobBuilder::new(&glob).literal_separator(true).build().map_err(invalid)?;
            if pattern.ends_with('/') { &mut folders } else { &mut any }.add(glob);
            if !name.contains(['*', '?', '[', '{', '\\']) && !matches!(name, "" | ".") {
                pruned += &match anchored {
                    Some(path) => format!(" -o -path {}", quote(&format!("./{path}"))),
                    None => format!(" -o -name {}", quote(name)),
                };
            }
        }
        Ok(Self {
            patterns: patterns.to_vec(),
            any: any.build().map_err(invalid)?,
            folders: folders.build().map_err(invalid)?,
            pruned,
        })
    }

    pub fn cover(&self, path: &Path, is_folder: bool) -> bool {
        self.any.is_match(path) || (is_folder && self.folders.is_match(path))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_that_are_too_large_are_errors() {
        let nested = |depth| format!("{}b{}", "{a,".repeat(depth), "}".repeat(depth));
        let many = vec!["*?".repeat(500); 200];
        for patterns in [vec![nested(255)], vec![nested(100_000)], vec!["[".to_owned()], many] {
            let message = Exclusions::new(&patterns).err().unwrap().to_string();
            assert!(message.starts_with("`exclude` has a"), "{message}");
        }
    }
}
