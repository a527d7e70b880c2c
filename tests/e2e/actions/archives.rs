//! `unpack`.

use sortie_fleet::{Fleet, Sh};

use super::Site;

/// Each step twice: with the archive on the host, and with a local copy of it.
fn both_ways(site: &Site, archive: &str, rest: &str) -> [String; 2] {
    site.project.write(archive, site.host().read_bytes(format!("/opt/{archive}")));
    [format!("host_src: /opt/{archive}"), format!("src: {archive}")]
        .map(|src| format!("unpack: {{{src}, {rest}}}"))
}

#[test]
#[ignore = "needs an SSH fleet"]
fn odd_names_links_and_times_arrive_as_they_were_packed() {
    for sh in [Sh::Dash, Sh::BusyBox] {
        let mut site = Site::with(Fleet::builder().sh(sh));
        site.project.write("tmp/keep", "");
        let temporary = site.project.path("tmp");
        site.project = site.project.env("TMPDIR", &temporary);
        site.sh(r#"PATH=/run/fleet/bin:$PATH; mkdir -p '/opt/in/a b' /opt/in/empty /opt/in/locked; cd /opt/in
            echo 1 >'a b/é'; echo 2 >'back\slash'; echo 3 >"$(printf 'new\nline')"; echo 4 >-dash; echo 5 >locked/file
            ln -s '../back\slash' 'a b/link'; ln ./-dash hard; chmod 555 locked; chmod 4777 ./-dash; touch -d @1000000000 'a b/é'
            tar -cJf ../in.tar.xz ."#);
        for step in both_ways(&site, "in.tar.xz", "dest: /srv/out") {
            site.converge(&format!("- {step}"));
            site.sh("/run/fleet/bin/diff -r --no-dereference /opt/in /srv/out");
            assert_eq!(
                site.sh("cd /srv/out; stat -c %Y 'a b/é'; stat -c %a ./-dash; rm -r /srv/out"),
                "1000000000\n755"
            );
        }
        assert_eq!(
            std::fs::read_dir(&temporary).unwrap().count(),
            1,
            "a local archive was left unpacked"
        );
    }
}

#[test]
#[ignore = "needs an SSH fleet"]
fn nothing_lands_outside_and_a_refused_archive_changes_nothing() {
    let site = Site::new();
    site.sh("mkdir -p /opt/in/sub /opt/elsewhere /srv/out; cd /opt/in; echo new >file; echo new >sub/file; echo old >/srv/out/file
        tar -cf ../good.tar file sub; head -c 1030 ../good.tar | gzip | head -c 60 >../cut.tgz; echo '<html>' >../page.tar
        tar -cPf ../absolute.tar file /opt/in/sub/file; (cd sub; tar -cPf ../../dots.tar file ../file; zip -q ../../dots.zip ../file)
        ln -s ../../elsewhere link; tar -cf ../link.tar file link; zip -qy ../link.zip file link
        mkfifo pipe; tar -cf ../pipe.tar file pipe; zip -qP secret ../locked.zip file
        ln -s /opt/elsewhere /srv/out/sub");
    let before = site.tree();
    let steps = [
        ("absolute.tar", "holds /opt/in/sub/file, which is outside"),
        ("dots.tar", "holds ../file"),
        ("dots.zip", "holds ../file"),
        ("link.tar", "link leads out of `dest`"),
        ("link.zip", "link leads out of `dest`"),
        ("pipe.tar", "a folder or a link"),
        ("cut.tgz", "can't unpack"),
        ("page.tar", "archive"),
        ("locked.zip", "can't unpack"),
        ("good.tar", "/srv/out/sub is a link, not a folder"),
    ];
    let steps =
        steps.map(|(archive, reason)| (both_ways(&site, archive, "dest: /srv/out"), reason));
    site.refuses(
        &steps
            .iter()
            .flat_map(|(both, reason)| both.iter().map(|it| (&**it, *reason)))
            .collect::<Vec<_>>(),
    );
    site.assert_untouched(&before, "a refused archive");
    assert_eq!(site.sh("ls /opt/elsewhere"), "");

    site.converge("- unpack: {host_src: /opt/link.tar, dest: /srv/out, outside_links: true}");
    site.sh(
        "cd /opt/in; zip -q ../a.zip file; mv ../a.zip '../a[1].zip'; zip -q ../a1.zip sub/file",
    );
    site.converge("- unpack: {host_src: '/opt/a[1].zip', dest: /srv/zip}");
    assert_eq!(site.sh("ls /srv/zip"), "file");
    site.sh("mkdir /srv/out/real; ln -sfn real /srv/out/sub");
    site.converge("- unpack: {host_src: /opt/good.tar, dest: /srv/out}");
    assert_eq!(site.host().read("/srv/out/real/file"), "new\n");
}
