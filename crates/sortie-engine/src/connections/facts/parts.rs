//! The parts of a host's facts, each of which is gathered only if it is read.

use sortie_plan::HostId;
use sortie_syntax::{Diagnostic, DiagnosticKind, Value, value};

bitflags::bitflags! {
    /// The system facts come with any of these, and with none.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub(crate) struct FactParts: u16 {
        const FACTER = 1;
        const CLASSES = 1 << 1;
        const BASICS = 1 << 2;
        const NETWORK = 1 << 3;
        const MOUNTS = 1 << 4;
        const ENV = 1 << 5;
        const LSB = 1 << 6;
        const PYTHON = 1 << 7;
        const PACKAGES = 1 << 8;
        const SERVICES = 1 << 9;
    }
}

impl FactParts {
    pub(crate) const PUPPET: Self = Self::FACTER.union(Self::CLASSES);

    /// Returns the host and the parts to gather before evaluating again, if `error` is about missing facts.
    pub(crate) fn wanted_by(error: &Diagnostic) -> Option<(HostId, Self)> {
        let DiagnosticKind::NeedsFacts { host, parts } = error.kind else { return None };
        Some((
            HostId(u32::from_ne_bytes(host)),
            Self::from_bits_truncate(u16::from_ne_bytes(parts)),
        ))
    }

    /// What a template gets in place of a fact that has not been gathered.
    pub(super) fn missing_on(self, host: HostId) -> Value {
        let missing = Diagnostic::error("run::needs_facts", "the facts have not been gathered");
        value::failed(missing.of_kind(DiagnosticKind::NeedsFacts {
            host: host.0.to_ne_bytes(),
            parts: self.bits().to_ne_bytes(),
        }))
    }

    /// The part that has the fact with this name in Ansible.
    pub(crate) fn of_ansible_fact(name: &str) -> Self {
        const BASICS: &str = "apparmor architecture date_time distribution dns domain effective_ fips fqdn hostname kernel local \
            machine memtotal_mb nodename os_family pkg_mgr processor_ real_ selinux service_mgr swaptotal_mb system \
            uptime_seconds user_ userspace_bits virtualization_";
        match name {
            "mounts" => Self::MOUNTS,
            "env" => Self::ENV,
            "lsb" => Self::LSB,
            "python" | "python_version" => Self::PYTHON,
            "packages" => Self::PACKAGES,
            "services" => Self::SERVICES,
            _ if BASICS.split_whitespace().any(|start| name.starts_with(start)) => Self::BASICS,
            // Any other name may be that of an interface.
            _ => Self::NETWORK,
        }
    }

    /// The line that tells the scripts what to print.
    pub(super) fn assignment(self) -> String {
        let names: Vec<_> = self.iter_names().map(|(name, _)| name.to_lowercase()).collect();
        let [facter, classes] =
            [Self::FACTER, Self::CLASSES].map(|part| u8::from(self.contains(part)));
        format!("facter={facter} classes={classes} parts='{}'\n", names.join(" "))
    }
}
