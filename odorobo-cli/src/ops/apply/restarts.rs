//! Puts the changes that a restart would make into the words of `restart required`.

use std::collections::BTreeSet;

use odorobo_model::diff::{Change, Class, Drift, Field, NicField};
use serde::Serialize;

use crate::ops::edits::{self, Classed};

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
pub fn describe(changes: &[&Classed], vmm_has_vm: bool) -> Vec<Restart> {
    let mut lines = Vec::new();
    let mut hardware = Vec::new();
    let mut sections = BTreeSet::new();
    for classed in changes {
        let class = classed.verdict.class;
        let own_line = || edits::describe(classed).map(|edit| Restart::new(edit.what, edit.change));
        match &classed.change {
            Change::StageSeed | Change::BootSeed | Change::Keys(_) | Change::Overridden(_) => {}
            Change::Edited(Field::CloudInitAdded | Field::CloudInitRemoved) => {
                lines.extend(own_line())
            }
            // Without a VM to compare with, any edit of a section counts.
            Change::Edited(field) if class == Class::Restart || !vmm_has_vm => {
                sections.extend(section_of(field));
            }
            Change::Edited(_) => {}
            Change::MoveTap(_) => {
                sections.insert(Section::Networks);
            }
            Change::Hardware(_) if class == Class::Never => {}
            Change::Hardware(_) | Change::OfflineVcpus | Change::Grow(_) | Change::Ejection(..) => {
                hardware.extend(own_line());
            }
        }
    }
    lines.append(&mut hardware);

    let has_nic_drift = changes.iter().any(|classed| {
        matches!(classed.change, Change::Hardware(Drift::Nic(_)))
            && classed.verdict.class != Class::Never
    });
    for section in sections {
        match section {
            Section::Compute => lines.push(Restart::new("cpus", "`compute` changed")),
            Section::Storage => lines.push(Restart::new("disks", "`storage` changed")),
            Section::Vsock => lines.push(Restart::new("vsock", "`vsock` changed")),
            Section::Boot => lines.push(Restart::new("boot", "`boot` changed")),
            Section::Networks if has_nic_drift => {}
            // These settings are the host's, so they do not show as a difference in the VMM.
            Section::Networks => lines.push(Restart::new(
                "nics",
                "a NIC's bridge, VLAN, MTU or ports changed",
            )),
            Section::VmmArgs => lines.push(Restart::new("vmm_args", "changed")),
        }
    }
    lines
}

fn section_of(field: &Field) -> Option<Section> {
    match field {
        Field::Vcpus | Field::MaxVcpus | Field::Memory | Field::MaxMemory => Some(Section::Compute),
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
        // This shows as a changed seed.
        Field::Nic(_, NicField::Ip) => None,
        Field::Nics | Field::Nic(..) => Some(Section::Networks),
        Field::VmmArgs => Some(Section::VmmArgs),
        // These have lines of their own, or show as a changed seed.
        Field::CloudInitAdded
        | Field::CloudInitRemoved
        | Field::Payload(_)
        | Field::SshKeys
        | Field::Merge
        | Field::InstanceId
        | Field::OnChange
        | Field::Filesystem => None,
        // These do not change the VM's hardware.
        Field::State
        | Field::Name
        | Field::Labels
        | Field::Annotations
        | Field::Placement
        | Field::ApplyMode
        | Field::Unchecked => None,
    }
}

#[cfg(test)]
mod tests {
    use odorobo_model::diff::DiskField;

    use super::*;

    #[test]
    fn an_edit_that_the_hardware_does_not_show_is_still_reported() {
        let lines_for = |field, vmm_has_vm| {
            let field = Field::Disk("root".into(), field);
            let classed = Classed {
                verdict: field.verdict(),
                change: Change::Edited(field),
            };
            describe(&[&classed], vmm_has_vm)
        };
        let reported = [Restart::new("disks", "`storage` changed")];
        assert_eq!(lines_for(DiskField::Uri, true), reported);
        // With a VM to compare with, a size is judged by the disk itself.
        assert_eq!(lines_for(DiskField::Size, true), []);
        assert_eq!(lines_for(DiskField::Size, false), reported);
        // No restart would apply this one.
        assert_eq!(lines_for(DiskField::Base, true), []);
        assert_eq!(lines_for(DiskField::Base, false), reported);
    }
}
