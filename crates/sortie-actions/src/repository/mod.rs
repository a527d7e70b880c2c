//! `repository`: keeps a source of packages and its key. The package manager tries each file before it is put in place,
//! since one bad source makes it fail for all.

pub mod arguments;
mod key;

use sortie_plan::Mode;

use crate::action::{Change, Prepared, StateAction};
use crate::arguments::Attributes;
use crate::context::CompareContext;
use crate::copy::{CopyFile, Destination, SourceFile};
use crate::error::ActionError;
use crate::file::absent;
use crate::files::{Safeguards, Validator};
use crate::package::MANAGER;
use crate::probe::{Answer, Probe};
use crate::shell::{COMMON, SCRATCH, assign};
use crate::sources::FileContent;
use crate::step::StepContext;
use arguments::Arguments;
use key::Key;

struct Repository {
    arguments: Arguments,
    /// It is `None` if the repository is to go.
    url: Option<String>,
    key: Option<Key>,
}

pub(crate) fn prepare(mut arguments: Arguments, step: &StepContext) -> Prepared {
    let Arguments { name, url, suite, components, architectures, state, .. } = &arguments;
    if name.starts_with('.')
        || !name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    {
        return Err(ActionError::new(format!("`{name}` can't name a repository"))
            .help("use letters, digits, `-`, `_` and `.`"));
    }
    let url = state.wanted("url", url.as_ref())?.map(|url| url.text.trim().to_owned());
    let mut words = url.iter().chain(suite).chain(components.iter().flatten()).chain(architectures);
    if let Some(word) = words.find(|word| word.is_empty() || word.contains(char::is_whitespace)) {
        return Err(ActionError::new(format!("`{word}` is not one word"))
            .help("give the parts of a `deb` line as `url`, `suite` and a list of `components`"));
    }
    let key =
        arguments.key.take().filter(|_| url.is_some()).map(|key| Key::new(key, step.has_timeout()));
    Ok(Box::new(Repository { arguments, url, key: key.transpose()? }))
}

impl Repository {
    fn apt_source(
        &self,
        url: &str,
        key: Option<&str>,
        answer: &Answer,
    ) -> Result<String, ActionError> {
        let Arguments { suite, components, architectures, .. } = &self.arguments;
        let suite = suite.clone().unwrap_or_else(|| answer.text("codename").into_owned());
        if suite.is_empty() {
            return Err(
                ActionError::new("the host's release has no code name").help("give `suite`")
            );
        }
        // A suite that ends in a slash is a plain folder, which has no components.
        let usual = if suite.ends_with('/') { Vec::new() } else { vec!["main".to_owned()] };
        let architectures =
            (!architectures.is_empty()).then(|| format!("arch={}", architectures.join(",")));
        let options: Vec<_> =
            architectures.into_iter().chain(key.map(|key| format!("signed-by={key}"))).collect();
        let options = (!options.is_empty()).then(|| format!("[{}]", options.join(" ")));
        let words = ["deb".to_owned()].into_iter().chain(options).chain([url.to_owned(), suite]);
        Ok(words.chain(components.clone().unwrap_or(usual)).collect::<Vec<_>>().join(" ") + "\n")
    }

    fn dnf_source(&self, url: &str, key: Option<&str>) -> Result<String, ActionError> {
        let Arguments { name, suite, components, architectures, .. } = &self.arguments;
        if suite.is_some() || components.is_some() || !architectures.is_empty() {
            return Err(ActionError::new(
                "`suite`, `components` and `architectures` are for apt, and the host has dnf",
            ));
        }
        let key = key.map(|key| format!("gpgkey = file://{key}\n")).unwrap_or_default();
        Ok(format!("[{name}]\nbaseurl = {url}\ngpgcheck = 1\n{key}name = {name}\n\n"))
    }
}

/// The mode is always set, since the package manager reads a key as another user than root.
fn tried(path: &str, content: FileContent, validator: Option<Validator>) -> Prepared {
    let mode = Some(Mode::Octal(if content.is_secret { 0o600 } else { 0o644 }));
    let dest = Destination {
        safeguards: Safeguards { validate: validator, backup: false },
        ..Destination::at(path.to_owned(), Attributes { mode, ..Attributes::default() })
    };
    Ok(Box::new(CopyFile::new(SourceFile { content, name: None, mode: 0o644 }, dest)?))
}

impl StateAction for Repository {
    fn probe(&self) -> Option<Probe> {
        let codename =
            ". /etc/os-release && printf %s \"${UBUNTU_CODENAME:-${VERSION_CODENAME-}}\"";
        let fetch = if let Some(Key::Probed(code)) = &self.key { code } else { "" };
        Some(Probe::new(format!(
            "{MANAGER}report manager \"$manager\"\nreport codename \"$({codename})\"\n{fetch}"
        )))
    }

    fn compare(&self, _: &Answer, _: &CompareContext) -> Result<Option<Change>, ActionError> {
        Ok(None)
    }

    fn then(&self, answer: &Answer) -> Result<Vec<Box<dyn StateAction>>, ActionError> {
        let name = &self.arguments.name;
        let (manager, list, own_key) = match &*answer.text("manager") {
            "apt" => (
                "apt",
                format!("/etc/apt/sources.list.d/{name}.list"),
                format!("/etc/apt/keyrings/{name}.asc"),
            ),
            "dnf" => (
                "dnf",
                format!("/etc/yum.repos.d/{name}.repo"),
                format!("/etc/pki/rpm-gpg/RPM-GPG-KEY-{name}"),
            ),
            other => {
                return Err(ActionError::new(format!(
                    "`repository` is for apt and dnf, and the host has {other}"
                )));
            }
        };
        let Some(url) = &self.url else { return Ok(vec![absent(&list)?, absent(&own_key)?]) };
        let key = self.key.as_ref().map(|_| &*own_key);
        let source = if manager == "apt" {
            self.apt_source(url, key, answer)?
        } else {
            self.dnf_source(url, key)?
        };
        let validator = |function: &str| {
            let variables = assign([("list", &list), ("source", &source), ("key", &own_key)]);
            let script =
                [COMMON, MANAGER, SCRATCH, &variables, include_str!("trial.sh"), function, " "]
                    .concat();
            Some(Validator { name: manager, parts: vec![script, String::new()] })
        };
        let mut content = FileContent::from(source.clone().into_bytes());
        content.is_secret =
            self.arguments.url.as_ref().is_some_and(|url| url.is_secret) || url.contains('@');
        let key = self.key.as_ref().map(|key| key.text(answer)).transpose()?;
        let key =
            key.map(|text| tried(&own_key, text.into(), validator(&format!("try_key_{manager}"))));
        key.into_iter()
            .chain([tried(&list, content, validator(&format!("try_list_{manager}")))])
            .collect()
    }
}
