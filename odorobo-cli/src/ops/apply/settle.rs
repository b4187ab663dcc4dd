//! Brings a VM's record up to date with what its guest has done since it was last looked at.

use odorobo_host::launch::PlannedLaunch;
use odorobo_host::registry::{KnownDisk, Record, SettledSize};
use odorobo_host::resources::{Leftover, disk_growth};
use odorobo_model::config::VmInfo;
use odorobo_model::diagnostic::Diagnostic;
use odorobo_model::plan::tap_for;

/// Notes the NICs' slots and the disks' sizes, and lets go of the devices that have been ejected.
pub fn settle(
    record: &mut Record,
    info: &VmInfo,
    planned: &PlannedLaunch,
    warnings: &mut Vec<Diagnostic>,
) {
    record.learn_nic_slots(info);
    for image in &planned.plan.resources.disks {
        if disk_growth::meets_edit(image, record) {
            let size = SettledSize(image.storage.size);
            record
                .findings
                .disk_sizes
                .insert(image.storage.id.to_string(), size);
        }
    }
    record
        .findings
        .live
        .unplugged
        .retain(|id, _| info.is_ejecting(id));
    forget_disks(record, info, planned);
    remove_taps(record, info, planned, warnings);
}

/// Drops from the record the disks that neither the VMM nor the manifest has, which frees them for
/// other VMs.
fn forget_disks(record: &mut Record, info: &VmInfo, planned: &PlannedLaunch) {
    let is_gone = |disk: &KnownDisk| {
        disk.id.as_deref().is_some_and(|id| {
            info.config.disk(id).is_none()
                && !info.is_ejecting(id)
                && planned.plan.config.disk(id).is_none()
        })
    };
    let mut disks = record.disks();
    if disks.iter().any(is_gone) {
        disks.retain(|disk| !is_gone(disk));
        record.findings.disks = Some(disks);
    }
}

/// Removes the taps of NICs that are gone. A tap stays until the guest has ejected its NIC, since
/// the VMM has it open until then.
fn remove_taps(
    record: &mut Record,
    info: &VmInfo,
    planned: &PlannedLaunch,
    warnings: &mut Vec<Diagnostic>,
) {
    let wanted = planned.spec.desired.nics_by_key();
    for (key, network) in record.nics() {
        let slot = record
            .findings
            .nic_slots
            .as_ref()
            .and_then(|slots| slots.get(&key));
        let mut ejecting = record.findings.live.unplugged.keys();
        if wanted.contains_key(&key)
            || info.nic_with(network.mac_address).is_some()
            || ejecting.any(|id| info.slots.get(id) == slot)
        {
            continue;
        }
        let tap = tap_for(
            record.id,
            &key,
            &network,
            planned.spec.origin.place("desired.networks"),
        );
        match Leftover::Tap(record.id, tap.name).remove() {
            Ok(()) => {
                record.set_nic(&key, None);
                record.findings.live.moving_taps.remove(&key);
            }
            Err(error) => warnings.extend(error.into_warnings()),
        }
    }
}
