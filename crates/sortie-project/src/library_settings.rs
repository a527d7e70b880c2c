//! `[libraries]` in `sortie.toml`.

use std::borrow::Borrow;
use std::path::PathBuf;

use serde::Deserialize;
use sortie_system::git::is_ref_name;

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Name(pub String);

impl TryFrom<String> for Name {
    type Error = &'static str;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        match &*name {
            "std" => Err("`std` is the library that ships inside sortie"),
            _ if sortie_plan::is_library_name(&name) => Ok(Self(name)),
            _ => Err("a library's name has only letters, digits, `_` and `-`"),
        }
    }
}

impl Borrow<str> for Name {
    fn borrow(&self) -> &str {
        &self.0
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Written")]
pub enum Library {
    Git(Remote),
    Folder(PathBuf),
}

#[derive(Clone, Debug)]
pub struct Remote {
    /// It may hold a token.
    pub(crate) url: String,
    pub reference: String,
}

#[derive(Deserialize)]
#[serde(
    deny_unknown_fields,
    expecting = "`{git = \"URL\", ref = \"REF\"}` or `{path = \"FOLDER\"}`"
)]
struct Written {
    git: Option<String>,
    r#ref: Option<String>,
    path: Option<PathBuf>,
}

impl TryFrom<Written> for Library {
    type Error = &'static str;

    fn try_from(Written { git, r#ref, path }: Written) -> Result<Self, Self::Error> {
        match (git, r#ref, path) {
            (Some(url), reference, None) if !url.trim().is_empty() => {
                let reference = reference.unwrap_or_else(|| "HEAD".to_owned());
                let is_valid = is_ref_name(&reference);
                is_valid
                    .then_some(Self::Git(Remote { url, reference }))
                    .ok_or("`ref` must be a branch, a tag or a commit's full id")
            }
            (None, None, Some(path)) if !path.as_os_str().is_empty() => Ok(Self::Folder(path)),
            _ => Err("a library has `git`, with or without `ref`, or else `path`"),
        }
    }
}

impl Library {
    pub(crate) fn remote(&self) -> Option<&Remote> {
        if let Self::Git(remote) = self { Some(remote) } else { None }
    }
}
