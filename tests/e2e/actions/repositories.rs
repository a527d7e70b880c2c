//! `repository`, with real signatures.

use sortie_fleet::Fleet;

use super::Site;
use super::package::{EMPTY_APT, publish_rpms};

/// Makes the keys `vendor` and `other`, and serves each as NAME.asc and NAME.gpg.
pub const KEYS: &str = "
    export GNUPGHOME=/run/gnupg; mkdir -m 700 $GNUPGHOME; mkdir -p /etc/apt/sources.list.d
    for name in vendor other; do
        gpg -q --batch --passphrase '' --quick-generate-key $name rsa2048 sign >/dev/null 2>&1
        gpg --export -a $name >/opt/www/$name.asc; gpg --export $name >/opt/www/$name.gpg
    done";

/// Serves /debian, whose component `nginx` has the package `vendor-tool`.
pub fn publish_signed(site: &Site, suite: &str) {
    site.sh(&format!(
        r#"mkdir -p /opt/www/debian /run/deb/DEBIAN; cd /opt/www/debian
        printf '%s\n' 'Package: vendor-tool' 'Version: 1' 'Architecture: all' 'Maintainer: tests' 'Description: a test' \
            >/run/deb/DEBIAN/control
        dpkg-deb -Znone --build /run/deb tool.deb
        architecture=$(dpkg --print-architecture); list=nginx/binary-$architecture/Packages
        mkdir -p dists/{suite}/${{list%/*}}
        {{ cat /run/deb/DEBIAN/control; echo Filename: tool.deb; echo Size: $(stat -c %s tool.deb)
           echo SHA256: $(sha256sum <tool.deb | cut -c 1-64); }} >dists/{suite}/$list
        cd dists/{suite}; rm -r /run/deb
        printf '%s\n' 'Suite: {suite}' 'Components: nginx' "Architectures: $architecture" "Date: $(date -Ru)" SHA256: \
            " $(sha256sum <$list | cut -c 1-64) $(stat -c %s $list) $list" |
            GNUPGHOME=/run/gnupg gpg -q --batch -u vendor --clearsign >InRelease 2>/dev/null"#
    ));
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_source_that_would_break_apt_is_never_put_in_place() {
    let site = Site { also_watched: "/etc/apt", ..Site::isolated(Fleet::builder()) };
    site.sh(&format!(
        "rm -rf /var/lib/dpkg /var/lib/apt; {EMPTY_APT}\n: >/etc/apt/sources.list\n{KEYS}"
    ));
    publish_signed(&site, "stable");
    let step = "repository: {name: vendor, url: 'http://127.0.0.1:8080/debian', suite: stable, components: nginx, \
                key: 'http://127.0.0.1:8080/vendor.gpg'}";
    site.converge(&format!("- {step}"));
    site.converge("- package: vendor-tool");

    site.sh(r"sed 's/$/\r/' /opt/www/vendor.asc >/opt/saved.gpg; chmod 600 /opt/saved.gpg; rm /etc/apt/keyrings/vendor.asc");
    site.converge(&format!(
        "- {}",
        step.replace("http://127.0.0.1:8080/vendor.gpg", "/opt/saved.gpg")
    ));

    let before = site.sh("cat /etc/apt/sources.list.d/* /etc/apt/keyrings/vendor*");
    site.refuses(&[
        (&step.replace("vendor.gpg", "other.asc"), "NO_PUBKEY"),
        (&step.replace("vendor.gpg", "missing"), "the status 404"),
        (&step.replace("vendor.gpg", "debian/tool.deb"), "is not a public key"),
        (&step.replace("stable", "stale"), "does not have a Release file"),
        (&step.replace("nginx", "main"), "doesn't have the component 'main'"),
        (&step.replace("name: vendor", "name: again"), "Conflicting values"),
        (&step.replace("key: 'http://127.0.0.1", "key: 'http://10.0.0.1"), "comes over http"),
    ]);
    assert_eq!(site.sh("cat /etc/apt/sources.list.d/* /etc/apt/keyrings/vendor*"), before);
    site.converge("- repository: {name: vendor, state: absent}");
    assert_eq!(site.sh("find /etc/apt -name 'vendor*'"), "");
}

#[test]
#[ignore = "needs an SSH fleet"]
fn dnf_installs_only_what_the_key_has_signed() {
    let site = Site::isolated(Fleet::builder());
    site.sh(&format!("rm -rf /usr/bin/apt-get /etc/yum.repos.d /var/cache/dnf\n{KEYS}"));
    publish_rpms(
        &site,
        &[("signed", "1", "Requires: lib"), ("lib", "1", ""), ("unsigned", "1", "")],
    );
    site.sh(
        "cd /opt/repo; GNUPGHOME=/run/gnupg rpmsign -D '_gpg_name vendor' -D '__gpg /usr/bin/gpg' \
                 --addsign noarch/signed-* noarch/lib-*; createrepo_c --quiet .",
    );
    let step = "repository: {name: vendor, url: 'file:///opt/repo', key: 'http://127.0.0.1:8080/vendor.gpg'}";
    site.converge(&format!("- {step}"));
    site.run("- package: {name: signed, max_age: 1h}");
    site.refuses(&[
        ("package: unsigned", "GPG check FAILED"),
        (&step.replace("/repo'", "/none'"), "dnf rejected"),
    ]);
    site.sh("rpm -e signed");
    site.converge("- package: {autoremove: true}");
    site.converge("- package: {file: /opt/repo/noarch/unsigned-1-1.noarch.rpm}");
    assert_eq!(site.sh("rpm -qa --queryformat '%{name}\\n' | grep -v gpg-pubkey"), "unsigned");
}
