//! plans/rolling-upgrade, and the plan that opens docs/language.md, on a site with visitors.

use std::{fs, thread};

use sortie_fleet::require;
use sortie_tests::{Invocation, repository, wait_until};

use super::site::{BALANCERS, RELEASES, SERVERS, Site};
use super::{documented, shipped};

fn upgrade<'a>(site: &'a Site, version: &str) -> Invocation<'a> {
    site.project
        .sortie(["run", "--json"])
        .arg(repository().join("plans/rolling-upgrade/upgrade.yaml"))
        .args([format!("version={version}"), format!("url={RELEASES}/{version}.tar.gz")])
}

#[track_caller]
fn assert_all_in_service(site: &Site) {
    for balancer in BALANCERS {
        assert_eq!(site.states(balancer), ["UP"; 4], "on {balancer}");
    }
}

#[test]
#[ignore = "needs dash and BusyBox"]
fn no_request_fails_during_an_upgrade() {
    let site = Site::start();
    upgrade(&site, "2").arg("--dry-run").run().success();
    assert_eq!(site.take_log(), [""; 0]);

    let balancer = site.fleet.host("lb1");
    let counting = format!(
        "#!/bin/sh\necho >>/run/asked\nexec {} \"$@\"",
        require("socat", "socat").display()
    );
    balancer.write("/usr/local/sbin/socat", counting);
    balancer.write("/run/asked", "");

    thread::scope(|scope| {
        // As the balancer's first request, this one goes to the canary.
        let slow = scope.spawn(|| site.get("lb1", "/cgi-bin/slow"));
        site.project.wait_for_file(site.fleet.shared().join("begun"));
        let seen = site.visited_during(|| {
            let mut run = upgrade(&site, "2").spawn();
            // A plan that did not wait would have restarted the canary before it asked so often.
            run.wait_until("HAProxy to be polled", || balancer.read("/run/asked").len() >= 10);
            assert_eq!(site.states("lb1")[0], "DRAIN");
            assert_eq!(site.versions(), ["1"; 4]);
            fs::write(site.fleet.shared().join("finish"), "").unwrap();
            run.wait().success();
        });
        assert_eq!(seen, ["1", "2"]);
        assert_eq!(slow.join().unwrap().unwrap(), "finished");
    });
    assert_eq!(site.versions(), ["2"; 4]);
    assert_eq!(site.take_log(), SERVERS.map(|name| format!("{name} start")));
    assert_all_in_service(&site);

    // Without the plan a restart does lose a request, so the checks above can fail.
    for flag in ["begun", "finish"] {
        fs::remove_file(site.fleet.shared().join(flag)).unwrap();
    }
    thread::scope(|scope| {
        let slow = scope.spawn(|| site.get("lb1", "/cgi-bin/slow"));
        wait_until("the request to begin", || site.fleet.shared().join("begun").exists());
        SERVERS.into_iter().for_each(|name| _ = site.fleet.host(name).sh("service app restart"));
        assert!(slow.join().unwrap().unwrap_err().contains("502"));
    });
}

#[test]
#[ignore = "needs dash and BusyBox"]
fn a_bad_release_stops_at_the_canary_and_is_rolled_back() {
    let site = Site::start();
    let seen = site.visited_during(|| {
        let result = upgrade(&site, "bad").args(["checks=2", "window=3"]).run().code(1).json();
        let statuses = SERVERS.map(|name| result["hosts"][name]["status"].clone());
        assert_eq!(statuses, ["failed", "stopped", "stopped", "stopped"]);
    });
    assert_eq!(seen, ["1"]);
    assert_eq!(site.take_log(), ["web1 start", "web1 start"]);
    assert_eq!(site.versions(), ["1"; 4]);
    assert_all_in_service(&site);

    // A server that could not be drained is not restarted, not even by the rollback.
    upgrade(&site, "2").arg("backend=wbe").run().code(1).stdout_has("HAProxy has no such server");
    assert_eq!(site.take_log(), [""; 0]);
}

/// Gives the site what the first plan in docs/language.md calls, and that plan as `plan.yaml`.
fn prepare_for_the_manual(site: &Site) {
    let plan = documented("language.md", "yaml", "description: Roll out the web app");
    assert!(plan.contains("https://releases.example.com/"));
    site.project.write("plan.yaml", plan.replace("https://releases.example.com", RELEASES));

    for balancer in BALANCERS.map(|name| site.fleet.host(name)) {
        let script = shipped("plans/rolling-upgrade/haproxy-server");
        balancer.write("/usr/local/bin/haproxy-server", script);
        balancer.write(
            "/usr/local/bin/lbctl",
            r#"#!/bin/sh -e
            case $1 in drain) direction=out ;; enable) direction=in ;; esac
            echo "$2 $1" >>/srv/shared/log
            haproxy-server $direction /run/haproxy/admin.sock web "$2""#,
        );
        let migrate = "#!/bin/sh\necho \"$(hostname) migrate $1\" >>/srv/shared/log";
        balancer.write("/srv/db/migrate", migrate);
    }
    for name in SERVERS {
        let rollback = "#!/bin/sh\necho \"$(hostname) rollback\" >>/srv/shared/log";
        site.fleet.host(name).write("/srv/app/rollback", rollback);
    }
    site.fleet.host("lb1").sh("cd /srv/shared; ln -s releases/2 current
        tar -czf app-2.tgz releases/2 current; echo damaged >app-3.tgz");
}

#[test]
#[ignore = "needs dash and BusyBox"]
fn the_first_plan_of_the_manual_works() {
    let site = Site::start();
    prepare_for_the_manual(&site);

    site.project.run(["run", "plan.yaml", "version=2"]).success();
    // The batches are web1, web2, and then web3 with web4, which share a rack.
    let mut expected = vec!["lb2 migrate 2".to_owned()];
    for name in SERVERS {
        expected.extend(["drain", "start", "enable"].map(|what| format!("{name} {what}")));
    }
    assert_eq!(site.take_log(), expected);
    assert_eq!(site.versions(), ["2"; 4]);
    assert_eq!(site.states("lb1"), ["UP"; 4]);

    // Although two failures are allowed, a first batch that fails ends the rollout.
    site.project.run(["run", "plan.yaml", "version=3"]).code(1);
    assert_eq!(site.take_log(), ["lb2 migrate 3", "web1 drain", "web1 rollback"]);
}
