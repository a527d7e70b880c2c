//! The files in /proc/sys and /sys, whose sizes and layout are the kernel's.

use sortie_fleet::require;
use sortie_tests::Project;

/// Each of these settings belongs to the UTS or the network namespace, and the test makes both.
const PLAN: &str = r#"
    targets: localhost
    steps:
      - copy: {content: "example\n", dest: /proc/sys/kernel/domainname}
      - copy: {content: "77", dest: /proc/sys/net/ipv4/ip_default_ttl}
      - template: {content: "20000 {{ 30000 }}\n", dest: /proc/sys/net/ipv4/ip_local_port_range}
      - line: {path: /proc/sys/net/ipv4/tcp_fin_timeout, match: '^\d+$', line: "11"}
      - line: {path: /proc/sys/net/ipv4/tcp_keepalive_time, line: "22"}
      - copy: {content: "1400", dest: /sys/class/net/lo/mtu}
      - fetch: {src: /sys/class/net/lo/mtu, dest: out}
      - fetch: {src: /proc/sys/kernel/domainname, dest: out}
    "#;

const SCRIPT: &str = r#"
    mount -t sysfs sysfs /sys
    "$@" >first.json
    "$@" >second.json
    cd /proc/sys/net/ipv4
    cat ip_default_ttl ip_local_port_range tcp_fin_timeout tcp_keepalive_time
    "#;

#[test]
#[ignore = "needs root"]
fn the_same_value_is_unchanged_the_second_time() {
    let project = Project::new().plan(PLAN);
    let unshare = require("unshare", "util-linux");
    let launcher =
        [unshare.to_str().unwrap(), "--uts", "--net", "--mount", "sh", "-ec", SCRIPT, "sh"];
    let outcome = project.sortie(["run", "plan.yaml", "--json"]).under(launcher).run().success();
    outcome.stdout_has("77\n20000\t30000\n11\n22");
    for (name, changed) in [("first.json", true), ("second.json", false)] {
        let result: serde_json::Value = serde_json::from_str(&project.read(name)).unwrap();
        let steps = result["hosts"]["localhost"]["steps"].as_object().unwrap();
        assert_eq!(steps.len(), 8);
        assert!(steps.values().all(|step| step["changed"] == changed), "{name}: {steps:#?}");
    }
    assert_eq!(project.read("out/localhost/sys/class/net/lo/mtu"), "1400\n");
    assert_eq!(project.read("out/localhost/proc/sys/kernel/domainname"), "example\n");
}
