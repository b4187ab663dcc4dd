//! What the stand-in holds from a boot until the next reboot or shutdown: disks, sockets and the
//! guest.

use std::fs::{self, File};
use std::os::unix::net::UnixListener;

use nix::fcntl::{FcntlArg, fcntl};
use nix::libc;
use serde_json::Value;

use super::config::devices;
use super::error::Result;
use super::qemu::Qemu;

pub struct Boot {
    pub qemu: Option<Qemu>,
    socket_paths: Vec<String>,
    /// Without a guest, these keep the sockets in use.
    listeners: Vec<UnixListener>,
    pub disks: Vec<File>,
}

impl Boot {
    pub fn without_guest(config: &Value) -> Result<Self> {
        let mut disks = Vec::new();
        for disk in devices(config, "disks") {
            disks.push(open_and_lock(disk)?);
        }
        let mut socket_paths = Vec::new();
        let mut listeners = Vec::new();
        for device in ["vsock", "serial"] {
            if let Some(path) = config[device]["socket"].as_str() {
                // Binding fails on a stale socket, as it does in the VMM.
                listeners.push(UnixListener::bind(path)?);
                socket_paths.push(path.to_owned());
            }
        }
        Ok(Self {
            qemu: None,
            socket_paths,
            listeners,
            disks,
        })
    }

    pub fn with_guest(config: &Value) -> Result<Self> {
        let mut boot = Self::without_guest(config)?;
        // QEMU and vhost-device-vsock make the sockets themselves.
        boot.listeners.clear();
        for path in &boot.socket_paths {
            fs::remove_file(path)?;
        }
        boot.qemu = Some(Qemu::start(config, &boot.disks)?);
        Ok(boot)
    }
}

impl Drop for Boot {
    fn drop(&mut self) {
        // The guest ends before its sockets go.
        self.qemu = None;
        for path in &self.socket_paths {
            let _ = fs::remove_file(path);
        }
    }
}

/// Takes the same kind of lock as the VMM does, on the whole file.
pub fn open_and_lock(disk: &Value) -> Result<File> {
    let path = disk["path"].as_str().ok_or("a disk has no path")?;
    let read_only = disk["readonly"] == true;
    let file = File::options()
        .read(true)
        .write(!read_only)
        .open(path)
        .map_err(|error| format!("{path}: {error}"))?;
    let lock_type = if read_only {
        libc::F_RDLCK
    } else {
        libc::F_WRLCK
    };
    let lock = libc::flock {
        l_type: lock_type.try_into()?,
        l_whence: 0,
        l_start: 0,
        l_len: 0,
        l_pid: 0,
    };
    fcntl(&file, FcntlArg::F_OFD_SETLK(&lock))?;
    Ok(file)
}
