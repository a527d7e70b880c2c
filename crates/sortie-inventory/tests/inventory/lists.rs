use serde_json::json;
use sortie_inventory::{InventorySource, fold};
use sortie_syntax::value;

use crate::support::{Loaded, first_error, listing, load, load_source, names, select, var};

fn hosts(list: &str) -> Loaded {
    load_source(InventorySource::Hosts(list.into()))
}

#[test]
fn users_ports_ranges_and_ipv6() {
    let inventory =
        hosts("ops@web[08:10]:2222, db1,2001:db8::a,me@[2001:db8::b]:22,[::1],db1,\nfe80::1%eth0")
            .unwrap();
    assert_eq!(
        names(&inventory, inventory.all()),
        "web08 web09 web10 db1 2001:db8::a 2001:db8::b ::1 fe80::1%eth0"
    );
    let reach = |name| {
        let vars = inventory.connection(inventory.find(name).unwrap()).unwrap();
        (vars.user, vars.port)
    };
    assert_eq!(reach("web09"), (Some("ops".into()), Some(2222)));
    assert_eq!(reach("2001:db8::a"), (None, None));
    assert_eq!(reach("2001:db8::b"), (Some("me".into()), Some(22)));
}

#[test]
fn bad_lists_name_the_cause() {
    for (list, cause) in [
        ("", "empty"),
        (" , ", "empty"),
        ("a:22,a:23", "two ports"),
        ("a,a:23", "two ports"),
        ("x@a,y@a", "two users"),
        ("a:0", "not a port"),
        ("a:70000", "not a port"),
        ("a:", "not a port"),
        ("@a", "user"),
        ("x@", "empty"),
        ("a[3:1]", "ends before"),
        ("a[01:100]", "same number of digits"),
        ("a[1-3]", "not a range"),
        ("a[1:3:0]", "not a range"),
        ("a[1:3", "brackets"),
        ("a b", "' '"),
        ("a;b", "';'"),
        ("-oProxyCommand", "`-`"),
        ("x@-a", "`-`"),
        ("a:b:c", "IPv6"),
        ("a[0:18446744073709551615]", "20 million"),
        ("a[1:9999][1:9999]", "20 million"),
        ("a-name-that-is-twenty-long[1:15000000]", "256 MiB of names"),
        ("a[1:15000000],b[1:15000000]", "20 million"),
    ] {
        let error = first_error(hosts(list));
        assert!(error.message.contains(cause), "{list}: {error}");
    }
}

#[test]
fn a_file_without_sections_is_a_plain_list() {
    let inventory =
        load("# fleet\nops@a:2200\n\n  b  # spare\n2001:db8::\n[2001:db8::1]\n").unwrap();
    assert_eq!(select(&inventory, "all").unwrap(), "a b 2001:db8:: 2001:db8::1");
    assert_eq!(
        listing(&inventory)["a"]["vars"],
        json!({"ansible_user": "ops", "ansible_port": 2200})
    );
}

#[test]
fn values_made_during_a_run_are_only_data() {
    let made = |data| load_source(InventorySource::Value(value::from_json(&data))).unwrap();
    let inventory = made(json!({"new": {"hosts": {"vm1": {"note": "{{ 1 + 1 }}", "on": "yes"}}}}));
    assert_eq!(var(&inventory, "vm1", "note").unwrap(), "{{ 1 + 1 }}");
    assert_eq!(var(&inventory, "vm1", "on").unwrap(), "yes");
    assert_eq!(var(&made(json!(["ops@vm[1:2]"])), "vm2", "ansible_user").unwrap(), "ops");
    assert_eq!(var(&made(json!("vm1 note='{{ 1 }}'\nvm2")), "vm1", "note").unwrap(), "{{ 1 }}");
}

#[test]
fn names_fold_on_the_number_that_varies() {
    let web = (1..=198).chain([200]).map(|number| format!("web{number:03}"));
    assert_eq!(fold(web), "web[001-198,200]");
    assert_eq!(fold(["n10", "n9", "db", "n11", "db", "x1"]), "n[9-11],db,x1");
    assert_eq!(
        fold(["a1.dc2.net", "a2.dc2.net", "10.0.0.1", "10.0.0.2"]),
        "a[1-2].dc2.net,10.0.0.[1-2]"
    );
    assert_eq!(fold(["w1", "w01", "w02", "::1", "::2"]), "w[1,01-02],::1,::2");
    assert_eq!(fold([""; 0]), "");
}
