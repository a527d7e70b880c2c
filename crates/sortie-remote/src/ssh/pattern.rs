//! OpenSSH's patterns: `*` and `?`, and lists in which `!` excludes.

/// Whether `pattern` matches all of `text`.
pub(super) fn matches(pattern: &str, text: &str) -> bool {
    let (pattern, text) = (pattern.as_bytes(), text.as_bytes());
    let (mut in_pattern, mut in_text) = (0, 0);
    // Only the last star ever needs to take more, so there is no exponential case.
    let mut last_star = None;
    while let Some(byte) = text.get(in_text) {
        match (pattern.get(in_pattern), last_star) {
            (Some(b'*'), _) => {
                in_pattern += 1;
                last_star = Some((in_pattern, in_text));
            }
            (Some(wanted), _) if wanted == byte || *wanted == b'?' => {
                in_pattern += 1;
                in_text += 1;
            }
            (_, Some((after_star, taken))) => {
                (in_pattern, in_text) = (after_star, taken + 1);
                last_star = Some((in_pattern, in_text));
            }
            (_, None) => return false,
        }
    }
    pattern.iter().skip(in_pattern).all(|byte| *byte == b'*')
}

/// Whether any of `patterns` matches `text`, and no pattern that starts with `!` does.
pub(super) fn list_matches<'a>(patterns: impl IntoIterator<Item = &'a str>, text: &str) -> bool {
    let mut found = false;
    for pattern in patterns {
        match pattern.strip_prefix('!') {
            Some(excluded) if matches(excluded, text) => return false,
            Some(_) => {}
            None => found = found || matches(pattern, text),
        }
    }
    found
}
