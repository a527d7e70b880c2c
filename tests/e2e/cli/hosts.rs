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
#[ignore = "needs an SSH fleet"]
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
    select("host1 and facts.cpus>=1").args(["--only", "host2"]).run().success().stdout_is("");
}

/// Each variable is set in every place up to the one that it is named for.
fn layered_project() -> Project {
    Project::new()
        .file("sortie.toml", "inventory = 'hosts/all.ini'\n")
        .file("hosts/all.ini", "web1\n")
        .file("hosts/group_vars/all.yml", "{inventory: inventory, top: inventory, plan: inventory}")
        .file("group_vars/all.yml", "{top: top, plan: top, ansible_connection: local}")
        .file("plans/group_vars/all.yml", "{plan: plan, only_here: 1}")
        .file("elsewhere/group_vars/all.yml", "{top: elsewhere}")
        .file(
            "plans/show.yaml",
            "
            targets: all
            steps:
              - print: '{{ host.vars.inventory }} {{ host.vars.top }} {{ host.vars.plan }} {{ host.vars.only_here }}'
            ",
        )
}

#[test]
fn every_command_reads_the_same_variables() {
    let project = layered_project();
    for (folder, up) in [("", ""), ("elsewhere", "../"), ("plans", "../")] {
        let plan = format!("{up}plans/show.yaml");
        let sortie = |words: &[&str]| project.sortie(words).current_dir(project.path(folder)).run();
        let vars = |words: &[&str]| {
            let hosts = sortie(&[&["hosts", "--json"], words].concat()).success().json();
            ["inventory", "top", "plan"].map(|name| hosts["web1"]["vars"][name].clone())
        };
        assert_eq!(vars(&[]), ["inventory", "top", "top"]);
        assert_eq!(vars(&["--plan", &plan]), ["inventory", "top", "plan"]);
        assert_eq!(vars(&["plan=plan and facts.cpus>0", "--plan", &plan])[2], "plan");
        for words in [&["run", &plan][..], &["plan", &plan]] {
            sortie(words).success().stdout_has("inventory top plan 1");
        }
        sortie(&["check", &plan]).success();
        sortie(&["check", &plan, "-i", &format!("{up}hosts/all.ini")]).success();
        sortie(&["exec", "top=top and plan=top", "--", "true"]).success();
        sortie(&["ping", "top=top"]).success();
        sortie(&["facts", "top=top"]).success();
    }
    std::fs::remove_file(project.path("sortie.toml")).unwrap();
    let run = project.sortie(["run", "../plans/show.yaml", "-i", "../hosts/all.ini", "--dry-run"]);
    project.write("elsewhere/host_vars/web1.yml", "ansible_connection: local");
    run.current_dir(project.path("elsewhere"))
        .run()
        .success()
        .stdout_has("inventory elsewhere plan");
}

#[test]
#[ignore = "needs git"]
fn a_resume_a_saved_plan_and_a_comparison_read_the_top_of_the_project() {
    let project = layered_project();
    let git = |words: &str| {
        let git =
            project.command("git").args(["-c", "user.name=T", "-c", "user.email=t@example.com"]);
        git.args(words.split(' ')).run().success();
    };
    let plan = format!(
        "targets: all\nsteps: [{{run: 'test -e {}'}}, {{print: 'from {{{{ host.vars.top }}}}'}}]",
        project.path("go").display()
    );
    project.write("plans/show.yaml", plan);
    ["init -q", "add hosts plans group_vars sortie.toml", "commit -qm First"]
        .into_iter()
        .for_each(git);
    project.run(["plan", "plans/show.yaml", "--out", "saved.json"]).success();
    project.run(["run", "saved.json"]).code(1);
    project.write("go", "");
    let resume = project.sortie(["resume"]).arg(super::newest_run(&project));
    resume.current_dir(project.home()).run().success().stdout_has("from top");

    project.write("group_vars/all.yml", "{top: edited, ansible_connection: local}");
    project.run(["run", "saved.json"]).code(2).stderr_has("web1");
    let compared = project.run(["plan", "plans/show.yaml", "--against", "HEAD"]);
    compared.success().stdout_has("from top").stdout_has("from edited");
}

