use jiff::civil::{DateTime, date};
use sortie_inventory::InventorySource;
use sortie_plan::{Given, Plan, ScopeId, SecretSource, When};
use sortie_syntax::{Diagnostics, Source, value, yaml};

use crate::support::{codes, project};

fn bound(declaration: &str, text: Option<&str>) -> Result<String, Vec<String>> {
    bound_for("x", declaration, text)
}

/// The param `p` of a plan that runs `command`, as JSON.
fn bound_for(command: &str, declaration: &str, text: Option<&str>) -> Result<String, Vec<String>> {
    let vars = "vars: {v: '{{ params.p }}'}\n".repeat(command.contains("vars.").into());
    let plan = format!("params: {{p: {declaration}}}\n{vars}steps: [{{run: '{command}'}}]");
    let plan = project(&plan).load();
    let plan = plan.map_err(|problems| codes(&problems))?;
    let given: Vec<_> =
        text.map(|text| ("p".to_owned(), Given::Text(text.to_owned()))).into_iter().collect();
    let json = value::to_json(&plan.bind(&given).map_err(|problems| codes(&problems))?["p"]);
    // A resume binds what the journal kept.
    let again = plan.bind(&[("p".to_owned(), Given::Typed(value::from_json(&json)))]).unwrap();
    assert_eq!(value::to_json(&again["p"]), json);
    Ok(json.to_string())
}

