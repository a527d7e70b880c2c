//! Compares inventories with the output of the real `ansible-inventory --list`.

use std::fmt::Write;
use std::process::{Command, Stdio};

use fastrand::Rng;
use indexmap::IndexSet;
use serde_json::{Value as Json, json};

use crate::support::{Project, listing, names};

/// Values as they are written after `name=` in a `[group:vars]` section.
const INI_VALUES: &[&str] = &[
    "1",
    "-5",
    "+5",
    "- 5",
    "--5",
    "007",
    "00",
    "0x1F",
    "0o17",
    "0b11",
    "1_000",
    "1__0",
    "1.10",
    "1.",
    ".5",
    "1e3",
    "1E-2",
    "01.5",
    "1.2.3",
    "10.0.0.1",
    "1e",
    "0x",
    "True",
    "true",
    "False",
    "None",
    "none",
    "yes",
    "Truest",
    "",
    "text",
    "two words",
    "café",
    "'quoted'",
    "\"dq\"",
    "'a' 'b'",
    "'a",
    "'a'b",
    r"'t\tab\x41\u00e9\101\q'",
    r"r'\n'",
    "b'bytes'",
    "u'x'",
    "f'x'",
    "'''tri'ple'''",
    "[1, 'a', [None]]",
    "[1,]",
    "[,]",
    "[a]",
    "[]",
    "()",
    "(1)",
    "(1,)",
    "1,2",
    "1,",
    "{}",
    "{'a': 1, 'b': {'c': [True]}}",
    "{1: 2}",
    "{'a': 1, 'a': 2}",
    "{7}",
    "{'a': }",
    "1 # note",
    "text # note",
    "'a' # note",
    "a;b",
    "a=b",
    "{{ other }}",
    "\"{{ other }}/x\"",
    "12:30",
    "2024-01-02",
    "18446744073709551615",
    "-9223372036854775808",
    "/a/b",
    "1+1",
    "...",
];
/// Values as they are written after `name=` on a host's line.
const HOST_LINE_VALUES: &[&str] = &[
    "1",
    "'1'",
    "\"'1'\"",
    "\"two words\"",
    r"a\ b",
    r#""a\"b\\c\d""#,
    "a#b",
    "'a#b'",
    "\"[1, 2]\"",
    "[1,2]",
    "True",
    "a'b c'd",
    "",
    "''",
    "x=y",
    "\"{{ a }}\"",
    "0644",
    "é",
];
const YAML_VALUES: &[&str] = &[
    "1",
    "-5",
    "+5",
    "0644",
    "08",
    "0o17",
    "0x1F",
    "0b11",
    "1_000",
    "1.10",
    "1.",
    ".5",
    "-.5",
    "1e3",
    "1.0e3",
    "1.0e+3",
    "12:30",
    "1:30.5",
    "12:61",
    "1.2.3",
    "yes",
    "No",
    "ON",
    "oFF",
    "y",
    "n",
    "true",
    "~",
    "null",
    "",
    "'yes'",
    "\"1\"",
    "café",
    "[1, no, {a: b}]",
    "{k: [], 1: x}",
    "\"{{ other }}\"",
    "!!str 5",
    "!!int '7'",
    "2024-01-02",
    "0",
    "-0",
    "0.0",
    "_1",
    "1__",
];

