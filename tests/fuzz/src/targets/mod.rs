//! A module for each parser.

mod action;
mod ansible;
mod batch;
mod inventory;
mod journal_url;
mod known_hosts;
mod replies;
mod selector;
mod ssh_config;
mod template;
mod test_file;
mod yaml;

use crate::Target;

/// Lists the targets, and makes a seeded test of each with the given number of cases.
macro_rules! targets {
    ($($name:ident: $target:path, $cases:literal;)*) => {
        pub const TARGETS: &[Target] = &[$($target),*];

        #[cfg(test)]
        mod holds_for_seeded_inputs {
            use super::*;

            fn setting<T: std::str::FromStr<Err: std::fmt::Debug>>(name: &str, default: T) -> T {
                std::env::var(name).map_or(default, |text| text.parse().expect(name))
            }

            $(#[test]
            fn $name() {
                let cases = setting("SORTIE_FUZZ_CASES", $cases);
                crate::try_mutations(&$target, cases, setting("SORTIE_FUZZ_SEED", 1));
            })*
        }
    };
}

targets! {
    yaml: yaml::YAML, 4000;
    ini: inventory::INI, 3000;
    groups: inventory::GROUPS, 2000;
    ranges: inventory::RANGES, 4000;
    selector: selector::SELECTOR, 6000;
    script: template::SCRIPT, 5000;
    expression: template::EXPRESSION, 5000;
    ansible_template: ansible::TEMPLATE, 4000;
    vault: ansible::VAULT, 1000;
    ssh_config: ssh_config::SSH_CONFIG, 2000;
    known_hosts: known_hosts::KNOWN_HOSTS, 5000;
    replies: replies::REPLIES, 3000;
    action: action::ACTION, 4000;
    batch: batch::BATCH, 4000;
    journal_url: journal_url::JOURNAL_URL, 3000;
    test_file: test_file::TEST_FILE, 3000;
}
