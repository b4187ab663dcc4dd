//! Tells one filesystem from another, so that a disk which is gone can be told from one whose
//! filesystem is not mounted.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use odorobo_model::values::Digest;
use serde::{Deserialize, Serialize};

use crate::files;

const TMPFS_MAGIC: u32 = 0x0102_1994;
const RAMFS_MAGIC: u32 = 0x8584_58f6;

/// One filesystem. Most kinds derive their id from their UUID, so it lasts across reboots.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Filesystem {
    kind: u32,
    fsid: u64,
    /// For a filesystem in memory, the boot of the host in which it was seen.
    #[serde(skip_serializing_if = "Option::is_none")]
    boot: Option<String>,
}

impl Filesystem {
    /// The filesystem that the path is on, or would be once it is created.
    pub(crate) fn of(path: &Path) -> Option<Self> {
        let real = files::real_path(path);
        let existing = real.ancestors().find(|folder| folder.exists())?;
        let mut boot = None;
        if is_in_memory(existing) {
            let line = fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
            boot = Some(line.trim_end().to_owned());
        }
        Some(Self {
            kind: kind_of(existing)?,
            fsid: rustix::fs::statvfs(existing).ok()?.f_fsid,
            boot,
        })
    }

    /// Whether this is the filesystem `earlier`. One in memory is made anew at each boot of the
    /// host, and then counts as the same.
    pub(crate) fn is_same_as(&self, earlier: &Self) -> bool {
        self.kind == earlier.kind && (self.fsid == earlier.fsid || self.boot != earlier.boot)
    }
}

/// Whether the path is on tmpfs or ramfs, or would be once it is created.
pub(crate) fn is_in_memory(path: &Path) -> bool {
    matches!(
        path.ancestors().find_map(kind_of),
        Some(TMPFS_MAGIC | RAMFS_MAGIC)
    )
}

/// The folder in `/dev/shm` that holds one `kind` of secrets on behalf of `folder`, which is on a
/// disk. The returned folder may not exist yet.
pub(crate) fn memory_folder_for(folder: &Path, kind: &str) -> PathBuf {
    let hash = Digest::of(folder.as_os_str().as_bytes());
    let name = format!("odorobo-{kind}-{}", hash.short());
    files::shared_memory_folder(files::owner_of(folder), &name)
}

fn kind_of(path: &Path) -> Option<u32> {
    u32::try_from(rustix::fs::statfs(path).ok()?.f_type).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tmpfs_is_the_same_after_a_reboot_and_not_after_a_new_mount() {
        let earlier = Filesystem::of(Path::new("/dev/shm/absent/disk")).unwrap();
        let mut now = Filesystem {
            fsid: !earlier.fsid,
            ..earlier.clone()
        };
        assert!(!now.is_same_as(&earlier));
        now.boot = Some("another".into());
        assert!(now.is_same_as(&earlier));
    }
}
