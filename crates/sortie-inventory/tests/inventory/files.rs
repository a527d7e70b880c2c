use serde_json::json;
use sortie_inventory::{InventorySource, LoadOptions, LoadedSources, looks_like_inventory};

use crate::support::{Project, first_error, listing, load, select, var};

const INI: &str = "[web]\nwéb1 site=Zürich\n[web:vars]\nport=80\n[site:children]\nweb\n";
const YAML: &str = "site:\n  children:\n    web:\n      hosts:\n        wéb1: {site: Zürich}\n      vars: {port: 80}\n";

#[test]
fn how_a_file_was_saved_makes_no_difference() {
    let expected =
        json!({"wéb1": {"groups": ["site", "web"], "vars": {"port": 80, "site": "Zürich"}}});
    let spaced = "\n  [web]  \n\twéb1 \t site=Zürich \n\n[web:vars]\t# note\n port  =  80 \n[site:children]\n web # note";
    for text in [INI, YAML, spaced, &format!("# note\n---\n\n{YAML}\n\n")] {
        let windows = format!("\u{FEFF}{}", text.replace('\n', "\r\n"));
        let utf16 = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [text.into(), windows.into_bytes(), utf16] {
            let project = Project::new(&[]);
            project.write("hosts", bytes as Vec<u8>);
            assert_eq!(listing(&project.load(&["hosts"]).unwrap()), expected);
        }
    }
}

#[test]
fn mistakes_are_reported_on_their_line() {
    for (text, line, cause) in [
        ("[web]\na\n[wbe:vars]\nx=1", 3, "did you mean `web`"),
        ("[p:children]\nnone", 2, "`none` is not declared"),
        ("[a]\n[a:var]", 2, "did you mean `vars`"),
        ("[a]\n[b c]", 2, "section header"),
        ("[a]\n[b", 2, "section header"),
        ("[a]\nh x = 1", 2, "name=value"),
        ("[a]\nh\nx=1", 3, "[group:vars]"),
        ("[a]\nh x='1", 2, "left open"),
        ("[a]\nh:22\n[b]\nh:23", 4, "two ports"),
        ("[a]\n[a:vars]\nansible_group_priority=high", 3, "whole number"),
        ("[a:children]\nb\n[b:children]\na", 4, "a -> b -> a"),
        ("[a:children]\na", 2, "a -> a"),
        ("[a:children]\nall", 2, "contains itself"),
        ("web:\n  host:\n    a:\n", 2, "did you mean `hosts`"),
        ("web:\n  hosts:\n    a: text\n", 3, "a map of variables"),
        ("web:\n  hosts:\n\ta:\n", 3, "tabs"),
        ("plugin: aws_ec2\n", 1, "ansible-inventory -i"),
    ] {
        let error = first_error(load(text));
        let said = format!("{error} {}", error.help.as_deref().unwrap_or_default());
        assert!(said.contains(cause) && error.labels[0].line == line, "{text:?}: {error:?}");
    }
    assert_eq!(load("[a]\nh x\nh y\n[b c]\nnot a host").unwrap_err().len(), 3);
    let chain: String = (0..70).map(|n| format!("[g{n}:children]\ng{}\n", n + 1)).collect();
    assert_eq!(first_error(load(&format!("{chain}[g70]"))).code, "inventory::too_deep");
}

#[test]
fn a_source_that_cannot_be_read_is_never_an_empty_fleet() {
    let project = Project::new(&[
        ("script", "#!/bin/sh\n"),
        ("sealed", "$ANSIBLE_VAULT;1.1;AES256\n00\n"),
        ("loop/a", "h"),
    ]);
    project.write("latin1", b"[a]\ncaf\xE9\n");
    std::fs::create_dir(project.path("empty")).unwrap();
    std::os::unix::fs::symlink(".", project.path("loop/again")).unwrap();
    for (name, cause) in [
        ("missing", "No such file"),
        ("script", "not executable"),
        ("sealed", "Vault"),
        ("latin1", "line 2 is not valid UTF-8"),
        ("empty", "is empty"),
        ("loop", "links back"),
    ] {
        let error = first_error(project.load(&[name]));
        assert!(error.message.contains(cause), "{error}");
    }
}

