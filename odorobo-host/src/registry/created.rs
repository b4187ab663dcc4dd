//! Remembers the disks that we have created for each VM, so that `rm --disks` deletes no others.
//!
//! The list is kept apart from the VM's entry. Like the disks themselves, it outlasts a start that
//! is undone and a plain `rm`.

use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use odorobo_model::diagnostic::{Context, Error, Result};
use odorobo_model::values::VmId;
use serde::{Deserialize, Serialize};

use super::store::Registry;
use crate::files;

/// A file that we have created. It is stored as it is, so the names of its fields must not change.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CreatedDisk {
    /// Where it was put.
    pub path: PathBuf,
    inode: u64,
    /// The file's creation time, which tells it from a later file that reuses the inode number.
    /// Some filesystems do not report this time.
    born: Option<SystemTime>,
}

impl CreatedDisk {
    /// The disk that `file` is, or is about to become by a rename to `path`.
    pub(crate) fn of(path: &Path, file: &Metadata) -> Self {
        Self {
            path: path.to_owned(),
            inode: file.ino(),
            born: file.created().ok(),
        }
    }

    /// Whether the path still has the very file that we created.
    pub fn is_there(&self) -> bool {
        let file = self.path.symlink_metadata();
        file.is_ok_and(|file| file.is_file() && Self::of(&self.path, &file) == *self)
    }
}

impl Registry {
    /// The disks that were created for a VM. Some may be gone, or have been replaced.
    pub fn created_disks(&self, id: VmId) -> Result<Vec<CreatedDisk>> {
        let path = self.created_list(id);
        let Some(bytes) = files::if_present(fs::read(&path)).cannot_at("read", &path)? else {
            return Ok(Vec::new());
        };
        serde_json::from_slice(&bytes).map_err(|cause| {
            Error::stored(format!("the list {} is damaged: {cause}", path.display()))
                .fix("delete it; the VM's disks must then be deleted by hand")
        })
    }

    /// Adds a disk to the list. The caller has locked the VM's entry.
    pub(crate) fn note_created(&self, id: VmId, disk: CreatedDisk) -> Result<()> {
        let mut disks = self.created_disks(id)?;
        disks.retain(|earlier| earlier.path != disk.path);
        disks.push(disk);
        let path = self.created_list(id);
        files::private_folder(&path.with_file_name(""))?;
        files::replace_json(&path, &disks)
    }

    /// Removes the list, unless one of its disks is still there.
    pub fn forget_created_if_gone(&self, id: VmId) -> Result<()> {
        if self.created_disks(id)?.iter().any(CreatedDisk::is_there) {
            return Ok(());
        }
        files::remove(&self.created_list(id))
    }

    fn created_list(&self, id: VmId) -> PathBuf {
        self.root.join("created").join(format!("{id}.json"))
    }
}
