//! Plugs a disk into a running VM, and grows one that it has.

use odorobo_host::launch::HotDisk;
use odorobo_host::resources::disk_growth::{self, LEFT_TO_GUEST};
use odorobo_model::config::{Disk, PciSlots};
use odorobo_model::diagnostic::{Context, Error, Result};
use odorobo_model::diff::Growth;
use odorobo_model::plan::DiskImage;

use super::vm::{LiveVm, no_free_slot};

fn image_of<'a>(vm: &LiveVm<'a, '_>, id: &str) -> Result<&'a DiskImage> {
    let mut images = vm.planned.plan.resources.disks.iter();
    let image = images.find(|image| *image.storage.id == *id);
    image.ok_or_else(|| Error::not_found(format!("the manifest has no disk {id}")))
}

fn hot_disk<'a>(vm: &LiveVm<'a, '_>, id: &str) -> Result<HotDisk<'a>> {
    Ok(HotDisk {
        planned: vm.planned,
        image: image_of(vm, id)?,
        env: vm.env,
    })
}

/// The disk goes behind the others, so that they keep their names in the guest after a reboot.
fn free_slot(vm: &LiveVm<'_, '_>) -> Result<u8> {
    let info = vm.info()?;
    let disks = info.config.disks.iter();
    let last = disks
        .filter_map(|disk| info.slot_of(disk.id.as_deref()))
        .max();
    PciSlots::used_in(info)
        .take_next(last)
        .ok_or_else(no_free_slot)
}

pub fn check_addition(vm: &LiveVm<'_, '_>, id: &str) -> Result<()> {
    vm.check_id_is_free(id)?;
    free_slot(vm)?;
    hot_disk(vm, id)?.check(vm.record())?;
    Ok(())
}

/// The disk is pinned to its slot. Otherwise it would push the NICs aside at the guest's next reboot.
pub fn add(vm: &mut LiveVm<'_, '_>, id: &str) -> Result<()> {
    let mut record = vm.record().clone();
    hot_disk(vm, id)?.acquire(&mut record, vm.warnings)?;
    vm.locked.note(|stored| *stored = record)?;
    let disk = Disk {
        slot: Some(free_slot(vm)?),
        ..vm.planned.plan.config.disk(id).cloned().unwrap_or_default()
    };
    vm.api()?.add_disk(disk).cannot("plug it in")
}

pub fn describe_added(vm: &LiveVm<'_, '_>, id: &str) -> String {
    let disk = vm.planned.plan.config.disk(id);
    match disk.and_then(|disk| disk.serial.as_ref()) {
        Some(serial) => format!(
            "plugged in, with the serial number {serial}; the guest must still mount it, and format it if it is new"
        ),
        None => "plugged in; the guest must still mount it, and format it if it is new".to_owned(),
    }
}

pub fn check_growth(vm: &LiveVm<'_, '_>, growth: &Growth) -> Result<()> {
    disk_growth::check_live(image_of(vm, &growth.id)?, growth.to, vm.record())
}

/// The new size is recorded only after the disk has grown, so the next `apply` finishes the edit if
/// this command is killed.
pub fn grow(vm: &mut LiveVm<'_, '_>, growth: &Growth) -> Result<()> {
    let image = image_of(vm, &growth.id)?;
    disk_growth::grow_live(image, growth.to, vm.record(), vm.api()?)?;
    vm.locked
        .note(|record| record.note_growth(&growth.id, image.storage.size))
}

pub fn describe_grown() -> String {
    format!("grown; {LEFT_TO_GUEST}")
}
