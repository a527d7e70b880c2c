use sortie_syntax::{Data, Expr, Text};

use super::{node, scalar};

/// Each path, with `?` after a guarded one.
fn references(template: &str) -> String {
    let text = Text::parse(&scalar(template)).unwrap();
    let paths = text
        .references()
        .iter()
        .map(|found| found.path.join(".") + if found.guarded { "?" } else { "" });
    paths.collect::<Vec<_>>().join(" ")
}

#[test]
fn paths_go_as_far_as_they_are_constant() {
    assert_eq!(
        references("{{ steps.a['b c'].d }} {{ e[f.g].h }} {{ i[0].j }} {{ k.l.split(m)[1:n] }}"),
        "steps.a.b c.d e f.g i k.l m n"
    );
    assert_eq!(references("{{ hosts('web')[0].name }} {{ hosts(a) }}"), "hosts.web hosts a");
    assert_eq!(references("{{ range(a) }} {{ dict(b=now()) }} {{ namespace }}"), "a namespace");
}

#[test]
fn names_that_the_template_defines_are_not_references() {
    assert_eq!(
        references("{% for a, b in a if b %}{{ a ~ loop.index }}{% endfor %}{{ b }}"),
        "a b"
    );
    assert_eq!(
        references("{% set a = a.b %}{{ a.c }}{% with d = e %}{{ d }}{% endwith %}{{ d }}"),
        "a.b e d"
    );
    assert_eq!(
        references(
            "{% macro m(a, b=c) %}{{ a ~ d ~ later }}{% endmacro %}{% set later = 1 %}{{ m(a) }}"
        ),
        "a c? d?"
    );
    assert_eq!(
        references(
            "{% set n = namespace(a=1) %}{% set n.a = b %}{% set c %}{{ d }}{% endset %}{{ c }}"
        ),
        "b d"
    );
}

#[test]
fn guards_are_seen() {
    assert_eq!(
        references("{{ a.b | default(c) }} {{ d is not defined }} {{ e | upper | default(1) }}"),
        "a.b? c? d? e"
    );
    assert_eq!(
        references("{% if a %}{{ b }}{% elif c %}{% else %}{{ d }}{% endif %}{{ e }}"),
        "a b? c? d? e"
    );
    assert_eq!(
        references("{{ a if b else c }} {{ d and e or f }} {{ g.get('h') }}"),
        "a? b c? d e? f? g.h?"
    );
    assert_eq!(references("{% for a in b %}{{ c }}{% endfor %}"), "b c?");
}

#[test]
fn spans_are_exact_in_every_style() {
    let data = Data::parse(&node(
        "a: |\n  é\n    {{ 1 + x.y }}\nb: ['it''s {{ z }}', \"\\t{{ not w[0] }}\"]\n\"{{ k }}\": 1",
    ))
    .unwrap();
    let spans: Vec<_> =
        data.references().iter().map(|found| (found.span.line(), found.span.text())).collect();
    assert_eq!(spans, [(3, "x.y"), (4, "z"), (4, "w"), (5, "k")]);
    let expression = Expr::parse(&node("' {{ a.b > hosts(\"c\") }}'")).unwrap();
    let texts: Vec<_> = expression.references().iter().map(|found| found.span.text()).collect();
    assert_eq!(texts, ["a.b", "hosts(\"c\")"]);
}
