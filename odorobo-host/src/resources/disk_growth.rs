//! Grows a disk whose `size` has been edited. Nothing here makes a disk smaller.

use std::os::unix::fs::FileTypeExt;
use std::process::Command;

use odorobo_model::diagnostic::{Context, Diagnostic, Error, Result};
use odorobo_model::diff::{Growth, Medium};
use odorobo_model::manifest::Storage;
use odorobo_model::plan::DiskImage;

use super::disk::may_be_in_use;
use super::disk_creation::{qemu_img, run_qemu_img};
use super::disk_header::Header;
use super::disk_history;
use crate::api::Api;
use crate::env::Environment;
use crate::registry::{Location, Record, SettledSize};

/// What the guest has yet to do once its disk has grown.
pub const LEFT_TO_GUEST: &str = "the guest must still grow its partition and filesystem, as with \
    growpart and resize2fs; cloud-init does that for the root filesystem at a boot";

pub(super) fn wanted_bytes(storage: &Storage) -> Option<u64> {
    Some(storage.size?.bytes())
}

/// What `size` said when the disk was last brought in line with it, under this id or another.
pub(crate) fn settled_size(disk: &DiskImage, record: Option<&Record>) -> Option<SettledSize> {
    let record = record?;
    record.settled_size(&disk.storage.id).or_else(|| {
        let known = record
            .disks()
            .into_iter()
            .find(|known| known.path == disk.path)?;
        record.settled_size(&known.id?)
    })
}

pub(super) fn is_size_edited(disk: &DiskImage, record: Option<&Record>) -> bool {
    settled_size(disk, record).is_some_and(|SettledSize(size)| size != disk.storage.size)
}

pub(super) fn is_block_device(disk: &DiskImage) -> bool {
    let file = disk.path.metadata();
    file.is_ok_and(|file| file.file_type().is_block_device())
}

/// How the disk is to grow, if its `size` has been edited and that can be done.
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
        // Earlier releases noted no capacity. A block device is then taken to have been grown.
        let is_news = capacity.map_or_else(|| is_block_device(disk), |bytes| bytes < to);
        return is_news.then(|| growth(capacity, Medium::GrownByOwner));
    }
    if header.size > to || is_block_device(disk) {
        return None;
    }
    let medium = match header.backing_file {
        Some(_) => Medium::Overlay,
        None => Medium::File,
    };
    Some(growth(Some(header.size), medium))
}

/// As [`wanted`], from the record alone. It does not look at the disk, so it cannot hang.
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

/// Whether the disk is smaller than its edited `size`. The edit must then be remembered.
pub(crate) fn is_short_of_edit(disk: &DiskImage, record: Option<&Record>) -> bool {
    let storage = &disk.storage;
    is_size_edited(disk, record)
        && Header::of_disk(&disk.path, storage.format())
            .is_ok_and(|header| Some(header.size) < wanted_bytes(storage))
}

/// Whether `size` has been edited, and nothing is left to do about that.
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

/// Fails unless growing the disk at this path to `bytes` is sure to lose nothing.
///
/// The VMM sets the size of the file that it has open, and cuts it short without complaint. That
/// need not be the file that is at the path now.
pub fn check_live(disk: &DiskImage, bytes: u64, record: &Record) -> Result<()> {
    let path = &disk.path;
    let known = record.disk(&disk.storage.id);
    let inode = |location: Option<Location>| location.map(|location| location.inode);
    let earlier_inode = inode(known.as_ref().and_then(|known| known.location.clone()));
    let is_replaced = earlier_inode.is_some() && earlier_inode != inode(disk_history::locate(path));
    if is_replaced || !may_be_in_use(path) {
        let message = format!(
            "{} is not known to be the file that the VMM has open",
            path.display()
        );
        return Err(Error::conflict(message).fix("put that one back, or restart the VM"));
    }
    let has = Header::of_disk(path, disk.storage.format())?.size;
    if has > bytes || known.and_then(|known| known.capacity) > Some(bytes) {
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
