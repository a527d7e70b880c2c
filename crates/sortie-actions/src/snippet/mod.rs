//! `snippet`: keeps a block of lines between two marker lines.

pub mod arguments;

use crate::action::Prepared;
use crate::edit::{Edit, EditFile, Lines, Position};
use crate::error::ActionError;
use crate::files::PathState;
use crate::step::StepContext;
use arguments::Arguments;

struct Snippet {
    begin: String,
    end: String,
    /// It is `None` if the block is to go.
    content: Option<String>,
    position: Position,
}

pub(crate) fn prepare(arguments: Arguments, _: &StepContext) -> Prepared {
    let Arguments { path, name, content, comment, state, position, writing } = arguments;
    let content = state.wanted("content", content)?;
    let comment = if comment.contains("%s") { comment } else { format!("{} %s", comment.trim()) };
    let [begin, end] = ["BEGIN", "END"]
        .map(|word| comment.trim().replace("%s", &format!("{word} {}", name.trim())));
    if begin.contains('\n') || name.trim().is_empty() {
        return Err(ActionError::new("`name` and `comment` must make one line"));
    }
    if content
        .iter()
        .flat_map(|it| it.text.lines())
        .any(|it| it.trim() == begin || it.trim() == end)
    {
        return Err(ActionError::new("`content` holds one of its own marker lines"));
    }
    let is_secret = content.as_ref().is_some_and(|content| content.is_secret);
    let edit = Snippet { begin, end, content: content.map(|content| content.text), position };
    Ok(Box::new(EditFile::new(edit, &path.text, writing, is_secret)?))
}

impl Edit for Snippet {
    fn apply(&self, host: &PathState, lines: &mut Lines) -> Result<(), ActionError> {
        let Self { begin, end, content, position } = self;
        let [begins, ends] = [begin, end].map(|marker| lines.find(|line| line.trim() == marker));
        match (&begins[..], &ends[..], content) {
            ([], [], None) => {}
            ([], [], Some(content)) => {
                let index = position.index(lines)?;
                lines.splice(
                    index..index,
                    [&**begin].into_iter().chain(content.lines()).chain([&**end]),
                );
            }
            (&[first], &[last], None) if first < last => lines.splice(first..last + 1, []),
            (&[first], &[last], Some(content)) if first < last => {
                if !(first + 1..last).filter_map(|index| lines.get(index)).eq(content.lines()) {
                    lines.splice(first + 1..last, content.lines());
                }
            }
            _ => {
                let path = host.path.display();
                let message =
                    format!("{path} does not have one `{begin}` with one `{end}` after it");
                return Err(ActionError::new(message)
                    .help("repair the markers by hand, so that no other lines are lost"));
            }
        }
        Ok(())
    }
}
