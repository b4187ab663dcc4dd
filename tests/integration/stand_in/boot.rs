//! What the stand-in holds from a boot until the next reboot or shutdown: the hardware, the sockets
//! and the guest.

use std::fs;
use std::os::unix::net::UnixListener;

use serde_json::Value;

use super::error::Result;
use super::hardware::Hardware;
use super::qemu::Qemu;

pub struct Boot {
    pub qemu: Option<Qemu>,
    socket_paths: Vec<String>,
    /// Without a guest nothing else would listen on the sockets, and they would look stale.
    listeners: Vec<UnixListener>,
    pub hardware: Hardware,
}

impl Boot {
    pub fn without_guest(config: &Value) -> Result<Self> {
        Self::with_sockets_of(&["vsock"], config)
    }

    fn with_sockets_of(sections: &[&str], config: &Value) -> Result<Self> {
        let hardware = Hardware::of(config)?;
        let mut socket_paths = Vec::new();
        let mut listeners = Vec::new();
        for section in sections {
            if let Some(path) = config[section]["socket"].as_str() {
                // Binding fails on a stale socket, as it does in the VMM.
                listeners.push(UnixListener::bind(path)?);
                socket_paths.push(path.to_owned());
            }
        }
        Ok(Self {
            qemu: None,
            socket_paths,
            listeners,
            hardware,
        })
    }

    pub fn with_guest(config: &Value) -> Result<Self> {
        let mut boot = Self::with_sockets_of(&["vsock", "serial", "console"], config)?;
        // QEMU and vhost-device-vsock make the sockets themselves.
        boot.listeners.clear();
        for path in &boot.socket_paths {
            fs::remove_file(path)?;
        }
        boot.qemu = Some(Qemu::start(config, &boot.hardware.disk_files())?);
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
