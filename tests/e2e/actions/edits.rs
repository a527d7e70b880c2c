//! Edits of files as people really save them.

use super::Site;

/// A step on `F`, the file before, and the file after.
const EDITS: [(&str, &str, &str); 9] = [
    ("line: {path: F, line: b, after: ^a$}", "a\nc\n", "a\nb\nc\n"),
    ("line: {path: F, line: b, before: BOF}", "a\nc\n", "b\na\nc\n"),
    ("line: {path: F, line: b, before: ^x}", "a\nc\n", "a\nc\nb\n"),
    (
        r"line: {path: F, match: '^(?P<key>a)=\d$', line: '\g<key>=2', backrefs: true}",
        "a=1\nc\n",
        "a=2\nc\n",
    ),
    (r"replace: {path: F, match: '^a\n(\w)$', with: '\1\n$1'}", "a\nc\nd\n", "c\n$1\nd\n"),
    (
        r#"snippet: {path: F, name: n, content: "x\ny"}"#,
        "a\nc\n",
        "a\nc\n# BEGIN n\nx\ny\n# END n\n",
    ),
    (
        "snippet: {path: F, name: n, content: y, comment: '<!-- %s -->'}",
        "<!-- BEGIN n -->\nx\n<!-- END n -->\n",
        "<!-- BEGIN n -->\ny\n<!-- END n -->\n",
    ),
    ("snippet: {path: F, name: n, state: absent}", "a\n# BEGIN n\nx\n# END n\nc\n", "a\nc\n"),
    (
        "plan: std:ini, with: {path: F, section: s, key: k, value: 2}",
        "[s]\nk=1\nj=1\nk = 3\n[t]\nk=1\n",
        "[s]\nj=1\nk = 2\n[t]\nk=1\n",
    ),
];

#[test]
#[ignore = "needs an SSH fleet"]
fn crlf_a_mark_latin_1_and_no_last_newline_change_nothing_else() {
    let site = Site::new();
    let variants: [fn(&str) -> Vec<u8>; 5] = [
        |text| text.into(),
        |text| text.replace('\n', "\r\n").into(),
        |text| format!("\u{feff}{text}").into(),
        |text| {
            text.bytes()
                .flat_map(|it| {
                    if it == b'c' {
                        vec![b'c']
                    } else if it == b'j' || it == b'd' {
                        vec![it, 0xe9]
                    } else {
                        vec![it]
                    }
                })
                .collect()
        },
        |text| text.trim_end().into(),
    ];
    let (mut steps, mut expected) = (String::new(), Vec::new());
    for (step, before, after) in EDITS {
        for variant in variants {
            let path = format!("/srv/file {}", expected.len());
            site.host().write(&path, variant(before));
            steps += &format!("- {{{}}}\n", step.replace("path: F", &format!("path: {path}")));
            expected.push((path, step, variant(after)));
        }
    }
    site.run(&steps);
    for (path, step, after) in expected {
        let found = site.host().read_bytes(&path);
        let is_unended = !after.ends_with(b"\n") && found == [&after[..], b"\n"].concat();
        assert!(
            found == after || is_unended,
            "{step} made {:?} of {path}",
            found.escape_ascii().to_string()
        );
    }
    let again = site.run(&steps);
    assert!(
        again.as_object().unwrap().values().all(|result| result["changed"] == false),
        "{again:#}"
    );
}

#[test]
#[ignore = "needs an SSH fleet"]
fn an_edit_that_would_lose_lines_or_never_settle_is_refused() {
    let site = Site::new();
    site.host().write("/srv/a", "a\n# BEGIN n\nb\n");
    let before = site.tree();
    site.refuses(&[
        (
            "snippet: {path: /srv/a, name: n, content: x}",
            "does not have one `# BEGIN n` with one `# END n`",
        ),
        ("snippet: {path: /srv/a, name: m, content: '# END m'}", "its own marker"),
        ("replace: {path: /srv/a, match: a, with: aa}", "each run would change /srv/a again"),
        (
            r"line: {path: /srv/a, match: '^(a.*)', line: '\1 x', backrefs: true}",
            "each run would change",
        ),
        (r"replace: {path: /srv/a, match: a, with: '\2'}", "has no group `2`"),
        ("replace: {path: /srv/b, match: a, with: b}", "/srv/b does not exist"),
        (
            "replace: {path: /srv/a, match: a, with: z, validate: 'grep -q a %s'}",
            "`validate` rejected",
        ),
        (
            "cron: {name: a, schedule: '@daily', command: x, file: a.b}",
            "would not read a file named",
        ),
        (
            "cron: {name: a, schedule: '@daily', command: x, file: a, user: nobody-here}",
            "no user named",
        ),
        ("cron: {name: a, schedule: '@daily', command: x, user: nobody-here}", "no user named"),
    ]);
    site.assert_untouched(&before, "a refused edit");
}
