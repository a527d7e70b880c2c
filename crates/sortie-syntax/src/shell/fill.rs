//! Quotes each value to suit its hole.

use super::layout::{Bare, ExtraQuoting, FillError, Hole, Quoting, ScriptLayout, TextEdit};
use super::{
    HOLE, escape_double, escape_here_document, escape_single, is_plain,
    is_syntax_in_command_position, quote, scan, single_quoted,
};

/// A value to insert into a script.
#[derive(Debug)]
pub(crate) struct Insert {
    pub text: String,
    /// The words that the value gives outside quotes, unless it gives `text` as one word.
    pub words: Option<Vec<String>>,
}

impl Insert {
    fn words(&self) -> &[String] {
        self.words.as_deref().unwrap_or(std::slice::from_ref(&self.text))
    }
}

/// Fills each hole of `code` with one of `values`. An error includes the index of the value that caused it.
pub(crate) fn fill(code: &str, values: &[&Insert]) -> Result<String, (usize, FillError)> {
    let layout = scan(code);
    let vanishes = |index: usize| {
        values[index].words().is_empty()
            && matches!(
                layout.holes[index].quoting,
                Quoting::Bare(Bare { alone: true, one_word: false, .. })
            )
    };
    if !(0..values.len()).any(vanishes) {
        return fill_holes(code, layout, values);
    }
    // When a word disappears, the next word may become the command, so the script is scanned again.
    let (gone, kept): (Vec<usize>, Vec<usize>) =
        (0..values.len()).partition(|&index| vanishes(index));
    let blank = |&index: &usize| {
        let offset = layout.holes[index].offset;
        let is_apart = offset == 0 || code[..offset].ends_with([' ', '\t', '\n']);
        TextEdit {
            range: offset..offset + 1,
            text: if is_apart { String::new() } else { " ".to_owned() },
        }
    };
    let code = apply(String::new(), code, gone.iter().map(blank).collect());
    let values: Vec<&Insert> = kept.iter().map(|&index| values[index]).collect();
    fill_holes(&code, scan(&code), &values).map_err(|(index, error)| (kept[index], error))
}

fn fill_holes(
    code: &str,
    layout: ScriptLayout,
    values: &[&Insert],
) -> Result<String, (usize, FillError)> {
    let ScriptLayout { holes, here_documents, repairs: mut edits, .. } = layout;
    let mut by_variable = vec![false; holes.len()];
    for document in &here_documents {
        let inside = document.hole_indices(&holes);
        if !inside.is_empty()
            && !document.can_hold(code, &holes[inside.clone()], &values[inside.clone()])
        {
            by_variable[inside].fill(true);
        }
    }
    for document in here_documents.iter().filter(|document| !document.expands) {
        if by_variable[document.hole_indices(&holes)].contains(&true) {
            document.make_expanding(code, &mut edits);
        }
    }

    let mut variables = Variables::default();
    for (index, (hole, value)) in holes.iter().zip(values).enumerate() {
        check(hole, value).map_err(|error| (index, error))?;
        let text =
            if by_variable[index] { variables.refer(hole, value) } else { spell(hole, value) };
        edits.push(TextEdit { range: hole.offset..hole.offset + 1, text });
    }
    Ok(apply(variables.assignments, code, edits))
}

fn check(hole: &Hole, value: &Insert) -> Result<(), FillError> {
    match hole.quoting {
        Quoting::Refused(error) => Err(error),
        _ if value.text.contains(HOLE) || value.words().iter().any(|word| word.contains(HOLE)) => {
            Err(FillError::Nul)
        }
        _ if hole.evaluated && !is_inert(hole, value) => Err(FillError::Evaluated),
        _ if hole.integer_only && !is_integer(&value.text) => Err(FillError::NotAnInteger),
        Quoting::Comment if value.text.contains('\n') => Err(FillError::LineBreakInComment),
        Quoting::Bare(bare) if bare.one_word && value.words().len() > 1 => {
            Err(FillError::SeveralWords)
        }
        _ => Ok(()),
    }
}

/// Whether a second shell would read the value as the same text.
fn is_inert(hole: &Hole, value: &Insert) -> bool {
    let is_special =
        |it: char| it.is_ascii() && !it.is_alphanumeric() && !"_-./:@%+,=".contains(it);
    match hole.quoting {
        Quoting::Bare(_) => !value.words().iter().any(|word| word.contains(is_special)),
        _ => {
            let quoted: Vec<_> = value.words().iter().map(|word| quote(word)).collect();
            !value.text.contains(is_special) || value.text == quoted.join(" ")
        }
    }
}

fn is_integer(text: &str) -> bool {
    let digits = text.strip_prefix('-').unwrap_or(text);
    !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit())
}

fn spell(hole: &Hole, value: &Insert) -> String {
    match hole.quoting {
        Quoting::Bare(bare) => join_words(value, |word| bare_word(word, bare.extra_quoting)),
        Quoting::Single => escape_single(&value.text),
        // Bash uses these two characters as markers, and doubles them in an array if they are in double quotes.
        Quoting::Double if value.text.contains(['\u{1}', '\u{7f}']) => {
            format!("\"{}\"", single_quoted(&value.text))
        }
        Quoting::Double => escape_double(&value.text),
        Quoting::HereDocument { expands: true } => escape_here_document(&value.text),
        Quoting::HereDocument { expands: false } | Quoting::Comment => value.text.clone(),
        Quoting::Refused(_) => String::new(),
    }
}

fn join_words(value: &Insert, spell: impl FnMut(&str) -> String) -> String {
    match value.words() {
        [] => "''".to_owned(),
        words => words.iter().map(String::as_str).map(spell).collect::<Vec<_>>().join(" "),
    }
}

fn bare_word(word: &str, extra_quoting: ExtraQuoting) -> String {
    let needs_quotes = match extra_quoting {
        ExtraQuoting::None => false,
        ExtraQuoting::KeywordsAndAssignments => is_syntax_in_command_position(word),
        ExtraQuoting::AllButNumbers => !word.bytes().all(|byte| byte.is_ascii_digit()),
        ExtraQuoting::All => true,
    };
    if needs_quotes || !is_plain(word) { single_quoted(word) } else { word.to_owned() }
}

/// Values that the script assigns to variables at its top, and reads where they are needed.
#[derive(Default)]
struct Variables {
    assignments: String,
    count: usize,
}

impl Variables {
    fn refer(&mut self, hole: &Hole, value: &Insert) -> String {
        match hole.quoting {
            Quoting::Bare(_) => join_words(value, |word| format!("\"{}\"", self.add(word))),
            Quoting::Single => format!("'\"{}\"'", self.add(&value.text)),
            _ => self.add(&value.text),
        }
    }

    fn add(&mut self, text: &str) -> String {
        self.count += 1;
        let name = format!("sortie_value_{}", self.count);
        self.assignments += &format!("{name}={}\n", single_quoted(text));
        format!("${{{name}}}")
    }
}

/// Applies the edits to `code`, and appends the result to `script`.
pub(super) fn apply(mut script: String, code: &str, mut edits: Vec<TextEdit>) -> String {
    edits.sort_by_key(|edit| (edit.range.start, edit.range.end));
    let mut done = 0;
    for edit in edits {
        script += code.get(done..edit.range.start).unwrap_or_default();
        script += &edit.text;
        done = done.max(edit.range.end);
    }
    script + &code[done..]
}
