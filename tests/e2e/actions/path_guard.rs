//! Whatever deletes or recurses refuses a path in which a value leaves a gap.

use super::Site;

const VALUES: &str = r#"
vars:
  empty: ""
  base: /srv/app/
  folder: "/srv/{{ vars.empty }}"
  rooted: "{{ vars.empty }}/srv/data"
  joined: "{{ ['/srv', vars.empty, 'data'] | path_join }}"
  nested: {list: ["{{ vars.rooted }}"]}
"#;

fn site() -> Site {
    let site = Site::new();
    site.sh("mkdir -p /srv/data /srv/app/x ~root/data; touch /srv/data/kept /srv/app/kept");
    site.project.write("sites/a/index", "a");
    site.project.write(
        "host_vars/host1.yaml",
        "name: ''\nfolder: '/srv/{{ name }}'\nrooted: '{{ name }}/srv/data'\nbase: /srv/app/\n",
    );
    site.project.write(
        "remove.yaml",
        "params: {folder: {}}\ntargets: all\nsteps: [{file: {path: '{{ params.folder }}/data', state: absent}}]",
    );
    site
}

fn absent(path: &str) -> String {
    format!(r#"file: {{path: "{path}", state: absent}}"#)
}

#[test]
fn a_gap_is_refused_however_the_path_is_built() {
    let site = site();
    let mut steps = [
        "/srv/{{ vars.empty }}/",
        "/srv/{{ vars.empty }}",
        "/srv/{{ vars.empty }}/data",
        "/srv/{{ '.' }}/data",
        "/srv/.{{ vars.empty }}/data",
        "/srv/app/{{ '..' }}/data",
        "/srv/app/{{ '../data' }}",
        "/srv/{{ '/' }}/data",
        "/srv/{{ 'a' if false }}/data",
        "{{ '/srv//data' }}",
        "{{ vars.base }}",
        "{{ host.vars.missing | default('') }}/srv/data",
        "~/{{ vars.empty }}/data",
        "{{ vars.empty ~ '/srv/data' }}",
        "{{ vars.empty + '/srv/data' }}",
        "{{ '/srv/' ~ vars.empty ~ '/data' }}",
        "{{ [vars.empty, 'srv/data'] | join('/') }}",
        "{{ ['/srv', ' ' | trim, 'data'] | path_join }}",
        "{{ vars.folder }}/data",
        "{{ [vars.folder, 'data'] | path_join }}",
        "{{ vars.rooted }}",
        "{{ vars.joined }}",
        "{{ vars.nested.list[0] }}",
        "/srv/{{ host.vars.name }}/data",
        "{{ host.vars.folder }}/data",
        "{{ host.vars.rooted }}",
        "{{ steps.made.value }}/data",
    ]
    .map(absent)
    .to_vec();
    let looped = absent("{{ item }}/data");
    steps.extend([
        format!(r#"{}, cwd: "/srv/{{{{ vars.empty }}}}""#, absent("data")),
        format!(r#"cwd: "{{{{ vars.folder }}}}", steps: [{{{}}}]"#, absent("data")),
        format!(r#"cwd: /srv, steps: [{{{}, cwd: "{{{{ none }}}}"}}]"#, absent("data")),
        format!(r#"{looped}, foreach: ["/srv/{{{{ vars.empty }}}}"]"#),
        format!(r#"{looped}, foreach: "[vars.folder]""#),
    ]);
    steps.extend(
        [
            r#"plan: remove.yaml, with: {folder: "/srv/{{ vars.empty }}"}"#,
            r#"plan: remove.yaml, with: {folder: "/srv/{{ host.vars.name }}"}"#,
            r#"plan: remove.yaml, with: {folder: "{{ vars.folder }}"}, inventory: "'inventory.ini'""#,
            r#"copy: {src: sites/a, dest: "/srv/{{ vars.empty }}/data", delete: true}"#,
            r#"copy: {src: sites/a, dest: "/srv/{{ vars.empty }}/"}"#,
            r#"copy: {src: "sites/{{ vars.empty }}", dest: /srv/data, delete: true}"#,
            r#"copy: {src: "sites/{{ vars.empty }}", dest: /srv/data}"#,
            r#"copy: {src: "sites/a/{{ '..' }}", dest: /srv/data}"#,
            r#"copy: {src: sites/a, dest: data, delete: true}, cwd: "{{ vars.folder }}""#,
        ]
        .map(str::to_owned),
    );
    let listed: String =
        steps.iter().map(|step| format!("- {{allow_failure: true, {step}}}\n")).collect();
    site.plan(&format!("- {{id: made, print: '{{{{ vars.folder }}}}'}}\n{listed}{VALUES}"));
    let before = site.tree();
    let outcome = site.project.run(["run", "plan.yaml", "--events", "events"]).success();
    site.assert_untouched(&before, "a refused step");
    assert!(site.host().exists("/root/data"));
    let events = site.project.read("events");
    let refused = events.lines().filter(|event| event.contains("plan::incomplete_path"));
    assert_eq!(refused.count(), steps.len(), "{outcome}");
}

#[test]
fn ordinary_paths_work() {
    let site = site();
    let cases = [
        ("{{ vars.base }}/a", "a"),
        ("{{ host.vars.base }}/b", "b"),
        ("{{ vars.base }}c", "c"),
        ("{{ vars.base ~ '/d' }}", "d"),
        ("{{ [vars.base, 'e'] | path_join }}", "e"),
        ("/srv/app/f{{ vars.empty }}", "f"),
        ("/srv/app/{{ 'g' }}/", "g"),
        ("/srv/app/x/../{{ 'h' }}", "h"),
        ("/srv/app/{{ vars.empty | default('i', true) }}", "i"),
        ("/srv/app/{{ 'j' if not vars.empty else vars.empty }}", "j"),
        ("/srv/app/{{ '.k' }}", ".k"),
        ("/srv/app/{{ steps.made.value }}", "l"),
    ];
    let names: Vec<_> = cases.iter().map(|(_, name)| *name).collect();
    site.sh(&format!("cd /srv/app; mkdir m n data {}", names.join(" ")));
    let listed: String = cases.iter().map(|(path, _)| format!("- {}\n", absent(path))).collect();
    let others = r#"
- {file: {path: "{{ './m' }}", state: absent}, cwd: "{{ vars.base }}"}
- {file: {path: "{{ item }}/n", state: absent}, foreach: [/srv/app/], cwd: "/srv/{{ vars.empty }}"}
- {plan: remove.yaml, with: {folder: "{{ vars.base }}"}}
- copy: {src: "{{ './sites/a' }}", dest: "{{ vars.base }}"}
- copy: {src: "{{ '../project/sites/a/' }}", dest: "{{ vars.base }}/y"}
"#;
    site.run(&format!("- {{id: made, print: l}}\n{listed}{others}{VALUES}"));
    assert_eq!(site.sh("cd /srv/app; ls -A . | xargs; cat a/index y/index"), "a kept x y\naa");
}
