//! Values arrive intact in every quoting context, under the real shells.

use std::process::Command;

use serde_json::json;
use sortie_syntax::{Script, shell, value};

use super::scalar;

const SHELLS: [&[&str]; 4] = [&["dash"], &["bash"], &["bash", "--posix"], &["busybox", "sh"]];
const BASH: [&[&str]; 1] = [&["bash", "-O", "extglob"]];

#[rustfmt::skip]
const PIECES: &[&str] = &[
    "'", "\"", "`", "\\", "\\\\", "\\\n", "\n", "\t", "\n\t", " ", "\r", "$", "$HOME", "${v}", "$(echo ran)", "`echo ran`",
    "$((1+1))", "$'", "{{ x }}", "{% raw %}", "{#", "*", "?", "[a-z]", "~", "~root", "{a,b}", "a,b", "1..3", "#", ";", ";;",
    "&", "|", "<", ">", "(", ")", "!", "=", "A=1", "-n", "%s", "EOF", "\nEOF\n", "\n\tEOF\n", "\nEOF)\n", "E", "OF", "END",
    "\nEND\n", "é", "Ё", "日本語", "😀", "\u{81}", "\u{1}", "\u{7f}", "\u{1b}[0m", "2", "word", "esac", "in", "/", "\n; echo ran",
];

