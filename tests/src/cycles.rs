//! Checks that the top-level modules of each crate form no import cycle.
//!
//! The check reads tokens rather than a syntax tree, so that paths inside macro calls count too.
//! Modules under `#[cfg(test)]` are left out.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use petgraph::algo::tarjan_scc;
use petgraph::graph::DiGraph;
use proc_macro2::{Delimiter, Group, TokenStream, TokenTree};

/// The keywords that are followed by the name of a new item.
const DECLARING: [&str; 8] = ["const", "enum", "fn", "mod", "static", "struct", "trait", "type"];

/// A path that starts at the crate's root, such as `crate::job::Job`.
struct Import {
    /// The top-level module in which the path is written.
    module: String,
    /// The first name after the root: a module, a re-export or `*`.
    name: String,
    file: PathBuf,
}

#[derive(Default)]
struct Crate {
    /// For each name at the root, the first segment of the path that it stands for.
    root_names: BTreeMap<String, String>,
    /// The modules that the root imports with `*`.
    root_globs: Vec<String>,
    /// The names that each top-level module declares or imports, which a `*` would bring along.
    exports: BTreeMap<String, Vec<String>>,
    imports: Vec<Import>,
}

/// Where some tokens are written.
#[derive(Clone, Copy)]
struct Scope<'a> {
    file: &'a Path,
    /// The crate's `src` folder.
    source: &'a Path,
    modules: &'a [String],
}

impl Crate {
    fn read(root: &Path) -> Self {
        let mut this = Self::default();
        let source = root.parent().expect("a file is in a folder");
        this.scan(tokenize(root), Scope { file: root, source, modules: &[] });
        for module in &this.root_globs {
            for name in this.exports.get(module).into_iter().flatten() {
                this.root_names.entry(name.clone()).or_insert_with(|| module.clone());
            }
        }
        this
    }

    fn scan(&mut self, stream: TokenStream, scope: Scope) {
        let tokens: Vec<_> = stream.into_iter().collect();
        let (mut rest, mut only_for_tests) = (tokens.as_slice(), false);
        while let [token, after @ ..] = rest {
            rest = match (token, after) {
                (TokenTree::Group(group), _) => {
                    only_for_tests |= is_cfg_test(group);
                    only_for_tests &= group.delimiter() != Delimiter::Brace;
                    self.scan(group.stream(), scope);
                    after
                }
                (TokenTree::Ident(word), [TokenTree::Ident(name), body, after @ ..])
                    if word == "mod" =>
                {
                    if !std::mem::take(&mut only_for_tests) {
                        self.scan_module(&name.to_string(), body, scope);
                    }
                    after
                }
                (TokenTree::Ident(word), _) if word == "use" && scope.modules.len() < 2 => {
                    self.note_use(after, scope);
                    after
                }
                (TokenTree::Ident(word), _) if word == "crate" || word == "super" => {
                    let (paths, after) = parse_paths(rest);
                    paths.iter().for_each(|(path, _)| self.note_path(path, scope));
                    after
                }
                (TokenTree::Ident(word), [TokenTree::Ident(name), ..])
                    if DECLARING.iter().any(|keyword| word == keyword) =>
                {
                    if let [module] = scope.modules {
                        self.exports.entry(module.clone()).or_default().push(name.to_string());
                    }
                    after
                }
                _ => {
                    only_for_tests &= !is_punct(token, ';');
                    after
                }
            };
        }
    }

    fn scan_module(&mut self, name: &str, body: &TokenTree, scope: Scope) {
        if scope.modules.is_empty() {
            self.root_names.insert(name.into(), name.into());
        }
        let modules = &[scope.modules, &[name.into()]].concat();
        if let TokenTree::Group(inline) = body {
            return self.scan(inline.stream(), Scope { modules, ..scope });
        }
        let folder = scope.source.join(modules.join("/"));
        let file = Some(folder.with_extension("rs")).filter(|file| file.exists());
        let file = &file.unwrap_or_else(|| folder.join("mod.rs"));
        self.scan(tokenize(file), Scope { file, modules, ..scope });
    }

