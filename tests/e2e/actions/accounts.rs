//! `user` and `authorized_key`.

use sortie_fleet::{Fleet, Key, KeyType, Sh};

use super::Site;

#[test]
#[ignore = "needs an SSH fleet"]
fn users_are_made_changed_and_removed() {
    let site = Site::new();
    site.sh("groupadd daemon2");
    site.converge(
        "
        - user: {name: deploy, groups: [adm], shell: /bin/bash}
        - user: {name: daemon2, system: true}
        ",
    );
    assert_eq!(
        site.sh("getent passwd deploy | cut -d: -f6,7; id -Gn deploy"),
        "/home/deploy:/bin/bash\ndeploy adm"
    );
    assert_eq!(site.sh("getent shadow deploy | cut -d: -f2; id -gn daemon2"), "*\ndaemon2");
    assert!(
        site.sh("id -u daemon2").parse::<u32>().unwrap() < 1000
            && !site.host().exists("/home/daemon2")
    );

    site.converge("- user: {name: deploy, groups: [staff], shell: /bin/sh, home: /srv}");
    assert_eq!(
        site.sh("getent passwd deploy | cut -d: -f6,7; id -Gn deploy"),
        "/srv:/bin/sh\ndeploy adm staff"
    );
    site.refuses(&[
        ("user: {name: other, groups: [strangers]}", "no group named strangers"),
        ("user: {name: --help}", "not the name of a user"),
        ("user: {name: other}, sudo: false", "could not create the user other"),
    ]);
    site.converge("- user: {name: deploy, state: absent}");
    assert_eq!(site.sh("getent passwd deploy || ls /home | grep deploy"), "deploy");
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_tool_that_reports_success_and_does_nothing_fails_the_step() {
    let site = Site::new();
    site.sh("ln -sf /bin/true /usr/sbin/usermod");
    site.refuses(&[("user: {name: games, groups: adm}", "still to do: add games to adm")]);
}

#[test]
#[ignore = "needs an SSH fleet"]
fn busybox_gets_its_own_commands() {
    let site = Site::with(Fleet::builder().sh(Sh::BusyBox));
    site.sh(
        "cd /usr/sbin; mv useradd /run; rm -f adduser addgroup deluser chpasswd /usr/bin/getent",
    );
    let add_user = r#"shell=/bin/sh; while [ $# -gt 1 ]; do
            case $1 in -h) home=$2 ;; -s) shell=$2 ;; esac; shift
        done; /run/useradd -M -N -d $home -s $shell $1"#;
    site.stand_in("adduser", add_user);
    site.stand_in("addgroup", "if [ $1 = -S ]; then groupadd $2; else usermod -aG $2 $1; fi");
    site.stand_in("deluser", "userdel $1");
    site.stand_in("chpasswd", "cat >>/run/calls");
    site.run(
        "
        - user: {name: app, system: true, home: /srv/homes/app, shell: /bin/sh, groups: adm}
        - user: {name: guest, home: /srv}
        - user: {name: games, state: absent}
        ",
    );
    let expected = [
        "addgroup -S app",
        "adduser -D -S -h /srv/homes/app -s /bin/sh -G app app",
        "chpasswd -e",
        "app:*",
        "addgroup app adm",
        "adduser -D -H -h /srv guest",
        "chpasswd -e",
        "guest:*",
        "deluser games",
    ];
    assert_eq!(site.calls(), expected);
    assert_eq!(site.stat("/srv/homes"), "755 root:root");
    site.refuses(&[("user: {name: guest, shell: /bin/false}", "without usermod")]);
}

#[test]
#[ignore = "needs an SSH fleet"]
fn keys_are_added_replaced_and_removed() {
    Site::on_every_shell(|site| {
        let [one, two] = ["one", "two"].map(|name| {
            Key::generate(&site.fleet.folder().join(name), KeyType::Ed25519, "");
            site.project.read(site.fleet.folder().join(format!("{name}.pub"))).trim().to_owned()
        });
        site.host().add_user("deploy");
        let file = "/home/deploy/.ssh/authorized_keys";
        site.converge(&format!("- authorized_key: {{user: deploy, key: '{one}'}}\n- {{authorized_key: {{key: '{two}'}}, sudo: false}}"));
        assert_eq!(
            site.stat(&format!("/home/deploy/.ssh {file}")),
            "700 deploy:deploy\n600 deploy:deploy"
        );
        assert_eq!(
            site.host().read(site.host().home().join(".ssh/authorized_keys")),
            format!("{two}\n")
        );

        site.host().write(file, format!("{one}\n# {one}\n{two}\n{one} again\n"));
        let limited = format!("command=\"echo a b\" {one}");
        site.converge(&format!("- authorized_key: {{user: deploy, key: '{limited}'}}"));
        assert_eq!(site.host().read(file), format!("# {one}\n{two}\n{limited}\n"));
        site.converge(&format!(
            "- authorized_key: {{user: deploy, key: '{one} x', state: absent}}"
        ));
        assert_eq!(site.host().read(file), format!("# {one}\n{two}\n"));

        site.sh(&format!("ln -sf /etc/hostname {file}"));
        site.is_settled(&format!(
            "- authorized_key: {{user: stranger, key: '{one}', state: absent}}"
        ));
        site.refuses(&[
            (&format!("authorized_key: {{user: deploy, key: '{one}'}}"), "behind a link"),
            (
                &format!("authorized_key: {{user: stranger, key: '{one}'}}"),
                "no user named stranger",
            ),
            ("authorized_key: {key: ~/.ssh/id_ed25519.pub}", "not a public key"),
        ]);
    });
}

#[test]
#[ignore = "needs an SSH fleet"]
fn what_would_lock_someone_out_or_remove_their_files_is_refused() {
    let site = Site::new();
    site.sh("useradd -m -d /srv/one one; useradd -d /srv/one/two two; useradd -d /srv shared");
    let key = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA";
    site.refuses(&[
        ("user: {name: one, state: absent, remove_home: true}", "does not have it alone"),
        ("user: {name: shared, state: absent, remove_home: true}", "does not have it alone"),
        ("user: {name: one, password: plain}", "is not a hash"),
    ]);
    let each = |user: &str| {
        format!(
            "- {{foreach: [one], authorized_key: {{user: '{user}', key: {key}, exclusive: true}}}}"
        )
    };
    site.start(&each("one"))
        .wait()
        .code(1)
        .stderr_has("each item would remove the keys of the others");
    site.run(&each("{{ item }}"));

    site.start("- user: {name: one, password: '$6$hunter2'}").wait().success().lacks("hunter2");
    site.is_settled("- user: {name: one, password: '$6$other', update_password: false}");
}
