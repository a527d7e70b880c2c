use serde_json::json;

use super::render;

fn check(cases: &[(&str, &str)]) {
    for (expression, expected) in cases {
        let result = render(&format!("{{{{ {expression} }}}}"), &json!({}));
        assert_eq!(result.as_deref(), Ok(*expected), "{expression}");
    }
}

#[test]
fn basics() {
    check(&[
        (
            "['Yes', 'off', '1', '', 0, none, true] | map('bool')",
            "[true, false, true, false, false, false, true]",
        ),
        ("[true, false, none] | map('ternary', 'a', 'b', 'c')", r#"["a", "b", "c"]"#),
        (
            "[a | d(1), '' | default(2, true), '' | default(3, boolean=true), '' | default(4)]",
            r#"[1, 2, 3, ""]"#,
        ),
        ("[true, none, 1] | join(',') ~ false | string", "true,null,1false"),
        ("[{'a': {'b': 1}}, {'a': {'b': 2}}] | join('-', attribute='a.b')", "1-2"),
        ("['a', 'b c', ''] | quote", "a 'b c' ''"),
        ("1 | mandatory | raw", "1"),
        ("'a,b'.split(',')[1].upper() ~ {'k': 1}.get('x', 2) ~ 'ab'.startswith('a')", "B2true"),
    ]);
}

#[test]
fn tables() {
    check(&[
        (
            r"[{'a': 'x', 'b': {'n': 1.256}, 'c': 'two\nlines'}, {'a': 'längst', 'b': {'n': 7}}, {'b': none}]
                | table({'NAME': 'a', 'N': 'b.n', 'NOTE': 'c'})",
            "NAME       N  NOTE\nx       1.26  two lines\nlängst     7  -\n-          -  -",
        ),
        ("[] | table({'Z': 'z', 'A': 'a'})", "Z  A"),
    ]);
}

#[test]
fn lists_and_maps() {
    check(&[
        ("{'a': {'b': 1}} | combine({'a': {'c': 2}}, {'d': 3})", r#"{"a": {"c": 2}, "d": 3}"#),
        (
            "[{'a': {'b': 1}}, {'a': {'c': 2}}] | combine(recursive=true)",
            r#"{"a": {"b": 1, "c": 2}}"#,
        ),
        ("{'a': 1} | dict2items", r#"[{"key": "a", "value": 1}]"#),
        ("[{'n': 'a', 'value': 1}] | items2dict(key_name='n')", r#"{"a": 1}"#),
        ("[[1, [2, [3]], none] | flatten, [1, [2, [3]]] | flatten(1)]", "[[1, 2, 3], [1, 2, [3]]]"),
        (
            "[{'a': 2}, {'a': 1}, {}] | selectattr('a', 'defined') | sort(attribute='a') | map(attribute='a')",
            "[1, 2]",
        ),
        (
            "[[1, 2] | min, [1, 2] | max, [{'a': 3}] | sum(attribute='a'), [{'a': 1}] | groupby('a') | length]",
            "[1, 2, 3, 1]",
        ),
        ("['a'] | map('extract', {'a': {'b': 1}}, 'b')", "[1]"),
        (
            "[[2, 1] | union([3, 1]), [2, 1] | intersect([1]), [2, 1] | difference([1])]",
            "[[2, 1, 3], [1], [2]]",
        ),
        ("[[1] is contains(1), 'abc' is contains('d')]", "[true, false]"),
    ]);
}

#[test]
fn encodings() {
    check(&[
        ("{'b': '<', 'a': [1]} | to_json", r#"{"b": "<", "a": [1]}"#),
        ("[1] | tojson(indent=1)", "[\n 1\n]"),
        ("{'b': 1, 'a': 2} | to_nice_json", "{\n    \"a\": 2,\n    \"b\": 1\n}"),
        ("('{\"a\": [1]}' | from_json).a[0] + ('a: 2' | from_yaml).a", "3"),
        ("{'a': [1]} | to_yaml ~ {'b': true} | to_nice_yaml(indent=2)", "a:\n- 1\nb: true\n"),
        ("'é' | b64encode ~ 'w6\\nk=' | b64decode", "w6k=é"),
        ("'abc' | md5", "900150983cd24fb0d6963f7d28e17f72"),
        (
            "['abc' | hash, 'abc' | sha1, 'abc' | checksum] | unique | join",
            "a9993e364706816aba3e25717850c26c9cd0d89d",
        ),
        ("'abc' | sha256", "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"),
        (
            "('abc' | sha512)[:8] ~ ('abc' | hash('sha224'))[:8] ~ ('abc' | hash('sha384'))[:8]",
            "ddaf35a123097d22cb00753f",
        ),
    ]);
}

#[test]
fn regular_expressions() {
    check(&[
        (r"'web12' | regex_replace('([a-z]+)(?P<n>\\d+)', '\\g<n>$1-\\1\1')", "12$1-webweb"),
        (
            "'aAa' | regex_replace('a', 'b', ignorecase=true, count=2) ~ 'cd' | regex_replace('c')",
            "bbad",
        ),
        (
            r"['v1.2' | regex_search('\d.\d'), 'a' | regex_search('b'), 'a=1' | regex_search('(.)=(.)', '\\2')]",
            r#"["1.2", null, ["1"]]"#,
        ),
        (r"'a1\nb2' | regex_findall('^[a-z]', multiline=true)", r#"["a", "b"]"#),
        (
            r"['a1' | regex_findall('a(\d)'), 'a1' | regex_findall('(a)(\d)')]",
            r#"[["1"], [["a", "1"]]]"#,
        ),
        ("'a.b' | regex_escape", r"a\.b"),
        (
            "['ab' is match('a'), 'ab' is match('b'), 'ab' is search('b'), 'ab' is regex('c')]",
            "[true, false, true, false]",
        ),
    ]);
}

#[test]
fn paths() {
    check(&[
        ("['/a/b.c', 'a', 'a/'] | map('basename')", r#"["b.c", "a", ""]"#),
        ("['/a/b.c', 'a', '/a', 'a/b/'] | map('dirname')", r#"["/a", "", "/", "a/b"]"#),
        ("['a.d/b.tar.gz', '.rc'] | map('splitext')", r#"[["a.d/b.tar", ".gz"], [".rc", ""]]"#),
        ("['x', '/a', 'b/', 'c'] | path_join", "/a/b/c"),
    ]);
}

#[test]
fn times() {
    check(&[
        ("'%F %T' | strftime(86400)", "1970-01-02 00:00:00"),
        ("'2030-01-31T12:00:00+02:00' | strftime('%H:%M')", "10:00"),
        ("0 | strftime('%H', timezone='Asia/Tokyo')", "09"),
        ("'1970-01-02' | timestamp", "86400"),
        ("[now() | timestamp > 1700000000, now(utc=true, fmt='%Y') | length]", "[true, 4]"),
        ("[0, 59.6, 90061] | map('duration')", r#"["0s", "1m", "1d 1h 1m 1s"]"#),
    ]);
}

#[test]
fn versions() {
    check(&[
        ("'1.10' is version('1.9', '>')", "true"),
        ("'v1.2' is version('1.2.0')", "true"),
        ("'2.0-rc1' is version('2.0', operator='lt')", "true"),
        ("'9.2p1' is version(9.2, '<=')", "false"),
    ]);
}

#[test]
fn bad_input_is_an_error() {
    for expression in [
        "'maybe' | bool",
        "'a: [' | from_yaml",
        "'!' | b64decode",
        "'a' | hash('crc')",
        "'a' | regex_replace('a', '\\\\2')",
        "'a' | regex_search('a', ignore_case=true)",
        "1 | combine({})",
        "[{}] | items2dict",
        "'soon' | timestamp",
        "0 | strftime('%H', timezone='Mars/Base')",
        "'latest' is version('1')",
        "1 | to_json(indent=999)",
    ] {
        let error = render(&format!("{{{{ {expression} }}}}"), &json!({})).expect_err(expression);
        assert_eq!(error.code, "template::failed", "{expression}");
    }
}

#[test]
fn every_filter_and_test_in_the_manual_exists() {
    let manual = include_str!("../../../../../docs/templates.md");
    for (heading, kind) in [("## Filters", "filter"), ("## Tests", "test")] {
        let section = manual.split(heading).nth(1).unwrap().split("\n## ").next().unwrap();
        let (builtin, table) = section.split_once("\n|").unwrap();
        let first_cells = table.lines().filter_map(|row| row.split('|').nth(1));
        let lists = first_cells.chain(builtin.split("Python").next());
        let names: Vec<_> = lists.flat_map(|list| list.split('`').skip(1).step_by(2)).collect();
        assert!(names.len() > 30);
        for name in names.iter().filter_map(|call| call.split('(').next()) {
            let usage =
                if kind == "filter" { format!("1 | {name}") } else { format!("1 is {name}") };
            check(&[(&format!("({usage}) if false else '{name}' is {kind}"), "true")]);
        }
    }
}
