//! A private file gets no diff.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};

use sortie_fleet::{Fleet, Sh};
use sortie_tests::repository;

use super::{Site, text};

const PEM: &str = "-----BEGIN EC PRIVATE KEY-----\nhidden\n-----END EC PRIVATE KEY-----\n";

fn make_private(site: &Site, path: &str, mode: u32) {
    fs::set_permissions(site.project.path(path), Permissions::from_mode(mode)).unwrap();
}

#[test]
#[ignore = "needs an SSH fleet"]
fn only_the_number_of_lines_is_told() {
    for sh in [Sh::Dash, Sh::BusyBox] {
        let site = Site::with(Fleet::builder().sh(sh));
        for name in ["text", "closed", "tree/sub/a", "tree/old/a", "tree/b", "open/a"] {
            site.project.write(name, "hidden new\n");
        }
        site.project.write("key", PEM);
        site.project.write("tree/public", "shown\n");
        make_private(&site, "closed", 0o600);
        make_private(&site, "tree/sub", 0o700);
        site.host().write("/srv/had-key", PEM);
        site.sh("cd /srv; mkdir -p vault/open tree/old; ln -s vault/open way-in
            for name in was opened edited vault/open/a tree/b tree/old/a; do echo hidden old >$name; done
            chmod 640 was opened edited tree/b; chmod 750 vault tree/old");
        let steps = r#"
            - {id: mode, copy: {src: text, dest: /srv/mode, mode: 0600}}
            - {id: source, template: {src: closed, dest: /srv/source}}
            - {id: was, copy: {src: text, dest: /srv/was}}
            - {id: opened, copy: {src: text, dest: /srv/opened, mode: 0644}}
            - {id: above, copy: {src: text, dest: /srv/way-in/a}}
            - {id: key, copy: {src: key, dest: /srv/key}}
            - {id: had_key, copy: {src: text, dest: /srv/had-key}}
            - {id: line, line: {path: /srv/edited, match: old, line: other}}
            - {id: tree, copy: {src: tree, dest: /srv/tree}}
            - {id: under, copy: {src: open, dest: /srv/vault/copy}}
            - {id: modes, copy: {src: open, dest: /srv/modes, mode: 0600}}
            - {id: never, copy: {src: text, dest: /srv/never}, diff: false}
            "#;
        site.plan(steps);
        site.project.run(["run", "plan.yaml", "--dry-run"]).success().lacks("hidden");
        let done = site.converge(steps);
        assert!(!done.to_string().contains("hidden"), "{done}");
        assert_eq!(
            done["was"]["message"],
            "update /srv/was (1 line added, 1 removed); the diff of a private file takes `diff: true`"
        );
        assert!(text(&done["key"]["message"]).contains("3 lines added, 0 removed"));
        assert!(text(&done["tree"]["diff"]).contains("+shown\n"), "{}", done["tree"]);
        for entry in site.project.state().read_dir().unwrap().flatten() {
            let stored = fs::read(entry.path()).unwrap_or_default();
            assert!(!String::from_utf8_lossy(&stored).contains("hidden"), "{entry:?}");
        }
    }
}

#[test]
#[ignore = "needs an SSH fleet"]
fn diff_true_asks_for_it_and_is_inherited() {
    let site = Site::new();
    site.project.write("token", "a-secret-value");
    site.project
        .write("inner.yaml", "targets: all\nsteps: [{id: a, copy: {content: b, dest: /root/b}}]");
    let done = site.run(
        r#"
        - diff: true
          steps:
            - {id: own, copy: {content: "a\n", dest: /srv/a, mode: 0600}}
            - {id: inner, plan: inner.yaml}
            - {id: secret, copy: {content: "{{ secrets.token }}", dest: /srv/c}}
        secrets: {token: {file: token}}
        "#,
    );
    assert!(text(&done["own"]["diff"]).ends_with("+a\n"), "{done}");
    assert!(text(&done["inner/a"]["diff"]).contains("+b"), "{done}");
    assert!(done["secret"]["diff"].is_null());
    site.sh("rm /root/b");
    let steps = r#"- {plan: inner.yaml, inventory: "'inventory.ini'", diff: true}"#;
    site.plan(steps);
    site.project.run(["run", "plan.yaml", "--dry-run"]).success().stdout_has("+b");

    let fixture = repository().join("tests/fixtures/format-2/every-key/plan.yaml");
    site.project.write("plan.yaml", site.project.read(fixture) + "sudo: true\n");
    site.project.run(["run", "plan.yaml", "--dry-run"]).success().stdout_has("+shown");
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_report_and_a_file_from_a_private_folder_are_private_on_the_controller() {
    let site = Site::new();
    site.sh("mkdir -m 700 /srv/vault; echo a >/srv/vault/file; echo a >/srv/file");
    site.run("- fetch: {src: /srv/vault/file, dest: out}\n- fetch: {src: /srv/file, dest: out}");
    site.project.write("old.html", "");
    for name in ["new.html", "old.html"] {
        site.project.run(["report", "-o", name]).success();
    }
    let mode = |name| site.project.path(name).metadata().unwrap().mode() & 0o777;
    let modes =
        ["new.html", "old.html", "out/host1/srv/vault/file", "out/host1/srv/file"].map(mode);
    assert_eq!(modes, [0o600, 0o600, 0o600, 0o644]);
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_dry_run_knows_what_an_earlier_step_would_make_private() {
    let site = Site::new();
    site.sh("mkdir /srv/old; touch /srv/file");
    let foretold = site.dry_run(
        "
        - file: {path: /srv/new, state: directory, mode: 0700}
        - file: {path: /srv/old, mode: 0750}
        - file: {path: /srv/file, mode: 0600}
        - file: {path: /srv/open, state: directory, mode: 0711}
        - copy: {content: hidden, dest: /srv/new/deep/a}
        - copy: {content: hidden, dest: /srv/old/a}
        - line: {path: /srv/file, line: hidden}
        - {id: open, copy: {content: shown, dest: /srv/open/a}}
        ",
    );
    assert!(!foretold.to_string().contains("+hidden"), "{foretold}");
    assert!(text(&foretold["open"]["diff"]).contains("+shown"), "{foretold}");
}
