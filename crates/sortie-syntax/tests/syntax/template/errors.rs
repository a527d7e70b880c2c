use serde_json::json;
use sortie_syntax::{Data, Diagnostic, Expr, Script, Text, Value, value};

use super::{node, nothing, only, render, scalar, underlined};

#[test]
fn mistakes_have_a_code_a_place_and_help() {
    for (template, code, place, help) in [
        ("{{ a | uper }}", "unknown_filter", "uper", "`upper`"),
        (
            "{% if false %}{{ a | map('basenam') }}{% endif %}",
            "unknown_filter",
            "'basenam'",
            "`basename`",
        ),
        ("{{ a is not defind }}", "unknown_test", "defind", "`defined`"),
        ("{{ host('web') }}", "unknown_function", "host", "`hosts`"),
        ("é {{.Id}} b", "foreign", "{{.Id}}", "{% raw %}{{.Id}}{% endraw %}"),
        ("{{json .State}}", "foreign", "{{json .State}}", "!raw"),
        ("a {{ b", "syntax", "{{", "raw"),
        ("a {# b", "syntax", "{#", "raw"),
        ("{{ a b }}", "syntax", "b", "raw"),
        ("{% include 'a' %}", "unsupported", "{% include 'a' %}", "vars"),
        ("a {{ 'b' | from_json }}", "failed", "from_json", "types"),
        ("{{ 1 ~ 'b' | regex_search('(') }}", "failed", "regex_search('(')", "types"),
    ] {
        let error = render(template, &json!({})).unwrap_err();
        assert_eq!(
            (error.code.as_str(), underlined(&error).as_str()),
            (format!("template::{code}").as_str(), place)
        );
        assert!(error.help.as_ref().unwrap().contains(help), "{error:?}");
    }
}

#[test]
fn every_mistake_is_reported_at_its_line_in_a_block() {
    let plan = node("a: |\n  echo é\n  {{ b | nope }}\nc:\n  - >\n    d\n    {{ e is nada }}\n");
    let errors = Data::parse(&plan).unwrap_err();
    let places: Vec<_> =
        errors.iter().map(|error| (error.labels[0].line, error.labels[0].column)).collect();
    assert_eq!(places, [(3, 10), (7, 13)]);
}

#[test]
fn undefined_is_an_error_that_names_it() {
    let context = value::from_json(&json!({"a": {"c": 1}}));
    for expression in [
        "a.b",
        "[1, a.b]",
        "{'k': [a.b]}",
        "[a.b] | length",
        "a.b | to_json",
        "a.b | int",
        "a.b is none",
        "a.b + 1",
        "a.c ~ a.b",
        "a.b.upper()",
        "'x' | replace('x', a.b)",
        "a.d | default(a.b)",
        "a.b | mandatory",
        "1 if a.b else 2",
        "dict(k=a.b)",
    ] {
        let alone = scalar(&format!("{{{{ {expression} }}}}"));
        let in_text = scalar(&format!("{{{{ a.c }}}} {{{{ {expression} }}}}"));
        for error in [
            Expr::parse(&scalar(expression)).unwrap().evaluate(&context).expect_err(expression),
            Text::parse(&alone).unwrap().evaluate(&context).expect_err(expression),
            Text::parse(&in_text).unwrap().render(&context).expect_err(expression),
            Script::parse(&in_text).unwrap().render(&context).expect_err(expression),
        ] {
            assert_eq!(
                (error.code.as_str(), error.message.as_str()),
                ("template::undefined", "`a.b` is undefined"),
                "{expression}"
            );
            assert_eq!(underlined(&error), "a.b", "{expression}");
        }
    }
    assert_eq!(render("{{ namespace }}", &json!({})).unwrap_err().code, "template::undefined");
    assert_eq!(
        render("{{ [{}] | map(attribute='a') | list }}", &json!({})).unwrap_err().code,
        "template::undefined"
    );
}

#[test]
fn a_guard_covers_every_level() {
    let template = "{{ a.b['c'][0].d | default(1) }} {{ a.b is defined }} {{ [a.b, 2] | select('defined') }} {{ a | default(none) }}";
    assert_eq!(render(template, &json!({})).unwrap(), "1 false [2] null");
}

