//! The declaration of `cron`.

use sortie_plan::{Arguments as _, Checks, Content, Declaration, Effect, arguments};

use super::schedule::Schedule;
use crate::arguments::Presence;

pub fn declaration() -> Declaration {
    Declaration {
        name: "cron",
        help: "Keep a named job in a crontab, or out of it.",
        known_as: &[],
        arguments: Arguments::declare(),
        check,
        effect: |_| Effect::Idempotent,
        shows_diff: true,
    }
}

arguments! {
    pub struct Arguments {
        /// What the job is called, in a comment above it.
        name: String,
        /// Five fields, such as `30 2 * * *`, or a word such as `@daily`.
        #[argument(known_as(&["minute", "hour", "day", "month", "weekday", "special_time"]))]
        schedule: Option<Schedule>,
        /// One line for `sh`. A `%` needs no backslash.
        #[argument(known_as(&["job"]))]
        command: Option<Content>,
        /// Whom it runs as. The default is the user that the step runs as, or root with `file`.
        user: Option<String>,
        /// A file in /etc/cron.d to keep it in, in place of the user's crontab.
        #[argument(known_as(&["cron_file"]))]
        file: Option<String>,
        /// Whether it should be there. The default is `present`.
        state: Presence = Presence::Present,
    }
}

fn check(step: &mut Checks) {
    Presence::require_if_present(step, &["schedule", "command"]);
}
