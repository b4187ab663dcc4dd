//! What a VM leaves on the host when its VMM has ended, and how that is removed. Disks always stay.

use std::fs;

use odorobo_model::diagnostic::{Error, Result};
use odorobo_model::plan::{Sockets, VmFolder};
use odorobo_model::values::VmId;

use super::reservation::Reservation;
use super::seed_slot::SeedSlot;
use super::tap_settings::TapSettings;
use super::{folder, tap_links};
use crate::files;
use crate::logs::Logs;
use crate::monitor_lock::MonitorLock;

/// Something on the host that the kernel does not remove when a VMM ends.
#[derive(Debug)]
pub enum Leftover {
    /// The VM's runtime folder, if it is empty.
    EmptyFolder(VmFolder),
    /// The VM's runtime folder, with its seeds. Logs stay.
    Folder(VmFolder),
    /// The logs of a start, which have taken the place of the last run's.
    NewLogs {
        /// The VM's runtime folder.
        folder: VmFolder,
        /// Where the start has its logs.
        logs: Box<Logs>,
        /// Where the last run had its own.
        earlier: Box<Logs>,
    },
    /// Socket files whose paths are reserved for the VM.
    Sockets(Sockets),
    /// A tap that was made for the VM, by its name.
    Tap(VmId, String),
    /// Every tap of the VM, except those with these names.
    TapsExcept(VmId, Vec<String>),
    /// The changes to a tap that existed before, and had these settings.
    TapChanges(TapSettings),
}

impl Leftover {
    /// Removes it. This succeeds if it is already gone.
    pub fn remove(&self) -> Result<()> {
        match self {
            Self::EmptyFolder(folder) => {
                let _ = fs::remove_dir(folder.path());
                Ok(())
            }
            Self::Folder(folder) => {
                SeedSlot::of(folder).remove()?;
                folder::remove(folder)
            }
            Self::NewLogs {
                folder,
                logs,
                earlier,
            } => {
                MonitorLock::of(folder).clear()?;
                logs.hand_back(earlier)
            }
            Self::Sockets(sockets) => sockets.paths().try_for_each(files::remove),
            Self::Tap(vm, name) => tap_links::remove(*vm, |tap| tap == name),
            Self::TapChanges(earlier) => earlier.restore(),
            Self::TapsExcept(vm, kept) => {
                tap_links::remove(*vm, |tap| !kept.iter().any(|name| name == tap))
            }
        }
    }
}

/// Removes all that a stopped VM has left. The caller has locked its entry, and its lease is free.
pub fn remove_all_of(vm: VmId, folder: &VmFolder, sockets: &Sockets, logs: &Logs) -> Result<()> {
    if folder.runtime().exists() {
        remove_stale_sockets(folder, sockets)?;
    }
    logs.remove()?;
    Leftover::Folder(folder.clone()).remove()?;
    Leftover::TapsExcept(vm, Vec::new()).remove()
}

/// Reserving a path removes the stale socket there.
fn remove_stale_sockets(folder: &VmFolder, sockets: &Sockets) -> Result<()> {
    let mut reservation = Reservation::new(folder.runtime())?;
    if !reservation.take(&folder.api_socket())? {
        let message = format!(
            "a VMM that this registry does not know runs in {}",
            folder.path().display()
        );
        return Err(Error::conflict(message).fix("stop it by the means that started it"));
    }
    MonitorLock::of(folder).clear()?;
    let vsock = folder.vsock_socket();
    let console = folder.console_socket();
    for path in sockets.paths().chain([vsock.as_path(), console.as_path()]) {
        // By now the path may be another VM's, or no socket at all. It then stays.
        let _ = reservation.take(path);
    }
    Ok(())
}
