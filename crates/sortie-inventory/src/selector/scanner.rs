//! Splits a selector's text into words, quoted texts and regexes.

use crate::pattern::is_ipv6;

pub(super) struct Scanner<'a> {
    text: &'a str,
    pub at: usize,
}

/// Whether a word may stop before this character.
fn is_boundary(character: char) -> bool {
    character.is_whitespace() || ",():".contains(character)
}

impl<'a> Scanner<'a> {
    pub(super) fn new(text: &'a str) -> Self {
        Scanner { text, at: 0 }
    }

    /// The remaining text, after skipping whitespace.
    pub(super) fn rest(&mut self) -> &'a str {
        let rest = self.text[self.at..].trim_start();
        self.at = self.text.len() - rest.len();
        rest
    }

    fn take(&mut self, length: usize) -> &'a str {
        self.at += length;
        &self.text[self.at - length..self.at]
    }

    pub(super) fn eat(&mut self, token: &str) -> bool {
        self.rest().starts_with(token) && !self.take(token.len()).is_empty()
    }

    pub(super) fn eat_keyword(&mut self, keyword: &str) -> bool {
        let after = self.rest().strip_prefix(keyword);
        after
            .is_some_and(|after| after.chars().next().is_none_or(|c| c.is_whitespace() || c == '('))
            && self.eat(keyword)
    }

    /// A name, a glob or a variable's path. Colons belong to it only in brackets or an IPv6 address.
    pub(super) fn word(&mut self) -> &'a str {
        let rest = self.rest();
        let is_address_part = |c: char| c.is_ascii_alphanumeric() || ":.%".contains(c);
        let longest_address = &rest[..rest.floor_char_boundary(64)];
        let run = longest_address.split(|c| !is_address_part(c)).next().unwrap_or_default();
        if let Some(address) =
            [Some(run), run.strip_suffix(':')].into_iter().flatten().find(|text| is_ipv6(text))
        {
            return self.take(address.len());
        }
        let mut in_brackets = false;
        let end = rest.find(|character| {
            in_brackets = (in_brackets || character == '[') && character != ']';
            !in_brackets && (is_boundary(character) || "=!<>&".contains(character))
        });
        self.take(end.unwrap_or(rest.len()))
    }

    /// The unquoted value of a condition. It may hold colons, as Puppet's `apache::mod` does.
    pub(super) fn value(&mut self) -> &'a str {
        let rest = self.rest();
        let ends = |&(at, character): &(usize, char)| match character {
            ':' => rest[at + 1..].starts_with(['&', '!']),
            _ => is_boundary(character),
        };
        self.take(rest.char_indices().find(ends).map_or(rest.len(), |(at, _)| at))
    }

    /// Text in single or double quotes, which has no escapes. `None` if it is not closed.
    pub(super) fn quoted(&mut self) -> Option<&'a str> {
        let (quote, rest) = self.rest().split_at_checked(1)?;
        let (inside, _) = rest.split_once(quote)?;
        self.take(inside.len() + 2);
        Some(inside)
    }

    /// The text between two slashes, unless more text follows, as in a path.
    pub(super) fn regex(&mut self) -> Option<&'a str> {
        let rest = self.rest().strip_prefix('/')?;
        let mut escaped = false;
        let length = rest.find(|character| {
            let closes = character == '/' && !escaped;
            escaped = character == '\\' && !escaped;
            closes
        })?;
        if !rest[length + 1..].chars().next().is_none_or(|next| is_boundary(next) || next == '[') {
            return None;
        }
        self.take(length + 2);
        Some(&rest[..length])
    }

    /// Reads Ansible's `~regex`, from after the tilde up to a space, a comma or one of Ansible's operators.
    pub(super) fn tilde_regex(&mut self) -> &'a str {
        let rest = self.rest();
        let mut depth = 0_usize;
        let ends = |&(at, character): &(usize, char)| {
            let outside = depth == 0;
            match character {
                '(' | '[' | '{' => depth += 1,
                ')' | ']' | '}' => depth = depth.saturating_sub(1),
                _ => {}
            }
            outside && character != '(' && is_boundary(character) && at > 0
        };
        self.take(rest.char_indices().find(ends).map_or(rest.len(), |(at, _)| at))
    }

    /// A position that directly follows a regex or a quoted name.
    pub(super) fn subscript(&mut self) -> &'a str {
        if self.text[self.at..].starts_with('[') { self.word() } else { "" }
    }
}
