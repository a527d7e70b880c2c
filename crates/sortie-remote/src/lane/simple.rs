//! Recognises commands that need none of a step's guards.
//!
//! Guarding output and a process tree takes four more programs per step. A standard utility that
//! prints a few lines and starts nothing needs none of them.

const BUILT_IN: [&str; 5] = ["echo", "true", "false", "test", "pwd"];
const UTILITIES: [&str; 11] = [
    "date", "hostname", "id", "ln", "mkdir", "nproc", "rmdir", "touch", "uname", "uptime", "whoami",
];
const LONGEST: usize = 4 << 10;

/// Whether `program` names such a utility.
pub(super) fn is_utility(program: &str) -> bool {
    let name = ["/bin/", "/usr/bin/"].iter().find_map(|folder| program.strip_prefix(folder));
    let name = name.unwrap_or(program);
    BUILT_IN.contains(&name) || UTILITIES.contains(&name)
}

/// If `script` is one call of such a utility, a line that makes it from the lane's own subshell.
pub(super) fn command(script: &str) -> Option<String> {
    let line = script.trim_matches([' ', '\n']);
    let program = line.split(' ').next()?;
    if line.len() > LONGEST || !is_utility(program) || !has_only_words(line) {
        return None;
    }
    Some(if BUILT_IN.contains(&program) { line.to_owned() } else { format!("exec {line}") })
}

/// True for words, quotes, redirections to files and variables that can't be the lane's.
fn has_only_words(line: &str) -> bool {
    let mut quote = None;
    line.char_indices().all(|(at, character)| match (quote, character) {
        (_, '\0') => false,
        (Some(open), _) if character == open => quote.take().is_some(),
        (None, '\'' | '"') => quote.replace(character).is_none(),
        (Some('\''), _) => true,
        (_, '$') => names_a_variable(&line[at + 1..]),
        (Some(_), _) => !matches!(character, '`' | '\\'),
        (None, _) => character.is_ascii_alphanumeric() || " -_./:=+,%@>~{}".contains(character),
    }) && quote.is_none()
}

/// Whether `text`, after a `$`, is `NAME` or `{NAME}`.
fn names_a_variable(text: &str) -> bool {
    let name = text.strip_prefix('{').unwrap_or(text);
    let after = name.trim_start_matches(|each: char| each.is_ascii_alphanumeric() || each == '_');
    name.starts_with(|first: char| first.is_ascii_alphabetic())
        && !name.starts_with("PPID")
        && (name.len() == text.len() || after.starts_with('}'))
}

#[cfg(test)]
mod tests {
    use super::command;

    #[test]
    fn one_call_of_a_utility_is_simple() {
        assert_eq!(command("true\n").unwrap(), "true");
        let line = r#"/bin/echo 'a; $(b)' "$C d" >> ${E}/f"#;
        assert_eq!(command(line).unwrap(), format!("exec {line}"));
    }

    #[test]
    fn anything_more_is_not() {
        for script in [
            "",
            "yes",
            "./echo",
            "/opt/bin/id",
            "A=1 id",
            "id; id",
            "id\nid",
            "id | id",
            "id &",
            "echo $(id)",
            "echo \"`id`\"",
            "echo $$",
            "echo $1",
            "echo $_text",
            "echo ${A:-b}",
            "echo 'a",
            "echo \"\\\"",
            "echo *",
            "echo >(id)",
            "echo a # b",
            "echo $PPID",
        ] {
            assert_eq!(command(script), None, "{script}");
        }
    }
}
