//! `include`, `import` and `extends`, and the choice of a dialect.

use super::{project, run};

fn rendering(template: &str, more: &str) -> sortie_tests::Project {
    project(&format!("targets: web1\nsteps: [{{template: {{src: a.j2, dest: out{more}}}}}]"))
        .file("a.j2", template)
}

#[test]
fn sorties_own_dialect_includes_files_by_its_own_rules() {
    let project = rendering(
        "{% extends 'base.j2' %}{% block b %}{% include 'parts/b.j2' %}{% endblock %}",
        "",
    )
    .file("base.j2", "<{% block b %}{% endblock %}>")
    .file("parts/b.j2", "{% if true %}\n{{ host.name }} {{ true }}{% endif %}");
    run(&project).success();
    assert_eq!(project.read("out"), "<\nweb1 true>");

    project.write("parts/b.j2", "\n{{ params.absent }}");
    project.run(["check"]).code(2).stderr_has("parts/b.j2:2");
}

#[test]
fn a_cycle_and_a_missing_file_are_refused_by_name() {
    for dialect in ["", ", dialect: ansible"] {
        let project = rendering("{% include 'b.j2' %}", dialect);
        run(&project).code(2).stderr_has("cannot find the template `b.j2`");
        project.write("b.j2", "{% include 'a.j2' %}");
        run(&project).code(2).stderr_has("a.j2 → b.j2 → a.j2");
        assert!(!project.exists("out"));
    }
}

#[test]
fn a_template_for_ansible_is_told_of_the_dialect() {
    for template in
        ["{{ nginx_port }}", "{{ inventory_hostname }}", "#jinja2: trim_blocks: False\ntext"]
    {
        run(&rendering(template, "")).code(2).stderr_has("`dialect: ansible`");
    }
    let by_host =
        project("targets: web1\nsteps: [{template: {src: '{{ host.name }}.j2', dest: out}}]");
    run(&by_host.file("web1.j2", "{{ nginx_port }}")).code(1).stderr_has("`dialect: ansible`");
}

#[test]
fn what_cannot_give_ansibles_bytes_is_refused_before_the_run() {
    for (template, cause) in [
        ("{{ lookup('pipe', 'touch ran') }}", "`pipe`"),
        ("{{ ansible_distribution }} {{ absent }}", "`absent` is not set"),
        ("{{ ansible_bios_date | default('') }}", "does not gather the fact `bios_date`"),
        ("{{ 1 | my_own_filter }}", "my_own_filter"),
    ] {
        let project = rendering(template, ", dialect: ansible");
        run(&project).code(2).stderr_has(cause).stderr_has("a.j2:1");
        assert!(!project.exists("ran"));
    }
    run(&rendering("", ", dialect: jinja")).code(2).stderr_has("sortie or ansible");
}
