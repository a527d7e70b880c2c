//! Plain lists of hosts: `ops@web[01:20]:2222,db1`.

use sortie_syntax::{Diagnostic, Source, Span};

use crate::inventory::ALL;
use crate::pattern::{Pattern, outside_brackets};
use crate::sources::builder::{Builder, HostEntry};
use crate::vars::Var;

pub(super) fn read_commas(builder: &mut Builder, list: &str) -> Result<(), Diagnostic> {
    if list.chars().all(|character| character == ',' || character.is_whitespace()) {
        return Err(Diagnostic::error("inventory::empty", "the list of hosts is empty")
            .help("write it as in -H ops@web[01:20]:2222,db1"));
    }
    // Line breaks separate hosts too, for -H "$(cat hosts)".
    let source = Source::new("-H", list);
    let mut start = 0;
    for end in outside_brackets(&list.replace('\n', ","), ',').chain([list.len()]) {
        let item = list[start..end].trim();
        let at = end - list[start..end].trim_start().len();
        if !item.is_empty() {
            add(builder, item, Span::new(&source, at..at + item.len()), Vec::new());
        }
        start = end + 1;
    }
    Ok(())
}

pub(super) fn add(builder: &mut Builder, address: &str, span: Span, vars: Vec<Var>) {
    match Pattern::parse_address(address) {
        Ok(pattern) => {
            builder.add_hosts(HostEntry { pattern, span, group: ALL, vars, from_list: true })
        }
        Err(error) => builder.report(error.at(&span)),
    }
}
