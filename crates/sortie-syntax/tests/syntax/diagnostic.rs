use miette::{GraphicalReportHandler, GraphicalTheme};
use sortie_syntax::{Diagnostic, Source, Span, suggest};

pub fn render(diagnostic: &Diagnostic) -> String {
    let mut text = String::new();
    GraphicalReportHandler::new_themed(GraphicalTheme::unicode_nocolor())
        .render_report(&mut text, diagnostic)
        .unwrap();
    assert!(!text.contains("Failed to read"), "{text}");
    text
}

fn span(name: &str, text: &str, part: &str) -> Span {
    let start = text.find(part).unwrap();
    Span::new(&Source::new(name, text), start..start + part.len())
}

#[test]
fn labels_in_several_files_render_the_same_after_a_round_trip() {
    let plan = "one\ntwo é here\nthree\nfour\nfive\nsix\n";
    let diagnostic = Diagnostic::error("test::code", "it broke")
        .at(&span("plan.yaml", plan, "here"), "primary")
        .at(&span("hosts.ini", "a\nb\nc=1\n", "c=1"), "set here")
        .at(&span("plan.yaml", plan, "one"), "")
        .at(&span("plan.yaml", plan, "five\nsix\n"), "two lines")
        .help("mend it");
    let json = serde_json::to_value(&diagnostic).unwrap();
    assert_eq!(
        json["labels"][0],
        serde_json::json!({"file": "plan.yaml", "line": 2, "column": 7, "end_line": 2,
            "end_column": 11, "label": "primary", "excerpt": "two é here"})
    );
    assert_eq!(render(&serde_json::from_value(json).unwrap()), render(&diagnostic));
    insta::assert_snapshot!(render(&diagnostic));
}

#[test]
fn control_characters_never_reach_the_terminal() {
    let evil = "a\x1b[2J\x07\r\u{9b}\u{202e}b";
    let diagnostic =
        Diagnostic::error("test::code", evil).at(&span(evil, evil, "b"), evil).help(evil);
    for text in [render(&diagnostic), sortie_syntax::Diagnostics::from(diagnostic).to_string()] {
        assert!(text.contains("a␛[2J"), "{text}");
        assert!(!text.contains(['\x1b', '\x07', '\r', '\u{9b}', '\u{202e}']), "{text:?}");
    }
}

#[test]
fn masking_reaches_every_text_also_after_a_render() {
    let diagnostic = Diagnostic::error("test::code", "hunter2")
        .at(&span("f", "password: hunter2", "2"), "hunter2")
        .help("hunter2");
    assert_eq!(render(&diagnostic).matches("hunter2").count(), 4);
    let masked = render(&diagnostic.map_text(|text| text.replace("hunter2", "***")));
    assert_eq!((masked.matches("hunter").count(), masked.matches("***").count()), (0, 4));
}

#[test]
fn a_huge_line_is_cut_around_the_label() {
    let text = format!("{0}needle{0}", "é".repeat(100_000));
    let rendered =
        render(&Diagnostic::error("test::code", "m").at(&span("f", &text, "needle"), "x"));
    assert!(rendered.len() < 5000 && rendered.contains("[f:1:100001]"), "{rendered}");
    assert!(rendered.contains("éneedleé"));
}

#[test]
fn any_ranges_render() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..2000 {
        let pieces = ["a", "é", "\n", "\t", "😀", "\x1b", "\r", " "];
        let text: String = (0..random.usize(..12)).map(|_| pieces[random.usize(..8)]).collect();
        let source = Source::new("f", text);
        let mut diagnostic = Diagnostic::error("test::code", "m");
        for _ in 0..random.usize(1..4) {
            diagnostic =
                diagnostic.at(&Span::new(&source, random.usize(..20)..random.usize(..20)), "x");
        }
        assert!(render(&diagnostic).contains("[f:"));
    }
}

#[test]
fn suggestions_are_close_or_absent() {
    let known = ["web", "db", "concurrency", "timeout"];
    assert_eq!(suggest("wbe", known), Some("web"));
    assert_eq!(suggest("TIMEOUT", known), Some("timeout"));
    assert_eq!(suggest("concurency", known), Some("concurrency"));
    assert_eq!(suggest("banana", known), None);
    assert_eq!(suggest("x", ["y"]), None);
}
