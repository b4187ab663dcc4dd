//! Puts changes into words.

use odorobo_model::diff::{
    Change, Class, DeviceChange, DeviceKind, DeviceSetting, DiskField, Drift, Field, NicField,
    Transition, edits_between,
};
use odorobo_model::seed::{KeyChanges, PublicKeys};
use odorobo_model::spec::EffectiveDesired;
use serde::Serialize;
use serde_json::json;

use super::compare::Classed;
use super::edit::{Edit, State};

/// The `what` of an edit of the SSH keys.
pub const KEYS: &str = "ssh_authorized_keys";

const KEYS_BY_HAND: &str = "add `vsock.agent`; or edit authorized_keys in the guest, and then run \
    `apply --forget-removed-keys`, which settles added keys too";

/// A part of a VM, and how it changes.
type Words = (&'static str, String);

/// The change as an edit that has not been made. Some changes are reported in other ways, and give
/// none: a staged seed, a field that is in force at once, and a disk that does not fit its manifest.
pub fn describe(Classed { change, verdict }: &Classed) -> Option<Edit> {
    let (what, text) = match change {
        Change::StageSeed | Change::Edited(Field::Disk(_, DiskField::Base | DiskField::Size)) => {
            return None;
        }
        Change::Edited(_) if verdict.class == Class::Live => return None,
        Change::BootSeed => ("cloud_init", "the seed changed".to_owned()),
        Change::Keys(keys) => (KEYS, describe_keys(keys)),
        Change::Hardware(drift) => describe_drift(drift),
        Change::OfflineVcpus => (
            "cpus",
            "the new vCPUs are not known to be online".to_owned(),
        ),
        Change::Grow(growth) => {
            let sizes = Transition {
                from: growth.from,
                to: Some(growth.to),
            };
            (
                "disks",
                format!("{}: {}", growth.id, transition("bytes", &sizes)),
            )
        }
        Change::Ejection(DeviceKind::Disk, id) => ("disks", format!("{id} removed")),
        Change::Ejection(DeviceKind::Nic, id) => ("nics", format!("{id} removed")),
        Change::MoveTap(key) => ("nics", format!("{key}: bridge or VLAN changed")),
        Change::Edited(field) | Change::Overridden(field) => describe_edited(field),
    };
    let mut edit = Edit::pending(*verdict, what, text);
    match (verdict.class, change) {
        (Class::Never, Change::Keys(_)) => edit.detail = Some(KEYS_BY_HAND.to_owned()),
        (Class::Never, _) => edit.state = State::NoEffect,
        _ => {}
    }
    Some(edit)
}

/// The edit of a field, as far as the manifests alone tell of it.
pub fn edit_of_field(field: &Field) -> Edit {
    let (what, text) = describe_edited(field);
    Edit::pending(field.verdict(), what, text)
}

/// The edited fields that come into force when `after` is recorded in the place of `before`.
pub fn fields_in_force_at_once(before: &EffectiveDesired, after: &EffectiveDesired) -> Vec<Field> {
    let mut fields = edits_between(before, after);
    fields.retain(|field| field.verdict().class == Class::Live);
    fields
}

fn describe_keys(keys: &KeyChanges) -> String {
    let mut parts = Vec::new();
    if !keys.add.is_empty() {
        parts.push(format!("add {}", PublicKeys::of_lines(&keys.add)));
    }
    if !keys.revoke.is_empty() {
        parts.push(format!("revoke {}", keys.revoke));
    }
    parts.join("; ")
}

fn describe_edited(field: &Field) -> Words {
    let (what, name) = describe_field(field);
    let text = match field {
        Field::CloudInitAdded => "added".to_owned(),
        Field::CloudInitRemoved => "removed".to_owned(),
        Field::Disk(id, _) | Field::Nic(id, _) => format!("{id}: `{name}` changed"),
        _ => format!("`{name}` changed"),
    };
    (what, text)
}

/// The part of the VM that a field sets, and the field's path in `desired` or in its list's item.
pub fn describe_field(field: &Field) -> (&'static str, &'static str) {
    match field {
        Field::State => ("state", "state"),
        Field::Name => ("metadata", "metadata.name"),
        Field::Labels => ("metadata", "metadata.labels"),
        Field::Annotations => ("metadata", "metadata.annotations"),
        Field::Vcpus => ("cpus", "compute.vcpus"),
        Field::MaxVcpus => ("cpus", "compute.max_vcpus"),
        Field::Memory => ("memory", "compute.memory_bytes"),
        Field::MaxMemory => ("memory", "compute.max_memory_bytes"),
        Field::Disks => ("disks", "storage"),
        Field::Disk(_, field) => ("disks", disk_field_name(*field)),
        Field::Nics => ("nics", "networks"),
        Field::Nic(_, field) => ("nics", nic_field_name(*field)),
        Field::Placement => ("placement", "placement"),
        Field::Start => ("boot", "boot.start"),
        Field::Firmware => ("boot", "boot.firmware"),
        Field::Kernel => ("boot", "boot.kernel"),
        Field::Initramfs => ("boot", "boot.initramfs"),
        Field::Cmdline => ("boot", "boot.cmdline"),
        Field::CloudInitAdded | Field::CloudInitRemoved | Field::Payload(_) => {
            ("cloud_init", "cloud_init")
        }
        Field::SshKeys => ("cloud_init", "cloud_init.ssh_authorized_keys"),
        Field::Merge => ("cloud_init", "cloud_init.merge"),
        Field::InstanceId => ("cloud_init", "cloud_init.instance_id"),
        Field::OnChange => ("cloud_init", "cloud_init.on_change"),
        Field::ApplyMode => ("cloud_init", "cloud_init.apply_mode"),
        Field::Filesystem => ("cloud_init", "cloud_init.filesystem"),
        Field::Unchecked => ("cloud_init", "cloud_init.unchecked"),
        Field::Vsock => ("vsock", "vsock"),
        Field::GuestCid => ("vsock", "vsock.guest_cid"),
        Field::VsockSocket => ("vsock", "vsock.socket"),
        Field::AgentPort | Field::AgentSetup | Field::AgentBuiltin => ("vsock", "vsock.agent"),
        Field::VmmArgs => ("vmm_args", "vmm_args"),
    }
}

fn disk_field_name(field: DiskField) -> &'static str {
    match field {
        DiskField::Uri => "uri",
        DiskField::ReadOnly => "read_only",
        DiskField::Format => "format",
        DiskField::Base => "base",
        DiskField::Size => "size",
    }
}

