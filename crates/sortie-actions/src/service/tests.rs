use super::*;
use crate::testing::{answer, commands, error, summary};

fn web(state: ServiceState) -> Arguments {
    Arguments { name: "web".to_owned(), state: Some(state), enabled: None, masked: None }
}

fn systemd(records: &[&str]) -> Answer {
    answer(&[&["manager systemd", "unit web.service"], records].concat())
}

#[test]
fn a_running_service_is_left_alone_unless_a_restart_is_asked_for() {
    let host = systemd(&["state running", "stale "]);
    assert_eq!(summary(&web(ServiceState::Started), &host), None);
    let restart = commands(&web(ServiceState::Restarted), &host);
    assert!(restart.starts_with("systemctl daemon-reload\n"), "{restart}");
    assert!(restart.ends_with("systemctl restart web"), "{restart}");
}

#[test]
fn a_socket_is_stopped_before_its_service() {
    let host = systemd(&["state running", "listening web.socket"]);
    let stop = commands(&web(ServiceState::Stopped), &host);
    assert_eq!(stop, "systemctl stop web.socket\nsystemctl stop web");
}

#[test]
fn a_masked_service_is_not_started() {
    let host = systemd(&["state stopped", "masked "]);
    assert_eq!(error(&web(ServiceState::Started), &host), "web is masked");
}

#[test]
fn a_service_that_was_in_a_crash_loop_is_watched_for_longer() {
    let is_long = |state| {
        let probe = web(ServiceState::Started).check_probe(Some(&systemd(&[state]))).unwrap();
        probe.script().ends_with("'after_start_long_watch'")
    };
    assert!(is_long("state restarting"));
    assert!(!is_long("state stopped"));
}
