//! The rules that a manifest's types cannot express, such as those that span several fields.

use std::collections::HashSet;
use std::ops::RangeInclusive;
use std::path::PathBuf;

use super::cloud_init::{CloudInit, SEED_DISK_ID, SeedFile};
use super::findings::Findings;
use super::ip_rules;
use super::network::Network;
use super::origin::Origin;
use super::payload::Payload;
use super::placement::{Operator, Placement};
use super::root::{Boot, Compute, Desired};
use super::storage::{DiskFormat, Storage};
use super::vsock::{Agent, SSH_PORT, VSOCK_ID};
use crate::diagnostic::Diagnostic;
use crate::text::MIB;
use crate::values::StorageUri;

const SECTOR_BYTES: u64 = 512;
const VLAN_IDS: RangeInclusive<u16> = 1..=4094;
const MTUS: RangeInclusive<u16> = 576..=65520;
const VSOCK_PORTS: RangeInclusive<u32> = 1..=u32::MAX - 1;

/// Returns an error or a warning for each rule that `desired` breaks.
pub fn check_rules(desired: &Desired, origin: &Origin) -> Vec<Diagnostic> {
    let mut findings = Findings {
        origin,
        diagnostics: Vec::new(),
    };
    check_compute(&desired.compute, &mut findings);
    check_storage(&desired.storage, &mut findings);
    check_networks(&desired.networks, &mut findings);
    ip_rules::check(desired, &mut findings);
    check_boot(&desired.boot, &mut findings);
    if let Some(placement) = &desired.placement {
        check_placement(placement, &mut findings);
    }
    if let Some(cloud_init) = &desired.cloud_init {
        check_generated_meta_data(cloud_init, &mut findings);
        check_part_lists(cloud_init, &mut findings);
    }
    if let Some(agent) = desired.agent() {
        check_agent(agent, desired, &mut findings);
    }
    findings.diagnostics
}

/// Whether `text` looks like the one line of an OpenSSH public key.
pub fn is_public_key(text: &str) -> bool {
    // A key's data starts with the length of its type's name, which is `AAAA` in base64.
    let has_key_data = text.contains(" AAAA");
    has_key_data && text.trim().lines().count() == 1 && !text.contains("PRIVATE KEY")
}

fn check_compute(compute: &Compute, findings: &mut Findings<'_>) {
    if let Some(max_vcpus) = compute.max_vcpus
        && max_vcpus < compute.vcpus
    {
        findings.error(
            "compute.max_vcpus",
            "is less than `vcpus`",
            "raise it, or remove it",
        );
    }
    if let Some(max_memory) = compute.max_memory_bytes
        && max_memory < compute.memory_bytes
    {
        findings.error(
            "compute.max_memory_bytes",
            "is less than `memory_bytes`",
            "raise it, with a unit such as GiB, or remove it",
        );
    }
    let bytes = compute.memory_bytes.bytes();
    if bytes < MIB as u64 {
        findings.warning(
            "compute.memory_bytes",
            "counts bytes, and this is less than 1 MiB",
            &format!("did you mean {bytes}MiB?"),
        );
    }
}

fn check_storage(disks: &[Storage], findings: &mut Findings<'_>) {
    let bases: HashSet<&PathBuf> = disks.iter().filter_map(|disk| disk.base.as_ref()).collect();
    let mut seen_ids = HashSet::new();
    for (index, disk) in disks.iter().enumerate() {
        let path = format!("storage[{index}]");
        let id: &str = &disk.id;
        if !seen_ids.insert(id) {
            findings.error(
                &format!("{path}.id"),
                "an earlier disk has this id",
                "give each disk its own",
            );
        }
        if id == SEED_DISK_ID || id == VSOCK_ID || id.starts_with("__") {
            findings.error(
                &format!("{path}.id"),
                "this id is reserved",
                "choose one other than cloud-init, odorobo-vsock and __*",
            );
        }
        check_disk_image(disk, &path, &bases, findings);
    }
}

/// `bases` are the base images of all the VM's disks.
fn check_disk_image(
    disk: &Storage,
    path: &str,
    bases: &HashSet<&PathBuf>,
    findings: &mut Findings<'_>,
) {
    if disk.base.is_some() && disk.format == Some(DiskFormat::Raw) {
        findings.error(
            &format!("{path}.format"),
            "an overlay on `base` is qcow2",
            "write qcow2, or remove `format`",
        );
    }
    if let Some(size) = disk.size
        && (size.bytes() < MIB as u64 || size.bytes() % SECTOR_BYTES != 0)
    {
        findings.error(
            &format!("{path}.size"),
            "a disk is at least 1 MiB, in whole sectors",
            "write it with a unit, such as 20GiB",
        );
    }
    if let StorageUri::File(file) = &disk.uri {
        // Even a read-only overlay is written once, when it is created.
        let may_be_written = !disk.read_only || disk.base.is_some();
        if may_be_written && bases.contains(file) {
            findings.error(
                &format!("{path}.uri"),
                "this is a base image, which must never be written",
                "name a new file for the disk",
            );
        }
    } else if disk.base.is_some() || disk.size.is_some() {
        findings.error(
            &format!("{path}.uri"),
            "`base` and `size` create files only",
            "remove them, or name a file",
        );
    }
}

