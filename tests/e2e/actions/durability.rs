//! Content is on disk before it replaces the old file.

use sortie_fleet::{Fleet, Sh};

use super::Site;

/// The real `sync` and `mv`, with their calls recorded.
fn recording(sh: Sh) -> Site {
    let site = Site::with(Fleet::builder().sh(sh));
    for program in ["sync", "mv"] {
        site.stand_in(program, &format!("exec /usr/bin/{program} \"$@\""));
    }
    site
}

fn file_calls(site: &Site) -> Vec<String> {
    let is_ours = |call: &String| call.starts_with("sync") || call.contains(".sortie-stage-");
    site.calls().into_iter().filter(is_ours).collect()
}

#[test]
#[ignore = "needs an SSH fleet"]
fn each_file_is_synced_before_it_is_renamed_and_its_folder_after() {
    for sh in [Sh::Dash, Sh::BusyBox] {
        let site = recording(sh);
        site.sh("echo old >/srv/file");
        site.project.write("tree/a", "a");
        site.project.write("tree/b", "b");
        let key = site.fleet.client_key().public.trim();
        for (step, folder) in [
            ("copy: {content: new, dest: /srv/file, backup: true}", "/srv"),
            ("template: {content: other, dest: /srv/file}", "/srv"),
            ("line: {path: /srv/file, line: more}", "/srv"),
            ("copy: {src: tree, dest: /srv/tree}", "/srv/tree"),
            (&format!("authorized_key: {{key: '{key}'}}"), "/root/.ssh"),
        ] {
            site.run(&format!("- {step}"));
            let (calls, mut synced, mut moved) = (file_calls(&site), Vec::new(), 0);
            for call in &calls {
                let staged = call.split(' ').filter(|word| word.contains(".sortie-stage-"));
                if call.starts_with("sync") {
                    synced.extend(staged);
                    continue;
                }
                for file in staged {
                    assert!(synced.contains(&file), "{step}: {calls:#?}");
                    moved += 1;
                }
            }
            let last = calls.last().unwrap();
            assert!(moved > 0 && last.starts_with("sync") && last.ends_with(folder), "{calls:#?}");
        }
    }
}

#[test]
#[ignore = "needs an SSH fleet"]
fn many_files_share_one_sync() {
    for sh in [Sh::Dash, Sh::BusyBox] {
        let site = recording(sh);
        for n in 0..40 {
            site.project.write(format!("tree/{n}"), n.to_string());
        }
        site.run("- copy: {src: tree, dest: /srv/tree}");
        let calls = file_calls(&site);
        assert!(calls.len() == 3 && calls[0].starts_with("sync -f /srv/.sortie-"), "{calls:#?}");
    }
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_disk_that_fails_leaves_the_old_file() {
    let site = Site::new();
    site.sh("echo old >/srv/file");
    site.stand_in("sync", "echo \"sync: error syncing '$1': Input/output error\" >&2; exit 1");
    site.refuses(&[("copy: {content: new, dest: /srv/file}", "Input/output error")]);
    assert_eq!(site.host().read("/srv/file"), "old\n");
}
