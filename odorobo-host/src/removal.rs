//! Releases a stopped VM's CID, seeds, logs, sockets and taps. Its disks are deleted only if that is
//! asked for, or if they are the overlays of a copy that `try` has kept.

use std::path::PathBuf;

use odorobo_model::diagnostic::{Error, Result};
use odorobo_model::plan::Sockets;
use odorobo_model::values::VmId;

use crate::deadline::soon;
use crate::env::Dirs;
use crate::logs::Logs;
use crate::registry::Registry;
use crate::resources::disk_deletion::{self, Deletion};
use crate::resources::{self, presence};
use crate::snapshots::Store;
use crate::trial::TrialFolder;

/// What becomes of the disks that we have created for a VM.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Disks {
    /// They stay.
    Keep,
    /// They are deleted.
    Delete,
}

/// A VM that has been removed.
pub struct Removed {
    /// What a message should call it.
    pub name: String,
    /// Whether it was a copy that `try` had kept.
    pub was_copy: bool,
    /// What became of its disks. This is empty unless they were to be deleted.
    pub deletion: Deletion,
    /// The folder of its snapshots, which stay, if it has any.
    pub snapshots: Option<PathBuf>,
}

/// Removes the VM, even one whose record is damaged. A VM that runs is refused.
pub fn remove(registry: &Registry, id: VmId, disks: Disks, dirs: &Dirs) -> Result<Removed> {
    let store = Store::of(id, dirs);
    let has_snapshots = store.names().is_ok_and(|names| !names.is_empty());
    let mut removed = Removed {
        snapshots: has_snapshots.then_some(store.path),
        name: registry.describe(id),
        was_copy: false,
        deletion: Deletion::default(),
    };
    let Some(entry) = registry.lock_existing(id)? else {
        // Another `rm` was faster.
        return Ok(removed);
    };
    let record = entry.stored().valid();
    let is_stopped = || match record {
        Some(record) => Ok(!presence::is_running(registry, record)?),
        None => Ok(!registry.is_leased(id)?),
    };
    // If no VMM's process owns the lease, a child that another thread has just forked may briefly
    // hold copies of the locks, so wait a moment.
    if registry.lease(id).pid().is_some() || !soon(is_stopped)? {
        return Err(Error::conflict(format!("{} is running", removed.name))
            .fix(format!("stop it first: ch-odorobo stop {id}")));
    }
    if disks == Disks::Delete {
        // The disks of a VM that is migrating may be those that the other host runs it from.
        registry.check_is_here(id)?;
        entry.finish_restore(&mut Vec::new())?;
    }
    match record {
        Some(record) => {
            let launched = &record.launched;
            resources::remove_all_of(id, &launched.folder, &launched.sockets, &Logs::of(record))?;
        }
        None => {
            let folder = dirs.vm_folder(id);
            resources::remove_all_of(id, &folder, &Sockets::default(), &Logs::new(&folder, None))?;
        }
    }
    if let Some(folder) = record.and_then(TrialFolder::of_kept) {
        folder.remove()?;
        removed.was_copy = true;
    } else if disks == Disks::Delete {
        removed.deletion = disk_deletion::delete_created(id, record, registry, dirs)?;
    }
    // It does no harm if the list of created disks cannot be removed.
    let _ = registry.forget_created_if_gone(id);
    // The entry goes last, so that an `rm` which fails can be run again.
    entry.remove()?;
    Ok(removed)
}
