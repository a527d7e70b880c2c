//! `service`, on hosts that run systemd.

use sortie_fleet::Fleet;

use super::{Site, service, text};

const SLEEPS: &str = "[Service]\nExecStart=/bin/sleep 600\n";
const INSTALL: &str = "[Install]\nWantedBy=multi-user.target\n";

fn site(units: &[(&str, &str)]) -> Site {
    let site = Site { also_watched: "/etc/systemd", ..Site::with(Fleet::builder().systemd()) };
    for (name, unit) in units {
        site.host().write(format!("/etc/systemd/system/{name}"), unit);
    }
    site
}

/// The states of `units`, on one line.
fn ask(site: &Site, verb: &str, units: &str) -> String {
    site.sh(&format!("echo $(systemctl {verb} {units} 2>/dev/null)"))
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_unit_is_started_enabled_reloaded_and_stopped() {
    let reload = "ExecReload=/bin/touch /run/reloaded\n";
    let site = site(&[("app.service", &format!("{SLEEPS}{reload}{INSTALL}"))]);
    site.sh("cd /etc/systemd/system; ln -s app.service web.service; systemctl daemon-reload");
    let pid = || site.sh("systemctl show --value -p MainPID app");

    site.converge("- service: {name: web, state: started, enabled: true}");
    assert_eq!(ask(&site, "is-enabled", "app"), "enabled");
    site.is_settled("- {service: {name: app, state: started, enabled: true}, sudo: false}");
    let first = pid();
    site.run("- service: {name: web, state: reloaded}");
    assert!(site.host().exists("/run/reloaded") && pid() == first);
    site.run("- service: {name: web, state: restarted}");
    assert_ne!(pid(), first);
    site.converge("- service: {name: app, state: stopped, enabled: false}");
    assert_eq!(
        [ask(&site, "is-active", "app"), ask(&site, "is-enabled", "app")],
        ["inactive", "disabled"]
    );

    site.sh("systemctl mask hidden");
    site.is_settled("- service: {name: hidden, state: stopped, enabled: false}");
    site.refuses(&[
        ("service: {name: other, state: stopped}", "systemd knows no such unit"),
        ("service: {name: hidden, state: started}", "hidden is masked"),
        ("service: {name: app, state: started}, sudo: false", "could not start app"),
    ]);
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_unit_that_does_not_stay_up_fails_the_step_with_its_log() {
    let looping = "[Unit]\nStartLimitIntervalSec=0\n[Service]\nRestart=always\n\
        ExecStart=/bin/sh -c 'echo bad setting; sleep 0.3; exit 1'\n";
    let unmet = "[Unit]\nConditionPathExists=/nowhere\n";
    let once = "[Service]\nType=oneshot\nExecStart=/bin/sh -c 'echo no disk; exit 1'\n";
    let (skipped, condition) =
        ("a condition of its unit is not met", "ConditionPathExists=/nowhere");
    let cases = [
        ("absent", "[Service]\nExecStart=/nowhere\n", "absent did not stay up", "203/EXEC"),
        ("looping", looping, "looping does not stay up", "bad setting"),
        ("unmet", &format!("{unmet}{SLEEPS}"), skipped, condition),
        ("wanted", &format!("{unmet}{SLEEPS}{INSTALL}"), skipped, condition),
        ("unmet-once", &format!("{unmet}{once}"), skipped, condition),
        ("vetoed", &format!("{once}ExecCondition=/bin/false\n"), skipped, "exec-condition"),
        ("once", once, "could not", "no disk"),
    ];
    let site = site(&[]);
    for (name, unit, ..) in cases {
        site.host().write(format!("/etc/systemd/system/{name}.service"), unit);
    }
    site.sh("systemctl enable wanted");
    for state in ["restarted", "started"] {
        let steps = cases.map(|(name, ..)| {
            let id = name.replace('-', "_");
            format!(
                "- {{id: {id}, service: {{name: {name}, state: {state}}}, allow_failure: true}}\n"
            )
        });
        let results = site.run(&steps.concat());
        for (name, _, message, log) in cases {
            let result = &results[name.replace('-', "_")];
            assert!(text(&result["failure"]["message"]).contains(message), "{name}: {result}");
            assert!(text(&result["stderr"]).contains(log), "{name}: {result}");
        }
        assert_eq!(results["unmet"]["changed"], false);
    }
}

#[test]
#[ignore = "needs an SSH fleet"]
fn units_that_keep_no_process_work() {
    let once = "[Service]\nType=oneshot\nExecStart=/bin/sh -c 'echo %N >>/run/ran'\n";
    let site = site(&[
        ("once.service", &format!("[Unit]\nConditionPathExists=!/run/ran\n{once}")),
        ("kept.service", &format!("{once}RemainAfterExit=yes\n")),
        ("nightly.service", once),
        ("nightly.timer", "[Timer]\nOnActiveSec=1d\n[Install]\nWantedBy=timers.target\n"),
    ]);
    site.run("- service: {name: once, state: started}");
    site.converge("- service: {name: kept, state: started}");
    site.converge("- service: {name: nightly.timer, state: started, enabled: true}");
    site.run("- service: {name: nightly, state: restarted}");
    assert_eq!(site.sh("echo $(cat /run/ran)"), "once kept nightly");

    site.is_settled(
        "- service: {name: nightly, enabled: true}\n- service: {name: kept, enabled: false}",
    );
    site.refuses(&[
        ("service: {name: kept, enabled: true}", "has no [Install] section"),
        ("service: {name: nightly, enabled: false}", "has no [Install] section"),
    ]);
    site.converge("- service: {name: nightly.timer, enabled: false}");
    site.is_settled("- service: {name: nightly, enabled: false}");
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_rollback_is_not_refused_by_the_start_limit() {
    let unit =
        "[Unit]\nStartLimitIntervalSec=1h\n[Service]\nRestart=always\nExecStart=/srv/app 600\n";
    let site = site(&[("app.service", unit)]);
    site.sh("ln -s /bin/false /srv/app; systemctl start app
        until systemctl is-failed app; do sleep 0.05; done; ln -sf /bin/sleep /srv/app");
    site.run("- service: {name: app, state: restarted}");
    assert_eq!(ask(&site, "is-active", "app"), "active");
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_service_takes_its_socket_along() {
    let site = site(&[
        ("app.service", &format!("{SLEEPS}[Install]\nAlso=%p.socket\n")),
        (
            "app.socket",
            "[Socket]\nListenStream=/run/app.sock\n[Install]\nWantedBy=sockets.target\n",
        ),
    ]);
    let active = || ask(&site, "is-active", "app.socket app.service");
    site.converge("- service: {name: app, enabled: true}");
    assert_eq!(ask(&site, "is-enabled", "app.socket app.service"), "enabled indirect");

    site.sh("systemctl start app.socket");
    site.converge("- service: {name: app, state: stopped}");
    assert_eq!(active(), "inactive inactive");
    site.converge("- service: {name: app, state: started}");
    assert_eq!(active(), "active active");
    site.converge("- service: {name: app, state: stopped, enabled: false}");
    assert_eq!(active(), "inactive inactive");
    assert_eq!(ask(&site, "is-enabled", "app.socket"), "disabled");
}

#[test]
#[ignore = "needs an SSH fleet"]
fn new_and_removed_unit_files_are_noticed() {
    let site = site(&[]);
    let unit = |word: &str| {
        format!("[Service]\nExecStart=/bin/sh -c 'echo {word} $WORD >/run/said; exec sleep 600'\n")
    };
    let said_after_writing = |path: &str, content: &str| {
        site.host().write(path, content);
        site.run("- service: {name: app, state: restarted}");
        site.sh("cat /run/said")
    };
    assert_eq!(said_after_writing("/lib/systemd/system/app.service", &unit("vendor")), "vendor");
    let drop_in = "/etc/systemd/system/app.service.d/word.conf";
    assert_eq!(said_after_writing(drop_in, "[Service]\nEnvironment=WORD=more\n"), "vendor more");
    assert_eq!(said_after_writing("/etc/systemd/system/app.service", &unit("own")), "own more");

    site.sh("rm -r /lib/systemd/system/app.* /etc/systemd/system/app.*; systemctl daemon-reload");
    site.refuses(&[("service: {name: app, state: restarted}", "systemd knows no such unit")]);
    assert_eq!(ask(&site, "is-active", "app"), "active");
    site.run("- service: {name: app, state: stopped, enabled: false}");
    assert_eq!(ask(&site, "is-active", "app"), "inactive");
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_new_init_script_is_started_and_its_daemon_is_checked() {
    let site = site(&[]);
    service::install(&site, "");
    site.converge("- service: {name: app, state: started, enabled: true}");
    site.sh("ls /etc/rc2.d/S*app; pid=$(cat /run/app.pid); kill $pid
        while kill -0 $pid; do sleep 0.05; done");
    site.converge("- service: {name: app, state: started}");
    site.sh("kill -0 $(cat /run/app.pid)");
    site.converge("- service: {name: app, state: stopped, enabled: false}");
    assert_eq!(site.sh("echo $(cat /run/app.log)"), "start stop start stop");
}

#[test]
#[ignore = "needs an SSH fleet"]
fn started_notices_a_crash_loop_whose_lives_are_long() {
    let unit = "[Unit]\nStartLimitIntervalSec=0\n[Service]\nRestart=always\n\
        ExecStart=/bin/sh -c 'sleep 5; exit 1'\n";
    let site = site(&[("slow.service", unit)]);
    site.sh("systemctl start slow
        until [ $(systemctl show --value -p NRestarts slow) != 0 ]; do sleep 0.1; done");
    site.plan("- service: {name: slow, state: started}");
    site.project.run(["run", "plan.yaml"]).code(1).stderr_has("slow does not stay up");
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_unit_that_is_a_job_or_has_no_reload_or_is_gone_gets_a_way_on() {
    let site =
        site(&[("job.service", "[Service]\nExecStart=/bin/true\n"), ("app.service", SLEEPS)]);
    site.sh("systemctl daemon-reload; systemctl start app");
    let dry = ["run", "plan.yaml", "--dry-run"];
    for (step, words, help) in [
        ("job, state: started", &dry[..2], "`Type=oneshot`"),
        ("app, state: reloaded", &dry, "`state: restarted`"),
        ("gone, state: stopped", &dry, "`only_if`"),
    ] {
        site.plan(&format!("- service: {{name: {step}}}"));
        site.project.run(words).code(1).stderr_has(help);
    }
}
