//! Plans as a program writes them: long, repetitive, and with one mistake many times over.

use crate::support::{project, steps};

fn repeated(count: usize, line: impl Fn(usize) -> String) -> String {
    (1..count).map(line).collect()
}

/// A plan with a chain of `length` vars, and a step that reads the last.
fn chain(length: usize, first: &str, link: &str) -> Vec<String> {
    let link = |n: usize| format!("  v{n}: {}\n", link.replace('V', &format!("vars.v{}", n - 1)));
    let (vars, last) = (repeated(length, link), length - 1);
    let steps = format!("steps: [{{print: '{{{{ vars.v{last} }}}}'}}]");
    project(&format!("targets: web1\nvars:\n  v0: {first}\n{vars}{steps}")).codes()
}

#[test]
fn vars_read_each_other_32_deep() {
    assert_eq!(chain(32, "'{{ host.name }}'", "'{{ V }}'"), [""; 0]);
    assert_eq!(chain(33, "a", "'{{ V }}'"), ["too_deep"]);
    assert_eq!(chain(3000, "a", "'{{ V }}'"), ["too_deep"]);
    assert_eq!(chain(3000, "'{{ vars.v2999 }}'", "'{{ V }}'"), ["var_cycle"]);
}

#[test]
#[ignore = "slow"]
fn vars_cannot_double_without_end() {
    let text = "x".repeat(10_000);
    assert_eq!(chain(32, &text, "'{{ V }}{{ V }}'"), ["too_large"]);
    assert_eq!(chain(32, &text, "['{{ V }}', {a: '{{ V }}'}]"), ["too_large"]);
}

#[test]
fn a_long_chain_of_needs_takes_no_stack() {
    let links = repeated(5000, |n| format!("{{id: s{n}, needs: s{}, ping: true}},\n", n + 1));
    let program = steps(&format!("{links} {{id: s5000, needs: [], ping: true}}")).program();
    assert_eq!(program.graph.ids().flat_map(|step| program.graph.needs(step)).count(), 4999);

    let errors = steps(&format!("{links} {{id: s5000, needs: s1, ping: true}}")).errors();
    let help = errors.iter().next().unwrap().help.as_deref().unwrap();
    assert!(errors.len() == 1 && help.ends_with("`s8` → 4992 more → `s1`"), "{help}");
}

#[test]
fn a_template_file_has_a_size_limit() {
    let project = steps("{template: {src: disk.img, dest: /x}}");
    std::fs::File::create(project.path("disk.img")).unwrap().set_len((16 << 20) + 1).unwrap();
    assert_eq!(project.codes(), ["source::too_large"]);
}
