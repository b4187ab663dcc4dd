//! Removes a disk or a NIC from a running VM. The VMM can only ask the guest to eject it.

use odorobo_model::diagnostic::{Context, Error, Result};
use odorobo_model::diff::DeviceKind;

use super::vm::{LiveVm, Status};
use crate::ops::apply::settle::settle;

/// Fails without `--unplug`, unless the guest has already been asked to eject the device.
pub fn check(vm: &LiveVm<'_, '_>, id: &str) -> Result<()> {
    if vm.may_unplug || !vm.info()?.config.has_device(id) {
        return Ok(());
    }
    Err(Error::usage("removing a device takes --unplug").fix("first have the guest stop using it"))
}

pub fn request(vm: &mut LiveVm<'_, '_>, kind: DeviceKind, id: &str) -> Result<()> {
    if !vm.info()?.config.has_device(id) {
        return Ok(());
    }
    vm.locked.note(|record| {
        record.findings.live.unplugged.insert(id.to_owned(), kind);
    })?;
    vm.api()?.remove_device(id).cannot("unplug it")
}

pub fn confirm(vm: &mut LiveVm<'_, '_>, kind: DeviceKind, id: &str) -> Result<Status> {
    let info = vm.info()?.clone();
    if info.is_ejecting(id) {
        let detail = "the guest has not ejected it; it goes at a reboot at the latest";
        return Ok(Status::Waiting(detail.to_owned()));
    }
    vm.locked
        .note(|record| settle(record, &info, vm.planned, vm.warnings))?;
    let detail = match kind {
        DeviceKind::Disk => "the guest has ejected it; its data is kept",
        DeviceKind::Nic => "the guest has ejected it",
    };
    Ok(Status::Done(detail.to_owned()))
}
