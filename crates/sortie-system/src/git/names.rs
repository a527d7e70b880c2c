//! The URLs and refs that people give.

/// Whether `name` can be a branch, a tag or a commit's id. Anything else would be an option or a refspec to git.
pub fn is_ref_name(name: &str) -> bool {
    let is_forbidden =
        |character: char| character.is_whitespace() || ":*^~?[\\".contains(character);
    !name.is_empty() && !name.starts_with(['-', '+']) && !name.contains(is_forbidden)
}

/// The part of a URL before its host, which may hold a token.
fn credentials(url: &str) -> Option<&str> {
    let authority = url.split_once("://")?.1.split('/').next()?;
    Some(&authority[..=authority.rfind('@')?])
}

pub fn without_credentials(url: &str) -> String {
    credentials(url).map_or_else(|| url.to_owned(), |credentials| url.replacen(credentials, "", 1))
}

/// Hides the credentials of `url` wherever `text` has them.
pub fn mask_credentials(url: &str, text: &str) -> String {
    let parts = credentials(url).into_iter().flat_map(|it| it.split([':', '@']));
    parts
        .filter(|part| part.len() > 3)
        .fold(text.to_owned(), |text, part| text.replace(part, "***"))
}
