//! The `#jinja2:` line, with which a template changes how it is read.

use std::sync::Arc;

use crate::template::origin::TemplateSource;
use crate::template::rules::Rules;
use crate::{Diagnostic, Source, Span};

const START: &str = "#jinja2:";

pub(super) fn has_header(text: &str) -> bool {
    text.trim_start_matches('\u{feff}').starts_with(START)
}

/// sortie's own dialect would print the line, and ignore what it says.
pub(in crate::template) fn refuse_header(file: &Arc<Source>) -> Result<(), Diagnostic> {
    let Some(line) = file.text().lines().next().filter(|line| has_header(line)) else {
        return Ok(());
    };
    Err(Diagnostic::error(
        "template::unsupported",
        "only Ansible's dialect reads a `#jinja2:` line",
    )
    .at(&Span::new(file, 0..line.len()), "here")
    .help("give the `template` step `dialect: ansible`"))
}

pub(in crate::template) fn read_header(
    origin: &TemplateSource,
    rules: &mut Rules,
) -> Result<(), Diagnostic> {
    let Some(line) = origin.text().split_inclusive('\n').next().filter(|it| it.starts_with(START))
    else {
        return Ok(());
    };
    rules.header = line.len();
    apply(&line[START.len()..], rules).map_err(|problem| {
        Diagnostic::error("template::syntax", format!("bad `#jinja2:` line: {problem}"))
            .at(&origin.span(0..line.trim_end().len()), "here")
            .help("it looks like `#jinja2: trim_blocks: False, lstrip_blocks: True`")
    })
}

#[derive(Debug, thiserror::Error)]
enum HeaderError {
    #[error("`{0}` is not a name, a colon and a value")]
    NotPair(String),
    #[error("there is no setting `{0}`")]
    Unknown(String),
    #[error("`{0}` can't have this value")]
    BadValue(String),
    #[error("its delimiters can't be told apart")]
    Delimiters,
}

fn apply(settings: &str, rules: &mut Rules) -> Result<(), HeaderError> {
    let mut builder = rules.syntax.to_builder();
    let mut delimiters = [["{%", "%}"], ["{{", "}}"], ["{#", "#}"]];
    for setting in settings.split(',').map(str::trim) {
        let (name, value) =
            setting.split_once(':').ok_or_else(|| HeaderError::NotPair(setting.into()))?;
        let (name, value) = (name.trim(), value.trim());
        let bad = || HeaderError::BadValue(name.to_owned());
        let quoted =
            ['"', '\''].iter().find_map(|&quote| value.strip_prefix(quote)?.strip_suffix(quote));
        let text = || quoted.filter(|text| !text.is_empty()).ok_or_else(bad);
        // Python takes any text as true, even "False".
        let flag = || match value {
            "True" | "1" => Ok(true),
            "False" | "0" => Ok(false),
            _ => quoted.map(|text| !text.is_empty()).ok_or_else(bad),
        };
        match name {
            "trim_blocks" => _ = builder.trim_blocks(flag()?),
            "lstrip_blocks" => _ = builder.lstrip_blocks(flag()?),
            "keep_trailing_newline" => _ = builder.keep_trailing_newline(flag()?),
            "block_start_string" => delimiters[0][0] = text()?,
            "block_end_string" => delimiters[0][1] = text()?,
            "variable_start_string" => delimiters[1][0] = text()?,
            "variable_end_string" => delimiters[1][1] = text()?,
            "comment_start_string" => delimiters[2][0] = text()?,
            "comment_end_string" => delimiters[2][1] = text()?,
            "newline_sequence" => {
                rules.newline = match text()? {
                    r"\n" => "\n",
                    r"\r\n" => "\r\n",
                    _ => return Err(bad()),
                }
            }
            _ => return Err(HeaderError::Unknown(name.to_owned())),
        }
    }
    let [block, variable, comment] =
        delimiters.map(|[start, end]| (start.to_owned(), end.to_owned()));
    builder.block_delimiters(block.0, block.1).variable_delimiters(variable.0, variable.1);
    let syntax = builder.comment_delimiters(comment.0, comment.1).build();
    rules.syntax = syntax.map_err(|_| HeaderError::Delimiters)?;
    Ok(())
}
