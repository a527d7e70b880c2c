//! Ansible's INI format. A file without sections is a plain list of hosts.

use std::borrow::Cow;
use std::sync::Arc;

use indexmap::IndexMap;
use sortie_syntax::yaml::{Node, Style};
use sortie_syntax::{Diagnostic, Source, Span};

use super::list;
use crate::inventory::{GroupId, UNGROUPED};
use crate::pattern::Pattern;
use crate::sources::builder::{Builder, HostEntry};
use crate::vars::{Syntax, ValueRules, Var, is_password};

#[derive(Clone, Copy)]
enum IniSection {
    Hosts(GroupId),
    Vars(GroupId),
    Children(GroupId),
    /// The section's header was invalid, so its lines are skipped.
    Broken,
}

struct IniReader<'a> {
    builder: &'a mut Builder,
    rules: ValueRules,
    section: IniSection,
    is_plain_list: bool,
    /// The parents of groups that are declared later in the file. Ansible links them only at the declaration, which
    /// decides the order of a parent's hosts.
    waiting: IndexMap<String, Vec<(GroupId, Span)>>,
}

pub(super) fn read(builder: &mut Builder, source: &Arc<Source>, rules: ValueRules) {
    let text = source.text();
    let mut reader = IniReader {
        builder,
        rules,
        section: IniSection::Hosts(UNGROUPED),
        is_plain_list: !lines(text).any(|(_, line)| header(line).is_some()),
        waiting: IndexMap::new(),
    };
    for (at, line) in lines(text) {
        let result = reader.line(&Span::new(source, at..at + line.len()));
        reader.builder.check(result);
    }
    for (name, parents) in reader.waiting {
        for (parent, span) in parents {
            let child = builder.refer_to_group(&name, &span);
            builder.add_child(parent, child, &span);
        }
    }
}

/// Whether the text has sections that list hosts, unlike the INI files of other programs.
pub(super) fn has_hosts_in_sections(text: &str) -> bool {
    let mut kind = None;
    let mut found = false;
    for (_, line) in lines(text) {
        let mut words = line.split_whitespace();
        match (header(line), kind) {
            (Some((_, new)), _) => kind = Some(new),
            (None, Some("hosts")) => {
                let is_host = words.next().is_some_and(|host| Pattern::parse_address(host).is_ok());
                if !is_host || words.next().is_some_and(|word| word.starts_with('=')) {
                    return false;
                }
                found = true;
            }
            _ => {}
        }
    }
    found
}

/// The trimmed lines that are neither blank nor comments, with their offsets.
fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let mut end = 0;
    let trimmed = text.split_inclusive('\n').map(move |line| {
        end += line.len();
        (end - line.trim_start().len(), line.trim())
    });
    trimmed.filter(|(_, line)| !line.is_empty() && !line.starts_with(['#', ';']))
}

fn is_group_name(name: &str) -> bool {
    !name.is_empty()
        && !name.contains(|c: char| c == ':' || c == ']' || c.is_whitespace() || c.is_control())
}

fn is_comment_or_nothing(rest: &str) -> bool {
    rest.trim_start().chars().next().is_none_or(|first| first == '#')
}

/// The group and the kind of a `[group]` or `[group:kind]` line.
fn header(line: &str) -> Option<(&str, &str)> {
    let (inside, rest) = line.strip_prefix('[')?.split_once(']')?;
    let (name, kind) = inside.split_once(':').unwrap_or((inside, "hosts"));
    let is_word = !kind.is_empty() && kind.chars().all(|c| c.is_alphanumeric() || c == '_');
    (is_group_name(name) && is_word && is_comment_or_nothing(rest)).then_some((name, kind))
}

fn syntax_error(message: impl Into<String>, span: &Span) -> Diagnostic {
    Diagnostic::error("inventory::syntax", message).at(span, "here")
}

