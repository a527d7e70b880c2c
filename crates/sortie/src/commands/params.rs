//! Describes a plan's params to people.

use sortie_plan::{Param, Plan};
use sortie_syntax::value;
use sortie_syntax::{Diagnostic, Diagnostics};
use sortie_text::{Style, indent, one_line, table};

/// An indented table.
pub fn describe(plan: &Plan) -> String {
    let row = |(name, param): (&String, &Param)| {
        vec![Style::Bold.paint(one_line(name)), param.kind.to_string(), about(param)]
    };
    indent("  ", &table(&plan.params.iter().map(row).collect::<Vec<_>>()))
}

fn about(param: &Param) -> String {
    let mut words: Vec<String> = param.description.iter().cloned().collect();
    words.push(match param.default.as_ref().map(value::to_json) {
        None => "[required]".to_owned(),
        Some(serde_json::Value::String(text)) if !text.is_empty() => format!("[default: {text}]"),
        Some(other) => format!("[default: {other}]"),
    });
    if !param.choices.is_empty() {
        let choices: Vec<String> = param.choices.iter().map(value::display).collect();
        words.push(format!("[one of: {}]", choices.join(", ")));
    }
    one_line(&words.join(" "))
}

/// Says how to give a missing param to a command that takes `--param`.
pub fn with_flag_help(errors: Diagnostics) -> Diagnostics {
    let explain = |error: Diagnostic| match &*error.code {
        "plan::missing_param" => error.help("give it with `--param NAME=VALUE`"),
        _ => error,
    };
    errors.into_iter().map(explain).collect()
}