    fn note_use(&mut self, tokens: &[TokenTree], scope: Scope) {
        for (path, name) in parse_paths(tokens).0 {
            let Some(first) = path.into_iter().find(|part| part != "crate" && part != "self")
            else {
                continue;
            };
            match scope.modules {
                [module, ..] => self.exports.entry(module.clone()).or_default().push(name),
                [] if name == "*" => self.root_globs.push(first),
                [] => drop(self.root_names.entry(name).or_insert(first)),
            }
        }
    }

    fn note_path(&mut self, path: &[String], scope: Scope) {
        let Some(module) = scope.modules.first() else { return };
        let supers = path.iter().take_while(|part| *part == "super").count();
        let name = match path {
            [first, name, ..] if first == "crate" => Some(name),
            _ => path.get(supers).filter(|_| supers == scope.modules.len()),
        };
        if let Some(name) = name {
            let file = scope.file.strip_prefix(scope.source).expect("a file of this crate").into();
            self.imports.push(Import { module: module.clone(), name: name.clone(), file });
        }
    }

    /// Describes each set of modules that import one another, with the imports between them.
    fn cycles(&self) -> Vec<String> {
        let mut edges = BTreeMap::<_, BTreeSet<_>>::new();
        for Import { module, name, file } in &self.imports {
            let targets = self.root_names.iter().filter(|(known, _)| *known == name || name == "*");
            for (_, target) in targets.filter(|(_, target)| *target != module) {
                let reasons = edges.entry((module.as_str(), target.as_str())).or_default();
                reasons.insert(format!("{name} in {}", file.display()));
            }
        }
        let (mut graph, mut nodes) = (DiGraph::<&str, ()>::new(), BTreeMap::new());
        for &(from, to) in edges.keys() {
            let [from, to] =
                [from, to].map(|name| *nodes.entry(name).or_insert_with(|| graph.add_node(name)));
            graph.add_edge(from, to, ());
        }
        let cycles = tarjan_scc(&graph).into_iter().filter(|nodes| nodes.len() > 1);
        let describe = |nodes: Vec<_>| {
            let mut modules: Vec<&str> = nodes.into_iter().map(|node| graph[node]).collect();
            modules.sort_unstable();
            let mut text = modules.join(", ");
            for ((from, to), reasons) in &edges {
                if modules.contains(from) && modules.contains(to) {
                    let reasons = Vec::from_iter(reasons.iter().cloned());
                    text += &format!("\n  {from} -> {to}: {}", reasons.join(", "));
                }
            }
            text
        };
        cycles.map(describe).collect()
    }
}

/// A path's segments, and the name that a `use` of the path declares.
type NamedPath = (Vec<String>, String);

/// Expands the path or `use` tree at the start of `tokens`, and returns the tokens after it.
fn parse_paths(tokens: &[TokenTree]) -> (Vec<NamedPath>, &[TokenTree]) {
    match tokens {
        [TokenTree::Ident(first), a, b, rest @ ..] if is_punct(a, ':') && is_punct(b, ':') => {
            let (mut paths, rest) = parse_paths(rest);
            if paths.is_empty() {
                paths.push((Vec::new(), "self".into()));
            }
            for (path, name) in &mut paths {
                path.insert(0, first.to_string());
                if name == "self" {
                    *name = first.to_string();
                }
            }
            (paths, rest)
        }
        [TokenTree::Ident(last), TokenTree::Ident(word), alias, rest @ ..] if word == "as" => {
            (vec![(vec![last.to_string()], alias.to_string())], rest)
        }
        [TokenTree::Group(group), rest @ ..] if group.delimiter() == Delimiter::Brace => {
            let inner: Vec<_> = group.stream().into_iter().collect();
            let branches = inner.split(|token| is_punct(token, ','));
            (branches.flat_map(|branch| parse_paths(branch).0).collect(), rest)
        }
        [last, rest @ ..] if matches!(last, TokenTree::Ident(_)) || is_punct(last, '*') => {
            (vec![(vec![last.to_string()], last.to_string())], rest)
        }
        _ => (Vec::new(), tokens),
    }
}