impl IniReader<'_> {
    fn line(&mut self, line: &Span) -> Result<(), Diagnostic> {
        let text = line.text();
        if let Some((name, kind)) = header(text) {
            self.section = IniSection::Broken;
            self.section = self.open_section(name, kind, line)?;
            return Ok(());
        }
        let is_address = || text.matches(':').count() > 1 && Pattern::parse_address(text).is_ok();
        let in_brackets = text.starts_with('[') && (text.ends_with(']') || !text.contains(']'));
        if in_brackets && !is_address() {
            self.section = IniSection::Broken;
            return Err(syntax_error("invalid section header", line)
                .help("write [group], [group:vars] or [group:children], without spaces"));
        }
        match self.section {
            IniSection::Hosts(group) => self.host_line(group, line),
            IniSection::Vars(group) => self.var_line(group, line),
            IniSection::Children(group) => self.child_line(group, line),
            IniSection::Broken => Ok(()),
        }
    }

    fn open_section(
        &mut self,
        name: &str,
        kind: &str,
        line: &Span,
    ) -> Result<IniSection, Diagnostic> {
        if kind == "vars" {
            return Ok(IniSection::Vars(self.builder.refer_to_group(name, line)));
        }
        let group = self.builder.declare_group(name);
        for (parent, span) in self.waiting.swap_remove(name).unwrap_or_default() {
            self.builder.add_child(parent, group, &span);
        }
        match kind {
            "hosts" => Ok(IniSection::Hosts(group)),
            "children" => Ok(IniSection::Children(group)),
            _ => Err(syntax_error(format!("`{kind}` is not a kind of section"), line)
                .help("use `vars` or `children`")
                .suggesting(kind, ["vars", "children"])),
        }
    }

    fn child_line(&mut self, parent: GroupId, line: &Span) -> Result<(), Diagnostic> {
        let name =
            line.text().split(|c: char| c == '#' || c.is_whitespace()).next().unwrap_or_default();
        if !is_group_name(name) || !is_comment_or_nothing(&line.text()[name.len()..]) {
            return Err(syntax_error("expected the name of one group", line));
        }
        let span = line.slice(0..name.len());
        if self.builder.has_group(name) {
            let child = self.builder.refer_to_group(name, &span);
            self.builder.add_child(parent, child, &span);
        } else {
            self.waiting.entry(name.to_owned()).or_default().push((parent, span));
        }
        Ok(())
    }

    fn var_line(&mut self, group: GroupId, line: &Span) -> Result<(), Diagnostic> {
        let var = assignment(line.text(), line, self.rules)?;
        if let Some(at) = line.text().find(" #")
            && !var.span().text().starts_with(['#', '"', '\''])
            && var.literal_text() == var.span().text().into()
        {
            let warning = if is_password(&var.name) {
                // An excerpt could show a part of the password.
                let (file, line) = (line.source.name(), line.line());
                let message = format!("{file}:{line}: the `#` is part of `{}`", var.name);
                Diagnostic::warning("inventory::comment_in_value", message)
            } else {
                let message =
                    format!("this `#` is part of the value of `{}`, as in Ansible", var.name);
                Diagnostic::warning("inventory::comment_in_value", message)
                    .at(&line.slice(at + 1..line.text().len()), "not a comment")
            };
            self.builder.report(
                warning.help("give a comment a line of its own, or put the value in quotes"),
            );
        }
        self.builder.add_group_var(group, var);
        Ok(())
    }

    fn host_line(&mut self, group: GroupId, line: &Span) -> Result<(), Diagnostic> {
        let mut words = words(line)?.into_iter();
        let Some((host, span)) = words.next() else { return Ok(()) };
        let rules = ValueRules { syntax: Syntax::IniHostLine, ..self.rules };
        let vars = words.map(|(word, span)| assignment(&word, &span, rules));
        let vars = vars.collect::<Result<Vec<_>, _>>()?;
        if self.is_plain_list {
            list::add(self.builder, &host, span, vars);
        } else if host.contains('=') {
            return Err(syntax_error("expected a host, but this sets a variable", &span)
                .help("a group's variables go in a section of their own, [group:vars]"));
        } else {
            let pattern = Pattern::parse(&host).map_err(|error| error.at(&span))?;
            self.builder.add_hosts(HostEntry { pattern, span, group, vars, from_list: false });
        }
        Ok(())
    }
}

/// `text` is the text of `span` with any quoting removed.
fn assignment(text: &str, span: &Span, rules: ValueRules) -> Result<Var, Diagnostic> {
    let Some((name, value)) = text.split_once('=').filter(|(name, _)| !name.trim().is_empty())
    else {
        return Err(syntax_error("expected name=value", span).help(
            "a line has one host; after it, quote a value that has spaces, and put none around `=`",
        ));
    };
    // On a host's line, any spaces were inside quotes, so they are kept.
    let (name, value) =
        if rules.syntax == Syntax::Ini { (name.trim(), value.trim()) } else { (name, value) };
    let written = span.text();
    let value_span = match written.rfind(value) {
        Some(at) => span.slice(at..at + value.len()),
        None => span.slice(written.find('=').map_or(0, |at| at + 1)..written.len()),
    };
    let node = Node::scalar(value, Style::Plain, value_span);
    Ok(Var::new(name, span.slice(0..name.len()), node, rules))
}

/// Splits a host line as Python's `shlex` does, where `#` starts a comment even inside a word.
fn words(line: &Span) -> Result<Vec<(Cow<'_, str>, Span)>, Diagnostic> {
    let text = line.text();
    let mut words = Vec::new();
    let mut rest = text;
    while !is_comment_or_nothing(rest) {
        let start = text.len() - rest.trim_start().len();
        let (word, length) = word(&text[start..]).ok_or_else(|| {
            syntax_error("a quote or a backslash is left open", &line.slice(start..text.len()))
        })?;
        words.push((word, line.slice(start..start + length)));
        rest = &text[start + length..];
    }
    Ok(words)
}

/// The first word without its quoting, and its length as written. In a password, a `#` starts no comment, and a
/// backslash before a letter or a digit is literal.
fn word(text: &str) -> Option<(Cow<'_, str>, usize)> {
    let plain = text.find([' ', '\t', '#', '"', '\'', '\\']).unwrap_or(text.len());
    let sets_password = text[..plain].split_once('=').is_some_and(|(name, _)| is_password(name));
    if !sets_password && !text[plain..].starts_with(['"', '\'', '\\']) {
        return Some((Cow::Borrowed(&text[..plain]), plain));
    }
    let mut word = String::new();
    let mut quote = None;
    let mut characters = text.char_indices();
    while let Some((at, character)) = characters.next() {
        match (quote, character) {
            (None, '#') if sets_password => word.push('#'),
            (None, ' ' | '\t' | '#') => return Some((word.into(), at)),
            (None, '"' | '\'') => quote = Some(character),
            (Some(open), _) if open == character => quote = None,
            (None | Some('"'), '\\') => {
                let (_, escaped) = characters.next()?;
                if quote.is_some() && !matches!(escaped, '"' | '\\')
                    || sets_password && escaped.is_alphanumeric()
                {
                    word.push('\\');
                }
                word.push(escaped);
            }
            _ => word.push(character),
        }
    }
    quote.is_none().then(|| (word.into(), text.len()))
}
