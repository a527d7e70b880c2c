//! `schedule export`

use jiff::Timestamp;
use serde_json::{Value, json};
use sortie_fleet::require;
use sortie_tests::{Finished, Project};

use super::{firings, local_plan};

const ODD: &str = r#"50% of $HOME's "a\\b" \% $(id);"#;

fn export(project: &Project, format: &str) -> Finished {
    project.run(["schedule", "export", "--format", format, "--out", "out"])
}

/// A plan that writes its params to the file `params`.
fn with_odd_params(entry: &str) -> Project {
    let project = Project::new();
    let plan = json!({
        "targets": "localhost",
        "params": {"text": {"type": "string"}, "list": {"type": "list"}},
        "schedule": "ENTRY",
        "steps": [{"run": format!("printf '%s\\n' {{{{ params.text }}}} {{{{ params.list }}}} >{}", project.path("params").display())}],
    });
    let entry = format!("{{{entry}, params: {}}}", json!({"text": ODD, "list": ["a,b", "c"]}));
    project.plan(&plan.to_string().replace("\"ENTRY\"", &entry))
}

/// When systemd says that the exported timer fires.
fn systemd_firings(project: &Project, from: &str, count: usize) -> Vec<Timestamp> {
    let timer = project.read("out/sortie-plan.timer");
    let analyze = project.command(require("systemd-analyze", "systemd")).env("TZ", "UTC");
    let base = format!("--base-time=@{}", from.parse::<Timestamp>().unwrap().as_second());
    let analyze = analyze.args(["calendar", &base, &format!("--iterations={count}")]);
    let output = analyze
        .args(timer.lines().filter_map(|line| line.strip_prefix("OnCalendar=")))
        .run()
        .success()
        .stdout;
    let time =
        regex::Regex::new(r"(?m)^ *(?:Next elapse|Iter\S* #\d+): \w+ (\S+) (\S+) UTC$").unwrap();
    let mut times: Vec<Timestamp> = time
        .captures_iter(&output)
        .map(|it| format!("{}T{}Z", &it[1], &it[2]).parse().unwrap())
        .collect();
    times.sort();
    times.dedup();
    times.into_iter().take(count).collect()
}

fn our_firings(project: &Project, from: &str, count: usize) -> Vec<Timestamp> {
    firings(project, from, count).iter().map(|time| time.parse().unwrap()).collect()
}

#[test]
#[ignore = "needs systemd"]
fn systemd_agrees_with_our_firing_times() {
    for entry in [
        "cron: '30 2 * * 1-5', timezone: Europe/Berlin",
        "cron: '*/20 9-17 * * *', timezone: America/New_York",
        "cron: '5/15 0,12 * * 5-7'",
        "cron: '0 0 13 * fri'",
        "cron: '0 0 1-31 * fri'",
        "cron: '0 0 */2 * mon'",
        "cron: '0 6 1 jan,jul *', timezone: Australia/Lord_Howe",
        "cron: '0 0 29 2 *'",
        "cron: '@weekly'",
        "cron: '@monthly'",
        "every: 20s",
        "every: 15m",
        "every: 6h, timezone: Asia/Kolkata",
        "every: 7d, timezone: Europe/Berlin",
    ] {
        let project = Project::new().plan(&local_plan(&format!("{{{entry}}}"), "true"));
        export(&project, "systemd").success();
        let from = "2030-01-01T00:00:00Z";
        assert_eq!(systemd_firings(&project, from, 30), our_firings(&project, from, 30), "{entry}");
    }
}

#[test]
#[ignore = "needs systemd"]
fn where_systemd_differs_as_clocks_change_the_export_says_so() {
    for (cron, from, lost) in [
        ("30 2 * * *", "2030-03-30T00:00:00Z", "2030-03-31T01:00:00Z"),
        ("30 * * * *", "2030-10-26T23:00:00Z", "2030-10-27T01:30:00Z"),
    ] {
        let project = Project::new()
            .plan(&local_plan(&format!("{{cron: '{cron}', timezone: Europe/Berlin}}"), "true"));
        export(&project, "systemd").success().stderr_has("on the days that clocks change");
        let mut ours = our_firings(&project, from, 5);
        ours.retain(|time| time.to_string() != lost);
        assert_eq!(systemd_firings(&project, from, 4), ours);
    }
    let project = Project::new().plan(&local_plan("{cron: '30 2 * * *'}", "true"));
    export(&project, "systemd").success().lacks("clocks change");
}

