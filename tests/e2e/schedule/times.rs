//! `schedule list`: firing times, in virtual time.

use serde_json::json;
use sortie_tests::Project;

use super::{firings, local_plan};

#[track_caller]
fn fires(schedule: &str, from: &str, expected: &str) {
    let project = Project::new().plan(&local_plan(schedule, "true"));
    let expected: Vec<_> = expected.split_whitespace().collect();
    assert_eq!(firings(&project, from, expected.len()), expected, "{schedule}");
}

#[test]
fn days_are_numbered_and_named_as_in_a_crontab() {
    // 1 January 2030 is a Tuesday.
    for (cron, dates) in [
        ("0 0 * * 0", "01-06 01-13"),
        ("0 0 * * 7", "01-06 01-13"),
        ("0 0 * * 1-5", "01-02 01-03 01-04 01-07"),
        ("0 0 * * 5-7", "01-04 01-05 01-06 01-11"),
        ("0 0 * FEB sat,Sun", "02-02 02-03 02-09"),
        ("0 0 13 * fri", "01-04 01-11 01-13 01-18"),
        ("0 0 */2 * fri", "01-11 01-25 02-01"),
        ("0 0 31 * *", "01-31 03-31 05-31"),
        ("@daily", "01-02 01-03"),
        ("@weekly", "01-06 01-13"),
        ("@monthly", "02-01 03-01"),
    ] {
        let expected: String =
            dates.split(' ').map(|date| format!("2030-{date}T00:00:00+00:00 ")).collect();
        fires(&format!("{{cron: '{cron}'}}"), "2030-01-01T00:00:00Z", &expected);
    }
    fires(
        "{cron: '0 0 29 2 *'}",
        "2093-01-01T00:00:00Z",
        "2096-02-29T00:00:00+00:00 2104-02-29T00:00:00+00:00",
    );
}

#[test]
fn a_fixed_time_fires_once_on_each_day_that_clocks_change() {
    for (zone, cron, expected) in [
        ("Europe/Berlin", "30 2", "2030-03-31T03:00:00+02:00 2030-04-01T02:30:00+02:00"),
        ("Europe/Berlin", "30 2", "2030-10-27T02:30:00+02:00 2030-10-28T02:30:00+01:00"),
        ("America/New_York", "30 2", "2030-03-10T03:00:00-04:00 2030-03-11T02:30:00-04:00"),
        ("America/New_York", "30 1,13", "2030-11-03T01:30:00-04:00 2030-11-03T13:30:00-05:00"),
        ("Australia/Lord_Howe", "15 2", "2030-10-06T02:30:00+11:00 2030-10-07T02:15:00+11:00"),
        ("Australia/Lord_Howe", "45 1", "2030-04-07T01:45:00+11:00 2030-04-08T01:45:00+10:30"),
        ("America/Havana", "0 0", "2030-03-10T01:00:00-04:00 2030-03-11T00:00:00-04:00"),
    ] {
        let from =
            expected[..25].parse::<jiff::Timestamp>().unwrap() - std::time::Duration::from_hours(6);
        fires(&format!("{{cron: '{cron} * * *', timezone: {zone}}}"), &from.to_string(), expected);
    }
}

#[test]
fn a_wildcard_hour_and_a_period_follow_real_time() {
    for when in ["cron: '0 * * * *'", "every: 1h"] {
        let schedule = format!("{{{when}, timezone: Europe/Berlin}}");
        fires(
            &schedule,
            "2030-03-30T23:30:00Z",
            "2030-03-31T01:00:00+01:00 2030-03-31T03:00:00+02:00",
        );
        fires(
            &schedule,
            "2030-10-26T23:30:00Z",
            "2030-10-27T02:00:00+02:00 2030-10-27T02:00:00+01:00",
        );
    }
    fires(
        "{every: 1d, timezone: Asia/Kolkata}",
        "2030-01-01T00:00:00Z",
        "2030-01-02T00:00:00+05:30",
    );
}

#[test]
fn the_list_merges_a_plans_entries_and_passes_over_other_files() {
    let project = Project::new()
        .file(
            "plans/a.yaml",
            &local_plan("[{every: 15m}, {cron: '20,30 * * * *', dry_run: true}]", "true"),
        )
        .file("plans/by-hand.yaml", "targets: localhost\nsteps: [{run: 'true'}]")
        .file("plans/other-tool.yml", "schedule: daily");
    let list = project.run([
        "schedule",
        "list",
        "--json",
        "--from",
        "2030-01-01T00:00:00Z",
        "--count",
        "4",
    ]);
    let next = ["15", "20", "30", "45"].map(|minute| format!("2030-01-01T00:{minute}:00+00:00"));
    assert_eq!(list.success().json(), json!([{"plan": "plans/a.yaml", "next": next}]));
    project
        .run(["schedule", "list"])
        .success()
        .stdout_has("20,30 * * * * (UTC), dry run")
        .stdout_has("no run yet");
}

#[test]
fn a_bad_expression_or_zone_is_shown_in_its_place_and_hides_no_other_plan() {
    let project = Project::new()
        .file("good.yaml", &local_plan("{every: 1h}", "true"))
        .file("hour.yaml", &local_plan("{cron: '0 25 * * *'}", "true"))
        .file("zone.yaml", &local_plan("{every: 1h, timezone: Europe/Berlim}", "true"));
    let list = project.run(["schedule", "list"]).code(2).stdout_has("good.yaml");
    list.stderr_has("hour.yaml:2:18").stderr_has("zone.yaml:2:33").stderr_has("Europe/Berlin");
    project.run(["schedule", "list", "nowhere"]).code(2).stderr_has("nowhere");
}
