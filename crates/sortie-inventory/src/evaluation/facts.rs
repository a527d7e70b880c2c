//! Ansible's names for facts. A fact that sortie does not gather is an error, since a template may test for it.

use sortie_syntax::{Diagnostic, Value, value};

use super::reader::Reader;

/// Facts that Ansible gathers on Linux and sortie does not. A name that ends in `_` stands for all that start with it.
const NOT_GATHERED: &str = "bios_ board_ chassis_ cmdline device_links devices distribution_file_ \
    distribution_minor_version fibre_channel_wwn flags form_factor hostnqn is_chroot iscsi_iqn loadavg \
    locally_reachable_ips lvm memfree_mb memory_mb proc_cmdline processor processor_nproc product_ ssh_host_key_ \
    swapfree_mb system_vendor systemd selinux_python_present userspace_architecture virtualization_tech_";
/// Names after `ansible_` that are settings, and so are never the name of a network interface.
const NOT_FACTS: &str = "async_dir become become_ collection_name config_file connection dependent_role_names \
    diff_mode forks group_priority host host_key_checking index_var inventory_sources limit loop loop_var managed \
    network_os parent_role_ password pipelining play_ playbook_python port private_key_file python_interpreter \
    remote_tmp role_ run_tags search_path shell_ skip_tags ssh_args ssh_common_args ssh_extra_args ssh_host \
    ssh_pass ssh_password ssh_port ssh_private_key_file ssh_user sudo sudo_ timeout user verbosity version winrm_";

fn is_in(names: &str, name: &str) -> bool {
    names.split_whitespace().any(|it| name == it || it.ends_with('_') && name.starts_with(it))
}

/// The fact that a variable such as `ansible_hostname` stands for, if it may stand for one.
pub(super) fn named_by(variable: &str) -> Option<&str> {
    variable.strip_prefix("ansible_").filter(|name| !is_in(NOT_FACTS, name))
}

impl crate::VarReads {
    /// The names of the facts among them.
    pub fn facts(&self) -> impl Iterator<Item = &str> {
        self.paths.iter().filter_map(|(name, key)| {
            if name == "ansible_facts" { key.as_deref() } else { named_by(name) }
        })
    }
}

/// There are no facts for a connection or a selector.
pub(super) fn read(reader: &Reader, name: &str) -> Option<Value> {
    let run = reader.around.run.as_ref()?.upgrade()?;
    if is_in(NOT_GATHERED, name) {
        return Some(value::failed(
            Diagnostic::error(
                "template::unsupported",
                format!("sortie does not gather the fact `{name}`"),
            )
            .help(format!(
                "set `ansible_{name}` in the inventory, or in `vars` from a step's output"
            )),
        ));
    }
    let facts = run.facts(reader.host);
    if value::failure(&facts).is_some() {
        return Some(facts);
    }
    facts.get_attr(name).ok().filter(|fact| !fact.is_undefined())
}

pub(super) fn not_listed() -> Diagnostic {
    Diagnostic::error(
        "template::unsupported",
        "`ansible_facts` can't be listed, since it has only what is read",
    )
    .help("read each fact by its name")
}
