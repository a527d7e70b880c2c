//! The built-in actions, and their arguments.

use crate::shape::Shape::*;
use crate::shape::{Key, TEXTS, TIME, Table, key, required, table};

/// The actions that are listed before the state actions.
#[rustfmt::skip]
pub(crate) const COMMANDS: &[Key] = &[
    key("run", Either(&[Text, List(&Text)]), "A script that stops at its first failing command, or a list that is an exact argv."),
    key("script", Either(&[Text, Map(&SCRIPT)]), "Run a local file on the host, by its `#!` line."),
];

/// The actions that are listed after the state actions.
#[rustfmt::skip]
pub(crate) const OTHERS: &[Key] = &[
    key("wait", Either(&[TIME, Map(&WAIT)]), "Wait for a time, a port, a URL, a path, a command or SSH."),
    key("ping", Switch, "Prove the connection."),
    key("reconnect", Switch, "Log in afresh."),
    key("reboot", Either(&[Switch, Map(&REBOOT)]), "Reboot the host and wait until it is back."),
    key("print", Any, "Show a value."),
    key("assert", Either(&[Map(&ASSERT), Several(&Expression)]), "Fail unless expressions are true."),
    key("approve", Either(&[Text, Map(&APPROVE)]), "Ask a person this question, once for the run."),
    key("steps", Steps, "A group of steps."),
    key("plan", Text, "Another plan, to run as a group: its path, which may be a template, `std:NAME` or `LIBRARY:PATH`."),
];

#[rustfmt::skip]
pub(crate) const SCRIPT: Table = table("`script`", &[&[
    required("src", Text, "The local file. It is not a template."),
    key("args", TEXTS, "Its arguments, one for each item."),
]]);

#[rustfmt::skip]
pub(crate) const WAIT: Table = Table { noun: "`wait`", one_of: &["port", "url", "path", "command", "ssh"], sections: &[&[
    key("port", Templated(&Int(1, 65535)), "Wait until this TCP port accepts a connection from the host."),
    key("host", Text, "With `port`: the address to connect to. The default is the host itself."),
    key("url", Text, "Wait until this URL answers the host."),
    key("status", Several(&Templated(&Int(100, 599))), "With `url`: the HTTP statuses to accept."),
    key("path", Text, "Wait until this path exists on the host."),
    key("command", Text, "Wait until this command, which must change nothing, succeeds on the host."),
    key("ssh", Switch, "Wait until the controller can log in."),
]]};

pub(crate) const REBOOT: Table =
    table("`reboot`", &[&[key("command", Text, "The command that reboots the host.")]]);

#[rustfmt::skip]
pub(crate) const ASSERT: Table = table("`assert`", &[&[
    required("that", Several(&Expression), "An expression, or a list of them, that must be true."),
    key("message", Text, "What to say if one is not."),
]]);

#[rustfmt::skip]
pub(crate) const APPROVE: Table = table("`approve`", &[&[
    required("question", Text, "What to ask."),
    key("by", Word(crate::Approver::NAMES), "With `others`, nobody who started or resumed the run may answer. The default is `anyone`."),
]]);
