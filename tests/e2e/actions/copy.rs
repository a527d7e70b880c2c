//! `copy` and `template`, for one file.

use sortie_fleet::Mount;

use super::{Site, noise, text};

#[test]
#[ignore = "needs an SSH fleet"]
fn files_arrive_byte_for_byte() {
    Site::on_every_shell(|site| {
        let (windows, large) = (b"\xef\xbb\xbfone\r\n{{ two }}\r\n", noise((9 << 20) + 17));
        site.project.write("windows.txt", windows);
        site.project.write("large", &large);
        site.project.write("tool", "#!/bin/sh\n");
        site.project.write("app.conf.j2", "name={{ host.name }}\r\n");
        site.sh("mkdir /srv/etc; printf 'a\\nb\\n' >/srv/old");
        let done = site.converge(
            r#"
            - {id: windows, copy: {src: windows.txt, dest: /srv/etc}}
            - {id: large, copy: {src: large, dest: /srv/large, owner: nobody, group: adm, mode: 640}}
            - {id: tool, copy: {src: tool, dest: /srv/new/bin/}}
            - {id: template, template: {src: app.conf.j2, dest: /srv/etc/}}
            - {id: old, copy: {content: "a\nc\n", dest: /srv/old}}
            - {id: odd, copy: {content: "", dest: "-it's $(a)\nname"}, cwd: /srv}
            "#,
        );
        assert_eq!(site.host().read_bytes("/srv/etc/windows.txt"), windows);
        assert!(site.host().read_bytes("/srv/large") == large);
        assert_eq!(site.host().read("/srv/etc/app.conf"), "name=host1\r\n");
        assert_eq!(site.host().read("/srv/-it's $(a)\nname"), "");
        assert_eq!(
            site.stat("/srv/large /srv/new/bin/tool /srv/old"),
            "640 nobody:adm\n755 root:root\n644 root:root"
        );
        assert_eq!(
            done["old"]["diff"],
            "--- /srv/old\n+++ /srv/old\n@@ -1,2 +1,2 @@\n a\n-b\n+c\n"
        );
        assert!(done["large"]["diff"].is_null());

        site.sh("printf x | dd of=/srv/large bs=1 seek=5000000 conv=notrunc 2>/dev/null");
        site.converge("- copy: {src: large, dest: /srv/large}");
        assert!(site.host().read_bytes("/srv/large") == large);
    });
}

