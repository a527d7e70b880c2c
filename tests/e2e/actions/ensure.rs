//! `ensure`.

use super::Site;

#[test]
#[ignore = "needs an SSH fleet"]
fn it_shows_the_difference_and_insists_that_apply_removes_it() {
    let mut site = Site::new();
    site.project = site.project.env("TOKEN", "hunter2");
    site.sh("echo nano >/srv/a; echo old-token >/srv/b");
    let done = site.converge("- {id: it, shell: bash, cwd: /srv, ensure: {current: 'cat <(cat a)', wanted: vim, apply: echo vim >a}}");
    assert_eq!(done["it"]["message"], "change `nano` to `vim`");
    assert_eq!(done["it"]["diff"], "--- current\n+++ wanted\n@@ -1 +1 @@\n-nano\n+vim\n");
    site.refuses(&[
        (
            "ensure: {current: cat /srv/a, wanted: ed, apply: 'true'}",
            "`current` prints `vim`, not `ed`",
        ),
        (
            "ensure: {current: cat /srv/a, wanted: ed, apply: 'false | cat'}",
            "could not change `vim` to `ed`",
        ),
        (
            "ensure: {current: 'cat /srv/none | cat', wanted: '', apply: touch /srv/ran}",
            "could not find the current state",
        ),
    ]);
    let secret = "- ensure: {current: cat /srv/b, wanted: '{{ secrets.it }}', apply: 'echo {{ secrets.it }} >/srv/b'}\n\
                  secrets: {it: {env: TOKEN}}";
    site.start(secret).wait().success().lacks("hunter2").lacks("old-token");
    let sensitive = "- {sensitive: true, ensure: {current: cat /srv/b, wanted: x, apply: 'true'}}";
    site.start(sensitive).wait().code(1).lacks("hunter2");
    assert_eq!(site.sh("cd /srv; ls; cat b"), "a\nb\nhunter2");
}
