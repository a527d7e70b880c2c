//! The YAML tree: every node has the right span, and the tree survives being written as JSON.

use serde_json::Value as Json;
use sortie_syntax::yaml::{self, Kind, MAX_DEPTH, Node, Scalar, Style};
use sortie_syntax::{Diagnostic, Diagnostics, Source, data, value};

use crate::Target;
use crate::diagnostics::{accepted, check_drawable};

#[rustfmt::skip]
pub const YAML: Target = Target {
    name: "yaml",
    check,
    samples: &[
        "targets: web\nsteps:\n  - id: a\n    run: |\n      echo é\n\n      exit 1\n  - {run: \"x\\t\\u00e9 {{ y }}\", tags: [a, 'b''c']}\n",
        "---\nx-base: &base {sudo: yes, env: {A: 1.10}}\nsteps:\n- <<: *base\n  sudo: no\n  run: >-\n    one\n    two # no comment\n- !raw plain\n  folded\n",
        "a:\n? b\n: - ~\n  -\n  - - !!str 1 # comment\nc: []\n",
        "[0x1F, -0o17, +12, 0644, 1.10, -1e3, .inf, 18446744073709551615, !!int '7', !!float 2, {1: null}]",
        "{\"a\": [1, {\"b\": \"\\ud83d\\ude00\"}, []], \"c\": {}}",
    ],
    words: &[
        ": ", ":", "- ", "-", "? ", "  ", "\n  ", "[", "]", "{", "}", "{{", "}}", ", ", "&a ", "*a", "*base", "<<: ", "!t ", "!!null ",
        "|", ">", "|+\n", "|2\n", "#", "---\n", "...\n", "%YAML 1.2\n", "~", "''", "\\x41", "\\\n", "a", "run",
    ],
};

fn check(bytes: &[u8]) -> bool {
    let Some(source) = accepted(Source::decode("fuzz.yaml", bytes)) else { return false };
    assert!(!source.text().contains(['\r', '\0']));
    let mut diagnostics = Diagnostics::new();
    let root = yaml::parse(&source, &mut diagnostics);
    let Some(root) = root.filter(|_| !diagnostics.has_errors()) else {
        assert!(diagnostics.iter().all(|diagnostic| !diagnostic.labels.is_empty()));
        return accepted(Err::<(), _>(diagnostics)).is_some();
    };
    check_drawable(&Diagnostic::error("fuzz", "at the root").at(&root.span, "here"));
    let mut nodes_left = 10_000;
    if let Some(json) = to_json(&root, 0, &mut nodes_left) {
        let source = Source::new("fuzz.json", yaml::from_json(&format!("{json:#}")));
        let again = yaml::parse(&source, &mut diagnostics);
        let again = again.and_then(|root| to_json(&root, 0, &mut 10_000));
        assert_eq!(again, Some(json), "{diagnostics}");
        check_typed(root.span.source.text());
    }
    true
}

/// Checks that the text, read as data, has the same values after being written as JSON.
fn check_typed(text: &str) {
    // Aliases have a lower limit here, and a second byte-order mark is dropped.
    let Ok(typed) = data::from_yaml(text) else { return };
    let json = value::to_json(&typed);
    let again = data::from_yaml(&yaml::from_json(&format!("{json:#}")));
    assert_eq!(again.map(|typed| value::to_json(&typed)).ok(), Some(json));
}

/// Checks each node while converting it. Returns `None` if aliases make the tree too large to walk.
fn to_json(node: &Node, depth: usize, nodes_left: &mut usize) -> Option<Json> {
    *nodes_left = nodes_left.checked_sub(1)?;
    assert!(depth <= MAX_DEPTH);
    let written = node.span.source.text().get(node.span.range.clone());
    assert!(written.is_some(), "{:?} is not a range of characters", node.span.range);
    Some(match &node.kind {
        Kind::Scalar(scalar) => {
            check_spans(node, scalar);
            Json::from(&*scalar.text)
        }
        Kind::List(items) => {
            items.iter().map(|item| to_json(item, depth + 1, nodes_left)).collect::<Option<_>>()?
        }
        Kind::Map(entries) => {
            let mut map = serde_json::Map::new();
            for (key, value) in entries.iter() {
                let name = key.as_str().expect("a key is a scalar").to_owned();
                let earlier = map.insert(name, to_json(value, depth + 1, nodes_left)?);
                assert!(earlier.is_none(), "a key is there twice");
            }
            map.into()
        }
    })
}

/// Checks that each letter of the text maps to the same letter of the source, or to an escape.
fn check_spans(node: &Node, scalar: &Scalar) {
    let letters = scalar.text.char_indices().filter(|(_, letter)| letter.is_alphanumeric());
    for (at, letter) in letters.take(50) {
        let place = node.span_of(at..at + letter.len_utf8());
        let is_escape = scalar.style == Style::Double && place.text().starts_with('\\');
        assert!(place.text().chars().eq([letter]) || is_escape, "{letter} is not at {place}");
    }
}
