//! The actions on files.

use sortie_fleet::Fleet;

use super::{Case, Site, check};

pub(super) const CASES: &[Case] = &[
    Case {
        step: r#"copy: {content: "one\n", dest: /srv/a copy, mode: 'u=rw,go=r'}"#,
        reset: "rm -f 'a copy'",
        holds: "grep -qx one 'a copy'",
        drift: "echo two >'a copy'",
        ansible: r#"{copy: {content: "one\n", dest: /srv/a copy, mode: 'u=rw,go=r'}}"#,
    },
    Case {
        step: "copy: {host_src: /opt/www/file, dest: /srv/near, owner: ops}",
        reset: "rm -f near",
        holds: "cmp near /opt/www/file && [ $(stat -c %U near) = ops ]",
        drift: "chown root near",
        ansible: "{copy: {src: /opt/www/file, remote_src: true, dest: /srv/near, owner: ops}}",
    },
    Case {
        step: "copy: {host_src: /opt/app-1/, dest: /srv/mirror}",
        reset: "rm -rf mirror",
        holds: "diff -r mirror /opt/app-1",
        drift: "echo x >mirror/bin/run",
        ansible: "{copy: {src: /opt/app-1/, remote_src: true, dest: /srv/mirror}}",
    },
    Case {
        step: "copy: {content: first, dest: /srv/seed, overwrite: false}",
        reset: "rm -f seed",
        holds: "[ -s seed ]",
        drift: "rm seed",
        ansible: "{copy: {content: other, dest: /srv/seed, force: false}}",
    },
    Case {
        step: "template: {content: '{{ 1 + 1 }}', dest: /srv/sum}",
        reset: "rm -f sum",
        holds: "grep -qx 2 sum",
        drift: "echo 3 >sum",
        ansible: "{copy: {content: '2', dest: /srv/sum}}",
    },
    Case {
        step: "file: {path: /srv/tree, recurse: true, owner: ops, mode: 'u=rwX,g=rX,o='}",
        reset: "rm -rf tree; mkdir -p tree/in; touch tree/in/data; install /dev/null tree/run",
        holds: r#"[ "$(stat -c %a%U tree/in tree/in/data tree/run | xargs)" = '750ops 640ops 750ops' ]"#,
        drift: "chmod 666 tree/in/data",
        ansible: "{file: {path: /srv/tree, recurse: true, owner: ops, mode: 'u=rwX,g=rX,o='}}",
    },
    Case {
        step: "file: {path: /srv/link, target: /opt, force: true}",
        reset: "rm -rf link; touch link",
        holds: "[ -L link ]",
        drift: "rm link; mkdir link",
        ansible: "{file: {path: /srv/link, src: /opt, state: link, force: true}}",
    },
    Case {
        step: "line: {path: /srv/ini, line: b=2, match: '^b=', after: '^a=', mode: 0644, backup: true, validate: 'grep -q z %s'}",
        reset: r"printf 'a=1\nz=9\n' >ini",
        holds: r#"[ "$(xargs <ini)" = 'a=1 b=2 z=9' ]"#,
        drift: "sed -i s/b=2/b=3/ ini",
        ansible: "{lineinfile: {path: /srv/ini, line: b=2, regexp: '^b=', insertafter: '^a=', mode: '0644'}}",
    },
    Case {
        step: r"line: {path: /srv/grub, match: '^ARGS=(?!.*quiet)(.*)', line: 'ARGS=\1 quiet', backrefs: true}",
        reset: "echo ARGS=ro >grub",
        holds: "grep -q 'ro quiet' grub",
        drift: "echo ARGS=ro >grub",
        ansible: r"{lineinfile: {path: /srv/grub, regexp: '^ARGS=(?!.*quiet)(.*)', line: 'ARGS=\1 quiet', backrefs: true}}",
    },
    Case {
        step: r"replace: {path: /srv/list, match: '^(\w+) http:', with: '\1 https:'}",
        reset: r"printf 'a http://x\nb http://y\n' >list",
        holds: "! grep http: list",
        drift: "echo c http://z >>list",
        ansible: r"{replace: {path: /srv/list, regexp: '^(\w+) http:', replace: '\1 https:'}}",
    },
    Case {
        step: r#"snippet: {path: /srv/hosts, name: ours, content: "a\nb\n", before: '^last'}"#,
        reset: r"printf 'first\nlast\n' >hosts",
        holds: r#"[ "$(xargs <hosts)" = 'first # BEGIN ours a b # END ours last' ]"#,
        drift: "sed -i /^b/d hosts",
        ansible: r#"{blockinfile: {path: /srv/hosts, marker: '# {mark} ours', block: "a\nb\n", insertbefore: '^last'}}"#,
    },
    Case {
        step: "download: {url: 'http://127.0.0.1:8080/file', dest: /srv/got, mode: 0600, checksum: 'sha1:7fe70820e08a1aac0ef224d9c66ab66831cc4ab1'}",
        reset: "rm -f got",
        holds: "cmp got /opt/www/file",
        drift: "echo more >>got",
        ansible: "{get_url: {url: 'http://127.0.0.1:8080/file', dest: /srv/got, mode: '0600'}}",
    },
    Case {
        step: "unpack: {host_src: /opt/app.tar.gz, dest: /srv/tar, strip: 1}",
        reset: "rm -rf tar; mkdir tar",
        holds: "diff -r tar /opt/app-1 && [ -x tar/bin/run ]",
        drift: "chmod -x tar/bin/run",
        ansible: "{unarchive: {src: /opt/app.tar.gz, remote_src: true, dest: /srv/tar, extra_opts: [--strip-components=1]}}",
    },
    Case {
        step: "unpack: {src: app.zip, dest: /srv/zip, owner: ops}",
        reset: "rm -rf zip; install -d -o ops zip",
        holds: "diff -r zip/app-1 /opt/app-1",
        drift: "rm 'zip/app-1/read me'",
        ansible: "{unarchive: {src: app.zip, dest: /srv/zip, owner: ops}}",
    },
    Case {
        step: "git: {repo: /opt/origin, dest: /srv/code, ref: main}",
        reset: "rm -rf code",
        holds: "grep -qx 2 code/version",
        drift: "git -C code reset -q --hard v1",
        ansible: "{git: {repo: /opt/origin, dest: /srv/code, version: main}}",
    },
    Case {
        step: "git: {repo: 'file:///opt/origin', dest: /srv/pinned, ref: v1, depth: 1, force: true}",
        reset: "rm -rf pinned",
        holds: "grep -qx 1 pinned/version",
        drift: "echo edited >pinned/version",
        ansible: "{git: {repo: 'file:///opt/origin', dest: /srv/pinned, version: v1, depth: 1}}",
    },
    Case {
        step: "git: {repo: /opt/origin, dest: /srv/bare, bare: true}",
        reset: "rm -rf bare",
        holds: "git -C bare rev-parse --verify v1",
        drift: "git -C bare tag -d v1",
        ansible: "{git: {repo: /opt/origin, dest: /srv/bare, bare: true}}",
    },
    Case {
        step: r#"ensure: {current: "git config -f /srv/git --default '' --get core.editor", wanted: vim, apply: git config -f /srv/git core.editor vim}"#,
        reset: "rm -f git",
        holds: "grep -q vim git",
        drift: "git config -f git core.editor nano",
        ansible: "{git_config: {scope: file, file: /srv/git, name: core.editor, value: vim}}",
    },
];

#[test]
#[ignore = "needs an SSH fleet"]
fn files() {
    let site = Site::isolated(Fleet::builder());
    site.sh(crate::actions::checkouts::ORIGIN);
    site.sh("cd /opt; echo content >www/file; mkdir -p app-1/bin; echo run >app-1/bin/run; chmod +x app-1/bin/run
        echo text >'app-1/read me'; tar -czf app.tar.gz app-1; zip -qr app.zip app-1");
    site.project.write("app.zip", site.host().read_bytes("/opt/app.zip"));
    check(&site, CASES);
}
