//! `service`, with systemd, OpenRC or SysV.

use sortie_plan::{Service, ServiceState};
use sortie_syntax::shell::quote;

use super::answer::{Answer, words};
use super::remedy::{Remedy, converge};
use super::{argument, rendered};
use crate::event::Failure;
use crate::executor::{Halt, Task};

const LOOK: &str = include_str!("service.sh");

pub(super) async fn perform(task: &mut Task, service: &Service) -> Result<(), Halt> {
    let name = rendered(task, &service.name).await?;
    let state = argument(task, &service.state).await?;
    let enabled = argument(task, &service.enabled).await?;
    // systemctl would take a pattern for every unit that it matches.
    let is_odd = |c: char| c.is_whitespace() || "/*?[".contains(c);
    if name.is_empty() || name.starts_with(['-', '.']) || name.contains(is_odd) {
        return Err(Failure::action(format!("`{name}` is not the name of a service")).into());
    }
    let probe = format!("{LOOK}look {} {} {}", quote(&name), state.is_some(), enabled.is_some());
    converge(task, &probe, |found| Ok(compare(&name, state, enabled, found)?)).await
}

fn compare(
    name: &str,
    state: Option<ServiceState>,
    enabled: Option<bool>,
    found: &Answer,
) -> Result<Remedy, Failure> {
    if found.has("missing") {
        let manager = match &*found.text("manager") {
            "systemd" => "systemd knows no such unit",
            "openrc" => "OpenRC knows no such service",
            _ => "neither systemd nor OpenRC is running, and /etc/init.d has no such script",
        };
        return Err(Failure::action(format!("there is no service `{name}`: {manager}")));
    }
    let mut remedy = Remedy::default();
    let boot = found.text("boot");
    if let Some(enabled) = enabled.filter(|&enabled| boot != "fixed" && enabled != (boot == "yes"))
    {
        let verb = if enabled { "enable" } else { "disable" };
        remedy.add(format!("{verb} {name}"), at_boot(name, verb, found)?);
    }
    if let Some(verb) = state.and_then(|state| verb(state, &found.text("state"))) {
        remedy.add(format!("{verb} {name}"), now(name, verb, found));
    }
    Ok(remedy)
}

fn verb(wanted: ServiceState, state: &str) -> Option<&'static str> {
    match (wanted, state) {
        (ServiceState::Started, "running") | (ServiceState::Stopped, "stopped") => None,
        (ServiceState::Stopped, _) => Some("stop"),
        (ServiceState::Reloaded, "running") => Some("reload"),
        // OpenRC takes a crashed service for started, and so would not start it.
        (ServiceState::Restarted, _) | (_, "crashed") => Some("restart"),
        (ServiceState::Started | ServiceState::Reloaded, _) => Some("start"),
    }
}

fn now(name: &str, verb: &str, found: &Answer) -> Vec<String> {
    let command = match &*found.text("manager") {
        "systemd" => words(["systemctl", verb, name]),
        "openrc" => words(["rc-service", name, verb]),
        _ if found.has("service") => words(["service", name, verb]),
        _ => words([&format!("/etc/init.d/{name}"), verb]),
    };
    let reload = found.has("stale").then(|| "systemctl daemon-reload".to_owned());
    reload.into_iter().chain([command]).collect()
}

fn at_boot(name: &str, verb: &str, found: &Answer) -> Result<Vec<String>, Failure> {
    let enable = verb == "enable";
    Ok(match &*found.text("manager") {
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
