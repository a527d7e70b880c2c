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
        decided_late("params: {folder: {}}\ntargets: all\nsteps: [{file: {path: '{{ params.folder }}/data', state: absent}}]"),
    );
    site
}

fn absent(path: &str) -> String {
    format!(r#"file: {{path: "{path}", state: absent}}"#)
}

/// Keeps `check` from knowing that the steps delete, so that the run has to refuse them.
fn decided_late(plan: &str) -> String {
    plan.replace("state: absent", r#"state: "{{ run.id and 'absent' }}""#)
        .replace("delete: true", r#"delete: "{{ run.id != '' }}""#)
}

#[test]
#[ignore = "needs an SSH fleet"]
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
        "{{ vars.base }}/data",
        "{{ vars.base }}/data/",
        "{{ host.vars.base ~ '/data' }}",
        "{{ ['/srv', host.vars.app | default('')] | join('/') }}/data",
        "{{ '/srv' + '/' + (host.vars.app | default('')) }}/data",
        "{{ '/srv' + '/' + host.vars.get('app', '') }}/data",
        "{{ [host.vars.app | default(''), 'srv/data'] | join('/') }}",
        "{{ host.vars.get('app', '') + '/srv/data' }}",
        "{{ (vars.empty or '') + '/srv/data' }}",
        "{{ '%s/srv/data' | format(' ' | trim) }}",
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
        format!(r#"{looped}, foreach: "['/srv/none', vars.rooted]""#),
        format!(r#"{}, foreach: {{a: "{{{{ vars.rooted }}}}"}}"#, absent("{{ item.value }}")),
        format!(r#"{}, cwd: "{{{{ vars.base }}}}""#, absent("data")),
    ]);
    steps.extend(
        [
            r#"plan: remove.yaml, with: {folder: "/srv/{{ vars.empty }}"}"#,
            r#"plan: remove.yaml, with: {folder: "/srv/{{ host.vars.name }}"}"#,
            r#"plan: remove.yaml, with: {folder: "{{ vars.folder }}"}, inventory: "'inventory.ini'""#,
            r#"copy: {src: sites/a, dest: "/srv/{{ vars.empty }}/data", delete: true}"#,
            r#"copy: {src: sites/a, dest: "/srv/{{ vars.empty }}/"}"#,
            r#"copy: {src: sites/a, dest: "{{ vars.base }}/data/"}"#,
            r#"copy: {src: "sites/{{ vars.empty }}", dest: /srv/data, delete: true}"#,
            r#"copy: {src: "sites/{{ vars.empty }}", dest: /srv/data}"#,
            r#"copy: {src: "sites/a/{{ '..' }}", dest: /srv/data}"#,
            r#"copy: {src: sites/a, dest: data, delete: true}, cwd: "{{ vars.folder }}""#,
        ]
        .map(str::to_owned),
    );
    let listed: String =
        steps.iter().map(|step| format!("- {{allow_failure: true, {step}}}\n")).collect();
    let listed = decided_late(&listed);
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
#[ignore = "needs an SSH fleet"]
fn ordinary_paths_work() {
    let site = site();
    let cases = [
        ("{{ vars.base.rstrip('/') }}/a", "a"),
        ("{{ host.vars.get('app', '/srv/app') + '/b' }}", "b"),
        ("{{ vars.base }}c", "c"),
        ("{{ vars.base ~ 'd' }}", "d"),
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
- {file: {path: "{{ './m' }}", state: absent}, cwd: "{{ '/srv/app' }}/"}
- {file: {path: "{{ item }}/n", state: absent}, foreach: [/srv/app], cwd: "/srv/{{ vars.empty }}"}
- {plan: remove.yaml, with: {folder: "{{ '/srv/app' }}"}}
- copy: {src: "{{ './sites/a' }}", dest: "{{ vars.base }}"}
- copy: {src: "{{ '../project/sites/a/' }}", dest: "{{ vars.base }}y"}
- {id: built, print: sites/a/}
- copy: {src: "{{ steps.built.value }}", dest: /srv/app/z/}
"#;
    site.run(&format!("- {{id: made, print: l}}\n{listed}{others}{VALUES}"));
    assert_eq!(
        site.sh("cd /srv/app; ls -A . | xargs; cat a/index y/index z/index"),
        "a kept x y z\naaa"
    );
}

#[test]
#[ignore = "needs an SSH fleet"]
fn check_and_plan_report_the_gaps_that_they_can_see() {
    let site = site();
    for step in [
        &absent("{{ host.vars.base }}/data"),
        &absent("{{ vars.rooted }}"),
        &format!("{}, foreach: [a, '']", absent("/srv/{{ item }}")),
        r#"copy: {src: "sites/{{ vars.empty }}", dest: /srv/data, delete: true}"#,
        r#"copy: {src: sites/a, dest: "{{ vars.folder }}", delete: true}"#,
    ] {
        site.plan(&format!("- {{{step}}}{VALUES}"));
        for command in ["check", "plan"] {
            let outcome = site.project.run([command, "plan.yaml"]).code(2);
            assert!(outcome.to_string().contains("drop its last `/`"), "{outcome}");
        }
        site.plan(&format!("- {{{step}, if: vars.empty != ''}}{VALUES}"));
        site.project.run(["check", "plan.yaml"]).success();
    }
}

#[test]
#[ignore = "needs an SSH fleet"]
fn none_is_no_part_of_a_path() {
    let site = site();
    let before = site.tree();
    let steps = [
        r#"copy: {src: sites/a, dest: "/srv/{{ none }}", delete: true}"#,
        r#"copy: {content: a, dest: "/srv/a-{{ host.vars.n | default(none) }}"}"#,
        r#"file: {path: "{{ '/srv/' ~ none }}/data", state: absent}"#,
        r#"file: {path: "{{ ['/srv', none] | path_join }}", state: directory}"#,
        r#"line: {path: "/srv/{{ none }}", line: a}"#,
        r#"fetch: {src: /srv/data/kept, dest: "got/{{ none }}"}"#,
    ];
    site.refuses(&steps.map(|step| (step, "` is none")));
    site.assert_untouched(&before, "a refused step");
    site.run(r#"- file: {path: "/srv/{{ 'null' if none is none }}", state: file}"#);
    assert!(site.host().exists("/srv/null"));
}

#[test]
#[ignore = "needs an SSH fleet"]
fn an_empty_name_gives_no_attributes_to_the_folder_above() {
    let site = site();
    site.refuses(&[
        (r#"file: {path: "/srv/{{ host.vars.name }}", state: directory, mode: 0700}"#, "empty"),
        (r#"file: {path: "{{ host.vars.folder }}/", owner: ops}"#, "empty"),
        (r#"file: {path: "/srv/app/{{ '..' }}", group: adm}"#, "as `..`"),
    ]);
    site.run(
        r#"
        - file: {path: "{{ host.vars.base }}", mode: 0750}
        - file: {path: "{{ host.vars.name }}{{ host.vars.base }}/x", mode: 0700}
        "#,
    );
    let modes = site.sh("stat -c %a /srv /srv/app /srv/app/x | xargs");
    assert_eq!((&*modes, &*site.stat("/srv")), ("755 750 700", "755 root:root"));
}
