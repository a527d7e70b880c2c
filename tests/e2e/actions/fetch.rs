//! `fetch`.

use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};

use super::{Site, noise};

#[test]
#[ignore = "needs an SSH fleet"]
fn files_come_back_under_their_host_and_path() {
    Site::on_every_shell(|site| {
        site.host().write("/srv/large", noise(5 << 20));
        site.sh("cd /srv; echo one >private; chmod 600 private; chown nobody private; : >empty");
        let steps = "
            - fetch: {src: /srv/large, dest: out}
            - {id: private, fetch: {src: /srv/private, dest: out}, sudo: nobody}
            - fetch: {src: /srv/empty, dest: out}
            - fetch: {src: /proc/version, dest: out}
            ";
        site.dry_run(steps);
        assert!(!site.project.exists("out"));
        let done = site.converge(steps);
        let private = site.project.path("out/host1/srv/private");
        assert_eq!(done["private"]["value"]["path"], private.to_str().unwrap());
        assert_eq!(private.metadata().unwrap().mode() & 0o777, 0o600);
        assert!(fs::read(site.project.path("out/host1/srv/large")).unwrap() == noise(5 << 20));
        assert!(site.project.read("out/host1/proc/version").starts_with("Linux"));

        site.sh("echo two >/srv/private");
        site.converge("- fetch: {src: /srv/private, dest: out}");
        assert_eq!(site.project.read(private), "two\n");
    });
}

#[test]
#[ignore = "needs an SSH fleet"]
fn nothing_is_written_outside_dest() {
    let site = Site::new();
    site.sh("echo text >/srv/file");
    site.converge("- fetch: {src: ../../../../srv/../srv/file, dest: out}");
    assert_eq!(site.project.read("out/host1/srv/file"), "text\n");

    symlink(site.project.home(), site.project.path("out/host1/etc")).unwrap();
    site.refuses(&[
        ("fetch: {src: /etc/hostname, dest: out}", "could lead out of `dest`"),
        ("fetch: {src: /srv/missing, dest: out}", "/srv/missing does not exist"),
        ("fetch: {src: /srv, dest: out}", "is a folder, not a file"),
        (
            "fetch: {src: /etc/shadow, dest: other}, sudo: false",
            "no permission to read /etc/shadow",
        ),
    ]);
    assert!(!site.project.home().join("hostname").exists() && !site.project.exists("other"));
}
