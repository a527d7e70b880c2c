//! Selectors: a selector and its negation split the fleet, and filtering agrees with selecting.

use std::sync::{Arc, LazyLock};

use serde_json::json;
use sortie_inventory::{Inventory, InventorySource, LoadOptions, Selector};
use sortie_syntax::{Source, value};

use crate::Target;
use crate::diagnostics::{accepted, check_drawable};

#[rustfmt::skip]
pub const SELECTOR: Target = Target {
    name: "selector",
    check,
    samples: &[
        "a and not (h1 or v=é)", "a:&b:!h3", "b[0], a[-1:], 'h1'[0]", "h*, /^h\\d$/[1:2], ~h[12]", "n>=2 or v!=\"1\" or m.k=/x/",
        "facts.os.family=debian and class=web", "h[1,3], 2001:db8::a",
    ],
    words: &[
        "a", "b", "h1", "h*", "all", "v", "=", "!=", ">", "1", " and ", " or ", "not ", "!", "&", ":", ",", "(", ")", "[", "]", "[0]", "[-1:]",
        "[1-3]", "/", "~", "-", "::", "?", "{", "}", "facts.cpus", "9223372036854775807",
    ],
};

static INVENTORY: LazyLock<Arc<Inventory>> = LazyLock::new(|| {
    let text = "[a]\nh1 v=1 n=2\nh2 v=é m=\"{'k': ['x']}\"\n[b]\nh2\nh3\n2001:db8::a\n[empty]\n";
    let source = InventorySource::Stdin(Source::new("hosts", text));
    Arc::new(Inventory::load(&[source], &LoadOptions::default()).expect("a valid inventory"))
});

fn check(bytes: &[u8]) -> bool {
    let inventory = &*INVENTORY;
    let Some(selector) = accepted(Selector::parse(&String::from_utf8_lossy(bytes), None)) else {
        return false;
    };
    let facts = value::from_json(&json!({"os": {"family": "debian"}, "classes": ["web"]}));
    let facts = |_| Some(facts.clone());
    let Some(mut chosen) = accepted(selector.decide(inventory, &facts)) else { return false };
    if chosen.is_empty() {
        check_drawable(&selector.nothing_selected(inventory));
    }
    let mut possible = selector.select(inventory).expect("facts only narrow it").hosts;
    assert!(chosen.iter().all(|host| possible.contains(host)));

    chosen.retain(|&host| host != inventory.localhost());
    possible.retain(|&host| host != inventory.localhost());
    assert_eq!(selector.filter(inventory, inventory.all()).map(|kept| kept.hosts), Ok(possible));
    chosen.extend(selector.negated().decide(inventory, &facts).expect("the same names"));
    chosen.sort();
    assert_eq!(chosen, inventory.all());
    true
}
