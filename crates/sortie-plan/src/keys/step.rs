//! The keys of a step, in sections by the steps that take them.

use crate::Parse;
use crate::shape::Shape::{self, *};
use crate::shape::{COUNT, FLAG, HOSTS, Key, TEXTS, TIME, Table, key, required, table};

pub(crate) fn with_actions(actions: &'static [Key]) -> Table {
    let sections = vec![
        STEP_ONLY, LABELS, FLOW, LIMITS, GUARDS, SETTINGS, HANDLERS, actions, COMMAND, INCLUDE,
    ];
    table("a step", sections.leak())
}

/// The plan itself does not take these keys.
#[rustfmt::skip]
pub(crate) const STEP_ONLY: &[Key] = &[
    key("id", Identifier, "Unique in this file. Templates read the result as `steps.ID`."),
    key("needs", Several(&Identifier), "The ids of the steps of this list to wait for. The default is the step above; `[]` starts with the group."),
    key("barrier", Bool, "Wait until every host has arrived."),
    key("once", Bool, "The first host to get here runs it. The others wait, and share its result."),
    key("vars", Names(&Any), "Named values for this step, and for the steps inside it."),
];

#[rustfmt::skip]
pub(crate) const LABELS: &[Key] = &[
    key("name", Text, "What people see. A `{{ }}` in it is filled in if params, vars or an item decide it."),
    key("tags", TEXTS, "Words that `--tags` selects by."),
    key("targets", TEXTS, "The hosts to run on: a selector, or a list of them. Steps inherit it."),
];

#[rustfmt::skip]
pub(crate) const FLOW: &[Key] = &[
    key("if", Expression, "Skip unless this expression is true."),
    key("foreach", Either(&[Expression, List(&Any), Names(&Any)]), "Run once for each item of a list or a map."),
    key("as", Identifier, "What templates call the item. The default is `item`."),
    key("parallel", COUNT, "How many items run at once on a host. The default is 1."),
    key("retry", Either(&[COUNT, Map(&RETRY)]), "How many attempts to make, and how."),
    key("timeout", TIME, "How long one attempt may take."),
    key("idempotent", Bool, "It is safe to start again when its outcome is unknown."),
    key("sensitive", Bool, "Its output is a secret."),
];

#[rustfmt::skip]
pub(crate) const LIMITS: &[Key] = &[
    key("concurrency", Several(&WINDOW_SHAPE), "How many hosts may be inside at once. Every limit in a list holds."),
    key("batches", Either(&[Map(&BATCHES), Several(&HOSTS)]), "The size of each batch of hosts, of which the last repeats; or `{per: EXPR}`."),
    key("pause", TIME, "How long to wait between batches."),
    key("busy", Text, "A command that exits 0 on a host that is working for someone else, which then uses up a slot."),
    key("lock", Either(&[Text, Map(&LOCK)]), "A name to hold on the host against other runs."),
    key("patience", TIME, "How long to wait for `busy` or `lock`. The default is 30m."),
    key("splay", TIME, "Wait up to this long before taking a slot, a stable share for each host."),
    key("max_failures", HOSTS, "How many hosts may fail before the run winds down."),
    key("allow_failure", FLAG, "A host that fails here goes on, and is not counted."),
];

#[rustfmt::skip]
pub(crate) const GUARDS: &[Key] = &[
    key("creates", Text, "Skip if this path exists on the host."),
    key("unless", Text, "Skip if this command succeeds."),
    key("only_if", Text, "Skip if this command fails."),
    key("marker", Text, "Skip if this path exists on the host, and create it after success."),
];

#[rustfmt::skip]
pub(crate) const SETTINGS: &[Key] = &[
    key("sudo", Text, "Run as root (`true`) or as this user. Inherited."),
    key("env", Templated(&Names(&Any)), "Environment variables. Inherited."),
    key("cwd", Text, "The folder to run in. Inherited."),
    key("shell", Text, "The shell that runs scripts. The default is `sh`. Inherited."),
    key("max_output", Text, "How much of each output stream to keep, such as `8MiB`, up to `512MiB`. Inherited."),
    key("delegate", Text, "A selector for the one host that runs each task in its host's place. Inherited."),
    key("diff", Bool, "`true` shows the diff of a private file too, and `false` shows none. Inherited."),
];

#[rustfmt::skip]
pub(crate) const HANDLERS: &[Key] = &[
    key("on_change", Steps, "Steps that run once on a host that the step or group has changed. They stay due until they succeed."),
    key("on_failure", Steps, "Steps that run on a host where a failure cuts the group short."),
    key("always", Steps, "Steps that run on every host that entered the group, however it ended."),
];

/// Only `run` and `script` take these keys.
#[rustfmt::skip]
pub(crate) const COMMAND: &[Key] = &[
    key("stdin", Text, "What the command reads."),
    key("ok_codes", Several(&Int(0, 255)), "The exit codes that mean success. The default is 0."),
    key("fail_if", Expression, "Fail if this expression, which sees `result`, is true."),
    key("changed_if", Expression, "Report a change only if this expression, which sees `result`, is true."),
    key("parse", Word(Parse::NAMES), "Read the output into the result's `value`."),
    key("read_only", Bool, "It changes nothing, so it also runs in dry runs."),
];

/// Only `plan` takes these keys.
#[rustfmt::skip]
pub(crate) const INCLUDE: &[Key] = &[
    key("with", Names(&Any), "The included plan's params."),
    key("inventory", Any, "An expression that gives the hosts to run the included plan on."),
];

const WINDOW_SHAPE: Shape = Either(&[HOSTS, Map(&WINDOW)]);

#[rustfmt::skip]
pub(crate) const WINDOW: Table = table("a `concurrency` limit", &[&[
    required("max", HOSTS, "How many hosts at once."),
    key("per", Expression, "Count hosts apart by the value of this expression."),
]]);

#[rustfmt::skip]
pub(crate) const BATCHES: Table = table("`batches`", &[&[
    required("per", Expression, "The hosts for which this expression has the same value form a batch."),
]]);

#[rustfmt::skip]
pub(crate) const LOCK: Table = table("`lock`", &[&[
    required("name", Text, "The lock's name."),
    key("host", Text, "A selector for the one host that holds the lock."),
]]);

#[rustfmt::skip]
pub(crate) const RETRY: Table = table("`retry`", &[&[
    key("attempts", COUNT, "How many attempts, with the first. The default is 3."),
    key("delay", TIME, "The wait before the second attempt. The default is 1s."),
    key("backoff", Templated(&Number), "What each delay is multiplied by. The default is 1."),
    key("max_delay", TIME, "The longest delay."),
    key("jitter", Text, "The most that is added to a delay at random: a duration, a percentage, or `true` for 50%."),
    key("if", Expression, "Retry only failures for which this expression, which sees `result`, is true."),
    key("until", Expression, "Retry until this expression, which sees `result`, is true."),
]]);
