//! `password_hash`, for the hashes in `/etc/shadow`.

use minijinja::{Error, State, Value};
use sha_crypt::{Sha256Params, Sha512Params, sha256_crypt_b64, sha512_crypt_b64};

use super::{Bound, Given, invalid, text_of};
use crate::template::environment::Library;

/// A hash with this many rounds does not say so.
const IMPLIED_ROUNDS: usize = 5000;
const ROUNDS: std::ops::RangeInclusive<i64> = 1000..=5_000_000;
const MAX_SALT: usize = 16;
/// Each round hashes the password again.
const MAX_PASSWORD: usize = 4096;

pub(super) fn register(library: &mut Library) {
    library.filter_with("password_hash", ["hashtype", "salt", "salt_size", "rounds"], hash);
}

fn hash(_: &mut State, input: &Value, arguments: Bound<4>) -> Result<String, Error> {
    let [algorithm, salt, salt_size, rounds] = &arguments;
    // The default rounds are those that Ansible gets from passlib.
    let (id, default_rounds) = match algorithm.text()?.unwrap_or("sha512") {
        "sha512" | "sha512_crypt" => (6, 656_000),
        "sha256" | "sha256_crypt" => (5, 535_000),
        _ => {
            return Err(invalid(
                "`password_hash` takes sha512 or sha256; store any other hash in a variable",
            ));
        }
    };
    let rounds = Some(rounds.integer()?.unwrap_or(default_rounds)).filter(|it| ROUNDS.contains(it));
    let rounds = rounds.ok_or_else(|| invalid("`rounds` is from 1,000 to 5,000,000"))? as usize;
    let size = salt_size.integer()?.map_or(MAX_SALT, |size| (size as usize).min(MAX_SALT + 1));
    let random = || std::iter::repeat_with(fastrand::alphanumeric).take(size).collect();
    let salt: String = salt.text()?.filter(|it| !it.is_empty()).map_or_else(random, str::to_owned);
    if salt.len() > MAX_SALT
        || salt.contains(|c: char| !c.is_ascii_alphanumeric() && !"./".contains(c))
    {
        return Err(invalid(format!(
            "a salt has at most {MAX_SALT} letters, digits, dots and slashes"
        )));
    }
    let (password, bytes) = (text_of(input)?.as_bytes(), salt.as_bytes());
    if password.len() > MAX_PASSWORD {
        return Err(invalid(format!("a password can have at most {MAX_PASSWORD} bytes")));
    }
    let digest = match id {
        6 => Sha512Params::new(rounds).and_then(|it| sha512_crypt_b64(password, bytes, &it)),
        _ => Sha256Params::new(rounds).and_then(|it| sha256_crypt_b64(password, bytes, &it)),
    };
    let digest = digest.map_err(|error| invalid(format!("can't hash the password: {error:?}")))?;
    Ok(match rounds {
        IMPLIED_ROUNDS => format!("${id}${salt}${digest}"),
        _ => format!("${id}$rounds={rounds}${salt}${digest}"),
    })
}
