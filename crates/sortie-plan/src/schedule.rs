//! When a plan runs by itself, and who is told.

use std::time::Duration;

use sortie_syntax::{Script, Span, Text};

use crate::Given;
use crate::words;

#[derive(Clone, Debug)]
pub struct Schedule {
    pub when: When,
    pub timezone: jiff::tz::TimeZone,
    pub overlap: Overlap,
    pub catch_up: CatchUp,
    pub jitter: Duration,
    pub params: Vec<(String, Given)>,
    pub dry_run: bool,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub enum When {
    Cron { text: String, cron: Box<croner::Cron> },
    Every(Duration),
}

words!(
    /// What a firing does while the last run is still going.
    pub Overlap { Skip = "skip", Queue = "queue", Replace = "replace" }
);
words!(
    /// Which missed firings are run late.
    pub CatchUp { None = "none", Last = "last" }
);
words!(pub Occasion {
    Failure = "failure",
    Recovery = "recovery",
    Success = "success",
    Change = "change",
    Skipped = "skipped",
});
words!(
    /// A service whose webhooks take a body of their own.
    pub ChatFormat { Slack = "slack", Discord = "discord", Teams = "teams" }
);

#[derive(Clone, Debug)]
pub struct Notify {
    pub when: Vec<Occasion>,
    pub to: Recipient,
    pub format: Option<ChatFormat>,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub enum Recipient {
    Webhook(Text),
    Run(Script),
}
