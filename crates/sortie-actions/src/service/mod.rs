//! `service`, with systemd, OpenRC or SysV.

pub mod arguments;
#[cfg(test)]
mod tests;

use sortie_syntax::shell::{quote, quote_all};

use crate::action::{Change, Prepared, StateAction, expect_no_change};
use crate::commands::Commands;
use crate::context::CompareContext;
use crate::error::ActionError;
use crate::probe::{Answer, Probe};
use crate::step::StepContext;
use arguments::{Arguments, ServiceState};

const FUNCTIONS: &str = include_str!("probe.sh");

pub(crate) fn prepare(service: Arguments, _: &StepContext) -> Prepared {
    let name = &service.name;
    // systemctl would treat a pattern as every unit that it matches.
    let is_odd = |c: char| c.is_whitespace() || "/*?[".contains(c);
    if name.is_empty() || name.starts_with(['-', '.']) || name.contains(is_odd) {
        return Err(ActionError::new(format!("`{name}` is not the name of a service")));
    }
    let runs = service.state.is_some() && !service.stops();
    if service.masked == Some(true) && (runs || service.enabled == Some(true)) {
        return Err(ActionError::new("a service that is masked can't be started or enabled"));
    }
    Ok(Box::new(service))
}

impl StateAction for Arguments {
    fn probe(&self) -> Option<Probe> {
        // Only `started` does nothing to a running service, so only it must be sure that the service stays up.
        let watches_long = self.state == Some(ServiceState::Started);
        Some(self.probe_with(if watches_long {
            "current_state_long_watch"
        } else {
            "current_state"
        }))
    }

    fn compare(&self, answer: &Answer, _: &CompareContext) -> Result<Option<Change>, ActionError> {
        // A unit goes on running when its file is removed.
        let is_left_over = answer.has("unit") && answer.text("state") != "stopped";
        if self.masked.is_some() && answer.text("manager") != "systemd" {
            return Err(ActionError::new("`masked` needs systemd, which is not running"));
        }
        // A mask keeps a package from starting its service, so it may come before the unit.
        let needs_no_unit = self.masked == Some(true) || (self.state, self.enabled) == (None, None);
        if answer.has("missing") && !(is_left_over && self.stops()) && !needs_no_unit {
            let error = missing(&self.name, answer);
            return Err(match self.stops() {
                true => error.help("if it may be gone, guard the step with `only_if`"),
                false => error,
            });
        }
        self.change(self.state, answer)
    }

    fn check_probe(&self, before: Option<&Answer>) -> Option<Probe> {
        // After a crash loop, two seconds of running prove little.
        let was_crashing = match &*before.map(|before| before.text("state")).unwrap_or_default() {
            // The service may have been waiting for its next restart.
            "between" => self.state == Some(ServiceState::Started),
            state => state == "restarting",
        };
        Some(self.probe_with(match was_crashing {
            _ if self.stops() => "after_stop",
            true => "after_start_long_watch",
            false => "after_start",
        }))
    }

    fn check(&self, answer: &Answer, _: &CompareContext) -> Result<(), ActionError> {
        if self.state.is_none() || self.stops() {
            return expect_no_change(self.change(self.state, answer)?);
        }
        let fault = match (&*answer.text("state"), &*answer.text("manager")) {
            ("running" | "done", _) => return expect_no_change(self.change(None, answer)?),
            _ if answer.has("skipped") => "did not start: a condition of its unit is not met",
            ("restarting", _) => "does not stay up: it keeps being restarted",
            _ if answer.has("succeeded") => {
                let message = format!("{} did not stay up: it ended without an error", self.name);
                return Err(ActionError::new(message).help(
                    "if it is a job, give its unit `Type=oneshot`, or use `run: systemctl start NAME`",
                ));
            }
            (_, "sysv") => "did not stay up: its `status` says that it is not running",
            _ => "did not stay up: it is not running",
        };
        Err(ActionError::new(format!("{} {fault}", self.name)))
    }

    fn log_probe(&self) -> Option<Probe> {
        Some(Probe::new(format!("{FUNCTIONS}log {}", quote(&self.name))))
    }
}

impl Arguments {
    fn stops(&self) -> bool {
        self.state == Some(ServiceState::Stopped)
    }

    /// `how` is the function of probe.sh that finds the state.
    fn probe_with(&self, how: &str) -> Probe {
        let how = if self.state.is_some() { how } else { "" };
        let (name, asks_boot) = (quote(&self.name), self.enabled.is_some());
        Probe::after([FUNCTIONS.into()], format!("probe {name} {asks_boot} '{how}'"))
    }

