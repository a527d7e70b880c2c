//! Rewritten pipelines, under the real shells.

use std::process::{Command, Stdio};

use sortie_syntax::shell::{PipefailError, Purpose, with_pipefail};

/// Each shell's name in a plan, and how it is started.
type Shell = (&'static str, &'static [&'static str]);

const BASH: Shell = ("bash", &["bash", "-o", "pipefail"]);
const SHELLS: [Shell; 4] =
    [("sh", &["dash"]), ("sh", &["bash", "--posix"]), ("sh", &["busybox", "sh"]), BASH];

#[derive(Debug, PartialEq)]
struct Ran {
    code: i32,
    stdout: String,
    stderr: String,
}

fn run_as_written((_, words): Shell, script: &str) -> Ran {
    let folder = tempfile::tempdir().unwrap();
    let mut command = Command::new(words[0]);
    command.args(&words[1..]).args(["-ec", r#"eval "$SCRIPT""#]).env("SCRIPT", script);
    let output = command.current_dir(&folder).stdin(Stdio::null()).output().unwrap();
    Ran {
        code: output.status.code().unwrap(),
        stdout: String::from_utf8(output.stdout).unwrap(),
        stderr: String::from_utf8(output.stderr).unwrap(),
    }
}

fn run(shell: Shell, script: &str, purpose: Purpose) -> Ran {
    run_as_written(shell, &with_pipefail(script, shell.0, purpose).unwrap())
}

#[track_caller]
fn check(shells: &[Shell], purpose: Purpose, cases: &[(&str, i32, &str)]) {
    for &shell in shells {
        for &(script, code, stdout) in cases {
            let ran = run(shell, script, purpose);
            let context = format!("{shell:?} ran {script:?}\n{}", ran.stderr);
            assert_eq!((ran.code, ran.stdout.as_str()), (code, stdout), "{context}");
        }
    }
}

#[test]
#[ignore = "needs dash and BusyBox"]
fn a_failure_in_any_stage_fails_the_pipeline() {
    let cases = [
        ("pg_dumpx app | gzip >f; echo late", 127, ""),
        ("false | true", 1, ""),
        ("true | false | cat", 1, ""),
        ("(exit 2) | grep x", 2, ""),
        ("{ echo a; echo b; exit 3; } | head -n1", 3, "a\n"),
        ("{ echo a; exit 3; } | grep -q a", 3, ""),
        ("{ false; echo late; } | cat", 1, ""),
        ("echo a | while read -r x; do false; echo late; done", 1, ""),
        ("sh -c 'kill -s PIPE $$' | cat", 141, ""),
        ("sh -c 'kill -s KILL $$' | cat", 137, ""),
        ("x=$(false | cat); echo late", 1, ""),
        ("x=`false | cat`; echo late", 1, ""),
        ("x=`false | sed 's/\\\\./,/'`; echo late", 1, ""),
        (
            "echo PIPESTATUS '$PIPESTATUS' set +o pipefail # $PIPESTATUS\nfalse | cat",
            1,
            "PIPESTATUS $PIPESTATUS set +o pipefail\n",
        ),
        (": '3<4<5<6<7<8<9<'; false | cat", 1, ""),
        ("f() { false | cat; echo late; }; f", 1, ""),
        ("for i in 1 2; do case $i in 1|2) false | cat;; esac; echo late; done", 1, ""),
        ("false <<E |\nbody\nE\n # note\n cat\necho late", 1, ""),
        ("false | cat || echo handled", 0, "handled\n"),
        ("if false | cat; then echo yes; else echo no; fi", 0, "no\n"),
        ("if ! false | cat; then echo failed; fi", 0, "failed\n"),
        ("set +e; (exit 4) | cat; echo $?", 0, "4\n"),
        ("{ false || true; } | cat", 0, ""),
    ];
    check(&SHELLS, Purpose::Command, &cases);
}

#[test]
#[ignore = "needs dash and BusyBox"]
fn a_stage_that_fails_in_silence_is_named_unless_its_failure_is_handled() {
    for shell in SHELLS {
        let ran = run(shell, "true\nn=$(echo a | grep b | wc -l)", Purpose::Command);
        assert!(
            ran.stderr.contains("line 2: stage 2 of the pipeline exited with code 1"),
            "{ran:?}"
        );
        assert_eq!(run(shell, "false | cat || true", Purpose::Command).stderr, "");
    }
}

#[test]
#[ignore = "needs dash and BusyBox"]
fn a_writer_that_only_lost_its_reader_has_not_failed() {
    let cases = [
        ("yes | head -n1", 0, "y\n"),
        ("seq 1000000 | grep -q 1; echo on", 0, "on\n"),
        ("if seq 1000000 | grep -q 1; then echo yes; fi", 0, "yes\n"),
        ("if yes | head -n1; then echo yes; fi", 0, "y\nyes\n"),
        ("yes | tr y n | head -n1", 0, "n\n"),
        ("{ yes | cat; } | head -n1", 0, "y\n"),
        ("while :; do echo a; done | head -n1", 0, "a\n"),
        ("tr '\\0' a </dev/zero | head -c 3", 0, "aaa"),
        ("yes | (exit 3)", 3, ""),
        // Like Python and curl, these writers ignore SIGPIPE and exit with a status of their own.
        ("(trap '' PIPE; while echo a; do :; done; exit 23) | head -n1", 0, "a\n"),
        ("(trap '' PIPE; while echo a; do sleep 0.2; done; exit 23) | head -n1", 0, "a\n"),
        ("echo a >f; /usr/bin/tail -f f | grep -m1 a", 0, "a\n"),
    ];
    check(&SHELLS, Purpose::Command, &cases);
}

#[test]
#[ignore = "needs dash and BusyBox"]
fn a_writer_that_ignores_sigpipe_is_judged_by_whether_it_writes_again() {
    let cases = [
        ("(trap '' PIPE; while echo a; do sleep 2; done; exit 23) | head -n1", 0, "a\n"),
        ("(trap '' PIPE; echo a; sleep 2; exit 3) | head -n1", 3, "a\n"),
        // A daemon that keeps the pipe open delays nothing. This daemon ends only after the pipeline.
        ("mkfifo f; (trap '' PIPE; echo a; cat f & sleep 0.3) | head -n1; echo >f", 0, "a\n"),
    ];
    check(&SHELLS[..1], Purpose::Command, &cases);
}

#[test]
#[ignore = "needs dash and BusyBox"]
fn a_failed_stage_never_turns_a_guards_answer_unseen() {
    let (unclear, counted) =
        ("(echo a; exit 100) | cat", "n=$(grep x /dev/null | wc -l); [ $n = 0 ]");
    let cases = [
        (unclear, 126, "a\n"),
        ("! false | cat", 126, ""),
        (counted, 0, ""),
        ("false | false", 1, ""),
    ];
    check(&SHELLS[..3], Purpose::Guard, &cases);
    check(&[BASH], Purpose::Guard, &[(unclear, 100, "a\n"), (counted, 1, "")]);
    check(&SHELLS, Purpose::Guard, &[("(exit 3) | grep -q a", 1, "")]);
}

#[test]
#[ignore = "needs dash and BusyBox"]
fn what_grep_found_answers_a_condition() {
    let cases = [
        ("if (echo masked; exit 1) | grep -q masked; then echo yes; fi", 0, "yes\n"),
        ("f() { (echo a; exit 1) | grep a >/dev/null; }; f && echo yes", 0, "yes\n"),
        ("if (echo a; exit 100) | A=1 grep a 2>f; then echo yes; fi", 0, "a\nyes\n"),
        ("(echo a; exit 1) | grep a >f || echo failed", 0, "failed\n"),
    ];
    check(&SHELLS, Purpose::Command, &cases);
    check(&SHELLS, Purpose::Guard, &[("(echo a; exit 3) | grep a", 0, "a\n")]);
}

#[test]
#[ignore = "needs dash and BusyBox"]
fn a_guard_gives_no_answer_if_a_command_cannot_be_run() {
    let cases = [
        ("psqlx -l | grep -q app", 127, ""),
        ("echo a | psqlx | true", 127, ""),
        ("/dev/null | grep -q app || true", 127, ""),
        ("! psqlx -l | grep -q app", 127, ""),
        ("! psqlx", 127, ""),
        ("[ -z \"$(psqlx -l)\" ]", 127, ""),
        ("[ -n \"`psqlx -l`\" ]", 127, ""),
        ("[ \"$(psqlx -l | wc -l)\" = 1 ]", 127, ""),
        ("echo a | grep -q b", 1, ""),
        ("! false", 0, ""),
        ("[ \"$(echo a; exit 1)\" = a ]", 0, ""),
        ("command -v psqlx && psqlx -l | grep -q app", 1, ""),
        ("! type psqlx >/dev/null", 0, ""),
        ("[ -z \"$(command -v psqlx)\" ]", 0, ""),
        ("{ psqlx || true; } | grep -q app", 1, ""),
    ];
    check(&SHELLS, Purpose::Guard, &cases);
}

#[track_caller]
fn check_unchanged(shells: &[Shell], scripts: &[&str]) {
    for &shell in shells {
        for script in scripts {
            let expected = run_as_written(shell, script);
            assert_eq!(run(shell, script, Purpose::Command), expected, "{shell:?} ran {script:?}");
        }
    }
}

#[test]
#[ignore = "needs dash and BusyBox"]
fn a_pipeline_that_succeeds_does_what_it_did() {
    let scripts = [
        "echo a|cat&&echo b|cat;echo '|' a\\|b",
        "set -- a 'b c'; printf '[%s]' \"$@\" | cat; echo $# | cat",
        "cat <<E | tr a b\na | $(echo a | cat)\nE\ncat <<'E'\na | b\nE",
        "echo a \\\n | cat \\\n | cat # a | b",
        "(exit 3) || echo $? | cat",
        "set +e; { false; echo on; } | cat",
        "exec 8>f 7>g 3>&1; { echo a >&8; echo b >&3; } | cat; cat f",
        "echo out | { cat; echo err >&2; } 2>&1 | cat; echo err | cat >&2",
        "if true; then echo a | (cat) fi; for i in a b\ndo echo $i; done | sort -r",
        "case a in (a|b) echo a;; esac | cat; case a in a) echo a | cat\nesac",
        "echo a | cat >f &\nwait $!; cat f",
        "IFS=1; set -fuC; PATH=; echo a | { read -r x; printf %s \"$x\"; }",
        "echo() { printf 'log %s\\n' \"$1\"; }; read() { :; }; echo a | cat",
        "trap 'echo bye' EXIT; x=1; echo a | { x=2; cat; }; echo $x",
        "f() { echo a | { cat; return 0; }; echo b; }; f",
        "printf 'a\\nb\\n' | while read -r x; do echo $x | cat; done",
        "echo a | cat\n\nnosuch",
    ];
    check_unchanged(&SHELLS, &scripts);
}

#[test]
#[ignore = "needs dash and BusyBox"]
fn a_daemon_that_a_stage_leaves_gets_all_of_its_input() {
    let script = "mkfifo n; seq 100000 | /usr/bin/setsid -f sh -c 'sleep 0.2; c=$(wc -l); echo $c >n'; cat n";
    check(&SHELLS, Purpose::Command, &[(script, 0, "100000\n")]);
}

#[test]
#[ignore = "needs dash and BusyBox"]
fn the_syntax_that_bash_adds_still_works() {
    let scripts = [
        "{ echo a; echo b >&2; } |& sort",
        "echo a | tee f &>/dev/null; cat f",
        "[[ a =~ (a|b) ]] | cat; ((1|2)) | cat; cat <(echo a | cat) | cat",
        "for ((i = 0; i < 2; i++)); do echo $i | cat; done | cat",
        "function f { echo a | cat; }; f; a=(1 $(echo 2 | cat)); echo ${a[1]}",
        "set +e; false | true; echo ${PIPESTATUS[@]}",
        "set +o pipefail; false | true; echo on",
        "f() { echo a | cat; }; export -f f; bash -c f",
        "set -E; trap 'echo error' ERR; echo a | grep b",
        "sleep 5 >/dev/null 2>&1 & jobs -p | wc -l; kill $!",
        "echo $'\\'' | cat",
    ];
    check_unchanged(&[BASH], &scripts);
    check(&SHELLS, Purpose::Command, &[("echo a | tee f &>/dev/null; cat f", 0, "a\n")]);
}

#[test]
#[ignore = "needs dash and BusyBox"]
fn a_trace_shows_the_stages_and_little_else() {
    for shell in SHELLS {
        let ran = run(shell, "set -x; echo a | cat", Purpose::Command);
        // The stages write their traces at the same time, and some shells write a word at a time.
        assert!(["echo", "cat"].iter().all(|word| ran.stderr.contains(word)), "{ran:?}");
        assert!(!ran.stderr.contains("_sortie"), "{ran:?}");
    }
}

#[test]
fn a_pipeline_that_cannot_be_checked_is_refused() {
    let rewritten = |script| with_pipefail(script, "sh", Purpose::Command);
    assert!(matches!(rewritten(r"echo $'\''; a | b"), Err(PipefailError::Unclear(_))));
    assert_eq!(rewritten("a 3>a 4>a 5>a 6>a 7>a 8>a | b"), Err(PipefailError::NoDescriptors));
    assert_eq!(rewritten(r#"x=`a \"b\" | c`"#), Err(PipefailError::Backticks));
    assert_eq!(with_pipefail("a | b", "python3", Purpose::Command).unwrap(), "a | b");
}

/// A list of commands that all succeed. Each command prints something or passes its input on.
fn commands(random: &mut fastrand::Rng, depth: usize) -> String {
    #[rustfmt::skip]
    const COMPOUND: &[&str] = &[
        "{ @; }", "( @ )", "if @; then @; fi", "if false; then :; elif ! @; then :; else @\nfi", "for i in 1 2; do @; done",
        "case a in b|c) ;; a) @;; esac", "until @; do :; done", "echo \"$( @ )\"", "{ f() { @; }; f; }", "{ @ # | \n}",
    ];
    const SIMPLE: &[&str] = &["echo a", "echo fi '|' }", "cat", "tr a b", "A=1 cat 2>&1", "sort"];
    const JOINS: &[&str] = &[" | ", "|", " |\n", " && ", "; ", "\n"];
    let mut script = String::new();
    for position in 0..random.usize(1..4) {
        let join = if position > 0 { random.choice(JOINS).unwrap() } else { "" };
        // A stage reads all of its input, so that no writer loses its reader.
        let is_reader = join.contains('|');
        script += join;
        script += if is_reader { "{ cat; " } else { "" };
        let form = if depth > 0 && random.bool() { COMPOUND } else { SIMPLE };
        let mut parts = random.choice(form).unwrap().split('@');
        script += parts.next().unwrap();
        parts.for_each(|part| script += &(commands(random, depth - 1) + part));
        script += if is_reader { "; }" } else { "" };
    }
    script
}

#[test]
#[ignore = "needs dash and BusyBox"]
fn generated_scripts_print_the_same_once_rewritten() {
    let mut random = fastrand::Rng::with_seed(13);
    for _ in 0..40 {
        check_unchanged(&SHELLS, &[&commands(&mut random, 2)]);
    }
}