fn is_punct(token: &TokenTree, wanted: char) -> bool {
    matches!(token, TokenTree::Punct(punct) if punct.as_char() == wanted)
}

fn is_cfg_test(group: &Group) -> bool {
    group.delimiter() == Delimiter::Bracket && group.to_string().replace(' ', "") == "[cfg(test)]"
}

fn tokenize(file: &Path) -> TokenStream {
    let text = fs::read_to_string(file);
    let text = text.unwrap_or_else(|error| panic!("cannot read {}: {error}", file.display()));
    text.parse().unwrap_or_else(|error| panic!("cannot parse {}: {error}", file.display()))
}

/// The cycles of every crate in the folder `crates`.
fn cycles_in(crates: &Path) -> Vec<String> {
    let folders = fs::read_dir(crates).expect("cannot list the crates").flatten();
    let roots = folders.flat_map(|folder| {
        ["src/lib.rs", "src/main.rs"].map(|root| (folder.file_name(), folder.path().join(root)))
    });
    let roots: Vec<_> = roots.filter(|(_, root)| root.exists()).collect();
    assert!(!roots.is_empty(), "{} holds no crate", crates.display());
    let cycles = roots.iter().flat_map(|(name, root)| {
        Crate::read(root).cycles().into_iter().map(|cycle| format!("{}: {cycle}", name.display()))
    });
    cycles.collect()
}

#[test]
fn the_top_level_modules_of_a_crate_form_no_cycle() {
    let cycles = cycles_in(&crate::repository().join("crates"));
    assert!(cycles.is_empty(), "these modules import one another:\n{}", cycles.join("\n"));
}

/// The cycles of a made-up crate in which `low` has this source, and `high` imports `low`.
#[cfg(test)]
fn cycles_with(low: &str) -> Vec<String> {
    let root = "mod high; mod low; pub use high::{inner::{Deep as Renamed}, Named}; use high::*;";
    let project = crate::Project::new()
        .file("made-up/src/lib.rs", root)
        .file("made-up/src/high/mod.rs", "mod inner; pub struct Named; pub fn globbed() {}")
        .file("made-up/src/high/inner.rs", "pub struct Deep(crate::low::Thing);")
        .file("made-up/src/low.rs", low);
    cycles_in(&project.path(""))
}

#[test]
fn a_cycle_is_found_however_its_path_is_written() {
    for (low, name) in [
        ("use crate::high::Named;", "high"),
        ("use crate::{low::Other, high::{self}};", "high"),
        ("fn f() { println!(\"{}\", super::high::globbed()) }", "high"),
        ("mod nested { use super::super::high; }", "high"),
        ("#[cfg(test)] use std::fs; mod nested { use crate::high; }", "high"),
        ("use crate::Named;", "Named"),
        ("type Alias = Vec<super::Renamed>;", "Renamed"),
        ("fn f() { crate::globbed() }", "globbed"),
        ("use super::*;", "*"),
    ] {
        let expected = format!(
            "made-up: high, low\n  high -> low: low in high/inner.rs\n  low -> high: {name} in low.rs"
        );
        assert_eq!(cycles_with(low), [expected], "{low}");
    }
}

#[test]
fn comments_strings_tests_and_inner_names_are_not_imports() {
    for low in [
        "/// See [`crate::high`].\nconst TEXT: &str = \"crate::high\";",
        "#[cfg(test)] mod tests { use crate::high; }",
        "mod high {} mod nested { pub(super) use super::high; }",
    ] {
        assert_eq!(cycles_with(low), [""; 0], "{low}");
    }
}