fn nic_field_name(field: NicField) -> &'static str {
    match field {
        NicField::Id => "id",
        NicField::MacAddress => "mac_address",
        NicField::Bridge => "bridge",
        NicField::Vlan => "vlan",
        NicField::Mtu => "mtu",
        NicField::Tap => "tap",
        NicField::User => "user",
        NicField::Forward => "forward",
        NicField::Ip => "ip",
    }
}

fn describe_drift(drift: &Drift) -> Words {
    match drift {
        Drift::Vcpus(values) => ("cpus", transition("vCPUs", values)),
        Drift::MaxVcpus(values) => ("cpus", transition("most vCPUs", values)),
        Drift::Memory(values) => ("memory", transition("bytes", values)),
        Drift::MaxMemory(values) => ("memory", transition("most bytes", values)),
        Drift::Cid(values) => ("vsock", transition("CID", values)),
        Drift::VsockSocket(values) => ("vsock", transition("socket", values)),
        Drift::Kernel(values) => ("boot", transition("kernel", values)),
        Drift::Firmware(values) => ("boot", transition("firmware", values)),
        Drift::Initramfs(values) => ("boot", transition("initramfs", values)),
        Drift::Cmdline => ("boot", "the kernel's command line changed".to_owned()),
        Drift::Disk(change) => ("disks", describe_device(change)),
        Drift::Nic(change) => ("nics", describe_device(change)),
    }
}

/// The values are shown as JSON, so a path is in quotes.
fn transition<T: Serialize>(name: &str, values: &Transition<T>) -> String {
    let show = |value: &Option<T>| match value {
        Some(value) => json!(value).to_string(),
        None => "none".to_owned(),
    };
    format!("{name}: {} -> {}", show(&values.from), show(&values.to))
}

fn describe_device(change: &DeviceChange) -> String {
    let name = |id: &Option<String>| {
        id.clone()
            .unwrap_or_else(|| "a device from a stock flag".into())
    };
    match change {
        DeviceChange::Added(id) => format!("{} added", name(id)),
        DeviceChange::Removed(id) => format!("{} removed", name(id)),
        DeviceChange::Reordered | DeviceChange::PluggedOutOfOrder => {
            "their order changed".to_owned()
        }
        DeviceChange::Changed(id, setting) => {
            let setting = match setting {
                DeviceSetting::Path => "path",
                DeviceSetting::Readonly => "readonly",
                DeviceSetting::ImageType => "image_type",
                DeviceSetting::Mac => "mac",
                DeviceSetting::Tap => "tap",
                DeviceSetting::VhostSocket => "vhost_socket",
            };
            format!("{}: {setting} changed", name(id))
        }
    }
}
