//! Tells whether another host sees the same disk as this one, on shared storage, and not a copy
//! that has the same path.
//!
//! For a file, this host locks a random byte far past its end, and the other looks for that lock. That
//! also shows that the VMMs' own locks work between the two. Locks on a block device stay within one
//! host, so there the identifier that the storage reports counts too.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use odorobo_model::diagnostic::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::resources::disk_header;
use crate::sys::{self, OfdLock};
use crate::volume::is_block_device;

/// The locked byte lies past this offset, far beyond any range that a VMM would lock.
const FIRST_OFFSET: i64 = 1 << 60;

/// The attributes in sysfs that identify a block device globally. There is a row each for NVMe,
/// SCSI, device-mapper and Ceph, and a device must have every attribute of its row.
const IDENTIFYING_ATTRIBUTES: [&[&str]; 4] = [
    &["wwid"],
    &["device/wwid"],
    &["dm/uuid"],
    &[
        "device/cluster_fsid",
        "device/pool_id",
        "device/image_id",
        "device/current_snap",
    ],
];

/// What another host needs to recognise a disk.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Mark {
    locked_byte: i64,
    device_id: Option<String>,
}

/// A disk that this host has marked. The other host can see the mark until this is dropped.
pub struct MarkedDisk {
    _file: File,
    /// What to send to the other host.
    pub mark: Mark,
}

impl MarkedDisk {
    /// Marks the disk without writing to it. `random` must be new for each disk and each time.
    pub fn new(path: &Path, random: u64) -> Result<Self> {
        let file = disk_header::open(path).cannot_at("open", path)?;
        // Marks lock only even bytes, so the byte after a mark is never locked by another mark.
        let locked_byte = FIRST_OFFSET + (random >> 8 << 1).cast_signed();
        // If locking fails, the other host finds no lock, and concludes that its disk is a
        // different one.
        let _ = sys::try_lock(&file, OfdLock::Shared(locked_byte));
        let mark = Mark {
            locked_byte,
            device_id: device_id(path),
        };
        Ok(Self { _file: file, mark })
    }
}

impl Mark {
    /// Whether the disk at this path is the one that was marked.
    pub fn is_on(&self, path: &Path) -> Result<bool> {
        if self.device_id.is_some() && device_id(path) == self.device_id {
            return Ok(true);
        }
        let file = disk_header::open(path).cannot_at("open", path)?;
        let is_locked = |byte| sys::is_byte_locked(&file, byte).unwrap_or(false);
        // If the next byte is locked too, this is a lock on the whole file, and not the mark.
        Ok(is_locked(self.locked_byte) && !is_locked(self.locked_byte.saturating_add(1)))
    }
}

fn device_id(path: &Path) -> Option<String> {
    if !is_block_device(path) {
        return None;
    }
    let device = path.metadata().ok()?.rdev();
    let major = rustix::fs::major(device);
    let minor = rustix::fs::minor(device);
    id_in_sysfs(&PathBuf::from(format!("/sys/dev/block/{major}:{minor}")))
}

fn id_in_sysfs(folder: &Path) -> Option<String> {
    let read = |attribute: &&str| {
        let text = fs::read_to_string(folder.join(attribute)).ok()?;
        Some(text.trim().to_owned()).filter(|text| !text.is_empty())
    };
    if let Some(number) = read(&"partition") {
        let whole_device = id_in_sysfs(&folder.join(".."))?;
        return Some(format!("{whole_device} part {number}"));
    }
    for attributes in IDENTIFYING_ATTRIBUTES {
        if let Some(values) = attributes.iter().map(read).collect::<Option<Vec<_>>>() {
            return Some(values.join(" "));
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_device_is_named_by_all_attributes_of_its_kind_or_not_at_all() {
        let sysfs = tempfile::tempdir().unwrap();
        let disk = sysfs.path();
        let write = |name: &str, text: &str| {
            fs::create_dir_all(disk.join(name).parent().unwrap()).unwrap();
            fs::write(disk.join(name), format!("{text}\n")).unwrap();
        };
        write("dm/uuid", "");
        write("p2/partition", "2");
        write("device/pool_id", "3");
        write("device/image_id", "ab");
        write("device/current_snap", "-");
        assert_eq!(id_in_sysfs(disk), None);
        assert_eq!(id_in_sysfs(&disk.join("p2")), None);

        write("device/cluster_fsid", "f00");
        assert_eq!(id_in_sysfs(disk).unwrap(), "f00 3 ab -");
        assert_eq!(id_in_sysfs(&disk.join("p2")).unwrap(), "f00 3 ab - part 2");
    }
}