#[test]
fn a_failed_value_keeps_its_code_and_cannot_be_hidden() {
    let failed = value::failed(Diagnostic::error("run::undecided", "decided at run time"));
    assert_eq!(value::failure(&failed).unwrap().code, "run::undecided");
    let lazy = Value::make_object_map(
        failed.clone(),
        |_| Box::new([Value::from("b")].into_iter()),
        |failed, _| Some(failed.clone()),
    );
    assert_eq!(value::resolve(&lazy).unwrap_err().code, "run::undecided");
    let context = Value::from_pairs([("a", lazy), ("top", failed)]);
    for expression in [
        "top",
        "a.b",
        "a",
        "a.b.c | default(1)",
        "a['b'] is defined",
        "a.get('b', 1)",
        "a.get('b') is none",
        "a | to_json",
        "a | attr('b') | default(1)",
        "a | attr('b') == 1",
        "a | dict2items",
        "a.values() | join",
        "[a] | selectattr('b', 'defined') | length",
        "[a] | selectattr('b') | length",
        "[a] | rejectattr('b.c', 'none') | length",
        "[a, a] | sort(attribute='b') | length",
        "[a] | groupby('b') | length",
        "[a] | join(attribute='b')",
        "[a] | selectattr('b', 'eq', 1) | length",
        "[a] | map(attribute='b', default=1) | list",
    ] {
        let node = scalar(&format!("e {{{{ {expression} }}}}"));
        for result in [
            Text::parse(&node).unwrap().render(&context),
            Script::parse(&node).unwrap().render(&context),
        ] {
            assert_eq!(result.expect_err(expression).code, "run::undecided", "{expression}");
        }
    }
    let unread = Text::parse(&scalar("{{ top if false else 1 }}")).unwrap();
    assert_eq!(unread.render(&context).unwrap(), "1");
}

#[test]
fn conditions_are_bare_and_boolean() {
    let context = value::from_json(&json!({"n": 2}));
    let holds = |text| Expr::parse(&scalar(text)).map_err(only)?.holds(&context);
    for (text, expected) in [
        ("n > 1", true),
        ("{{ n > 2 }}\n", false),
        ("YES", true),
        ("off", false),
        ("'{{' in 'a'", false),
    ] {
        assert_eq!(holds(text).unwrap(), expected, "{text}");
    }
    for (text, code) in [
        ("n", "not_boolean"),
        ("'true'", "not_boolean"),
        ("{{ n }} > 1", "nested_braces"),
        ("1 < {{ n }}", "nested_braces"),
        ("'{{ n }}' == '2'", "nested_braces"),
        ("n && n", "syntax"),
        ("", "syntax"),
    ] {
        assert_eq!(holds(text).unwrap_err().code, format!("template::{code}"), "{text}");
    }
    assert_eq!(only(Expr::parse(&node("[a]")).unwrap_err()).code, "template::not_text");
}

#[test]
fn runaway_templates_are_stopped() {
    for template in [
        "{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}",
        "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}",
        "{{ range(99999) | join('a' * 99999) }}",
    ] {
        let error = Script::parse(&scalar(template)).unwrap().render(&nothing()).unwrap_err();
        assert_eq!(error.code, "template::too_costly", "{template}");
    }
    let deep = "{% macro m(n) %}{% if n > 0 %}.{{ m(n - 1) }}{% endif %}{% endmacro %}{{ m(20) }}";
    assert_eq!(render(deep, &json!({})).unwrap().len(), 20);
    let cyclic = "{% set n = namespace() %}{% set n.a = n %}{{ n }}";
    assert!(render(cyclic, &json!({})).unwrap_err().message.contains("contains itself"));
}

#[test]
fn a_pasted_character_is_named() {
    for (text, character) in [("'a'\u{A0}and b", "U+00A0"), ("a == ‘b’", "U+2018")] {
        let bare = sortie_syntax::Expr::parse(&super::scalar(text)).map(drop).map_err(super::only);
        let braced =
            super::render(&format!("x {{{{ {text} }}}}"), &serde_json::json!({})).map(drop);
        for error in [bare.unwrap_err(), braced.unwrap_err()] {
            assert_eq!(error.message, format!("unexpected character {character}"));
        }
    }
}
