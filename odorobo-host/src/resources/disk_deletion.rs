//! Deletes the disks that we have created for a VM. It is the only code that deletes a disk.

use std::fs;
use std::path::{Path, PathBuf};

use odorobo_model::diagnostic::Result;
use odorobo_model::spec::disks_folder;
use odorobo_model::values::VmId;

use super::disk::may_be_in_use;
use crate::env::Dirs;
use crate::files;
use crate::registry::{KnownDisk, Record, Registry, Role, Stored};

/// Which of a VM's disks were deleted, and which were kept.
#[derive(Default)]
pub struct Deletion {
    /// The files that were deleted.
    pub deleted: Vec<PathBuf>,
    /// Each other disk, with the reason why it stays.
    pub kept: Vec<(PathBuf, String)>,
}

/// Deletes each disk that was created for the VM and that nothing else uses. The caller must have
/// locked the VM's entry, and the VM must not be running.
pub fn delete_created(
    id: VmId,
    record: Option<&Record>,
    registry: &Registry,
    dirs: &Dirs,
) -> Result<Deletion> {
    let mut deletion = Deletion::default();
    let created = registry.created_disks(id)?;
    let known = record.map(Record::disks).unwrap_or_default();
    let own_folder = disks_folder(&dirs.state, id);
    let applied = record.map(Record::applied_disks).unwrap_or_default();
    for disk in &created {
        let path = disk.path.clone();
        if files::is_gone(&path) {
            continue;
        }
        let reason_to_keep = if !disk.is_there() {
            Some("it is another file than the one that was created for this VM".to_owned())
        } else if !path.starts_with(&own_folder) && !has_file(&applied, &path) {
            // It may have been given to a VM that this host has not started yet.
            Some("the VM no longer has it, so it may be another's".to_owned())
        } else {
            other_use(&path, id, registry)?
        };
        if let Some(reason) = reason_to_keep {
            deletion.kept.push((path, reason));
        } else {
            files::remove(&path)?;
            deletion.deleted.push(path);
        }
    }
    for disk in known {
        let was_created = created
            .iter()
            .any(|own| files::is_same_path(&own.path, &disk.path));
        if !was_created {
            let reason = "it is not on record as created for this VM";
            deletion.kept.push((disk.path, reason.to_owned()));
        }
    }
    // This fails if the folder holds anything else.
    let _ = fs::remove_dir(own_folder);
    Ok(deletion)
}

fn has_file(disks: &[KnownDisk], path: &Path) -> bool {
    let mut files = disks.iter().flat_map(KnownDisk::files);
    files.any(|(other, _)| files::is_same_path(other, path))
}

/// Says who else uses the disk, or may do so.
fn other_use(path: &Path, id: VmId, registry: &Registry) -> Result<Option<String>> {
    let mut others = registry.candidate_ids(Role::Writer, path)?;
    others.extend(registry.candidate_ids(Role::Reader, path)?);
    others.remove(&id);
    for other in others {
        let Ok(record) = registry.read(other).and_then(Stored::into_result) else {
            return Ok(Some(format!(
                "the VM {other} may have it too, and its record cannot be read"
            )));
        };
        if let Some(record) = record
            && (has_file(&record.disks(), path) || has_file(&record.applied_disks(), path))
        {
            return Ok(Some(format!("the VM {} ({other}) has it too", record.name)));
        }
    }
    if may_be_in_use(path) {
        return Ok(Some("another process has it open".to_owned()));
    }
    Ok(None)
}
