//! The names of a VM's files in the runtime folder.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::values::VmId;

/// `vms/<id>` in the runtime folder. The sockets in it have the names that Odorobo gives them.
///
/// No socket has a longer name than `console.sock`. So if that path is short enough for a socket,
/// the monitor's paths are too.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct VmFolder(PathBuf);

impl VmFolder {
    /// The folder of a VM under the runtime folder `runtime`.
    pub fn new(runtime: &Path, id: VmId) -> Self {
        Self(runtime.join("vms").join(id.to_string()))
    }

    /// The folder itself.
    pub fn path(&self) -> &Path {
        &self.0
    }

    /// The runtime folder, which all VMs share.
    pub fn runtime(&self) -> &Path {
        self.0.ancestors().nth(2).unwrap_or(&self.0)
    }

    /// The default socket of the VMM's API.
    pub fn api_socket(&self) -> PathBuf {
        self.0.join("ch.sock")
    }

    /// The default socket of the guest's serial port.
    pub fn console_socket(&self) -> PathBuf {
        self.0.join("console.sock")
    }

    /// The default socket of the vsock device.
    pub fn vsock_socket(&self) -> PathBuf {
        self.0.join("vsock.sock")
    }

    /// The file that takes the guest's console, where the VMM cannot serve it on a socket.
    pub fn console_log(&self) -> PathBuf {
        self.0.join("console.log")
    }

    /// Where the VMM's own end of the serial port is, while a monitor serves
    /// [`console_socket`](Self::console_socket) in its place.
    pub fn serial_socket(&self) -> PathBuf {
        self.0.join("serial.sock")
    }

    /// The socket that the monitor listens on for console clients. The monitor links it into place
    /// as [`console_socket`](Self::console_socket), again after each time that the VMM has replaced
    /// that.
    pub fn clients_socket(&self) -> PathBuf {
        self.0.join("clients.sock")
    }

    /// The monitor's socket for `ch-odorobo console`, which starts with the recent output.
    pub fn monitor_socket(&self) -> PathBuf {
        self.0.join("monitor.sock")
    }

    /// The file that the monitor locks for as long as it lives.
    pub fn monitor_lock(&self) -> PathBuf {
        self.0.join("monitor.lock")
    }

    /// The file that remembers what the guest has last said of its IP addresses.
    pub fn address_cache(&self) -> PathBuf {
        self.0.join("addresses.json")
    }

    /// The socket through which a migration's stream passes, on either host.
    pub fn migration_socket(&self) -> PathBuf {
        self.0.join("move.sock")
    }

    /// The file that says what must be undone in a guest that is frozen or paused for a copy.
    pub fn hold_note(&self) -> PathBuf {
        self.0.join("hold.json")
    }

    /// The socket of the passt process for the NIC with this index in `networks`.
    pub(crate) fn passt_socket(&self, nic: usize) -> PathBuf {
        self.0.join(format!("passt{nic}.sock"))
    }

    /// The link through which the VMM reads the seed.
    pub fn seed_link(&self) -> PathBuf {
        self.0.join("cidata")
    }
}
