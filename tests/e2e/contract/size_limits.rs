//! Each size limit is named in a refusal that needs little memory.

use std::fs::File;

use sortie_tests::Project;

use super::MEMORY_CAP;

const MIB: u64 = 1 << 20;

#[track_caller]
fn assert_refused(project: &Project, args: &[&str], limit: &str) {
    project.sortie(args).under(["prlimit", MEMORY_CAP]).run().code(2).stderr_has(limit);
}

/// A plan whose last anchor expands to `10^levels` copies of `leaf`.
fn aliases(leaf: &str, levels: usize) -> Project {
    let mut plan = format!("targets: localhost\nsteps: [{{ping: true}}]\nx-0: &a0 {leaf}\n");
    for level in 1..=levels {
        let below = vec![format!("*a{}", level - 1); 10].join(", ");
        plan += &format!("x-{level}: &a{level} [{below}]\n");
    }
    Project::new().plan(&plan)
}

#[test]
fn files_that_are_too_large() {
    let project = Project::new();
    for (name, limit) in [("plan.yaml", 16 * MIB), ("hosts.ini", 256 * MIB)] {
        File::create(project.path(name)).unwrap().set_len(limit + 1).unwrap();
    }
    assert_refused(&project, &["run", "plan.yaml"], "limit of 16 MiB");
    assert_refused(&project, &["run", "/dev/zero"], "limit of 16 MiB");
    assert_refused(&project, &["hosts", "-i", "hosts.ini"], "limit of 256 MiB");
}

#[test]
fn nesting_that_is_too_deep() {
    let project = Project::new().plan(&format!("x-deep: {}{}", "[".repeat(999), "]".repeat(999)));
    assert_refused(&project, &["run", "plan.yaml"], "more than 64 deep");
}

#[test]
fn aliases_that_expand_too_far() {
    assert_refused(&aliases("1", 10), &["run", "plan.yaml"], "more than 20 million nodes");
    let text = "x".repeat(100_000);
    assert_refused(&aliases(&text, 6), &["run", "plan.yaml"], "more than 512 MiB of text");
}

#[test]
fn ranges_that_expand_too_far() {
    let project = Project::new().file("inventory.ini", "web[0:99999]-[0:99999]\n");
    assert_refused(&project, &["hosts"], "more than 20 million hosts");
    assert_refused(&project, &["hosts", "-H", "web[0:99999999999]"], "more than 20 million hosts");
}

#[test]
fn too_many_tasks() {
    let steps: String = (0..1001).map(|step| format!("  - print: step {step}\n")).collect();
    let project = Project::new()
        .file("inventory.ini", "web[1:10000] ansible_connection=local\n")
        .plan(&format!("targets: all\nsteps:\n{steps}"));
    assert_refused(&project, &["run", "plan.yaml"], "more than 10 million tasks");
}

#[test]
fn loops_that_multiply() {
    for steps in [
        "{foreach: range(4000), as: a, steps: [{foreach: range(4000), print: x}]}",
        "{targets: all, foreach: range(999), steps: [{print: a}, {print: b}]}",
    ] {
        let project = Project::new()
            .file("inventory.ini", "web[1:10000] ansible_connection=local\n")
            .plan(&format!("targets: web1\nsteps: [{steps}]\n"));
        assert_refused(&project, &["run", "plan.yaml"], "more than 10 million tasks");
    }
}

#[test]
fn includes_that_double_at_each_level() {
    let project = Project::new().file("30.yaml", "steps: [{ping: true}]");
    for level in 0..30 {
        let include = format!("{{plan: {}.yaml}}", level + 1);
        let plan = format!("targets: localhost\nsteps: [{include}, {include}]\n");
        project.write(format!("{level}.yaml"), plan);
    }
    assert_refused(&project, &["run", "0.yaml"], "more than 250000 steps");
}
