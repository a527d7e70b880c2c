//! The templates of all pages, and the scripts and styles that go inside them.

use std::sync::LazyLock;

use base64::Engine as _;
use serde::Serialize;
use sha2::{Digest, Sha256};
use sortie_syntax::minijinja::{Environment, Error};
use sortie_syntax::value;

macro_rules! templates {
    ($($folder:literal / $name:literal),* $(,)?) => { [$(($name, include_str!(concat!($folder, "/", $name)))),*] };
}

/// The `.html` in a name turns escaping on.
static TEMPLATES: LazyLock<Environment> = LazyLock::new(|| {
    let mut templates = Environment::new();
    for (name, text) in templates![
        "views" / "views.html",
        "report" / "report.html",
        "pages" / "audit.html",
        "pages" / "history.html",
        "pages" / "host.html",
        "pages" / "launch.html",
        "pages" / "layout.html",
        "pages" / "overview.html",
        "pages" / "parts.html",
        "pages" / "plan.html",
        "pages" / "plans.html",
        "pages" / "problem.html",
        "pages" / "resume.html",
        "pages" / "run.html",
        "pages" / "run_views.html",
    ] {
        templates.add_template(name, text).expect("the tests render every template");
    }
    templates
});

pub(crate) fn render(name: &str, context: &serde_json::Value) -> Result<String, Error> {
    TEMPLATES.get_template(name)?.render(value::from_json(context))
}

/// A script or a style, with the hash by which a content security policy allows it.
#[derive(Serialize)]
pub(crate) struct Inline {
    pub text: String,
    pub hash: String,
}

impl Inline {
    pub fn new(text: String) -> Self {
        let digest = base64::engine::general_purpose::STANDARD.encode(Sha256::digest(&text));
        Self { text, hash: format!("'sha256-{digest}'") }
    }

    /// Joins modules into one, which then has nothing to import.
    pub fn script(modules: &[&str]) -> Self {
        let lines = modules.iter().flat_map(|module| module.split_inclusive('\n'));
        Self::new(lines.filter(|line| !line.starts_with("import ")).collect())
    }
}
