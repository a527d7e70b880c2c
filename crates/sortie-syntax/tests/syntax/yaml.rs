use sortie_syntax::yaml::{self, Kind, Node};
use sortie_syntax::{Diagnostic, Diagnostics, Source};

use crate::diagnostic::render;

fn parse(text: &str) -> (Option<Node>, Vec<Diagnostic>) {
    let mut diagnostics = Diagnostics::new();
    let node = yaml::parse(&Source::new("f.yaml", text), &mut diagnostics);
    (node, diagnostics.into_iter().collect())
}

fn tree(text: &str) -> Node {
    let (node, diagnostics) = parse(text);
    assert_eq!(diagnostics, []);
    node.unwrap()
}

fn outline(node: &Node) -> String {
    match &node.kind {
        Kind::Scalar(scalar) => scalar.text.to_string(),
        Kind::List(items) => {
            format!("[{}]", items.iter().map(outline).collect::<Vec<_>>().join(" "))
        }
        Kind::Map(entries) => {
            let entry =
                |(key, value): &(Node, Node)| format!("{}={}", outline(key), outline(value));
            format!("{{{}}}", entries.iter().map(entry).collect::<Vec<_>>().join(" "))
        }
    }
}

#[test]
fn scalars_keep_their_spelling_and_tags() {
    let root = tree("a: [1.10, 0644, NO, ~, '']\nb:\nc: !raw x\nd: !!str null\n");
    assert_eq!(outline(&root), "{a=[1.10 0644 NO ~ ] b= c=x d=null}");
    assert_eq!(root.get("c").unwrap().tag.as_deref(), Some("!raw"));
    assert!(root.get("b").unwrap().is_null() && !root.get("d").unwrap().is_null());
}

#[test]
fn own_keys_beat_merges_and_earlier_merges_beat_later_ones() {
    let root = tree("- &a {x: 1, y: 1}\n- &b {y: 2, z: 2}\n- {x: 3, <<: [*a, *b]}\n- {'<<': *a}");
    assert_eq!(outline(&root.as_list().unwrap()[2]), "{y=1 z=2 x=3}");
    assert_eq!(outline(&root.as_list().unwrap()[3]), "{<<={x=1 y=1}}");
}

#[test]
fn empty_documents_are_ignored() {
    for text in ["", "# nothing\n", "---\n", "---\n---\n"] {
        assert!(tree(text).is_null());
    }
    assert_eq!(outline(&tree("---\na: 1\n---\n")), "{a=1}");
}

#[test]
fn spans_cover_what_was_written() {
    let root = tree(
        "a: &x [1, {b: c} ]  # note\nblock: | # note\n  one\n  two\n\nlist:\n  - *x\n  - k: 'v'\n\n\
         # note\nnone:\n\nflat:\n- 1\n- 2\nlast: {k: }  \n",
    );
    let written = |key| root.get(key).unwrap().span.text();
    assert_eq!(written("a"), "[1, {b: c} ]");
    assert_eq!(written("block"), "one\n  two");
    assert_eq!(written("list"), "- *x\n  - k: 'v'");
    assert_eq!(written("flat"), "- 1\n- 2");
    assert_eq!(written("last"), "{k: }");
    assert_eq!(root.get("none").unwrap().span.to_string(), "f.yaml:11:6");
}

