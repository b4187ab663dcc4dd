//! Whether a VM has a VMM.
//!
//! Normally the VM's lease in the registry answers this. But a state folder that is restored from a
//! backup has a new lease file, which the VMM does not hold. The VMM's lock in the runtime folder
//! then still shows that it runs.

use odorobo_model::diagnostic::{Error, Result};
use odorobo_model::plan::VmFolder;
use odorobo_model::values::VmId;

use super::reservation;
use crate::deadline::soon;
use crate::env::Dirs;
use crate::registry::{Record, Registry};
use crate::vmm_lock::VmmLock;

pub(super) const STOP_UNREGISTERED: &str = "use the state folder that it was started with; \
    or `ch-odorobo stop --adopt` it by its manifest, and start it again";

/// The lock that the VM's VMM holds, if it has a VMM.
pub fn vmm_lock(registry: &Registry, record: &Record) -> Result<Option<VmmLock>> {
    let lease = registry.lease(record.id);
    if lease.is_held()? {
        return Ok(Some(lease));
    }
    let folder = &record.launched.folder;
    Ok(runs_in(folder)?.then(|| reservation::lock_on(folder)))
}

/// Whether the VM has a VMM.
pub fn is_running(registry: &Registry, record: &Record) -> Result<bool> {
    Ok(vmm_lock(registry, record)?.is_some())
}

/// Whether a VMM has this runtime folder, whichever registry knows of it.
pub fn runs_in(folder: &VmFolder) -> Result<bool> {
    Ok(folder.path().exists() && reservation::lock_on(folder).is_held()?)
}

/// Fails if a VM with this id runs in the runtime folder, and the registry has no entry for it.
pub fn check_not_unregistered(id: VmId, registry: &Registry, dirs: &Dirs) -> Result<()> {
    let folder = dirs.vm_folder(id);
    // A start that has failed removes its entry a moment before its process ends.
    if soon(|| Ok(!runs_in(&folder)? || registry.has(id)))? {
        return Ok(());
    }
    let message = format!(
        "the VM {id} runs in {}, and this state folder does not know it",
        folder.path().display()
    );
    Err(Error::conflict(message).fix(STOP_UNREGISTERED))
}
