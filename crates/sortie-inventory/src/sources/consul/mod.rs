//! Consul's catalog: nodes are hosts, services are groups, and a node's metadata are its variables.

mod client;

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Map, Value as Json, json};
use sortie_syntax::Diagnostic;

use self::client::{ConsulClient, ConsulError};
use super::LoadOptions;
use crate::sources::builder::Builder;

pub(super) const SCHEME: &str = "consul://";

/// Any node can set its own metadata. So metadata must not be able to choose a command to run on the controller, a key
/// to offer, or another host to connect to.
const ALLOWED_CONNECTION_VARS: [&str; 4] =
    ["ansible_port", "ansible_user", "sortie_port", "sortie_user"];

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct CatalogNode {
    node: String,
    address: String,
    datacenter: Option<String>,
    meta: Option<BTreeMap<String, String>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Instance {
    node: String,
    service_tags: Option<Vec<String>>,
}

/// The catalog in the shape of `ansible-inventory --list`.
pub(super) fn fetch(
    url: &str,
    options: &LoadOptions,
    builder: &mut Builder,
) -> Result<Json, Diagnostic> {
    let failed = |error: ConsulError| {
        Diagnostic::error("inventory::consul", format!("cannot read Consul's catalog: {error}"))
            .help(error.help())
    };
    let mut client = ConsulClient::new(url, options).map_err(failed)?;
    let groups = catalog(&mut client).map_err(failed)?;
    if client.filtered {
        builder.report(
            Diagnostic::warning(
                "inventory::consul",
                "Consul left out nodes or services that the token may not read",
            )
            .help(client::TOKEN_HELP),
        );
    }
    Ok(groups)
}

fn catalog(client: &mut ConsulClient) -> Result<Json, ConsulError> {
    let nodes: Vec<CatalogNode> = client.get("nodes", None)?;
    if nodes.is_empty() {
        // A catalog always lists its servers, so an empty list means that the token lacks permission.
        return Err(ConsulError::NoNodes);
    }
    let mut tags: BTreeMap<&str, BTreeSet<String>> =
        nodes.iter().map(|node| (node.node.as_str(), BTreeSet::new())).collect();
    let mut groups = Map::new();
    groups.insert("all".into(), nodes.iter().map(|node| node.node.as_str()).collect());
    let services: BTreeMap<String, IgnoredAny> = client.get("services", None)?;
    for service in services.into_keys().filter(|name| !["all", "_meta"].contains(&name.as_str())) {
        let mut members = BTreeSet::new();
        for instance in client.get::<Vec<Instance>>("service/", Some(&service))? {
            // A node that joined after the first request has no address here.
            if let Some(tags) = tags.get_mut(instance.node.as_str()) {
                tags.extend(instance.service_tags.unwrap_or_default());
                members.insert(instance.node);
            }
        }
        groups.insert(service, json!({"hosts": members}));
    }
    let hostvars =
        nodes.iter().map(|node| (node.node.clone(), variables(node, tags.get(node.node.as_str()))));
    groups.insert("_meta".into(), json!({"hostvars": hostvars.collect::<Map<_, _>>()}));
    Ok(groups.into())
}

fn variables(node: &CatalogNode, tags: Option<&BTreeSet<String>>) -> Json {
    let is_allowed = |name: &str| {
        !(name.starts_with("ansible_") || name.starts_with("sortie_"))
            || ALLOWED_CONNECTION_VARS.contains(&name)
    };
    let metadata = node.meta.iter().flatten().filter(|(name, _)| is_allowed(name));
    let mut vars: Json = metadata.map(|(name, value)| (name.clone(), value.as_str())).collect();
    vars["ansible_host"] = json!(node.address);
    vars["consul_datacenter"] = json!(node.datacenter);
    vars["consul_tags"] = json!(tags);
    vars
}