#[test]
fn a_part_of_a_scalar_is_found_in_every_style() {
    for (value, line, column) in [
        ("é {{ x }} z", 1, 6),
        ("one\n   {{ x }}", 2, 4),
        ("'it''s {{ x }}'", 1, 11),
        (r#""\"\u00e9\n\x20\ud83d\ude00 {{ x }}""#, 1, 32),
        ("\"a\\\n   b {{ x }}\"", 2, 6),
        ("|\n\n  one\n    # two {{ x }}\n", 4, 11),
        (">-\n  one\n  two\n\n  {{ x }} z\n", 5, 3),
        ("!raw &a |2 # note\n    {{ x }}\n", 2, 5),
    ] {
        let root = tree(&format!("k: {value}"));
        let node = root.get("k").unwrap();
        let start = node.as_str().unwrap().find("{{").unwrap();
        let span = node.span_of(start..start + 7);
        assert_eq!((span.text(), span.line(), span.column()), ("{{ x }}", line, column), "{value}");
        assert_eq!(node.span_of(start + 2..start + 5).text(), " x ");
    }
}

#[test]
fn mistakes_are_explained() {
    let mistakes = [
        "run: a\nname: b\nrun: c\n",
        "a: {{ x }}\nb: {{ y | f }}\n",
        "a: {{ x }}/bin\n",
        "- {run: echo {{ x }}}\n",
        "a:\n\tb: 1\n",
        "a: 1\n---\nb: 2\n",
        "run: echo a: b\n",
        "a: *.log\n",
        "a: &a [*a]\n",
        "<<: text\n",
        "[a]: 1\n",
        "a: 'open\n",
    ];
    let rendered: Vec<String> =
        mistakes.iter().flat_map(|text| parse(text).1).map(|error| render(&error)).collect();
    insta::assert_snapshot!(rendered.join("\n"));
    assert_eq!(outline(&parse(mistakes[0]).0.unwrap()), "{run=c name=b}");
}

#[test]
fn size_limits_hold_through_aliases() {
    let refusal = |text: &str| parse(text).1.remove(0).code;
    let nested =
        |depth: usize, inner: &str| format!("{}{inner}{}", "[".repeat(depth), "]".repeat(depth));
    let bomb = |seed: &str, levels: usize| {
        let level = |n: usize| format!("- &a{} [{}]\n", n + 1, format!("*a{n},").repeat(10));
        format!("- &a0 {seed}\n{}", (0..levels).map(level).collect::<String>())
    };
    tree(&nested(64, ""));
    tree(&bomb("x", 6));
    assert_eq!(refusal(&nested(65, "")), "yaml::too_deep");
    assert_eq!(refusal(&nested(100_000, "")), "yaml::too_deep");
    assert_eq!(refusal(&"- ".repeat(100_000)), "yaml::too_deep");
    assert_eq!(
        refusal(&format!("- &a {}\n- {}", nested(40, ""), nested(40, "*a"))),
        "yaml::too_deep"
    );
    assert_eq!(refusal(&bomb("x", 30)), "yaml::too_large");
    assert_eq!(refusal(&bomb(&"x".repeat(10_000), 6)), "yaml::too_large");
}

fn check_spans(node: &Node, random: &mut fastrand::Rng) {
    let part = node.span_of(random.usize(..8)..random.usize(..8));
    assert!(node.span.range.start <= part.range.start && part.range.end <= node.span.range.end);
    assert!(node.span.source.text().get(part.range).is_some());
    node.as_list().unwrap_or_default().iter().for_each(|item| check_spans(item, random));
    node.as_map().unwrap_or_default().iter().for_each(|(_, value)| check_spans(value, random));
}

#[test]
fn random_text_gives_a_tree_or_an_error_that_renders() {
    let pieces = [
        "a", "é", ": ", ":", "- ", "\n", "\n  ", " ", "\t", "[", "]", "{", "}", ",", "&x ", "*x ",
        "<<: ", "'", "\"", "\\", "|", ">", "#", "!t ", "---", "? ", "{{", "}}", "\r", "\0", "%",
    ];
    let mut random = fastrand::Rng::with_seed(2);
    for _ in 0..10_000 {
        let text: String =
            (0..random.usize(..14)).map(|_| random.choice(pieces).unwrap()).collect();
        let (node, errors) = parse(&text);
        assert!(node.is_some() || !errors.is_empty(), "{text:?}");
        errors.iter().for_each(|error| assert!(render(error).contains("f.yaml:")));
        node.iter().for_each(|node| check_spans(node, &mut random));
    }
}

#[test]
fn a_no_break_space_is_named_as_the_cause() {
    for text in ["a:\u{A0}1\nb: 2\n", "a: 1\nb:\u{A0}2\nc: 3\n"] {
        assert!(parse(text).1.remove(0).help.unwrap().contains("no-break space"), "{text}");
    }
}
