//! `file`.

use super::Site;

#[test]
#[ignore = "needs an SSH fleet"]
fn every_state_is_reached() {
    Site::on_every_shell(|site| {
        site.sh("cd /srv; mkdir -p v1 v2 gone/deep shared; chmod 2775 shared; echo kept >v1/file
            ln -s v1 current; ln -s v1 old-link; ln -s nowhere dangling");
        site.converge(
            "
            - file: {path: /srv/a/b/, state: directory, mode: 0750, owner: nobody, group: adm}
            - file: {path: /srv/shared, state: directory, mode: 0755}
            - file: {path: /srv/c/empty, state: file, mode: 0600}
            - file: {path: /srv/v1/file, state: file, owner: 1234}
            - file: {path: /srv/v2, mode: 0700}
            - file: {path: /srv/current, target: v2, owner: nobody}
            - file: {path: /srv/d/link, state: link, target: /nowhere}
            - file: {path: /srv/gone, state: absent}
            - file: {path: /srv/old-link/, state: absent}
            - file: {path: /srv/dangling, state: absent}
            ",
        );
        assert_eq!(
            site.sh("cd /srv; echo *; ls -A v1 v2 | grep -v :; cat v1/file; stat -c %u v1/file"),
            "a c current d shared v1 v2\nfile\n\nkept\n1234"
        );
        let attributes = site.stat("/srv/a/b /srv/shared /srv/c/empty /srv/v2 /srv/current");
        assert_eq!(
            attributes,
            "750 nobody:adm\n755 root:root\n600 root:root\n700 root:root\n777 nobody:root"
        );
        assert_eq!(site.sh("readlink /srv/current; readlink /srv/d/link"), "v2\n/nowhere");
    });
}

#[test]
#[ignore = "needs an SSH fleet"]
fn nothing_of_another_kind_is_destroyed() {
    let site = Site::new();
    site.sh("cd /srv; mkdir folder; echo kept >file");
    site.refuses(&[
        ("file: {path: /srv/file, state: directory}", "is a file, not a folder"),
        ("file: {path: /srv/folder, state: file}", "is a folder, not a file"),
        ("file: {path: /srv/file, target: x}", "is a file, not a link"),
        ("file: {path: /srv/missing, mode: 0600}", "does not exist"),
        ("file: {path: /srv/folder/.., state: absent}", "is not removed"),
        (r#"file: {path: "/srv/folder/{{ run.id[:0] }}", state: absent}"#, "`path` empty"),
        (r#"copy: {src: ./, dest: "/srv/{{ run.id[:0] }}", delete: true}"#, "`dest` empty"),
        (
            r#"line: {path: /srv/file, match: "{{ run.id[:0] }}", state: absent}"#,
            "the pattern is empty",
        ),
        ("file: {path: '~/', state: absent}", "is not removed"),
        ("file: {path: /srv/file, state: absent}, sudo: false", "Permission denied"),
        ("file: {path: /srv/file, mode: 0600}, sudo: false", "not permitted"),
    ]);
    assert_eq!(site.sh("ls -A /srv; cat /srv/file"), "file\nfolder\nkept");
}

#[test]
#[ignore = "needs an SSH fleet"]
fn what_is_new_in_a_set_gid_folder_gets_its_group() {
    Site::on_every_shell(|site| {
        // The user is not in the group.
        site.sh("install -d -o ops -g adm -m 2755 /srv/shared");
        site.project.write("tree/inner", "a");
        site.run(
            "
            - sudo: false
              steps:
                - copy: {content: a, dest: /srv/shared/copied}
                - copy: {src: tree, dest: /srv/shared}
                - line: {path: /srv/shared/edited, line: a}
                - file: {path: /srv/shared/link, target: copied}
            - file: {path: /srv/shared/by-root, state: file}
            ",
        );
        assert_eq!(site.sh("stat -c %G /srv/shared/* | xargs"), "adm adm adm adm adm");
    });
}

#[test]
#[ignore = "needs an SSH fleet"]
fn touch_recurse_and_force_go_no_further_than_asked() {
    Site::on_every_shell(|site| {
        site.sh("cd /srv; mkdir full; touch -d @1 old full/file; ln -s ../old full/link; ln -s full alias");
        let done = site.run("- {id: old, file: {path: /srv/old, state: touch}}\n- file: {path: /srv/new, state: touch}");
        assert_eq!(done["old"]["message"], "touch /srv/old");
        assert_eq!(site.sh("cd /srv; find new old -mmin -9 | xargs"), "new old");
        site.converge("- file: {path: /srv/full, recurse: true, mode: go=, owner: ops}");
        assert_eq!(
            [site.stat("/srv/full/file"), site.stat("/srv/old")],
            ["600 ops:root", "644 root:root"]
        );
        site.refuses(&[
            ("file: {path: /srv/full, state: file, force: true}", "is a folder, not a file"),
            ("file: {path: /, recurse: true, mode: a+r}", "would change the whole host"),
        ]);
        site.converge("- file: {path: /srv/alias, state: file, force: true}\n- file: {path: /srv/new, state: directory, force: true}");
        assert_eq!(site.sh("cd /srv; find . -type f | sort | xargs"), "./alias ./full/file ./old");
    });
}
