//! The keys at the top of a plan file.

use super::step::{FLOW, GUARDS, HANDLERS, LABELS, LIMITS, SETTINGS};
use crate::arg::Unreachable;
use crate::shape::Shape::*;
use crate::shape::{Key, TEXTS, Table, key, required, table};
use crate::{CatchUp, ChatFormat, Occasion, Overlap, ParamKind};

/// The newest `format` that this release reads.
pub(crate) const FORMAT: u32 = 1;

/// Keys with this prefix are ignored at the top of a file, and may hold anchors.
pub(crate) const EXTENSION_PREFIX: &str = "x-";

pub(crate) const PLAN: Table =
    table("a plan", &[HEADER, LABELS, FLOW, LIMITS, GUARDS, SETTINGS, HANDLERS]);

#[rustfmt::skip]
pub(crate) const HEADER: &[Key] = &[
    key("description", Text, "One line, shown in lists and by `sortie run PLAN --help`."),
    key("format", Int(1, FORMAT), "The version of the plan language."),
    key("params", Names(&Either(&[Map(&PARAM), Text, List(&Any)])), "The values that a run is given, as `name=value`."),
    key("vars", Names(&Any), "Named values. Their templates are evaluated for each host, on first use."),
    key("defaults", Either(&[Names(&Any), TEXTS]), "Values for `host.vars` that the inventory overrides: a map, or paths of YAML files relative to this file."),
    key("secrets", Names(&Map(&SECRET)), "Values that are read on the controller and masked in all output."),
    key("inventory", Either(&[Names(&Any), TEXTS]), "Paths relative to this file, or an inventory written in place. `-i` and `-H` replace it."),
    key("unreachable", Word(Unreachable::NAMES), "What becomes of a host that can't be reached at first contact. The default is `fail`."),
    required("steps", Steps, "What the plan does."),
    key("outputs", Names(&Any), "The plan's result, for each host."),
    key("finally", Steps, "Steps that run once on the controller, however the run ended."),
    key("schedule", Several(&Map(&SCHEDULE)), "When `sortie schedule run` starts the plan."),
    key("notify", Several(&Map(&NOTIFY)), "Who is told how a run ended."),
];

#[rustfmt::skip]
pub(crate) const PARAM: Table = table("a param", &[&[
    key("type", Word(ParamKind::NAMES), "Without it, the type of the default, or else `string`."),
    key("default", Any, "Without it, the param is required."),
    key("description", Text, "Shown by `sortie run PLAN --help`."),
    key("choices", List(&Text), "The only values allowed."),
]]);

#[rustfmt::skip]
pub(crate) const SECRET: Table = Table { noun: "a secret", one_of: &["env", "file", "command", "age"], sections: &[&[
    key("env", Text, "The environment variable that holds it."),
    key("file", Text, "The file that holds it."),
    key("command", Text, "A command that prints it."),
    key("age", Text, "The age-encrypted file that holds it."),
]]};

#[rustfmt::skip]
pub(crate) const SCHEDULE: Table = Table { noun: "a schedule", one_of: &["cron", "every"], sections: &[&[
    key("cron", Text, "Five fields as in a crontab, or a name such as `@daily`."),
    key("every", Duration, "The time between firings."),
    key("timezone", Text, "An IANA name, such as `Europe/Berlin`. The default is UTC."),
    key("overlap", Word(Overlap::NAMES), "What a firing does while the last run is going. The default is `skip`."),
    key("catch_up", Word(CatchUp::NAMES), "Which missed firings are made up for. The default is `none`."),
    key("jitter", Duration, "Start up to this much later."),
    key("params", Names(&Any), "The params of these runs."),
    key("dry_run", Bool, "Change nothing, and report drift."),
]]};

#[rustfmt::skip]
pub(crate) const NOTIFY: Table = Table { noun: "a notification", one_of: &["webhook", "run"], sections: &[&[
    key("when", Several(&Word(Occasion::NAMES)), "The default is `[failure, recovery]`."),
    key("webhook", Text, "The URL to post JSON to."),
    key("format", Word(ChatFormat::NAMES), "The chat service that the webhook belongs to. Without it, the body is sortie's own."),
    key("run", Text, "A script to run on the controller."),
]]};
