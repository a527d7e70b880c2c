//! The secrets that a render derives and reports to the run.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use serde_json::json;
use sortie_syntax::template::{Globals, KnownSecrets};

use super::render;

/// The secrets, as the batches in which they were added.
#[derive(Debug)]
struct Batches(Mutex<Vec<Vec<String>>>);

impl KnownSecrets for Batches {
    fn is_empty(&self) -> bool {
        false
    }

    fn find(&self, text: &str) -> Vec<Range<usize>> {
        let known = self.0.lock().unwrap().concat();
        let found = known.iter().flat_map(|secret| text.match_indices(secret));
        let mut found: Vec<_> = found.map(|(at, secret)| at..at + secret.len()).collect();
        found.sort_by_key(|range| range.start);
        found
    }

    fn add(&self, secrets: &[&str]) {
        let mut batch: Vec<_> = secrets.iter().map(|&secret| secret.to_owned()).collect();
        batch.sort();
        self.0.lock().unwrap().push(batch);
    }
}

fn learnt(secret: &str, template: &str) -> Vec<Vec<String>> {
    let secrets = Arc::new(Batches(Mutex::new(vec![vec![secret.to_owned()]])));
    let globals = Arc::new(Globals { secrets: secrets.clone(), time: None });
    _ = Globals::enter(Some(globals), || render(template, &json!({"s": secret})));
    secrets.0.lock().unwrap().split_off(1)
}

#[test]
fn the_fields_of_a_document_are_added_together_and_once() {
    let twice = "{{ s | from_json | length }} {{ s | from_json | length }}";
    assert_eq!(learnt("[\"first\",\n\"7777\"]", twice), [["7777", "first"]]);
    let partly = r#"{{ ('["public", ' + s + ']') | from_json | length }}"#;
    assert_eq!(learnt("\"first\",\n\"second\"", partly), [["first", "second"]]);
}

#[test]
fn only_what_an_error_quotes_from_a_secret_is_added() {
    assert!(learnt("xyzzy-token", "{{ s | hash('sha3') }}").is_empty());
    assert_eq!(learnt("{xyzzy: 1, xyzzy: 2}", "{{ s | from_yaml }}"), [["xyzzy"]]);
}
