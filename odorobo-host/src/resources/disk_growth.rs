//! Grows a disk whose `size` has been edited. Nothing here makes a disk smaller.

use std::os::unix::fs::FileTypeExt;
use std::process::Command;

use odorobo_model::diagnostic::{Context, Diagnostic, Error, Result};
use odorobo_model::diff::{Growth, Medium};
use odorobo_model::manifest::Storage;
use odorobo_model::plan::DiskImage;

use super::disk_creation::{qemu_img, run_qemu_img};
use super::disk_header::Header;
use crate::api::Api;
use crate::env::Environment;
use crate::registry::{Record, SettledSize};

/// What the guest has yet to do once its disk has grown.
pub const LEFT_TO_GUEST: &str = "the guest must still grow its partition and filesystem, as with \
    growpart and resize2fs; cloud-init does that for the root filesystem at a boot";

pub(super) fn wanted_bytes(storage: &Storage) -> Option<u64> {
    Some(storage.size?.bytes())
}

/// Whether `size` is another than when the disk was last brought in line with it.
pub(super) fn is_size_edited(storage: &Storage, record: Option<&Record>) -> bool {
    let settled = record.and_then(|record| record.settled_size(&storage.id));
    settled.is_some_and(|SettledSize(size)| size != storage.size)
}

pub(super) fn is_block_device(disk: &DiskImage) -> bool {
    let file = disk.path.metadata();
    file.is_ok_and(|file| file.file_type().is_block_device())
}

/// How the disk is to grow, if its `size` has been edited and that can be done.
pub fn wanted(disk: &DiskImage, record: Option<&Record>) -> Option<Growth> {
    let storage = &disk.storage;
    if storage.read_only || !is_size_edited(storage, record) {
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
    if is_block_device(disk) {
        return (header.size == to).then(|| growth(None, Medium::BlockDevice));
    }
    let medium = match header.backing_file {
        Some(_) => Medium::Overlay,
        None => Medium::File,
    };
    (header.size < to).then(|| growth(Some(header.size), medium))
}

/// As [`wanted`], from the record alone. It does not look at the disk, so it cannot hang.
pub fn wanted_by_record(storage: &Storage, record: &Record) -> Option<Growth> {
    let SettledSize(settled) = record.settled_size(&storage.id)?;
    let mut disks = record.disks().into_iter();
    let known = disks.find(|known| known.id.as_deref() == Some(&*storage.id))?;
    if storage.read_only || settled >= storage.size {
        return None;
    }
    Some(Growth {
        id: storage.id.to_string(),
        from: settled.map(|size| size.bytes()),
        to: wanted_bytes(storage)?,
        medium: match known.base {
            Some(_) => Medium::Overlay,
            None => Medium::File,
        },
    })
}

/// Whether the disk is smaller than its edited `size`. The edit must then be remembered.
pub(crate) fn is_short_of_edit(disk: &DiskImage, record: Option<&Record>) -> bool {
    let storage = &disk.storage;
    is_size_edited(storage, record)
        && Header::of_disk(&disk.path, storage.format())
            .is_ok_and(|header| Some(header.size) < wanted_bytes(storage))
}

/// Whether `size` has been edited, and nothing is left to do about that.
pub fn meets_edit(disk: &DiskImage, record: &Record) -> bool {
    let storage = &disk.storage;
    if !is_size_edited(storage, Some(record)) {
        return false;
    }
    let Some(bytes) = wanted_bytes(storage) else {
        return true;
    };
    let header = Header::of_disk(&disk.path, storage.format());
    header.is_ok_and(|header| header.size == bytes) && wanted(disk, Some(record)).is_none()
}

/// Grows a file that no VMM has open, and says so. `qemu-img` refuses to shrink one.
pub(crate) fn grow_offline(disk: &DiskImage, bytes: u64, env: &Environment) -> Result<Diagnostic> {
    let path = &disk.path;
    let mut command = Command::new(qemu_img(env)?);
    command.args(["resize", "-q", "-f", disk.storage.format().name()]);
    command.arg(path).arg(bytes.to_string());
    run_qemu_img(command).map_err(|error| {
        Error::host(format!("cannot grow {}: {}", path.display(), error.cause()))
            .fix("put that right, or put `size` back")
            .at(disk.place.clone())
    })?;
    let message = format!("grew {} to {bytes} bytes; {LEFT_TO_GUEST}", path.display());
    Ok(Diagnostic::note(message).at(disk.place.clone()))
}

/// Has the VMM grow a disk that it has open.
pub fn grow_live(disk: &DiskImage, bytes: u64, api: Api<'_>) -> Result<()> {
    // The VMM would cut the file short without complaint, so its size is read once more.
    let has = Header::of_disk(&disk.path, disk.storage.format())?.size;
    if has > bytes {
        let message = format!("{} has grown to {has} bytes meanwhile", disk.path.display());
        return Err(Error::conflict(message));
    }
    api.resize_disk(&disk.storage.id, bytes).cannot("grow it")
}
