use super::*;
use crate::testing::{diff, error, file_answer, path_answer, summary};

const KEY: &str = "AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA";

#[test]
fn the_key_is_found_behind_options_and_nowhere_else() {
    for line in [
        "ssh-ed25519 KEY",
        " ssh-ed25519\tKEY a \"comment",
        r#"command="echo \" a b",no-pty ssh-ed25519 KEY x"#,
    ] {
        assert_eq!(key_of(&line.replace("KEY", KEY)), Some(KEY), "{line}");
    }
    let cut = format!("ssh-ed25519 {}", &KEY[..40]);
    for line in
        ["", "# ssh-ed25519 KEY", "ssh-rsa KEY", r#"command="a ssh-ed25519 KEY b" x y"#, &cut]
    {
        assert_eq!(key_of(&line.replace("KEY", KEY)), None, "{line}");
    }
}

fn key(state: Presence) -> EditFile<Keys> {
    let (user, lines) = (Some("app".to_owned()), vec![format!("ssh-ed25519 {KEY} new")]);
    EditFile::new(Keys { user, lines, state, exclusive: false }, "keys", Default::default(), false)
        .unwrap()
}

#[test]
fn a_line_is_matched_by_its_key_alone() {
    let host = file_answer("keys", &format!("no-pty ssh-ed25519 {KEY} old\n"));
    let replaced = diff(&key(Presence::Present), &host).unwrap();
    assert!(replaced.ends_with(&format!(" old\n+ssh-ed25519 {KEY} new\n")), "{replaced}");
    assert!(diff(&key(Presence::Absent), &host).unwrap().ends_with(" old\n"));
}

#[test]
fn a_missing_user_matters_only_to_a_key_that_is_added() {
    let host = path_answer("keys", &["no_user "]);
    assert_eq!(error(&key(Presence::Present), &host), "the host has no user named app");
    assert_eq!(summary(&key(Presence::Absent), &host), None);
}
