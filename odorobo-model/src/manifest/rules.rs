//! The rules that span several fields, and the fields that are refused by name.

use std::collections::HashSet;

use super::model::{Boot, CloudInit, Desired, DiskFormat, Network, SeedFile, Storage};
use super::origin::Origin;
use super::payload::Payload;
use super::placement::{Operator, Placement};
use crate::diagnostic::{Diagnostic, Result};
use crate::values::StorageUri;
use crate::yaml::Node;

/// The VMM's id for the seed disk.
pub const SEED_DISK_ID: &str = "cloud-init";

/// The VMM's id for the vsock device.
pub const VSOCK_ID: &str = "odorobo-vsock";

/// Fields of Odorobo's whose intent a VMM launcher cannot carry out.
pub fn refusal(parent: &str, key: &str) -> Option<(&'static str, &'static str)> {
    match (parent.split('[').next()?, key) {
        ("desired.storage", "volume_id") => Some((
            "volumes are resolved by an Odorobo cluster, and not here",
            "give the disk a `uri` instead",
        )),
        ("desired", "rootfs") => Some((
            "OCI root filesystems are not supported",
            "boot from a disk in `storage`",
        )),
        ("desired.networks", "address") => Some((
            "Odorobo's routed networks are not supported",
            "set the address in `cloud_init.network_config`",
        )),
        ("desired.networks", "ports") => Some((
            "Odorobo's routed networks are not supported",
            "use `user: true` with `forward`",
        )),
        _ => None,
    }
}

/// Checked before the fields, which mean nothing in another version.
pub fn check_version(root: &Node, origin: &Origin) -> Result<()> {
    let (cause, fix) = match root.get("api_version") {
        Some(version) if version.text() == Some("1") => return Ok(()),
        Some(_) => (
            "this release reads only api_version 1",
            "write `api_version: 1`, or upgrade odorobo-ext",
        ),
        None if root.get("desired").is_some() => return Ok(()),
        None if root.is_null() => ("the manifest is empty", "`ch-odorobo init` writes one"),
        None => (
            "not a manifest of api_version 1; Odorobo's older shapes are not read",
            "a manifest has `api_version: 1` and `desired`; `ch-odorobo init` writes one",
        ),
    };
    Err(Diagnostic::error(cause)
        .fix(fix)
        .at(origin.place("api_version"))
        .into())
}

/// Every OpenSSH key's data starts with the length of its type's name, which is `AAAA` in base64.
pub fn is_public_key(text: &str) -> bool {
    text.trim().lines().count() == 1 && text.contains(" AAAA") && !text.contains("PRIVATE KEY")
}

pub fn check(desired: &Desired, origin: &Origin) -> Vec<Diagnostic> {
    let mut rules = Rules {
        origin,
        found: Vec::new(),
    };
    rules.compute(desired);
    rules.storage(&desired.storage);
    rules.networks(&desired.networks);
    rules.boot(&desired.boot);
    desired
        .placement
        .iter()
        .for_each(|placement| rules.placement(placement));
    desired
        .cloud_init
        .iter()
        .for_each(|cloud_init| rules.cloud_init(cloud_init));
    if let Some(agent) = desired.vsock.as_ref().and_then(|vsock| vsock.agent) {
        if agent.setup && desired.cloud_init.is_none() {
            rules.error(
                "vsock.agent.setup",
                "works through cloud-init, and there is no seed",
                "add `cloud_init: {}`",
            );
        }
        if agent.port == 0 || agent.port == u32::MAX {
            rules.error(
                "vsock.agent.port",
                "not a vsock port",
                "use 1 to 4294967294",
            );
        }
    }
    rules.found
}

struct Rules<'a> {
    origin: &'a Origin,
    found: Vec<Diagnostic>,
}

