//! A copy of a disk that is written beside the disk's path, and then renamed to it.

use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Path, PathBuf};

use odorobo_model::diagnostic::{Context, Result};
use odorobo_model::values::VmId;
use serde::{Deserialize, Serialize};

use super::created::CreatedDisk;
use super::record::Record;
use super::store::Registry;
use crate::files;

/// A copy that is to replace a disk. The field names are part of the stored format, and must not
/// change.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Replacement {
    /// The copy.
    pub draft: PathBuf,
    /// Where it is to be, without links.
    pub path: PathBuf,
    /// A new name for the file that is there now, if that is to be kept.
    pub set_aside: Option<PathBuf>,
    /// Whether `rm --disks` may delete the copy, as it could the disk that this was made from.
    pub counts_as_created: bool,
}

impl Replacement {
    /// The replacement for the VM's file with this number. The draft's name is always the same, so
    /// the next command reuses a draft that a killed command has left.
    pub fn new(id: VmId, number: usize, path: &Path) -> Self {
        let path = files::real_path(path);
        Self {
            draft: path.with_file_name(format!(".odorobo-{id}-{number}.copy")),
            path,
            set_aside: None,
            counts_as_created: false,
        }
    }

    /// Removes the drafts that a killed command has left beside the VM's disks. The caller has locked
    /// those disks, and has seen that no fence needs the drafts.
    pub fn discard_all_of(record: &Record) {
        let prefix = format!(".odorobo-{}-", record.id);
        for disk in record.disks() {
            let folder = files::real_path(&disk.path).with_file_name("");
            for name in files::names_in(&folder).unwrap_or_default() {
                if name.starts_with(&prefix) && name.ends_with(".copy") {
                    // A draft that cannot be removed only wastes space.
                    let _ = files::remove(&folder.join(name));
                }
            }
        }
    }

    /// Creates the empty draft, and its folder if necessary. The draft gets the owner and the mode
    /// of the file that it replaces, if there is one.
    pub fn create_draft(&self) -> Result<File> {
        self.discard()?;
        let folder = self.draft.with_file_name("");
        if !folder.is_dir() {
            files::private_folder(&folder)?;
        }
        let draft = files::private_file()
            .create_new(true)
            .open(&self.draft)
            .cannot_at("create", &self.draft)?;
        if let Ok(earlier) = self.path.metadata() {
            // Only root can give a file away, and some filesystems have neither owners nor modes.
            let _ = fchown(&draft, Some(earlier.uid()), Some(earlier.gid()));
            let _ = draft.set_permissions(earlier.permissions());
        }
        Ok(draft)
    }

    /// Removes the draft, if it exists.
    pub fn discard(&self) -> Result<()> {
        files::remove(&self.draft)
    }

    /// Renames the draft, unless that has been done. The caller has locked the VM's entry.
    pub fn put_in_place(&self, registry: &Registry, id: VmId) -> Result<()> {
        if let Some(draft) =
            files::if_present(self.draft.metadata()).cannot_at("inspect", &self.draft)?
        {
            if let Some(aside) = &self.set_aside {
                files::if_present(fs::rename(&self.path, aside))
                    .cannot_at("set aside", &self.path)?;
            }
            if self.counts_as_created {
                // If this fails, the only effect is that `rm --disks` keeps the disk.
                let _ = registry.note_created(id, CreatedDisk::of(&self.path, &draft));
            }
            fs::rename(&self.draft, &self.path).cannot_at("replace", &self.path)?;
        }
        // With neither file there, the filesystem is probably not mounted.
        self.path.metadata().cannot_at("find", &self.path)?;
        files::sync_path(&self.path)
    }
}
