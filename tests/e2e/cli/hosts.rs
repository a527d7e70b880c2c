//! `hosts`, `ping` and `facts`.

use serde_json::json;
use sortie_fleet::Fleet;
use sortie_tests::{Project, binary};

fn project() -> Project {
    Project::new().file("host_vars/web2.yaml", "port: 8080\n").file(
        "inventory.ini",
        "
        [web]
        web[1:3]
        [db]
        db1 url='{{ inventory_hostname }}:5432' ansible_password=hunter2
        [web:vars]
        port=80
        ",
    )
}

#[test]
fn names_are_listed_one_a_line() {
    let project = project().file("some", "web3\ndb1\n");
    project.run(["hosts"]).success().stdout_is("web1\nweb2\nweb3\ndb1\n");
    project.run(["hosts", "web", "--skip", "web2"]).success().stdout_is("web1\nweb3\n");
    project.run(["hosts", "web", "--limit", "@some"]).success().stdout_is("web3\n");
    project.run(["hosts", "web and db"]).success().stdout_is("");
    project.run(["hosts", "-H", "a[08:10]"]).success().stdout_is("a08\na09\na10\n");
    project.run(["hosts", "wbe"]).code(2).stderr_has("`web`");
    Project::new().run(["hosts"]).code(2).stderr_has("no inventory");
}

#[test]
fn a_file_of_names_is_read_once() {
    let project = super::local_plan(3, "steps: [{run: 'test -e mended; touch {{ host.name }}'}]")
        .file("names", "\u{FEFF}# failed\r\nweb03 # slow\r\n\r\nweb01\r\n")
        .file("nobody", "\n");
    let piped = r#"cat names | "$0" hosts 'facts.cpus>0' --only @/dev/stdin --skip @nobody"#;
    project.command("sh").args(["-c", piped]).arg(binary()).run().stdout_is("web01\nweb03\n");
    project.run(["run", "plan.yaml", "--only", "@nobody"]).code(2).stderr_has("names no host");

    project.run(["run", "plan.yaml", "--only", "@names"]).code(1);
    std::fs::rename(project.path("names"), project.path("mended")).unwrap();
    project.run(["resume"]).success();
    assert!(project.exists("web01") && !project.exists("web02") && project.exists("web03"));
}

#[test]
fn json_has_templates_as_written_and_no_password() {
    let hosts = project().run(["hosts", "db", "--json"]).success().lacks("hunter2").json();
    assert_eq!(hosts["db1"]["groups"], json!(["db"]));
    assert_eq!(hosts["db1"]["vars"]["url"], "{{ inventory_hostname }}:5432");
}

#[test]
fn a_variable_is_traced_to_its_line() {
    let project = project();
    insta::assert_snapshot!(
        project.run(["hosts", "web[0:1],db", "--explain", "port"]).success().stdout
    );
    let origins = project.run(["hosts", "web2", "--explain", "port", "--json"]).success().json();
    assert_eq!(origins["web2"][1]["line"], 6);
    project.run(["hosts", "--explain", "prot"]).code(2).stderr_has("`port`");
}

#[test]
fn hosts_are_pinged_and_asked_for_facts() {
    let fleet = Fleet::start(2);
    let project = Project::new().fleet(&fleet);
    let pinged = project.run(["ping"]).success().stderr_has("2 ok");
    pinged.stdout_matches(r"(?m)^host2 +ok +login \S+s +round trip \S+s$");
    project.run(["facts", "host1"]).success().lacks("{").stdout_matches(r"(?m)^os\.family +\w+$");
    let facts = project.run(["facts", "--json"]).success().json();
    assert!(facts["hosts"]["host2"]["steps"]["facts"]["value"]["cpus"].as_u64() >= Some(1));

    let select = |selector: &str| project.sortie(["hosts", selector, "-F"]).arg(fleet.ssh_config());
    let piped = select("facts.cpus>=1").args(["-i", "-", "--json"]).stdin(fleet.inventory()).run();
    assert_eq!(piped.success().json().as_object().unwrap().len(), 2);
    select("host1 and facts.cpus>=1").run().success().stdout_is("host1\n");
    select("facts.cpus=0").run().success().stdout_is("");
}
