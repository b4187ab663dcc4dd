//! Deletes the disks that we have created for a VM. It is the only code that deletes a disk.

use std::fs;
use std::path::{Path, PathBuf};

use odorobo_model::diagnostic::Result;
use odorobo_model::spec::disks_folder;
use odorobo_model::values::VmId;

use super::disk::may_be_in_use;
use crate::env::Dirs;
use crate::files;
use crate::registry::{KnownDisk, Registry, Role};

/// What has become of a VM's disks.
#[derive(Default)]
pub struct Deletion {
    /// The files that were deleted.
    pub deleted: Vec<PathBuf>,
    /// Each other disk, with the reason why it stays.
    pub kept: Vec<(PathBuf, String)>,
}

/// `known` are the disks in the VM's record. The caller has locked its entry, and it is not running.
pub fn delete_created(
    id: VmId,
    known: &[KnownDisk],
    registry: &Registry,
    dirs: &Dirs,
) -> Result<Deletion> {
    let mut deletion = Deletion::default();
    let created = registry.created_disks(id)?;
    for disk in &created {
        let path = disk.path.clone();
        if files::is_gone(&path) {
            continue;
        }
        if !disk.is_there() {
            let reason = "it is another file than the one that was created for this VM";
            deletion.kept.push((path, reason.to_owned()));
        } else if let Some(reason) = other_use(&path, id, registry)? {
            deletion.kept.push((path, reason));
        } else {
            files::remove(&path)?;
            deletion.deleted.push(path);
        }
    }
    for disk in known {
        if !created
            .iter()
            .any(|own| files::is_same_path(&own.path, &disk.path))
        {
            let reason = "it is not on record as created for this VM";
            deletion.kept.push((disk.path.clone(), reason.to_owned()));
        }
    }
    // This fails if the folder holds anything else.
    let _ = fs::remove_dir(disks_folder(&dirs.state, id));
    Ok(deletion)
}

fn other_use(path: &Path, id: VmId, registry: &Registry) -> Result<Option<String>> {
    let is_this_file = |disk: &KnownDisk| {
        let files = disk.files();
        files
            .iter()
            .any(|(other, _)| files::is_same_path(other, path))
    };
    for role in [Role::Writer, Role::Reader] {
        for other in registry.candidates(role, path)? {
            if other.id != id && other.disks().iter().any(is_this_file) {
                return Ok(Some(format!(
                    "the VM {} ({}) has it too",
                    other.name, other.id
                )));
            }
        }
    }
    if may_be_in_use(path) {
        return Ok(Some("another process has it open".to_owned()));
    }
    Ok(None)
}