#[test]
#[ignore = "needs an SSH fleet"]
fn what_was_not_asked_to_change_is_kept() {
    Site::on_every_shell(|site| {
        site.sh("cd /srv; for name in owned target bound source same; do echo old >$name; done
            chown nobody:adm owned target source; chmod 2750 owned; chmod 600 target source
            ln -s target link; /run/fleet/bin/mount --bind source bound");
        let inode = site.sh("stat -c %i /srv/same");
        site.converge(
            r#"
            - copy: {content: new, dest: /srv/owned}
            - copy: {content: new, dest: /srv/link}
            - copy: {content: new, dest: /srv/bound, mode: 0640}
            - copy: {content: "old\n", dest: /srv/same, mode: 0600, group: adm}
            "#,
        );
        assert_eq!(site.sh("cd /srv; cat owned target source; readlink link"), "newnewnewtarget");
        let attributes = site.stat("/srv/owned /srv/target /srv/source /srv/same");
        assert_eq!(attributes, "2750 nobody:adm\n600 nobody:adm\n640 nobody:adm\n600 root:adm");
        assert_eq!(site.sh("stat -c %i /srv/same"), inode);
    });
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_file_that_can_be_written_but_not_replaced_keeps_its_owner() {
    let site = Site::new();
    site.sh("cd /srv; mkdir -m 777 open; echo old >closed; echo old >open/theirs
        chgrp ops closed open/theirs; chmod 664 closed open/theirs");
    site.converge(
        "
        - {copy: {content: new, dest: /srv/closed}, sudo: false}
        - {copy: {content: new, dest: /srv/open/theirs}, sudo: false}
        ",
    );
    assert_eq!(site.sh("cat /srv/closed /srv/open/theirs"), "newnew");
    assert_eq!(site.stat("/srv/closed /srv/open/theirs"), "664 root:ops\n664 root:ops");
    assert_eq!(site.litter(), "");
}

#[test]
#[ignore = "needs an SSH fleet"]
fn nobody_gets_files_from_a_closed_home_with_a_noexec_tmp() {
    let site = Site::new();
    site.sh(&format!("chmod 700 {}; chown nobody /srv", site.host().home().display()));
    site.host().mount("/tmp", Mount::NoExec);
    site.project.write("large", noise(9 << 20));
    site.project.write("tree/a/b", "b");
    site.converge(
        "
        - {copy: {src: large, dest: /srv/large, validate: test -s %s}, sudo: nobody}
        - {copy: {src: tree, dest: /srv/tree, delete: true}, sudo: nobody}
        ",
    );
    assert_eq!(site.stat("/srv/large /srv/tree/a/b"), "644 nobody:nogroup\n644 nobody:nogroup");
}

#[test]
#[ignore = "needs an SSH fleet"]
fn validate_guards_the_old_file_and_backup_keeps_it() {
    let site = Site::new();
    site.sh("cd /srv; echo old >conf; chown nobody conf; chmod 640 conf");
    site.refuses(&[
        (
            "copy: {content: bad, dest: /srv/conf, backup: true, validate: grep good %s}",
            "`validate` rejected the new /srv/conf",
        ),
        (
            "copy: {content: bad, dest: /srv/new/conf, validate: 'false; true %s'}",
            "`validate` rejected",
        ),
        (
            r#"copy: {content: bad, dest: /srv/conf, validate: "echo {{ '%s' }}"}"#,
            "`validate` never looks at the new file",
        ),
    ]);
    assert_eq!(site.sh("ls -A /srv; cat /srv/conf"), "conf\nold");

    let done = site.converge(
        r#"
        - {id: conf, copy: {content: good, dest: /srv/conf, backup: true, validate: grep good %s}}
        - copy: {content: good, dest: "/srv/a $(b)", validate: 'grep good "%s" %s; [ "$(printf %%s x)" = x ]'}
        - copy: {content: "%s %%s", dest: /srv/value, validate: "grep -Fx {{ '%s %%s' }} %s"}
        - copy: {content: good, dest: /srv/raw, validate: "{{ 'grep good %s' | raw }}"}
        "#,
    );
    let backup = text(&done["conf"]["value"]["backup"]);
    assert_eq!(site.host().read(backup), "old\n");
    assert_eq!(site.stat(backup), "640 nobody:root");
    assert_eq!(site.litter(), "");
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_failed_write_names_its_cause_and_leaves_the_old_file() {
    let site = Site::new();
    site.sh("cd /srv; mkdir full frozen; echo old >frozen/conf; echo old >conf; ln -s loop loop
        ln -s /srv/conf /tmp/planted; chown -h nobody /tmp/planted");
    site.host().mount("/srv/full", Mount::Full);
    site.host().mount("/srv/frozen", Mount::ReadOnly);
    site.project.write("large", noise(9 << 20));
    site.refuses(&[
        ("copy: {content: new, dest: /srv/full/small}", "No space left on device"),
        ("copy: {src: large, dest: /srv/full/large}", "No space left on device"),
        ("copy: {content: new, dest: /srv/frozen/conf}", "read-only"),
        ("copy: {content: new, dest: /srv/conf}, sudo: false", "no permission to write /srv/conf"),
        ("copy: {content: new, dest: /srv/other}, sudo: false", "Permission denied"),
        ("copy: {content: new, dest: /root/x}, sudo: false", "no permission to look in /root"),
        ("copy: {content: new, dest: /srv/conf/x}", "/srv/conf is not a folder"),
        ("copy: {content: new, dest: /srv/full}", "is a folder, not a file"),
        ("copy: {content: new, dest: /dev/null}", "is a device"),
        ("copy: {content: new, dest: /srv/loop}", "too many levels"),
        ("copy: {content: new, dest: /tmp/planted}", "another user's link"),
        ("copy: {content: new, dest: /srv/conf, owner: stranger}", "no user named stranger"),
    ]);
    assert_eq!(site.sh("cd /srv; ls -A full; cat conf frozen/conf"), "filler\nold\nold");
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_secret_shows_in_no_diff_and_waits_where_nobody_can_read_it() {
    let site = Site::new();
    site.project.write("token", "new-password");
    site.project.write("conf.j2", "password={{ secrets.token }}\n");
    site.sh("cd /srv; for name in plain changed line; do echo password=old-password >$name; done");
    site.plan(
        r#"
        - id: plain
          template: {src: conf.j2, dest: /srv/plain, mode: 0600, validate: "! sudo -u nobody cat %s"}
        - {id: changed, copy: {content: "{{ secrets.token | upper }}", dest: /srv/changed}}
        - {id: line, line: {path: /srv/line, match: ^password, line: "password={{ secrets.token }}"}}
        secrets: {token: {file: token}}
        "#,
    );
    for flags in [&["--dry-run"][..], &[]] {
        let outcome = site.project.sortie(["run", "plan.yaml", "--json"]).args(flags).run();
        let results = site.results(&outcome.success().lacks("-password").lacks("-PASSWORD"));
        for step in ["plain", "changed", "line"] {
            assert!(text(&results[step]["message"]).contains("holds a secret"), "{results}");
        }
    }
    assert_eq!(site.host().read("/srv/plain"), "password=new-password\n");
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_source_that_the_run_itself_rewrites_is_read_afresh() {
    let site = Site::new();
    let local = site.project.path("made");
    site.run(&format!(
        "
        - foreach: [one, two]
          steps:
            - {{run: 'echo {{{{ item }}}} >{0}', delegate: localhost, sudo: false}}
            - copy: {{src: made, dest: /srv/copied}}
            - template: {{src: made, dest: /srv/rendered}}
        ",
        local.display()
    ));
    assert_eq!(site.sh("cat /srv/copied /srv/rendered"), "two\ntwo");
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_source_on_the_host_is_neither_shown_if_private_nor_copied_into_itself() {
    let site = Site::new();
    site.sh("cd /srv; mkdir -p a/b; echo text >a/b/file; echo hunter2 >key; chmod 600 key");
    site.start("- copy: {host_src: /srv/key, dest: /srv/open, mode: 0644}")
        .wait()
        .success()
        .lacks("hunter2");
    assert_eq!(site.host().read("/srv/open"), "hunter2\n");
    site.refuses(&[
        ("copy: {host_src: /srv/a, dest: /srv/a/b/c}", "is inside /srv/a"),
        ("copy: {host_src: /srv/a/b, dest: /srv/a, delete: true}", "would remove /srv/a/b"),
        ("copy: {host_src: /srv/none, dest: /srv/x}", "/srv/none does not exist"),
    ]);
}
