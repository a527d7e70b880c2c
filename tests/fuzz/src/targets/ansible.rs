//! Templates in Ansible's dialect, and Ansible Vault.

use serde_json::json;
use sortie_syntax::template::{Dialect, FileOptions};
use sortie_syntax::vault::{Keyring, Vault, VaultError, WhenLocked};
use sortie_syntax::{Source, Text, value};

use crate::Target;
use crate::diagnostics::accepted;

#[rustfmt::skip]
pub const TEMPLATE: Target = Target {
    name: "ansible_template",
    check: check_template,
    samples: &[
        "#jinja2: lstrip_blocks: True, variable_start_string: \"[%\", variable_end_string: \"%]\"\n  {% if x %}\n[% m %]\n{% endif %}\n",
        "{% set a = [] %}{% for k, v in m.items() if v %}{{ a.append(k) }}{% endfor %}{{ a }} {{ '%s %d' % (x, y) }}\n",
        "{% macro f(a, b=2) %}{{ a ~ b }}{% endmacro %}{% block b %}{{ f(x) | comment }}{% endblock %}{% include 'a' ignore missing %}",
        "{{ '10.0.0.1/8' | ipaddr('network') }} {{ x | regex_replace('(?<=a)(.)', '\\\\1') }} {{ m | to_nice_yaml }} {{ '{0:>3}'.format(y) }}\n",
    ],
    words: &[
        "{{ ", " }}", "{% ", " %}", "{#", "#}", "-", "+", "\n", " ", "x", "y", "m", "nope", "'é'", "none", "[", "]", "(", ")", ".a", " % ", " ~ ", ", ", ":",
        "\"", "'", "\\", " | default(x)", " is defined", "{% raw %}", "{% endraw %}", "{% else %}", "trim_blocks: False", "newline_sequence: '\\r\\n'",
    ],
};

#[rustfmt::skip]
pub const VAULT: Target = Target {
    name: "vault",
    check: check_vault,
    samples: &[include_str!("../../../fixtures/vaults/vars")],
    words: &["\n", "\r\n", " ", ";", "1.2", ";label", "0a", "3", "30", "3030", "\n\n", "\n  \n", "\u{feff}", "é"],
};

/// A file gives the same text whatever its lines end in.
fn check_template(bytes: &[u8]) -> bool {
    let text = String::from_utf8_lossy(bytes).replace('\r', "");
    let options = FileOptions {
        folders: Vec::new(),
        ..FileOptions::new(Dialect::Ansible, None, "".as_ref())
    };
    let context = value::from_json(&json!({"x": "ab", "y": 1, "m": {"a": [1]}}));
    let render = |text: &str| {
        let template = accepted(Text::file(Source::new("fuzz", text), &options))?;
        accepted(template.render(&context)).filter(|_| template.as_literal().is_none())
    };
    let rendered = render(&text);
    assert_eq!(rendered, render(&text.replace('\n', "\r\n")));
    rendered.is_some()
}

/// No change to a vault changes what it decrypts to.
fn check_vault(bytes: &[u8]) -> bool {
    let keyring =
        Keyring { passwords: vec![(None, b"correct-horse".to_vec())], skipped: Vec::new() };
    let vault = Vault::new(WhenLocked::Refuse, || Ok(keyring));
    let text = String::from_utf8_lossy(bytes);
    let opened = accepted(vault.open_file(&Source::new("fuzz", &*text)));
    assert!(opened.is_none_or(|plain| *plain == *b"db_password: pass-xyzzy\n"));
    !matches!(vault.open(&text), Err(VaultError::Damaged(_)))
}
