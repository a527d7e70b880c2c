use std::sync::Arc;

use serde_json::json;
use sortie_inventory::Inventory;
use sortie_syntax::{Diagnostic, Source, Text, Value};

use crate::support::{Project, listing, load, select, var};

const VAULT: &str = "$ANSIBLE_VAULT;1.1;AES256\n3132\n";

fn with_vars(vars: &str) -> Arc<Inventory> {
    let hosts = "[web]\na.example.org port=80\n[db]\nd2 ansible_host=192.0.2.2\nd1\n";
    Project::new(&[("hosts", hosts), ("group_vars/all.yml", vars)]).load(&["hosts"]).unwrap()
}

fn render(inventory: &Arc<Inventory>, host: &str, template: &str) -> Result<String, Diagnostic> {
    let host = inventory.host_value(inventory.find(host).unwrap(), &Default::default());
    Text::file(
        Source::new("template", template),
        &sortie_syntax::template::FileOptions::new(Default::default(), None, "/".as_ref()),
    )
    .unwrap()
    .render(&Value::from_pairs([("host", host)]))
}

#[test]
fn templates_see_what_ansible_gives_them() {
    let inventory = with_vars(
        r#"
url: "http://{{ inventory_hostname_short }}:{{ port }}/{{ group_names | join }}"
next: "{{ port + 1 }}"
primary: "{{ hostvars[groups.db[0]].ansible_host }}"
peers: "{{ groups['db'] | map('extract', hostvars, 'me') | list }}"
me: "{{ inventory_hostname }}"
nested: {list: ["{{ next }}", "{{ missing | default('none') }}"]}
raw: !unsafe ["{{ port }}"]
again: "{{ raw[0] }}"
broken: "{{ unclosed"
"#,
    );
    let read = |name| var(&inventory, "a.example.org", name);
    assert_eq!(read("url").unwrap(), "http://a:80/web");
    assert_eq!(read("primary").unwrap(), "192.0.2.2");
    assert_eq!(read("nested").unwrap(), json!({"list": [81, "none"]}));
    assert_eq!(read("again").unwrap(), "{{ port }}");
    assert_eq!(read("broken").unwrap_err().labels[0].line, 10);
    assert_eq!(read("peers").unwrap(), json!(["d2", "d1"]));
    assert!(var(&inventory, "d1", "url").unwrap_err().message.contains("port"));
    assert_eq!(listing(&inventory)["d1"]["vars"]["next"], "{{ port + 1 }}");
    assert_eq!(
        render(
            &inventory,
            "d2",
            "{{ host.name }} {{ host.address }} {{ host.groups[0] }} {{ host.vars.me }}"
        )
        .unwrap(),
        "d2 192.0.2.2 db d2"
    );
}

#[test]
fn cycles_and_endless_chains_are_errors() {
    let chain: String = (0..100).map(|n| format!("c{n}: '{{{{ c{} }}}}'\n", n + 1)).collect();
    let inventory = with_vars(&format!(
        "a: '{{{{ b }}}}'\nb: ['{{{{ a | default(1) }}}}']\nfar: '{{{{ hostvars.d2.far }}}}'\nall: '{{{{ hostvars }}}}'\n{chain}c100: end"
    ));
    assert!(var(&inventory, "d1", "a").unwrap_err().message.contains("a -> b -> a"));
    assert_eq!(var(&inventory, "d1", "far").unwrap_err().code, "inventory::variable_cycle");
    assert_eq!(var(&inventory, "d1", "c0").unwrap_err().code, "inventory::variable_cycle");
    assert_eq!(var(&inventory, "d1", "c70").unwrap(), "end");
    assert!(var(&inventory, "d1", "all").is_err());
    assert!(var(&with_vars("all: '{{ hostvars }}'"), "d1", "all").is_err());
}