    fn change(
        &self,
        state: Option<ServiceState>,
        answer: &Answer,
    ) -> Result<Option<Change>, ActionError> {
        let (name, mut commands) = (self.name.as_str(), Commands::default());
        let verb = state.and_then(|state| verb(state, &answer.text("state")));
        let starts = verb.is_some_and(|verb| verb != "stop");
        if answer.has("masked") && self.masked == Some(false) {
            commands.add(format!("unmask {name}"), [quote_all(["systemctl", "unmask", name])]);
        } else if answer.has("masked") && (starts || self.enabled == Some(true)) {
            return Err(
                ActionError::new(format!("{name} is masked")).help("`masked: false` lets it start")
            );
        }
        // A changed unit file may have gained an `ExecReload=`.
        if verb == Some("reload") && answer.has("no-reload") && !answer.has("stale") {
            return Err(ActionError::new(format!("{name} can't be reloaded"))
                .help("use `state: restarted`, or give its unit an `ExecReload=`"));
        }
        // An indirect unit has an answer for each unit that it stands for.
        let differs = |&enabled: &bool| answer.texts("boot").any(|boot| enabled != (boot == "yes"));
        if let Some(enabled) = self.enabled.filter(differs) {
            let verb = if enabled { "enable" } else { "disable" };
            commands.add(format!("{verb} {name}"), boot_commands(name, verb, answer)?);
        }
        // A socket would start the service again, and a service may need the socket that a stop closed.
        let (socket_verb, sockets) = match verb {
            _ if state == Some(ServiceState::Stopped) => {
                ("stop", answer.texts("listening").collect())
            }
            Some(_) if answer.text("state") == "stopped" => {
                ("start", answer.texts("closed").collect())
            }
            _ => ("", Vec::new()),
        };
        for socket in sockets {
            commands.add(
                format!("{socket_verb} {socket}"),
                control_commands(&socket, socket_verb, answer),
            );
        }
        if let Some(verb) = verb {
            commands.add(format!("{verb} {name}"), control_commands(name, verb, answer));
        }
        if self.masked == Some(true) && !answer.has("masked") {
            commands.add(format!("mask {name}"), [quote_all(["systemctl", "mask", name])]);
        }
        if answer.has("stale") {
            commands.prepend("systemctl daemon-reload");
        }
        Ok(Change::of_commands(commands))
    }
}

fn missing(name: &str, answer: &Answer) -> ActionError {
    let manager = match &*answer.text("manager") {
        "systemd" => "systemd knows no such unit",
        "openrc" => "OpenRC knows no such service",
        _ => "neither systemd nor OpenRC is running, and /etc/init.d has no such script",
    };
    ActionError::new(format!("there is no service `{name}`: {manager}"))
}

fn verb(wanted: ServiceState, state: &str) -> Option<&'static str> {
    match (wanted, state) {
        (ServiceState::Started, "running") | (ServiceState::Stopped, "stopped") => None,
        (ServiceState::Stopped, _) => Some("stop"),
        (ServiceState::Reloaded, "running") => Some("reload"),
        // The manager considers a crashed service started, and so would ignore `start`.
        (ServiceState::Restarted, _) | (_, "crashed" | "restarting") => Some("restart"),
        (ServiceState::Started | ServiceState::Reloaded, _) => Some("start"),
    }
}

fn control_commands(name: &str, verb: &str, answer: &Answer) -> Vec<String> {
    match &*answer.text("manager") {
        // The start limit would refuse a unit that has just failed a few times, or been restarted.
        // `reset-failed` itself fails for a unit that is not loaded.
        "systemd" if verb.ends_with("start") => vec![
            format!("{} 2>/dev/null || :", quote_all(["systemctl", "reset-failed", name])),
            quote_all(["systemctl", verb, name]),
        ],
        "systemd" => vec![quote_all(["systemctl", verb, name])],
        "openrc" => vec![quote_all(["rc-service", name, verb])],
        _ if answer.has("service") => vec![quote_all(["service", name, verb])],
        _ => vec![quote_all([&format!("/etc/init.d/{name}"), verb])],
    }
}

fn boot_commands(name: &str, verb: &str, answer: &Answer) -> Result<Vec<String>, ActionError> {
    let enable = verb == "enable";
    Ok(match &*answer.text("manager") {
        "systemd" if answer.has("static") => {
            let help = match &*answer.text("starter") {
                "" => "add one with `WantedBy=multi-user.target`, or enable its timer or socket"
                    .into(),
                starter => format!("it is started by {starter}: disable that, or mask {name}"),
            };
            let message = format!("can't {verb} {name}: its unit has no [Install] section");
            return Err(ActionError::new(message).help(help));
        }
        "systemd" => vec![quote_all(["systemctl", verb, &answer.text("unit")])],
        "openrc" if enable => vec![quote_all(["rc-update", "add", name, "default"])],
        "openrc" => answer
            .texts("runlevel")
            .map(|level| quote_all(["rc-update", "del", name, &level]))
            .collect(),
        // `defaults` makes the links of a script that has none, and leaves any others as they are.
        _ if answer.has("update-rc.d") => {
            ["defaults", verb].map(|verb| quote_all(["update-rc.d", name, verb])).into()
        }
        _ if answer.has("chkconfig") => {
            vec![
                quote_all(["chkconfig", "--add", name]),
                quote_all(["chkconfig", name, if enable { "on" } else { "off" }]),
            ]
        }
        _ => {
            return Err(ActionError::new(format!(
                "can't {verb} {name}: the host has neither update-rc.d nor chkconfig"
            )));
        }
    })
}
