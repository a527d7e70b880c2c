//! Tracks what a filter, a method or a slice derives from a secret, so that the result is masked too.
//!
//! An operation whose input contains a secret is repeated on a twin of the input, in which a stand-in replaces the
//! secret. Whatever differs between the two results came from the secret, and the rest is ordinary text.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use minijinja::value::{Kwargs, ValueKind};
use minijinja::{Error, State, Value};
use serde_json::Value as Json;

use super::globals::{Globals, KnownSecrets};
use crate::value;

/// Shorter parts of a secret, such as `{`, are not masked, because they would match unrelated text.
pub const SHORTEST_PART: usize = 4;
/// The hooks on a slice's input and on its result.
pub(super) const BEFORE_SLICE: &str = "__before_slice";
pub(super) const AFTER_SLICE: &str = "__after_slice";

/// The parts of secrets that this render has produced and that are too short to mask. Anything built from them is
/// secret again, as with `| list | join('-')`.
#[derive(Default)]
struct Fragments(HashSet<String>);

/// The latest input of each slice, by the slice's offset.
#[derive(Default)]
struct Sliced(HashMap<usize, Value>);

/// Runs an operation, and adds whatever it derives from a secret to the known secrets.
pub(super) fn track(
    state: &mut State,
    inputs: &[Value],
    operation: impl Fn(&mut State, &[Value]) -> Result<Value, Error>,
) -> Result<Value, Error> {
    let result = operation(state, inputs);
    let Some(secrets) = known_secrets() else { return result };
    // Lists and maps are searched for secrets only if the result is text. Otherwise `| length` would take time in
    // proportion to the list.
    let is_text = result.as_ref().is_ok_and(|made| made.as_str().is_some());
    let finder = Finder { secrets: &*secrets, fragments: state.get_extension() };
    let twins: Vec<_> = inputs.iter().map(|input| finder.stand_in(input, is_text)).collect();
    if twins.iter().all(Option::is_none) {
        return result;
    }
    let twins: Vec<_> =
        twins.into_iter().zip(inputs).map(|(twin, input)| twin.unwrap_or(input.clone())).collect();
    // A count or a position is not part of the secret.
    if result.as_ref().is_ok_and(|it| it.is_number() && !is_quoted_from(&it.to_string(), inputs)) {
        return result;
    }
    let made = match &result {
        Ok(made) => texts_in(made),
        Err(error) => quoted_pieces(&value::describe(error), inputs),
    };
    let public = match operation(state, &twins) {
        Ok(twin) => Public::Result(texts_in(&twin)),
        Err(_) => Public::Input(twins.iter().flat_map(texts_in).collect()),
    };
    keep_fragments(state, learn(&*secrets, &made, &public));
    result
}

/// Parses text outside any template, and adds whatever that derives from a secret to the known secrets.
pub fn track_parser<E>(
    secrets: &dyn KnownSecrets,
    text: &str,
    parse: impl Fn(&str) -> Result<Json, E>,
    describe: impl FnOnce(&E) -> &str,
) -> Result<Json, E> {
    let result = parse(text);
    let Some(twin) = (Finder { secrets, fragments: None }).disguise(text) else { return result };
    let made = match &result {
        Ok(made) => texts_in_json(made.clone()),
        Err(error) => quoted_pieces(describe(error), &[text.into()]),
    };
    let public = match parse(&twin) {
        Ok(parsed) => Public::Result(texts_in_json(parsed)),
        Err(_) => Public::Input(vec![twin]),
    };
    learn(secrets, &made, &public);
    result
}

/// A parser's error may quote a piece of its input.
fn quoted_pieces(message: &str, inputs: &[Value]) -> Vec<String> {
    let pieces = message.split('`').skip(1).step_by(2);
    pieces.filter(|piece| is_quoted_from(piece, inputs)).map(Into::into).collect()
}

fn keep_fragments(state: &mut State, fragments: Vec<&str>) {
    if !fragments.is_empty() {
        let known = state.get_or_insert_extension_with(Fragments::default);
        known.0.extend(fragments.into_iter().map(str::to_owned));
    }
}

pub(super) fn before_slice(state: &mut State, input: Value, slice: usize) -> Value {
    state.get_or_insert_extension_with(Sliced::default).0.insert(slice, input.clone());
    input
}