#[test]
fn params_get_their_types() {
    for (declaration, text, json) in [
        ("{type: bool}", Some("false"), "false"),
        ("true", Some("OFF"), "false"),
        ("{type: string}", Some("1.10"), r#""1.10""#),
        ("{type: string, default: 1.10}", None, r#""1.10""#),
        ("1.2", Some("1.2.3"), r#""1.2.3""#),
        ("3", Some("4"), "4"),
        ("{type: number}", Some("1.5"), "1.5"),
        ("{type: list}", Some("a, b"), r#"["a","b"]"#),
        ("{type: list}", Some("[1, 1.10, '{{ x }}']"), r#"[1,"1.10","{{ x }}"]"#),
        ("[a]", Some("[]"), "[]"),
        ("{type: map}", Some(r#"{"a": 1}"#), r#"{"a":1}"#),
        ("{type: duration, default: 5m}", None, r#""5m""#),
        ("{type: selector}", Some("web[0]"), r#""web[0]""#),
        ("{type: int, choices: [1, 2]}", Some("2"), "2"),
        ("{type: int, default: null}", None, "null"),
    ] {
        assert_eq!(bound(declaration, text).as_deref(), Ok(json), "{declaration}");
    }
}

#[test]
fn bad_params_are_refused() {
    for (declaration, text, code) in [
        ("{type: bool}", Some("maybe"), "invalid_param"),
        ("{type: int}", Some("1.5"), "invalid_param"),
        ("{type: number}", Some("inf"), "invalid_param"),
        ("{type: map}", Some("a"), "invalid_param"),
        ("{type: selector}", Some(""), "empty_param"),
        ("{type: list, choices: [a, b]}", Some("a,c"), "invalid_param"),
        ("{default: c, choices: [a, b]}", None, "invalid_param"),
        ("{choices: []}", None, "invalid_value"),
        ("{}", None, "missing_param"),
        ("string", None, "ambiguous_param"),
        ("'{{ 1 }}'", None, "template_not_allowed"),
    ] {
        assert_eq!(bound(declaration, text), Err(vec![code.to_owned()]), "{declaration}");
    }
}

#[test]
fn a_number_never_reaches_a_command_in_another_spelling() {
    let (printed, computed) = ("x {{ params.p }}", "x {{ params.p > 1 }}");
    let both = format!("{printed} {computed}");
    for (command, kind, text, expected) in [
        (printed, "number", "1.10", r#""1.10""#),
        (printed, "int", "0644", r#""0644""#),
        (printed, "number", "1.5", "1.5"),
        ("x {{ vars.v }}", "number", "1.10", r#""1.10""#),
        ("x {{- params.p | default(1) | quote }}", "int", "007", r#""007""#),
        (r#"x {{ "v" ~ params.p ~ "-1" }}"#, "number", "1.10", r#""1.10""#),
        ("x {{ params.p if params.p is not none }}", "number", "1.10", r#""1.10""#),
        (r#"x {{ [params.p] | join }}"#, "number", "1.10", "invalid_param"),
        ("{% set n = params.p %}x {{ n }}", "number", "1.10", "invalid_param"),
        ("x {{ params.p | default(1) * 2 }} {{ params.p | round }}", "number", "0.50", "0.5"),
        (computed, "number", "0.50", "0.5"),
        (&both, "number", "0.5", "0.5"),
        (&both, "number", "1.10", "invalid_param"),
        ("x {{ vars.v > 1 }}", "int", "007", "invalid_param"),
    ] {
        let given = bound_for(command, &format!("{{type: {kind}}}"), Some(text));
        let default = bound_for(command, &format!("{{type: {kind}, default: {text}}}"), None);
        assert_eq!(given, default);
        assert_eq!(given.unwrap_or_else(|codes| codes.join(" ")), expected, "{command} {text}");
    }
    let scheduled = format!(
        "params: {{p: {{type: number}}}}\nschedule: {{every: 1h, params: {{p: 1.10}}}}\nsteps: [{{run: '{both}'}}]"
    );
    assert_eq!(project(&scheduled).codes(), ["invalid_param"]);
}

#[test]
fn a_param_is_given_once() {
    let plan = project("targets: web\nparams: {p: a}\nsteps: [{print: '{{ params.p }}'}]");
    let twice = plan.param("p", "b").param("p", "c");
    assert_eq!([twice.codes(), codes(&twice.checked())], [["duplicate_param"]; 2]);
}

#[test]
fn a_default_that_only_looks_like_a_boolean_is_warned_of() {
    let warnings = |param: &str| {
        let plan = format!("params: {{p: {param}}}\nsteps: [{{print: '{{{{ params.p }}}}'}}]");
        codes(&project(&plan).load().unwrap().warnings).join(" ")
    };
    assert_eq!(["no", "{default: On}"].map(warnings), ["ambiguous_param"; 2]);
    let clear = ["false", "'no'", "{type: bool, default: no}", "{choices: [on, off], default: on}"];
    assert_eq!(clear.map(warnings), [""; 4]);
}

#[test]
fn text_that_looks_like_a_boolean_cannot_be_tested_as_one() {
    let errors = |(header, template): (&str, &str)| {
        let plan = format!("{header}\nsteps: [{{print: \"{template}\"}}]");
        codes(&project(&plan).load().unwrap().ambiguities)
    };
    let unclear = [
        ("params: {p: no}", "{% if params.p %}x{% endif %}"),
        ("params: {p: {default: yes}}", "{{ '-f' if host.name and params.p }}"),
        ("params: {p: no, q: true}", "{{ params.p or params.q }}"),
        ("params: {p: off}", "{{ params.p | ternary(1, 2) }}"),
        ("params: {p: no}\nvars: {v: '{{ params.p }}'}", "{{ not vars.v }}"),
        ("vars: {v: {tls: off}}", "{% if vars.v.tls | default(true) %}x{% endif %}"),
    ];
    for case in unclear {
        assert!(errors(case).contains(&"ambiguous_boolean".to_owned()), "{case:?}");
    }
    let clear = [
        ("params: {p: no}", "{{ params.p }} {% if params.p == 'no' %}x{% endif %}"),
        ("params: {p: no}", "{% if params.p | bool %}x{% endif %}"),
        ("params: {p: 'no'}", "{% if params.p %}x{% endif %}"),
        ("params: {p: {type: bool, default: no}}", "{% if params.p %}x{% endif %}"),
        ("params: {p: no}\nvars: {v: '{{ params.p | bool }}'}", "{{ not vars.v }}"),
        ("vars: {ssl: off}", "{{ vars.ssl or 'on' }} {{ vars.ssl or host.name or 'on' }}"),
        ("vars: {v: yes, w: false}", "{{ vars.v and vars.w and 1 }}"),
    ];
    for case in clear {
        assert_eq!(errors(case), [""; 0], "{case:?}");
    }
}

#[test]
fn a_default_that_only_looks_like_the_number_it_is_used_as_is_refused() {
    let errors = |(param, test): (&str, &str)| {
        let plan = format!("params: {{p: {param}}}\nsteps: [{{print: '{{{{ {test} }}}}'}}]");
        codes(&project(&plan).load().unwrap().ambiguities).join(" ")
    };
    let ordered = "host.name > params.p";
    let unclear = [("90.5", ordered), ("{default: 0.50}", "params.p * 2"), ("1.5", "params.p + 1")];
    assert_eq!(unclear.map(errors), ["ambiguous_param"; 3]);
    let clear = [
        ("90", ordered),
        ("'90.5'", ordered),
        ("{type: number, default: 90.5}", ordered),
        ("90.5", "params.p | float > 1"),
        ("1.2", "params.p if params.p != host.name"),
        ("1.2", r#""app-" + params.p"#),
        ("1.2", r#"host.name + params.p + ".0""#),
    ];
    assert_eq!(clear.map(errors), [""; 7]);
}

#[test]
fn the_header_is_checked() {
    for (key, expected) in [
        ("format: 1", ""),
        ("format: 2\nlater_key: !later x", "newer_format"),
        ("format: 0", "invalid_value"),
        ("format: 01", "invalid_value"),
        ("unreachable: ignore", "invalid_value"),
        ("secrets: {s: text}", "wrong_type"),
        ("secrets: {s: {env: A, file: b}}", "conflicting_keys"),
        ("secrets: {s: {env: ''}}", "invalid_value"),
        ("inventory: []", "invalid_value"),
        ("inventory: ''", "invalid_value"),
        ("outputs: {a b: 1}", "invalid_name"),
        (
            "params:\nvars:\nsecrets:\noutputs:\nschedule: []\nnotify: []\nfinally: []\nalways: []",
            "",
        ),
    ] {
        let plan = project(&format!("targets: web\nsteps: [{{run: x}}]\n{key}"));
        assert_eq!(plan.codes().join(" "), expected, "{key}");
    }
    let plan = project("params: {p: ''}\ninventory: '{{ params.p }}'\nsteps: [{run: x}]");
    let plan = plan.load().unwrap();
    assert_eq!(codes(&plan.inventory(&plan.bind(&[]).unwrap()).unwrap_err()), ["invalid_value"]);
}

#[test]
fn secrets_and_inventories_are_relative_to_the_plan() {
    let project = project(
        "params: {env: prod}
inventory: ['../{{ params.env }}.ini', 'consul://127.0.0.1:1']
secrets: {a: {file: 'keys/{{ params.env }}'}, b: {command: 'pass {{ params.env }}'}}
x-shared: &shared {run: x}
targets: web
steps: [{<<: *shared, run: y}]",
    )
    .param("env", "a b");
    let program = project.program();
    let secrets = &program[ScopeId::ROOT].secrets;
    assert_eq!(secrets["a"].from, SecretSource::File(project.path("keys/a b")));
    assert_eq!(secrets["b"].from, SecretSource::Command("pass 'a b'".to_owned()));
    let plan = project.load().unwrap();
    let sources = plan.inventory(&plan.bind(&[]).unwrap()).unwrap().unwrap();
    let above = project.path("x").parent().unwrap().with_file_name("prod.ini");
    assert!(
        matches!(&sources[..], [InventorySource::Path(path), InventorySource::Consul(_)] if *path == above)
    );
}

fn firings(cron: &str) -> Vec<String> {
    let plan =
        project(&format!("schedule: {{cron: '{cron}'}}\nsteps: [{{run: x}}]")).load().unwrap();
    let When::Cron { cron, .. } = &plan.schedule[0].when else { panic!() };
    let times = cron.iter_after(date(2027, 1, 1).at(0, 0, 0, 0)).take(3);
    times.map(|time: DateTime| time.to_string()[5..16].to_owned()).collect()
}

#[test]
fn cron_reads_as_a_crontab_does() {
    assert_eq!(firings("0/20 * * * *"), ["01-01T00:20", "01-01T00:40", "01-01T01:00"]);
    assert_eq!(firings("@daily"), ["01-02T00:00", "01-03T00:00", "01-04T00:00"]);
    assert_eq!(firings("0 0 5 * sun"), ["01-03T00:00", "01-05T00:00", "01-10T00:00"]);
    assert_eq!(firings("0 0 */2 * 7"), ["01-03T00:00", "01-17T00:00", "01-31T00:00"]);
}

#[test]
fn plans_are_told_from_other_yaml() {
    let is_plan = |text| {
        Plan::looks_like_plan(
            &yaml::parse(&Source::new("x", text), &mut Diagnostics::new()).unwrap(),
        )
    };
    assert!(is_plan("steps: []") && is_plan("targets: a\ntasks: []"));
    assert!(!is_plan("all: {hosts: {a: }}") && !is_plan("- hosts: a") && !is_plan("steps: 3"));
}
