//! Facts under Ansible's names.

use serde_json::{Value, json};
use sortie_fleet::{Fleet, Sudo};
use sortie_tests::Project;

use super::{ansible, run};

/// These change between two readings, or depend on how the host was reached.
const UNSTEADY: [&str; 6] =
    ["date_time", "uptime_seconds", "env", "mounts", "interfaces", "service_mgr"];

/// Whether all that `ours` has is also in `theirs`.
fn is_part_of(ours: &Value, theirs: &Value) -> bool {
    match (ours, theirs) {
        (Value::Object(ours), _) => {
            theirs.is_object() && ours.iter().all(|(key, it)| is_part_of(it, &theirs[key]))
        }
        (Value::Array(ours), Value::Array(theirs)) => {
            ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(a, b)| is_part_of(a, b))
        }
        _ => ours == theirs,
    }
}

#[test]
#[ignore = "needs Ansible"]
fn every_fact_of_ansible_is_the_same_or_is_refused() {
    let fleet = Fleet::builder().own_files().private_network().start();
    let project = Project::new().fleet(&fleet);
    let setup = ansible(&project, "ansible")
        .args([
            "all",
            "-i",
            "inventory.ini",
            "-m",
            "setup",
            "-a",
            "gather_subset=all,!facter,!ohai",
            "--tree",
            "facts",
        ])
        .env("ANSIBLE_SSH_ARGS", format!("-F {}", fleet.ssh_config().display()));
    setup.env("ANSIBLE_PIPELINING", "true").run().success();
    let theirs: Value = serde_json::from_str(&project.read("facts/host1")).unwrap();
    let theirs = theirs["ansible_facts"].as_object().unwrap();
    let names: Vec<_> = theirs.keys().filter_map(|name| name.strip_prefix("ansible_")).collect();

    let step = |name: &&str| json!({"id": name, "print": format!("{{{{ host.vars.of_{name} }}}}"), "allow_failure": true});
    let variables = names
        .iter()
        .map(|name| (format!("of_{name}"), format!("{{{{ ansible_{name} | to_json }}}}")));
    // A fact that is never gathered is refused before the run, so its step is left out.
    let variables: Value = variables.collect();
    let write = |names: &[&str]| {
        let plan = json!({"targets": "all", "defaults": variables, "steps": Vec::from_iter(names.iter().map(step))});
        project.write("plan.yaml", format!("{plan:#}"));
    };
    write(&names);
    let refusals = project.run(["check", "plan.yaml", "--json"]).code(2).stdout;
    let gathered: Vec<_> = names
        .iter()
        .copied()
        .filter(|name| !refusals.contains(&format!("gather the fact `{name}`")))
        .collect();
    assert!(gathered.len() > 40, "{gathered:?}");
    write(&gathered);
    let report = project.run(["run", "plan.yaml", "--json"]).success().json();
    let ours = |name: &str| {
        let step = &report["hosts"]["host1"]["steps"][name];
        serde_json::from_str::<Value>(step["stdout"].as_str().unwrap_or_default())
            .unwrap_or_else(|_| panic!("{name}: {step}"))
    };
    let wrong = gathered
        .iter()
        .filter(|name| !UNSTEADY.contains(name))
        .map(|name| (name, ours(name), &theirs[&format!("ansible_{name}")]));
    let wrong: Vec<_> = wrong.filter(|(_, ours, theirs)| !is_part_of(ours, theirs)).collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
    assert_eq!(ours("default_ipv4"), theirs["ansible_default_ipv4"]);
    assert_eq!(ours("env")["HOME"], theirs["ansible_env"]["HOME"]);
    assert_eq!(ours("date_time")["tz_offset"], theirs["ansible_date_time"]["tz_offset"]);
    // Ansible lists mounts in the order in which its threads finish.
    let points = |mounts: &Value| {
        std::collections::BTreeSet::from_iter(
            mounts
                .as_array()
                .unwrap()
                .iter()
                .map(|it| format!("{} {}", it["mount"], it["size_total"])),
        )
    };
    assert_eq!(points(&ours("mounts")), points(&theirs["ansible_mounts"]));
}

#[test]
#[ignore = "needs root and systemd"]
fn packages_and_services_are_listed() {
    let fleet = Fleet::builder().systemd().start();
    let project = Project::new().fleet(&fleet).plan(
        r#"
        targets: all
        steps:
          - print: "{{ facts.ansible.service_mgr }} {{ facts.ansible.services['systemd-journald.service'].state }}"
          - print: "{{ facts.ansible.pkg_mgr }} {{ facts.ansible.packages.dpkg[0].version }} {{ 'absent' in facts.ansible.packages }}"
        "#,
    );
    let version = fleet.host("host1").sh("dpkg-query -W -f '${Version}' dpkg");
    run(&project)
        .success()
        .stdout_has("systemd running")
        .stdout_has(&format!("apt {} false", version.trim()));
}

#[test]
#[ignore = "needs root and sudo"]
fn a_template_reads_the_facts_of_other_hosts_and_of_the_plans_user() {
    let fleet = Fleet::builder().hosts(3).own_files().sudo(Sudo::NoPassword).start();
    let project = Project::new().fleet(&fleet).plan(
        r#"
        targets: all
        sudo: true
        steps:
          - template:
              content: "{{ ansible_user_id }}{% for name in groups.all %} {{ hostvars[name].ansible_hostname }}{% endfor %}"
              dest: /etc/peers
              dialect: ansible
        "#,
    );
    project.run(["run", "plan.yaml", "--skip", "host3"]).success();
    assert_eq!(fleet.host("host2").read("/etc/peers"), "root host1 host2 host3");

    fleet.host("host3").crash();
    project
        .run(["run", "plan.yaml", "--skip", "host3"])
        .code(1)
        .stderr_has("can't read the facts of host3");
}

#[test]
fn the_facts_that_a_step_reads_come_in_one_round_trip() {
    let project = super::project(
        r#"
        targets: web1
        defaults: {home: "{{ ansible_env.HOME }}"}
        steps:
          - template: {content: "{{ ansible_system }} {{ ansible_mounts is defined }} {{ home }}", dest: out, dialect: ansible}
        "#,
    );
    // Each gathering asks for the kernel's release once.
    project.write(
        "bin/uname",
        format!(
            "#!/bin/sh\n[ \"$1\" != -r ] || echo >>{}\nPATH=${{PATH#*:}} exec uname \"$@\"\n",
            project.path("asked").display()
        ),
    );
    project.write(
        "bin/dpkg-query",
        format!("#!/bin/sh\necho >>{}\n", project.path("unread").display()),
    );
    let path = format!("{}:{}", project.path("bin").display(), std::env::var("PATH").unwrap());
    project.sortie(["run", "plan.yaml"]).env("PATH", path).run().success();
    assert_eq!(project.read("out"), format!("Linux True {}", project.home().display()));
    assert_eq!((project.read("asked").len(), project.exists("unread")), (1, false));
}

#[test]
fn facts_are_gathered_for_a_search_and_for_an_item_that_holds_them() {
    for (step, expected) in [
        (r#"{print: "{{ 'absent0' in facts.ansible }}"}"#, "false"),
        (r#"{foreach: "[facts.ansible]", run: "echo {{ item.system }} >out"}"#, "changed"),
    ] {
        let project = super::project(&format!("targets: web1\nsteps: [{step}]"));
        let result = run(&project).success();
        assert!((result.stdout + &result.stderr).contains(expected), "{step}");
    }
}
