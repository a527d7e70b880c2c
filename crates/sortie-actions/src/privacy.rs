//! Tells which files are too private to be shown in a diff.

/// Whether a mode keeps other users from reading a file, or from entering a folder.
pub fn is_private_mode(mode: u32, is_folder: bool) -> bool {
    mode & if is_folder { 0o001 } else { 0o004 } == 0
}

/// Whether text holds a private key in the form of PEM, OpenSSH, OpenPGP, PuTTY, age or WireGuard.
pub fn holds_private_key(text: &str) -> bool {
    let signs = [
        "PRIVATE KEY-----",
        "PRIVATE KEY ----",
        "PRIVATE KEY BLOCK-----",
        "-----BEGIN OpenVPN Static key",
        "PuTTY-User-Key-File-",
        "AGE-SECRET-KEY-",
    ];
    let is_wireguard = |line: &str| {
        line.split_once('=').is_some_and(|(key, value)| {
            key.trim() == "PrivateKey" && value.trim_end().ends_with('=')
        })
    };
    signs.iter().any(|sign| text.contains(sign)) || text.lines().any(is_wireguard)
}
