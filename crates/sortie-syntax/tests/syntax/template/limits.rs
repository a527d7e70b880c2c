//! Input that is too deep or too large is refused, and never causes a crash.

use serde_json::json;
use sortie_syntax::{Expr, data};

use super::{render, scalar, script};

#[test]
fn deep_nesting_is_refused() {
    for opening in ["$(", "\"$(", "( ", "${a:-", "$((", "a=(", "cat <<E\n$("] {
        let error = script(&(opening.repeat(2000) + "{{ 1 }}"), &json!({})).unwrap_err();
        assert_eq!(error.code, "template::unsafe_place");
    }
    for link in [" + 1", ".a", " | abs", " ~ x"] {
        assert!(Expr::parse(&scalar(&format!("x{}", link.repeat(20_000)))).is_err());
    }
    let longest = format!("{{{{ 1{} }}}}", " ~ x".repeat(390));
    assert_eq!(script(&format!("e {longest}"), &json!({"x": 1})).unwrap().len(), 393);
}

#[test]
fn a_table_holds_a_very_long_cell_but_does_not_pad_without_end() {
    let long = json!({"a": "x".repeat(70_000)});
    let template = "{{ rows | table({'A': 'a', 'B': 'b'}) | length }}";
    assert_eq!(render(template, &json!({"rows": [long]})).unwrap(), "140007");

    let rows: Vec<_> = std::iter::repeat_n(json!({}), 10_000).chain([long]).collect();
    assert_eq!(render(template, &json!({"rows": rows})).unwrap_err().code, "template::too_costly");
}

#[test]
fn a_huge_width_is_refused() {
    assert_eq!(render("{{ '{:>3}|2030'.format(1) }}", &json!({})).unwrap(), "  1|2030");
    for template in ["{{ '{:99999999999}'.format(1) }}", "{{ '%99999999999s' | format(1) }}"] {
        assert_eq!(render(template, &json!({})).unwrap_err().code, "template::too_costly");
    }
}

#[test]
fn yaml_from_a_host_cannot_take_unbounded_time_or_memory() {
    let refusal = |text: String| data::from_yaml(&text).unwrap_err().to_string();
    assert!(refusal("{a: ".repeat(100_000)).contains("nested more than 64 deep"));
    let many = |item: &str| format!("[{}]", item.repeat(3000));
    assert!(refusal(format!("a: &a {}\nb: {}", many("1,"), many("*a,"))).contains("aliases"));
    assert!(refusal(format!("a: &a {}\nb: {}", "x".repeat(9000), many("*a,"))).contains("aliases"));

    let log = format!("a: &a 1\r\nb: *a\r\nlog: |\r\n  {}\r\n", "[0m".repeat(3000));
    assert_eq!(data::from_yaml(&log).unwrap().get_attr("b").unwrap().as_i64(), Some(1));
}
