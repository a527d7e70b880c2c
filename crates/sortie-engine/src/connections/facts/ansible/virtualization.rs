//! What a host runs in, or what runs in it.

use super::{AnsibleFacts, Lines};

pub(super) fn read(lines: &Lines, facts: &mut AnsibleFacts) {
    let has_module = |name| lines.all("module").contains(&name);
    let (kind, role) = match container(lines).or_else(|| machine(lines)) {
        Some("xen") if lines.text("xen").contains("control_d") => ("xen", "host"),
        Some(kind) => (kind, "guest"),
        None if has_module("kvm") => ("kvm", "host"),
        None if has_module("vboxdrv") => ("virtualbox", "host"),
        None if has_module("virtio") => ("kvm", "guest"),
        None => ("NA", "NA"),
    };
    facts.set("virtualization_type", kind);
    facts.set("virtualization_role", role);
}

fn container<'a>(lines: &Lines<'a>) -> Option<&'a str> {
    let in_cgroup = |signs: &[&str]| {
        lines.all("cgroup").iter().any(|line| signs.iter().any(|it| line.contains(it)))
    };
    let exists = |path| lines.all("exists").contains(&path);
    Some(match lines.get("container") {
        _ if in_cgroup(&["/docker/", "/docker-"]) => "docker",
        _ if in_cgroup(&["/lxc/", "/machine-lxc"]) => "lxc",
        _ if in_cgroup(&["/containerd.service"]) => "containerd",
        Some(kind @ ("lxc" | "podman")) => kind,
        Some(_) => "container",
        None if exists("/proc/vz") => "openvz",
        None => {
            return lines.get("systemd_container").or(exists("/.dockerenv").then_some("docker"));
        }
    })
}

fn machine(lines: &Lines) -> Option<&'static str> {
    Some(match ["product_name", "bios_vendor", "sys_vendor"].map(|name| lines.text(name)) {
        _ if lines.all("exists").contains(&"/proc/xen") => "xen",
        ["KVM" | "KVM Server" | "Bochs" | "AHV" | "CloudStack KVM Hypervisor", ..] => "kvm",
        [.., "oVirt"] => "oVirt",
        ["RHEV Hypervisor", ..] => "RHEV",
        [product, ..] if product.starts_with("VMware") => "VMware",
        ["OpenStack Compute" | "OpenStack Nova", ..] => "openstack",
        [_, "Xen", _] => "xen",
        [_, "innotek GmbH", _] => "virtualbox",
        [_, "Amazon EC2" | "DigitalOcean" | "Hetzner" | "Linode", _]
        | [.., "QEMU" | "Amazon EC2" | "DigitalOcean" | "Google" | "Scaleway" | "Nutanix"] => "kvm",
        [.., "KubeVirt"] => "KubeVirt",
        [.., "Microsoft Corporation"] => "VirtualPC",
        [.., "Parallels Software International Inc."] => "parallels",
        [.., "OpenStack Foundation"] => "openstack",
        _ if lines
            .settings("cpu", "model name")
            .any(|model| model.contains("QEMU Virtual CPU")) =>
        {
            "kvm"
        }
        _ => return None,
    })
}