#[test]
fn the_controller_has_the_variables_of_all_without_an_inventory() {
    let project = Project::new().file("group_vars/all.yml", "zone: eu").plan(
        "{targets: localhost, steps: [{print: \"in {{ host.vars.zone | default('none') }}\"}]}",
    );
    project.run(["run", "plan.yaml"]).success().stdout_has("in eu");
}

#[test]
fn a_plan_brings_its_own_inventory() {
    let project = project().file("prod.ini", "prod1").plan(
        "{targets: all, params: {env: {}, version: {}}, inventory: '{{ params.env }}.ini', steps: [{print: x}]}",
    );
    let hosts = || project.sortie(["hosts", "--plan", "plan.yaml"]);
    hosts().args(["--param", "env=prod"]).run().success().stdout_is("prod1\n");
    hosts().run().code(2).stderr_has("--param");
    hosts().args(["--param", "evn=prod"]).run().code(2).stderr_has("`env`");
}

#[test]
fn folded_names_are_read_back_by_every_command() {
    let project = Project::new()
        .file("inventory.ini", "r[1:3]n[1:13] ansible_connection=local")
        .plan("{targets: 'r[1-2]n[1-12]', steps: [{print: x}]}");
    assert_eq!(project.run(["hosts", "r[1-2]n[1-12]"]).success().stdout.lines().count(), 24);
    let printed = "r1n[1-12],r2n[1-12]";
    project.run(["run", "plan.yaml", "--only", printed]).success().stdout_has(printed);
    for (selector, count) in [(printed, 24), ("r[1-2]n[9-12]", 8)] {
        let shown = project.run(["show", "--json", "--host", selector]).success().json();
        assert_eq!(shown["hosts"].as_object().unwrap().len(), count);
    }
}

#[test]
fn a_negation_in_a_list_is_refused_wherever_the_list_is_made() {
    let project = project().plan("{targets: [web, not web2], steps: [{print: x}]}");
    for words in [
        &["run", "plan.yaml"][..],
        &["hosts", "web, not web2"],
        &["hosts", "--only", "web", "--only", "not web2"],
    ] {
        project.run(words).code(2).stderr_has("`web and not web2`").stderr_has("web or not web2");
    }
    project.write(
        "param.yaml",
        "{params: {on: {type: selector}}, targets: '{{ params.on }}', steps: [{print: x}]}",
    );
    project.write("inventory.ini", "[web]\nweb[1:2] ansible_connection=local");
    for words in [
        &["exec", "web, not web2", "--", "true"][..],
        &["run", "param.yaml", "on=web, not web2"],
        &["run", "param.yaml", "on=all", "--only", "web", "--only", "not web2"],
        &["run", "param.yaml", "on=all", "--skip", "web, not web2"],
    ] {
        project.run(words).code(2).stderr_has("`web and not web2`");
    }
    std::fs::remove_file(project.path("inventory.ini")).unwrap();
    project.run(["check", "plan.yaml"]).code(2).stderr_has("selector::ambiguous");
}

#[test]
fn several_skips_leave_what_a_run_would() {
    let project = project().plan("{targets: all, steps: [{print: '{{ host.name }} ran'}]}");
    let skips = ["--skip", "web", "--skip", "!web2"];
    project.sortie(["hosts"]).args(skips).run().success().stdout_is("web2\ndb1\n");
    project.sortie(["plan", "plan.yaml"]).args(skips).run().stdout_has("web2 ran").lacks("web1");
}

#[test]
fn an_included_plans_inventory_file_has_the_projects_variables_and_its_data_does_not() {
    let project = layered_project()
        .file("plans/inner.yaml", "steps: [{print: \"{{ host.vars.top | default('bare') }} {{ host.name }}\"}]")
        .plan(
            "
            targets: localhost
            steps:
              - {plan: plans/inner.yaml, inventory: \"'hosts/all.ini'\"}
              - {plan: plans/inner.yaml, inventory: {all: {hosts: {made: {ansible_connection: local}}}}}
            ",
        );
    project.run(["run", "plan.yaml"]).success().stdout_has("top web1").stdout_has("bare made");
}
