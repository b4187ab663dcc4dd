//! Puts the monitor's socket at the path `console.sock`, in place of the VMM's.
//!
//! The VMM's configuration keeps that path, so its snapshots and migrations work with or without a
//! monitor. Once the VMM has made its socket, the two files change names in one step, and the VMM's
//! is `serial.sock`. A VMM that removes the path at a reboot finds it free for its next socket,
//! because an exchange never creates a name.

use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use odorobo_host::files;
use odorobo_model::plan::VmFolder;
use rustix::fs::{CWD, RenameFlags, renameat_with};

/// Takes the path if the VMM has made a new socket there.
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

/// Gives the path back to the VMM's socket, if a monitor has it. That monitor is ending or dead.
pub fn hand_back_console(folder: &VmFolder) {
    if is_ours(folder) {
        let _ = exchange(folder);
    }
}

/// Removes all the sockets' names but the VMM's own.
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
