use serde_json::json;
use sortie_syntax::{Data, Source, Text, data, value};

use super::{node, nothing, render};

#[test]
fn scalars_keep_their_spelling() {
    let data = Data::parse(&node(
        "[1, -2, 1.5, 1.0, true, null, ~, 1.10, 0644, NO, 1e3, +1, -0, .inf, inf, '1', 99999999999999999999]",
    ));
    let expected = json!([
        1,
        -2,
        1.5,
        1.0,
        true,
        null,
        null,
        "1.10",
        "0644",
        "NO",
        "1e3",
        "+1",
        "-0",
        ".inf",
        "inf",
        "1",
        "99999999999999999999"
    ]);
    assert_eq!(value::to_json(data.unwrap().as_literal().unwrap()), expected);
}

#[test]
fn exactly_one_expression_keeps_its_type() {
    let document = "a: '{{ n }}'\nb: ['{{ n }} ', '{{ [n] | map(\"string\") }}']\n'k{{ n }}': !raw ['{{ n }}']\nc: '{{ s }}'";
    let result = Data::parse(&node(document))
        .unwrap()
        .evaluate(&value::from_json(&json!({"n": 1, "s": "{{ n }}"})));
    assert_eq!(
        value::to_json(&result.unwrap()),
        json!({"a": 1, "b": ["1 ", ["1"]], "k1": ["{{ n }}"], "c": "{{ n }}"})
    );
}

#[test]
fn values_print_as_json_does_and_are_not_escaped() {
    let context = json!({"t": true, "n": null, "l": [false, "<a>"], "m": {"k": 1.5}});
    let printed = render(
        "{{ t }} {{ n }} {{ l }} {{ m }} {{ l[1] }} {{ 'a' ~ t ~ (1 > 2) ~ (not t) ~ (1 not in l) }}{{ 1 if not t }}",
        &context,
    );
    assert_eq!(printed.unwrap(), r#"true null [false, "<a>"] {"k": 1.5} <a> atruefalsefalsetrue"#);
}

#[test]
fn a_file_keeps_its_last_newline() {
    let file = Text::file(Source::new("page.html", "{{ '<' }} ${#a}\n")).unwrap();
    assert_eq!(file.render(&nothing()).unwrap(), "< ${#a}\n");
}

#[test]
fn yaml_data_round_trips() {
    let parsed =
        data::from_yaml("base: &b {a: 1}\nmore: {<<: *b, c: [1.5, null, !tag x]}").unwrap();
    let expected = json!({"base": {"a": 1}, "more": {"a": 1, "c": [1.5, null, "x"]}});
    assert_eq!(value::to_json(&parsed), expected);
    assert_eq!(
        value::to_json(&data::from_yaml(&data::to_yaml(&parsed).unwrap()).unwrap()),
        expected
    );
    assert!(data::from_yaml("a: [").is_err());
}
