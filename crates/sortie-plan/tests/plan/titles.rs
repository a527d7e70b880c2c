use crate::support::project;

fn title(step: &str) -> String {
    let plan = format!(
        "targets: web
params: {{version: 1.10, long: {}, lines: \"a\\nb\"}}
secrets: {{key: {{env: KEY}}}}
vars:
  root: /srv/{{{{ params.version }}}}
  port: '{{{{ host.vars.port | default(80) }}}}'
  stamp: '{{{{ now() }}}}'
steps: [{step}]",
        "x".repeat(81)
    );
    let inner = "params: {word: {}}\nsteps: [{print: '{{ params.word }}'}]";
    project(&plan).file("inner.yaml", inner).program().steps.last().unwrap().title.clone()
}

#[test]
fn a_title_shows_what_is_known_for_all_hosts() {
    let padding = "x".repeat(50);
    for (step, expected) in [
        ("{run: 'get {{ params.version }} {{ host.name }}'}", "run: get 1.10 {{ host.name }}"),
        ("{file: {path: '{{ vars.root }}/a', state: file}}", "file: /srv/1.10/a"),
        ("{name: 'Deploy {{ params.version }}', run: x}", "Deploy 1.10"),
        ("{name: \"Two\\n  lines\", run: x}", "Two lines"),
        ("{plan: inner.yaml, with: {word: 'v{{ params.version }}'}}", "print: v1.10"),
        ("{plan: inner.yaml, with: {word: '{{ host.name }}'}}", "print: {{ params.word }}"),
        (
            &format!("{{run: '{padding} {{{{ params.version }}}} y'}}"),
            &format!("run: {padding} 1.10 …"),
        ),
    ] {
        assert_eq!(title(step), expected);
    }
}

#[test]
fn anything_else_stays_as_written() {
    for text in [
        "{{ vars.port }}",
        "{{ vars.stamp }}",
        "{{ secrets.key }}",
        "{{ params.long }}",
        "{{ params.lines }}",
        "{{ item | default(1) }}",
        "{% raw %}{{ params.version }}{% endraw %}",
    ] {
        assert_eq!(title(&format!("{{foreach: [1], run: '{text}'}}")), format!("run: {text}"));
    }
    for step in
        ["{run: !raw '{{ params.version }}'}", "{run: '{{ params.version }}', sensitive: true}"]
    {
        assert_eq!(title(step), "run: {{ params.version }}");
    }
    assert_eq!(title("{name: 'é {{ nope }} {{ é', run: x}"), "é {{ nope }} {{ é");
}