impl Rules<'_> {
    fn note(&mut self, field: &str, diagnostic: Diagnostic) {
        self.found
            .push(diagnostic.at(self.origin.place(&format!("desired.{field}"))));
    }

    fn error(&mut self, field: &str, cause: &str, fix: &str) {
        self.note(field, Diagnostic::error(cause).fix(fix));
    }

    fn compute(&mut self, Desired { compute, .. }: &Desired) {
        if compute.max_vcpus.is_some_and(|max| max < compute.vcpus) {
            self.error(
                "compute.max_vcpus",
                "is less than `vcpus`",
                "raise it, or remove it",
            );
        }
        let bytes = compute.memory_bytes.bytes();
        if bytes < 1 << 20 {
            let warning = Diagnostic::warning("counts bytes, and this is less than 1 MiB");
            self.note(
                "compute.memory_bytes",
                warning.fix(format!("did you mean {bytes}MiB?")),
            );
        }
    }

    fn storage(&mut self, disks: &[Storage]) {
        let mut ids = HashSet::new();
        let bases: HashSet<_> = disks.iter().filter_map(|disk| disk.base.as_ref()).collect();
        for (index, disk) in disks.iter().enumerate() {
            let mut error =
                |key, cause, fix| self.error(&format!("storage[{index}].{key}"), cause, fix);
            if !ids.insert(&*disk.id) {
                error(
                    "id",
                    "an earlier disk has this id",
                    "give each disk its own",
                );
            }
            if [SEED_DISK_ID, VSOCK_ID].contains(&&*disk.id) || disk.id.starts_with("__") {
                error(
                    "id",
                    "this id is reserved",
                    "choose one other than cloud-init, odorobo-vsock and __*",
                );
            }
            if disk.base.is_some() && disk.format == Some(DiskFormat::Raw) {
                error(
                    "format",
                    "an overlay on `base` is qcow2",
                    "write qcow2, or remove `format`",
                );
            }
            if disk
                .size
                .is_some_and(|size| size.bytes() < 1 << 20 || size.bytes() % 512 != 0)
            {
                error(
                    "size",
                    "a disk is at least 1 MiB, in whole sectors",
                    "write it with a unit, such as 20GiB",
                );
            }
            match &disk.uri {
                StorageUri::File(path)
                    if bases.contains(path) && (!disk.read_only || disk.base.is_some()) =>
                {
                    error(
                        "uri",
                        "this is a base image, which must never be written",
                        "name a new file for the disk",
                    );
                }
                StorageUri::File(_) => {}
                _ if disk.base.is_some() || disk.size.is_some() => {
                    error(
                        "uri",
                        "`base` and `size` create files only",
                        "remove them, or name a file",
                    );
                }
                _ => {}
            }
        }
    }

    fn networks(&mut self, networks: &[Network]) {
        let (mut macs, mut taps) = (HashSet::new(), HashSet::new());
        for (index, nic) in networks.iter().enumerate() {
            let mut error =
                |key, cause, fix| self.error(&format!("networks[{index}].{key}"), cause, fix);
            if nic.mac_address.is_some_and(|mac| !macs.insert(mac)) {
                error(
                    "mac_address",
                    "an earlier NIC has this address",
                    "give each NIC its own",
                );
            }
            if nic.tap.as_deref().is_some_and(|tap| !taps.insert(tap)) {
                error(
                    "tap",
                    "an earlier NIC has this tap",
                    "give each NIC its own",
                );
            }
            if nic.user && (nic.bridge.is_some() || nic.tap.is_some()) {
                error(
                    "user",
                    "cannot stand beside `bridge` or `tap`",
                    "keep one of them",
                );
            }
            if !nic.user && !nic.forward.is_empty() {
                error(
                    "forward",
                    "only `user` networking forwards ports",
                    "add `user: true`, or remove `forward`",
                );
            }
            if nic.vlan.is_some() && nic.bridge.is_none() {
                error("vlan", "a VLAN belongs to a bridge", "add `bridge`");
            }
            if nic.vlan.is_some_and(|vlan| !(1..=4094).contains(&vlan)) {
                error("vlan", "out of range", "use 1 to 4094");
            }
            if nic.mtu.is_some_and(|mtu| !(576..=65520).contains(&mtu)) {
                error(
                    "mtu",
                    "out of range",
                    "use 576 to 65520, or remove it to take the bridge's",
                );
            }
        }
    }

    fn boot(&mut self, boot: &Boot) {
        if boot.kernel.is_some() && boot.firmware.is_some() {
            self.error(
                "boot.firmware",
                "cannot stand beside `kernel`",
                "keep one of them",
            );
        }
        if boot
            .cmdline
            .as_ref()
            .is_some_and(|text| !text.trim().bytes().all(|byte| matches!(byte, b' '..=b'~')))
        {
            self.error(
                "boot.cmdline",
                "the VMM takes one line of ASCII only",
                "use `>-` to write it over several",
            );
        }
    }

    fn placement(&mut self, placement: &Placement) {
        for (rule, affinity) in placement.affinity.iter().enumerate() {
            for (index, requirement) in affinity.requirements.iter().enumerate() {
                let is_number = matches!(&requirement.values[..], [one] if one.parse().is_ok_and(f64::is_finite));
                if matches!(requirement.operator, Operator::Lt | Operator::Gt) && !is_number {
                    let field = format!("placement.affinity[{rule}].requirements[{index}].values");
                    self.error(
                        &field,
                        "`lt` and `gt` compare with one finite number",
                        "give exactly one",
                    );
                }
            }
        }
    }

    fn cloud_init(&mut self, cloud_init: &CloudInit) {
        for (key, given) in [
            (
                "ssh_authorized_keys",
                !cloud_init.ssh_authorized_keys.is_empty(),
            ),
            ("instance_id", cloud_init.instance_id.is_some()),
            ("on_change", cloud_init.on_change.is_some()),
        ] {
            if given && cloud_init.meta_data.is_some() {
                let cause = "shapes generated meta-data, and `meta_data` replaces that";
                self.error(&format!("cloud_init.{key}"), cause, "remove one of the two");
            }
        }
        for (index, key) in cloud_init.ssh_authorized_keys.iter().enumerate() {
            if !is_public_key(key) {
                let field = format!("cloud_init.ssh_authorized_keys[{index}]");
                self.error(
                    &field,
                    "not an OpenSSH public key",
                    "paste the one line of a .pub file",
                );
            }
        }
        for file in SeedFile::ALL {
            let field = format!("cloud_init.{}", file.field());
            match cloud_init.payload(file) {
                Some(Payload::Parts(_)) if !file.takes_parts() => {
                    self.error(
                        &field,
                        "cloud-init joins parts only for user-data and vendor-data",
                        "give one payload",
                    );
                }
                Some(Payload::Parts(parts)) if parts.is_empty() => {
                    self.error(&field, "has no parts", "remove the field")
                }
                _ => {}
            }
        }
    }
}
