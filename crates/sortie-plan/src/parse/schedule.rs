//! `schedule` and `notify`.

use croner::parser::{CronParser, FixedTimeRule, Seconds, Year};
use jiff::tz::TimeZone;
use sortie_syntax::Diagnostic;
use sortie_syntax::yaml::Node;

use super::Parser;
use crate::arg::Period;
use crate::keys::header::{NOTIFY, SCHEDULE};
use crate::reader::{Fields, entries, first_line, several};
use crate::uses::Role;
use crate::{CatchUp, Given, Notify, Occasion, Overlap, Recipient, Schedule, When};

impl Parser<'_, '_> {
    pub(super) fn schedules(&mut self, list: Option<&Node>) {
        for node in several(list) {
            let Some(fields) = self.reader.fields(node, &SCHEDULE) else { continue };
            let params = self.scheduled_params(&fields);
            let reader = &mut self.reader;
            let every = reader.literal(fields.get("every")).map(|Period(time)| When::Every(time));
            let cron = fields.get("cron").and_then(|node| reader.ok(cron(node)));
            let timezone = fields.get("timezone").and_then(|node| reader.ok(timezone(node)));
            let overlap = reader.literal(fields.get("overlap")).unwrap_or(Overlap::Skip);
            let catch_up = reader.literal(fields.get("catch_up")).unwrap_or(CatchUp::None);
            let jitter = reader.literal(fields.get("jitter")).unwrap_or_default();
            let dry_run = reader.literal(fields.get("dry_run")).unwrap_or(false);
            self.plan.schedule.extend(cron.or(every).map(|when| Schedule {
                when,
                timezone: timezone.unwrap_or(TimeZone::UTC),
                overlap,
                catch_up,
                jitter,
                params,
                dry_run,
                span: node.span.clone(),
            }));
        }
    }

    fn scheduled_params(&mut self, fields: &Fields) -> Vec<(String, Given)> {
        let declared = &self.plan.params;
        let given = fields.get("params");
        self.reader.check_param_names(declared, given, &first_line(&fields.node.span), "params");
        let typed = entries(given).filter_map(|entry| {
            let value =
                self.reader.param_value(declared.get(entry.name)?, entry.name, entry.value)?;
            Some((entry.name.to_owned(), Given::Typed(value)))
        });
        typed.collect()
    }

    pub(super) fn notifications(&mut self, list: Option<&Node>) {
        let reader = &mut self.reader;
        for node in several(list) {
            let Some(fields) = reader.fields(node, &NOTIFY) else { continue };
            let when = match fields.get("when") {
                None => vec![Occasion::Failure, Occasion::Recovery],
                list => reader.literals(list),
            };
            let webhook = reader.text(fields.get("webhook"), Role::Notify).map(Recipient::Webhook);
            let run = reader.script(fields.get("run"), Role::Notify).map(Recipient::Run);
            let format = reader.literal(fields.get("format"));
            reader.only_with(&fields, "format", &["webhook"]);
            let span = node.span.clone();
            self.plan.notify.extend(webhook.or(run).map(|to| Notify { when, to, format, span }));
        }
    }
}

const CRON_FIELDS: [&str; 5] = [
    "a minute from 0 to 59",
    "an hour from 0 to 23",
    "a day from 1 to 31",
    "a month from 1 to 12, or jan to dec",
    "a weekday from 0 to 7, or sun to sat",
];

fn cron(node: &Node) -> Result<When, Diagnostic> {
    let text = node.as_str().unwrap_or_default().trim();
    let invalid = |cause: String| {
        Diagnostic::error("plan::invalid_cron", format!("bad cron expression: {cause}"))
            .at(&node.span, "")
            .help("the fields are minute, hour, day of month, month and weekday: `30 2 * * 1-5`")
    };
    let text = if text == "@midnight" { "@daily" } else { text };
    let fields: Vec<&str> = text.split_whitespace().collect();
    // As in a crontab: either day field may match, unless one of them begins with a star.
    let both_days = match fields[..] {
        [_, _, day, _, weekday] => day.starts_with('*') || weekday.starts_with('*'),
        ["@yearly" | "@annually" | "@monthly" | "@weekly" | "@daily" | "@hourly"] => false,
        [name] if name.starts_with('@') => return Err(invalid(format!("`{name}` is not a time"))),
        _ => return Err(invalid(format!("it needs 5 fields, and has {}", fields.len()))),
    };
    let parser = CronParser::builder()
        .seconds(Seconds::Disallowed)
        .year(Year::Disallowed)
        .sloppy_ranges(true)
        .dom_and_dow(both_days)
        .fixed_time_rule(FixedTimeRule::NoWildcard)
        .build();
    let cron = parser.parse(text).map_err(|error| {
        let fails_alone = |&(position, field): &(usize, &&str)| {
            let mut alone = ["*"; 5];
            alone[position] = field;
            parser.parse(&alone.join(" ")).is_err()
        };
        invalid(match fields.iter().enumerate().find(fails_alone) {
            Some((position, field)) => format!("`{field}` is not {}", CRON_FIELDS[position]),
            None => error.to_string(),
        })
    })?;
    let start = jiff::civil::date(2000, 1, 1).at(0, 0, 0, 0);
    if cron.find_next_occurrence(&start, true).is_err() {
        return Err(invalid("no date matches it".to_owned()));
    }
    Ok(When::Cron { text: text.to_owned(), cron: Box::new(cron) })
}

fn timezone(node: &Node) -> Result<TimeZone, Diagnostic> {
    let name = node.as_str().unwrap_or_default();
    TimeZone::get(name).map_err(|_| {
        let known: Vec<String> = jiff::tz::db().available().map(|zone| zone.to_string()).collect();
        let help = if known.is_empty() {
            "this machine has no time zone database: install the package tzdata"
        } else {
            "write an IANA name, such as `Europe/Berlin` or `America/New_York`"
        };
        Diagnostic::error("plan::unknown_timezone", format!("there is no time zone `{name}`"))
            .at(&node.span, "")
            .help(help)
            .suggesting(name, known.iter().map(String::as_str))
    })
}
