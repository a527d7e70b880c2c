//! `service`, with systemd, OpenRC or SysV.

use std::sync::atomic::{AtomicBool, Ordering};

use sortie_actions::service::arguments::{Arguments, ServiceState};
use sortie_syntax::shell::quote;

use super::answer::{Answer, words};
use super::remedy::{Goal, Remedy, converge};
use crate::event::Failure;
use crate::executor::{Halt, Task};

const LOOK: &str = include_str!("service.sh");

struct Wanted {
    name: String,
    state: Option<ServiceState>,
    enabled: Option<bool>,
    /// It was found in a crash loop, so two seconds after a restart prove little.
    was_looping: AtomicBool,
}

pub(super) async fn perform(task: &mut Task, service: Arguments) -> Result<(), Halt> {
    let Arguments { name, state, enabled } = service;
    // systemctl would take a pattern for every unit that it matches.
    let is_odd = |c: char| c.is_whitespace() || "/*?[".contains(c);
    if name.is_empty() || name.starts_with(['-', '.']) || name.contains(is_odd) {
        return Err(Failure::action(format!("`{name}` is not the name of a service")).into());
    }
    converge(task, &Wanted { name, state, enabled, was_looping: false.into() }).await
}

impl Goal for Wanted {
    fn probe(&self) -> String {
        // Only `started` would leave a service as it is for having seen it run.
        let is_patient = self.state == Some(ServiceState::Started);
        self.look(if is_patient { "as_it_is_patiently" } else { "as_it_is" })
    }

    fn compare(&self, found: &Answer) -> Result<Remedy, Failure> {
        // A unit goes on running when its file is removed.
        let is_left_over = found.has("unit") && found.text("state") != "stopped";
        if found.has("missing") && !(is_left_over && self.stops()) {
            let failure = missing(&self.name, found);
            return Err(match self.stops() {
                true => failure.help("if it may be gone, guard the step with `only_if`"),
                false => failure,
            });
        }
        let is_looping = match &*found.text("state") {
            // It may be in the pause between two lives.
            "between" => self.state == Some(ServiceState::Started),
            state => state == "restarting",
        };
        self.was_looping.store(is_looping, Ordering::Relaxed);
        self.remedy(self.state, found)
    }

    fn probe_result(&self) -> String {
        self.look(match self.was_looping.load(Ordering::Relaxed) {
            _ if self.stops() => "after_stop",
            true => "after_start_patiently",
            false => "after_start",
        })
    }

    fn check(&self, found: &Answer) -> Result<(), Failure> {
        if self.state.is_none() || self.stops() {
            return self.remedy(self.state, found)?.expect_none();
        }
        let fault = match (&*found.text("state"), &*found.text("manager")) {
            ("running" | "done", _) => return self.remedy(None, found)?.expect_none(),
            _ if found.has("skipped") => "did not start: a condition of its unit is not met",
            ("restarting", _) => "does not stay up: it keeps being restarted",
            _ if found.has("succeeded") => {
                let message = format!("{} did not stay up: it ended without an error", self.name);
                return Err(Failure::action(message).help(
                    "if it is a job, give its unit `Type=oneshot`, or use `run: systemctl start NAME`",
                ));
            }
            (_, "sysv") => "did not stay up: its `status` says that it is not running",
            _ => "did not stay up: it is not running",
        };
        Err(Failure::action(format!("{} {fault}", self.name)))
    }

    fn probe_log(&self) -> Option<String> {
        Some(format!("{LOOK}log {}", quote(&self.name)))
    }
}

impl Wanted {
    fn stops(&self) -> bool {
        self.state == Some(ServiceState::Stopped)
    }

    /// `how` is the function of service.sh that finds the state.
    fn look(&self, how: &str) -> String {
        let how = if self.state.is_some() { how } else { "" };
        format!("{LOOK}look {} {} '{how}'", quote(&self.name), self.enabled.is_some())
    }

