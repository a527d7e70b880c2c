//! Bad input gets exit 2 and a message that names the cause, and nothing runs.

use super::{local_plan, transcript};

const PLAN: &str = "
    params:
      wipe: {type: bool, default: false}
    steps:
      - {id: touch, run: 'touch ran-{{ params.wipe }}', tags: [files]}
    ";

const MISUSES: &[(&str, &str)] = &[
    ("rnu plan.yaml", "run"),
    ("plan.yaml", "`sortie run PLAN`"),
    ("run plan.yaml --check", "`--dry-run`"),
    ("run plan.yaml -e wipe=true", "`name=value`"),
    ("run", "<PLAN>"),
    ("run missing.yaml", "missing.yaml"),
    ("run inventory.ini", "inventory.ini"),
    ("run plan.yaml --nope", "--nope"),
    ("run plan.yaml wipe", "name=value"),
    ("run plan.yaml wipe=perhaps", "perhaps"),
    ("run plan.yaml wpie=true", "`wipe`"),
    ("run plan.yaml --fail-on-change", "--dry-run"),
    ("run plan.yaml --json --events -", "stdout"),
    ("run plan.yaml --events no/such/folder", "no/such/folder"),
    ("run plan.yaml -c 0", "1 or more"),
    ("run plan.yaml --max-failures 200%", "200%"),
    ("run plan.yaml --connect-timeout soon", "soon"),
    ("run plan.yaml --only=", "empty"),
    ("run plan.yaml --only wbe", "`web`"),
    ("run plan.yaml --steps=", "empty"),
    ("run plan.yaml --tags fiels", "`files`"),
    ("run plan.yaml -i missing.ini", "missing.ini"),
    ("run plan.yaml -v -q", "--quiet"),
    ("run plan.yaml --ask-pass", "needs a terminal"),
    ("run plan.yaml --ask-sudo-pass", "SORTIE_SUDO_PASSWORD"),
    ("run plan.yaml --inventory=", "`-i` is empty"),
    ("ping --ask-sudo-pass", "unexpected argument"),
    ("exec web", "needs a command"),
    ("exec -- touch ran-false", "needs a selector"),
    ("exec web touch ran-false", "`--` must come before"),
    ("exec web --sudo postgres -- touch ran-false", "--sudo=USER"),
    ("exec web --timeout 0 -- touch ran-false", "more than zero"),
    ("show", "no run"),
    ("show abc", "abc"),
    ("resume", "resume"),
    ("cancel abc", "abc"),
    ("approve abc", "abc"),
    ("runs --keep 1", "--prune"),
];

#[test]
fn misuse_is_explained_and_runs_nothing() {
    let project = local_plan(2, PLAN);
    for (line, cause) in MISUSES {
        project.run(line.split(' ')).code(2).stderr_has(cause).lacks("panicked");
    }
    assert!(!project.exists("ran-false"));
    project.run(["runs", "--json"]).success().stdout_is("[]\n");
}

#[test]
fn with_json_a_refusal_is_a_document() {
    let project = local_plan(1, PLAN);
    for (line, code) in [
        ("run plan.yaml --json --nope", "usage::arguments"),
        ("--json run plan.yaml --events -", "usage::stdout_twice"),
        ("run plan.yaml --json wipe=perhaps", "plan::invalid_param"),
    ] {
        let document = project.run(line.split(' ')).code(2).json();
        assert_eq!(document["status"], "invalid");
        assert_eq!(document["diagnostics"][0]["code"], code);
    }
    // After `--`, it is the command's flag.
    project.run(["exec", "nobody", "--", "ls", "--json"]).code(2).stdout_is("");
}

#[test]
fn flags_stand_anywhere() {
    let project = local_plan(3, PLAN);
    for line in [
        "--json --limit web02 -c 1 run plan.yaml wipe=true",
        "run --only web02 plan.yaml --json wipe=true -c1",
        "-qi inventory.ini run plan.yaml --skip web01,web03 wipe=true --json",
    ] {
        let result = project.run(line.split(' ')).success().json();
        assert_eq!(result["hosts"].as_object().unwrap().len(), 1);
        assert_eq!(result["hosts"]["web02"]["steps"]["touch"]["command"], "touch ran-true");
    }
}

#[test]
fn a_plan_has_its_own_help() {
    let project = local_plan(
        1,
        "
        description: Roll out the app
        params:
          version: {type: string, description: Release to install}
          channel: {default: stable, choices: [stable, beta]}
        steps:
          - run: touch ran {{ params.version }} {{ params.channel }}
        ",
    );
    let help = project.run(["run", "plan.yaml", "version=1", "--help"]).success();
    insta::assert_snapshot!(transcript(&project, &help));
    assert!(!project.exists("ran"));
    project.run(["run", "--help"]).success().stdout_has("--dry-run").stdout_has("Examples:");
}