#[test]
#[ignore = "needs systemd"]
fn systemd_accepts_the_units() {
    let project = with_odd_params("cron: '@daily', catch_up: last, jitter: 5m, dry_run: true");
    project.write("other/plan.yaml", local_plan("{every: 7m, overlap: replace}", "true"));
    export(&project, "systemd")
        .success()
        .stderr_has("`every: 7m` fits no calendar")
        .stderr_has("`overlap: replace`");
    let units = ["plan.service", "plan.timer", "plan-2.service", "plan-2.timer"]
        .map(|unit| format!("out/sortie-{unit}"));
    let verify =
        project.command(require("systemd-analyze", "systemd")).arg("verify").args(&units).run();
    verify.success().lacks("sortie-plan");
    assert!(
        project
            .read(&units[3])
            .contains("Persistent=true\nAccuracySec=1s\nRandomizedDelaySec=300000ms")
    );
    let words = r#""text=50%% of $$HOME's \"a\\\\b\" \\%% $$(id);" "list=[\"a,b\",\"c\"]" --dry-run --fail-on-change"#;
    assert!(project.read(&units[2]).contains(words), "{}", project.read(&units[2]));
}

#[test]
#[ignore = "needs flock"]
fn the_crontab_line_runs_the_plan_with_its_params_intact() {
    let project =
        with_odd_params("cron: '5/30 2 * * mon-fri', timezone: Europe/Berlin, jitter: 1m");
    let crontab = project.run(["schedule", "export", "--format", "cron"]).success();
    let crontab =
        crontab.stdout_has("\nCRON_TZ=Europe/Berlin\n").stdout_has("# Note: `jitter`").stdout;
    let command = crontab.lines().last().unwrap().strip_prefix("5,35 2 * * 1-5 ").unwrap();
    assert_eq!(
        command.matches('%').count(),
        command.matches(r"'\%").count(),
        "cron would cut {command}"
    );
    project
        .command("sh")
        .args(["-c", &command.replace(r"\%", "%")])
        .current_dir(project.home())
        .run()
        .success();
    assert_eq!(project.read("params"), format!("{ODD}\na,b\nc\n"));
}

#[test]
fn the_cronjob_has_a_volume_for_its_state() {
    let project = with_odd_params("cron: '0 3 * * 7', timezone: Asia/Tokyo, overlap: replace");
    project
        .run([
            "schedule",
            "export",
            "--format",
            "kubernetes",
            "--image",
            "example.com/fleet:1",
            "-o",
            "out",
        ])
        .success();
    let documents = project.read("out/sortie-plan.yaml");
    let parsed: Vec<Value> =
        documents.split("---\n").skip(1).map(|text| serde_yaml::from_str(text).unwrap()).collect();
    let (claim, job) = (&parsed[0], &parsed[1]["spec"]);
    assert_eq!(
        [&job["schedule"], &job["timeZone"], &job["concurrencyPolicy"]],
        ["0 3 * * 0", "Asia/Tokyo", "Replace"]
    );
    let pod = &job["jobTemplate"]["spec"]["template"]["spec"];
    let container = &pod["containers"][0];
    assert_eq!(pod["volumes"][0]["persistentVolumeClaim"]["claimName"], claim["metadata"]["name"]);
    assert_eq!(container["env"][0]["value"], container["volumeMounts"][0]["mountPath"]);
    assert_eq!(container["image"], "example.com/fleet:1");
    assert_eq!(container["args"][2], format!("text={}", ODD.replace('$', "$$")));
}

#[test]
fn times_that_a_format_cannot_hold_are_refused_and_not_approximated() {
    for (format, entry, complaint) in [
        ("cron", "every: 7m", "can't express `every: 7m`"),
        ("cron", "every: 90m", "can't express `every: 1h30m`"),
        ("kubernetes", "every: 30s", "times between whole minutes"),
        ("kubernetes", "cron: '0 0 */2 * mon'", "must both match"),
        ("systemd", "cron: '0 0 L * *'", "`L`, `W` or `#`"),
    ] {
        let project =
            Project::new().plan(&local_plan(&format!("[{{{entry}}}, {{every: 1h}}]"), "true"));
        let export = project.run(["schedule", "export", "--format", format]).code(2);
        export.stderr_has(complaint).stdout_has("# sortie-plan-2.").lacks("# sortie-plan.");
    }
}