    fn remedy(&self, state: Option<ServiceState>, found: &Answer) -> Result<Remedy, Failure> {
        let (name, mut remedy) = (self.name.as_str(), Remedy::default());
        let verb = state.and_then(|state| verb(state, &found.text("state")));
        let starts = verb.is_some_and(|verb| verb != "stop");
        if found.has("masked") && (starts || self.enabled == Some(true)) {
            return Err(Failure::action(format!("{name} is masked"))
                .help(format!("`systemctl unmask {name}` lets it start")));
        }
        // A changed unit file may have gained an `ExecReload=`.
        if verb == Some("reload") && found.has("no-reload") && !found.has("stale") {
            return Err(Failure::action(format!("{name} can't be reloaded"))
                .help("use `state: restarted`, or give its unit an `ExecReload=`"));
        }
        // An indirect unit has an answer for each unit that it stands for.
        let differs = |&enabled: &bool| found.texts("boot").any(|boot| enabled != (boot == "yes"));
        if let Some(enabled) = self.enabled.filter(differs) {
            let verb = if enabled { "enable" } else { "disable" };
            remedy.add(format!("{verb} {name}"), at_boot(name, verb, found)?);
        }
        // A socket would start the service again, and a service may need the socket that a stop closed.
        let (socket_verb, sockets) = match verb {
            _ if state == Some(ServiceState::Stopped) => {
                ("stop", found.texts("listening").collect())
            }
            Some(_) if found.text("state") == "stopped" => {
                ("start", found.texts("closed").collect())
            }
            _ => ("", Vec::new()),
        };
        for socket in sockets {
            remedy.add(format!("{socket_verb} {socket}"), now(&socket, socket_verb, found));
        }
        if let Some(verb) = verb {
            remedy.add(format!("{verb} {name}"), now(name, verb, found));
        }
        if found.has("stale") {
            remedy.prepare_with("systemctl daemon-reload");
        }
        Ok(remedy)
    }
}

fn missing(name: &str, found: &Answer) -> Failure {
    let manager = match &*found.text("manager") {
        "systemd" => "systemd knows no such unit",
        "openrc" => "OpenRC knows no such service",
        _ => "neither systemd nor OpenRC is running, and /etc/init.d has no such script",
    };
    Failure::action(format!("there is no service `{name}`: {manager}"))
}

fn verb(wanted: ServiceState, state: &str) -> Option<&'static str> {
    match (wanted, state) {
        (ServiceState::Started, "running") | (ServiceState::Stopped, "stopped") => None,
        (ServiceState::Stopped, _) => Some("stop"),
        (ServiceState::Reloaded, "running") => Some("reload"),
        // Its manager takes it for started, and so would not start it.
        (ServiceState::Restarted, _) | (_, "crashed" | "restarting") => Some("restart"),
        (ServiceState::Started | ServiceState::Reloaded, _) => Some("start"),
    }
}

fn now(name: &str, verb: &str, found: &Answer) -> Vec<String> {
    match &*found.text("manager") {
        // The start limit would refuse a unit that has just failed a few times, or been restarted.
        // `reset-failed` itself fails for a unit that is not loaded.
        "systemd" if verb.ends_with("start") => vec![
            format!("{} 2>/dev/null || :", words(["systemctl", "reset-failed", name])),
            words(["systemctl", verb, name]),
        ],
        "systemd" => vec![words(["systemctl", verb, name])],
        "openrc" => vec![words(["rc-service", name, verb])],
        _ if found.has("service") => vec![words(["service", name, verb])],
        _ => vec![words([&format!("/etc/init.d/{name}"), verb])],
    }
}

fn at_boot(name: &str, verb: &str, found: &Answer) -> Result<Vec<String>, Failure> {
    let enable = verb == "enable";
    Ok(match &*found.text("manager") {
        "systemd" if found.has("fixed") => {
            let help = match &*found.text("puller") {
                "" => "add one with `WantedBy=multi-user.target`, or enable its timer or socket"
                    .into(),
                puller => format!("it is started by {puller}: disable that, or mask {name}"),
            };
            let message = format!("can't {verb} {name}: its unit has no [Install] section");
            return Err(Failure::action(message).help(help));
        }
        "systemd" => vec![words(["systemctl", verb, &found.text("unit")])],
        "openrc" if enable => vec![words(["rc-update", "add", name, "default"])],
        "openrc" => {
            found.texts("runlevel").map(|level| words(["rc-update", "del", name, &level])).collect()
        }
        // `defaults` makes the links of a script that has none, and leaves any others as they are.
        _ if found.has("update-rc.d") => {
            ["defaults", verb].map(|verb| words(["update-rc.d", name, verb])).into()
        }
        _ if found.has("chkconfig") => {
            vec![
                words(["chkconfig", "--add", name]),
                words(["chkconfig", name, if enable { "on" } else { "off" }]),
            ]
        }
        _ => {
            return Err(Failure::action(format!(
                "can't {verb} {name}: the host has neither update-rc.d nor chkconfig"
            )));
        }
    })
}
