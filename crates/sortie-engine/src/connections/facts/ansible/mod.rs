//! The facts that have Ansible's names, and the values that its `setup` module gives them.

mod basics;
mod distribution;
mod network;
mod software;
mod virtualization;

use std::collections::HashMap;

use serde_json::{Value as Json, json};
use sortie_syntax::{Diagnostic, Value, value};

use super::FactParts;
use super::lines::Lines;

pub(super) const SCRIPT: &str = include_str!("gather.sh");

#[derive(Clone, Debug, Default)]
pub(super) struct AnsibleFacts(HashMap<String, Value>);

impl AnsibleFacts {
    pub fn given(facts: Option<Json>) -> Self {
        let facts = facts.iter().filter_map(Json::as_object).flatten();
        Self(facts.map(|(name, fact)| (name.clone(), value::from_json(fact))).collect())
    }

    pub fn get(&self, name: &str) -> Option<Value> {
        self.0.get(name).cloned()
    }

    pub fn read(&mut self, lines: &Lines, parts: FactParts) {
        type Read = fn(&Lines, &mut AnsibleFacts);
        let readers: [(_, Read); _] = [
            (FactParts::BASICS, basics::read),
            (FactParts::BASICS, distribution::read),
            (FactParts::BASICS, virtualization::read),
            (FactParts::NETWORK, network::read),
            (FactParts::MOUNTS, read_mounts),
            (FactParts::ENV, read_env),
            (FactParts::LSB, distribution::read_lsb),
            (FactParts::PYTHON, software::read_python),
            (FactParts::PACKAGES, software::read_packages),
            (FactParts::SERVICES, software::read_services),
        ];
        readers
            .into_iter()
            .filter(|(part, _)| parts.contains(*part))
            .for_each(|(_, read)| read(lines, self));
    }

    /// A fact that is null stays undefined.
    fn set(&mut self, name: &str, fact: impl Into<Json>) {
        let fact = fact.into();
        self.0.extend((!fact.is_null()).then(|| (name.to_owned(), value::from_json(&fact))));
    }

    /// Makes it an error to read a fact, since any value might differ from Ansible's.
    fn refuse(&mut self, name: &str, why: &str) {
        let problem = Diagnostic::error(
            "template::unsupported",
            format!("sortie does not gather the fact `{name}` {why}"),
        )
        .help(format!("set `ansible_{name}` in the inventory, or in `vars` from a step's output"));
        self.0.insert(name.to_owned(), value::failed(problem));
    }
}

fn read_env(lines: &Lines, facts: &mut AnsibleFacts) {
    let variables = lines.all("env").iter().filter_map(|line| line.split_once('='));
    facts.set(
        "env",
        variables.map(|(name, text)| (name, text.replace('\u{1}', "\n"))).collect::<Json>(),
    );
}

fn read_mounts(lines: &Lines, facts: &mut AnsibleFacts) {
    let mount = |line: &&str| {
        let words: Vec<_> = line.splitn(13, ' ').collect();
        let [device, fstype, options, dump, passno, uuid, ref sizes @ .., point] = words[..] else {
            return None;
        };
        let number = |text: &str| text.parse::<u64>().ok();
        let mut mount = json!({
            "mount": point, "device": device, "fstype": fstype, "options": options,
            "dump": number(dump), "passno": number(passno),
        });
        if let [unit, block, blocks, free, inodes, free_inodes] =
            sizes.iter().filter_map(|it| number(it)).collect::<Vec<_>>()[..]
        {
            for (name, size) in [
                ("size_total", unit.saturating_mul(blocks)),
                ("size_available", unit.saturating_mul(free)),
                ("block_size", block),
                ("block_total", blocks),
                ("block_available", free),
                ("block_used", blocks.saturating_sub(free)),
                ("inode_total", inodes),
                ("inode_available", free_inodes),
                ("inode_used", inodes.saturating_sub(free_inodes)),
            ] {
                mount[name] = size.into();
            }
        }
        mount["uuid"] = uuid.into();
        Some(mount)
    };
    facts.set("mounts", lines.all("mount").iter().filter_map(mount).collect::<Json>());
}
