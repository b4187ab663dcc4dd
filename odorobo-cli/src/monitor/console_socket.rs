//! Puts the monitor's socket at the path `console.sock`, in place of the VMM's.
//!
//! The VMM's configuration keeps that path, so snapshots and migrations work with or without a
//! monitor. Once the VMM has created its socket, the two sockets swap names atomically, and the
//! VMM's becomes `serial.sock`. A swap fails if the path is absent. So when the VMM removes the
//! path at a reboot, the path stays free for its next socket.

use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use odorobo_host::files;
use odorobo_model::plan::VmFolder;
use rustix::fs::{CWD, RenameFlags, renameat_with};

/// Swaps the monitor's socket in at `console.sock`, if the VMM has created a new socket there.
pub(super) fn take_console(folder: &VmFolder) -> io::Result<()> {
    if !folder.console_socket().exists() || is_ours(folder) {
        return Ok(());
    }
    let serial = folder.serial_socket();
    files::if_present(fs::remove_file(&serial))?;
    fs::hard_link(folder.clients_socket(), &serial)?;
    if let Err(error) = exchange(folder) {
        fs::remove_file(&serial)?;
        // It is no fault if the VMM has just removed its socket.
        files::if_present::<()>(Err(error))?;
    }
    Ok(())
}

/// Gives `console.sock` back to the VMM's socket, if the monitor's socket is there. Call this only
/// when the monitor is ending or has died.
pub fn hand_back_console(folder: &VmFolder) {
    if is_ours(folder) {
        let _ = exchange(folder);
    }
}

/// Removes every socket name that the monitor has created. `console.sock` stays if it is the VMM's.
pub(super) fn remove_sockets(folder: &VmFolder) {
    if is_ours(folder) {
        let _ = fs::remove_file(folder.console_socket());
    }
    for path in [
        folder.serial_socket(),
        folder.clients_socket(),
        folder.monitor_socket(),
    ] {
        let _ = fs::remove_file(path);
    }
}

/// Whether `console.sock` is the monitor's socket.
fn is_ours(folder: &VmFolder) -> bool {
    let inode = |path: &Path| Some(path.symlink_metadata().ok()?.ino());
    let ours = inode(&folder.clients_socket());
    ours.is_some() && ours == inode(&folder.console_socket())
}

fn exchange(folder: &VmFolder) -> io::Result<()> {
    let serial = folder.serial_socket();
    let console = folder.console_socket();
    Ok(renameat_with(
        CWD,
        serial,
        CWD,
        console,
        RenameFlags::EXCHANGE,
    )?)
}
