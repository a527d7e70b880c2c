use super::*;
use crate::testing::{compare, error, path_answer, summary};

fn fetch(old: &FileContent) -> Fetch {
    let (src, dest) = ("/srv/a".to_owned(), "out/a".into());
    Fetch { src, locate: String::new(), dest, old: Some(old.clone()) }
}

#[test]
fn a_file_is_fetched_only_if_the_local_copy_differs() {
    let old = FileContent::from(b"old".to_vec());
    let host = |digest: &str| path_answer("a", &["stat 81a4 0 0 3", &format!("digest {digest}")]);
    assert_eq!(summary(&fetch(&old), &host(&old.digest().unwrap())), None);
    assert_eq!(summary(&fetch(&old), &host("other")).unwrap(), "fetch /srv/a to out/a");
    assert_eq!(error(&fetch(&old), &path_answer("a", &[])), "/srv/a does not exist");
}

#[test]
fn a_private_file_stays_private() {
    for (stat, mode) in [("stat 81a4 0 0 3", 0o644), ("stat 81a0 0 0 3", 0o600)] {
        let change = compare(&fetch(&Vec::new().into()), &path_answer("a", &[stat]));
        assert!(matches!(change, Ok(Some(Change::Download(download))) if download.mode == mode));
    }
}

#[test]
fn no_name_or_path_leads_out() {
    for (host, src, inner) in [
        ("web", "/etc/hosts", "web/etc/hosts"),
        ("web", "~/a/../../../b", "web/b"),
        ("..", "../x", "%2E%2E/x"),
        ("/etc/../a", "//x", "%2Fetc%2F..%2Fa/x"),
    ] {
        assert_eq!(inner_path(host, src), Path::new(inner));
    }
}
