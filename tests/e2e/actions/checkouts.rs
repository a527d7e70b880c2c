//! `git`.

use sortie_fleet::Fleet;

use super::{Site, text};

/// Makes /opt/origin, whose file `version` holds 1 at the tag `v1`, and 2 on `main`.
pub const ORIGIN: &str = "
    git config --global user.name tests; git config --global user.email tests@example.com
    git init -q -b main /opt/origin; cd /opt/origin
    echo 1 >version; git add .; git commit -qm 1; git tag -am 1 v1; echo 2 >version; git commit -qam 2";

const STEP: &str = "git: {repo: /opt/origin, dest: /srv/a b}";

#[test]
#[ignore = "needs an SSH fleet"]
fn local_work_is_discarded_only_when_asked() {
    let site = Site::new();
    site.sh(ORIGIN);
    site.converge(&format!("- {STEP}"));
    let upstream = |script: &str| site.sh(&format!("cd /opt/origin; {script}; git rev-parse HEAD"));
    let here = |script: &str| site.sh(&format!("cd '/srv/a b'; {script}"));

    // A branch that was rewritten upstream holds no local commit.
    let commit = upstream("echo 3 >version; git commit -qa --amend -m 3");
    here("echo mine >untracked");
    assert_eq!(site.converge(&format!("- {{id: it, {STEP}}}"))["it"]["value"]["commit"], commit);

    upstream("echo 4 >version; echo theirs >ignored; git add .; git commit -qm 4");
    here("echo ignored >.git/info/exclude; echo mine >ignored");
    site.plan(&format!("- {STEP}"));
    site.project.run(["run", "plan.yaml"]).code(1).stderr_has("would be overwritten");
    here("rm ignored; echo edited >version");
    site.refuses(&[(STEP, "has local changes, such as to version")]);
    here("git commit -qam mine");
    site.refuses(&[(STEP, "has local commits")]);
    site.is_settled(&format!("- {}", STEP.replace('}', ", update: false}")));
    site.converge(&format!("- {}", STEP.replace('}', ", force: true}")));
    assert_eq!(here("cat version untracked"), "4\nmine");
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_commit_and_its_submodules_are_checked_out_and_a_failure_leaves_nothing() {
    let site = Site::new();
    site.sh(ORIGIN);
    let commit = site.sh("git config --global protocol.file.allow always; git init -q -b main /opt/top; cd /opt/top
        git submodule -q add /opt/origin lib; git commit -qm lib; git rev-parse HEAD; git commit -q --allow-empty -m later");
    for (dest, wanted) in [("short", &commit[..8]), ("full", &commit)] {
        site.converge(&format!("- git: {{repo: /opt/top, dest: /srv/{dest}, ref: '{wanted}'}}"));
        assert_eq!(
            site.sh(&format!("cd /srv/{dest}; git rev-parse HEAD; cat lib/version")),
            format!("{commit}\n2")
        );
    }
    site.sh("cd /srv/full/lib; git commit -q --allow-empty -m mine");
    site.refuses(&[("git: {repo: /opt/top, dest: /srv/full}", "local commits in a submodule")]);
    site.sh("rm -r /srv/*; mkdir /srv/used; touch /srv/used/file");
    site.refuses(&[
        ("git: {repo: /opt/top, dest: /srv/x, ref: abcdef12}", "has no commit abcdef12"),
        ("git: {repo: /opt/top, dest: /srv/x, ref: mian}", "no branch or tag `mian`"),
        ("git: {repo: /opt/none, dest: /srv/x}", "does not appear to be a git repository"),
        ("git: {repo: /opt/top, dest: /srv/used}", "is not empty"),
    ]);
    assert_eq!(site.sh("find /srv | xargs"), "/srv /srv/used /srv/used/file");
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_password_in_the_url_is_in_no_argv_and_no_file() {
    let site = Site::isolated(Fleet::builder());
    site.sh(ORIGIN);
    site.sh(
        "git clone -q --bare /opt/origin /opt/www/code; git -C /opt/www/code update-server-info
        echo /:ci:hunter2 >/opt/users; busybox httpd -p 127.0.0.1:8081 -h /opt/www -c /opt/users",
    );
    let git = site.sh("git=$(command -v git); cp $git /opt/git; echo $git");
    site.stand_in(
        "git",
        &format!("exec {} \"$@\"", if git.starts_with("/usr/local/") { "/opt/git" } else { &git }),
    );
    let done = site.converge(
        "- {id: it, git: {repo: 'http://ci:hunter2@127.0.0.1:8081/code', dest: /srv/code}}",
    );
    assert_eq!(site.host().read("/srv/code/version"), "2\n");
    let calls = site.calls().join("\n");
    assert!(
        calls.contains("fetch")
            && !calls.contains("hunter2")
            && !text(&done["it"]["command"]).contains("hunter2")
    );
    assert_eq!(site.sh("grep -rl hunter2 /srv /root || :"), "");
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_new_host_key_is_trusted_only_when_asked_and_not_by_a_dry_run() {
    let site = Site::isolated(Fleet::builder());
    site.sh(ORIGIN);
    site.sh("mkdir -p /root/.ssh; ssh-keygen -q -t ed25519 -N '' -f /root/.ssh/id_ed25519; chown -R ops /opt/origin");
    site.fleet.authorize(site.host().read("/root/.ssh/id_ed25519.pub").trim());
    let (address, port) = (site.host().address(), site.host().port());
    let step = format!("git: {{repo: 'ssh://ops@{address}:{port}/opt/origin', dest: /srv/code}}");
    site.refuses(&[(&step, "Host key verification failed")]);
    let accepting = format!("- {}", step.replace("code}", "code, accept_host_key: true}"));
    site.dry_run(&accepting);
    assert!(!site.host().exists("/root/.ssh/known_hosts"));
    site.converge(&accepting);
    site.is_settled(&format!("- {step}"));
}
