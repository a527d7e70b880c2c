//! Folded names, and reading them back.

use std::collections::BTreeSet;

use fastrand::Rng;
use serde_json::json;
use sortie_inventory::{InventorySource, Selector, fold};
use sortie_syntax::value;

use crate::support::{load, load_source, select};

/// Families of names with two numbers, some of them padded, and with text that is special in selectors.
fn random_names(random: &mut Rng) -> BTreeSet<String> {
    const PLAIN: [&str; 7] = ["", "web", "-", ".", "r", "é", "ops@"];
    #[rustfmt::skip]
    const ODD: [&str; 20] = [
        " ", ",", ":", "::", "*", "?", "[", "]", "{a,b}", "(", "!", "&", "=", "'", "\"", "/", "~", "@", "\\", "not ",
    ];
    let mut names = BTreeSet::from(["not", "or", "2001:db8::1", "fe80::1%eth-0"].map(String::from));
    for _ in 0..6 {
        let [before, middle, after] = [(); 3].map(|()| match random.u8(..6) {
            0 => ODD[random.usize(..ODD.len())],
            _ => PLAIN[random.usize(..PLAIN.len())],
        });
        let (width, first) = (random.usize(..4), random.u32(..100));
        for _ in 0..random.u8(1..30) {
            let (rack, node) = (random.u8(1..3), first + random.u32(..14));
            names.insert(format!("{before}{rack}{middle}{node:0width$}{after}"));
        }
    }
    names.retain(|name| !name.starts_with('-'));
    names
}

#[test]
fn folded_names_select_the_same_hosts() {
    let mut random = Rng::with_seed(5);
    for _ in 0..100 {
        let names = random_names(&mut random);
        let listing = value::from_json(&json!({"all": {"hosts": names}}));
        let inventory = load_source(InventorySource::Value(listing)).unwrap();
        let share = random.u8(64..);
        let mut chosen = inventory.all().to_vec();
        chosen.retain(|_| random.u8(..) <= share);
        let folded = fold(chosen.iter().map(|&host| inventory.name(host)));
        assert!(!folded.starts_with('@'), "`--only` would read a file: {folded}");
        let selector = Selector::parse(&folded, None).unwrap_or_else(|it| panic!("{folded}: {it}"));
        assert_eq!(selector.select(&inventory).map(|it| it.hosts), Ok(chosen), "{folded}");
    }
}

#[test]
fn every_range_in_a_name_counts() {
    let inventory = load("r[1:3]n[1:14]\nrack[a:c]-[08:11].example.org").unwrap();
    let count = |selector| select(&inventory, selector).unwrap().split(' ').count();
    assert_eq!(count("r[1-2]n[1-12]"), 24);
    assert_eq!(count("r[1,3]n[2-3,14]"), 6);
    assert_eq!(count("rack[a-b]-[09-11].example.org"), 6);
    assert_eq!(count("r[0-9]n[1-2]"), 6, "single digits are a glob, which may miss some");
    for (selector, cause) in [
        ("r[3-4]n[1-12]", "no group or host `r4n1`"),
        ("r*n[1-12]", "can't stand beside"),
        ("r[12]n[1-12]", "no group or host `r12n1`"),
        ("r[!1]n[1-12]", "not a range"),
        ("r[1-2]n[1:12].x", "no host matches"),
        ("r[1-40]n[1-40]x[1-40]y[1-40]z[1-40]w[1-40]", "not a range"),
    ] {
        let error = select(&inventory, selector).unwrap_err();
        assert!(error.message.contains(cause), "{selector}: {error}");
    }
}
