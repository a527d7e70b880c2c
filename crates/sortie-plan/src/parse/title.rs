//! Makes the title that people see for a step.

use sortie_syntax::yaml::{Kind, Node};

use super::tags::is_raw;
use crate::Step;

const WIDTH: usize = 56;

pub(super) fn from_name(step: &mut Step, name: &Node) {
    let lines = name.as_str().unwrap_or_default().lines().map(str::trim);
    step.title = lines.filter(|line| !line.is_empty()).collect::<Vec<_>>().join(" ");
    step.title_is_template = is_template(name);
}

/// Makes a title such as "run: tar -xzf …" for a step with neither name nor id.
pub(super) fn from_action(step: &mut Step, action: &str, value: &Node) {
    let subject = subject(value);
    let mut lines = subject.lines().map(str::trim).filter(|line| !line.is_empty());
    let line = lines.next().unwrap_or_default();
    if line.is_empty() || matches!(action, "ping" | "reconnect" | "reboot") {
        step.title = action.to_owned();
        return;
    }
    let shown = beginning(line);
    let more = if shown.len() < line.len() || lines.next().is_some() { " …" } else { "" };
    step.title = format!("{action}: {}{more}", shown.trim_end());
    step.title_is_template = is_template(value);
}

/// The first [`WIDTH`] characters. If they end inside a short `{{ }}`, the rest of it is kept too.
fn beginning(line: &str) -> &str {
    let cut = line.char_indices().nth(WIDTH).map_or(line.len(), |(at, _)| at);
    let end_of_tag = |open: usize| Some(open + line[open..].find("}}")? + 2);
    let end = line[..cut].rfind("{{").and_then(end_of_tag);
    &line[..end.filter(|end| (cut..cut + WIDTH).contains(end)).unwrap_or(cut)]
}

/// Whether each `{{ }}` in the node can be evaluated on its own. A `{% %}` may change what it means.
fn is_template(node: &Node) -> bool {
    match &node.kind {
        Kind::Scalar(scalar) => !is_raw(node) && !scalar.text.contains("{%"),
        Kind::List(items) => items.iter().all(is_template),
        Kind::Map(_) => main_argument(node).is_none_or(|(_, value)| is_template(value)),
    }
}

fn subject(value: &Node) -> String {
    match &value.kind {
        Kind::Scalar(scalar) => scalar.text.to_string(),
        Kind::List(items) => items.iter().map(subject).collect::<Vec<_>>().join(" "),
        Kind::Map(_) => match main_argument(value) {
            Some(("ssh", _)) => "ssh".to_owned(),
            Some(("port", port)) => format!("port {}", subject(port)),
            Some((_, value)) => subject(value),
            None => String::new(),
        },
    }
}

/// The argument that says most about an action.
fn main_argument(arguments: &Node) -> Option<(&'static str, &Node)> {
    let keys =
        ["ssh", "name", "path", "dest", "src", "url", "that", "user", "port", "command", "current"];
    keys.into_iter().find_map(|key| Some((key, arguments.get(key)?)))
}
