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
    let file = Text::file(
        Source::new("page.html", "{{ '<' }} ${#a}\n"),
        &sortie_syntax::template::FileOptions::new(Default::default(), None, "/".as_ref()),
    )
    .unwrap();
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

#[test]
fn only_values_of_one_kind_are_put_in_order() {
    let context = serde_json::json!({"out": "5", "n": 5, "rows": [{"a": 1}, {"a": "0.50"}]});
    let result = |text: &str| super::render(&format!("{{{{ {text} }}}}"), &context);
    for text in [
        "out > 90",
        "90 <= out",
        "out >= -1",
        "out > -1 * 3",
        "-(n - 1) * 2 < out",
        "{'a': out, 'b': 1} | dictsort(by='value')",
        "(out ~ 0) < 2 * (n + 1)",
        "1 < n < out",
        "out < ((1 if n > 9 else 2))",
        "out is gt 90",
        "rows | selectattr('a', '>', 0) | list",
        "rows | sort(attribute='a')",
        "[out, 1] | max",
    ] {
        let message = result(text).expect_err(text).message;
        assert!(message.contains("convert the text with `| float`"), "{text}: {message}");
    }
    assert_eq!(
        result("none < 1").unwrap_err().message,
        "none is neither less nor more than a number"
    );
    assert_eq!(result("n > nope").unwrap_err().message, "`nope` is undefined");
    for text in [
        "out | int < 90",
        "- -n > 1 - -2 * -(1) and -n ~ '' == '-5' and (-n) | abs > 4",
        "{'a': 2, 'b': 1} | dictsort(by='value') | first | first == 'b'",
        "{'b': out, 'a': 1} | dictsort | first | first == 'a'",
        "-n < -1.5 < 0 != out",
        "'a' < out or 'b' > ('a' if 9 < n < 1 else out)",
        "[1, 2] < [1, 3] and not n >= 6",
        "n is le 5 and [3, 9] | select('>', n) | list == [9]",
    ] {
        assert_eq!(result(text).expect(text), "true", "{text}");
    }
}

#[test]
fn a_fraction_in_json_is_read_exactly() {
    let mut random = fastrand::Rng::with_seed(1);
    for text in std::iter::repeat_with(|| (random.f64() + 0.1).to_string()).take(100) {
        let context = serde_json::json!({"text": text});
        assert_eq!(super::render("{{ text | from_json }}", &context).unwrap(), text);
    }
}

#[test]
fn yaml_data_is_typed_by_the_core_schema() {
    let scalars = "~, null, '', True, no, 'true', 12, +12, -12, 0, -0, 0644, 0x1F, -0x1F, 0o17, 0b11, 0x, \
        1.10, 1e3, .5, 1_000, 12:30, 2030-01-31, inf, nan, .inf, -.inf, 18446744073709551615, \
        -9223372036854775808, !!str 1, !!int '1', !!float 1, !own 1, !!binary 1234, {2: a, true: b}";
    let document = format!("[{scalars}]");
    let reference: serde_yaml::Value = serde_yaml::from_str(&document).unwrap();
    let ours = data::from_yaml(&document).unwrap();
    assert_eq!(ours.len(), reference.as_sequence().map(Vec::len));
    for (own, other) in ours.try_iter().unwrap().zip(reference.as_sequence().unwrap()) {
        let other = match other {
            serde_yaml::Value::Tagged(tagged) => &tagged.value,
            other => other,
        };
        assert_eq!(&serde_yaml::to_value(&own).unwrap(), other);
    }
    let read = |text| value::display(&data::from_yaml(text).unwrap());
    assert_eq!(read("listen: [::1]"), r#"{"listen": ["::1"]}"#);
    assert_eq!(read("\u{feff}a: 123456789012345678901"), r#"{"a": "123456789012345678901"}"#);
    assert_eq!([read(""), read("# nothing\n")], ["null"; 2]);
    for text in ["a: 1\na: 2", "a: 1\n---\na: 2"] {
        assert!(data::from_yaml(text).is_err(), "{text}");
    }
}