pub(super) fn after_slice(state: &mut State, made: Value, slice: usize) -> Value {
    let input = state.get_or_insert_extension_with(Sliced::default).0.remove(&slice);
    if let (Some(input), Some(secrets)) = (input, known_secrets())
        && let finder = (Finder { secrets: &*secrets, fragments: state.get_extension() })
        && let Some(twin) = finder.stand_in(&input, false)
    {
        keep_fragments(state, learn(&*secrets, &texts_in(&made), &Public::Input(texts_in(&twin))));
    }
    made
}

/// Masks a list in a template's output as a whole, if it contains fragments of a secret.
pub(super) fn track_output(state: &State, output: &Value) {
    if let Some(Fragments(fragments)) = state.get_extension()
        && let Some(secrets) = known_secrets().filter(|_| value::is_list(output))
        && texts_in(output).iter().any(|text| fragments.contains(text.trim()))
    {
        secrets.add(&[&value::display(output)]);
    }
}

fn known_secrets() -> Option<Arc<dyn KnownSecrets>> {
    Globals::current().map(|globals| globals.secrets.clone()).filter(|known| !known.is_empty())
}

fn is_quoted_from(piece: &str, inputs: &[Value]) -> bool {
    inputs.iter().filter_map(Value::as_str).any(|input| input.contains(piece))
}

/// The texts and numbers in a value, without the keys of maps.
fn texts_in(value: &Value) -> Vec<String> {
    texts_in_json(value::to_json(value))
}

fn texts_in_json(json: Json) -> Vec<String> {
    let (mut texts, mut pending) = (Vec::new(), vec![json]);
    while let Some(json) = pending.pop() {
        match json {
            Json::String(text) => texts.push(text),
            Json::Number(number) => texts.push(number.to_string()),
            Json::Array(items) => pending.extend(items),
            Json::Object(fields) => pending.extend(fields.into_values()),
            Json::Null | Json::Bool(_) => {}
        }
    }
    texts
}

/// Texts in which stand-ins replace the secrets, so that everything else in them is public.
enum Public {
    /// The result of the operation on the twins.
    Result(Vec<String>),
    /// The twins themselves, if the operation fails on them.
    Input(Vec<String>),
}

/// Adds the lines of `made` that are not public to the secrets. Returns the parts that are too short to add.
fn learn<'a>(secrets: &dyn KnownSecrets, made: &'a [String], public: &Public) -> Vec<&'a str> {
    let (Public::Result(twins) | Public::Input(twins)) = public;
    let lines: Vec<&str> = made.iter().flat_map(|text| text.lines()).collect();
    let twin_lines: Vec<&str> = twins.iter().flat_map(|text| text.lines()).collect();
    let public_lines: HashSet<&str> = twin_lines.iter().copied().collect();
    let finder = Finder { secrets, fragments: None };
    // Each line that may be a new secret, by its position, with stand-ins for the known ones.
    let mut doubtful: Vec<(usize, String)> = (lines.iter().enumerate())
        .filter_map(|(at, line)| match finder.disguise(line) {
            Some(_) if secrets.find(line).contains(&(0..line.len())) => None,
            twin => Some((at, twin.unwrap_or_else(|| (*line).to_owned()))),
        })
        .filter(|(_, line)| !line.is_empty() && !public_lines.contains(line.as_str()))
        .collect();
    if matches!(public, Public::Input(_)) && !twins.iter().all(|twin| is_stand_in(twin)) {
        let found = occurring(doubtful.iter().map(|(_, line)| line.as_str()).collect(), twins);
        doubtful.retain(|(_, line)| !found.contains(line));
    }
    let are_paired = matches!(public, Public::Result(_)) && lines.len() == twin_lines.len();
    let (parts, fragments): (Vec<&str>, Vec<&str>) = (doubtful.iter())
        .map(|&(at, _)| if are_paired { difference(lines[at], twin_lines[at]) } else { lines[at] })
        .map(str::trim)
        .filter(|part| !part.is_empty())
        .partition(|part| part.len() >= SHORTEST_PART);
    if !parts.is_empty() {
        secrets.add(&parts);
    }
    fragments
}