/// Scripts, and what they print with `@` for the value. `show` prints each argument in brackets.
const PLACES: &[(&str, &str)] = &[
    ("show {{ x }}", "[@]"),
    ("show a{{ x }}b {{ x }}{{ x }}", "[a@b][@@]"),
    ("show '{{ x }}' 'a {{ x }} b'", "[@][a @ b]"),
    (r#"show "{{ x }}" "a '{{ x }}' \"b""#, "[@][a '@' \"b]"),
    ("y={{ x }}; show \"$y\"", "[@]"),
    ("show {{ [x, '', x] }} {{ [] }}", "[@][][@]"),
    ("for y in {{ [x, x] }}; do show \"$y\"; done", "[@][@]"),
    (r#"show "$(show {{ x }} "{{ x }}" '{{ x }}')""#, "[[@][@][@]]"),
    (r#"show "$(show "$(show {{ x }})" {{ x }})" {{ x }}"#, "[[[@]][@]][@]"),
    (r#"show "$(case a in b) ;; a|c) show {{ x }};; esac; show {{ x }}) {{ x }}""#, "[[@][@] @]"),
    (r#"show "$(case a in (a) show case {{ x }} esac; esac) {{ x }}""#, "[[case][@][esac] @]"),
    (r#"show "$(if true; then case a in a) (show {{ x }}) esac; fi) {{ x }}""#, "[[@] @]"),
    (r#"show "$(f() { case a in a) show {{ x }};; esac; }; f) {{ x }}""#, "[[@] @]"),
    ("show \"$( # it's ) \"\nshow {{ x }}) {{ x }}\"", "[[@] @]"),
    ("# don't \"\nshow a#{{ x }} {{ x }}#b # it's", "[a#@][@#b]"),
    ("case {{ x }} in {{ x }}) show same;; *) show other;; esac", "[same]"),
    (r#"show $v{{ x }} "$v{{ x }}v" ${v}{{ x }}"#, "[V@][V@v][V@]"),
    (r#"show ${{ x }} "${{ x }}(v)""#, "[$@][$@(v)]"),
    (r#"show \{{ x }} "\{{ x }}" \\{{ x }} \${{ x }}"#, r"[\@][\@][\@][$@]"),
    ("show $v\\\n{{ x }} \\\n {{ x }}", "[V@][@]"),
    ("show {{ x }}>out; cat out", "[@]"),
    ("show ~{{ x }} { {{- x }}} [{{ x }}]", "[~@][{@}][[@]]"),
    (r#"show ${#v} "${v#'}'}" "${u:-"'"}" $((1 << 2)) `echo a` {{ x }}"#, "[1][V]['][4][a][@]"),
    (r#"show "${u:-$(show {{ x }})}""#, "[[@]]"),
    ("cat <<EOF\n{{ x }}\nEOF", "@\n"),
    (
        "cat <<EOF\n'{{ x }}' \"$v{{ x }}\" \\{{ x }} ${{ x }}\nE{{ x }}\nEOF\nshow {{ x }}",
        "'@' \"V@\" \\@ $@\nE@\n[@]",
    ),
    ("cat <<'EOF'\n{{ x }}\n$v `a` \\{{ x }}\\\nEOF\nshow {{ x }}", "@\n$v `a` \\@\\\n[@]"),
    ("cat <<\"THE END\"\n{{ x }}\nTHE END", "@\n"),
    ("cat << \\EOF\nEOF{{ x }}\nEOF", "EOF@\n"),
    ("cat <<-EOF\n\t{{ x }}\ta\n\t\tb\n\tEOF", "@\ta\nb\n"),
    ("cat <<-'EOF'\n\t{{ x }}\n\t$v\n\tEOF", "@\n$v\n"),
    ("cat <<EOF; show {{ x }}; cat <<'END'\n{{ x }}\nEOF\n{{ x }}\nEND", "@\n[@]@\n"),
    ("cat <<EOF\n$(show {{ x }} \"{{ x }}\" '{{ x }}') {{ x }}\nEOF", "[@][@][@] @\n"),
    ("show \"$(cat <<EOF\n{{ x }}\n.\nEOF\n)\" {{ x }}", "[@\n.][@]"),
    ("show \"$(cat <<'EOF'\n{{ x }}\n$v\nEOF\n)\" {{ x }}", "[@\n$v][@]"),
    ("cat <<EOF\n$(cat <<'END'\n{{ x }}\n$v\nEND\n)\nEOF", "@\n$v\n"),
    (
        "show {% if x is string %}'{% else %}\"{% endif %}{{ x }}{% if x is string %}'{% else %}\"{% endif %}",
        "[@]",
    ),
    ("cat <<EOF\n{% for y in [x, x] %}{{ y }}\n{% endfor %}EOF", "@\n@\n"),
    (
        "{% macro m(y) %}show {{ y }} \"{{ y }}\"{% endmacro %}{{ m(x) }}; show {{ m(x) | trim('s') }}",
        "[@][@][how @ \"@\"]",
    ),
    ("{% macro m() %}show '{{ caller() }}'{% endmacro %}{% call m() %}{{ x }}{% endcall %}", "[@]"),
    ("{% set y %}a {{ x }}{% endset %}show {{ y }} '{{ y }}'", "[a @][a @]"),
    ("show {% filter replace('Z', 'z') %}Z {{ x }}{% endfilter %}", "[z @]"),
    ("show {{ '\"' | raw }}{{ x }}{{ '\"' | raw }}", "[@]"),
    (r#"show {{ x | quote }}; eval "show {{ x | quote }}""#, "[@][@]"),
];

const BASH_PLACES: &[(&str, &str)] = &[
    (
        "a=({{ [x, x] }} # it's\n \"{{ x }}\"); a[{{ 3 }}]={{ x }}; show \"${a[@]}\" ${#a[@]}",
        "[@][@][@][@][4]",
    ),
    ("cat <<< {{ x }}; cat <(show {{ x }})", "@\n[@]"),
    ("[[ ( {{ x }} == {{ x }} ) && a < b ]] && show {{ x }}", "[@]"),
    ("show $'a\\tb'{{ x }} {1..{{ 2 }}}", "[a\tb@][1][2]"),
    ("for ((i = 0; i < {{ 1 }}; i++)); do ((i >> 1)); show {{ x }}; done", "[@]"),
    (
        "show \"$(function f { case a in @(a|b)) show {{ x }};& c) :;; esac; }; f) {{ x }}\"",
        "[[@] @]",
    ),
];

fn samples(random: &mut fastrand::Rng) -> Vec<String> {
    let mut samples: Vec<String> =
        PIECES.iter().chain(&[""]).map(|&piece| piece.to_owned()).collect();
    samples.extend((0..25).map(|_| {
        (0..random.usize(2..7)).map(|_| random.choice(PIECES).copied().unwrap()).collect()
    }));
    samples
}

/// Runs the scripts in one shell process, and checks what each prints.
fn check(shell: &[&str], cases: &[(String, String)]) {
    let folder = tempfile::tempdir().unwrap();
    let mut all = String::from("show() { printf '[%s]' \"$@\"; }\nv=V\n");
    for (script, _) in cases {
        all += &format!("{script}\nprintf '\\036'\n");
    }
    std::fs::write(folder.path().join("cases.sh"), all).unwrap();
    let mut command = Command::new(shell[0]);
    command.args(&shell[1..]).arg("cases.sh").current_dir(&folder).env("LC_ALL", "C.UTF-8");
    let output = command
        .output()
        .unwrap_or_else(|error| panic!("install the package `{}`: {error}", shell[0]));
    let (stdout, stderr) =
        (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    let mut printed = stdout.split('\u{1e}');
    for (script, expected) in cases {
        assert_eq!(printed.next(), Some(expected.as_str()), "{shell:?} ran {script:?}\n{stderr}");
    }
    assert_eq!(stderr, "", "{shell:?}");
}

fn check_places(shells: &[&[&str]], places: &[(&str, &str)]) {
    let mut random = fastrand::Rng::with_seed(7);
    let mut cases = Vec::new();
    for (template, expected) in places {
        let script = Script::parse(&scalar(template))
            .unwrap_or_else(|errors| panic!("{template}: {errors}"));
        for sample in samples(&mut random) {
            let rendered = script.render(&value::from_json(&json!({"x": sample})));
            cases.push((
                rendered.unwrap_or_else(|error| panic!("{template}: {error}")),
                expected.replace('@', &sample),
            ));
        }
    }
    shells.iter().for_each(|shell| check(shell, &cases));
}

#[test]
#[ignore = "needs dash and BusyBox"]
fn values_arrive_intact_in_every_context() {
    check_places(&SHELLS, PLACES);
}

#[test]
fn values_arrive_intact_in_the_syntax_that_bash_adds() {
    check_places(&BASH, BASH_PLACES);
}

/// A word made of nested quotes and substitutions, sometimes with a stray character.
fn tangle(random: &mut fastrand::Rng, depth: usize) -> String {
    #[rustfmt::skip]
    const WRAPPERS: &[&str] = &[
        "'@'", "\"@\"", "\"@\"", "$(: @)", "$(: @\n)", "$(case @ in @) : @;; esac)", "$( (: @) # @\n)", "${u:-@}", "${u#@}", "@ @",
        "$(: <<E\n@\nE\n)", "$(: <<'E' @\n@\nE\n)", " <<E\n@\nE\n: @", " <<-'E'\n@\n\tE\n: @", "; a=@; : ", "; [[ @ ]]; : ", "; ((@)); : ", "$[@]", "; a=(@); : ", "<(: @)", "$((@))",
    ];
    const LEAVES: &[&str] = &[
        "'", "\"", "\\", "$", "#", ")", "(", "}", "\n", "\\\n", " ", "E", "$a", "`:`", "$'a'",
        "$((1))",
    ];
    let mut text = String::new();
    for _ in 0..random.usize(1..3) {
        match random.u8(0..10) {
            0..5 if depth > 0 => {
                let mut parts = random.choice(WRAPPERS).unwrap().split('@');
                text += parts.next().unwrap();
                parts.for_each(|part| text += &(tangle(random, depth - 1) + part));
            }
            0..7 => text += random.choice(LEAVES).unwrap(),
            _ => text += "{{ x }}",
        }
    }
    text
}

#[test]
#[ignore = "needs dash and BusyBox"]
fn no_value_runs_however_tangled_the_script() {
    let mut random = fastrand::Rng::with_seed(55);
    let folder = tempfile::tempdir().unwrap();
    let values = ["$(: >ran)`: >ran`", "';: >ran;'\";: >ran;\"", "\nE\n: >ran\n", "\\';: >ran;#"];
    let mut rendered = 0;
    while rendered < 150 {
        let template = format!(": {}", tangle(&mut random, 3));
        let Ok(script) = super::script(&template, &json!({"x": random.choice(values)})) else {
            continue;
        };
        if !script.contains("ran") {
            continue;
        }
        rendered += 1;
        for shell in SHELLS {
            Command::new(shell[0])
                .args(&shell[1..])
                .args(["-c", &script])
                .current_dir(&folder)
                .output()
                .unwrap();
            assert!(
                !folder.path().join("ran").exists(),
                "{shell:?} ran a value of {template:?} in {script:?}"
            );
        }
    }
}

#[test]
#[ignore = "needs dash and BusyBox"]
fn quote_gives_one_word() {
    let samples = samples(&mut fastrand::Rng::with_seed(1));
    let cases: Vec<_> = samples
        .iter()
        .map(|text| (format!("show {}", shell::quote(text)), format!("[{text}]")))
        .collect();
    SHELLS.iter().for_each(|shell| check(shell, &cases));
}

#[test]
#[ignore = "needs dash and BusyBox"]
fn a_value_in_command_position_is_only_a_name() {
    let mut cases = Vec::new();
    for template in
        ["{{ x }}", "{{ [] }} {{ x }}", "B=2 {{ x }}", "{{ x[:1] }}{{ x[1:] }}", "{{ [x] }}"]
    {
        let script =
            Script::parse(&scalar(&format!("{template} show ran 2>/dev/null; show $?"))).unwrap();
        for name in ["A=1", "A+=1", "if", "done", "!", "{", "coproc", "show ran;"] {
            cases.push((
                script.render(&value::from_json(&json!({"x": name}))).unwrap(),
                "[127]".to_owned(),
            ));
        }
    }
    SHELLS.iter().for_each(|shell| check(shell, &cases));
}
