//! No input makes the scanner or the compiler panic.

use serde_json::json;
use sortie_syntax::{Expr, Script, Text, value};

use super::{scalar, script};

#[rustfmt::skip]
const SHELL: &[&str] = &[
    "{{ x }}", "{{ x }}", "{{ y }}", "{{ [] }}", "'", "\"", "`", "\\", "\\\n", "\n", "\t", " ", " ", "$", "$(", "$((", "${", "$[",
    "$'", "$a", "(", ")", "))", "}", "[", "]", "[[ ", " ]]", "<", ">", ">&", "<<", "<<-", "<<E\n", "<<'E'\n", "\nE\n", "E", "#", ";",
    ";;", "&", "|", "=", "a=(", "@(", "~", "case ", " in ", "esac", "for ", "é", "1",
];

#[rustfmt::skip]
const JINJA: &[&str] = &[
    "x", "y", "nope", "1", "'é'", "true", "[", "]", "(", ")", "(", ")", ".a", "[0]", "['a']", " ~ ", " + ", " if ", " else ", "(not ",
    " and ", " in ", " is defined", " is eq ", " | default(x)", " | upper", " | quote", " | list", "-", ", ", "range(2)", "[x, y]", "{'a': x}",
];
const TAGS: &[&str] = &[
    "{{",
    "}}",
    "{%",
    "%}",
    "{#",
    "#}",
    "${#",
    "{% raw %}",
    "{% endraw %}",
    "{% if x %}",
    "{% endif %}",
    "é",
    "'",
    "-",
];

fn soup(random: &mut fastrand::Rng, pieces: &[&str], most: usize) -> String {
    (0..random.usize(1..most)).map(|_| random.choice(pieces).copied().unwrap()).collect()
}

#[test]
fn any_script_is_rendered_with_every_hole_filled_or_is_refused() {
    let mut random = fastrand::Rng::with_seed(2);
    let mut rendered = 0;
    for _ in 0..8000 {
        let template = soup(&mut random, SHELL, 20);
        match script(&template, &json!({"x": "\nE\né'", "y": 1})) {
            Ok(text) => {
                assert!(!text.contains('\0'), "{template:?}");
                rendered += 1;
            }
            Err(error) => {
                assert!(!error.message.contains("this syntax"), "a hole was missed in {template:?}")
            }
        }
    }
    assert!(rendered > 2000);
}

#[test]
fn any_expression_that_parses_still_does_with_its_hooks() {
    let mut random = fastrand::Rng::with_seed(3);
    let context = value::from_json(&json!({"x": "a", "y": {"a": [1]}}));
    let mut compiled = 0;
    for _ in 0..20_000 {
        let text = soup(&mut random, JINJA, 7);
        let parses = sortie_syntax::minijinja::machinery::parse_expr(&text).is_ok();
        match Expr::parse(&scalar(&text)) {
            Ok(expression) => {
                compiled += 1;
                let template = format!("{{{{ {text} }}}}");
                let in_script = Script::parse(&scalar(&format!("echo {template}")))
                    .expect(&text)
                    .render(&context);
                assert_eq!(expression.evaluate(&context).is_ok(), in_script.is_ok(), "{text}");
            }
            Err(errors) => assert!(
                !parses || errors.iter().all(|error| error.code.contains("unknown")),
                "{text}: {errors}"
            ),
        }
    }
    assert!(compiled > 1000);
}

#[test]
fn any_mistake_has_a_place() {
    let mut random = fastrand::Rng::with_seed(4);
    let pieces = [TAGS, TAGS, JINJA].concat();
    for _ in 0..5000 {
        let node = scalar(&soup(&mut random, &pieces, 8));
        let errors =
            [Text::parse(&node).err(), Script::parse(&node).err(), Expr::parse(&node).err()];
        assert!(errors.into_iter().flatten().flatten().all(|error| !error.labels.is_empty()));
    }
}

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
