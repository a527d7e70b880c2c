//! Seeded property tests.

use std::collections::BTreeSet;

use fastrand::Rng;
use sortie_inventory::{InventorySource, Selector, fold};

use crate::support::{listing, load, load_source, select};

fn babble(random: &mut Rng, pieces: &[&str], most: usize) -> String {
    (0..random.usize(1..most)).map(|_| *random.choice(pieces).unwrap()).collect()
}

/// Loads text in any format, and reads all that there is to read. Returns whether it loaded.
fn exercise(source: InventorySource) -> bool {
    match load_source(source) {
        Ok(inventory) => {
            assert_eq!(listing(&inventory).as_object().unwrap().len(), inventory.all().len());
            for &host in inventory.all() {
                assert_eq!(inventory.find(inventory.name(host)), Some(host));
                assert!(!inventory.connection(host).is_ok_and(|vars| vars.port == Some(0)));
            }
            true
        }
        Err(errors) => {
            assert!(errors.has_errors());
            false
        }
    }
}

fn assert_both_outcomes(pieces: &[&str], source: impl Fn(String) -> InventorySource) {
    let mut random = Rng::with_seed(3);
    let loaded = (0..4000).filter(|_| exercise(source(babble(&mut random, pieces, 10)))).count();
    assert!((40..3960).contains(&loaded), "{loaded} loaded, so the inputs test little");
}

#[test]
fn random_ini_loads_or_is_refused() {
    let pieces = [
        "[a]\n",
        "[a:vars]\n",
        "[b:children]\n",
        "a\n",
        "b\n",
        "h",
        "é",
        " v=",
        "v=",
        " ",
        "\n",
        "[",
        "]",
        ":",
        "'",
        "\"",
        "\\",
        "#",
        "1",
        "=",
        "\u{A0}",
        "\t",
        "@",
    ];
    assert_both_outcomes(&pieces, |text| InventorySource::Value(text.into()));
}

#[test]
fn random_python_literals_load_or_are_refused() {
    let pieces = [
        "[", "]", "{", "}", "(", ")", ",", ":", "'", "\"", "\\", "x", "u", "0", "9", ".", "e", "-",
        "_", "é", "r", "None", "\n",
    ];
    assert_both_outcomes(&pieces, |text| {
        InventorySource::Value(format!("h\n[all:vars]\nv={text}").into())
    });
}

#[test]
fn random_yaml_loads_or_is_refused() {
    let pieces = [
        "{hosts: ",
        "{children: ",
        "{vars: ",
        "{a: ",
        "{all: ",
        "[a]",
        "1:1",
        "0x_",
        "~",
        "}",
        "}}",
        ", b: ",
        "!vault ",
    ];
    assert_both_outcomes(&pieces, |text| InventorySource::Value(format!("a: {text}}}").into()));
}

#[test]
fn random_host_lists_load_or_are_refused() {
    let pieces =
        ["a", "é", "0", "2", "[", "]", ":", "::", "[1:3]", "[a:c]", "@", ",", ".", "-", "%", " "];
    assert_both_outcomes(&pieces, InventorySource::Hosts);
}

#[test]
fn a_random_selector_and_its_negation_split_the_fleet() {
    let inventory = load("[a]\nh1 v=1\nh2 v=é\n[b]\nh2\nh3\n").unwrap();
    let pieces = [
        "a", "b", "h1", "h*", "v", "=", "!=", ">", "1", "é", " and ", " or ", "not ", "!", "&",
        ":", ",", "(", ")", "[", "]", "[0]", "[-1:]", "/", "~", "'", "\\", " ", "-", "::",
    ];
    let mut random = Rng::with_seed(4);
    let mut valid = 0;
    for _ in 0..20_000 {
        let Ok(selector) = Selector::parse(&babble(&mut random, &pieces, 7), None) else {
            continue;
        };
        let Ok(selection) = selector.select(&inventory) else { continue };
        let mut both =
            [selection.hosts, selector.negated().select(&inventory).unwrap().hosts].concat();
        both.sort();
        assert_eq!(both, inventory.all(), "{selector}");
        valid += 1;
    }
    assert!(valid > 300);
}

#[test]
fn folded_names_select_the_same_hosts() {
    let inventory = load("w[0:30]\nw[00:09]\nw[001:012]\nr[1:3]n[8:11].x\nplain").unwrap();
    let mut random = Rng::with_seed(5);
    for _ in 0..200 {
        let share = random.u8(2..);
        let chosen = inventory
            .all()
            .iter()
            .filter(|_| random.u8(..) < share)
            .map(|&host| inventory.name(host));
        let chosen: BTreeSet<&str> = chosen.chain(["plain"]).collect();
        assert_eq!(
            select(&inventory, &fold(&chosen)).unwrap().split(' ').collect::<BTreeSet<_>>(),
            chosen
        );
    }
}