#[test]
fn explain_lists_every_place_with_the_winner_first() {
    let project = Project::new(&[
        ("inventory/hosts", "[web]\na\n[web:vars]\nport=1\n"),
        ("inventory/group_vars/all.yml", "\nport: 2\n"),
        ("plans/host_vars/a.yml", "other: 0\n\nport: 3\n"),
    ]);
    let sources = [InventorySource::Path(project.path("inventory"))];
    let loaded = LoadedSources::read(&sources, &LoadOptions::default());
    let inventory = loaded.finish(&[project.path("plans")]).unwrap();
    let origins = inventory.explain(inventory.find("a").unwrap(), "port");
    let places: Vec<_> = origins
        .iter()
        .map(|origin| (origin.line, origin.group.as_deref(), origin.value.clone()))
        .collect();
    assert_eq!(
        places,
        [(3, None, json!(3)), (2, Some("all"), json!(2)), (4, Some("web"), json!(1))]
    );
    assert!(origins[0].file.ends_with("plans/host_vars/a.yml"));
    assert_eq!(inventory.files().len(), 3);
}

#[test]
fn a_salt_roster_gives_connection_variables() {
    let inventory = load(
        "web1:\n  host: 192.0.2.1\n  user: ops\n  passwd: s3cret\n  port: 2222\n  priv: /k\n  tty: true\n  \
         ssh_options: ['ProxyCommand=nc %h %p']\nweb2: root@192.0.2.2:22\n",
    )
    .unwrap();
    let web1 = inventory.connection(inventory.find("web1").unwrap()).unwrap();
    assert_eq!(
        (web1.address.unwrap(), web1.user.unwrap(), web1.port),
        ("192.0.2.1".into(), "ops".into(), Some(2222))
    );
    assert_eq!((web1.password.unwrap(), web1.key.unwrap()), ("s3cret".into(), "/k".into()));
    assert_eq!(web1.proxy_command.unwrap(), "nc %h %p");
    assert_eq!(select(&inventory, "tty=true").unwrap(), "web1");
    assert_eq!(
        listing(&inventory)["web2"]["vars"],
        json!({"ansible_host": "192.0.2.2", "ansible_user": "root", "ansible_port": 22})
    );
}

#[test]
fn inventories_are_told_from_other_files() {
    let inventories = [
        ("prod.ini", INI),
        ("staging", INI),
        ("fleet.yaml", YAML),
        ("hosts", "a\nb"),
        ("inventory.yml", "a: ["),
    ];
    let others = [
        ("tox.ini", "[tox]\nenvlist = py3\n"),
        ("plan.yaml", "targets: all\nsteps: []"),
        ("LICENSE", "Some words."),
        ("group_vars/hosts.yml", YAML),
        ("compose.yaml", "services:\n  web: {image: x}"),
        ("hosts.md", INI),
    ];
    for (files, expected) in [(&inventories[..], true), (&others[..], false)] {
        let project = Project::new(files);
        for (name, _) in files {
            assert_eq!(looks_like_inventory(&project.path(name)), expected, "{name}");
        }
    }
}

#[test]
fn a_large_fleet_shares_its_group_variables() {
    // If they were copied for each host, these would be 200 million values.
    let vars: String = (0..2000).map(|number| format!("v{number}={number}\n")).collect();
    let inventory = load(&format!("[web]\nweb[000001:100000]\n[web:vars]\n{vars}")).unwrap();
    assert_eq!(var(&inventory, "web099999", "v1999").unwrap(), 1999);
    assert_eq!(select(&inventory, "v7=7 and not web[:-2]").unwrap(), "web100000");
}

#[test]
fn a_comment_that_becomes_part_of_a_value_gets_a_warning() {
    let text = "h\n[all:vars]\na=front # x\nb='front' # x\nc=80 # x\nd = #fff\ne='a #1'";
    let inventory = load(text).unwrap();
    assert_eq!(var(&inventory, "h", "a").unwrap(), "front # x");
    let warnings = inventory.warnings().iter();
    let found: Vec<_> = warnings.map(|warning| (&*warning.code, warning.labels[0].line)).collect();
    assert_eq!(found, [("inventory::comment_in_value", 3)]);
}
