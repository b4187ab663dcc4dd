//! The names of a VM's files in the runtime folder.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::values::VmId;

/// `vms/<id>` in the runtime folder. The sockets in it have the names that Odorobo gives them.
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

    /// The file that takes the output of a detached VMM.
    pub fn vmm_log(&self) -> PathBuf {
        self.0.join("vmm.log")
    }

    /// The socket of the passt process for the NIC with this index in `networks`.
    pub fn passt_socket(&self, nic: usize) -> PathBuf {
        self.0.join(format!("passt{nic}.sock"))
    }

    /// The link through which the VMM reads the seed.
    pub fn seed_link(&self) -> PathBuf {
        self.0.join("cidata")
    }
}
