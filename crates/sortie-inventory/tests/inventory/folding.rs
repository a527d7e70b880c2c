//! Folding, on seeded choices of hosts.

use std::collections::BTreeSet;

use fastrand::Rng;
use sortie_inventory::fold;

use crate::support::{load, select};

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
