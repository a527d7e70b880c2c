//! Graphs and Markdown, in which users' text must stay text.

use serde_json::Value;
use sortie_fleet::require;
use sortie_tests::Project;

use super::plan::ROLLOUT;
use super::{commit, edit, offline};

const NAME: &str = r#"a"]; x -> y \N &lt; <b>|`c` @all"#;

fn awkward() -> Project {
    offline(&format!(
        r#"
        description: "<script>\e[2J"
        targets: web
        steps:
          - name: '{NAME}'
            run: "cat <<E\n```\n# heading \e[8mhidden\e[0m\nE"
          - {{id: end, run: "true"}}
        "#
    ))
}

fn shown(project: &Project, arguments: &[&str]) -> String {
    project.sortie(["plan", "plan.yaml"]).args(arguments).run().success().lacks("\x1b").stdout
}

fn laid_out(project: &Project, arguments: &[&str]) -> Value {
    let dot = project.command(require("dot", "graphviz")).arg("-Tjson");
    dot.stdin(shown(project, arguments)).run().success().stderr_is("").json()
}

#[test]
#[ignore = "needs Graphviz"]
fn graphviz_draws_the_steps_and_their_barriers() {
    let graph = laid_out(&offline(ROLLOUT), &["version=1", "--format", "dot"]);
    let title = |object: &Value| {
        graph["objects"][object.as_u64().unwrap() as usize]["label"]
            .as_str()
            .unwrap()
            .split('\\')
            .next()
            .unwrap()
    };
    let edges = graph["edges"].as_array().unwrap().iter();
    let edges: Vec<_> = edges
        .map(|edge| (title(&edge["tail"]), title(&edge["head"]), edge["style"] == "bold"))
        .collect();
    let expected = [
        ("fetch", "migrate", true),
        ("migrate", "drain", true),
        ("drain", "unit", false),
        ("unit", "up", false),
    ];
    assert_eq!(edges, expected);
}

#[test]
#[ignore = "needs Graphviz"]
fn graphviz_draws_a_name_as_it_is_written() {
    let graph = laid_out(&awkward(), &["--format", "dot"]);
    let drawn = graph["objects"][1]["_ldraw_"].as_array().unwrap();
    assert!(drawn.iter().any(|operation| operation["text"] == NAME), "{graph:#}");
    assert_eq!(graph["edges"].as_array().unwrap().len(), 1);
}

#[test]
fn mermaid_has_subgraphs_and_no_markup_of_the_users() {
    insta::assert_snapshot!(shown(&offline(ROLLOUT), &["version=1", "--format", "mermaid"]));
    let label = r#"s1["a#34;]#59; x -#62; y #92;N #38;lt#59; #60;b#62;#124;#96;c#96; #64;all<br>"#;
    let graph = shown(&awkward(), &["--format", "mermaid"]);
    assert!(graph.contains(label), "{graph}");
}

#[test]
fn mermaid_finds_no_list_or_link_in_a_name() {
    let names = ["1. Stop v1.2", "- [a](b) www.x"];
    let steps = names.map(|name| format!("{{name: '{name}', ping: true}}")).join(", ");
    let graph =
        shown(&offline(&format!("targets: web\nsteps: [{steps}]")), &["--format", "mermaid"]);
    for label in [r#"["1#46; Stop v1.2<br>"#, r##"["#45; [a]#40;b) www#46;x<br>"##] {
        assert!(graph.contains(label), "{graph}");
    }
}

#[test]
#[ignore = "needs cmark-gfm"]
fn markdown_keeps_users_text_in_code() {
    let project = awkward();
    let html = |arguments: &[&str]| {
        let markdown = shown(&project, &[&["--format", "markdown"], arguments].concat());
        let renderer = project.command(require("cmark-gfm", "cmark-gfm")).args([
            "--unsafe",
            "--extension",
            "table",
        ]);
        renderer.stdin(markdown).run().success().lacks("<h1>").lacks("<b>").lacks("<script>")
    };
    html(&[])
        .stdout_has(r"<td><code>a&quot;]; x -&gt; y \N &amp;lt; &lt;b&gt;|`c` @all</code></td>");
    commit(&project);
    edit(&project, "plan.yaml", "# heading", "# title");
    html(&["--against", "HEAD"])
        .stdout_has("<code class=\"language-diff\">")
        .stdout_has("+# title");
}

#[test]
fn an_escape_sequence_cannot_hide_part_of_a_command() {
    let text = shown(&awkward(), &[]);
    assert!(text.contains("# heading ␛[8mhidden␛[0m"), "{text}");
}
