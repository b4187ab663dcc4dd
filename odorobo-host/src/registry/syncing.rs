//! What `sync` keeps in the registry: its lock, and a marker for each VM that a roll has rebooted
//! or restarted but has not yet found healthy.

use std::fs::{File, TryLockError};
use std::path::PathBuf;

use odorobo_model::diagnostic::{Context, Result};
use odorobo_model::values::VmId;

use super::store::{Registry, with_state_fix};
use crate::files;

/// No other `sync` acts on the registry until this is dropped.
pub struct SyncLock {
    _file: File,
}

impl Registry {
    /// Takes the lock. If another process has it, `on_wait` is called, and this waits.
    pub fn lock_for_sync(&self, on_wait: impl FnOnce()) -> Result<SyncLock> {
        self.create().map_err(with_state_fix)?;
        let path = self.root.join("sync.lock");
        let file = files::private_file()
            .open(&path)
            .cannot_at("create", &path)
            .map_err(with_state_fix)?;
        match file.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => {
                on_wait();
                file.lock().cannot_at("lock", &path)?;
            }
            Err(TryLockError::Error(error)) => return Err(error).cannot_at("lock", &path),
        }
        Ok(SyncLock { _file: file })
    }

    /// Whether a roll has begun on this VM, and has not found the guest healthy since.
    pub fn is_mid_roll(&self, id: VmId) -> Result<bool> {
        let marker = self.roll_marker(id);
        marker.try_exists().cannot_at("inspect", &marker)
    }

    /// Notes durably that a roll is about to reboot or restart the VM.
    pub fn begin_roll(&self, id: VmId) -> Result<()> {
        let marker = self.roll_marker(id);
        files::private_file()
            .open(&marker)
            .cannot_at("create", &marker)
            .map_err(with_state_fix)?;
        files::sync_folder(&self.entry_folder(id))
    }

    /// Removes the marker, because the guest is healthy or its health no longer matters.
    pub fn end_roll(&self, id: VmId) -> Result<()> {
        files::remove(&self.roll_marker(id))
    }

    fn roll_marker(&self, id: VmId) -> PathBuf {
        self.entry_folder(id).join("rolling")
    }
}
