//! Formats a plan as a graph, for Graphviz and Mermaid. Nodes are named by position, so that users' text is never an
//! identifier.

use sortie_review::{Review, StepReview};
use sortie_text::{fit, indent};

use super::wording;

const COLUMNS: usize = 60;

/// An arrow from a step to a step that waits for it.
struct Edge {
    from: usize,
    to: usize,
    is_barrier: bool,
}

fn edges(review: &Review) -> impl Iterator<Item = Edge> {
    let steps = review.steps.iter().enumerate();
    steps.flat_map(|(to, step)| {
        step.waits.iter().map(move |&(from, is_barrier)| Edge { from, to, is_barrier })
    })
}

/// Lists the steps of each group.
fn members(review: &Review) -> Vec<Vec<usize>> {
    let mut members = vec![Vec::new(); review.steps.len()];
    for (index, step) in review.steps.iter().enumerate() {
        step.parent_index.into_iter().for_each(|parent| members[parent].push(index));
    }
    members
}

fn label(step: &StepReview) -> Vec<String> {
    let title = match step.section.handler() {
        Some(handler) => format!("{handler}: {}", wording::title(step)),
        None => wording::title(step),
    };
    let barrier = (step.barrier && step.barriers.is_empty()).then(|| "barrier".to_owned());
    let lines = [title, wording::host_summary(step, COLUMNS - 10)]
        .into_iter()
        .chain(barrier)
        .chain(wording::conditions(step));
    lines.map(|line| fit(&line, COLUMNS)).collect()
}

/// Draws every step. For a group, `draw` also gets the text already drawn for its members.
fn nest(
    review: &Review,
    draw: impl Fn(usize, &StepReview, Option<String>) -> String,
) -> Vec<String> {
    let members = members(review);
    let mut drawn = vec![String::new(); review.steps.len()];
    for (index, step) in review.steps.iter().enumerate().rev() {
        let inner: Vec<String> =
            members[index].iter().map(|&member| std::mem::take(&mut drawn[member])).collect();
        drawn[index] =
            draw(index, step, (!inner.is_empty()).then(|| indent("  ", &inner.join("\n"))));
    }
    drawn.into_iter().filter(|text| !text.is_empty()).collect()
}

pub fn dot(review: &Review) -> String {
    let escape =
        |line: &String| line.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;");
    let mut lines = vec!["compound=true;".to_owned(), "node [shape=box];".to_owned()];
    lines.extend(nest(review, |index, step, inner| {
        let label = label(step).iter().map(escape).collect::<Vec<_>>().join("\\n");
        let style = if step.hosts.is_empty() { "dashed" } else { "solid" };
        match inner {
            Some(inner) => format!(
                "subgraph cluster_{index} {{\n  label=\"{label}\"; style={style};\n{inner}\n}}"
            ),
            None => format!("s{index} [label=\"{label}\", style={style}];"),
        }
    }));
    // An arrow must join two nodes, so an arrow to a group points at a step inside it and is clipped at the frame.
    let members = members(review);
    let innermost = |mut step: usize, pick: fn(&[usize]) -> Option<&usize>| {
        while let Some(&member) = pick(&members[step]) {
            step = member;
        }
        step
    };
    for Edge { from, to, is_barrier } in edges(review) {
        let frames = [("ltail", from), ("lhead", to)]
            .into_iter()
            .filter(|&(_, step)| !members[step].is_empty());
        let frames = frames.map(|(end, step)| format!("{end}=cluster_{step}"));
        let attributes: Vec<String> =
            frames.chain(is_barrier.then(|| "label=\" barrier\", style=bold".to_owned())).collect();
        let attributes = if attributes.is_empty() {
            String::new()
        } else {
            format!(" [{}]", attributes.join(", "))
        };
        lines.push(format!(
            "s{} -> s{}{attributes};",
            innermost(from, <[usize]>::last),
            innermost(to, <[usize]>::first)
        ));
    }
    format!("digraph plan {{\n{}\n}}", indent("  ", &lines.join("\n")))
}

pub fn mermaid(review: &Review) -> String {
    // Labels are read as both HTML and Markdown, so each character that is special in either becomes an entity.
    let escape = |line: &String| {
        let is_plain = |at: usize, character: char| match character {
            // These may begin a list, a rule or a link.
            '-' | '=' => at > 0,
            '.' | ')' if line[..at].bytes().all(|byte| byte.is_ascii_digit()) => false,
            '.' => !line[..at].ends_with("www"),
            '(' => !line[..at].ends_with(']'),
            _ => character.is_alphanumeric() || " ,/[])…".contains(character),
        };
        line.char_indices()
            .map(
                |(at, c)| {
                    if is_plain(at, c) { c.to_string() } else { format!("#{};", u32::from(c)) }
                },
            )
            .collect::<String>()
    };
    let mut lines = nest(review, |index, step, inner| {
        let label = |separator| label(step).iter().map(escape).collect::<Vec<_>>().join(separator);
        match inner {
            // A subgraph has room for one line.
            Some(inner) => {
                format!("subgraph s{index} [\"{}\"]\n  direction TB\n{inner}\nend", label(" · "))
            }
            None => format!("s{index}[\"{}\"]", label("<br>")),
        }
    });
    for Edge { from, to, is_barrier } in edges(review) {
        lines.push(format!("s{from} {} s{to}", if is_barrier { "==>|barrier|" } else { "-->" }));
    }
    format!("flowchart TB\n{}", indent("  ", &lines.join("\n")))
}
