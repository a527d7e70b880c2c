//! The actions, and the arguments of each.

use super::Shape::*;
use super::{FLAG, Key, TEXTS, TIME, Table, key, required, table};
use crate::{FileState, PackageState, Presence, ServiceState};

#[rustfmt::skip]
pub(crate) const ALL: &[Key] = &[
    key("run", Either(&[Text, List(&Text)]), "A script that stops at its first failing command, or a list that is an exact argv."),
    key("script", Either(&[Text, Map(&SCRIPT)]), "Run a local file on the host, by its `#!` line."),
    key("copy", Map(&COPY), "Put a file or a folder on the host, if it differs."),
    key("template", Map(&TEMPLATE), "Render a file and put it on the host, if it differs."),
    key("fetch", Map(&FETCH), "Bring a file from the host."),
    key("file", Map(&FILE), "Make or remove a folder, a file or a link, and set its attributes."),
    key("line", Map(&LINE), "Keep a line in a file, or out of it."),
    key("package", Either(&[Map(&PACKAGE), TEXTS]), "Install, upgrade or remove packages, with apt, dnf or apk."),
    key("service", Map(&SERVICE), "Start, stop or enable a service, with systemd, OpenRC or SysV."),
    key("user", Map(&USER), "Make, change or remove an account."),
    key("authorized_key", Map(&AUTHORIZED_KEY), "Let an SSH key log in, or stop it."),
    key("wait", Either(&[TIME, Map(&WAIT)]), "Wait for a time, a port, a URL, a path or SSH."),
    key("ping", Switch, "Prove the connection."),
    key("reconnect", Switch, "Log in afresh."),
    key("reboot", Either(&[Switch, Map(&REBOOT)]), "Reboot the host and wait until it is back."),
    key("print", Any, "Show a value."),
    key("assert", Either(&[Map(&ASSERT), Several(&Expression)]), "Fail unless expressions are true."),
    key("approve", Text, "Ask a person this question, once for the run."),
    key("steps", Steps, "A group of steps."),
    key("plan", Text, "The path of another plan file, to run as a group."),
];

#[rustfmt::skip]
pub(crate) const SCRIPT: Table = table("`script`", &[&[
    required("src", Text, "The local file. It is not a template."),
    key("args", TEXTS, "Its arguments, one for each item."),
]]);

#[rustfmt::skip]
const ATTRIBUTES: &[Key] = &[
    key("mode", Text, "Permission bits, in octal."),
    key("owner", Text, "The user who owns it."),
    key("group", Text, "The group that owns it."),
];

#[rustfmt::skip]
const UPLOAD: &[Key] = &[
    key("src", Text, "The local path, relative to this file."),
    key("content", Text, "The file's text."),
    required("dest", Text, "The path on the host."),
    key("validate", Text, "A command that must accept the new file, `%s`, before it replaces the old."),
    key("backup", FLAG, "Keep a copy of the file that is replaced."),
];

#[rustfmt::skip]
const FOLDER: &[Key] = &[
    key("exclude", TEXTS, "Globs for the files of a folder to leave out."),
    key("delete", FLAG, "Remove the files under `dest` that the folder lacks."),
];

pub(crate) const COPY: Table =
    Table { noun: "`copy`", sections: &[UPLOAD, ATTRIBUTES, FOLDER], one_of: &["src", "content"] };

pub(crate) const TEMPLATE: Table =
    Table { noun: "`template`", sections: &[UPLOAD, ATTRIBUTES], one_of: &["src", "content"] };

#[rustfmt::skip]
pub(crate) const FETCH: Table = table("`fetch`", &[&[
    required("src", Text, "The path on the host."),
    required("dest", Text, "The local folder. Each host's file goes under `dest/HOST/`."),
]]);

#[rustfmt::skip]
pub(crate) const FILE: Table = table("`file`", &[&[
    required("path", Text, "The path on the host."),
    key("state", Templated(&Word(FileState::NAMES)), "What should be there."),
    key("target", Text, "What a link points to."),
], ATTRIBUTES]);

const PRESENCE: Key = key(
    "state",
    Templated(&Word(Presence::NAMES)),
    "Whether it should be there. The default is `present`.",
);

#[rustfmt::skip]
pub(crate) const LINE: Table = table("`line`", &[&[
    required("path", Text, "The file on the host."),
    key("line", Text, "The whole line."),
    key("match", Text, "A regular expression for the line to replace or remove."),
    PRESENCE,
]]);

#[rustfmt::skip]
pub(crate) const PACKAGE: Table = table("`package`", &[&[
    key("name", TEXTS, "A package or a list of them; or `*`, with `latest`, for all."),
    key("version", Text, "The exact version to install."),
    key("state", Templated(&Word(PackageState::NAMES)), "The default is `present`."),
    key("update", FLAG, "Refresh the package lists first. It is the default with `latest`."),
]]);

#[rustfmt::skip]
pub(crate) const SERVICE: Table = table("`service`", &[&[
    required("name", Text, "The service."),
    key("state", Templated(&Word(ServiceState::NAMES)), "What to do with it now."),
    key("enabled", FLAG, "Whether it starts at boot."),
]]);

#[rustfmt::skip]
pub(crate) const USER: Table = table("`user`", &[&[
    required("name", Text, "The account."),
    key("groups", TEXTS, "Groups that it belongs to."),
    key("shell", Text, "Its login shell."),
    key("home", Text, "Its home folder."),
    key("system", FLAG, "Create it as a system account."),
    PRESENCE,
]]);

#[rustfmt::skip]
pub(crate) const AUTHORIZED_KEY: Table = table("`authorized_key`", &[&[
    key("user", Text, "The account. The default is the one that the step runs as."),
    required("key", Text, "The public key, as a line of `authorized_keys`."),
    PRESENCE,
]]);

#[rustfmt::skip]
pub(crate) const WAIT: Table = Table { noun: "`wait`", one_of: &["port", "url", "path", "ssh"], sections: &[&[
    key("port", Templated(&Int(1, 65535)), "Wait until this TCP port accepts a connection from the host."),
    key("host", Text, "With `port`: the address to connect to. The default is the host itself."),
    key("url", Text, "Wait until this URL answers the host."),
    key("status", Several(&Templated(&Int(100, 599))), "With `url`: the HTTP statuses to accept."),
    key("path", Text, "Wait until this path exists on the host."),
    key("ssh", Switch, "Wait until the controller can log in."),
]]};

pub(crate) const REBOOT: Table =
    table("`reboot`", &[&[key("command", Text, "The command that reboots the host.")]]);

#[rustfmt::skip]
pub(crate) const ASSERT: Table = table("`assert`", &[&[
    required("that", Several(&Expression), "An expression, or a list of them, that must be true."),
    key("message", Text, "What to say if one is not."),
]]);
