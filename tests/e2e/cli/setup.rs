//! `init`, `schema`, `completions` and `man`.

use regex::Regex;
use sortie_fleet::{Fleet, require};
use sortie_tests::{Project, repository};

#[test]
#[ignore = "needs an SSH fleet"]
fn the_starter_project_runs_here_and_over_ssh() {
    let project = Project::new();
    project.run(["init"]).success().stderr_has("created plans/hello.yaml");
    project
        .run(["check", "--deny-warnings"])
        .success()
        .stderr_has("1 plan, 1 inventory and 1 test file");
    project
        .run(["run", "plans/hello.yaml"])
        .success()
        .stdout_has("Hello from here, which runs Linux");
    project.run(["exec", "all", "--", "echo", "hi"]).success().stdout_has("hi");

    let fleet = Fleet::start(1);
    let project = project.fleet(&fleet);
    project
        .run(["run", "plans/hello.yaml", "-H", "host1", "greeting=Hi"])
        .success()
        .stdout_has("Hi from host1");
}

#[test]
fn init_neither_overwrites_nor_hides_a_file() {
    let project =
        Project::new().file("site/plans/hello.yaml", "mine").file("site/inventory.ini", "web01");
    project.run(["init", "site"]).success().stderr_has("kept    site/inventory.ini");
    assert_eq!(project.read("site/plans/hello.yaml"), "mine");
    assert!(project.exists("site/sortie.toml") && !project.exists("site/inventory.yaml"));
    assert!(!project.exists("site/plans/hello.test.yaml"));
    project.run(["init", "site/inventory.ini"]).code(2).stderr_has("cannot write");
}

#[test]
fn the_schema_is_json() {
    let schema = Project::new().run(["schema"]).success().json();
    assert!(schema["properties"]["steps"].is_object());
}

#[test]
fn bash_completes_a_flag() {
    let project = Project::new();
    project.write("sortie.bash", project.run(["completions", "bash"]).success().stdout);
    let script = "source sortie.bash; COMP_WORDS=(sortie run --dry); COMP_CWORD=2
                  _sortie sortie --dry run; echo ${COMPREPLY[@]}";
    project.command(require("bash", "bash")).args(["-c", script]).run().stdout_is("--dry-run\n");
}

#[test]
#[ignore = "needs fish"]
fn fish_completes_the_commands_that_people_use() {
    let project = Project::new();
    project.write("sortie.fish", project.run(["completions", "fish"]).success().stdout);
    let script = "source sortie.fish; complete -C 'sortie schedule '";
    let offered = project.command(require("fish", "fish")).args(["-c", script]).run().success();
    offered.stdout_has("export\t").lacks("fire\t");
    for shell in ["zsh", "elvish", "powershell"] {
        project.run(["completions", shell]).success().stdout_has("dry-run");
    }
}

#[test]
fn the_man_page_and_the_reference_have_every_command_and_flag() {
    let project = Project::new();
    let page = project.run(["man"]).success().stdout.replace("\\-", "-");
    assert!(page.contains("sortie schedule export") && !page.contains("sortie schedule fire"));
    let reference = project.read(repository().join("docs/cli.md"));
    let help = project.run(["--help"]).success().stdout;
    let listed = help.split("Commands:\n").nth(1).unwrap().split("\n\n").next().unwrap();
    let commands: Vec<_> = Regex::new(r"(?m)^  (\w+)").unwrap().captures_iter(listed).collect();
    assert!(commands.len() > 10, "{help}");
    let flag = Regex::new(r"(?m)^ +(?:-\w, )?(--[\w-]+)").unwrap();
    for command in commands.iter().map(|found| &found[1]).filter(|command| *command != "help") {
        assert!(page.contains(&format!(".SS \"sortie {command}\"")), "{command}");
        assert!(reference.contains(&format!("`{command}")), "docs/cli.md lacks {command}");
        let help = project.run([command, "--help"]).success().stdout_has("Example").stdout;
        for found in flag.captures_iter(&help) {
            assert!(page.contains(&found[1]), "the man page lacks {command} {}", &found[1]);
            assert!(reference.contains(&found[1]), "docs/cli.md lacks {command} {}", &found[1]);
        }
    }
}
