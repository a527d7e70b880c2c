//! known_hosts: its indexes find what a plain reading does, and no line affects another.

use sortie_remote::offline::find_known_host;

use crate::Target;

/// The name `web`, hashed by `ssh-keygen -H`.
macro_rules! hashed {
    () => {
        "|1|OAEBBhLpdX2YHQZK59A75nfWYSE=|Q0Wa5TyWX/ovBhb3dewbsDB7Gcg="
    };
}

#[rustfmt::skip]
pub const KNOWN_HOSTS: Target = Target {
    name: "known_hosts",
    check,
    samples: &[
        "# note\ndb,WEB ssh-ed25519 a2V5 a comment\r\n\n[web]:22 ssh-rsa b3RoZXI=\n",
        "w?b*,!db ssh-ed25519 a2V5\n*,!w*b ssh-ed25519 a2V5\n",
        "@cert-authority * ssh-ed25519 b3RoZXI=\n@revoked\tweb ssh-ed25519 a2V5\n",
        concat!(hashed!(), " ssh-ed25519 a2V5\n@revoked ", hashed!(), " ssh-rsa b3RoZXI="),
    ],
    words: &[
        "web", "w", "b", "db", " ssh-ed25519 ", "a2V5", "b3RoZXI=", "@revoked ", "@cert-authority ", "@", "|1|", "|", "=", "*", "?", "!", ",", "#",
        "[", "]:22", hashed!(),
    ],
};

const KEY: &[u8] = b"key";

fn check(bytes: &[u8]) -> bool {
    let text = String::from_utf8_lossy(bytes);
    let text = text.trim_start_matches('\u{feff}');
    let found = find_known_host(text, "web", KEY);
    for (line, number) in text.lines().zip(1..) {
        let (for_host, with_key) =
            (found.for_host.contains(&number), found.with_key.contains(&number));
        let alone = find_known_host(&format!("\n{line}"), "web", KEY);
        assert_eq!(
            (for_host, with_key),
            (alone.for_host == [2], alone.with_key == [2]),
            "{line:?}"
        );

        let mut fields: Vec<_> = line.split_ascii_whitespace().collect();
        if matches!(fields.first(), Some(&("@revoked" | "@cert-authority"))) {
            fields.remove(0);
        } else if fields.first().is_some_and(|first| first.starts_with(['#', '@'])) {
            fields.clear();
        }
        let (names, key) = match fields[..] {
            [names, _, key, ..] => (names, key),
            _ => ("", ""),
        };
        let named = match names.starts_with("|1|") {
            true => names == hashed!(),
            false => lists_web(&names.to_ascii_lowercase()),
        };
        assert_eq!(with_key, named && key == "a2V5", "{line:?}");
        assert!(if for_host { named } else { !with_key }, "{line:?}");
    }
    !found.for_host.is_empty()
}

fn lists_web(names: &str) -> bool {
    let (excluded, included): (Vec<_>, Vec<_>) =
        names.split(',').partition(|name| name.starts_with('!'));
    included.iter().any(|name| matches_web(name))
        && !excluded.iter().any(|name| matches_web(&name[1..]))
}

/// Matches by tracking each length of the name that the pattern so far can have consumed.
fn matches_web(pattern: &str) -> bool {
    let mut taken = vec![0];
    for part in pattern.bytes() {
        taken = match (part, taken.first()) {
            (b'*', Some(&least)) => (least..=3).collect(),
            _ => {
                let fits =
                    |at: &usize| b"web".get(*at).is_some_and(|&next| part == next || part == b'?');
                taken.into_iter().filter(fits).map(|at| at + 1).collect()
            }
        };
    }
    taken.contains(&3)
}
