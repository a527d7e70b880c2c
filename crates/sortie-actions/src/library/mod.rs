//! The plans that ship inside the binary, which a step includes as `plan: std:NAME`.

macro_rules! plans {
    ($($name:literal),+ $(,)?) => {
        &[$((concat!("std:", $name), include_str!(concat!($name, ".yaml")))),+]
    };
}

pub(crate) const PLANS: &[(&str, &str)] = plans![
    "alternative",
    "firewalld/rule",
    "hostname",
    "ini",
    "kernel-module",
    "mysql/database",
    "mysql/user",
    "pip",
    "postgres/database",
    "postgres/user",
    "release",
    "timezone",
    "ufw/rule",
];