fn check_networks(networks: &[Network], findings: &mut Findings<'_>) {
    let mut seen_macs = HashSet::new();
    let mut seen_taps = HashSet::new();
    for (index, nic) in networks.iter().enumerate() {
        let path = format!("networks[{index}]");
        if let Some(mac) = nic.mac_address
            && !seen_macs.insert(mac)
        {
            findings.error(
                &format!("{path}.mac_address"),
                "an earlier NIC has this address",
                "give each NIC its own",
            );
        }
        if let Some(tap) = nic.tap.as_deref()
            && !seen_taps.insert(tap)
        {
            findings.error(
                &format!("{path}.tap"),
                "an earlier NIC has this tap",
                "give each NIC its own",
            );
        }
        check_nic(nic, &path, findings);
    }
}

fn check_nic(nic: &Network, path: &str, findings: &mut Findings<'_>) {
    if nic.user && (nic.bridge.is_some() || nic.tap.is_some()) {
        findings.error(
            &format!("{path}.user"),
            "cannot stand beside `bridge` or `tap`",
            "keep one of them",
        );
    }
    if !nic.user && !nic.forward.is_empty() {
        findings.error(
            &format!("{path}.forward"),
            "only `user` networking forwards ports",
            "add `user: true`, or remove `forward`",
        );
    }
    if let Some(vlan) = nic.vlan {
        let field = format!("{path}.vlan");
        if nic.bridge.is_none() {
            findings.error(&field, "a VLAN belongs to a bridge", "add `bridge`");
        }
        if !VLAN_IDS.contains(&vlan) {
            findings.error(&field, "out of range", "use 1 to 4094");
        }
    }
    if let Some(mtu) = nic.mtu
        && !MTUS.contains(&mtu)
    {
        findings.error(
            &format!("{path}.mtu"),
            "out of range",
            "use 576 to 65520, or remove it to take the bridge's",
        );
    }
}

fn check_boot(boot: &Boot, findings: &mut Findings<'_>) {
    if boot.kernel.is_some() && boot.firmware.is_some() {
        findings.error(
            "boot.firmware",
            "cannot stand beside `kernel`",
            "keep one of them",
        );
    }
    if let Some(cmdline) = &boot.cmdline
        && !is_printable_ascii(cmdline.trim())
    {
        findings.error(
            "boot.cmdline",
            "the VMM takes one line of ASCII only",
            "use `>-` to write it over several",
        );
    }
}

fn is_printable_ascii(text: &str) -> bool {
    text.chars().all(|c| c == ' ' || c.is_ascii_graphic())
}

fn check_placement(placement: &Placement, findings: &mut Findings<'_>) {
    for (rule_index, rule) in placement.affinity.iter().enumerate() {
        for (index, requirement) in rule.requirements.iter().enumerate() {
            let compares_numbers = matches!(requirement.operator, Operator::Lt | Operator::Gt);
            if compares_numbers && !is_one_finite_number(&requirement.values) {
                findings.error(
                    &format!("placement.affinity[{rule_index}].requirements[{index}].values"),
                    "`lt` and `gt` compare with one finite number",
                    "give exactly one",
                );
            }
        }
    }
}

fn is_one_finite_number(values: &[String]) -> bool {
    match values {
        [value] => value.parse().is_ok_and(f64::is_finite),
        _ => false,
    }
}

/// Checks the fields that meta-data is generated from.
fn check_generated_meta_data(cloud_init: &CloudInit, findings: &mut Findings<'_>) {
    let keys = &cloud_init.ssh_authorized_keys;
    for (field, is_given) in [
        ("cloud_init.ssh_authorized_keys", !keys.is_empty()),
        ("cloud_init.instance_id", cloud_init.instance_id.is_some()),
        ("cloud_init.on_change", cloud_init.on_change.is_some()),
    ] {
        if is_given && cloud_init.meta_data.is_some() {
            findings.error(
                field,
                "shapes generated meta-data, and `meta_data` replaces that",
                "remove one of the two",
            );
        }
    }
    for (index, key) in keys.iter().enumerate() {
        if !is_public_key(key) {
            let error = Diagnostic::error("not an OpenSSH public key")
                .fix("paste the one line of a .pub file, or name that as {file: PATH}");
            findings
                .diagnostics
                .push(error.at(findings.origin.place_of_key(index)));
        }
    }
}

fn check_part_lists(cloud_init: &CloudInit, findings: &mut Findings<'_>) {
    for file in SeedFile::ALL {
        let Some(Payload::Parts(parts)) = cloud_init.payload(file) else {
            continue;
        };
        let field = format!("cloud_init.{}", file.field());
        if !file.takes_parts() {
            findings.error(
                &field,
                "cloud-init joins parts only for user-data and vendor-data",
                "give one payload",
            );
        } else if parts.is_empty() {
            findings.error(&field, "has no parts", "remove the field");
        }
    }
}

fn check_agent(agent: Agent, desired: &Desired, findings: &mut Findings<'_>) {
    if agent.builtin && agent.setup {
        findings.error(
            "vsock.agent.builtin",
            "runs our own agent, and `setup` starts qemu-guest-agent on the same port",
            "remove `setup`",
        );
    }
    if agent.builtin && agent.port == SSH_PORT {
        findings.error(
            "vsock.agent.port",
            "is the port that the builtin agent relays to sshd",
            "use another, such as 1024",
        );
    }
    if let Some(field) = agent.started_by()
        && desired.cloud_init.is_none()
    {
        findings.error(
            field,
            "works through cloud-init, and there is no seed",
            "add `cloud_init: {}`",
        );
    }
    if !VSOCK_PORTS.contains(&agent.port) {
        findings.error(
            "vsock.agent.port",
            "not a vsock port",
            "use 1 to 4294967294",
        );
    }
}
