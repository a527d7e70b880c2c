//! The `ssh` arguments in `ansible.cfg`.

use std::path::PathBuf;

use sortie_syntax::Diagnostic;

use super::{Setting, path_in};

#[derive(Default)]
pub(super) struct SshArguments {
    pub kept: Vec<String>,
    pub config: Option<PathBuf>,
    pub skips_host_keys: bool,
}

/// Takes out `-F`, and the options that would turn off the check of host keys.
pub(super) fn ssh_arguments(setting: &Setting) -> Result<SshArguments, Diagnostic> {
    let mut words = shlex::split(&setting.text)
        .ok_or_else(|| setting.invalid("a quote is not closed"))?
        .into_iter();
    let mut arguments = SshArguments::default();
    while let Some(word) = words.next() {
        let (flag, attached) = word.split_at_checked(2).unwrap_or((&word, ""));
        if flag != "-F" && flag != "-o" {
            arguments.kept.push(word);
            continue;
        }
        let value = if attached.is_empty() {
            words.next().unwrap_or_default()
        } else {
            attached.to_owned()
        };
        let lower = value.to_lowercase();
        match lower.split(['=', ' ']).filter(|part| !part.is_empty()).collect::<Vec<_>>()[..] {
            ["none" | "/dev/null"] if flag == "-F" => arguments.config = Some("none".into()),
            _ if flag == "-F" => arguments.config = Some(path_in(&setting.folder, &value)),
            ["stricthostkeychecking", "no" | "off" | "false"]
            | ["userknownhostsfile", "/dev/null"] => arguments.skips_host_keys = true,
            _ => arguments.kept.extend([flag.to_owned(), value]),
        }
    }
    Ok(arguments)
}
