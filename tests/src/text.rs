//! Text as it is written inside a test.

/// If `text` starts with a newline, removes that and the indentation that its lines share.
/// Any other text is left exactly as it is.
pub fn unindent(text: &str) -> String {
    let Some(body) = text.strip_prefix('\n') else { return text.to_owned() };
    let indentation = |line: &str| line.len() - line.trim_start_matches(' ').len();
    let lines = body.trim_end_matches(' ').split_inclusive('\n');
    let common = lines.clone().filter(|line| !line.trim().is_empty()).map(indentation).min();
    lines.map(|line| &line[indentation(line).min(common.unwrap_or(0))..]).collect()
}

#[cfg(test)]
mod tests {
    use super::unindent;

    #[test]
    fn only_a_block_is_unindented() {
        assert_eq!(unindent("\n    a:\n      - b\n\n    c\n  "), "a:\n  - b\n\nc\n");
        assert_eq!(unindent("  a\n  b "), "  a\n  b ");
    }
}
