//! A named job among the lines of a crontab.

use crate::edit::{Edit, Lines};
use crate::error::ActionError;
use crate::files::PathState;

/// Ansible's marker counts too, so that its jobs are taken over and not doubled.
const MARKERS: [&str; 2] = ["# sortie: ", "#Ansible: "];

pub(super) struct Job {
    pub name: String,
    /// The fields before the command, and the command. It is `None` if the job is to go.
    pub wanted: Option<(String, String)>,
}

/// cron ends a command at a `%`, unless a backslash comes before it.
fn escape_percent(command: &str) -> String {
    let (mut escaped, mut follows_backslash) = (String::new(), false);
    for character in command.chars() {
        escaped.extend((character == '%' && !follows_backslash).then_some('\\'));
        escaped.push(character);
        follows_backslash = character == '\\' && !follows_backslash;
    }
    escaped
}

/// A job that has been commented out counts too.
fn is_job(line: &str) -> bool {
    line.trim_start_matches(['#', ' ', '\t'])
        .starts_with(|c: char| c.is_ascii_digit() || "*@".contains(c))
}

impl Job {
    /// BusyBox's cron gives `%` no meaning, and so needs no `escapes`.
    pub fn put(&self, lines: &mut Lines, escapes: bool) {
        let is_marker = |line: &str| {
            MARKERS.iter().any(|it| line.trim_end().strip_prefix(it) == Some(&self.name))
        };
        let with_job =
            |lines: &Lines, at: usize| at + 1 + usize::from(lines.get(at + 1).is_some_and(is_job));
        let mut markers = lines.find(is_marker);
        let kept = self.wanted.as_ref().and_then(|_| markers.first().copied());
        markers.retain(|&at| Some(at) != kept);
        for &at in markers.iter().rev() {
            lines.splice(at..with_job(lines, at), []);
        }
        let Some((times, command)) = &self.wanted else { return };
        let line =
            format!("{times} {}", if escapes { escape_percent(command) } else { command.clone() });
        let marker = format!("{}{}", MARKERS[0], self.name);
        let is_unnamed = |&at: &usize| {
            let above = at.checked_sub(1).and_then(|above| lines.get(above)).unwrap_or_default();
            !MARKERS.iter().any(|marker| above.starts_with(marker))
        };
        match (kept, lines.find(|other| other == line).into_iter().find(is_unnamed)) {
            (Some(at), _) => lines.splice(at + 1..with_job(lines, at), [&*line]),
            (None, Some(at)) => lines.splice(at..at, [&*marker]),
            (None, None) => lines.splice(lines.count()..lines.count(), [&*marker, &*line]),
        }
    }
}

impl Edit for Job {
    fn apply(&self, _: &PathState, lines: &mut Lines) -> Result<(), ActionError> {
        self.put(lines, true);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn edited(table: &str, command: Option<&str>) -> String {
        let wanted = command.map(|command| ("@daily".to_owned(), command.to_owned()));
        let mut lines = Lines::new(table.as_bytes());
        Job { name: "a".to_owned(), wanted }.put(&mut lines, true);
        String::from_utf8(lines.to_bytes()).unwrap()
    }

    #[test]
    fn a_job_is_found_by_its_marker_or_else_by_its_line() {
        let ours = "# sortie: a\n@daily x\n";
        for table in
            ["", "@daily x\n", "# sortie: a\n", "# sortie: a\n#1 * * * * y\n", &ours.repeat(2)]
        {
            assert_eq!(edited(table, Some("x")), ours, "{table}");
        }
        assert_eq!(edited("#Ansible: a\n@hourly y\n", Some("x")), "#Ansible: a\n@daily x\n");
        assert_eq!(
            edited("# sortie: b\n@daily x\n", Some("x")),
            format!("# sortie: b\n@daily x\n{ours}")
        );
        assert_eq!(
            edited("# sortie: a\nA=1\n# sortie: ab\n@daily x\n", None),
            "A=1\n# sortie: ab\n@daily x\n"
        );
    }

    #[test]
    fn a_percent_sign_is_escaped_once() {
        assert_eq!(escape_percent(r"date +%F\%T \\%"), r"date +\%F\%T \\\%");
    }
}