fn ansible(project: &Project, sources: &[&str]) -> Json {
    let mut command =
        Command::new(sortie_fleet::require("ansible-inventory", "ansible-core from PyPI"));
    for source in sources {
        command.arg("-i").arg(project.path(source));
    }
    let output = command
        .arg("--list")
        .env_clear()
        .envs([
            ("LC_ALL", "C.UTF-8"),
            ("ANSIBLE_INVENTORY_ANY_UNPARSED_IS_FAILED", "1"),
            ("PATH", "/usr/bin:/bin"),
        ])
        .env("HOME", project.path(""))
        .current_dir(project.path(""))
        .stdin(Stdio::null())
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

fn strings(list: &Json) -> impl Iterator<Item = &str> {
    list.as_array().into_iter().flatten().map(|name| name.as_str().unwrap())
}

/// A group's hosts in Ansible's order.
fn members<'a>(listed: &'a Json, group: &'a str) -> IndexSet<&'a str> {
    let mut groups = IndexSet::from([group]);
    let mut next = 0;
    while let Some(&group) = groups.get_index(next) {
        groups.extend(strings(&listed[group]["children"]));
        next += 1;
    }
    groups.iter().flat_map(|&group| strings(&listed[group]["hosts"])).collect()
}

fn without_unsafe_marks(value: &Json) -> Json {
    match value {
        Json::Object(map) => map.get("__ansible_unsafe").cloned().unwrap_or_else(|| {
            map.iter().map(|(key, value)| (key.clone(), without_unsafe_marks(value))).collect()
        }),
        Json::Array(items) => items.iter().map(without_unsafe_marks).collect(),
        other => other.clone(),
    }
}

fn assert_agrees(project: &Project, sources: &[&str]) -> Json {
    let inventory = project.load(sources).unwrap();
    let theirs = ansible(project, sources);
    let mut hosts = members(&theirs, "all");
    hosts.sort();
    let mut ours: Vec<&str> = inventory.all().iter().map(|&host| inventory.name(host)).collect();
    ours.sort_unstable();
    assert_eq!(ours, Vec::from_iter(hosts));

    let their_groups = theirs.as_object().unwrap().keys().map(String::as_str);
    for group in their_groups
        .chain(inventory.group_names())
        .filter(|name| !["_meta", "all", "ungrouped"].contains(name))
    {
        let expected = Vec::from_iter(members(&theirs, group)).join(" ");
        assert_eq!(names(&inventory, inventory.members(group).unwrap()), expected, "group {group}");
    }
    for &host in inventory.all() {
        let name = inventory.name(host);
        let in_group = |group: &&str| *group != "all" && members(&theirs, group).contains(name);
        let mut groups: Vec<&str> = inventory.group_names().filter(in_group).collect();
        groups.sort_unstable();
        assert_eq!(inventory.groups_of(host), groups, "groups of {name}");

        let expected = without_unsafe_marks(&theirs["_meta"]["hostvars"][name]);
        let expected = expected.as_object().cloned().unwrap_or_default();
        let vars = inventory.vars_as_written(host);
        let differs = |key: &&String| vars.get(*key) != expected.get(*key);
        let describe = |key: &String| {
            format!("{key}: {:?}, not {:?}", expected.get(key), inventory.explain(host, key))
        };
        let differences: IndexSet<String> =
            vars.keys().chain(expected.keys()).filter(differs).map(describe).collect();
        assert!(differences.is_empty(), "{name}: {differences:#?}");
    }
    theirs
}

fn numbered(values: &[&str], line: impl Fn(usize, &str) -> String) -> String {
    values.iter().enumerate().map(|(index, value)| line(index, value)).collect()
}

#[test]
#[ignore = "needs Ansible"]
fn values_are_typed_alike() {
    let hosts = numbered(HOST_LINE_VALUES, |n, value| format!("line{n} v={value} after=1\n"));
    let vars = numbered(INI_VALUES, |n, value| format!("ini{n} = {value}\n"));
    let project = Project::new(&[
        ("hosts", &format!("{hosts}[g]\none\n[g:vars]\n{vars}")),
        ("group_vars/g.yml", &numbered(YAML_VALUES, |n, value| format!("yaml{n}: {value}\n"))),
        ("host_vars/one/a.json", r#"{"exponent": 1e3, "word": "yes", "face": "\ud83d\ude00"}"#),
        (
            "host_vars/one/b.yml",
            "base: &b {x: 1}\nmerged: {<<: *b, y: 2}\nraw: !unsafe '{{ x }}'\ntwice: 1\ntwice: 2\nblock: |\n  text",
        ),
    ]);
    assert_agrees(&project, &["hosts"]);
}

#[test]
#[ignore = "needs Ansible"]
fn host_patterns_expand_alike() {
    let text = "loose\nboth\n[a] # note\nweb[01:12:4].example.org:2222\nr[a:c]-n[8:10]\n[:2]x\nz[y:B]\n10.0.0.[1:3]:22\n\
                2001:db8::a\n[2001:db8::b]:2200\n2001:db8::[1:2]\nboth\nlate\n; note\n[b]\nlate:99\nsérveur\nops@box\n\
                [empty]\n[ungrouped]\nalone\n[all]\ntop\n[ungrouped:vars]\nu=1\n";
    assert_agrees(&Project::new(&[("hosts", text)]), &["hosts"]);
}

#[test]
#[ignore = "needs Ansible"]
fn programs_are_read_alike() {
    let project = Project::new(&[("group_vars/web.yml", "from_file: 1\nshadowed: file")]);
    project.script(
        "with_meta",
        r#"echo '{"web": {"hosts": ["w1", "w2"], "vars": {"shadowed": "program", "t": "{{ x }}"}}, "db": ["d1"],
                  "site": {"labels": ["extra"], "children": ["web", "db", "bare"]},
                  "_meta": {"hostvars": {"w1": {"n": 1e2, "s": "no"}, "stranger": {"a": 1}}}}'"#,
    );
    project.script(
        "without_meta",
        r#"[ "$1" = --list ] && echo '{"old": ["o1", "o2"]}' || echo "{\"me\": \"$2\"}""#,
    );
    assert_agrees(&project, &["with_meta", "without_meta"]);
}

struct Generator(Rng);

impl Generator {
    /// A few assignments that use few names, so that each name is set in many places.
    fn vars(&mut self, line: impl Fn(usize, u32) -> String) -> String {
        self.some(0..5, 3).into_iter().map(|name| line(name, self.0.u32(..))).collect()
    }

    fn some(&mut self, numbers: std::ops::Range<usize>, one_in: u8) -> Vec<usize> {
        let mut chosen: Vec<usize> = numbers.filter(|_| self.0.u8(..one_in) == 0).collect();
        self.0.shuffle(&mut chosen);
        chosen
    }

    /// The order of names is unrelated to depth, and only later groups can be children.
    fn group(number: usize) -> String {
        format!("g{}", number * 7 % GROUPS)
    }

    fn ini(&mut self) -> String {
        let mut text =
            format!("[all:vars]\n{}", self.vars(|name, value| format!("v{name}={value}\n")));
        for number in self.some(0..GROUPS, 1) {
            let group = Generator::group(number);
            writeln!(text, "[{group}]").unwrap();
            for host in self.some(0..HOSTS, 14) {
                writeln!(
                    text,
                    "h{host}{}",
                    self.vars(|name, value| format!(" v{}={value}", name + 4))
                )
                .unwrap();
            }
            writeln!(text, "[{group}:children]").unwrap();
            for child in self.some(number + 1..GROUPS, 8) {
                writeln!(text, "{}", Generator::group(child)).unwrap();
            }
            writeln!(
                text,
                "[{group}:vars]\n{}",
                self.vars(|name, value| format!("v{name}={value}\n"))
            )
            .unwrap();
            if self.0.u8(..3) == 0 {
                writeln!(text, "ansible_group_priority={}", self.0.i8(-1..4)).unwrap();
            }
        }
        text
    }

    fn yaml(&mut self) -> String {
        let mut text = String::new();
        for number in self.some(0..GROUPS, 2) {
            writeln!(text, "{}:\n  hosts:", Generator::group(number)).unwrap();
            for host in self.some(0..HOSTS, 20) {
                writeln!(
                    text,
                    "    h{host}: {{{}}}",
                    self.vars(|name, value| format!("v{}: {value}, ", name + 4))
                )
                .unwrap();
            }
            writeln!(
                text,
                "  vars: {{{}}}\n  children:",
                self.vars(|name, value| format!("v{name}: {value}, "))
            )
            .unwrap();
            for child in self.some(number + 1..GROUPS, 12) {
                writeln!(text, "    {}:", Generator::group(child)).unwrap();
            }
        }
        text
    }

    fn vars_files(&mut self, project: &Project, folder: &str) {
        let groups = self
            .some(0..GROUPS, 4)
            .into_iter()
            .map(|n| format!("group_vars/{}", Generator::group(n)));
        let hosts = self.some(0..HOSTS, 6).into_iter().map(|n| format!("host_vars/h{n}"));
        let layouts: [&[&str]; 4] = [
            &[""],
            &[".yml", ".yaml"],
            &[".yaml"],
            &["/a.yml", "/b/c", "/d.yaml", "/.e", "/f.txt"],
        ];
        for owner in groups.chain(hosts).chain(["group_vars/all".to_owned()]) {
            for suffix in self.0.choice(layouts).unwrap() {
                let vars = self.vars(|name, value| format!("v{}: {value}\n", name + 2));
                project.write(&format!("{folder}/{owner}{suffix}"), vars);
            }
        }
    }
}

const GROUPS: usize = 16;
const HOSTS: usize = 60;

#[test]
#[ignore = "needs Ansible"]
fn generated_inventories_have_the_same_precedence() {
    for seed in 0..4 {
        let mut generate = Generator(Rng::with_seed(seed));
        let project = Project::new(&[("a/README.md", "Not an inventory."), ("a/old.bak", "[")]);
        project.write("a/10-first", generate.ini());
        project.write("a/20/nested.yml", generate.yaml());
        project.write("b/hosts.ini", generate.ini());
        generate.vars_files(&project, "a");
        generate.vars_files(&project, "b");
        let sources = ["a", "b/hosts.ini"];
        let theirs = assert_agrees(&project, &sources);

        // Ansible's own listing is an inventory too.
        project.write("c/listed.json", theirs.to_string());
        let (direct, relisted) =
            (project.load(&sources).unwrap(), project.load(&["c/listed.json"]).unwrap());
        assert_eq!(listing(&relisted), listing(&direct));
        assert_ne!(listing(&direct), json!({}));
    }
}
