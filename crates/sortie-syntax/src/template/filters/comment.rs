//! The `comment` filter.

use minijinja::{Error, State, Value};

use super::{Bound, Given, invalid, text_of};
use crate::template::environment::Library;
use crate::template::hooks::charge;

#[rustfmt::skip]
const ARGUMENTS: [&str; 9] = [
    "style", "decoration", "beginning", "end", "prefix", "prefix_count", "postfix", "postfix_count", "newline",
];

pub(super) fn register(library: &mut Library) {
    library.filter_with("comment", ARGUMENTS, comment);
}

fn comment(state: &mut State, input: &Value, arguments: Bound<9>) -> Result<String, Error> {
    let [style, decoration, beginning, end, prefix, prefixes, postfix, postfixes, newline] =
        &arguments;
    let (opening, marker, closing) = match style.text()?.unwrap_or("plain") {
        "plain" => ("", "# ", ""),
        "erlang" => ("", "% ", ""),
        "c" => ("", "// ", ""),
        "cblock" => ("/*", " * ", " */"),
        "xml" => ("<!--", " - ", "-->"),
        _ => return Err(invalid("the styles of `comment` are plain, erlang, c, cblock and xml")),
    };
    let (marker, newline) = (decoration.text()?.unwrap_or(marker), newline.text()?.unwrap_or("\n"));
    let bare = marker.trim_end();
    let repeated = |line: &str, count: &Option<Value>| {
        let count = usize::try_from(count.integer()?.unwrap_or(1)).unwrap_or(0);
        charge(state, (line.len() + size_of::<String>()).saturating_mul(count))?;
        Ok::<_, Error>(vec![line.to_owned(); count])
    };

    let frame = |text: &str| (!text.is_empty()).then(|| text.to_owned());
    let mut lines = Vec::from_iter(frame(beginning.text()?.unwrap_or(opening)));
    match prefix.text()?.unwrap_or(bare) {
        "" => {}
        prefix => lines.extend(repeated(if prefix == newline { "" } else { prefix }, prefixes)?),
    }
    let body = text_of(input)?.replace(newline, &format!("{newline}{marker}"));
    // An empty line gets no space at its end.
    let (padded, trimmed) = (format!("{marker}{newline}"), format!("{bare}{newline}"));
    lines.push(format!("{marker}{body}").replace(&padded, &trimmed));
    lines.extend(repeated(postfix.text()?.unwrap_or(bare), postfixes)?);
    lines.extend(frame(end.text()?.unwrap_or(closing)));
    Ok(lines.join(newline))
}
