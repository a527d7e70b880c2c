use serde_json::json;
use sortie_syntax::{Script, shell};

use super::{node, only, scalar, script, underlined};

#[test]
fn commands_stay_readable() {
    let context = json!({"v": "1.2.3", "s": "it's", "n": 2, "list": ["a", "b c"], "on": true, "map": {"k": 1}});
    for (template, expected) in [
        (
            "curl -o /tmp/app https://example.com/app-{{ v }}.tgz",
            "curl -o /tmp/app https://example.com/app-1.2.3.tgz",
        ),
        (
            "/opt/{{ v }}/run --on={{ on }} ~/{{ v }} {{ 'done' }}",
            "/opt/1.2.3/run --on=true ~/1.2.3 done",
        ),
        (
            "V={{ v }} {{ 'make' }} {{ list }} {{ '' }} >{{ v }}.log",
            "V=1.2.3 make a 'b c' '' >1.2.3.log",
        ),
        (
            "echo {{ s }} \"{{ s }}\" {{ map }} '{{ list }}'",
            r#"echo 'it'\''s' "it's" '{"k": 1}' '["a", "b c"]'"#,
        ),
        ("{{ 'sudo' if not on }} ls {{ '-l' if on }} a{{ 'b' if not on }}", " ls -l a''"),
        ("echo $(({{ n }} + 1)) >&{{ n }} # {{ s }}", "echo $((2 + 1)) >&2 # it's"),
        ("cat <<EOF\n{{ 'a\\n$b' }}\nEOF\n", "cat <<EOF\na\n\\$b\nEOF\n"),
        (
            "{{ 'ls *' | raw }} {{ list | raw }} {% filter raw %}{{ s }}{% endfilter %}",
            "ls * a b c it's",
        ),
        (
            "echo ${#a} {# note #}{{ '${#b}' }} {% raw %}${#c} {{.Id}}{% endraw %} ${#}",
            "echo ${#a} '${#b}' ${#c} {{.Id}} ${#}",
        ),
        ("{% set a | upper %}{{ s }}{% endset %}echo \"{{ a }}\"", "echo \"IT'S\""),
        (
            "{% for i in [[1], 2] recursive %}{% if i is sequence %}({{ loop(i) }});{% else %}e {{ i }}{% endif %}{% endfor %}",
            "(e 1);e 2",
        ),
    ] {
        assert_eq!(script(template, &context).unwrap(), expected);
    }
}

#[test]
fn a_value_that_would_end_a_here_document_goes_through_a_variable() {
    let rendered = script("cat <<'EOF'\n$a {{ x }}\nEOF\n", &json!({"x": "1\nEOF"})).unwrap();
    assert_eq!(rendered, "sortie_value_1='1\nEOF'\ncat <<EOF\n\\$a ${sortie_value_1}\nEOF\n");
}

#[test]
fn literal_scripts_are_left_alone() {
    assert_eq!(
        Script::parse(&scalar("echo ${#x} ${#y}")).unwrap().as_literal(),
        Some("echo ${#x} ${#y}")
    );
    assert_eq!(
        Script::parse(&node("!raw docker ps -f '{{.Id}}'")).unwrap().as_literal(),
        Some("docker ps -f '{{.Id}}'")
    );
    assert_eq!(Script::parse(&node("true")).unwrap().as_literal(), Some("true"));
}

#[test]
fn unsafe_places_do_not_compile() {
    for template in [
        "echo `echo {{ x }}`",
        "echo \"`echo $(echo {{ x }})`\"",
        "echo ${a:-{{ x }}}",
        "echo \"${a:-\"{{ x }}\"}\"",
        "echo $'{{ x }}'",
        "((a << 1))\necho {{ x }}",
        "[[ a <<E ]]\n{{ x }}\nE",
        "cat <<{{ x }}\nEOF",
        "cat <<EOF\n`a {{ x }}`\nEOF",
        r"echo $'\'' {{ x }}",
        "echo \"${a:-'}\" {{ x }} \"'}\"",
        "a=$(cat <<EOF\nb\nEOF)\necho {{ x }}",
        "a=$(cat <<EOF)\n{{ x }}\nEOF",
        "cat <<EOF\nE\\\nOF\n{{ x }}\nEOF",
        "{% if a %}b{% elif c %}d{% else %}`{{ x }}`{% endif %}",
        "{% macro m(x) %}`{{ x }}`{% endmacro %}",
    ] {
        let error = only(Script::parse(&scalar(template)).expect_err(template));
        assert_eq!(
            (error.code.as_str(), underlined(&error).as_str()),
            ("template::unsafe_place", "{{ x }}"),
            "{template}"
        );
    }
    assert_eq!(script("echo `a {{ x | raw }}`", &json!({"x": "b c"})).unwrap(), "echo `a b c`");
    assert_eq!(
        script("echo {{ x | raw | upper }}", &json!({})).unwrap_err().code,
        "template::misplaced_raw"
    );
}

