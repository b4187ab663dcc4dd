//! Puts the changes that need a restart into the words of `restart required`.

use std::collections::BTreeSet;

use odorobo_model::diff::{Change, Class, DeviceChange, DeviceSetting, Drift, Field, Transition};
use serde::Serialize;
use serde_json::json;

/// One line of `restart required`.
#[derive(Debug, PartialEq, Eq, Serialize)]
pub struct Restart {
    pub what: &'static str,
    pub change: String,
}

impl Restart {
    pub(super) fn new(what: &'static str, change: impl Into<String>) -> Self {
        Self {
            what,
            change: change.into(),
        }
    }
}

/// The part of a manifest under which an edit is reported. They are printed in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Section {
    Compute,
    Storage,
    Vsock,
    Boot,
    Networks,
    VmmArgs,
}

/// Gives a line for each difference in the hardware, and one for each other section of the manifest
/// that has been edited. `vmm_has_vm` is false while the VMM waits for a migration.
pub fn describe(changes: &[Change], vmm_has_vm: bool) -> Vec<Restart> {
    let mut lines = Vec::new();
    let mut hardware = Vec::new();
    let mut sections = BTreeSet::new();
    for change in changes {
        match change {
            Change::StageSeed | Change::BootSeed | Change::Overridden(_) => {}
            Change::Edited(Field::CloudInitAdded) => {
                lines.push(Restart::new("cloud_init", "added"))
            }
            Change::Edited(Field::CloudInitRemoved) => {
                lines.push(Restart::new("cloud_init", "removed"))
            }
            Change::Edited(field) => {
                if let Some(section) = section_of(field)
                    && is_reported(field, vmm_has_vm)
                {
                    sections.insert(section);
                }
            }
            Change::Hardware(drift) => hardware.push(describe_drift(drift)),
        }
    }
    lines.append(&mut hardware);

    let has_nic_drift = changes
        .iter()
        .any(|change| matches!(change, Change::Hardware(Drift::Nic(_))));
    for section in sections {
        match section {
            Section::Compute => lines.push(Restart::new("cpus", "`compute` changed")),
            Section::Storage => lines.push(Restart::new("disks", "`storage` changed")),
            Section::Vsock => lines.push(Restart::new("vsock", "`vsock` changed")),
            Section::Boot => lines.push(Restart::new("boot", "`boot` changed")),
            Section::Networks if has_nic_drift => {}
            // The VMM knows nothing of these.
            Section::Networks => lines.push(Restart::new(
                "nics",
                "a NIC's bridge, VLAN, MTU or ports changed",
            )),
            Section::VmmArgs => lines.push(Restart::new("vmm_args", "changed")),
        }
    }
    lines
}

/// Without a VM to compare with, any edit of a section counts. With one, an edit counts if it needs
/// a restart. `boot.start` is the exception, since it says only how the VM was to be launched.
fn is_reported(field: &Field, vmm_has_vm: bool) -> bool {
    !vmm_has_vm || (field.class() == Class::Restart && *field != Field::Start)
}

fn section_of(field: &Field) -> Option<Section> {
    match field {
        Field::Vcpus | Field::MaxVcpus | Field::Memory => Some(Section::Compute),
        Field::Disks | Field::Disk(..) => Some(Section::Storage),
        Field::Vsock
        | Field::GuestCid
        | Field::VsockSocket
        | Field::AgentPort
        | Field::AgentSetup
        | Field::AgentBuiltin => Some(Section::Vsock),
        Field::Start | Field::Firmware | Field::Kernel | Field::Initramfs | Field::Cmdline => {
            Some(Section::Boot)
        }
        Field::Nics | Field::Nic(..) => Some(Section::Networks),
        Field::VmmArgs => Some(Section::VmmArgs),
        // These have lines of their own, or show as a changed seed.
        Field::CloudInitAdded
        | Field::CloudInitRemoved
        | Field::Payload(_)
        | Field::SshKeys
        | Field::InstanceId
        | Field::OnChange
        | Field::Filesystem => None,
        // These do not change the VM's hardware.
        Field::Name
        | Field::Labels
        | Field::Annotations
        | Field::Placement
        | Field::ApplyMode
        | Field::Unchecked => None,
    }
}

fn describe_drift(drift: &Drift) -> Restart {
    match drift {
        Drift::Vcpus(values) => Restart::new("cpus", transition("vCPUs", values)),
        Drift::MaxVcpus(values) => Restart::new("cpus", transition("most vCPUs", values)),
        Drift::Memory(values) => Restart::new("memory", transition("bytes", values)),
        Drift::Cid(values) => Restart::new("vsock", transition("CID", values)),
        Drift::VsockSocket(values) => Restart::new("vsock", transition("socket", values)),
        Drift::Kernel(values) => Restart::new("boot", transition("kernel", values)),
        Drift::Firmware(values) => Restart::new("boot", transition("firmware", values)),
        Drift::Initramfs(values) => Restart::new("boot", transition("initramfs", values)),
        Drift::Cmdline => Restart::new("boot", "the kernel's command line changed"),
        Drift::Disk(change) => Restart::new("disks", describe_device(change)),
        Drift::Nic(change) => Restart::new("nics", describe_device(change)),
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
        DeviceChange::Reordered => "their order changed".to_owned(),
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

#[cfg(test)]
mod tests {
    use odorobo_model::diff::DiskField;

    use super::*;

    #[test]
    fn an_edit_that_the_hardware_does_not_show_is_still_reported() {
        let edit = |field| [Change::Edited(Field::Disk("root".into(), field))];
        let reported = [Restart::new("disks", "`storage` changed")];
        assert_eq!(describe(&edit(DiskField::Uri), true), reported);
        // No restart would apply this one.
        assert_eq!(describe(&edit(DiskField::Size), true), []);
        assert_eq!(describe(&edit(DiskField::Size), false), reported);
    }
}
