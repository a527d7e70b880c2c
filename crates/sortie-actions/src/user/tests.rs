use super::*;
use crate::testing::{answer, commands, error, summary};

const ENTRY: &str = "entry app:x:1000:1000::/home/app:/bin/sh";

fn app() -> Arguments {
    Arguments {
        name: "app".to_owned(),
        groups: Vec::new(),
        shell: None,
        home: None,
        system: false,
        state: Presence::Present,
        group: None,
        uid: None,
        comment: None,
        password: None,
        update_password: true,
        create_home: None,
        remove_home: false,
    }
}

#[test]
fn a_missing_user_is_created_with_the_tools_that_the_host_has() {
    assert_eq!(commands(&app(), &answer(&["tools shadow"])), "useradd -p '*' -m -U app");
    assert!(commands(&app(), &answer(&["tools busybox"])).starts_with("adduser -D app\n"));
    assert_eq!(error(&app(), &answer(&[])), "the host has neither useradd nor adduser");
}

#[test]
fn only_what_differs_is_changed() {
    let (shell, home) = (Some("/bin/bash".to_owned()), Some("/home/app".to_owned()));
    let host = answer(&["tools shadow", ENTRY, "missing_group adm"]);
    assert_eq!(
        commands(&Arguments { shell, home, ..app() }, &host),
        "usermod -s /bin/bash app\nusermod -a -G adm app"
    );
    assert_eq!(summary(&app(), &answer(&["tools shadow", ENTRY])), None);
}

#[test]
fn a_user_is_removed_only_if_it_exists() {
    let absent = Arguments { state: Presence::Absent, ..app() };
    assert_eq!(commands(&absent, &answer(&["tools shadow", ENTRY])), "userdel app");
    assert_eq!(summary(&absent, &answer(&["tools shadow"])), None);
}
