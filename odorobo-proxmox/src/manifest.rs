//! Writes a translated guest as a manifest. Whatever came from the config is quoted.

use odorobo_model::manifest::{DiskFormat, SeedFile, USER_ANNOTATION};
use odorobo_model::text::yaml_quote;
use odorobo_model::values::VmId;

use super::cloud_init::{Part, Seed};
use super::disks::Disk;
use super::machine::Machine;
use super::nics::Nic;

pub struct Guest {
    pub vmid: u32,
    pub id: VmId,
    pub machine: Machine,
    pub disks: Vec<Disk>,
    pub nics: Vec<Nic>,
    pub seed: Option<Seed>,
}

impl Guest {
    /// The names and contents of the files that the manifest refers to.
    pub fn private_files(&self) -> impl Iterator<Item = (&'static str, &[u8])> {
        self.seed
            .iter()
            .flat_map(|seed| seed.payloads.values().flatten())
            .filter_map(|part| match part {
                Part::Private { name, bytes } => Some((*name, &bytes[..])),
                Part::Inline(_) => None,
            })
    }

    /// `path_of` says where each private file is.
    pub fn manifest(&self, path_of: &dyn Fn(&str) -> String) -> String {
        let Machine {
            vcpus,
            max_vcpus,
            mebibytes,
            uuid,
            cid,
            ..
        } = &self.machine;
        let mut lines = vec![
            format!("# Imported from Proxmox VM {}.", self.vmid),
            format!("api_version: 1\nid: {}\ndesired:", self.id),
        ];
        lines.extend(self.metadata());
        lines.push(format!("  compute:\n    vcpus: {vcpus}"));
        lines.extend((max_vcpus > vcpus).then(|| format!("    max_vcpus: {max_vcpus}")));
        lines.push(format!("    memory_bytes: {mebibytes}MiB"));
        lines.extend((!self.disks.is_empty()).then(|| "  storage:".into()));
        lines.extend(self.disks.iter().flat_map(disk));
        lines.extend((!self.nics.is_empty()).then(|| "  networks:".into()));
        lines.extend(self.nics.iter().flat_map(nic));
        lines.extend(self.seed.iter().flat_map(|seed| cloud_init(seed, path_of)));
        lines.extend(cid.map(|cid| format!("  vsock:\n    guest_cid: {cid}")));
        lines.extend(
            uuid.iter()
                .map(|uuid| format!("  vmm_args: [--platform, uuid={uuid}]")),
        );
        lines.join("\n") + "\n"
    }

    fn metadata(&self) -> Vec<String> {
        let Machine {
            name,
            description,
            tags,
            ..
        } = &self.machine;
        let mut lines = vec![format!("  metadata:\n    name: {}", yaml_quote(name))];
        lines.extend((!tags.is_empty()).then(|| "    labels:".into()));
        lines.extend(
            tags.iter()
                .map(|tag| format!("      {}: \"true\"", yaml_quote(tag))),
        );
        lines.push(format!(
            "    annotations:\n      proxmox-vmid: \"{}\"",
            self.vmid
        ));
        let user = self.seed.as_ref().and_then(|seed| seed.user.as_ref());
        for (key, value) in [
            (USER_ANNOTATION, user),
            ("description", description.as_ref()),
        ] {
            lines.extend(value.map(|value| format!("      {key}: {}", yaml_quote(value))));
        }
        lines
    }
}

fn disk(
    Disk {
        id,
        volume,
        read_only,
    }: &Disk,
) -> Vec<String> {
    let mut lines = vec![format!(
        "    - id: {id}\n      uri: {}",
        yaml_quote(&volume.uri.to_string())
    )];
    lines.extend((volume.format == DiskFormat::Qcow2).then(|| "      format: qcow2".into()));
    lines.extend(
        volume
            .base
            .iter()
            .map(|base| format!("      base: {}", yaml_quote(&base.to_string_lossy()))),
    );
    lines.extend(read_only.then(|| "      read_only: true".into()));
    lines
}

fn nic(
    Nic {
        mac,
        bridge,
        vlan,
        mtu,
    }: &Nic,
) -> Vec<String> {
    let mut lines = vec![format!(
        "    - id: {0}\n      bridge: {0}",
        yaml_quote(bridge)
    )];
    lines.extend(mac.map(|mac| format!("      mac_address: \"{mac}\"")));
    lines.extend(vlan.map(|vlan| format!("      vlan: {vlan}")));
    lines.extend(mtu.map(|mtu| format!("      mtu: {mtu}")));
    lines
}

fn cloud_init(seed: &Seed, path_of: &dyn Fn(&str) -> String) -> Vec<String> {
    let mut lines = vec![
        "  cloud_init:".to_owned(),
        "    # With another instance-id, the guest repeats its first boot and replaces its SSH host keys.".into(),
    ];
    let id = seed
        .instance_id
        .iter()
        .filter(|_| !seed.payloads.contains_key(&SeedFile::MetaData));
    lines.extend(id.map(|id| format!("    instance_id: {}", yaml_quote(id))));
    // Inline text is generated, with its values quoted, so a block holds it as it is.
    let value = |part: &Part, indent: &str| match part {
        Part::Inline(text) => text.lines().fold("|".to_owned(), |block, line| {
            format!("{block}\n{indent}{line}")
        }),
        Part::Private { name, .. } => format!("{{file: {}}}", yaml_quote(&path_of(name))),
    };
    for (file, parts) in &seed.payloads {
        if let [part] = &parts[..] {
            lines.push(format!("    {}: {}", file.field(), value(part, "      ")));
        } else {
            lines.push(format!("    {}:", file.field()));
            lines.extend(
                parts
                    .iter()
                    .map(|part| format!("      - {}", value(part, "        "))),
            );
        }
    }
    let unchecked: Vec<_> = seed.unchecked.iter().map(|file| file.field()).collect();
    lines.extend(
        (!unchecked.is_empty()).then(|| format!("    unchecked: [{}]", unchecked.join(", "))),
    );
    lines
}
