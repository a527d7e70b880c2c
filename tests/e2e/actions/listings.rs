//! `stat` and `find`.

use serde_json::json;

use super::{Site, text};

#[test]
#[ignore = "needs an SSH fleet"]
fn both_tell_what_is_there_and_change_nothing() {
    Site::on_every_shell(|site| {
        site.sh("cd /srv; mkdir -p 'in side/.git'; printf abc >a.log; touch .b.log 'in side/c:d.log' 'in side/.git/e.log' f.txt
            ln -s a.log link; chown ops:adm a.log; chmod 640 a.log; touch -d @1000000000 a.log");
        let steps = r"
            - {id: file, stat: {path: /srv/link, follow: true, checksum: true}}
            - {id: link, stat: /srv/link}
            - {id: missing, stat: /srv/a.log/x}
            - {id: top, find: /srv/}
            - {id: deep, find: {path: [/srv, /srv/in side, /none], name: '*.log', recurse: true}}
            - {id: hidden, find: {path: /srv, match: '^\.', kind: any, hidden: true, recurse: true}}
            - {id: old, find: {path: /srv, older_than: 24h}}";
        site.is_settled(steps);
        let done = site.dry_run(steps);
        let file = json!({
            "path": "/srv/a.log", "name": "a.log", "kind": "file", "mode": "0640", "owner": "ops", "group": "adm",
            "uid": 61000, "gid": 4, "size": 3, "modified": 1_000_000_000, "exists": true, "target": null,
            "checksum": "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad",
        });
        assert_eq!(done["file"]["value"], file);
        assert_eq!(
            [&done["link"]["value"]["kind"], &done["link"]["value"]["target"]],
            ["link", "a.log"]
        );
        assert_eq!(
            [&done["missing"]["value"]["exists"], &done["missing"]["value"]["kind"]],
            [&json!(false), &json!(null)]
        );
        let paths = |id: &str| {
            let found = done[id]["value"].as_array().unwrap().iter();
            found.map(|entry| text(&entry["path"])).collect::<Vec<_>>().join(",")
        };
        assert_eq!(paths("top"), "/srv/a.log,/srv/f.txt");
        assert_eq!(paths("deep"), "/srv/a.log,/srv/in side/c:d.log");
        assert_eq!(paths("hidden"), "/srv/.b.log,/srv/in side/.git");
        assert_eq!(paths("old"), "/srv/a.log");

        site.sh("chmod 700 '/srv/in side'");
        site.refuses(&[
            ("stat: /srv/in side/x, sudo: false", "no permission"),
            ("find: {path: /srv, recurse: true}, sudo: false", "ermission denied"),
            ("find: /srv/f.txt", "is not a folder"),
        ]);
    });
}
