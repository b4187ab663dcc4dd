//! The snapshots of one VM, in `snapshots/<VM id>/` of the state folder. They outlast its entry in the
//! registry.

use std::fs;
use std::path::{Path, PathBuf};

use odorobo_model::diagnostic::Result;
use odorobo_model::values::{SnapshotName, VmId};

use super::folder::{BESIDE_DISKS, Folder};
use crate::env::Dirs;
use crate::files;
use crate::image::space::is_same_filesystem;

/// The name of the scratch folder, which is not a valid name for a snapshot.
const SCRATCH: &str = ".scratch";

/// The snapshots of one VM.
pub struct Store {
    /// The VM's id.
    pub id: VmId,
    /// The folder that holds the snapshots.
    pub path: PathBuf,
}

impl Store {
    /// The store of this VM, which need not exist.
    pub fn of(id: VmId, dirs: &Dirs) -> Self {
        let path = dirs.state.join("snapshots").join(id.to_string());
        Self { id, path }
    }

    /// The store of every VM that has one.
    pub fn all(dirs: &Dirs) -> Result<Vec<Self>> {
        let names = files::names_in(&dirs.state.join("snapshots"))?;
        let ids = names.iter().filter_map(|name| name.parse().ok());
        Ok(ids.map(|id| Self::of(id, dirs)).collect())
    }

    /// The folder of the snapshot with this name.
    pub fn folder(&self, name: &SnapshotName) -> Folder {
        Folder(self.path.join(&**name))
    }

    /// A folder for the copies that a backup is made from. It is never finished.
    pub fn scratch(&self) -> Folder {
        Folder(self.path.join(SCRATCH))
    }

    /// The names of the finished snapshots, in no order.
    pub fn names(&self) -> Result<Vec<SnapshotName>> {
        let folders = files::names_in(&self.path)?;
        let mut names: Vec<SnapshotName> = folders
            .iter()
            .filter_map(|name| name.parse().ok())
            .collect();
        names.retain(|name| self.folder(name).is_finished());
        Ok(names)
    }

    /// A path for a copy of `disk` on the disk's own filesystem. Returns `None` if the store is on
    /// that filesystem itself. No host may have used `file_name` for this VM before.
    pub fn place_beside(&self, disk: &Path, file_name: &str) -> Result<Option<PathBuf>> {
        if is_same_filesystem(disk, &self.path)? {
            return Ok(None);
        }
        let folder = files::real_path(disk).with_file_name(BESIDE_DISKS);
        Ok(Some(folder.join(self.id.to_string()).join(file_name)))
    }

    /// Removes what commands have left unfinished, and the store itself if it is then empty. The caller
    /// has locked the VM's disks.
    pub fn tidy(&self) -> Result<()> {
        for name in files::names_in(&self.path)? {
            let folder = Folder(self.path.join(name));
            if folder.is_unfinished() {
                folder.remove()?;
            }
        }
        let _ = fs::remove_dir(&self.path);
        Ok(())
    }
}
