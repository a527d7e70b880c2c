//! Salt's flat roster: a map from each host's name to its address or its settings.

use sortie_syntax::yaml::Node;

use crate::inventory::ALL;
use crate::pattern::Pattern;
use crate::sources::builder::{Builder, HostEntry};
use crate::vars::{ValueRules, Var};

const RENAMED: [(&str, &str); 5] = [
    ("host", "ansible_host"),
    ("port", "ansible_port"),
    ("user", "ansible_user"),
    ("passwd", "ansible_password"),
    ("priv", "ansible_ssh_private_key_file"),
];

pub(super) fn is_roster(root: &Node) -> bool {
    let is_target = |(name, body): &(Node, Node)| match body.as_str() {
        Some(address) => {
            !body.is_null()
                && name.as_str() != Some("plugin")
                && Pattern::parse_address(address).is_ok()
        }
        None => {
            RENAMED
                .iter()
                .any(|(key, _)| body.get(key).is_some_and(|value| value.as_str().is_some()))
                && ["hosts", "children", "vars"].iter().all(|key| body.get(key).is_none())
                && name.as_str() != Some("all")
        }
    };
    root.as_map().is_some_and(|targets| !targets.is_empty() && targets.iter().all(is_target))
}

pub(super) fn read(builder: &mut Builder, root: &Node, rules: ValueRules) {
    for (name, body) in root.as_map().unwrap_or_default() {
        let vars = match (body.as_map(), body.as_str()) {
            (Some(settings), _) => {
                settings.iter().filter_map(|(key, value)| setting(key, value, rules)).collect()
            }
            (_, address) => address_vars(address.unwrap_or_default(), body),
        };
        let span = name.span.clone();
        match Pattern::literal(name.as_str().unwrap_or_default()) {
            Ok(pattern) => {
                builder.add_hosts(HostEntry { pattern, span, group: ALL, vars, from_list: false })
            }
            Err(error) => builder.report(error.at(&span)),
        }
    }
}

/// The variables of the short form, `web1: ops@192.0.2.1:2222`.
fn address_vars(address: &str, node: &Node) -> Vec<Var> {
    let Ok(pattern) = Pattern::parse_address(address) else { return Vec::new() };
    let host = pattern.names().next().map(|host| Var::text("ansible_host", &host, &node.span));
    host.into_iter().chain(pattern.address_vars(&node.span)).collect()
}

fn setting(key: &Node, value: &Node, rules: ValueRules) -> Option<Var> {
    match (key.as_str()?, value.as_list()) {
        // This asks Salt to use the agent, which is tried anyway.
        ("priv", _) if value.as_str() == Some("agent-forwarding") => None,
        ("ssh_options", Some(options)) => {
            let words = options.iter().filter_map(Node::as_str).flat_map(|option| ["-o", option]);
            Some(Var::text("ansible_ssh_common_args", &shlex::try_join(words).ok()?, &value.span))
        }
        (name, _) => {
            let name =
                RENAMED.iter().find(|(salt, _)| *salt == name).map_or(name, |(_, ours)| ours);
            Some(Var::new(name, key.span.clone(), value.clone(), rules))
        }
    }
}
