//! Templates, and the quoting of values in scripts. Nothing here runs a script: the tests of
//! `sortie-syntax` do that, with scripts that are known to be harmless.

use serde_json::json;
use sortie_syntax::minijinja::machinery::parse_expr;
use sortie_syntax::yaml::{Node, Style};
use sortie_syntax::{Diagnostics, Expr, Script, Source, Span, Text, Value, shell, value};

use crate::Target;
use crate::diagnostics::accepted;

/// The input is a script, then after a form feed the value of `x`.
#[rustfmt::skip]
pub const SCRIPT: Target = Target {
    name: "script",
    check: check_script,
    samples: &[
        "echo {{ x }} 'a {{ x }}' \"b\\\"{{ x }}\" c{{ y }}\x0Cit's \"é\" \\ $a",
        "a=$(case {{ x }} in b) cat <<-'E'\n\t{{ x }}\n\tE\n;; esac) # {{ y }}\x0C\nE\n\t`id`",
        "{% for v in [x, y] %}[[ {{ v }} ]] && f ${#a} $(({{ y }})) >{{ v | quote }}\n{% endfor %}\x0C-n *",
        "if ! a {{ x }} | { b; } |& c &>f; then d=`e | f`; fi | while g; do command -v h; done &\x0Ca|b",
        "{% macro m(v) %}cat <<E\n$a{{ v }}\nE\n{% endmacro %}{{ m(x) }}{% set s %}{{ x }}{% endset %}{{ s }} {{ [] }}\x0C\\",
    ],
    words: &[
        "{{ x }}", "{{ x }}", "{{ y }}", "{{ [] }}", "{{ [x, y] }}", "'", "\"", "`", "\\\n", "$", "$(", "$((", "${", "$[", "$'", "$a", "(", ")", "))", "}",
        "[", "]", "[[ ", " ]]", "<", ">", ">&", "<<", "<<-", "<<E\n", "<<'E'\n", "\nE\n", "E", "#", ";", ";;", "&", "|", "=", "a=(", "@(", "~", "case ",
        " in ", "esac", "for ", "{% if y %}", "{% else %}", "{% endif %}", "{% raw %}", "{% endraw %}", "${#", "{#", "#}",
    ],
};

#[rustfmt::skip]
pub const EXPRESSION: Target = Target {
    name: "expression",
    check: check_expression,
    samples: &[
        "x ~ 'é' ~ (not y) if m.a[0] is defined and y in [1, 2] else nope | default(x)",
        "m | combine({'b': x}, recursive=true) | dict2items | map(attribute='key') | join(', ') | regex_replace('(a)', '\\\\1-')",
        "[m] | table({'A': 'a.0'}) ~ (y | duration) ~ (0 | strftime('%F')) ~ ('1.2rc1' is version('1.2', '<'))",
        "(m | to_yaml | from_yaml | to_json(indent=2) | b64encode | b64decode | from_json).get('a')[:1]",
    ],
    words: &[
        "x", "y", "m", "nope", "'é'", "true", "none", "[", "]", "(", ")", ".a", "[0]", "['a']", " ~ ", " + ", " < ", " >= ", " if ", " else ", "(not ", " and ", " in ",
        " is defined", " is eq ", " | default(x)", " | upper", " | quote", " | list", " | first", " | flatten", " | splitext", "-", ", ", "range(2)",
        "[x, y]", "{'a': x}", "{{", "}}",
    ],
};

fn scalar(text: &str) -> Node {
    Node::scalar(text, Style::Literal, Span::whole(&Source::new("fuzz", text)))
}

fn context(x: &str) -> Value {
    value::from_json(&json!({"x": x, "y": 1, "m": {"a": [1]}}))
}

fn compiled<T>(result: Result<T, Diagnostics>) -> Option<T> {
    let has_place = |errors: &Diagnostics| errors.iter().all(|error| !error.labels.is_empty());
    assert!(result.as_ref().err().is_none_or(has_place), "a mistake has no place");
    accepted(result)
}

/// Rewriting pipelines only adds to a script, except for the `&` of `|&` and `&>`.
fn check_pipefail(script: &str) {
    let Ok(rewritten) = shell::with_pipefail(script, "sh", shell::Purpose::Guard) else { return };
    let mut kept = rewritten.chars();
    assert!(script.chars().filter(|&it| it != '&').all(|it| kept.any(|other| other == it)));
    let count = |part| rewritten.matches(part).count();
    assert_eq!(count("{ _sortie_begin "), count("); _sortie_end; }"));
    assert_eq!(count("\n"), script.matches('\n').count());
}

fn check_script(bytes: &[u8]) -> bool {
    let input = String::from_utf8_lossy(bytes);
    let (template, x) = input.split_once('\x0C').unwrap_or((&input, "\nE\né'"));
    if !x.contains('\0') {
        assert_eq!(shlex::split(&shell::quote(x)), Some(vec![x.to_owned()]));
    }
    let Some(script) = compiled(Script::parse(&scalar(template))) else { return false };
    let rendered = script.render(&context(x));
    let missed_a_hole = rendered.as_ref().is_err_and(|error| error.message.contains("this syntax"));
    assert!(!missed_a_hole);
    let Some(rendered) = accepted(rendered) else { return false };
    assert!(!rendered.contains('\0'));
    check_pipefail(&rendered);

    // If a script has only words and quotes, an independent parser must find the whole value in them.
    const MARK: &str = "QQ";
    let marked = template.replace("{{ x }}", MARK);
    let is_simple = |c: char| c.is_ascii_lowercase() || " '\"Q".contains(c);
    if marked.chars().all(is_simple) && !template.contains('Q') {
        let words = shlex::split(&marked).map(|words| words.into_iter());
        let wanted = words.map(|words| words.map(|word| word.replace(MARK, x)).collect());
        assert!(wanted.is_none() || shlex::split(&rendered) == wanted, "{rendered}");
    }
    true
}

/// The hooks that sortie adds change neither whether an expression parses, nor what it gives.
fn check_expression(bytes: &[u8]) -> bool {
    let text = String::from_utf8_lossy(bytes);
    let context = context("a");
    if let Some(template) = compiled(Text::parse(&scalar(&text))) {
        accepted(template.render(&context));
    }
    let parsed = Expr::parse(&scalar(&text));
    if let Err(errors) = &parsed {
        let broke_it = errors.iter().any(|error| error.code == "template::failed");
        assert!(!broke_it || parse_expr(&text).is_err(), "{errors}");
    }
    let Some(expression) = compiled(parsed) else { return false };
    let result = accepted(expression.evaluate(&context));
    let reads_the_same_in_braces = !text.contains(['{', '}', '\0'])
        && !["raw", "now", "%"].iter().any(|word| text.contains(word))
        && value::parse_bool(text.trim()).is_none();
    if reads_the_same_in_braces {
        let template = Text::parse(&scalar(&format!("<{{{{ {text} }}}}>")));
        let printed = template.expect("it parsed bare").render(&context).ok();
        assert_eq!(printed, result.as_ref().map(|result| format!("<{}>", value::display(result))));
    }
    true
}
