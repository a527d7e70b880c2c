//! The actions on files check that a change took effect.

use super::{Site, text};

#[test]
#[ignore = "needs an SSH fleet"]
fn a_mode_or_an_owner_that_is_not_kept_fails_the_step() {
    Site::on_every_shell(|site| {
        // The kernel drops a set-gid bit for a user who is not in the file's group.
        site.sh(
            "install -d -o ops -g adm -m 2755 /srv/d; install -o ops -g adm /dev/null /srv/d/old",
        );
        site.refuses(&[(
            "file: {path: /srv/d/old, mode: 2755}, sudo: false",
            "the mode 2755 was accepted but not kept for /srv/d/old",
        )]);
        site.sh("cd /usr/bin; ln -sf /run/fleet/bin/true chown; ln -sf /run/fleet/bin/true chmod");
        site.refuses(&[
            ("copy: {content: a, dest: /srv/new, mode: 600}", "not kept for /srv/new"),
            ("copy: {content: a, dest: /srv/new, owner: ops}", "the owner 61000 was accepted but"),
            ("file: {path: /srv/d/old, group: ops}", "the group 61000 was accepted but"),
        ]);
        assert_eq!(site.sh("echo $(find /srv -type f)"), "/srv/d/old");
        site.run("- copy: {content: a, dest: /srv/new}");
    });
}

#[test]
#[ignore = "needs an SSH fleet"]
fn an_edit_that_does_not_reach_its_file_fails_the_step() {
    let site = Site::new();
    let key = &site.fleet.client_key().public;
    site.host().write("/root/.ssh/authorized_keys", format!("{key}\n"));
    site.host().write("/srv/conf", "old\n");
    site.stand_in("mv", "");
    let results = site.run(&format!(
        "- {{id: key, authorized_key: {{key: '{key}', state: absent}}, allow_failure: true}}
- {{id: line, line: {{path: /srv/conf, line: new}}, allow_failure: true}}"
    ));
    for (step, path) in [("key", "/root/.ssh/authorized_keys"), ("line", "/srv/conf")] {
        let message = text(&results[step]["failure"]["message"]);
        assert!(message.contains(&format!("still to do: update {path}")), "{results}");
    }
}
