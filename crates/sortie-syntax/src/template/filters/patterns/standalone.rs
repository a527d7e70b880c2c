//! Regular expressions outside templates, with the syntax of the `regex_replace` filter.

use super::{Pattern, expand, range};
use crate::template::Dialect;

#[derive(Clone, Debug)]
pub struct Regex(Pattern);

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct RegexError(String);

impl From<minijinja::Error> for RegexError {
    fn from(error: minijinja::Error) -> Self {
        Self(error.detail().unwrap_or_default().to_owned())
    }
}

impl Regex {
    /// With `is_multiline`, `^` and `$` match at each line.
    pub fn new(pattern: &str, is_multiline: bool) -> Result<Self, RegexError> {
        Ok(Self(Pattern::new(Dialect::Sortie, pattern, [None, Some(is_multiline.into())], "")?))
    }

    pub fn is_match(&self, text: &str) -> Result<bool, RegexError> {
        Ok(self.0.matches(text).next().transpose()?.is_some())
    }

    /// Fills the groups of the first match into `with`, if there is a match.
    pub fn fill(&self, text: &str, with: &str) -> Result<Option<String>, RegexError> {
        let first = self.0.matches(text).next().transpose()?;
        Ok(first.map(|found| expand(Dialect::Sortie, with, &self.0, &found)).transpose()?)
    }

    /// Replaces every match, unless the result would have more than `longest` bytes.
    pub fn replace(&self, text: &str, with: &str, longest: usize) -> Result<String, RegexError> {
        let (mut replaced, mut done) = (String::new(), 0);
        for found in self.0.matches(text) {
            let found = found?;
            replaced += text.get(done..range(&found).start).unwrap_or_default();
            replaced += &expand(Dialect::Sortie, with, &self.0, &found)?;
            done = range(&found).end;
            if replaced.len() > longest {
                return Err(RegexError(format!("the result would have over {longest} bytes")));
            }
        }
        Ok(replaced + &text[done..])
    }
}