#[test]
fn a_number_keeps_its_spelling_but_is_listed_and_compared_as_a_number() {
    let inventory = with_vars("version: 1.10\nmode: 0644\nflag: NO");
    assert_eq!(
        render(
            &inventory,
            "d1",
            "{{ host.vars.version }} {{ host.vars.mode }} {{ host.vars.flag }}"
        )
        .unwrap(),
        "1.10 0644 false"
    );
    assert_eq!(
        listing(&inventory)["d1"]["vars"],
        json!({"version": 1.1, "mode": 420, "flag": false})
    );
    assert_eq!(
        select(&inventory, "d1 and version=1.10 and version<1.2 and mode=0644 and mode=420")
            .unwrap(),
        "d1"
    );
}

#[test]
fn a_vault_value_is_an_error_only_when_read() {
    let inventory = with_vars(
        "db:\n  user: app\n  secret: !vault |\n    $ANSIBLE_VAULT;1.1;AES256\n    3132\n",
    );
    assert_eq!(render(&inventory, "d1", "{{ host.vars.db.user }}").unwrap(), "app");
    assert_eq!(select(&inventory, "db and db.user=app").unwrap(), "d2 d1");
    assert_eq!(
        render(&inventory, "d1", "{{ host.vars.db.secret | default('') }}").unwrap_err().code,
        "inventory::vault"
    );
    assert_eq!(select(&inventory, "db.secret=x").unwrap_err().code, "inventory::vault");
    assert_eq!(
        listing(&inventory)["d1"]["vars"]["db"]["secret"],
        json!({"__ansible_vault": VAULT})
    );
}

#[test]
fn a_vault_file_is_an_error_only_for_what_it_may_hold() {
    let project = Project::new(&[
        ("hosts", "[web]\na role=x\nb\n[db]\nd\n"),
        (
            "group_vars/web/vars.yml",
            "token: '{{ vault_token }}'\nansible_become_password: '{{ vault_sudo }}'",
        ),
        ("group_vars/web/vault.yml", VAULT),
    ]);
    let inventory = project.load(&["hosts"]).unwrap();
    let a = inventory.find("a").unwrap();
    assert_eq!(var(&inventory, "a", "role").unwrap(), "x");
    assert_eq!(select(&inventory, "role=x").unwrap_err().code, "inventory::vault");
    assert_eq!(inventory.connection(a).unwrap().become_password, None);
    assert_eq!(inventory.become_password(a).unwrap_err().code, "inventory::vault");
    assert!(var(&inventory, "a", "token").unwrap_err().message.contains("web/vault.yml"));
    assert!(inventory.var(inventory.find("d").unwrap(), "vault_token").unwrap().is_none());
}

#[test]
fn passwords_are_known_and_never_shown() {
    let text = "[a]\nh ansible_password=plover ansible_become_pass='sec ond' x={{nope}} ansible_port=no\n\
                [a:vars]\nsortie_password={{ 'thi' ~ 'rd' }}\nansible_password=0123\n";
    let inventory = load(text).unwrap();
    let host = inventory.find("h").unwrap();
    assert_eq!(inventory.passwords(), ["0123", "plover", "sec ond", "third"]);
    let shown = format!(
        "{} {:?} {:?} {:?} {:?}",
        listing(&inventory),
        inventory.explain(host, "ansible_password"),
        inventory.var(host, "x").unwrap_err(),
        inventory.connection(host).unwrap_err(),
        load(&text.replace("x={{nope}}", "oops")).unwrap_err(),
    );
    assert!(
        !shown.contains("plover") && !shown.contains("sec ond") && !shown.contains("0123"),
        "{shown}"
    );
    assert!(shown.contains("x={{nope}} ansible_port=no"));
}

#[test]
fn the_fingerprint_follows_groups_and_variables_but_not_passwords() {
    let fingerprint = |text| {
        let inventory = load(text).unwrap();
        inventory.fingerprint(inventory.find("h").unwrap())
    };
    let base = fingerprint("[a]\nh v=1.10");
    assert_eq!(
        base,
        fingerprint(
            "# moved\n[a]\nother\nh   v=1.10 ansible_password=x\n[a:vars]\nansible_become_pass=y"
        )
    );
    for changed in ["[a]\nh v=1.1", "[b]\nh v=1.10", "[a]\nh v=1.10\n[all:vars]\nw=1"] {
        assert_ne!(base, fingerprint(changed));
    }
}
