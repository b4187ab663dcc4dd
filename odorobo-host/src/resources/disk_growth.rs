//! Grows a disk whose `size` has been edited. Nothing here makes a disk smaller.

use std::process::Command;

use odorobo_model::diagnostic::{Context, Diagnostic, Error, Result};
use odorobo_model::diff::{Growth, Medium};
use odorobo_model::manifest::Storage;
use odorobo_model::plan::DiskImage;

use super::disk::may_be_in_use;
use super::disk_header::Header;
use super::{disk_history, qemu_img};
use crate::api::Api;
use crate::env::Environment;
use crate::registry::{Record, SettledSize};
use crate::volume::is_block_device;

/// What the guest has yet to do once its disk has grown.
pub const LEFT_TO_GUEST: &str = "the guest must still grow its partition and filesystem, as with \
    growpart and resize2fs; cloud-init does that for the root filesystem at a boot";

pub(super) fn wanted_bytes(storage: &Storage) -> Option<u64> {
    Some(storage.size?.bytes())
}

/// The value that `size` had when the disk was last made to match it. The disk may have had another
/// id then, in which case it is found by its path.
pub(crate) fn settled_size(disk: &DiskImage, record: Option<&Record>) -> Option<SettledSize> {
    let record = record?;
    if let Some(size) = record.settled_size(&disk.storage.id) {
        return Some(size);
    }
    let known_disks = record.disks();
    let at_same_path = known_disks.iter().find(|known| known.path == disk.path)?;
    record.settled_size(at_same_path.id.as_ref()?)
}

pub(super) fn is_size_edited(disk: &DiskImage, record: Option<&Record>) -> bool {
    settled_size(disk, record).is_some_and(|SettledSize(size)| size != disk.storage.size)
}

/// How the disk is to grow. Returns `None` unless its `size` has been edited and the growth is
/// possible.
pub fn wanted(disk: &DiskImage, record: Option<&Record>) -> Option<Growth> {
    let storage = &disk.storage;
    if storage.read_only || !is_size_edited(disk, record) {
        return None;
    }
    let to = wanted_bytes(storage)?;
    let header = Header::of_disk(&disk.path, storage.format()).ok()?;
    let growth = |from, medium| Growth {
        id: storage.id.to_string(),
        from,
        to,
        medium,
    };
    if header.size == to {
        let capacity = record?.disk(&storage.id).and_then(|known| known.capacity);
        let is_new_to_guest = match capacity {
            Some(bytes) => bytes < to,
            // Earlier releases recorded no capacity. A block device is then assumed to have grown.
            None => is_block_device(&disk.path),
        };
        return is_new_to_guest.then(|| growth(capacity, Medium::GrownByOwner));
    }
    if header.size > to || is_block_device(&disk.path) {
        return None;
    }
    let medium = match header.backing_file {
        Some(_) => Medium::Overlay,
        None => Medium::File,
    };
    Some(growth(Some(header.size), medium))
}

/// As [`wanted`], but from the record alone. It does not touch the disk, so storage that hangs
/// cannot block it.
pub fn wanted_by_record(storage: &Storage, record: &Record) -> Option<Growth> {
    let SettledSize(settled) = record.settled_size(&storage.id)?;
    let known = record.disk(&storage.id)?;
    let from = known.capacity.or(settled.map(|size| size.bytes()));
    let to = wanted_bytes(storage)?;
    if storage.read_only || settled == storage.size || from >= Some(to) {
        return None;
    }
    Some(Growth {
        id: storage.id.to_string(),
        from,
        to,
        medium: match known.base {
            Some(_) => Medium::Overlay,
            None => Medium::File,
        },
    })
}

/// Whether the disk is smaller than its edited `size`. The record must then keep the old `size`, so
/// that the edit stays pending.
pub(crate) fn is_short_of_edit(disk: &DiskImage, record: Option<&Record>) -> bool {
    let storage = &disk.storage;
    is_size_edited(disk, record)
        && Header::of_disk(&disk.path, storage.format())
            .is_ok_and(|header| Some(header.size) < wanted_bytes(storage))
}

/// Whether `size` has been edited, and the disk already matches the new value.
pub fn meets_edit(disk: &DiskImage, record: &Record) -> bool {
    let storage = &disk.storage;
    if !is_size_edited(disk, Some(record)) {
        return false;
    }
    let Some(bytes) = wanted_bytes(storage) else {
        return true;
    };
    let header = Header::of_disk(&disk.path, storage.format());
    header.is_ok_and(|header| header.size == bytes) && wanted(disk, Some(record)).is_none()
}

/// Grows a file that no VMM has open, and returns a note for the user. `qemu-img` refuses to shrink
/// a file.
pub(crate) fn grow_offline(disk: &DiskImage, bytes: u64, env: &Environment) -> Result<Diagnostic> {
    let path = &disk.path;
    let mut command = Command::new(qemu_img::program(env)?);
    command.args(["resize", "-q", "-f", disk.storage.format().name()]);
    command.arg(path).arg(bytes.to_string());
    qemu_img::run(command).map_err(|error| {
        Error::host(format!("cannot grow {}: {}", path.display(), error.cause()))
            .fix("put that right, or put `size` back")
            .at(disk.place.clone())
    })?;
    let message = format!("grew {} to {bytes} bytes; {LEFT_TO_GUEST}", path.display());
    Ok(Diagnostic::note(message).at(disk.place.clone()))
}

/// Fails unless growing the disk at this path to `bytes` is sure to lose nothing.
///
/// The VMM resizes the file that it has open, and would truncate it without complaint. That file
/// need not be the one that is at the path now.
pub fn check_live(disk: &DiskImage, bytes: u64, record: &Record) -> Result<()> {
    let path = &disk.path;
    let known = record.disk(&disk.storage.id);
    let earlier = known.as_ref().and_then(|known| known.location.as_ref());
    let is_replaced = earlier.is_some_and(|earlier| {
        disk_history::locate(path).is_none_or(|now| now.inode != earlier.inode)
    });
    if is_replaced || !may_be_in_use(path) {
        let message = format!(
            "{} is not known to be the file that the VMM has open",
            path.display()
        );
        return Err(Error::conflict(message).fix("put that one back, or restart the VM"));
    }
    let present_bytes = Header::of_disk(path, disk.storage.format())?.size;
    if present_bytes > bytes || known.and_then(|known| known.capacity) > Some(bytes) {
        return Err(Error::conflict(format!(
            "the guest's disk is larger than {bytes} bytes"
        )));
    }
    Ok(())
}

/// Has the VMM grow a disk that it has open.
pub fn grow_live(disk: &DiskImage, bytes: u64, record: &Record, api: Api<'_>) -> Result<()> {
    check_live(disk, bytes, record)?;
    api.resize_disk(&disk.storage.id, bytes).cannot("grow it")
}
