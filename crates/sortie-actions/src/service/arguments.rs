//! The declaration of `service`.

use sortie_plan::{Arguments as _, Declaration, Effect, arguments, words};

pub fn declaration() -> Declaration {
    Declaration {
        name: "service",
        help: "Start, stop or enable a service, with systemd, OpenRC or SysV.",
        known_as: &["systemd", "systemd_service"],
        arguments: Arguments::declare(),
        check: |step| step.require_any(&["state", "enabled", "masked"]),
        effect: |_| Effect::Idempotent,
        shows_diff: false,
    }
}

arguments! {
    pub struct Arguments {
        /// The service.
        name: String,
        /// What to do with it now.
        state: Option<ServiceState>,
        /// Whether it starts at boot.
        enabled: Option<bool>,
        /// Whether systemd refuses to start it at all.
        masked: Option<bool>,
    }
}

words!(pub ServiceState {
    Started = "started",
    Stopped = "stopped",
    Restarted = "restarted",
    Reloaded = "reloaded",
});
