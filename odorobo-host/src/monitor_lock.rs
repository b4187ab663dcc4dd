//! The lock by which others know that a VM's monitor lives, and the files that a monitor leaves.

use std::fs::{self, File};

use odorobo_model::diagnostic::{Context, Error, Result};
use odorobo_model::plan::VmFolder;
use rustix::process::{Pid, Signal, pidfd_send_signal};

use crate::deadline::Deadline;
use crate::files;
use crate::sys::{self, OfdLock};
use crate::vmm_lock::VmmLock;

/// A monitor needs a few milliseconds after its VMM's end. One that takes this long is stuck.
const SECONDS_TO_END: u64 = 3;

/// The lock of one VM's monitor.
pub struct MonitorLock {
    folder: VmFolder,
    lock: VmmLock,
}

impl MonitorLock {
    /// The lock in this runtime folder.
    pub fn of(folder: &VmFolder) -> Self {
        Self {
            folder: folder.clone(),
            lock: VmmLock {
                path: folder.monitor_lock(),
                offset: 0,
            },
        }
    }

    /// Takes it for this process, for as long as the returned file is open.
    pub fn take(&self) -> Result<File> {
        let path = &self.lock.path;
        let file = files::open_for_folders_owner(path).cannot_at("create", path)?;
        let lock = OfdLock::Exclusive(self.lock.offset);
        if !sys::try_lock(&file, lock).cannot_at("lock", path)? {
            return Err(Error::conflict("the VM has a monitor already"));
        }
        let naming_us = self.lock.process_lock(&file);
        naming_us.take().cannot_at("lock", path)?;
        Ok(file)
    }

    /// Whether a monitor lives.
    pub fn is_held(&self) -> bool {
        self.lock.is_held().unwrap_or(false)
    }

    /// Whether the last start had a monitor, which has ended since.
    pub fn is_abandoned(&self) -> bool {
        self.lock.path.exists() && !self.is_held()
    }

    /// The id of the monitor's process, if a signal has stopped that.
    pub fn stopped_process(&self) -> Option<Pid> {
        let pid = self.lock.pid()?;
        let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
        status.contains("\nState:\tT").then_some(pid)
    }

    /// Gives the monitor of a VMM that has ended the time to finish its logs. Returns whether it has.
    pub fn wait_until_free(&self) -> bool {
        let deadline = Deadline::in_seconds(SECONDS_TO_END);
        while self.is_held() {
            if !deadline.pause_ms(2) {
                return false;
            }
        }
        true
    }

    /// Sees to it that nothing is left of a monitor, but for its logs. The VMM must have ended.
    pub(crate) fn clear(&self) -> Result<()> {
        if !self.lock.path.exists() {
            return Ok(());
        }
        if !self.wait_until_free()
            && let Some(monitor) = self.lock.process()
        {
            let _ = pidfd_send_signal(monitor, Signal::KILL);
            self.wait_until_free();
        }
        let folder = &self.folder;
        files::remove(&folder.serial_socket())?;
        files::remove(&folder.clients_socket())?;
        files::remove(&folder.monitor_socket())?;
        files::remove(&self.lock.path)
    }
}
