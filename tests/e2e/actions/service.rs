//! `service`, with SysV and OpenRC.

use sortie_fleet::{Fleet, require};

use super::Site;

/// Installs the SysV service `app`, which runs `hook` when it restarts and logs what it does.
pub(super) fn install(site: &Site, hook: &str) {
    let script = format!(
        "#!/bin/sh
### BEGIN INIT INFO
# Provides: app
# Required-Start:
# Required-Stop:
# Default-Start: 2 3 4 5
# Default-Stop: 0 1 6
### END INIT INFO
daemon() {{ start-stop-daemon --pidfile /run/app.pid \"$@\"; }}
[ $1 = status ] || echo $1 >>/run/app.log
case $1 in
start) daemon --start --background --make-pidfile --startas /bin/sh -- -c 'sleep 600; :' ;;
stop) daemon --stop --oknodo --remove-pidfile ;;
restart) {hook} ;;
status) daemon --status ;;
esac
"
    );
    site.host().write("/etc/init.d/app", script);
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_sysv_service_is_started_enabled_and_stopped() {
    Site::on_every_shell(|site| {
        install(site, "");
        site.converge("- service: {name: app, state: started, enabled: true}");
        site.sh("kill -0 $(cat /run/app.pid); ls /etc/rc2.d/S*app");
        let done = site.run("- {id: a, service: {name: app, state: restarted}}\n- {id: b, service: {name: app, state: reloaded}}");
        assert!(done["a"]["changed"] == true && done["b"]["changed"] == true);
        site.converge("- service: {name: app, state: stopped, enabled: false}");
        site.sh("ls /etc/rc2.d/K*app");
        site.run("- service: {name: app, state: reloaded}");
        assert_eq!(site.sh("echo $(cat /run/app.log)"), "start restart reload stop start");
    });
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_failure_says_why_and_reports_no_change() {
    let site = Site::new();
    install(&site, "echo bad configuration >&2; exit 1");
    site.refuses(&[
        ("service: {name: app, state: restarted}", "could not restart app: bad configuration"),
        ("service: {name: ap, state: stopped}", "there is no service `ap`"),
        ("service: {name: 'a*', state: stopped}", "not the name of a service"),
    ]);
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_daemon_that_is_gone_after_its_restart_fails_the_step_also_on_a_resume() {
    let site = Site::new();
    install(&site, &format!("{}; $0 stop", site.gate()));
    site.sh("service app start >/dev/null 2>&1");
    let mut running = site.start("- {id: app, service: {name: app, state: restarted}}");
    site.wait_at_gate(&mut running);
    running.kill();
    site.open_gate();
    site.project.run(["resume"]).code(1).stderr_has("app did not stay up");
    assert_eq!(site.sh("echo $(cat /run/app.log)"), "start restart stop");
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_stop_that_leaves_the_daemon_running_fails_the_step() {
    let site = Site::new();
    site.host().write("/etc/init.d/app", "#!/bin/sh\nexit 0\n");
    site.refuses(&[("service: {name: app, state: stopped}", "still to do: stop app")]);
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_restart_happens_once_across_a_cut_and_a_killed_controller() {
    for kill in [false, true] {
        let site = Site::with(Fleet::builder().relay());
        install(&site, &site.gate());
        site.sh("service app start >/dev/null 2>&1; : >/run/app.log");
        let mut running = site.start("- {id: app, service: {name: app, state: restarted}}");
        site.wait_at_gate(&mut running);
        site.fleet.relay().cut();
        if kill {
            running.kill();
            running = site.project.sortie(["resume", "--json"]).spawn();
        }
        site.open_gate();
        assert_eq!(site.results(&running.wait().success())["app"]["changed"], true);
        assert_eq!(site.host().read("/run/app.log"), "restart\n");
    }
}

#[test]
#[ignore = "needs OpenRC"]
fn an_openrc_service_is_started_enabled_revived_and_stopped() {
    // Installing it would change how this machine boots, so `tests/run` only unpacks it.
    let status = require("rc-status", "openrc, unpacked in $SORTIE_TEST_TOOLS/openrc");
    let (unpacked, site) = (status.ancestors().nth(2).unwrap().display(), Site::new());
    site.sh(&format!(
        "tar -C {unpacked} -c . | tar -C / -x --keep-directory-symlink
        rm -rf /etc/init.d/*; : >/etc/insserv.conf; mkdir /run/openrc; echo default >/run/openrc/softlevel"
    ));
    site.host().write(
        "/etc/init.d/app",
        "#!/sbin/openrc-run
        supervisor=supervise-daemon command=/bin/sleep command_args=600 extra_started_commands=reload
        start_post() { echo start >>/run/app.log; }
        reload() { echo reload >>/run/app.log; }
        stop_post() { echo stop >>/run/app.log; }\n",
    );
    site.sh("rc-update --update");
    site.converge("- service: {name: app, state: started, enabled: true}");
    assert!(site.host().exists("/etc/runlevels/default/app"));
    site.run("- service: {name: app, state: reloaded}");

    site.sh("rc-update add app boot; pid=$(cat /run/supervise-app.pid); kill -9 $pid
        while kill -0 $pid; do sleep 0.05; done");
    site.converge("- service: {name: app, state: started}");
    site.converge("- service: {name: app, state: stopped, enabled: false}");
    assert_eq!(site.sh("find /etc/runlevels -name app"), "");
    assert_eq!(site.sh("echo $(cat /run/app.log)"), "start reload stop start stop");
    site.refuses(&[("service: {name: other, state: started}", "OpenRC knows no such service")]);

    let looping = "#!/sbin/openrc-run
        supervisor=supervise-daemon command=/bin/sleep command_args=0.2 respawn_max=0\n";
    site.host().write("/etc/init.d/looping", looping);
    site.start("- service: {name: looping, state: started}")
        .wait()
        .code(1)
        .stderr_has("looping does not stay up");
}
