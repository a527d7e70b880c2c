//! plans/web-server, on a host with systemd, nginx, PostgreSQL and cron.

use sortie_fleet::Fleet;
use sortie_tests::{Finished, repository};

use super::Site;
use super::repositories::{KEYS, publish_signed};

/// Replaces the machine's PostgreSQL clusters by an empty one.
pub const NEW_CLUSTER: &str =
    "cd /; rm -rf /etc/postgresql/* /var/lib/postgresql/* /var/log/postgresql/*
    version=$(ls /usr/lib/postgresql | sort -n | tail -n 1)
    pg_createcluster -p 5432 --locale C -o ssl=off -o fsync=off $version main -- -N";

const RELEASE: &str = r#"
    mkdir -p /opt/shop/bin /opt/shop/public; cd /opt/shop
    echo "release $version" >index.html; echo static >public/robots.txt
    printf '#!/bin/sh\nexec busybox httpd -f -p 127.0.0.1:$PORT\n' >bin/serve
    printf '#!/bin/sh\n[ ! -e /run/broken ] && psql -c "CREATE TABLE v%s ()"\n' "$version" >bin/migrate
    printf '#!/bin/sh\npsql -XAtc "SELECT 1"\n' >bin/nightly
    chmod +x bin/*; tar -C /opt -czf /opt/www/shop-$version.tar.gz shop"#;

#[test]
#[ignore = "needs an SSH fleet"]
fn a_whole_server_is_set_up_upgraded_and_then_left_alone() {
    let site = Site::isolated(Fleet::builder().systemd());
    site.sh(&format!("rm -rf /etc/apt/sources.list* /etc/apt/apt.conf.d/* /var/lib/apt/lists/*\n{KEYS}\n{NEW_CLUSTER}"));
    site.sh("rm -f /etc/nginx/sites-enabled/* /etc/cron.*/* /etc/crontab; systemctl daemon-reload");
    publish_signed(&site, &site.sh(". /etc/os-release; echo $VERSION_CODENAME"));
    site.sh(&format!("for version in 1 2; do {RELEASE}\ndone"));
    let run = |version: &str, flags: &[&str]| {
        let checksum = site.sh(&format!("sha256sum </opt/www/shop-{version}.tar.gz | cut -c 1-64"));
        let command = site
            .project
            .sortie(["run", "--json"])
            .arg(repository().join("plans/web-server/plan.yaml"));
        command
            .args([format!("version={version}"), format!("checksum=sha256:{checksum}")])
            .arg(format!("url=http://127.0.0.1:8080/shop-{version}.tar.gz"))
            .args([
                "repository=http://127.0.0.1:8080/debian",
                "repository_key=http://127.0.0.1:8080/vendor.gpg",
            ])
            .args(["hosts=all", "packages=nginx,postgresql,cron,vendor-tool"])
            .args(flags)
            .env("DATABASE_PASSWORD", "correct horse$")
            .run()
            .lacks("correct horse")
    };
    let changed = |outcome: Finished| {
        let results = site.results(&outcome);
        let changes = results
            .as_object()
            .unwrap()
            .iter()
            .filter(|(_, it)| it["changed"] == true || it["drift"] == true);
        changes.map(|(key, _)| key.clone()).collect::<Vec<_>>()
    };
    let get = |path: &str| {
        site.sh(&format!("curl -fsS --noproxy '*' -H Host:shop.example.com 127.0.0.1{path}"))
    };

    run("1", &["--dry-run"]).success();
    assert_eq!(site.sh("ls /srv"), "");
    run("1", &[]).success();
    assert_eq!([get("/"), get("/robots.txt")], ["release 1", "static"]);
    let job = site.sh(r"sed -n 's/^30 3 \* \* \* shop //p' /etc/cron.d/shop | tr -d '\\'");
    site.host().write("/run/job", job);
    assert_eq!(site.sh("cd /; runuser -u shop -- sh /run/job"), "1");
    assert_eq!(changed(run("1", &[]).success()), [""; 0]);
    assert_eq!(changed(run("1", &["--dry-run", "--fail-on-change"]).success()), [""; 0]);

    site.sh("touch /run/broken");
    run("2", &[]).code(1);
    assert_eq!(get("/"), "release 1");
    site.sh("rm /run/broken");
    let upgrade = changed(run("2", &[]).success());
    let ran = |id: &str| upgrade.iter().any(|key| key == id);
    assert_eq!(["migrate", "restart", "reload"].map(ran), [true, true, false], "{upgrade:?}");
    assert_eq!(get("/"), "release 2");
}
