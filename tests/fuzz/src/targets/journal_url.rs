//! A journal's URL on the first line, and a password file after it. What is shown never holds the password.

use std::io::Write;
use std::os::fd::AsRawFd;

use sortie_journal::PostgresSettings;

use crate::Target;

pub const JOURNAL_URL: Target = Target {
    name: "journal_url",
    check,
    samples: &[
        "postgres://ann:p%40ss@db:6432/ops?sslmode=verify-full&sslrootcert=ca.pem",
        "postgresql://[::1]:5433,b/ops?user=ann\n#a\n\\:\\:1:*:ops:ann:a\\:b\n*:*:*:*:any",
    ],
    words: &[
        "@",
        ":",
        "/",
        "?",
        "&",
        "=",
        "%",
        "%00",
        "%2F",
        ",",
        "[",
        "]",
        "'",
        "\\",
        "password=",
        "host=",
        "port=",
        "\n",
    ],
};

fn check(bytes: &[u8]) -> bool {
    let text = String::from_utf8_lossy(bytes);
    let (url, passwords) = text.split_once('\n').unwrap_or((&text, ""));
    let mut file = tempfile::tempfile().expect("there is a temporary folder");
    file.write_all(passwords.as_bytes()).expect("there is room");
    let variable =
        |name: &str| (name == "PGPASSFILE").then(|| format!("/dev/fd/{}", file.as_raw_fd()));
    let parse = |url: &str| PostgresSettings::new(url, "/project".as_ref(), &variable);
    let Ok(settings) = parse(url) else { return false };
    let again = parse(&settings.url(true)).expect("a URL that was written can be read");
    assert_eq!(
        (again.to_string(), again.passwords().first()),
        (settings.to_string(), settings.passwords().first())
    );
    let public =
        PostgresSettings::new(&settings.url(false), "/".as_ref(), &|_| None).expect("it is valid");
    assert_eq!((public.to_string(), public.passwords().first()), (settings.to_string(), None));
    true
}
