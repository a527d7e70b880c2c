//! The names that Ansible itself gives every template.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use sortie_syntax::template::role_of;
use sortie_syntax::{Diagnostic, Value, value};
use sortie_system::identity;

use super::facts;
use super::reader::Reader;
use super::views::View;

/// These can't be overridden.
const FIXED: &str = "group_names groups hostvars inventory_dir inventory_file inventory_hostname inventory_hostname_short";
const OF_THE_PLAN: &str = "play_hosts playbook_dir role_name role_path";
/// Ansible sets these, so a `default` after one must not take effect.
const LACKING: &str = "ansible_diff_mode ansible_forks ansible_play_name ansible_play_role_names ansible_playbook_python \
    ansible_role_names ansible_run_tags ansible_skip_tags ansible_verbosity ansible_version template_destpath \
    template_mtime template_run_date";

/// Whether a name may have a value without being set.
pub fn is_provided(name: &str) -> bool {
    name.starts_with("ansible_") || name.starts_with("template_") || needs_no_variable(name)
}

/// Whether no file of variables is expected to set a name.
pub(super) fn needs_no_variable(name: &str) -> bool {
    let mut listed = [FIXED, OF_THE_PLAN].into_iter().flat_map(str::split_whitespace);
    listed.any(|it| it == name) || facts::named_by(name).is_some()
}

pub(super) fn fixed(reader: &Reader, name: &str) -> Option<Value> {
    let Reader { inventory, host, .. } = reader;
    let file = || std::path::absolute(&**inventory.host(*host).file.as_ref()?).ok();
    Some(match name {
        "inventory_hostname" => inventory.name(*host).into(),
        "inventory_hostname_short" => {
            let name = inventory.name(*host);
            let is_address = name.parse::<std::net::IpAddr>().is_ok();
            name.split('.').next().filter(|_| !is_address).unwrap_or(name).into()
        }
        "inventory_file" => file()?.to_str()?.into(),
        "inventory_dir" => file()?.parent()?.to_str()?.into(),
        "group_names" => inventory.groups_of(*host).into_iter().collect(),
        "groups" => View::Groups.of(reader.clone()),
        "hostvars" => View::AllHostVars.of(reader.clone()),
        _ => return None,
    })
}

/// The value of a name that no variable sets.
pub(super) fn fallback(reader: &Reader, name: &str) -> Option<Value> {
    let around = &reader.around;
    let run = || around.run.as_ref()?.upgrade();
    let template = around.file.as_ref().and_then(|file| file.path.as_deref());
    let text = |path: &Path| Value::from(path.to_string_lossy());
    match name {
        "ansible_facts" => run().map(|_| View::Facts.of(reader.clone())),
        "ansible_check_mode" => Some(run()?.is_dry_run()),
        "ansible_play_hosts_all" | "ansible_play_hosts" => Some(run()?.hosts()),
        "playbook_dir" => around.plan_folder.as_deref().map(text),
        _ if let Some(fact) = facts::named_by(name) => facts::read(reader, fact),
        _ if !reader.is_own => None,
        "role_path" => role_of(template?).map(text),
        "role_name" | "ansible_role_name" => {
            role_of(template?)?.file_name().map(|it| text(it.as_ref()))
        }
        "ansible_managed" => {
            Some(managed(reader, template).map_or_else(value::failed, Value::from))
        }
        "template_path" => template.map(|path| text(within_role(path))),
        "template_fullpath" => template.map(text),
        "template_host" => template.map(|_| identity::machine_name().into()),
        "template_uid" => owner_of(template?).map(Value::from),
        "ansible_play_batch" | "play_hosts" if run()?.has_batches() => {
            Some(unsupported(name, "a template can't see its batch; read `ansible_play_hosts`"))
        }
        "ansible_play_batch" | "play_hosts" => Some(run()?.hosts()),
        _ if LACKING.split_whitespace().any(|it| it == name) => {
            run().map(|_| unsupported(name, "set it in `vars`"))
        }
        // A connection variable may itself test for these.
        _ => run().and_then(|_| reader.inventory.connection_fallback(reader.host, name)),
    }
}

fn unsupported(name: &str, help: &str) -> Value {
    value::failed(
        Diagnostic::error("template::unsupported", format!("sortie has no `{name}`")).help(help),
    )
}

/// The path by which a task names a template.
fn within_role(template: &Path) -> &Path {
    let folder =
        template.ancestors().find(|folder| folder.ends_with("templates")).or(template.parent());
    folder.and_then(|folder| template.strip_prefix(folder).ok()).unwrap_or(template)
}

fn owner_of(template: &Path) -> Option<String> {
    let owner = template.metadata().ok()?.uid();
    Some(identity::user_name(owner).unwrap_or_else(|| owner.to_string()))
}

/// Fills in the pattern from `ansible.cfg`. Its times are those of the template's last change.
fn managed(reader: &Reader, template: Option<&Path>) -> Result<String, Diagnostic> {
    let pattern = reader.inventory.settings.managed.as_deref().unwrap_or("Ansible managed");
    let failed = || {
        Diagnostic::error("template::unsupported", format!("can't fill in `ansible_managed = {pattern}`"))
            .help("it may have {file}, {host}, {uid} and time formats, and needs a template file for those")
    };
    if !pattern.contains(['{', '%']) {
        return Ok(pattern.to_owned());
    }
    let template = template.ok_or_else(failed)?;
    let changed = template.metadata().and_then(|file| file.modified()).ok();
    let changed =
        changed.and_then(|time| jiff::Timestamp::try_from(time).ok()).ok_or_else(failed)?;
    let text = jiff::fmt::strtime::format(
        pattern,
        &changed.to_zoned_datetime(jiff::tz::TimeZone::system()),
    );
    let text = (text.map_err(|_| failed())?)
        .replace("{host}", &identity::machine_name())
        .replace("{uid}", &owner_of(template).unwrap_or_default());
    let has_others = text.replace("{file}", "").contains('{');
    if has_others {
        Err(failed())
    } else {
        Ok(text.replace("{file}", &within_role(template).to_string_lossy()))
    }
}
