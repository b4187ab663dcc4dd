//! Gives each change its class, with the reason.

use super::class::{Class, Verdict};
use super::compare::{Change, Observed, Wanted};
use super::field::{READ_AT_BOOT, READ_AT_START};
use super::hardware::{DeviceChange, DeviceSetting, Drift};
use super::hotplug::{Abilities, CAN_UNPLUG, Hotplug, WITHIN_MAX_VCPUS};
use crate::seed::KeyChanges;

const FIXED_AT_START: Verdict =
    Class::Restart.because("the VMM sets aside room for hotplug only when it starts");

/// The class of `change`, with the reason. `observed` and `wanted` must be those that were passed
/// to [`diff`](super::diff).
pub fn classify(
    change: &Change,
    observed: Observed<'_>,
    wanted: Wanted<'_>,
    abilities: Abilities,
) -> Verdict {
    let hotplug = Hotplug {
        observed,
        wanted,
        abilities,
    };
    match change {
        Change::StageSeed => Class::Live.because("the guest reads it at its next boot"),
        Change::BootSeed => READ_AT_BOOT,
        Change::Keys(keys) => of_keys(keys, observed, wanted),
        Change::Hardware(drift) => of_drift(drift, &hotplug),
        Change::OfflineVcpus => WITHIN_MAX_VCPUS,
        Change::Grow(growth) => live_or_restart(hotplug.grow(growth)),
        Change::Ejection(..) => CAN_UNPLUG,
        Change::MoveTap(_) => Class::Live.because("only the host's end of the NIC changes"),
        Change::Edited(field) => field.verdict(),
        Change::Overridden(_) => Class::Never.because("a stock flag overrides it"),
    }
}

fn of_keys(keys: &KeyChanges, observed: Observed<'_>, wanted: Wanted<'_>) -> Verdict {
    if wanted.desired.agent().is_some() {
        return Class::Live.because("the guest's agent can edit authorized_keys");
    }
    let booted = observed.seeds.booted.as_ref();
    let is_new_instance = booted
        .zip(wanted.seed)
        .is_some_and(|(booted, seed)| booted.instance_id != seed.instance_id);
    if is_new_instance && keys.revoke.is_empty() {
        return Class::Reboot.because("cloud-init adds keys when it boots with a new instance-id");
    }
    Class::Never.because("the VM has no agent, and cloud-init only adds keys, at a first boot")
}

fn of_drift(drift: &Drift, hotplug: &Hotplug<'_>) -> Verdict {
    match drift {
        Drift::Vcpus(values) => live_or_restart(hotplug.resize_vcpus(values.to)),
        Drift::Memory(values) => live_or_restart(hotplug.resize_memory(values.to)),
        Drift::MaxVcpus(_) | Drift::MaxMemory(_) => FIXED_AT_START,

        Drift::Disk(DeviceChange::Added(id)) => live_or_restart(hotplug.add_disk(id.as_deref())),
        Drift::Nic(DeviceChange::Added(id)) => live_or_restart(hotplug.add_nic(id.as_deref())),
        Drift::Disk(DeviceChange::Removed(id)) => {
            live_or_restart(hotplug.unplug_disk(id.as_deref()))
        }
        Drift::Nic(DeviceChange::Removed(id)) => live_or_restart(hotplug.unplug_nic(id.as_deref())),

        Drift::Nic(DeviceChange::Changed(_, DeviceSetting::VhostSocket)) => {
            Class::Restart.because("a `user` NIC's socket is named after its place in the list")
        }
        Drift::Disk(DeviceChange::Changed(..)) | Drift::Nic(DeviceChange::Changed(..)) => {
            Class::Restart.because("the VMM cannot change that of a device that is plugged in")
        }
        Drift::Disk(DeviceChange::Reordered) => {
            Class::Restart.because("the disks are put in order only when the VM starts")
        }
        Drift::Disk(DeviceChange::PluggedOutOfOrder) => Class::Never
            .because("a disk that was plugged in stays behind the others until the next start"),
        Drift::Nic(DeviceChange::Reordered | DeviceChange::PluggedOutOfOrder) => {
            Class::Never.because("each NIC keeps its PCI slot, whatever the order")
        }

        Drift::Cid(_)
        | Drift::VsockSocket(_)
        | Drift::Kernel(_)
        | Drift::Firmware(_)
        | Drift::Initramfs(_)
        | Drift::Cmdline => READ_AT_START,
    }
}

fn live_or_restart(possibility: Result<Verdict, &'static str>) -> Verdict {
    possibility.unwrap_or_else(|obstacle| Class::Restart.because(obstacle))
}