/// Whether a twin consists only of stand-ins, so that nothing in it is public.
fn is_stand_in(twin: &str) -> bool {
    twin.bytes().all(|byte| matches!(byte, b'7' | b'8' | b'\n'))
}

/// The `pieces` that occur in any of `texts`. Each text is read once, however many pieces there are.
fn occurring(pieces: HashSet<&str>, texts: &[String]) -> HashSet<String> {
    let pieces = Vec::from_iter(pieces);
    let index = AhoCorasick::builder().kind(Some(AhoCorasickKind::NoncontiguousNFA)).build(&pieces);
    let Ok(index) = index else { return HashSet::new() };
    let found = texts.iter().flat_map(|text| index.find_overlapping_iter(text));
    let found: HashSet<_> = found.map(|found| found.pattern()).collect();
    found.into_iter().map(|piece| pieces[piece].to_owned()).collect()
}

/// `line` without the whole words that it shares with `twin` at either end.
fn difference<'a>(line: &'a str, twin: &str) -> &'a str {
    const AROUND: [char; 5] = [' ', '\t', '"', '\'', ','];
    let same = |(own, other): &(char, char)| own == other;
    let size = |(own, _): (char, char)| own.len_utf8();
    let shared: usize = line.chars().zip(twin.chars()).take_while(same).map(size).sum();
    let opens = |c| AROUND.contains(&c) || c == '=' || c == ':';
    let rest = &line[line[..shared].rfind(opens).map_or(0, |at| at + 1)..];
    let shared: usize = rest.chars().rev().zip(twin.chars().rev()).take_while(same).map(size).sum();
    let start = rest.len() - shared;
    &rest[..rest[start..].find(AROUND).map_or(rest.len(), |at| start + at)]
}

struct Finder<'a> {
    secrets: &'a dyn KnownSecrets,
    fragments: Option<&'a Fragments>,
}

impl Finder<'_> {
    /// `input` with stand-ins for its secrets, or `None` if it has no secret. Lists and maps are searched only if
    /// `deep`.
    fn stand_in(&self, input: &Value, deep: bool) -> Option<Value> {
        match input.kind() {
            ValueKind::String => self.disguise(input.as_str()?).map(Value::from),
            _ if !deep => None,
            _ => {
                let mut json = value::to_json(input);
                let twin = self.disguise_json(&mut json).then(|| value::from_json(&json))?;
                let named = value::entries(&twin).map(|(name, item)| (name.to_string(), item));
                Some(if input.is_kwargs() { named.collect::<Kwargs>().into() } else { twin })
            }
        }
    }

    /// Replaces secrets with stand-ins. Returns whether there was any secret.
    fn disguise_json(&self, json: &mut Json) -> bool {
        let twin = match json {
            Json::String(text) => self.disguise(text).map(Json::String),
            Json::Number(number) => self.disguise(&number.to_string()).map(Json::String),
            Json::Array(items) => {
                return items.iter_mut().fold(false, |any, item| self.disguise_json(item) | any);
            }
            Json::Object(fields) => {
                let mut any = false;
                for (key, mut item) in std::mem::take(fields) {
                    let twin = self.disguise(&key);
                    any |= self.disguise_json(&mut item) | twin.is_some();
                    fields.insert(twin.unwrap_or(key), item);
                }
                return any;
            }
            Json::Null | Json::Bool(_) => None,
        };
        twin.map(|twin| *json = twin).is_some()
    }

    /// A stand-in has the length and the line breaks of its secret. It consists of digits, which no format escapes.
    fn disguise(&self, text: &str) -> Option<String> {
        let mut found = self.secrets.find(text);
        // A very short secret can occur in longer text by chance.
        found.retain(|range| range.len() >= SHORTEST_PART || range.len() == text.trim().len());
        if self.fragments.is_some_and(|fragments| fragments.0.contains(text.trim())) {
            found.insert(0, 0..text.len());
        }
        if found.is_empty() {
            return None;
        }
        let (mut ranges, mut end) = (found.into_iter().peekable(), 0);
        let disguised = text.char_indices().map(|(at, character)| {
            while let Some(range) = ranges.next_if(|range| range.start <= at) {
                end = end.max(range.end);
            }
            match character {
                _ if at >= end || character == '\n' => character,
                '7' => '8',
                _ => '7',
            }
        });
        Some(disguised.collect())
    }
}
