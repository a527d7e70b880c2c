//! Spells each value for its place.

use super::layout::{Bare, Caution, Edit, Hole, Layout, Quoting, Refusal};
use super::{
    HOLE, escape_double, escape_here_document, escape_single, is_plain,
    is_syntax_in_command_position, quote, scan, single_quoted,
};

/// A value on its way into a script.
#[derive(Debug)]
pub(crate) struct Insert {
    pub text: String,
    /// What it gives outside quotes, if that isn't `text` as one word.
    pub words: Option<Vec<String>>,
}

impl Insert {
    fn words(&self) -> &[String] {
        self.words.as_deref().unwrap_or(std::slice::from_ref(&self.text))
    }
}

/// Fills the holes of `code` with `values`, one each. An error has the index of the value at fault.
pub(crate) fn fill(code: &str, values: &[&Insert]) -> Result<String, (usize, Refusal)> {
    let layout = scan(code);
    let vanishes = |index: usize| {
        values[index].words().is_empty()
            && matches!(
                layout.places[index].quoting,
                Quoting::Bare(Bare { alone: true, one_word: false, .. })
            )
    };
    if !(0..values.len()).any(vanishes) {
        return fill_places(code, layout, values);
    }
    // With a word gone the next one may be the command, so the script is read again without it.
    let (gone, kept): (Vec<usize>, Vec<usize>) =
        (0..values.len()).partition(|&index| vanishes(index));
    let blank = |&index: &usize| {
        let offset = layout.places[index].offset;
        let is_apart = offset == 0 || code[..offset].ends_with([' ', '\t', '\n']);
        Edit {
            range: offset..offset + 1,
            text: if is_apart { String::new() } else { " ".to_owned() },
        }
    };
    let code = apply(String::new(), code, gone.iter().map(blank).collect());
    let values: Vec<&Insert> = kept.iter().map(|&index| values[index]).collect();
    fill_places(&code, scan(&code), &values).map_err(|(index, refusal)| (kept[index], refusal))
}

fn fill_places(code: &str, layout: Layout, values: &[&Insert]) -> Result<String, (usize, Refusal)> {
    let Layout { places, here_documents, repairs: mut edits, .. } = layout;
    let mut by_variable = vec![false; places.len()];
    for document in &here_documents {
        let holes = document.holes(&places);
        if !holes.is_empty()
            && !document.can_hold(code, &places[holes.clone()], &values[holes.clone()])
        {
            by_variable[holes].fill(true);
        }
    }
    for document in here_documents.iter().filter(|document| !document.expands) {
        if by_variable[document.holes(&places)].contains(&true) {
            document.make_expanding(code, &mut edits);
        }
    }

    let mut variables = Variables::default();
    for (index, (place, value)) in places.iter().zip(values).enumerate() {
        check(place, value).map_err(|refusal| (index, refusal))?;
        let text =
            if by_variable[index] { variables.refer(place, value) } else { spell(place, value) };
        edits.push(Edit { range: place.offset..place.offset + 1, text });
    }
    Ok(apply(variables.assignments, code, edits))
}

fn check(place: &Hole, value: &Insert) -> Result<(), Refusal> {
    match place.quoting {
        Quoting::Refused(refusal) => Err(refusal),
        _ if value.text.contains(HOLE) || value.words().iter().any(|word| word.contains(HOLE)) => {
            Err(Refusal::Nul)
        }
        _ if place.evaluated && !is_inert(place, value) => Err(Refusal::Evaluated),
        _ if place.integer_only && !is_integer(&value.text) => Err(Refusal::NotAnInteger),
        Quoting::Comment if value.text.contains('\n') => Err(Refusal::LineBreakInComment),
        Quoting::Bare(bare) if bare.one_word && value.words().len() > 1 => {
            Err(Refusal::SeveralWords)
        }
        _ => Ok(()),
    }
}

/// Whether a second shell would read the value as the same text.
fn is_inert(place: &Hole, value: &Insert) -> bool {
    let is_special =
        |it: char| it.is_ascii() && !it.is_alphanumeric() && !"_-./:@%+,=".contains(it);
    match place.quoting {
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

fn spell(place: &Hole, value: &Insert) -> String {
    match place.quoting {
        Quoting::Bare(bare) => join_words(value, |word| bare_word(word, bare.caution)),
        Quoting::Single => escape_single(&value.text),
        // Bash uses these two as markers, and in an array doubles them if they are in double quotes.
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

fn bare_word(word: &str, caution: Caution) -> String {
    let needs_quotes = match caution {
        Caution::None => false,
        Caution::KeywordsAndAssignments => is_syntax_in_command_position(word),
        Caution::AllButNumbers => !word.bytes().all(|byte| byte.is_ascii_digit()),
        Caution::All => true,
    };
    if needs_quotes || !is_plain(word) { single_quoted(word) } else { word.to_owned() }
}

/// Values that the script sets at its top, and reads where they are needed.
#[derive(Default)]
struct Variables {
    assignments: String,
    count: usize,
}

impl Variables {
    fn refer(&mut self, place: &Hole, value: &Insert) -> String {
        match place.quoting {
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

/// Appends `code` to `script`, edited.
pub(super) fn apply(mut script: String, code: &str, mut edits: Vec<Edit>) -> String {
    edits.sort_by_key(|edit| (edit.range.start, edit.range.end));
    let mut done = 0;
    for edit in edits {
        script += code.get(done..edit.range.start).unwrap_or_default();
        script += &edit.text;
        done = done.max(edit.range.end);
    }
    script + &code[done..]
}
