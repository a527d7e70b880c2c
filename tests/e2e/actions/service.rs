//! `service`: SysV for real, and systemd and OpenRC by stand-ins that answer as their manuals say.

use sortie_fleet::Fleet;

use super::Site;

/// Installs the SysV service `app`, which runs `hook` when it restarts and logs what it does.
fn install(site: &Site, hook: &str) {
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
fn a_restart_happens_once_across_a_cut_and_a_killed_controller() {
    for kill in [false, true] {
        let site = Site::with(Fleet::builder().relay());
        install(&site, &site.gate());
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
fn systemd_gets_the_commands_of_its_manual() {
    let site = Site::new();
    site.sh("mkdir -p /run/systemd/system; cd /run; echo failed >active; echo disabled >enabled; echo yes >stale");
    site.stand_in(
        "systemctl",
        r#"cd /run; case $1 in
        show) [ "$3" = web ] && load=loaded || load=not-found
            printf '%s\n' Id=app.service LoadState=$load ActiveState=$(cat active) NeedDaemonReload=$(cat stale) ;;
        is-enabled) cat enabled; ! grep -q disabled enabled ;;
        enable | disable) echo ${1}d >enabled ;;
        daemon-reload) echo no >stale ;;
        stop) echo inactive >active ;;
        *) echo active >active ;;
        esac"#,
    );
    site.converge("- service: {name: web, state: started, enabled: true}");
    site.run("- service: {name: web, state: reloaded}\n- service: {name: web, state: restarted}");
    site.converge("- service: {name: web, state: stopped, enabled: false}");
    site.sh("echo static >/run/enabled");
    site.is_settled("- service: {name: web, enabled: true}");
    site.refuses(&[("service: {name: other, state: started}", "systemd knows no such unit")]);
    let mut calls = site.calls();
    calls.retain(|call| !call.contains(" show ") && !call.contains(" is-enabled "));
    let expected = [
        "enable app.service",
        "daemon-reload",
        "start web",
        "reload web",
        "restart web",
        "disable app.service",
        "stop web",
    ];
    assert_eq!(calls, expected.map(|call| format!("systemctl {call}")));
}

#[test]
fn openrc_gets_the_commands_of_its_manual() {
    let site = Site::new();
    site.sh("mkdir -p /run/openrc /etc/runlevels/default /etc/runlevels/boot; echo 3 >/run/status");
    site.stand_in(
        "rc-service",
        r#"case $* in
        --exists*) [ "$2" = app ] ;;
        *status) exit $(cat /run/status) ;;
        *stop) echo 3 >/run/status ;;
        *) echo 0 >/run/status ;;
        esac"#,
    );
    site.stand_in("rc-update", "case $1 in add) ln -s /etc/init.d/$2 /etc/runlevels/$3/ ;; del) rm /etc/runlevels/$3/$2 ;; esac");
    site.converge("- service: {name: app, state: started, enabled: true}");
    site.sh("echo 32 >/run/status; ln -s /etc/init.d/app /etc/runlevels/boot/");
    site.converge("- service: {name: app, state: started}");
    site.converge("- service: {name: app, state: stopped, enabled: false}");
    site.refuses(&[("service: {name: other, state: started}", "OpenRC knows no such service")]);
    let mut calls = site.calls();
    calls.retain(|call| !call.contains("--exists") && !call.ends_with("status"));
    let expected = [
        "rc-update add app default",
        "rc-service app start",
        "rc-service app restart",
        "rc-update del app boot",
        "rc-update del app default",
        "rc-service app stop",
    ];
    assert_eq!(calls, expected);
}
