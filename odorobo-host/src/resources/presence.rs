//! Whether a VM has a VMM.
//!
//! The lease says so as a rule. But a state folder that is restored from a backup has a new lease
//! file, which the VMM does not hold. Its lock in the runtime folder then still shows that it runs.

use odorobo_model::diagnostic::Result;

use super::reservation;
use crate::registry::{Record, Registry};
use crate::vmm_lock::VmmLock;

/// The lock that the VM's VMM holds, if it has a VMM.
pub fn vmm_lock(registry: &Registry, record: &Record) -> Result<Option<VmmLock>> {
    let lease = registry.lease(record.id);
    if lease.is_held()? {
        return Ok(Some(lease));
    }
    let folder = &record.launched.folder;
    if !folder.path().exists() {
        return Ok(None);
    }
    let reservation = reservation::lock_on(folder);
    Ok(reservation.is_held()?.then_some(reservation))
}

/// Whether the VM has a VMM.
pub fn is_running(registry: &Registry, record: &Record) -> Result<bool> {
    Ok(vmm_lock(registry, record)?.is_some())
}
