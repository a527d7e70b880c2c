//! The keys of a test file.

use crate::shape::Shape::*;
use crate::shape::{Key, Shape, TEXTS, Table, key, required, table};

/// A selector, a list of them, or `[]` for no host.
const HOSTS: Shape = TEXTS;

#[rustfmt::skip]
const SHARED: &[Key] = &[
    key("params", Names(&Any), "The plan's params. A case's win over the file's."),
    key("given", List(&Map(&GIVEN)), "What the hosts do. A later entry wins over an earlier one, and a case's over the file's."),
];

#[rustfmt::skip]
pub(crate) const FILE: Table = table("a test file", &[&[
    required("plan", Text, "The plan, relative to this file."),
    key("inventory", Several(&Either(&[Text, Names(&Any)])), "Paths relative to this file, or inventories written in place. The default is the plan's."),
    required("cases", List(&Map(&CASE)), "Each is one simulated run."),
], SHARED]);

#[rustfmt::skip]
pub(super) const CASE: Table = table("a case", &[&[
    required("name", Text, "What the case shows."),
    key("for_every_failure", Bool, "Repeat the case with each step outside `on_failure`, `always` and `finally` failing in turn."),
    required("expect", Map(&EXPECT), "What must happen."),
], SHARED]);

#[rustfmt::skip]
const ATTEMPT_KEYS: &[Key] = &[
    key("exit_code", Int(0, 255), "The command's exit code. Any other action fails unless it is 0."),
    key("failed", Bool, "The step fails, whatever its `ok_codes`."),
    key("stdout", Text, "What the command prints."),
    key("stderr", Text, "What the command prints on standard error."),
    key("value", Any, "The result's `value`."),
    key("changed", Bool, "Whether the step changes the host."),
    key("duration", Duration, "How long the step takes, in virtual time."),
    key("approved", Bool, "The answer to an `approve` step."),
    key("skipped", Bool, "The step's guard says that it is not needed."),
];

pub(super) const ATTEMPT: Table = table("an attempt", &[ATTEMPT_KEYS]);

#[rustfmt::skip]
pub(super) const GIVEN: Table = table("an entry of `given`", &[&[
    key("step", Text, "A step's id or name. A group stands for its steps."),
    key("hosts", HOSTS, "The hosts that this is about. The default is all."),
    key("item", Int(0, u32::MAX), "Only the item at this position of the step's loop, counting from 0."),
    key("attempts", List(&Map(&ATTEMPT)), "A result for each time that the step runs on a host. The last one repeats."),
    key("unreachable", Bool, "The hosts can't be reached, from the start or from `step` on."),
    key("facts", Names(&Any), "The hosts' facts."),
    key("secrets", Names(&Text), "Values for the plan's secrets."),
], ATTEMPT_KEYS]);

const TEXT_BY_STEP: Shape = Names(&Several(&Either(&[Text, Map(&TEXT)])));

#[rustfmt::skip]
pub(super) const EXPECT: Table = table("`expect`", &[&[
    key("status", Word(&["ok", "failed"]), "How the run ends."),
    key("hosts", Names(&Word(super::HostEnd::NAMES)), "How the hosts of each selector end."),
    key("ran", Names(&HOSTS), "For each step, exactly the hosts that it ran on."),
    key("failed", Names(&HOSTS), "For each step, exactly the hosts that it failed on."),
    key("changed", Names(&HOSTS), "For each step, exactly the hosts that it changed."),
    key("that", Several(&Either(&[Expression, Map(&THAT)])), "Expressions that hold on every host at the end."),
    key("command", TEXT_BY_STEP, "For each step, its rendered command."),
    key("file", TEXT_BY_STEP, "For each `copy` or `template` step, the file that it sends."),
    key("order", List(&Either(&[Text, Map(&TURN)])), "Steps, each of which ends before the next begins."),
    key("most_at_once", Names(&Int(0, u32::MAX)), "For each step, the most hosts that were inside it at once."),
]]);

#[rustfmt::skip]
pub(super) const THAT: Table = table("an entry of `that`", &[&[
    required("that", Expression, "An expression that holds at the end."),
    key("hosts", HOSTS, "The hosts that it holds on. The default is all."),
    key("in", Text, "A group or an included plan. The expression sees its steps, and holds for each host and item that entered it."),
]]);

#[rustfmt::skip]
pub(super) const TEXT: Table = Table { noun: "an expected text", one_of: &["is", "contains", "lacks"], sections: &[&[
    key("hosts", HOSTS, "The hosts that this is about. The default is all that the step ran on."),
    key("is", Text, "The whole text, apart from the newlines at its end."),
    key("contains", Text, "A part of the text."),
    key("lacks", Text, "What the text does not have."),
]]};

#[rustfmt::skip]
pub(super) const TURN: Table = table("an entry of `order`", &[&[
    required("step", Text, "A step's id or name."),
    required("hosts", HOSTS, "The step on these hosts only."),
]]);