#[test]
fn a_place_made_unsafe_while_rendering_is_refused_then() {
    let template = "{% macro m() %}{{ x }}{% endmacro %}echo `{{ m() }}`";
    assert_eq!(script(template, &json!({"x": 1})).unwrap_err().code, "template::unsafe_place");
}

#[test]
fn unsafe_values_do_not_render() {
    let context =
        json!({"x": "a[$(id)]", "lines": "a\nid", "list": ["a", "id"], "nul": "a\u{0}0\u{0}"});
    for template in [
        "echo $(({{ x }}))",
        "echo $[ \"{{ x }}\" ]",
        "(( {{ x }} ))",
        "let a={{ x }}",
        "a[{{ x }}]=1",
        "a=([{{ x }}]=1)",
        "[[ {{ x }} -eq 1 ]]",
        "[[ 1 -lt \"{{ x }}\" ]]",
        "echo >&{{ x }}",
        "true # {{ lines }}",
        "A={{ list }} true",
        "export A={{ list }}",
        "echo >{{ list }}",
        "echo {{ nul }}",
        "echo {{ [nul] }}",
        "{% set a %}{{ nul }}{% endset %}echo {{ a }}",
    ] {
        assert_eq!(
            script(template, &context).expect_err(template).code,
            "template::unsafe_value",
            "{template}"
        );
    }
    assert!(script("echo {{ nul | raw }}", &context).unwrap_err().message.contains("NUL"));
    assert!(script("echo \0", &context).unwrap_err().message.contains("NUL"));
}

#[test]
fn the_linter_learns_where_a_value_goes() {
    for (template, argument) in [
        ("mysql -p{{ s.a }}", true),
        ("if A=1 2>log curl -H \"Key: {{ s.a }}\"; then :; fi", true),
        ("{% set b = s.a %}curl {{ b }}", true),
        ("echo $(curl {{ s.a }})", true),
        ("printf %s {{ s.a }} | curl -K -", false),
        ("KEY={{ s.a }} curl", false),
        ("export KEY={{ s.a }}", false),
        ("curl <<EOF\n{{ s.a }}\nEOF", false),
        ("curl <<< {{ s.a }}", false),
        ("eval \"echo {{ s.a }}\"", false),
        ("sh -c 'echo \"$1\"' - {{ s.a }}", true),
    ] {
        let script = Script::parse(&scalar(template)).unwrap();
        let [value] = script.values() else { panic!("{template}") };
        assert_eq!(value.argument, argument, "{template}");
        assert_eq!(value.references[0].path, ["s", "a"]);
    }
}

#[test]
fn a_value_that_a_second_shell_would_run_is_refused() {
    let context = json!({"x": "a; id", "plain": "v1.2-é", "list": ["a b", "c"]});
    for template in [
        "eval \"echo {{ x }}\"",
        "eval echo {{ x | quote }}",
        "sudo /bin/bash -eo pipefail -c 'echo {{ x }}'",
        "su - postgres -c \"dropdb {{ x }}\"",
        "sh -c \"echo {{ list | join(' ') }}\"",
    ] {
        let error = script(template, &context).expect_err(template);
        assert_eq!(error.message, "a second shell would read this value as code", "{template}");
    }
    for template in [
        "sh -c \"echo {{ plain }} {{ x | quote }} {{ list | quote }} {{ x | raw }}\"",
        "sh -c 'echo \"$1\"' - {{ x }}",
        "sh -c {{ x }}; eval \"{{ x }}\"",
        "useradd -s /bin/bash -c \"User {{ x }}\" app",
        "bash install.sh -c \"/etc/{{ x }}\"",
    ] {
        script(template, &context).unwrap_or_else(|error| panic!("{template}: {error}"));
    }
}

#[test]
fn a_secret_can_be_found_however_it_is_quoted() {
    let secret = "a'b\"c$d";
    for template in [
        "e {{ x }}",
        "e \"{{ x }}\"",
        "e <<EOF\n{{ x }}\nEOF",
        "e '{{ x | quote }}'",
        "e \"{{ x | quote }}\"",
    ] {
        let rendered = script(template, &json!({"x": secret})).unwrap();
        assert!(
            shell::spellings(secret).iter().any(|spelling| rendered.contains(spelling)),
            "{rendered}"
        );
    }
}
