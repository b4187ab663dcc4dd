//! The lock that a VM's monitor holds while it runs, and the removal of the files that it leaves.

use std::fs::{self, File};

use odorobo_model::diagnostic::{Context, Error, Result};
use odorobo_model::plan::VmFolder;
use rustix::process::{Pid, Signal, pidfd_send_signal};

use crate::deadline::Deadline;
use crate::files;
use crate::sys::{self, OfdLock};
use crate::vmm_lock::VmmLock;

/// How long to wait for a monitor after its VMM has ended. It needs only a few milliseconds, so one
/// that takes this long is stuck.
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

    /// Takes the lock for this process, which holds it for as long as the returned file is open.
    pub fn take(&self) -> Result<File> {
        let path = &self.lock.path;
        let file = files::open_for_folders_owner(path).cannot_at("create", path)?;
        let lock = OfdLock::Exclusive(self.lock.offset);
        if !sys::try_lock(&file, lock).cannot_at("lock", path)? {
            return Err(Error::conflict("the VM has a monitor already"));
        }
        // Unlike the first lock, this one tells other processes the monitor's process id.
        let process_lock = self.lock.process_lock(&file);
        process_lock.take().cannot_at("lock", path)?;
        Ok(file)
    }

    /// Whether the VM's monitor is running.
    pub fn is_held(&self) -> bool {
        self.lock.is_held().unwrap_or(false)
    }

    /// Whether the last start had a monitor, which has ended since.
    pub fn is_abandoned(&self) -> bool {
        self.lock.path.exists() && !self.is_held()
    }

    /// The monitor's process id, if a signal such as SIGSTOP has stopped that process.
    pub fn stopped_process(&self) -> Option<Pid> {
        let pid = self.lock.pid()?;
        let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
        status.contains("\nState:\tT").then_some(pid)
    }

    /// Waits for the monitor of a VMM that has ended to finish its logs and exit. Returns false if
    /// it has not done so in time.
    pub fn wait_until_free(&self) -> bool {
        let deadline = Deadline::in_seconds(SECONDS_TO_END);
        while self.is_held() {
            if !deadline.pause_ms(2) {
                return false;
            }
        }
        true
    }

    /// Removes the monitor's sockets and lock, and first kills the monitor if it is stuck. Its logs
    /// stay. The VMM must have ended.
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
