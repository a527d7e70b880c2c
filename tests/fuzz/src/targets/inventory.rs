//! Inventories: if one loads, all of it can be read, and each host can be selected by its name.

use std::sync::Arc;

use sortie_inventory::{HostId, Inventory, InventorySource, LoadOptions, Selector, fold};
use sortie_syntax::{Source, value};

use crate::Target;
use crate::diagnostics::accepted;

#[rustfmt::skip]
pub const INI: Target = Target {
    name: "ini",
    check: check_file,
    samples: &[
        "plain:2222\n[web]\nw[01:03] rack=r1 v='a b' # note\né ansible_host=192.0.2.1\n[web:vars]\nport = 80\n[prod:children]\nweb\n",
        "h\n[all:vars]\na=[1, -2.5e3, 0x1f, (None,), {'k': True}]\nb=r'\\d' \"\\u00e9\\101\"\nc={1, 2}\n",
        "[a]\nh sortie_via=j ansible_password=\"p w\"\nj ansible_ssh_common_args='-o ProxyJump=k -p 22'\n",
    ],
    words: &[
        "[a]\n", "[a:vars]\n", "[b:children]\n", "a\n", "b\n", "all", "localhost", " v=", "=", "[", "]", ":", "#", ";", "@", "[1:3]", "[a:c]",
        "{", "}", "(", ")", ",", "\\x", "\\u", "9", ".", "e", "_", "None", " ansible_port=", "ansible_group_priority=", " ansible_connection=",
    ],
};

#[rustfmt::skip]
pub const GROUPS: Target = Target {
    name: "groups",
    check: check_file,
    samples: &[
        "all:\n  children:\n    web:\n      hosts:\n        w[1:2]: {a: 1:30, b: 0x_f, c: [yes, ~, .inf]}\n      vars: {d: !unsafe '{{ e }}'}\n",
        "{\"web\": {\"hosts\": [\"a\", \"b\"], \"children\": [\"db\"]}, \"db\": [\"c\"], \"_meta\": {\"hostvars\": {\"a\": {\"n\": 1.10}}}}",
        "web1: ops@192.0.2.1:2222\nweb2:\n  host: 192.0.2.2\n  ssh_options: [Compression=yes]\n",
    ],
    words: &[
        "hosts: ", "children: ", "vars: ", "all", "web", "{", "}", "[", "]", ", ", ": ", "  ", "~", "!vault ", "!!int ", "&a ", "*a", "<<: ", "0b", "1:1",
        "plugin", "\"__ansible_vault\"",
    ],
};

#[rustfmt::skip]
pub const RANGES: Target = Target {
    name: "ranges",
    check: check_list,
    samples: &["ops@web[01:12]:2222,db1", "r[1:3]n[8:11].x,[a:c]-0,n[0:20:5]", "2001:db8::a,[fd00::b]:22,192.0.2.[1:9]"],
    words: &["a", "0", "2", "[", "]", ":", "::", "[1:3]", "[09:10]", "[a:c]", "@", ",", ".", "-", "%", "+", "~", "_"],
};

fn check_file(bytes: &[u8]) -> bool {
    // Read the input as stdin is read, so that nothing in it is a path, a program or a template.
    accepted(Source::decode("stdin", bytes))
        .filter(|source| !may_be_millions(source.text()))
        .and_then(|source| load(InventorySource::Stdin(source)))
        .is_some()
}

fn check_list(bytes: &[u8]) -> bool {
    let list = String::from_utf8_lossy(bytes).into_owned();
    let inventory = (!may_be_millions(&list)).then(|| load(InventorySource::Hosts(list)));
    let Some(inventory) = inventory.flatten() else { return false };
    for every in [1, 2] {
        let hosts: Vec<HostId> = inventory.all().iter().copied().step_by(every).collect();
        let names: Vec<&str> = hosts.iter().map(|&host| inventory.name(host)).collect();
        if !names.iter().any(|name| needs_quotes(&inventory, name)) {
            let folded = fold(names);
            assert_eq!(select(&inventory, &folded), Some(hosts), "{folded}");
        }
    }
    true
}

fn load(source: InventorySource) -> Option<Arc<Inventory>> {
    let inventory = Arc::new(accepted(Inventory::load(&[source], &LoadOptions::default()))?);
    let passwords = inventory.passwords();
    for &host in inventory.all().iter().take(20) {
        let name = inventory.name(host);
        assert_eq!(inventory.find(name), Some(host));
        assert!(!name.starts_with('-') && !name.contains(char::is_control), "{name:?}");
        for group in inventory.groups_of(host) {
            assert!(inventory.members(group).is_some_and(|members| members.contains(&host)));
        }
        for variable in inventory.vars_as_written(host).keys() {
            assert!(!inventory.explain(host, variable).is_empty());
            if let Some(found) = accepted(inventory.var(host, variable)) {
                accepted(value::resolve(&found.expect("a listed variable is set")));
            }
        }
        if let Some(connection) = accepted(inventory.connection(host)) {
            assert_ne!(connection.port, Some(0));
            let words = connection.address.iter().chain(&connection.user);
            assert!(words.into_iter().all(|word| !word.is_empty() && !word.starts_with('-')));
            assert!(connection.password.is_none_or(|password| passwords.contains(&password)));
        }
    }
    Some(inventory)
}

/// Whether a selector would take this name for something else.
fn needs_quotes(inventory: &Inventory, name: &str) -> bool {
    inventory.members(name).is_some()
        || name.starts_with('~')
        || ["and", "or", "not"].contains(&name)
}

fn select(inventory: &Arc<Inventory>, selector: &str) -> Option<Vec<HostId>> {
    Some(Selector::parse(selector, None).ok()?.select(inventory).ok()?.hosts)
}

/// Whether the ranges might give more hosts than a case has time for. Ranges far past the limit do not count, since
/// they are refused at once.
fn may_be_millions(text: &str) -> bool {
    let is_large = |digits: &str| (3..19).contains(&digits.trim_start_matches('0').len());
    text.lines().any(|line| {
        let ranges = line.split('[').skip(1).filter_map(|rest| Some(rest.split_once(']')?.0));
        let ranges: Vec<&str> = ranges.filter(|inside| inside.contains(':')).collect();
        let words = || line.split([' ', ',']);
        words().any(|word| word.matches('[').count() > 2 && ranges.len() > 2)
            || ranges
                .iter()
                .flat_map(|inside| inside.split(':'))
                .any(|part| part.bytes().all(|byte| byte.is_ascii_digit()) && is_large(part))
    })
}
