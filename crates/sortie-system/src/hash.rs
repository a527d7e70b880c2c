//! A hash that may be stored.

use sha2::{Digest, Sha256};

/// The same on every machine and in every release, unlike the standard hasher.
pub fn stable_hash(text: &str) -> u64 {
    Sha256::digest(text).iter().take(8).fold(0, |hash, &byte| hash << 8 | u64::from(byte))
}

#[cfg(test)]
mod tests {
    #[test]
    fn it_is_the_start_of_the_sha256() {
        assert_eq!(super::stable_hash("abc"), 0xba78_16bf_8f01_cfea);
    }
}
