//! `copy` of a folder.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use super::{Site, noise, text};

const ODD_NAMES: [&[u8]; 8] = [
    b"a b",
    b"-rf",
    b"two\nlines",
    b"end\n",
    b"it's \"$x\" *",
    b"back\\slash",
    b"caf\xe9",
    b"\n/\n",
];

impl Site {
    fn listing(&self, folder: &str) -> String {
        self.sh(&format!(
            "cd {folder}; find . -mindepth 1 | LC_ALL=C sort | cut -c 3- | tr '\\n' ' '"
        ))
    }
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_folder_arrives_whatever_it_holds() {
    Site::on_every_shell(|site| {
        let odd = |name| Path::new(OsStr::from_bytes(name));
        for name in ODD_NAMES {
            site.project.write(Path::new("tree").join(odd(name)), name);
        }
        site.project.write("tree/bin/tool", "#!/bin/sh\n");
        site.project.write("tree/large", noise(5 << 20));
        site.project.write("tree/nothing", "");
        fs::create_dir(site.project.path("tree/empty")).unwrap();
        fs::set_permissions(site.project.path("tree/empty"), PermissionsExt::from_mode(0o700))
            .unwrap();
        symlink("bin", site.project.path("tree/to-folder")).unwrap();
        symlink("-nowhere\n", site.project.path("tree/dangling")).unwrap();

        let steps = "- copy: {src: tree, dest: /srv/deep/tree, owner: nobody, delete: true}";
        site.converge(steps);
        site.is_settled("- copy: {src: tree, dest: /srv/deep/}");
        site.is_settled("- copy: {src: tree/, dest: /srv/deep/tree/}");
        for name in ODD_NAMES {
            assert_eq!(site.host().read_bytes(Path::new("/srv/deep/tree").join(odd(name))), name);
        }
        assert!(site.host().read_bytes("/srv/deep/tree/large") == noise(5 << 20));
        let attributes = site.sh("cd /srv/deep/tree; stat -c '%a %U %F' bin/tool empty to-folder");
        assert_eq!(
            attributes,
            "755 nobody regular file\n700 nobody directory\n777 nobody symbolic link"
        );
        assert_eq!(site.sh("readlink /srv/deep/tree/dangling; echo ."), "-nowhere\n\n.");

        // The same sizes, so that only digests can tell.
        for name in ODD_NAMES {
            site.project.write(Path::new("tree").join(odd(name)), vec![b'x'; name.len()]);
        }
        site.converge(steps);
        for name in ODD_NAMES {
            assert_eq!(
                site.host().read_bytes(Path::new("/srv/deep/tree").join(odd(name))),
                vec![b'x'; name.len()]
            );
        }
    });
}

#[test]
#[ignore = "needs an SSH fleet"]
fn delete_removes_what_the_source_lacks_but_not_what_is_excluded() {
    Site::on_every_shell(|site| {
        for name in
            ["keep", "edit", "was-folder", "was-link/file", "skip.log", "cache/x", "sub/cache"]
        {
            site.project.write(format!("tree/{name}"), "new\n");
        }
        site.sh("mkdir -p /srv/outside /srv/tree; cd /srv/tree; mkdir -p was-folder/x stray/deep logs uploads
            echo new >keep; echo old >edit; ln -s ../outside was-link; ln -s ../outside stray-link
            touch ../outside/file ../outside/other stray/deep/x logs/a.log logs/b uploads/u");
        let step = "copy: {src: tree, dest: /srv/tree, exclude: ['*.log', cache/, /uploads]";
        site.refuses(&[(&format!("{step}}}"), "/srv/tree/was-folder is a folder, not a file")]);

        let done = site.converge(&format!("- {{id: tree, {step}, delete: true}}}}"));
        let expected = "edit keep logs logs/a.log sub sub/cache uploads uploads/u was-folder was-link was-link/file ";
        assert_eq!(site.listing("/srv/tree"), expected);
        assert_eq!(site.sh("cd /srv/outside; ls; cat file"), "file\nother");
        let diff = text(&done["tree"]["diff"]);
        assert!(
            diff.contains("remove /srv/tree/stray/\n")
                && diff.contains("@@ -1 +1 @@\n-old\n+new\n"),
            "{diff}"
        );
        assert!(!diff.contains("keep"), "{diff}");
    });
}

#[test]
#[ignore = "needs an SSH fleet"]
fn without_delete_other_files_stay_and_a_link_to_a_folder_is_followed() {
    let site = Site::new();
    site.project.write("tree/lib/file", "new");
    site.sh("cd /srv; mkdir real; ln -s real lib; echo old >real/file; chmod 600 real/file; touch other");
    site.converge("- copy: {src: tree, dest: /srv}");
    assert_eq!(site.listing("/srv"), "lib other real real/file ");
    assert_eq!(site.sh("cat /srv/real/file"), "new");
    assert_eq!(site.stat("/srv/real/file"), "600 root:root");
}

#[test]
#[ignore = "needs an SSH fleet"]
fn one_rejected_file_holds_back_all_and_backups_outlive_delete() {
    let site = Site::new();
    site.project.write("tree/a", "good");
    site.project.write("tree/new/b", "bad");
    site.sh("echo old >/srv/a; touch /srv/stray");
    let step = "copy: {src: tree, dest: /srv, delete: true, backup: true, validate: grep good %s}";
    site.refuses(&[(step, "rejected the new /srv/new/b")]);
    assert_eq!(site.listing("/srv"), "a stray ");
    site.project.write("tree/new/b", "good");
    site.converge(&format!("- {step}"));
    assert_eq!(site.sh("cat /srv/a.*~ /srv/a"), "old\ngood");
}

#[test]
#[ignore = "needs an SSH fleet"]
fn many_unchanged_files_take_a_few_processes() {
    let site = Site::new();
    for n in 0..1500 {
        site.project.write(
            format!("tree/folder-{}/a-file-with-a-rather-long-name-{n}", n % 30),
            n.to_string(),
        );
    }
    site.run("- copy: {src: tree, dest: /srv/tree}");
    for program in ["stat", "sha256sum", "find", "readlink", "cat", "dd"] {
        site.host().write(
            format!("/usr/local/bin/{program}"),
            format!("#!/bin/sh\necho >>/run/count\nexec /usr/bin/{program} \"$@\"\n"),
        );
    }
    site.sh(": >/run/count; chmod 666 /run/count");
    site.is_settled(
        "- copy: {src: tree, dest: /srv/tree}\n- copy: {src: tree, dest: /srv/tree, delete: true}",
    );
    let count: usize = site.sh("wc -l </run/count").parse().unwrap();
    assert!((4..60).contains(&count), "{count} processes");
}
